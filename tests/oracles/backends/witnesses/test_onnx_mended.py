import random
from dataclasses import replace

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from generators.core.evaluation import Evaluation
from generators.model import inputs
from generators.model.edits import every_node
from generators.onnx import drawing
from generators.onnx.grammar import OnnxGrammar
from generators.onnx.meaning import is_mended
from generators.onnx.operators import OPERATORS
from oracles.backends.witnesses.onnx_mended import mended


@pytest.mark.parametrize("op", [op for op in OPERATORS if is_mended(op, 1)])
def test_a_mended_operator_agrees_with_onnxruntime(runner, op):
    grammar, both = OnnxGrammar(), 0
    profile = replace(drawing.profile((op,), ("float32",)), features=frozenset(), max_calls=1)
    for seed in range(40):
        model = drawing.draw_model(random.Random(seed).randint, profile)
        # There onnxruntime departs from the text. The next test has the right value.
        of_corners = any(node.attrs.get("mode") == "max" for node in every_node(model))
        if is_mended(op, model.version) and not of_corners:
            values = inputs.drawn(grammar, model, np.random.default_rng(seed), "ordinary")
            found = runner.service("oracles.backends.witnesses.onnx").evaluate(model, values)
            assert isinstance(found, Evaluation), found
            assert "mended" in grammar.witness(model)
            both += not found.witness
    assert both >= 5


def test_the_maximum_of_a_region_is_of_its_interpolated_samples():
    node = helper.make_node("RoiAlign", ["x", "regions", "batches"], ["y"], mode="max")
    evaluator = ReferenceEvaluator(
        helper.make_graph([node], "main", [], [helper.make_empty_tensor_value_info("y")]),
        opsets={"": 16},
        new_ops=mended(16),
    )
    image = -np.arange(1, 10, dtype="float32").reshape(1, 1, 3, 3)
    given = {"x": image, "regions": np.float32([[0.5, 0.5, 2.5, 2.5]]), "batches": np.int64([0])}
    # The samples lie between the pixels, and the first is the mean of -1, -2, -4 and -5.
    assert evaluator.run(None, given)[0].tolist() == [[[[-3]]]]
