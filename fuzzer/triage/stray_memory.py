"""A clean run does not show that a bug is gone: a stray read or write may be harmless by chance."""

from __future__ import annotations

from fuzzer.triage.triage import HANG_SECONDS, Triage
from oracles.judging.bench import Trial, Verdict
from oracles.languages.trials import bench_for, language_of
from oracles.outcome import WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner

# Stale memory mostly holds addresses, and the forks of one server all have the same.
_OTHER_LAYOUTS = 3


def may_be_stray(failure: Failure) -> bool:
    return failure.kind in WRONG_VALUES or (failure.kind, failure.stage) == ("crash", "run")


def in_other_layouts(runner: Runner, trial: Trial) -> Verdict | None:
    """The first run that fails, of TVMs that were loaded at other addresses."""
    runs = (Triage(runner.sibling(at)).afresh(trial) for at in range(_OTHER_LAYOUTS))
    return next((one for one in runs if one.failure and one.failure.is_finding), None)


def stray_access(runner: Runner, trial: Trial) -> str:
    """What guard bytes, poison or the interpreter show of a trial that runs clean, if anything."""
    if (guarded := language_of(trial).guarded(trial)).subject != trial.subject:
        failure = Triage(runner).afresh(guarded).failure
        if failure and may_be_stray(failure):
            return f"it passes only by chance: with its memory guarded, {failure.message}"
    with runner.waiting(HANG_SECONDS):
        failure = bench_for(runner, trial).failure_before_compiling(trial.subject)
    if failure and failure.kind in WRONG_VALUES:
        return f"it passes only by chance: in the lowered code, {failure.message}"
    return ""
