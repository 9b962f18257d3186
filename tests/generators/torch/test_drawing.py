"""Every rule gives calls that PyTorch takes, and a stored model can say nothing else."""

import json
from dataclasses import replace

import numpy as np
import pytest

from generators.core.tensors import IllTyped
from generators.model.program import Leaf
from generators.torch import sizes
from generators.torch.grammar import WITHOUT_DEFAULT
from generators.torch.source import DERIVED, export_source, module_source
from tests.torch_support import GRAMMAR, TORCH, evaluated, models, node

pytestmark = pytest.mark.torch


def test_every_operator_is_drawn_and_valid(runner):
    assert len(GRAMMAR.operators) >= 150
    for seed, operator in enumerate(GRAMMAR.operators):
        draw = models(runner, [operator], seed, max_calls=1)
        for model in (draw(), draw()):
            assert model.operators == [operator]
            stored = GRAMMAR.from_json(json.loads(json.dumps(GRAMMAR.to_json(model))))
            assert module_source(stored) == module_source(model)
            assert next(GRAMMAR.runs(stored, seed, TORCH.witness(runner)), None), operator


def test_modules_reach_what_importers_get_wrong(runner):
    draw = models(runner, GRAMMAR.operators, seed=1)
    drawn = [draw() for _ in range(400)]
    traits = {trait for model in drawn for site in GRAMMAR.sites(model) for trait in site.traits}
    assert {"mixed dtypes", "other", "dtype", "negative dim", "scalar", "empty"} <= traits
    assert {"dynamic", "constant", "buffer", "attribute", "literal", "second result"} <= traits
    assert any(
        view.results[0] == change.args[0] and view.args[0] in model.outputs
        for model in drawn
        for view, change in zip(model.nodes, model.nodes[1:], strict=False)
        if change.op.endswith("_") and view.op != "aten.clone"
    )


def test_everyday_calls_stand_side_by_side_and_only_if_the_importer_has_them(runner):
    operators = "aten.flip", "aten.cumsum", "aten.mish"
    draw = models(runner, operators, seed=1, converted=operators[:2])
    wide = [model for model in (draw() for _ in range(20)) if len(model.nodes) > 4]
    assert len(wide) >= 5
    for model in wide:
        assert "aten.mish" not in model.operators and len(model.outputs) == len(model.nodes)
        for shape in (model.types[leaf.name].shape for leaf in model.leaves):
            assert len(set(shape)) == len(shape) > 1 and min(shape) > 1


def test_a_computed_number_is_the_one_that_a_reducer_writes_out(runner):
    draw = models(runner, ["aten.slice", "aten.arange", "aten.mul"], seed=1, max_calls=1)
    drawn = (draw() for _ in range(120))
    computing = [model for model in drawn if sizes.computed_arguments(model.nodes[0])]
    assert {model.operators[0] for model in computing} == {"aten.slice", "aten.arange", "aten.mul"}
    for model in computing:
        (plain,) = sizes.with_plain_numbers(model)
        assert ".shape[" in module_source(model) and ".shape[" not in module_source(plain)
        assert GRAMMAR.size(plain) < GRAMMAR.size(model)
        inputs, evaluation = next(GRAMMAR.runs(model, 0, TORCH.witness(runner)))
        written = TORCH.witness(runner)(plain, inputs)
        np.testing.assert_array_equal(written.outputs[0].value, evaluation.outputs[0].value)


def test_derived_dims_hold_for_a_larger_example_too(runner):
    model, *_ = evaluated(
        runner, {"x0": np.ones((2, 3, 5), "float32")}, node("v0", "abs", "self=x0")
    )
    source = export_source(replace(model, leaves=(Leaf("x0", dynamic=(0, 1, 2)),)), True, DERIVED)
    assert "{0: n, 1: n + 1, 2: 2 * n + 1}" in source and "[4, 5, 9]" in source


@pytest.mark.parametrize(("dtype", "is_wide"), [("float32", True), ("float16", False)])
def test_the_last_input_set_has_large_values_unless_halves_would_overflow(runner, dtype, is_wide):
    model, *_ = evaluated(runner, {"x0": np.ones(40, dtype)}, node("v0", "abs", "self=x0"))
    *_, (inputs, _) = GRAMMAR.runs(model, 0, TORCH.witness(runner))
    assert (np.abs(inputs["x0"]).max() > 20) == is_wide


@pytest.mark.parametrize(
    "change",
    [
        {"op": "aten.from_file"},
        {"attrs": {"out": None}},
        {"attrs": {"dtype": "float32 or 1"}},
        {"attrs": {"overload": "out"}},
        {"slots": ["lambda"]},
    ],
)
def test_only_checked_names_reach_the_source(runner, change):
    stored = GRAMMAR.to_json(models(runner, ["aten.sum"], seed=1, max_calls=1)())
    stored["nodes"][0] |= change
    with pytest.raises(IllTyped):
        model = GRAMMAR.from_json(stored)
        module_source(model), export_source(model)


def test_the_arguments_without_a_default_are_those_of_pytorchs_schemas():
    import torch

    for operator, names in WITHOUT_DEFAULT.items():
        schema = getattr(torch.ops.aten, operator.removeprefix("aten.")).default._schema
        assert set(names) <= {x.name for x in schema.arguments if not x.has_default_value()}
