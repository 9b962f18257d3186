"""Seeded properties of the grammar and its reference. No TVM is involved."""

import itertools
import json
import random

import numpy as np
import pytest
from hypothesis.strategies import integers

from generators.core import dtypes
from generators.core.bounds import WouldTrap
from generators.core.choices import Chooser
from generators.graph import grammar, serial
from generators.graph.builder import Builder
from generators.graph.evaluate import evaluate
from generators.graph.inference import infer
from generators.graph.inputs import input_sets
from generators.graph.operators.numbers import check_number, draw_number
from generators.graph.profile import vary
from generators.graph.symbols import sizes_in
from oracles.judging.compare import difference
from tests.support import call, examples, profile_of, trial


def draw(seeds):
    for seed in seeds:
        profile = vary(profile_of(), Chooser(random.Random(seed).randint))
        yield from itertools.islice(examples(grammar.programs(profile), seed), 3)


@pytest.fixture(scope="module")
def programs():
    return list(draw(range(100)))


def test_a_seed_repeats_its_programs(programs):
    again = [serial.program_to_json(program) for program in draw(range(5))]
    assert again == [serial.program_to_json(program) for program in programs[:15]]


@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_a_drawn_number_fits_its_dtype(dtype):
    builder = Builder(random.Random(0).randint, profile_of())
    numbers = {draw_number(builder, dtype) for _ in range(200)}
    assert len(numbers) > 1
    for number in numbers:
        check_number(number, dtype)


def test_programs_survive_json(programs):
    for program in programs:
        text = json.dumps(serial.program_to_json(program), allow_nan=False)
        assert (
            json.dumps(serial.program_to_json(serial.program_from_json(json.loads(text)))) == text
        )


def test_the_grammar_reaches_its_corners(programs):
    types = [tensor for program in programs for tensor in infer(program).values()]
    dims = {dim for tensor in types for dim in tensor.shape}
    assert {tensor.dtype for tensor in types} == set(dtypes.STANDARD)
    assert {tensor.rank for tensor in types} >= set(range(6))
    assert {0, 1, 32} <= dims and max(dims) >= 1000
    assert any(len(program.outputs) > 1 for program in programs)
    assert any(program.symbols for program in programs)


def test_values_have_the_inferred_types_and_are_mostly_judged(programs):
    judged = []
    for seed, program in enumerate(programs):
        runs = input_sets(program, seed, ("whole", "edge"))
        for inputs, evaluation in runs:
            types = infer(program, sizes_in(program, inputs))
            found = {name: (x.shape, x.dtype) for name, x in evaluation.values.items()}
            assert found == {name: (t.shape, t.dtype) for name, t in types.items()}
        judged.append(bool(runs) and not any(x.unknown.any() for x in runs[0][1].outputs))
    assert np.mean(judged) > 0.7


def test_rounding_every_value_stays_within_the_bounds(programs):
    """Running call by call, rounding each result to its dtype, is one correct implementation."""
    checked = 0
    for seed, program in enumerate(p for p in programs if not p.symbols):
        for inputs, whole in input_sets(program, seed, ("ordinary",)):
            values = {**inputs, **{c.name: c.value for c in program.constants}}
            try:
                for step in program.calls:
                    alone = trial({name: values[name] for name in step.args}, step)
                    results = evaluate(alone.program, alone.inputs[0]).outputs
                    with np.errstate(all="ignore"):
                        values |= {
                            n: x.value.astype(x.dtype)
                            for n, x in zip(step.results, results, strict=True)
                        }
            except WouldTrap:
                continue
            assert difference([values[name] for name in program.outputs], whole.outputs) is None
            checked += 1
    assert checked > 200


@pytest.mark.parametrize("op", ["add", "multiply", "matmul", "divide"])
def test_an_error_of_1e_4_is_outside_the_bounds(op):
    rng = np.random.default_rng(0)
    inputs = {name: rng.uniform(1, 4, (8, 8)).astype("float32") for name in ("x0", "x1")}
    case = trial(inputs, call("v0", op, "x0", "x1"))
    expected = evaluate(case.program, inputs).outputs
    good = getattr(np, op)(*inputs.values())
    assert difference([good], expected) is None
    assert "64 of 64 elements differ" in difference([good * np.float32(1.0001)], expected)


def test_shapes_and_dtypes_compare_exactly():
    case = trial({"x0": np.ones(2, "int32")}, call("v0", "negative", "x0"))
    expected = evaluate(case.program, case.inputs[0]).outputs
    assert "int64[2] where int32[2]" in difference([-np.ones(2, "int64")], expected)
    assert "int32[1,2] where int32[2]" in difference([-np.ones((1, 2), "int32")], expected)


@pytest.mark.parametrize(("low", "high"), [(-4, 4), (3, 6), (1, 8)])
def test_hypothesis_draws_every_integer_of_a_range(low, high):
    drawn = itertools.islice(examples(integers(low, high), seed=1), 200)
    assert set(drawn) == set(range(low, high + 1))
