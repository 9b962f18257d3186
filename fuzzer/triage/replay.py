"""Whether a stored finding still fails."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

import numpy as np

from fuzzer.triage.finding import FAILS as FAILS
from fuzzer.triage.finding import PASSES as PASSES
from fuzzer.triage.finding import UNKNOWN as UNKNOWN
from fuzzer.triage.finding import Finding
from fuzzer.triage.stray_memory import (
    in_other_layouts,
    may_be_stray,
    stray_in_lowered_code,
    with_memory_guarded,
)
from fuzzer.triage.symptom import Symptom
from fuzzer.triage.triage import CANDIDATE_HANG_SECONDS, REPEATS, NotConfirmed, Triage
from generators.core.bounds import WouldTrap
from oracles.checks import targets
from oracles.config import WITNESS
from oracles.judging.bench import Verdict
from oracles.languages.trials import as_written
from oracles.outcome import Failure
from oracles.sandbox.runner import Runner

_FLAKY_PROCESSES = 10
# An error that came in both of its confirming runs may still come only now and then.
_ERROR_PROCESSES = 3
_REDUCTION_SECONDS = 30.0


@dataclass(frozen=True)
class Replayed:
    state: str
    why: str = ""
    failure: Failure | None = None
    # It cannot be judged, but it has run, and not soundly.
    refutes_a_pass: bool = False


def _obstacle(runner: Runner, finding: Finding) -> str | None:
    trial, language = finding.trial, finding.language
    if obstacle := language.obstacle(runner.build):
        return obstacle
    for config in (trial.baseline, trial.subject):
        if config != WITNESS and (misuse := language.misuse(trial.program, config)):
            return misuse
    try:
        for inputs in trial.inputs:
            language.witness(runner)(trial.program, inputs)
    except WouldTrap as trap:
        return f"its behaviour is undefined: {trap}"
    return None


def shows_as_recorded(runner: Runner, finding: Finding, verdict: Verdict) -> bool:
    """Whether a run has failed with the finding's symptom, and with its wrong values."""
    now, then = verdict.failure, finding.failure
    if not now or Symptom.of(now, runner.installation.plugin) != finding.identity.symptom:
        return False
    if (
        finding.is_flaky
        or finding.trial.subject.is_threaded
        or "data-race" in (now.kind, then.kind)
    ):
        return True
    if now.kind == "crash":
        return bool(now.place) or now.message == then.message
    return len(verdict.observed) == len(finding.observed) and all(
        # Loosely: this only spares a reduction, which tells for sure.
        seen.shape == old.shape and np.allclose(seen, old, rtol=1e-3, atol=0, equal_nan=True)
        for seen, old in zip(verdict.observed, finding.observed, strict=True)
    )


def _may_be_reworded(finding: Finding, failure: Failure, across_releases: bool) -> bool:
    """Wrong values differ with what memory held, and an error moves with its file."""
    now, then = Symptom.of(failure), finding.identity.symptom
    return now.kind == then.kind and (across_releases or now.text == then.text)


def _has_its_trigger(runner: Runner, finding: Finding, failure: Failure) -> bool:
    """A finding is as small as it can be. Another bug on its program needs less of that."""
    trial = finding.essence or finding.trial
    if not finding.reduced:
        return True
    try:
        with runner.waiting(CANDIDATE_HANG_SECONDS if failure.kind == "hang" else runner.patience):
            reduced, _ = Triage(runner, seconds=_REDUCTION_SECONDS).reduce(trial, failure)
    except NotConfirmed:
        return False
    return replace(finding, essence=reduced).identity.trigger == finding.identity.trigger


def _run_again(runner: Runner, finding: Finding) -> Verdict:
    run = partial(Triage(runner).afresh, finding.trial, REPEATS if finding.is_flaky else 1)
    usual = 1 if may_be_stray(finding.failure) else _ERROR_PROCESSES
    for _ in range(_FLAKY_PROCESSES if finding.is_flaky else usual):
        if (verdict := run()).failure:
            break
    if verdict.is_right and may_be_stray(finding.failure):
        verdict = in_other_layouts(runner, finding.trial) or verdict
    # What a wild pointer leads to is chance: it may as well loop or raise as kill the process.
    if finding.kind == "crash" and verdict.failure and verdict.failure.kind != "crash":
        verdict = in_other_layouts(runner, finding.trial, ["crash"]) or verdict
    return verdict


def lack_of_plugin(runner: Runner, finding: Finding) -> str:
    """A plugin stands for the finding's own if it has that file's name, or the finding's pass."""
    if not finding.plugin:
        return ""
    given = runner.installation.plugin
    has_pass = any(step.name in runner.build.plugin_passes for step in finding.trial.subject.passes)
    if given and (has_pass or PurePath(given).name == PurePath(finding.plugin).name):
        return ""
    advice = "give --plugin a file of that name" if given else "give --plugin"
    return f"it was found with the plugin {finding.plugin}; {advice}"


def _unless_by_chance(runner: Runner, finding: Finding) -> Replayed:
    """Of a finding that has run clean."""
    if lack := lack_of_plugin(runner, finding):
        return Replayed(UNKNOWN, lack)
    if not may_be_stray(finding.failure):
        return Replayed(PASSES)
    if (guarded := with_memory_guarded(runner, finding.trial)) and (failure := guarded.failure):
        if shows_as_recorded(runner, finding, guarded):
            return Replayed(FAILS, failure.message, failure)
        why = f"with its memory guarded, {failure.message}"
    elif not (why := stray_in_lowered_code(runner, finding.trial)):
        return Replayed(PASSES)
    return Replayed(UNKNOWN, f"it passes only by chance: {why}", refutes_a_pass=True)


def rerun(runner: Runner, finding: Finding, across_releases: bool = False) -> Replayed:
    """In new processes, through TVM's stock build. It fails only if it is the same failure."""
    if obstacle := _obstacle(runner, finding):
        return Replayed(UNKNOWN, obstacle)
    trial, verdict = finding.trial, _run_again(runner, finding)
    failure = verdict.failure or finding.language.overlooked(
        runner, as_written(trial), finding.failure
    )
    if not failure:
        if not verdict.executed and (finding.failure.stage == "run" or verdict.vacuous):
            return Replayed(UNKNOWN, "nothing here can run its code")
        recorded = finding.environment.get("device", "")
        if why := targets.why_unseen(runner, trial.subject, finding.failure, recorded):
            return Replayed(UNKNOWN, why)
        return _unless_by_chance(runner, finding)
    if not failure.is_finding:
        return Replayed(UNKNOWN, failure.message)
    if (
        not verdict.failure
        or shows_as_recorded(runner, finding, verdict)
        or (
            _may_be_reworded(finding, failure, across_releases)
            and _has_its_trigger(runner, finding, failure)
        )
    ):
        return Replayed(FAILS, failure.message, failure)
    # A stray read gives other values with each layout, and those may reduce to another trigger.
    is_stray = may_be_stray(failure) and may_be_stray(finding.failure)
    other = in_other_layouts(runner, trial) if is_stray else None
    if other and other.failure and shows_as_recorded(runner, finding, other):
        return Replayed(FAILS, other.failure.message, other.failure)
    why = f"it meets another failure ({failure.kind}): {failure.message}"
    return Replayed(UNKNOWN, why, refutes_a_pass=True)


def replay(runner: Runner, finding: Finding, across_releases: bool = False) -> Replayed:
    """`across_releases` lets an error have other words, if it has the same trigger."""
    if finding.plugin and not runner.installation.plugin:
        return Replayed(UNKNOWN, lack_of_plugin(runner, finding))
    return rerun(runner, finding, across_releases)
