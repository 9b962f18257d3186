"""Experiments that show whether a failure needs a trigger, and needs nothing more."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fuzzer.triage.symptom import Symptom, keeps_wrong_dtype
from generators.core import isolating
from generators.core.bounds import WouldTrap
from generators.core.grammar import Run
from generators.core.tensors import IllTyped
from generators.core.triggers import Pattern
from oracles.catalogue import schedules
from oracles.config import Config
from oracles.judging.bench import Trial
from oracles.languages.trials import bench_for, judge, language_of, last_run
from oracles.outcome import IMPORT, REFUSAL, WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner


def _failure_by(stage: str, runner: Runner, trial: Trial) -> Failure | None:
    if stage in ("pass", IMPORT):
        # Nothing need be built.
        return bench_for(runner, trial).early_verdict(trial.subject).failure
    return judge(runner, trial).failure


def recurrence(runner: Runner, trial: Trial, failure: Failure) -> Failure | None:
    """How the trial fails, if that is with this failure's symptom."""
    now = _failure_by(failure.stage, runner, trial)
    is_alike = now and Symptom.of(now) == Symptom.of(failure) and keeps_wrong_dtype(failure, now)
    return now if is_alike else None


def _with(trial: Trial, run: Run[Any]) -> Trial:
    return replace(trial, program=run.program, inputs=(run.inputs,))


def without_trigger(runner: Runner, trial: Trial, patterns: Sequence[Pattern]) -> Trial | None:
    """None if nothing is left that the configuration can take. Raises `IllTyped`, `WouldTrap`."""
    language = language_of(trial)
    rest = isolating.without(language.grammar, last_run(runner, trial), patterns)
    return _with(trial, rest) if rest and not language.misuse(rest.program, trial.subject) else None


def _as_marked(subject: Config, marks: Collection[str]) -> Config:
    """Without the parts of the configuration that a trigger does not need."""
    needs_target = any(mark.partition(":")[0] == "target" for mark in marks)
    for name, value in subject.departures().items():
        if isinstance(value, tuple):
            plain: Any = tuple(step for step in value if f"{name}:{step.name}" in marks)
        elif name == "level":
            plain = value if "optimised" in marks else 0
        elif name == "guarded" or (name in ("target", "device") and needs_target):
            continue
        else:
            plain = value if f"{name}:{value}" in marks else getattr(Config(), name)
        subject = replace(subject, **{name: plain})
    return subject


def of_trigger_alone(
    runner: Runner,
    trial: Trial,
    failure: Failure,
    marks: Collection[str],
    patterns: Sequence[Pattern],
) -> Failure | None:
    """The failure, if it stays when all else is taken away. Raises `IllTyped`, `WouldTrap`."""
    run = isolating.isolated(language_of(trial).grammar, last_run(runner, trial), patterns)
    subject = _as_marked(trial.subject, marks)
    if run.program is trial.program and run.inputs is trial.inputs[0] and subject == trial.subject:
        return failure
    return recurrence(runner, replace(_with(trial, run), subject=subject), failure)


def starts_with(runner: Runner, trial: Trial, failure: Failure, steps: Collection[str]) -> bool:
    """Whether a schedule is right before these primitives, and fails with them and no other."""
    before, through = (replace(trial, subject=c) for c in schedules.around(trial.subject, steps))
    if set(schedules.blamed(through.subject)) != set(steps):
        return False
    if through.subject != trial.subject and not recurrence(runner, through, failure):
        return False
    return not (before.subject.schedule and recurrence(runner, before, failure))


def takes_any_operator(runner: Runner, trial: Trial, failure: Failure, filler: str) -> bool:
    """Whether a reduced trial's filler stands for any operator, or is itself what fails."""
    grammar, run, outcomes = language_of(trial).grammar, last_run(runner, trial), []
    for program in grammar.with_stand_ins(trial.program, filler):
        with suppress(IllTyped, WouldTrap):
            # One that does not take this dtype says nothing.
            run.witness(program, run.inputs)
            # Another operator may give the right value by chance on these very inputs.
            wrong_values = failure.kind in WRONG_VALUES
            sets = tuple(grammar.inputs_for(program, run)) if wrong_values else (run.inputs,)
            now = _failure_by(failure.stage, runner, replace(trial, program=program, inputs=sets))
            # Nor does one that this IR lacks.
            if now and (now.kind, now.stage) == (REFUSAL, "construct"):
                continue
            if not now or Symptom.of(now) != Symptom.of(failure):
                return False
            outcomes.append(program)
    return bool(outcomes)
