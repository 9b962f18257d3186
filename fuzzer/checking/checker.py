"""Runs a check within its budget, shares its cases among workers, and stores what they find."""

from __future__ import annotations

import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property, partial

from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.follow_up import FollowUp
from fuzzer.campaign.intake import Intake
from fuzzer.campaign.messages import Event, Found, Logged
from fuzzer.campaign.tally import Tally
from fuzzer.checking.cases import Case
from fuzzer.checking.progress import CheckProgress
from fuzzer.checking.subject import DIFFERS, FAILS
from fuzzer.checking.trying import examine
from fuzzer.store.log import Log
from fuzzer.triage.finding import Finding
from oracles.checks.oracle import REFERENCE
from oracles.judging.bench import Trial
from oracles.outcome import Failure
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

# A finding holds each element several times as text, and its file must stay readable.
_MAX_STORED_ELEMENTS = 1 << 19
# Starting another TVM is worth it for this many cases.
_CASES_A_WORKER = 3
_TICK_SECONDS = 0.25


def _elements(finding: Finding) -> int:
    bench = finding.language.bench(None, finding.trial.program, ())  # type: ignore[arg-type]
    arrays = (*bench.leaves(finding.trial.inputs[-1]).values(), *finding.expected)
    return sum(array.size for array in arrays)


class Checker:
    """Workers are threads: each spends its time waiting for a TVM process of its own."""

    def __init__(
        self,
        runner: Runner,
        progress: CheckProgress,
        log: Log,
        jobs: int,
        say: Callable[[str], None] = lambda _line: None,
    ) -> None:
        self.runner, self.progress, self.log, self.jobs = runner, progress, log, jobs
        # The first verdict is given, however long it takes.
        self.answered = threading.Event()
        self._say, self._lock = say, threading.Lock()
        self._extra: list[Runner] = []
        self._closed = False
        self._counted: set[Case] = set()
        self._met: list[str] = []

    def tell(self, *lines: str) -> None:
        with self._lock:
            for line in filter(None, () if self._closed else lines):
                self._say(line)

    def within_budget(self, work: Callable[[], None], show: Callable[[], None]) -> None:
        """Returns when the work is done or the time is up. Raises what `work` does."""
        progress, errors = self.progress, []

        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        while thread.is_alive() and not (self.answered.is_set() and progress.seconds_left == 0):
            thread.join(_TICK_SECONDS)
            with self._lock:
                show()
        if errors:
            raise errors[0]
        if thread.is_alive():
            progress.unchecked.append(
                f"The time ran out with {progress.done} of {progress.steps} steps done "
                f"({progress.task}); give more --minutes."
            )

    def close(self) -> CheckProgress:
        """Gives the progress as it stands. Work that is cut short goes on writing to the old one,
        and would take the end of its TVM for a crash."""
        # With the lock, no finding is half written.
        with self._lock:
            self._closed = True
            if "_intake" in vars(self):
                self._intake.close()
            if not self.progress.sightings:
                self.progress.unstored |= any(
                    answer.wrong_nodes or answer.state in (DIFFERS, FAILS)
                    for answer in self.progress.answers
                )
            final = copy(self.progress)
            final.answers, final.unchecked = deepcopy(final.answers), list(final.unchecked)
        for runner in self._extra:
            runner.close()
        return final

    @cached_property
    def _intake(self) -> Intake:
        return Intake(self.progress, self.log, self.runner.installation)

    @cached_property
    def _follow_up(self) -> FollowUp:
        plan = replace(self.progress.plans[0], oracles=(REFERENCE,))
        return FollowUp(self.runner, plan, partial(self._handle, self._met))

    def triage(self, trial: Trial, failure: Failure) -> list[Finding]:
        """The finding that a failure is, new or known, if it is confirmed."""
        self._met.clear()
        self._follow_up.known.learn(self._intake.known, self.progress.sightings)
        self._follow_up.handle(trial, failure)
        self._follow_up.flush()
        return [self.progress.store.findings[id_] for id_ in self._met]

    def run(self, cases: Sequence[Case], oracles: Sequence[str]) -> None:
        """Raises `SetupError`."""
        waiting = deque(cases)
        count = max(1, min(self.jobs, len(waiting) // _CASES_A_WORKER))
        threads = [
            threading.Thread(target=self._work, args=(number, waiting, oracles), daemon=True)
            for number in range(count)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self.progress.error:
            raise SetupError(self.progress.error)

    def _work(self, number: int, waiting: deque[Case], oracles: Sequence[str]) -> None:
        runner, plan = self.runner, self.progress.plans[0]
        met: list[str] = []
        try:
            if number:
                self._extra.append(runner := Runner(runner.installation, self.log.write))
            examiner = Examiner(runner, plan, partial(self._handle, met))
            examiner.steers = False
            while case := self._next(waiting, examiner):
                self._examine(examiner, case, oracles, met)
                self.progress.done += 1
        except (SetupError, OSError) as error:
            self.progress.error = self.progress.error if self._closed else str(error)

    def _examine(
        self, examiner: Examiner, case: Case | None, oracles: Sequence[str], met: list[str]
    ) -> None:
        """One bug hides the others of its build, so what is left without its calls is tried too."""
        while case and not self._closed:
            met.clear()
            try:
                examine(examiner, case, oracles)
                examiner.follow_up.flush()
                found = (self.progress.store.findings[id_] for id_ in met)
                blamed = {op for finding in found for op in finding.trial.program.operators}
                case = case.without(blamed, examiner.runner.plain_build)
            except (SetupError, OSError):
                raise
            except Exception:
                examiner.tally.events["invalid"] += 1
                self._handle(met, Logged(f"invalid: {traceback.format_exc()}\n"))
                examiner.follow_up.flush()
                return

    def _next(self, waiting: deque[Case], examiner: Examiner) -> Case | None:
        with self._lock:
            if not waiting or self._closed or self.progress.error:
                return None
            if (case := waiting.popleft()) not in self._counted:
                self._counted.add(case)
                self.progress.tally.events["programs"] += 1
            examiner.follow_up.known.learn(self._intake.known, self.progress.sightings)
            return case

    def _handle(self, met: list[str], event: Event) -> None:
        """`met` gets the id of each finding that the event is a hit on."""
        with self._lock:
            if self._closed:
                return
            sightings = self.progress.sightings
            if isinstance(event, Tally):
                # A program counts once, and not once an oracle.
                event.events.pop("programs", None)
                event.operators.clear()
            if not isinstance(event, Found) or _elements(event.finding) <= _MAX_STORED_ELEMENTS:
                before = {id_: sighting.hits for id_, sighting in sightings.items()}
                self._intake.handle(event)
                met += [id_ for id_, each in sightings.items() if each.hits != before.get(id_)]
            elif not event.is_held:
                found = event.finding
                self.progress.unstored = True
                self.progress.unchecked.append(
                    f"A {found.kind} of {found.blame} stays too large to store: "
                    f"{found.failure.message}"
                )
