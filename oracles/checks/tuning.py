"""A program with and without the schedules that MetaSchedule may choose for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph.inference import infer
from oracles import catalogue
from oracles.catalogue.relax_tuning import TUNING
from oracles.catalogue.target_kinds import KINDS, Device, kind_of
from oracles.checks import passes, schedule, targets
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench

_GPU_SHARE = 0.3
# Its kernels are unrolled, and large ones would take LLVM seconds.
_MOST_ELEMENTS = 1 << 11


def _tested(scope: Scope) -> list[str]:
    return [TUNING.name] * (TUNING.name in (scope.passes or passes.available(scope)))


def _is_tunable(target: str) -> bool:
    """For other processors than the plain one, the tuner would have to be told of them."""
    return target == "llvm" or kind_of(target) in set(TUNING.choices["target"]) - {"llvm"}


def _obstacle(scope: Scope) -> str | None:
    if not _tested(scope):
        return f"{TUNING.name} is not among the passes"
    if scope.targets and not any(map(_is_tunable, scope.targets)):
        return f"it tunes only for {', '.join(map(str, TUNING.choices['target']))}"
    return None


def _gpus(scope: Scope, bench: GraphBench) -> Iterator[str]:
    held = {type_.dtype for type_ in infer(bench.program).values()}
    for target in targets.chosen(scope):
        if _is_tunable(target) and held <= set(KINDS[kind_of(target)].dtypes):
            device = targets.device_for(bench.runner, target)
            yield from [target] * (isinstance(device, Device) and device.executes)


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    gpus = list(_gpus(scope, bench)) if scope.targets or choose.chance(_GPU_SHARE) else []
    target = choose.choice(gpus) if gpus else "llvm"
    # Tuning fuses first, so the baseline does too.
    baseline = Config(scope.ir, level=4, target=target, gpu_rules="fallback" * bool(gpus))
    args = {name: choose.choice(values) for name, values in TUNING.choices.items()}
    step = Step(TUNING.name, tuple((args | {"target": kind_of(target)}).items()))
    if catalogue.is_legal(bench.program, subject := replace(baseline, passes=(step,))):
        # Or else a fault of the lowering would be met in the tuner, which lowers first.
        yield (baseline, baseline) if bench.verdict(baseline).failure else (baseline, subject)


def _bias(scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    profile = schedule.ORACLE.bias(scope, profile, choose)
    features = profile.features - {"symbolic", "empty", "regions"}
    return replace(profile, features=features, max_size=min(profile.max_size, _MOST_ELEMENTS))


ORACLE = Oracle(
    "a program with and without MetaSchedule's choice of schedules",
    _propose,
    share=1.5,
    obstacle=_obstacle,
    bias=_bias,
    passes=_tested,
    in_check=InCheck(on_pieces=False, schedules=True),
)
