"""Every operator against TVM. It must agree with the reference, but for the bugs listed here.

To look into a new disagreement: python -m fuzzer --oracles reference --ops NAME
"""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pytest

from generators.core.dtypes import INTEGERS, UNSIGNED
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.inference import infer
from generators.graph.inputs import input_sets
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.languages.trials import judge
from tests.support import IN_RELAX, inferred, profile_of

PLAIN = Config(level=0)


class Bug(NamedTuple):
    """A fault of TVM's, the calls that meet it, and the failure that it gives."""

    what: str
    operators: str
    message: str
    # Of a call's attributes and the types of its operands.
    when: Callable = lambda *_: True


WRONG_VALUES = r"largest error"
NORMS = "nn.layer_norm nn.group_norm nn.instance_norm"
ATTENTION = "nn.attention nn.attention_bias"
BUGS = [
    Bug("the dtype is ignored", "eye_like", r"is \w+\[", lambda a, x, *_: a["dtype"] != x.dtype),
    Bug(
        "a negative axis is misplaced", "one_hot", "out of bounds", lambda a, x, *_: a["axis"] < -1
    ),
    Bug("its lowering is missing", "nn.pixel_shuffle", "no attribute 'pixel_shuffle'"),
    Bug("the second tensor is taken for a shape", "reshape_like", "^AssertionError"),
    Bug("-1 is made unsigned", "sign", "cannot make uint", lambda a, x, *_: x.dtype in UNSIGNED),
    Bug(
        "float16 has no such intrinsics",
        "sinh cosh asin acos atan asinh acosh atanh atan2",
        "unknown intrinsic",
        lambda a, x, *_: x.dtype == "float16",
    ),
    Bug(
        "float16 comes back as float32",
        f"nn.batch_norm {ATTENTION}",
        r"is float32\[.* where float16\[",
        lambda a, x, *_: x.dtype == "float16",
    ),
    Bug("integers come back as int64", "mean", r"is int64\[", lambda a, x, *_: x.dtype in INTEGERS),
    Bug(
        "center and scale are ignored",
        NORMS,
        WRONG_VALUES,
        lambda a, x, *_: not (a["center"] and a["scale"]),
    ),
    Bug(
        "a vector is misindexed", "nn.rms_norm", "dimension mismatch", lambda a, x, *_: x.rank == 1
    ),
    Bug("float64 is narrowed", "nn.rms_norm", WRONG_VALUES, lambda a, x, *_: x.dtype == "float64"),
    Bug(
        "masked scores count as 0 in the maximum",
        ATTENTION,
        "is nan",
        lambda a, x, *_: a["causal_mask"],
    ),
    Bug(
        "fewer key heads are read out of bounds",
        ATTENTION,
        WRONG_VALUES,
        lambda a, query, key, *_: query.shape[2] != key.shape[2],
    ),
    Bug(
        "a dim of 1 is divided by its size less 1",
        "image.resize2d image.resize3d image.grid_sample",
        "Divide by zero",
        lambda a, x, *_: 1 in (*x.shape[1:], *a.get("size", ())),
    ),
    Bug(
        "keepdims is ignored with no axis",
        "median",
        r"is \w+\[1\] where",
        lambda a, x, *_: a["keepdims"] and a["axis"] is None,
    ),
]


def is_expected(program, failure):
    types = infer(program)
    return any(
        call.op in bug.operators.split()
        and re.search(bug.message, failure.message)
        and bug.when(call.attrs, *(types[arg] for arg in call.args))
        for bug in BUGS
        for call in program.calls
    )


def trials(name, count):
    features = frozenset({"constants", "long"})
    profile = profile_of(
        operators=(name,), features=features, min_calls=1, max_calls=1, max_size=512
    )
    for seed in range(count):
        program = draw_program(Builder(random.Random(f"{name} {seed}").randint, profile))
        values = tuple(value for call in program.calls for value in call.results)
        program = replace(program, outputs=values, nested_outputs=False)
        inputs = tuple(one for one, _ in input_sets(program, seed, ("whole", "ordinary")))
        yield Trial("reference", program, inputs, WITNESS, PLAIN)


def disagreements(runner, name):
    """The first two programs are run. All are typed, and run too where TVM infers another type."""
    for number, case in enumerate(trials(name, 8)):
        types = infer(case.program)
        ours = [(types[value].dtype, types[value].shape) for value in case.program.outputs]
        same_types = inferred(runner, case.program) == ours
        if number < 2 or not same_types:
            verdict = judge(runner, case)
            assert verdict.failure or (same_types and verdict.executed)
            if verdict.failure and (verdict.failure.kind != "refusal" or not same_types):
                assert verdict.failure.is_finding, verdict.failure
                yield case, verdict


@pytest.mark.parametrize("name", IN_RELAX)
def test_types_and_values_are_tvms_but_for_its_listed_bugs(runner, name):
    for case, verdict in disagreements(runner, name):
        assert is_expected(case.program, verdict.failure), (verdict.failure.message, case.program)
