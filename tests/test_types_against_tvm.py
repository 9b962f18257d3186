"""Our typing rules are TVM's. FUZZER_PROGRAMS sets how many programs are drawn."""

import itertools
import os
import random
from dataclasses import replace

import pytest

from generators import strategies
from generators.choices import Chooser
from generators.inference import infer
from generators.operators import OPERATORS
from generators.profile import Profile, vary
from oracles.config import Config
from oracles.outcome import Failure

COUNT = int(os.environ.get("FUZZER_PROGRAMS", "400"))


def drawn(count, profile):
    for seed in range(count // 4):
        narrowed = vary(profile, Chooser(random.Random(seed).randint))
        yield from itertools.islice(strategies.examples(strategies.programs(narrowed), seed), 4)


def test_tvm_accepts_every_drawn_program(runner):
    rejected = []
    for program in drawn(COUNT, Profile()):
        result = runner.call("session.result_types", program, Config())
        if isinstance(result, Failure) and result.kind != "refusal":
            rejected.append((result.message, program.operators))
    assert rejected == []


@pytest.mark.parametrize("part", range(2))
def test_our_types_are_those_that_tvm_infers(runner, part):
    differing = []
    for name in list(OPERATORS)[part::2]:
        profile = Profile(
            operators=(name,), features=frozenset({"constants", "long"}), min_calls=2, max_calls=2
        )
        for program in itertools.islice(
            strategies.examples(strategies.programs(profile), 0), COUNT // 100
        ):
            values = tuple(value for call in program.calls for value in call.results)
            program, types = replace(program, outputs=values, nested_outputs=False), infer(program)
            theirs = runner.call("session.result_types", program, Config())
            if theirs != [(types[value].dtype, types[value].shape) for value in values]:
                differing.append((program.calls, theirs))
    assert differing == []
