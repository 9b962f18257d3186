"""From a failure to a finding: confirm it, reduce it, confirm it again, and blame it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial

import numpy as np

from fuzzer.triage.finding import Finding, with_id
from fuzzer.triage.reducer import slips
from fuzzer.triage.reducer.driver import Reducer, Settings
from fuzzer.triage.second_opinion import devices_own_fault
from fuzzer.triage.symptom import Symptom
from generators.core.evaluation import Evaluation
from generators.core.tensors import array_of
from oracles.checks import targets
from oracles.checks.oracle import REFERENCE
from oracles.config import WITNESS
from oracles.judging.bench import Trial, Verdict
from oracles.languages.trials import as_written, bench_for, judge, language_of, last_run
from oracles.outcome import WRONG_VALUES, Failure, Script
from oracles.sandbox.runner import Runner

REDUCTION_SECONDS = 90.0
# A hang is believed only after this long, but each candidate gets far less.
HANG_SECONDS = 20.0
CANDIDATE_HANG_SECONDS = 1.0
# Runs that give a failure that comes only sometimes its chance.
REPEATS = 25
_SURE_RUNS = 2
_COUNTED_RUNS = 10


class NotConfirmed(Exception):
    """The failure is not reported. The message says why."""


class OutOfTime(Exception):
    """The reduction is to go on later. Its arguments are the best trial, and its failure."""


class Repeats(Exception):
    """It was reduced to the stored finding with this id."""


@dataclass(frozen=True)
class Triage:
    runner: Runner
    seed: int = 0
    seconds: float = REDUCTION_SECONDS
    # Told of each smaller trial, so that an interrupted reduction is not lost.
    on_progress: Callable[[Trial], None] = lambda _trial: None
    # Given the failure once it is confirmed, as a finding that is not reduced.
    on_confirmed: Callable[[Finding], None] | None = None
    # When `seconds` are spent it raises `OutOfTime`, and does not settle for what it has.
    pauses: bool = False
    # The id of a stored finding that makes this reduced failure needless, if there is one.
    twin_of: Callable[[Trial, Failure], str] = lambda _trial, _failure: ""
    # Whether a reduction may stray to another bug, if that one is new.
    takes_any_bug: bool = False

    def afresh(self, trial: Trial, repeats: int = 1) -> Verdict:
        """In a new process, through TVM's stock build."""
        with self.runner.fresh(), self.runner.waiting(HANG_SECONDS):
            return judge(self.runner, replace(trial, inputs=trial.inputs * repeats), stock=True)

    def finding(self, trial: Trial, failure: Failure) -> Finding:
        """Raises `NotConfirmed`, `OutOfTime` and `Repeats`."""
        language = language_of(trial)
        if trial.subject.rewrites and failure.kind not in WRONG_VALUES:
            # An error needs no other spelling to be seen against, and is smaller without one.
            trial = replace(as_written(trial), baseline=WITNESS)
        # To wait the full time is dear. Where there is time to finish, only the reduced hang must.
        if self.pauses and (quick := self._quick_hang(trial, failure)):
            return quick
        try:
            trial, verdict, repeats = self.confirm(language.hardened(trial, failure))
        except NotConfirmed:
            if not (steadier := language.steadier(self.runner, trial)):
                raise
            trial, verdict, repeats = self.confirm(steadier[0])
        assert verdict.failure
        failure = verdict.failure
        is_defined = not last_run(self.runner, trial).evaluation.undefined
        if self.on_confirmed and is_defined:
            self.on_confirmed(self._describe(trial, [verdict], repeats, reduced=False))
        if not self.pauses and (quick := self._quick_hang(trial, failure)):
            return quick
        # What needs a new process, or a step that the fast paths skip, can only be reduced so.
        needs_stock = repeats == 1 and not self._fails_on_fast_paths(trial, failure)
        for stock in (needs_stock, not needs_stock):
            try:
                reduced, reduced_failure = self.reduce(trial, failure, repeats, stock)
            except OutOfTime as pause:
                # The next turn has only what is left, which may fail on the fast paths alone.
                if self.afresh(pause.args[0]).failure:
                    raise
                continue
            if upstream := language.upstream(self.runner, reduced, reduced_failure):
                return self.finding(*upstream)
            if finding := self._confirmed(reduced, reduced_failure, repeats):
                return finding
        # Whether a stray access does harm may hang on all that a reducer takes away.
        if is_defined and (verdicts := self._count_failures(trial, failure, repeats)):
            return self._describe(trial, verdicts, repeats, reduced=False)
        raise NotConfirmed("once reduced, it did not fail again in a new process")

    def _fails_on_fast_paths(self, trial: Trial, failure: Failure) -> bool:
        """Only an error is tried: a hang is dear, and stray memory differs from run to run."""
        if failure.kind not in ("internal-error", "invalid-ir"):
            return True
        quick = judge(self.runner, trial).failure
        return quick is not None and Symptom.of(quick) == Symptom.of(failure)

    def _quick_hang(self, trial: Trial, failure: Failure) -> Finding | None:
        """Each candidate gets little time. None if what is left is only slow, or it is no hang."""
        if failure.kind != "hang":
            return None
        try:
            with self.runner.waiting(CANDIDATE_HANG_SECONDS):
                reduced, _ = self.reduce(replace(trial, inputs=trial.inputs[-1:]), failure)
            return self._confirmed(reduced, failure, 1)
        except NotConfirmed:
            return None
        except OutOfTime as pause:
            # The next turn has only what is left, and if that is merely slow the hang is lost.
            if (left := judge(self.runner, pause.args[0]).failure) and left.kind == "hang":
                raise
            return None

    def _confirmed(self, reduced: Trial, failure: Failure, repeats: int) -> Finding | None:
        if twin := self.twin_of(reduced, failure):
            raise Repeats(twin)
        verdicts = self._count_failures(reduced, failure, repeats)
        # A race also favours the second call, since the first starts the threads.
        is_steady = bool(verdicts) and not reduced.subject.is_threaded
        if is_steady and all(x and x.index == len(reduced.inputs) for x in verdicts):
            # A first call that always spoils the second is no matter of chance.
            twice = replace(reduced, inputs=reduced.inputs * 2)
            if (sure := self._count_failures(twice, failure, 1)) and all(sure):
                reduced, verdicts, repeats = twice, sure, 1
        return self._describe(reduced, verdicts, repeats) if verdicts else None

    def confirm(self, trial: Trial) -> tuple[Trial, Verdict, int]:
        """With the input sets that it needs, and how often it was run. Raises `NotConfirmed`."""
        alone = replace(trial, inputs=trial.inputs[-1:])
        # On a busy machine, two threads seldom run at the same time.
        counts = (REPEATS, 6 * REPEATS, 6 * REPEATS) if trial.subject.is_threaded else (1, REPEATS)
        ways = [(alone, count) for count in counts]
        if len(trial.inputs) > 1:
            ways += [
                (replace(trial, inputs=(one, *alone.inputs)), 1) for one in trial.inputs[-2::-1]
            ]
        for way, repeats in ways:
            if (verdict := self.afresh(way, repeats)).failure and verdict.failure.is_finding:
                return way, verdict, repeats
        raise NotConfirmed("it did not fail again in a new process, through the stock build")

    def reduce(
        self, trial: Trial, failure: Failure, repeats: int = 1, stock: bool = False
    ) -> tuple[Trial, Failure]:
        """Raises `NotConfirmed` and `OutOfTime`."""
        # What fails only sometimes might not be confirmed a second time.
        pauses = self.pauses and repeats == 1 and not stock
        seconds = self.seconds if pauses == self.pauses else REDUCTION_SECONDS
        settings = Settings(time.monotonic() + seconds, repeats, stock, self.on_progress)
        reducer = Reducer(self.runner, trial, failure, settings)
        reduced = reducer.run()
        # Before a pause too, since the next turn has only what is left.
        if careful := self._against_slips(trial, reducer, settings):
            careful = replace(careful, deadline=time.monotonic() + seconds)
            self.on_progress(trial)
            reducer = Reducer(self.runner, trial, failure, careful)
            reduced = reducer.run()
        if pauses and reducer.is_cut_short:
            raise OutOfTime(reducer.best, reducer.failure)
        if reducer.undefined:
            raise NotConfirmed("it could not be separated from undefined behaviour")
        if reduced.baseline == WITNESS:
            reduced = replace(reduced, oracle=REFERENCE)
        return reduced, reducer.failure

    def _against_slips(self, trial: Trial, reducer: Reducer, settings: Settings) -> Settings | None:
        """How to reduce it again, if it has strayed to another bug."""
        runner, left, failure = self.runner, reducer.best, reducer.failure
        is_finished = not reducer.is_cut_short
        is_welcome = self.takes_any_bug and is_finished and not self.twin_of(left, failure)
        # An error's place and text are evidence that it is the same bug. Wrong values give none.
        only_alone = is_welcome or failure.kind not in WRONG_VALUES
        if slips.is_of_a_filler(runner, trial, left, failure, only_alone):
            runner.log(f"a reduction has strayed to a filler, in {left.program.operators}\n")
            return replace(settings, fillers=False)
        if is_welcome or settings.repeats > 1 or settings.stock:
            return None
        if not (lost := slips.lost_settings(runner, reducer.drawn, left, failure, is_finished)):
            return None
        runner.log(f"a reduction has lost {lost}, which the failure needed\n")
        return replace(settings, is_same_bug=partial(slips.still_needs, runner, lost))

    def _count_failures(self, trial: Trial, failure: Failure, repeats: int) -> list[Verdict | None]:
        """One entry a run: its verdict if it failed in the same way. Empty if none did."""
        runs: list[Verdict | None] = []
        sure = 1 if failure.kind == "hang" else _SURE_RUNS
        while len(runs) < (sure if all(runs) or sure == 1 else _COUNTED_RUNS):
            verdict = self.afresh(trial, repeats)
            same = verdict.failure and Symptom.of(verdict.failure) == Symptom.of(failure)
            runs.append(verdict if same else None)
        return runs if any(runs) else []

    def _describe(
        self, trial: Trial, runs: Sequence[Verdict | None], repeats: int, reduced: bool = True
    ) -> Finding:
        failed = [verdict for verdict in runs if verdict]
        verdict, failure = failed[0], failed[0].failure
        assert failure
        # A process that ran several times failed at `index`, after that many good runs.
        tried = sum(repeats if v is None else v.index // len(trial.inputs) + 1 for v in runs)
        language, evaluation = language_of(trial), self._expected(as_written(trial))
        expected = evaluation.outputs
        script = self.script(trial, failure, sometimes=tried != len(failed) or repeats > 1)
        repeated = replace(trial, inputs=trial.inputs * repeats)
        if evidence := devices_own_fault(self.runner, repeated, failure):
            raise NotConfirmed(evidence)
        essence = self._essence(trial, failure, repeats, reduced)
        culprit = language.culprit(self.runner if reduced else None, essence or trial, failure)
        with np.errstate(all="ignore"):
            right = tuple(array_of(np.where(x.unknown, False, x.value), x.dtype) for x in expected)
        finding = Finding(
            "",
            trial,
            failure,
            language.blame(essence or trial, failure, culprit),
            culprit,
            right,
            tuple(verdict.observed),
            script,
            self._environment(trial),
            self.seed,
            datetime.now(timezone.utc).isoformat(timespec="seconds"),
            self.runner.installation.plugin or "",
            (len(failed), tried),
            reduced,
            essence,
            language.view_pass(self.runner, as_written(trial), culprit.name) if reduced else None,
            radii=() if language.bounds(trial) else tuple(x.radius for x in expected),
            vouched_by=evaluation.witness,
        )
        return with_id(finding)

    def _environment(self, trial: Trial) -> dict[str, str]:
        build, used = self.runner.build, language_of(trial).packages
        packages = {name: version for name, version in build.packages.items() if name in used}
        return {**build.environment, **packages, **targets.environment(self.runner, trial.subject)}

    def _expected(self, trial: Trial) -> Evaluation:
        bench = bench_for(self.runner, trial)
        return bench.reference(len(trial.inputs) - 1, trial.subject)

    def _essence(self, trial: Trial, failure: Failure, repeats: int, reduced: bool) -> Trial | None:
        """Of two spellings, the wrong one as the reference oracle would have reduced it.

        Both oracles then identify one bug alike.
        """
        if not (trial.subject.rewrites or trial.baseline.rewrites):
            return None
        alone = replace(as_written(trial), baseline=WITNESS)
        seconds = REDUCTION_SECONDS if self.pauses else self.seconds
        triage = Triage(
            self.runner, seconds=seconds, twin_of=self.twin_of, takes_any_bug=self.takes_any_bug
        )
        return triage.reduce(alone, failure, repeats)[0] if reduced else alone

    def script(self, trial: Trial, failure: Failure, sometimes: bool) -> Script:
        """Written from the trial alone, and not run. Raises `Failed`."""
        trial = as_written(trial)
        expected = self._expected(trial).outputs
        loops = 10 * REPEATS if sometimes and failure.kind in WRONG_VALUES else 1
        loops *= 8 if loops > 1 and trial.subject.is_threaded else 1
        return language_of(trial).script(self.runner, trial, expected, failure, loops)
