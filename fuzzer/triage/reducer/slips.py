"""Whether a reduction has strayed from its bug to another that shows in the same way."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from fuzzer.triage.evidence import takes_any_operator
from fuzzer.triage.symptom import Symptom
from fuzzer.triage.wording import settings_of
from generators.core.bounds import WouldTrap
from generators.core.tensors import IllTyped
from oracles.judging.bench import Trial, Verdict
from oracles.languages.language import Failing
from oracles.languages.trials import judge, language_of, last_run
from oracles.outcome import WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner

# An operator, and a trait of its attributes.
Setting: TypeAlias = tuple[str, str]


def is_of_a_filler(
    runner: Runner, trial: Trial, reduced: Trial, failure: Failure, only_alone: bool
) -> bool:
    """Whether what is left needs the very operator that the reducer put in as a filler.
    With `only_alone`, a filler beside other calls is not asked about."""
    sites = language_of(reduced).grammar.sites(reduced.program, reduced.inputs[-1])
    if Symptom.of(failure).names_cause or (only_alone and not all(x.filler for x in sites)):
        return False
    added = {site.operator for site in sites if site.filler} - set(trial.program.operators)
    return not all(takes_any_operator(runner, reduced, failure, op) for op in sorted(added))


def _places(trial: Trial) -> dict[Setting, list[int]]:
    grammar = language_of(trial).grammar
    sites, stated = grammar.sites(trial.program), grammar.stated(trial.program)
    places: dict[Setting, list[int]] = {}
    for at, site in enumerate(sites):
        for trait in sorted(site.traits):
            if settings_of(trait, stated[at]):
                places.setdefault((site.operator, trait), []).append(at)
    return places


def _without(runner: Runner, trial: Trial, setting: Setting) -> tuple[Trial, Verdict] | None:
    """None if no edit takes it away."""
    language = language_of(trial)
    with suppress(IllTyped, WouldTrap):
        places = _places(trial)[setting]
        program, inputs = language.grammar.less(last_run(runner, trial), places, setting[1])
        other = replace(trial, program=program, inputs=(inputs,))
        if setting not in _places(other) and not language.misuse(program, trial.subject):
            return other, judge(runner, other)
    return None


def _passes_without(runner: Runner, trial: Trial, setting: Setting) -> bool | None:
    """None if that cannot be tried, or the result says nothing."""
    if not (tried := _without(runner, trial, setting)):
        return None
    is_wrong = tried[1].failure and tried[1].failure.kind in WRONG_VALUES
    return tried[1].is_right if tried[1].is_right or is_wrong else None


def beside(runner: Runner, drawn: Trial, reduced: Trial) -> Failing | None:
    """The drawn calls without a setting that the reduced ones need, if they are wrong even so."""
    for setting in (x for x in _places(reduced) if x in _places(drawn)):
        other, verdict = _without(runner, drawn, setting) or (drawn, Verdict())
        if verdict.failure and verdict.failure.kind in WRONG_VALUES:
            return other, verdict.failure
    return None


def still_needs(runner: Runner, settings: Collection[Setting], trial: Trial) -> bool:
    held = _places(trial)
    return all(x in held and _passes_without(runner, trial, x) is not False for x in settings)


def lost_settings(
    runner: Runner, drawn: Trial, reduced: Trial, failure: Failure, is_finished: bool
) -> list[Setting]:
    """Those without which the calls as they were drawn are right, and the reduced ones are not.

    Wrong values do not say which bug gave them, and smaller operands may meet another.
    """
    if failure.kind not in WRONG_VALUES or drawn.subject.schedule or len(drawn.inputs) > 1:
        return []
    # A finished reduction has tried without each of those that it keeps.
    doubtful = (x for x in _places(drawn) if not (is_finished and x in _places(reduced)))
    needed = (x for x in doubtful if _passes_without(runner, drawn, x))
    return [x for x in needed if not still_needs(runner, [x], reduced)]
