"""Every rule gives calls that PyTorch takes, and a stored model can say nothing else."""

import json

import pytest

from generators.core.tensors import IllTyped
from generators.torch.grammar import WITHOUT_DEFAULT
from generators.torch.source import export_source, module_source
from tests.torch_support import GRAMMAR, TORCH, models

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
