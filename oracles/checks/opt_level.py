"""Level 0 against level 4.

On Relax `opt_level` alone changes nothing. So level 0 is the unfused pipeline with LLVM's
optimiser off, and level 4 the fusing pipeline with LLVM at its highest.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.core.tensors import Inputs
from generators.graph import motifs
from oracles.backends.traits import traits
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import WITNESS, Config
from oracles.judging.graph.bench import GraphBench

_LONG_AXIS = 24
# Batches that are about this pass of LLVM's hold nothing but long loops.
_VECTORISER, _VECTORISER_SHARE, _LOOP_TEMPLATES = "LoopVectorize", 0.35, 3


def _propose(scope: Scope, bench: GraphBench, _choose: Chooser) -> Iterator[Pair]:
    highest = Config(scope.ir, level=4)
    # Level 0 vectorises nothing, so it is needed only to tell whose fault a failure is.
    is_right = scope.focus == _VECTORISER and not bench.verdict(highest).failure
    yield WITNESS if is_right else scope.plain, highest


def _narrow(scope: Scope, choose: Chooser) -> Scope:
    return replace(scope, focus=_VECTORISER) if choose.chance(_VECTORISER_SHARE) else scope


def _many_loops(profile: Profile) -> Profile:
    """Most of a small build is the same for any program, so several loops share one."""
    return replace(
        profile,
        features=frozenset({"motifs"}),
        motifs=("long-reductions",),
        templates=_LOOP_TEMPLATES,
        max_calls=max(profile.min_calls, 8 * _LOOP_TEMPLATES),
    )


def _bias(scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Often towards what the higher level adds: fused loops, long enough to be vectorised."""
    if scope.focus == _VECTORISER:
        return _many_loops(profile)
    if choose.chance(0.45):
        return profile
    return replace(
        profile,
        features=profile.features - {"empty", "symbolic", "functions"} | {"long", "motifs"},
        long_rate=0.6,
        motifs=motifs.feeding("FuseOps") if choose.chance(0.7) else (),
        max_calls=max(profile.min_calls, 8),
    )


def _is_left_to_llvm(scope: Scope, inputs: Inputs) -> bool:
    """A build's own schedules leave long loops to LLVM's vectoriser, which is much of level 4."""
    long = any(dim >= _LONG_AXIS for x in inputs.values() for dim in x.shape)
    return scope.focus == _VECTORISER or (long and not traits(scope.ir).exposes_kernels)


ORACLE = Oracle(
    "level 0 against level 4",
    _propose,
    share=3,
    narrow=_narrow,
    bias=_bias,
    needs_optimiser=_is_left_to_llvm,
    symmetric=True,
    in_check=InCheck(first=True, on_lone_calls=True),
)
