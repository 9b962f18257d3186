"""The usual way of calling a built program against each other way that TVM offers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph.profile import usable
from oracles.backends.traits import traits
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config
from oracles.judging.graph.bench import GraphBench

# A compiler may give the result of one of these its operand's memory.
_COPY_NOTHING = (
    *("reshape", "reshape_like", "flatten", "squeeze", "expand_dims", "flat_view"),
    *("match_cast", "tuple"),
)
_VIEWS_SHARE = 0.3


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    # Fusion and folding change which values have memory of their own.
    usual = Config(scope.ir, level=choose.weighted((0, None, 4), (6, 1, 1)))
    rates = traits(scope.ir).executors(bench.program)
    chosen = [name for name, rate in rates.items() if choose.chance(rate)]
    for name in chosen or [choose.choice(list(rates))]:
        yield usual, replace(usual, executor=name)


def _bias(_scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Executors differ at a program's edges, where an output is an input, or a view of one."""
    longest = choose.weighted((1, 3, profile.max_calls), (2, 1, 1))
    longest = max(profile.min_calls, min(profile.max_calls, longest))
    # Programs of no call are all much alike, so most batches have none.
    shortest = max(profile.min_calls, min(longest, int(choose.chance(0.6))))
    profile = replace(profile, min_calls=shortest, max_calls=longest)
    views = tuple(
        name
        for name in _COPY_NOTHING
        if name in profile.permitted and usable(name, profile.ir, profile.dtypes)
    )
    if views and choose.chance(_VIEWS_SHARE):
        return replace(profile, operators=views, features=profile.features - {"motifs", "seeds"})
    return profile


ORACLE = Oracle(
    "each way of calling a program against the usual one",
    _propose,
    0.5,
    bias=_bias,
    in_check=InCheck(on_pieces=False, exhaustive=True),
)
