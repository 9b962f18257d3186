"""Whether a failure on a device that we drive is that device's, and not TVM's."""

from __future__ import annotations

from dataclasses import replace

from oracles.catalogue.target_kinds import (
    ALTERED,
    GENERATE,
    NATIVE,
    QEMU,
    is_checkers_report,
    is_invalid_source,
)
from oracles.checks.targets import device_for
from oracles.judging.bench import Trial, Verdict
from oracles.languages.trials import judge
from oracles.outcome import Failure
from oracles.sandbox.runner import Runner

# Devices that take the same source.
_SECOND_DEVICES = {"pyopencl": "oclgrind" + ALTERED, "oclgrind": "pyopencl"}
# A kernel that races or strays may be right by chance, in one process.
_CLEAN_RUNS = 3
# TVM's own build may die in some processes only. Building alone is quick.
_CLEAN_BUILDS = 8
# Oclgrind's word for a use of memory that nothing wrote. Alone that is no finding.
_UNWRITTEN = "Uninitiali"


def _on(runner: Runner, trial: Trial, device: str) -> Verdict:
    with runner.fresh():
        subject = replace(trial.subject, device=device)
        return judge(runner, replace(trial, subject=subject), stock=True)


def _is_right_on(runner: Runner, trial: Trial, device: str) -> bool | None:
    """None if that device cannot tell."""
    for _ in range(_CLEAN_RUNS):
        verdict = _on(runner, trial, device)
        if failure := verdict.failure:
            return False if failure.is_finding or _UNWRITTEN in failure.message else None
        if not verdict.executed:
            return None
    return True


def devices_own_fault(runner: Runner, trial: Trial, failure: Failure) -> str | None:
    """The evidence that the device is at fault, if there is any."""
    if trial.subject.target == "llvm":
        return None
    device = device_for(runner, trial.subject.target, trial.subject.device)
    if isinstance(device, str) or device.way == NATIVE or not device.executes:
        return None
    if failure.stage != "run" and not is_invalid_source(failure):
        # Whatever the source, a device's compiler must not die of it.
        # qemu has none: there it is TVM's own LLVM, which writes machine code only when asked.
        fatal = failure.kind in ("crash", "hang") and device.way != QEMU
        builds = (_on(runner, trial, GENERATE) for _ in range(_CLEAN_BUILDS))
        if fatal and not any(build.failure for build in builds):
            return f"TVM builds it, and only the compiler of {device.way} fails"
        return None
    # A device that does not check may well survive a race or an overrun.
    second = None if is_checkers_report(failure) else _SECOND_DEVICES.get(device.way)
    if second and (right := _is_right_on(runner, trial, second)) is not None:
        return f"{second.removesuffix(ALTERED)} runs the same kernels rightly" if right else None
    # A GPU has nothing to alter, and there a race that is right thrice would pass for its fault.
    if device.is_software and _is_right_on(runner, trial, device.way + ALTERED):
        return f"{device.way} runs the same kernels rightly under a harmless change"
    return None
