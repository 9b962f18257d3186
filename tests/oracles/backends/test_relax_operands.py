"""Operands and attributes that Relax takes in more forms than a literal in place."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from generators.core.tensors import IllTyped
from generators.graph import edits, serial
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program, made_symbolic
from generators.graph.evaluate import evaluate
from generators.graph.inference import infer
from generators.graph.inputs import input_sets
from generators.graph.program import OPERAND_FLAGS, Constant, Param, Program, Region
from generators.graph.symbols import symbolic_bounds
from oracles.backends.relax.source import source
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import judge
from tests.support import call, profile_of, trial

TAIL = Program(
    (Param("x0", ("n",), "float32"),),
    (),
    (
        call("v0", "arange", end="n"),
        call("v1", "add", "x0", "v0"),
        call("v2", "strided_slice", "v1", axes=(0,), begin=("n-2",), end=("n",)),
    ),
    ("v2",),
)
ONES = tuple({"x0": np.ones(size, "float32")} for size in (7, 3))


def test_bounds_move_with_their_symbol(runner):
    assert [evaluate(TAIL, x).outputs[0].value.tolist() for x in ONES] == [[6, 7], [2, 3]]
    assert judge(runner, Trial("reference", TAIL, ONES, WITNESS, Config())).is_right


def test_a_parameter_is_kept_for_the_symbol_that_a_bound_needs():
    alone = replace(TAIL, calls=TAIL.calls[:1], outputs=("v0",))
    assert edits.without_unused_leaves(alone).params == TAIL.params


@pytest.mark.parametrize("end", ["m", "print(1)"])
def test_a_bound_is_an_expression_of_the_programs_symbols(end):
    with pytest.raises(IllTyped):
        infer(replace(TAIL, calls=(call("v0", "arange", end=end), *TAIL.calls[1:])))


def test_naming_a_dim_leaves_bounds_alone_unless_asked():
    program = trial(ONES[0], call("v0", "arange", end=7), TAIL.calls[1]).program
    assert made_symbolic(program, "n", 7) is None
    assert made_symbolic(program, "n", 7, bounds=True).calls == TAIL.calls[:2]


def test_symbolic_bounds_are_drawn_stored_and_evaluated():
    names = ("arange", "eye", "tril", "strided_slice", "clip")
    profile = profile_of("relax", names, ("int32",), features=frozenset({"symbolic"}), max_calls=3)
    moving = set()
    for seed in range(150):
        program = draw_program(Builder(random.Random(seed).randint, profile))
        if found := {each.op for each in program.calls if symbolic_bounds(each)}:
            stored = json.loads(json.dumps(serial.program_to_json(program), allow_nan=False))
            assert serial.program_from_json(stored).calls == program.calls
            assert input_sets(program, seed, ("whole",))
            moving |= found
    assert moving == set(names)


def test_operands_may_be_bound_to_variables_first(runner):
    joined = replace(call("v0", "concat", "x0", "c0"), region=Region(flags=OPERAND_FLAGS))
    case = trial(ONES[1], joined, constants=[Constant("c0", np.zeros(1, "float32"))])
    text = source(case.program).text
    assert "t1 = (x0, t0)" in text and "R.concat(t1)" in text
    assert judge(runner, case).is_right


@pytest.mark.parametrize(("dtype", "value"), [("float32", -np.inf), ("int64", 2.0**40 + 1)])
def test_padding_with_a_wide_number(runner, dtype, value):
    padded = call("v0", "nn.pad", "x0", pad_width=(1, 0), pad_value=value)
    case = trial({"x0": np.ones(1, dtype)}, padded)
    assert evaluate(case.program, case.inputs[0]).outputs[0].value.tolist() == [value, 1]
    assert judge(runner, case).is_right


def test_a_range_whose_length_depends_on_rounding_is_ill_typed():
    assert infer(trial({}, call("v0", "arange", end=0.25, step=0.1)).program)["v0"].shape == (3,)
    with pytest.raises(IllTyped):
        infer(trial({}, call("v0", "arange", end=0.3, step=0.1)).program)


def test_memory_is_planned_by_stated_bounds(runner):
    subject = Config(passes=(Step("StateUpperBounds", (("outputs", 1),)),))
    bench = GraphBench(runner, TAIL, [*ONES, {"x0": np.ones(40, "float32")}])
    assert bench.changes(subject) == [True] and bench.verdict(subject).is_right


def test_a_convolution_of_one_dim_changes_its_layout(runner):
    case = trial({"x0": np.ones((2, 2, 3), "float32")}, call("v0", "nn.conv1d", "x0", "x0"))
    subject = Config(passes=(Step("ConvertLayout", (("layouts", ("NHWC", "HWIO")),)),))
    bench = GraphBench(runner, case.program, case.inputs)
    assert bench.changes(subject) == [True] and bench.verdict(subject).is_right
