"""What a campaign knows already: it is recognised without reducing it, and steered around.

A failure is a hit on a stored finding only on evidence: that finding still fails here, the
failure goes when the finding's trigger is taken away, and it stays when all else is.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fuzzer.triage import evidence
from fuzzer.triage.finding import Finding, size_of
from fuzzer.triage.identity import identify, marks_of
from fuzzer.triage.replay import FAILS, rerun, shows_as_recorded
from fuzzer.triage.symptom import Symptom, keeps_wrong_dtype, wrong_part
from fuzzer.triage.triage import CANDIDATE_HANG_SECONDS
from generators.core import isolating
from generators.core.bounds import WouldTrap
from generators.core.tensors import IllTyped
from generators.core.triggers import ANY, VALUE_TRAITS, Pattern, Site, holds
from oracles.config import Config
from oracles.judging.bench import Bench, Trial
from oracles.languages import LANGUAGES
from oracles.languages.trials import as_written, judge, language_of, last_run
from oracles.outcome import Culprit, Failure
from oracles.sandbox.runner import Runner

# Even of the programs that always fail by a trigger this share is let through, so that the
# estimate can mend.
_EXPLORED = 0.04
# Programs that are taken to have held a trigger and passed, before any has been seen.
_BENEFIT_OF_DOUBT = 2


@dataclass(eq=False)
class Trigger:
    """What has led to a known finding, and how reliably it does."""

    finding: Finding
    patterns: tuple[Pattern, ...]
    # Whether it is yet to be seen which of its fillers stand for any operator.
    untried: bool = False
    held: int = 0
    failed: int = 0

    @property
    def marks(self) -> frozenset[str]:
        return self.finding.identity.marks

    @property
    def stops_a_pass(self) -> bool:
        failure = self.finding.failure
        return failure.stage == "pass" and failure.kind in ("internal-error", "invalid-ir")


def _loosened(patterns: Iterable[Pattern], fillers: Collection[str]) -> tuple[Pattern, ...]:
    return tuple(replace(p, name=ANY) if p.name in fillers else p for p in patterns)


def _fillers(finding: Finding) -> list[str]:
    trial = finding.essence or finding.trial
    sites = [] if trial.subject.schedule else finding.language.grammar.sites(trial.program)
    return sorted({site.operator for site in sites if site.filler})


class Known:
    def __init__(self, runner: Runner, tell: Callable[[str, str], None]) -> None:
        """`tell` gets the id and the result of each finding that is run again."""
        self._runner, self._tell = runner, tell
        self.findings: dict[str, Finding] = {}
        # By id: whether it fails on this build and plugin.
        self._live: dict[str, bool] = {}
        self._triggers: dict[Symptom, list[Trigger]] = defaultdict(list)
        # Those that have been met, and that depend on nothing but the program and configuration.
        self._steering: list[Trigger] = []

    def learn(self, findings: Iterable[Finding], live: Iterable[str] = ()) -> None:
        """Those that are `live` have been seen to fail in this campaign."""
        self._live.update(dict.fromkeys(live, True))
        for finding in findings:
            old, self.findings[finding.id] = self.findings.get(finding.id), finding
            if finding.reduced and not (old and old.reduced):
                patterns = _loosened(finding.identity.patterns, fillers := _fillers(finding))
                trigger = Trigger(finding, patterns, untried=bool(fillers))
                self._triggers[finding.identity.symptom].append(trigger)

    def _sites(self, trial: Trial) -> list[Site]:
        return isolating.sites_of(language_of(trial).grammar, last_run(self._runner, trial))

    def learn_variant(self, id_: str, trial: Trial) -> None:
        """These calls were reduced to that finding, though they do not hold its trigger."""
        finding, sites = self.findings[id_], self._sites(trial)
        others = self._triggers[finding.identity.symptom]
        if not any(holds(sites, one.patterns) for one in others if one.finding is finding):
            # Of their details, those that the finding does not need would keep it from matching.
            needed = {trait for pattern in finding.identity.patterns for trait in pattern.traits}
            patterns = (Pattern(s.operator, s.kinds | (s.details & needed)) for s in sites)
            others.append(Trigger(finding, tuple(patterns)))

    def still_fails(self, finding: Finding) -> bool:
        """Each is run again once."""
        if finding.id not in self._live:
            state = FAILS if self._fails_quickly(finding) else rerun(self._runner, finding).state
            self._live[finding.id] = state == FAILS
            self._tell(finding.id, state)
        return self._live[finding.id]

    def _fails_quickly(self, finding: Finding) -> bool:
        with suppress(WouldTrap):
            if finding.kind not in ("crash", "hang"):
                return shows_as_recorded(self._runner, finding, judge(self._runner, finding.trial))
        return False

    def is_blamed(self, name: str) -> bool:
        """Whether a finding that has been seen to fail has this culprit."""
        live = (one for id_, one in self.findings.items() if self._live.get(id_))
        return any(one.culprit.name == name for one in live)

    def twins(self, finding: Finding) -> dict[str, bool]:
        """The stored findings with its first key, and whether each still fails."""
        key = finding.identity.keys[0]
        alike = (one for one in self.findings.values() if one.identity.keys[0] == key)
        return {one.id: self.still_fails(one) for one in alike}

    def twin_of(self, trial: Trial, failure: Failure) -> str:
        """A stored finding that still fails, with this reduced trial's first key, and no larger."""
        if trial.subject.rewrites or trial.baseline.rewrites:
            return ""
        sites = language_of(trial).grammar.sites(trial.program, trial.inputs[-1])
        plugin = self._runner.installation.plugin or ""
        key = identify(failure, trial.subject, sites, Culprit(""), plugin).keys[0]
        alike = (one for one in self.findings.values() if one.identity.keys[0] == key)
        smaller = (one for one in alike if one.size <= (False, False, *size_of(trial)))
        return next((one.id for one in smaller if self.still_fails(one)), "")

    def _is_held(self, trigger: Trigger, sites: Sequence[Site], failure: Failure) -> bool:
        finding = trigger.finding
        if not (holds(sites, trigger.patterns) and self.still_fails(finding)):
            return False
        if trigger.untried:
            trial, trigger.untried = finding.essence or finding.trial, False
            takes_any = partial(evidence.takes_any_operator, self._runner, trial, failure)
            loose = list(filter(takes_any, _fillers(finding)))
            trigger.patterns = _loosened(finding.identity.patterns, loose)
        return holds(sites, trigger.patterns)

    def _candidates(self, trial: Trial, failure: Failure) -> list[Trigger]:
        """The likeliest first. A milder finding explains no graver failure."""
        marks, symptom = (
            marks_of(trial.subject),
            Symptom.of(failure, self._runner.installation.plugin),
        )
        fitting = (
            trigger
            for trigger in self._triggers.get(symptom, ())
            if trigger.finding.ir == trial.subject.ir
            and trigger.marks <= marks
            and keeps_wrong_dtype(failure, trigger.finding.failure)
            and (trigger.finding.kind != "edge-value" or failure.kind == "edge-value")
        )
        return sorted(fitting, key=lambda t: (-len(t.marks), -t.failed / (t.held + 1)))

    def explain(self, trial: Trial, failure: Failure) -> str | tuple[Trial, Failure]:
        """The id of the finding that this failure is. Or else the failure to reduce, which is
        without the known triggers that it was seen not to need."""
        rest, runner = (trial, failure), self._runner
        if not (candidates := self._candidates(trial := as_written(trial), failure)):
            return rest
        sites = self._sites(trial)
        for trigger in candidates:
            if not self._is_held(trigger, sites, failure):
                continue
            hurried = runner.waiting(CANDIDATE_HANG_SECONDS)
            with (
                hurried if failure.kind == "hang" else nullcontext(),
                suppress(IllTyped, WouldTrap),
            ):
                if steps := [
                    m.partition(":")[2] for m in trigger.marks if m.startswith("schedule:")
                ]:
                    if evidence.starts_with(runner, trial, failure, steps):
                        return self._hit(trigger)
                    continue
                other = (
                    None
                    if trial.subject.schedule
                    else evidence.without_trigger(runner, trial, trigger.patterns)
                )
                if other and (again := evidence.recurrence(runner, other, failure)):
                    trial, failure = rest = other, again
                    sites = self._sites(trial)
                elif self._suffices(trigger, trial, failure):
                    return self._hit(trigger)
        return rest

    def _suffices(self, trigger: Trigger, trial: Trial, failure: Failure) -> bool:
        """Raises `IllTyped` and `WouldTrap`."""
        if trigger.finding.identity.symptom.names_cause:
            return True
        needs = trigger.marks, trigger.patterns
        alone = evidence.of_trigger_alone(self._runner, trial, failure, *needs)
        return alone is not None and wrong_part(alone) == wrong_part(trigger.finding.failure)

    def _hit(self, trigger: Trigger) -> str:
        of_values = any(not p.traits.isdisjoint(VALUE_TRAITS) for p in trigger.patterns)
        if trigger.patterns and not (trigger.failed or of_values):
            self._steering.append(trigger)
        trigger.failed += 1
        return trigger.finding.id

    @staticmethod
    def _avoids(trigger: Trigger, rng: random.Random) -> bool:
        """The more of the programs that hold a trigger pass, the more are let through."""
        # A hang is too dear to meet again just to learn how often it comes.
        tried = trigger.held + (0 if trigger.finding.kind == "hang" else _BENEFIT_OF_DOUBT)
        passing = 1 - min(1.0, trigger.failed / max(tried, 1))
        if rng.random() > max(_EXPLORED, passing**3):
            return True
        trigger.held += 1
        return False

    def held_by(self, ir: str, program: Any) -> list[Trigger]:
        own = [trigger for trigger in self._steering if trigger.finding.ir == ir]
        sites = LANGUAGES[ir].grammar.sites(program) if own else []
        return [trigger for trigger in own if holds(sites, trigger.patterns)]

    def steered(self, program: Any, plain: Config, rng: random.Random) -> Any:
        """The program without the calls that would most likely spoil its every build."""
        marks = marks_of(plain)
        held = (trigger for trigger in self.held_by(plain.ir, program) if trigger.marks <= marks)
        avoided = [trigger.patterns for trigger in held if self._avoids(trigger, rng)]
        grammar = LANGUAGES[plain.ir].grammar
        return isolating.avoiding(grammar, program, avoided) if avoided else program

    def avoids(
        self, held: Sequence[Trigger], bench: Bench[Any], config: Config, rng: random.Random
    ) -> bool:
        """Whether this configuration of a steered program would most likely fail as known."""
        marks = marks_of(config) if held else frozenset()
        avoided = [t for t in held if t.marks and t.marks <= marks and self._avoids(t, rng)]
        if not (avoided and all(trigger.stops_a_pass for trigger in avoided)):
            return bool(avoided)
        # It is cheap to see. And where a pass gets through what often stops it, it is often wrong.
        if not (failure := bench.failure_before_compiling(config)):
            return False
        symptom = Symptom.of(failure, self._runner.installation.plugin)
        return any(trigger.finding.identity.symptom == symptom for trigger in avoided)
