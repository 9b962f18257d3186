"""A clean run does not show that a bug is gone: a stray read or write may be harmless by chance."""

from __future__ import annotations

from collections.abc import Collection

from fuzzer.triage.triage import HANG_SECONDS, REPEATS, Triage
from oracles.judging.bench import Trial, Verdict
from oracles.languages.trials import bench_for, language_of
from oracles.outcome import KINDS, WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner

# Stale memory mostly holds addresses, and the forks of one server all have the same.
_OTHER_LAYOUTS = 3


def may_be_stray(failure: Failure) -> bool:
    return failure.kind in WRONG_VALUES or (failure.kind, failure.stage) == ("crash", "run")


def in_other_layouts(
    runner: Runner, trial: Trial, kinds: Collection[str] = KINDS
) -> Verdict | None:
    """The first run that fails in one of these ways, of TVMs loaded at other addresses."""
    runs = (Triage(runner.sibling(at)).afresh(trial) for at in range(_OTHER_LAYOUTS))
    return next((one for one in runs if one.failure and one.failure.kind in kinds), None)


def with_memory_guarded(runner: Runner, trial: Trial) -> Verdict | None:
    """A run that fails so. Each has other noise in the temporaries that nothing has written."""
    if not (guarded := language_of(trial).guarded(trial)).subject.guarded:
        return None
    verdict = Triage(runner).afresh(guarded, REPEATS)
    return verdict if verdict.failure and may_be_stray(verdict.failure) else None


def stray_in_lowered_code(runner: Runner, trial: Trial) -> str:
    """What the interpreter shows of a trial that runs clean, if anything."""
    with runner.waiting(HANG_SECONDS):
        failure = bench_for(runner, trial).failure_before_compiling(trial.subject)
    if failure and failure.kind in WRONG_VALUES:
        return f"in the lowered code, {failure.message}"
    return ""
