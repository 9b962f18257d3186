import random
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from onnx import checker

from generators.core.bounds import WouldTrap
from generators.core.dtypes import STANDARD
from generators.core.grammar import Run
from generators.core.tensors import type_of
from generators.model import edits, inputs
from generators.model.program import Leaf, Model, Node
from generators.onnx import drawing, proto
from generators.onnx.schemas import signature, slot_names
from tests.onnx_support import ONNX

GRAMMAR, VERSION = ONNX.grammar, 18
X = np.ones((2, 5, 3), "float32")


def node(results, op, args="", **attrs):
    slots = slot_names(signature(op, VERSION).inputs, len(args.split()))
    return Node(tuple(results.split()), op, tuple(args.split()), slots, attrs)


def body(outputs, *nodes, **constants):
    leaves = tuple(Leaf(name, "initializer", x) for name, x in constants.items())
    types = {name: type_of(x) for name, x in constants.items()}
    return Model(leaves, nodes, tuple(outputs.split()), types)


def branch(results, then, otherwise):
    bodies = {"then_branch": then, "else_branch": otherwise}
    return replace(node(results, "If", "x0"), bodies=bodies)


def run_of(runner, *nodes, x=X):
    """Its output is the first result of the last node."""
    arrays, outputs = {"x0": np.array(True), "x1": x}, nodes[-1].results[:1]
    types = {name: type_of(array) for name, array in arrays.items()} | dict.fromkeys(outputs)
    model = Model(tuple(map(Leaf, arrays)), nodes, outputs, types, VERSION)
    witness = ONNX.witness(runner)
    return Run.of(edits.retyped(model, arrays, witness)[0], arrays, witness)


def candidates(run):
    for reduction in GRAMMAR.reductions(fillers=True):
        for model in reduction(run):
            checker.check_model(proto.to_proto(model), full_check=True)
            GRAMMAR.from_json(GRAMMAR.to_json(GRAMMAR.canonical(model)[0]))
            yield model


def operators(model):
    return " ".join(each.op for each in edits.every_node(model))


def reduced(run, needed):
    """As for a bug that needs these operators."""
    while model := next((x for x in candidates(run) if needed in operators(x)), None):
        run = Run.of(model, next(GRAMMAR.inputs_for(model, run)), run.witness)
    return run.program


COPY = body("v9", node("v9", "Identity", "x1"))


def test_dims_and_dtypes_change_in_all_subgraphs_together(runner):
    half = X.astype("float16")
    held = body("v2", node("v2", "Identity", "c0"), c0=half)
    choice = branch("v0", body("v1", node("v1", "Add", "x1 x1")), held)
    types = edits.leaf_types(reduced(run_of(runner, choice, x=half), "If Add"))
    assert {str(types[name]) for name in ("x1", "c0")} == {str(type_of(X[0, 0, :1]))}


def test_tensors_that_only_subgraphs_hold_shrink(runner):
    first = body("v1", node("v1", "Exp", "c0"), c0=X)
    second = body("v2", node("v2", "Identity", "c1"), c1=X)
    model = reduced(run_of(runner, branch("v0", first, second)), "If Exp")
    assert {type_.size for type_ in edits.leaf_types(model).values()} == {1}


def test_branches_of_one_shape_stay_so(runner):
    held = body("v1", node("v1", "Identity", "c0"), c0=X)
    for model in GRAMMAR.smaller_shapes(run_of(runner, branch("v0", held, COPY))):
        assert model.types["x1"] == edits.leaf_types(model)["c0"]


def test_a_nested_branch_is_inlined(runner):
    inner = branch("v1", body("v2", node("v2", "Exp", "x1")), body("v3", node("v3", "Sin", "x1")))
    run = run_of(runner, branch("v0", body("v1", inner), COPY))
    assert {"If Exp Identity", "If Sin Identity"} <= set(map(operators, candidates(run)))


def test_an_unused_result_goes_with_both_outputs(runner):
    first = body("v2 v3", node("v2", "Sin", "x1"), node("v3", "Exp", "x1"))
    second = body("v4 v5", node("v4", "Cos", "x1"), node("v5", "Tanh", "x1"))
    run = run_of(runner, branch("v0 v1", first, second), node("v6", "Relu", "v1"))
    left = [[b.outputs for n in x.nodes for b in n.bodies.values()] for x in candidates(run)]
    assert [("v3",), ("v5",)] in left


@pytest.mark.parametrize("left", ["Exp", "Sin"])
def test_a_node_in_a_subgraph_is_bypassed_and_an_idle_one_stays(runner, left):
    chain = body("v2", node("v3", "Cos", "x1"), node("v1", "Exp", "x1"), node("v2", "Sin", "v1"))
    found = candidates(run_of(runner, branch("v0", chain, COPY)))
    without_constants = (x for x in found if len(edits.leaf_types(x)) == 2)
    assert f"If Cos {left} Identity" in map(operators, without_constants)


def test_an_attribute_in_a_subgraph_is_dropped(runner):
    leaky = body("v1", node("v1", "LeakyRelu", "x1", alpha=0.5))
    model = reduced(run_of(runner, branch("v0", leaky, COPY)), "If LeakyRelu")
    assert not any(each.attrs for each in edits.every_node(model))


def test_a_branch_that_cannot_be_inlined_hides_no_later_candidate(runner):
    idle = body("v2", node("v1", "Optional", "x1"), node("v2", "Exp", "x1"))
    assert "Identity" in map(operators, candidates(run_of(runner, branch("v0", idle, COPY))))


def test_the_candidates_for_drawn_models_are_valid(runner):
    operators = ("If", "Add", "Softmax", "Reshape", "Split", "Cast", "Optional")
    profile = replace(drawing.profile(operators, STANDARD), max_calls=3)
    drawn = (drawing.draw_model(random.Random(seed).randint, profile) for seed in range(200))
    count = 0
    for model in islice((x for x in drawn if "If" in x.operators), 8):
        given = inputs.drawn(GRAMMAR, model, np.random.default_rng(0), "ordinary")
        with suppress(WouldTrap):
            count += len(list(candidates(Run.of(model, given, ONNX.witness(runner)))))
    assert count > 100


def test_no_candidate_passes_a_sequence_into_or_out_of_a_branch(runner):
    def joined(name, of):
        making = node(f"{name}_all", "SequenceConstruct", of)
        return making, node(name, "ConcatFromSequence", f"{name}_all", axis=0)

    then, otherwise = body("a", *joined("a", "v0")), body("b", node("b", "Neg", "v0"))
    assert list(candidates(run_of(runner, *joined("v0", "x1"), branch("v1", then, otherwise))))
