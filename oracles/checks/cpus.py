"""Generic llvm against the processors that people use, and against the `c` target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph.inference import infer
from oracles.backends.traits import traits
from oracles.catalogue.target_kinds import CPUS, GENERATE, GPU_KINDS, KINDS, kind_of
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config
from oracles.judging.graph.bench import GraphBench

# The others need a C compiler for each build, and so cost several times as much.
_NATIVE_WEIGHT = 4.0
# Each program goes through LLVM's optimiser.
_MAX_CALLS = 6


def runnable(scope: Scope) -> list[str]:
    """Named targets are the `targets` oracle's."""
    ways = {} if scope.targets else scope.build.devices
    return [name for name in CPUS if ways.get(name, (GENERATE,)) != (GENERATE,)]


def for_schedules(scope: Scope) -> list[str]:
    """C has no vector types, so it takes few schedules."""
    named = [name for name in scope.targets if kind_of(name) not in GPU_KINDS]
    return [name for name in named or runnable(scope) if kind_of(name) == "llvm"]


def draw(targets: Sequence[str], choose: Chooser) -> str:
    return choose.weighted(targets, [_NATIVE_WEIGHT if t == "native" else 1.0 for t in targets])


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    held = {type_.dtype for type_ in infer(bench.program).values()}
    if fitting := [name for name in runnable(scope) if held <= set(KINDS[kind_of(name)].dtypes)]:
        # Both levels have LLVM vectorise the loops.
        level = traits(scope.ir).exact_level if choose.chance(0.5) else None
        yield scope.plain, Config(scope.ir, level=level, target=draw(fitting, choose))


def _bias(_scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Axes that fill several vectors, and leave a remainder."""
    return replace(
        profile,
        features=profile.features | {"long"},
        long_rate=choose.choice((0.15, 0.4)),
        max_calls=max(profile.min_calls, min(profile.max_calls, _MAX_CALLS)),
    )


def _obstacle(scope: Scope) -> str | None:
    if scope.targets:
        return "the targets oracle takes those of --targets"
    return None if runnable(scope) else "this TVM's LLVM does not know this processor"


ORACLE = Oracle(
    "generic llvm against real processors, and C",
    _propose,
    obstacle=_obstacle,
    seeks_rare_calls=True,
    bias=_bias,
    targets=runnable,
    in_check=InCheck(on_pieces=False),
)
