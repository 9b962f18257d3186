"""llvm against GPU targets, or any targets against one another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph.inference import infer
from generators.graph.profile import usable
from oracles.backends.traits import traits
from oracles.catalogue.target_kinds import (
    CPUS,
    GENERATE,
    GPU_KINDS,
    KINDS,
    Device,
    advice_for,
    canonical_target,
    is_invalid_source,
    is_real,
    is_software,
    kind_of,
)
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config
from oracles.judging.device_care import process_for
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import Build, Failed, Failure
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

# A target that is only compiled cannot show a wrong value, so it gets less of the time.
_COMPILED_ONLY_WEIGHT = 0.15
# Devices that see what the usual one does not, and how often each takes its place.
_CHECKERS = {"opencl": ("oclgrind", 0.3), "cuda": ("nvcc", 0.1)}
# Each kernel is compiled twice over, so short programs find most for their time.
_MAX_CALLS = 6
_START_SECONDS = 60.0
# On a GPU these have kernels or rules of their own, in which threads share work along an axis.
# Every other operator gets one thread an element.
_COOPERATIVE = (
    *("sum", "prod", "max", "min", "mean", "variance", "argmax", "argmin", "matmul"),
    *("cumsum", "cumprod", "sort", "argsort", "topk"),
    *("nn.softmax", "nn.log_softmax", "nn.layer_norm", "nn.rms_norm"),
)
_COOPERATIVE_SHARE = 0.5


@lru_cache(maxsize=64)
def device_for(runner: Runner, target: str, wanted: str = "") -> Device | str:
    """What runs a target there, or why nothing can. This starts the device's driver."""
    try:
        with process_for(runner, target), runner.waiting(_START_SECONDS):
            return runner.tvm.examine_device(target, wanted)
    except Failed as failed:
        return f"its driver does not start: {failed.failure.message}"


def environment(runner: Runner, config: Config) -> dict[str, str]:
    """What a finding records of its device."""
    if config.target == "llvm":
        return {}
    device = device_for(runner, config.target, config.device)
    return {"device": device if isinstance(device, str) else device.description}


def why_unseen(runner: Runner, config: Config, failure: Failure, recorded: str) -> str | None:
    """Why a failure from the `recorded` device may still be there, though it does not show here."""
    if config.target == "llvm":
        return None
    device = device_for(runner, config.target, config.device)
    if isinstance(device, str):
        return device
    if is_invalid_source(failure) and device.way == GENERATE:
        return "nothing here can compile its source"
    if not device.executes and (is_real(recorded) or is_software(recorded)):
        return "it was found on a device, and here its code is only compiled"
    if failure.stage == "run":
        if is_real(recorded) and device.is_software:
            return "it was found on a real device, and this machine has only a software one"
        on_a_gpu = kind_of(config.target) in GPU_KINDS and not device.is_software
        if is_software(recorded) and on_a_gpu:
            return "it was found on a software device, and a GPU may hide a race or an overrun"
    if config.target == "native" and recorded and device.description != recorded:
        return f"it was found on another processor ({recorded})"
    return None


def ways(build: Build, target: str) -> tuple[str, ...]:
    """What is installed that could run it, the best first. Empty for llvm with options."""
    return build.devices.get(target if target in CPUS else kind_of(target), ())


def _lack(build: Build, target: str) -> str | None:
    """Why a target is of no use here, going by what is installed."""
    if (kind := kind_of(target)) == "llvm" and target not in CPUS:
        return None
    if not ways(build, target):
        how = f"; build TVM with USE_{kind.upper()}=ON" * (kind in GPU_KINDS)
        return f"this TVM was built without it{how}"
    if ways(build, target) == (GENERATE,) and advice_for(target):
        return f"there is no device for it; {advice_for(target)}"
    return None


def resolve_targets(names: Sequence[str], build: Build) -> tuple[str, ...]:
    """The targets that the user named. Raises `SetupError`."""
    targets = []
    for name in names:
        try:
            targets.append(canonical_target(name))
        except ValueError as error:
            raise SetupError(f"--targets {name}: {error}") from None
        if lack := _lack(build, targets[-1]):
            raise SetupError(f"the target {name} cannot run: {lack}")
    return tuple(dict.fromkeys(targets))


def chosen(scope: Scope) -> list[str]:
    """The targets to set against llvm."""
    # A code generator alone is still worth testing, where the user has not asked for more.
    present = (kind for kind in GPU_KINDS if scope.build.devices.get(kind))
    return [target for target in scope.targets or present if target != "llvm"]


def summary(build: Build, targets: Sequence[str]) -> str:
    """For the first screen, before any driver has started."""
    words = {GENERATE: "compiled only", "nvcc": "compiled only", "native": "real device"}
    best = {target: (*ways(build, target), "CPU")[0] for target in targets}
    return ", ".join(f"{target} ({words.get(way, way)})" for target, way in best.items())


def listing(runner: Runner) -> Iterator[str]:
    """A line for each kind of target, that says how it would run here."""
    for kind in KINDS | CPUS:
        device = device_for(runner, kind)
        notes = [device if isinstance(device, str) else device.description]
        if isinstance(device, Device) and not device.executes and advice_for(kind):
            notes.append(advice_for(kind))
        if kind in _CHECKERS and isinstance(device, Device):
            checker = _CHECKERS[kind][0]
            if device.way not in (checker, "native"):
                works = isinstance(device_for(runner, kind, checker), Device)
                notes.append(
                    f"checked by {checker} too" if works else f"{checker} would check it too"
                )
        yield f"{kind:<7} {'; '.join(notes)}"


def _draw_config(scope: Scope, bench: GraphBench, target: str, choose: Chooser) -> Config | None:
    kind, device = kind_of(target), device_for(bench.runner, target)
    if scope.targets and isinstance(device, str):
        raise SetupError(f"the target {target} cannot run: {device}")
    if isinstance(device, str):
        return None
    if scope.targets and device.way == GENERATE and KINDS[kind].install:
        raise SetupError(
            f"the target {target} cannot run: {device.description}; {KINDS[kind].install}"
        )
    # With a level, a fault that llvm shows too is reduced to llvm, and not blamed on the target.
    level = 0 if choose.chance(0.25) else traits(scope.ir).exact_level
    config = Config(scope.ir, level=level, target=target)
    if traits(scope.ir).exposes_kernels and kind in GPU_KINDS and choose.chance(0.25):
        config = replace(config, gpu_rules="fallback")
    checker, share = _CHECKERS.get(kind, ("", 0.0))
    present = checker in scope.build.devices.get(kind, ())[1:]
    if (present and choose.chance(share)) or device.way == checker:
        config = replace(config, device=checker)
    return config


def _weight(scope: Scope, target: str) -> float:
    return _COMPILED_ONLY_WEIGHT if ways(scope.build, target)[0] in (GENERATE, "nvcc") else 1.0


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    held = {type_.dtype for type_ in infer(bench.program).values()}
    fitting = [t for t in chosen(scope) if held <= set(KINDS[kind_of(t)].dtypes)]
    if fitting and not scope.targets:
        fitting = [choose.weighted(fitting, [_weight(scope, target) for target in fitting])]
    baseline = scope.plain
    for target in fitting:
        if config := _draw_config(scope, bench, target, choose):
            yield baseline, config
            # Unless llvm was named too, the others are set against the first that was right.
            if "llvm" not in scope.targets and baseline == scope.plain and bench.has_run(config):
                verdict = bench.verdict(config)
                baseline = config if verdict.executed and not verdict.failure else baseline


def _bias(scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Long axes, for several blocks and for reductions across threads, in one target's dtypes."""
    has = KINDS[kind_of(choose.choice(chosen(scope)))].dtypes
    dtypes = tuple(dtype for dtype in profile.dtypes if dtype in has)
    if operators := tuple(name for name in profile.operators if usable(name, profile.ir, dtypes)):
        profile = replace(profile, dtypes=dtypes or profile.dtypes, operators=operators)
    shared = [name for name in _COOPERATIVE if name in profile.permitted]
    shared = [name for name in shared if usable(name, profile.ir, profile.dtypes)]
    if shared and choose.chance(_COOPERATIVE_SHARE):
        return replace(
            profile,
            operators=tuple(shared),
            features=profile.features & {"symbolic", "constants"} | {"long"},
            long_rate=0.7,
            huge_rate=0.6,
            min_calls=max(1, profile.min_calls),
            max_calls=max(2, profile.min_calls),
        )
    return replace(
        profile,
        features=profile.features | {"long"},
        long_rate=choose.choice((0.15, 0.4)),
        max_calls=max(profile.min_calls, min(profile.max_calls, _MAX_CALLS)),
    )


def _obstacle(scope: Scope) -> str | None:
    if chosen(scope):
        return None
    return "--targets names only llvm" if scope.targets else "this TVM has no GPU code generator"


ORACLE = Oracle(
    "llvm against GPU targets",
    _propose,
    share=3,
    seeks_rare_calls=True,
    obstacle=_obstacle,
    bias=_bias,
    targets=chosen,
    in_check=InCheck(schedules=True),
)
