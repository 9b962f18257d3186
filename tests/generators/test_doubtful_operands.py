"""An operand with several right answers admits the result of each. No TVM is involved."""

import itertools

import numpy as np
import pytest

from generators.core import arithmetic
from generators.core.bounds import Bounded, WouldTrap
from generators.core.dtypes import is_float
from generators.graph import grammar
from generators.graph.evaluate import results_of
from generators.graph.inputs import input_sets
from generators.graph.profile import usable
from oracles.judging.compare import wrong_elements
from tests.support import IN_RELAX, examples, profile_of

DTYPES = ("float32", "int32", "int64", "bool")


def calls_of(operator):
    profile = profile_of(operators=(operator,), dtypes=DTYPES, features=frozenset(), max_calls=1)
    for seed, program in enumerate(itertools.islice(examples(grammar.programs(profile), 0), 8)):
        for _, evaluation in input_sets(program, seed, ("ordinary",)):
            for call in (call for call in program.calls if call.op == operator):
                yield call, [evaluation.values[arg] for arg in call.args]


def doubts_about(x, rng):
    """Ways to be unsure of some elements, each with what they may really be."""
    some = rng.random(x.shape) < 0.4
    nans = Bounded.of(np.where(some, np.nan, x.value), x.dtype)
    yield arithmetic.minimum(nans, x), (x, nans)
    for guess in (np.nan, np.inf, 0.0):
        yield Bounded.of(np.where(some, guess, x.value), x.dtype).unknown_where(some), (x,)


def misjudged(call, operands, rng):
    for at, x in enumerate(operands):
        for doubtful, truths in doubts_about(x, rng) if is_float(x.dtype) and x.exact else ():
            try:
                loose, *settled = (
                    results_of(call, [*operands[:at], each, *operands[at + 1 :]], None)
                    for each in (doubtful, *truths)
                )
            except WouldTrap:
                continue
            for results in settled:
                for right, admitted in zip(results, loose, strict=True):
                    if (wrong_elements(right.value, admitted) & ~right.unknown).any():
                        yield at, doubtful, right, admitted


@pytest.mark.parametrize("operator", [name for name in IN_RELAX if usable(name, "relax", DTYPES)])
@np.errstate(all="ignore")
def test_what_is_right_for_the_true_operand_is_admitted(operator):
    rng = np.random.default_rng(0)
    found = [x for call, operands in calls_of(operator) for x in misjudged(call, operands, rng)]
    assert found == []
