"""What a worker does with a failure: count it, recognise it, or make a finding of it."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from fuzzer.campaign.allowances import Allowances
from fuzzer.campaign.messages import Event, Found, Logged, Paused, Plan, Reducing, Rerun
from fuzzer.campaign.tally import STATEFUL, Tally
from fuzzer.triage.finding import Finding
from fuzzer.triage.known import Known
from fuzzer.triage.locating.driver import located
from fuzzer.triage.replay import shows_as_recorded
from fuzzer.triage.script_check import with_checked_script
from fuzzer.triage.symptom import Symptom
from fuzzer.triage.triage import NotConfirmed, OutOfTime, Repeats, Triage
from oracles.checks.oracle import REFERENCE
from oracles.config import WITNESS
from oracles.judging.bench import Trial
from oracles.judging.device_care import process_for
from oracles.languages.trials import as_written, bench_for, judge, language_of, trial_to_json
from oracles.outcome import INVALID, REFUSAL, WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner, past_heap_damage

# The seconds of each turn of a reduction. After the last it is stored as it is.
TURNS = (6.0, 12.0, 24.0, 48.0)


def _is_ours(failure: Failure | None) -> bool:
    return failure is not None and failure.kind == INVALID


class Audits:
    """Chooses the recognised hits that are reduced in full all the same: ever fewer of them."""

    _FIRST_GAP, _GROWTH = 6.0, 1.15

    def __init__(self) -> None:
        self._hits: Counter[str] = Counter()
        self._audits: Counter[str] = Counter()
        self._waited, self._gap = 0, self._FIRST_GAP

    def is_due(self, id_: str) -> bool:
        self._hits[id_] += 1
        self._waited += 1
        # Or else the commonest finding would have them all.
        if self._waited < self._gap or self._hits[id_] < 8 ** self._audits[id_]:
            return False
        self._audits[id_] += 1
        self._waited, self._gap = 0, self._gap * self._GROWTH
        return True


class FollowUp:
    def __init__(self, runner: Runner, plan: Plan, emit: Callable[[Event], None]) -> None:
        self.runner, self.plan, self.emit = runner, plan, emit
        self.known = Known(runner, lambda id_, state: emit(Rerun(id_, state)))
        self.tally = Tally()
        self.takes_turns = False
        # A check must not trade the bug of a user's model for another.
        self.takes_any_bug = False
        # Since the batch began, on "new" and on "known" failures.
        self.seconds: dict[str, float] = defaultdict(float)
        # The ids of the findings that it has met since then.
        self.met: set[str] = set()
        self.allowances = Allowances()
        self._audits = Audits()
        self._refusals: set[tuple[str, str]] = set()
        # The key of the last reduction that was put off.
        self._paused = ""

    def flush(self) -> None:
        tally, self.tally = self.tally, Tally()
        tally.fast_paths, self.runner.fast_counts = self.runner.fast_counts, Counter()
        tally.disagreements, self.runner.disagreements = self.runner.disagreements, Counter()
        self.met.update(tally.hits)
        ir = self.plan.scope.ir
        tally.languages[ir, "programs"] = tally.events["programs"]
        tally.languages[ir, "verdicts"] = tally.verdicts
        self.emit(tally)

    def log(self, text: str, trial: Trial) -> None:
        stored = trial_to_json(trial)
        del stored["inputs"]
        self.emit(Logged(f"{text}\n{json.dumps(stored)}\n"))

    def _count_refusal(self, trial: Trial, failure: Failure) -> None:
        """The first of each kind is logged, for a user to see whether TVM was right to refuse."""
        words = re.sub(r"\b\d+\b", "N", failure.message)[:120]
        self.tally.refusals[words] += 1
        if (kind := (words, trial.subject.last_pass)) not in self._refusals:
            self._refusals.add(kind)
            self.log(f"refused: {failure.message}", trial)

    def handle(
        self,
        trial: Trial,
        failure: Failure,
        resumed: Paused | None = None,
        is_subjects: Callable[[], bool] = lambda: True,
    ) -> None:
        """`is_subjects` says whether the baseline is sound. It is dear, so it is asked last."""
        if underlying := language_of(trial).underlying(self.runner, trial, failure):
            if REFERENCE not in self.plan.oracles and not (resumed and resumed.is_inherited):
                self.tally.events["blocked"] += 1
                return
            trial, failure = underlying
        if failure.is_finding:
            start = time.monotonic()
            self._sort_out(trial, failure, resumed, is_subjects)
            for step in trial.subject.passes[-1:]:
                self.allowances.charge(failure.culprit or step.name, time.monotonic() - start)
        elif not is_subjects():
            return
        elif failure.kind == REFUSAL:
            self._count_refusal(trial, failure)
        elif failure.stage == "run" and not _is_ours(afresh := self._afresh(trial)):
            self.tally.events["unconfirmed"] += 1
            self.log(f"unconfirmed, because a new process lacks it: {failure.message}", trial)
            if afresh and afresh.is_finding:
                self.handle(trial, afresh, resumed, is_subjects)
        else:
            self.tally.events["invalid"] += 1
            self.log(f"invalid: {failure.detail or failure.message}", trial)

    def _afresh(self, trial: Trial) -> Failure | None:
        """An earlier kernel may have damaged the heap, from which a software device takes sizes."""
        with process_for(self.runner, trial.subject.target):
            self.runner.recycle()
        return judge(self.runner, trial).failure

    def resume(self, paused: Paused) -> None:
        self._paused = ""
        if failure := paused.failure or self._inherited(paused.trial):
            self.handle(
                paused.trial, failure, None if self._is_another(paused, failure) else paused
            )
        # After a fault of ours it stays in hand.
        if self._paused != paused.key:
            self.emit(Reducing(paused.key, None))

    def _is_another(self, paused: Paused, failure: Failure) -> bool:
        """Whether a finding that was stored unreduced now fails in another way, as after an edit
        of its plugin. That is no smaller form of it."""
        stored = None if paused.failure else self.known.findings.get(paused.key)
        if not stored:
            return False
        if stored.identity.symptom != Symptom.of(failure, self.runner.installation.plugin):
            return True
        if failure.kind not in WRONG_VALUES:
            return False
        # All wrong values have one symptom. Those that differ from run to run tell nothing.
        afresh = partial(Triage(self.runner).afresh, stored.trial)
        if shows_as_recorded(self.runner, stored, now := afresh()):
            return False
        again = replace(stored, observed=tuple(now.observed))
        return not now.failure or shows_as_recorded(self.runner, again, afresh())

    def _inherited(self, trial: Trial) -> Failure | None:
        """It may need the stock build or many runs, and this may be its only copy."""
        try:
            return (
                judge(self.runner, trial).failure or Triage(self.runner).confirm(trial)[1].failure
            )
        except NotConfirmed as reason:
            self.log(f"an earlier campaign's failure is dropped, because {reason}", trial)
            return None

    def _charge(self, what: str, start: float) -> None:
        self.tally.seconds[what] += (seconds := time.monotonic() - start)
        self.seconds[what] += seconds

    def _sort_out(
        self,
        trial: Trial,
        failure: Failure,
        resumed: Paused | None,
        is_subjects: Callable[[], bool],
    ) -> None:
        start, known = time.monotonic(), self.known
        # One that was stored unreduced is its own explanation.
        is_stored = resumed and resumed.key in known.findings
        explained = (trial, failure) if is_stored else known.explain(trial, failure)
        self._charge("known", start)
        recognised = explained if isinstance(explained, str) else ""
        if recognised and (resumed or not (self._audits.is_due(recognised) and is_subjects())):
            self.tally.hits[recognised] += 1
        elif recognised or is_subjects():
            start = time.monotonic()
            case = (trial, failure) if isinstance(explained, str) else explained
            is_new = self._reduce(*case, resumed, recognised)
            self._charge("new" if is_new else "known", start)

    def _is_the_plain_builds(self, trial: Trial, finding: Finding) -> bool:
        """Only the reference oracle reports what goes wrong with no pass, target or the like."""
        oracle = language_of(trial).oracles.get(trial.oracle)
        if REFERENCE in self.plan.oracles or (oracle and oracle.symmetric):
            return False
        if trial.baseline == WITNESS and finding.culprit.name in self.plan.passes:
            return False
        plain, subject = self.plan.scope.plain, finding.trial.subject
        return replace(subject, level=subject.level or 0, guarded=False) == plain

    def _reduce(
        self, trial: Trial, failure: Failure, resumed: Paused | None, recognised: str
    ) -> bool:
        """Whether it gave a new finding, or may yet. One that was `recognised` is being audited."""
        steps, start = [trial], time.monotonic()
        key, turn = (resumed.key, resumed.turns_had) if resumed else (uuid.uuid4().hex, 0)
        is_inherited = resumed is not None and resumed.is_inherited

        def keep(smaller: Trial) -> None:
            steps.append(smaller)
            if not recognised:
                self.emit(Reducing(key, smaller))

        def hold(unreduced: Finding) -> None:
            self.emit(Found(key, unreduced, is_held=True))

        self.flush()
        keep(steps.pop())
        on_confirmed = None if recognised else hold
        triage = Triage(self.runner, self.plan.seed, on_progress=keep, on_confirmed=on_confirmed)
        if key not in self.known.findings:
            triage = replace(triage, twin_of=self.known.twin_of, takes_any_bug=self.takes_any_bug)
        # An audit that waited would be taken for a hit when its turn came.
        if self.takes_turns and not recognised:
            triage = replace(triage, seconds=TURNS[turn], pauses=turn + 1 < len(TURNS))
        try:
            finding = past_heap_damage(partial(triage.finding, trial, failure))
        except OutOfTime as pause:
            self._paused = key
            self.emit(Paused(key, pause.args[0], pause.args[1], turn + 1, is_inherited))
            return True
        except Repeats as repeats:
            twins = {str(repeats): True}
            self.tally.hits[str(repeats)] += 1
        except NotConfirmed as reason:
            self.emit(Reducing(key, None))
            self.tally.events["unconfirmed"] += 1
            self.log(f"unconfirmed {failure.kind}, because {reason}: {failure.message}", steps[-1])
            if name := self._stateful_pass(trial):
                self.tally.passes[name, STATEFUL] += 1
            return False
        else:
            if recognised and not finding.reduced:
                # An audit that could not reduce it has nothing to hold against the hit.
                self.tally.hits[recognised] += 1
                return False
            if not is_inherited and self._is_the_plain_builds(trial, finding):
                self.emit(Reducing(key, None))
                self.tally.events["blocked"] += 1
                return False
            twins = self.known.twins(finding)
            self._report(key, finding, twins)
        self.emit(Reducing(key, None))
        twin = next((id_ for id_, fails in twins.items() if fails), "")
        took = f"in {time.monotonic() - start:.1f} s"
        if recognised:
            overturned = recognised not in twins
            self.tally.events.update(["audited", *["overturned"] * overturned])
            outcome = f"overturned by {twin or finding.id}" if overturned else "upheld"
            self.log(f"audit of a hit on {recognised}: {outcome}, {took}", trial)
        elif twin:
            self.log(f"reduced again: {twin}, {took}", trial)
            # The calls as they were drawn, before their operators and dtypes were made plain.
            stored = self.known.findings[twin]
            own = [step for step in steps if step.subject.ir == stored.ir] or [stored.trial]
            drawn = next(
                s for s in own if len(s.program.operators) <= len(own[-1].program.operators)
            )
            self.known.learn_variant(twin, as_written(drawn))
        return not twin

    def _stateful_pass(self, trial: Trial) -> str:
        """A plugin's pass that goes on failing in this process, though not in a new one."""
        if (last := trial.subject.last_pass) not in self.runner.build.all_plugin_passes:
            return ""
        if Triage(self.runner).afresh(trial).failure:
            return ""
        bench = bench_for(self.runner, trial, stock=True)
        failure = bench.verdict(trial.subject).failure
        before = replace(trial.subject, passes=trial.subject.passes[:-1])
        return last if failure and failure.is_finding and bench.verdict(before).is_right else ""

    def _report(self, key: str, finding: Finding, twins: Mapping[str, bool]) -> None:
        if is_new := not any(twins.values()):
            finding = located(self.runner, with_checked_script(self.runner, finding))
        if finding.script_fault:
            self.tally.events["invalid"] += 1
            self.log(f"invalid: the script of {finding.id}: {finding.script_fault}", finding.trial)
        self.emit(Found(key, finding, twins))
        if is_new:
            own = replace(finding, id=key) if key in self.known.findings else finding
            self.known.learn([own], [own.id])
            self.met.add(own.id)
