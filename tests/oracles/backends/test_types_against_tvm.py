"""TVM accepts what the grammar draws. FUZZER_PROGRAMS sets how many programs are drawn."""

import itertools
import os
import random
from dataclasses import replace

import numpy as np

from generators.core.choices import Chooser
from generators.graph import grammar
from generators.graph.inputs import input_sets
from generators.graph.profile import vary
from generators.graph.program import Region
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.languages.graph.upstream import mistyped_call
from oracles.languages.trials import judge
from oracles.outcome import Failure
from tests.support import call, examples, inferred, profile_of, trial

COUNT = int(os.environ.get("FUZZER_PROGRAMS", "400"))


def drawn(count, profile):
    for seed in range(count // 4):
        narrowed = vary(profile, Chooser(random.Random(seed).randint))
        yield from itertools.islice(examples(grammar.programs(narrowed), seed), 4)


def test_tvm_rejects_no_drawn_program_unless_it_has_mistyped_a_call(runner):
    rejected = []
    for program in drawn(COUNT, profile_of()):
        result = inferred(runner, program)
        if isinstance(result, Failure) and result.kind in ("invalid", "internal-error"):
            inputs = tuple(one for one, _ in input_sets(program, 0))
            if not mistyped_call(
                runner, Trial("reference", program, inputs[:1], WITNESS, Config())
            ):
                rejected.append((result.message, program.operators))
    assert rejected == []


def test_a_rejection_that_follows_from_tvms_own_wrong_type_is_blamed_on_that_call(runner):
    countdown = call("v0", "arange", start=10, end=5, step=-1, dtype="int32")
    case = trial({"x0": np.ones(5, "int32")}, countdown, call("v1", "add", "v0", "x0"))
    assert judge(runner, case).failure.stage == "construct"
    part, failure = mistyped_call(runner, case)
    assert (part.program.operators, failure.is_finding) == (["arange"], True)


def test_a_tuple_where_the_type_says_a_tensor_is_tvms_fault(runner):
    case = trial({"x0": np.ones((1, 1), "float32")}, call("v0", "median", "x0", axis=(0, 1)))
    failure = judge(runner, replace(case, subject=Config(level=0))).failure
    assert (failure.kind, failure.stage) == ("wrong-result", "run")
    assert "where a tensor is expected" in failure.message


def test_a_wrong_inferred_shape_is_found_inside_a_function(runner):
    bounds = {"axes": (0,), "begin": (2,), "end": (0,)}
    sliced = replace(call("v0", "strided_slice", "x0", **bounds), region=Region("private"))
    part, failure = mistyped_call(runner, trial({"x0": np.ones(4, "float32")}, sliced))
    assert part.program.operators == ["strided_slice"] and failure.is_finding
