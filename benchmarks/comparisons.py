"""Comparisons a CPU-second, ours and the plain loop's, on the same programs of ten calls."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.setting import Clock, Setting, row
from fuzzer import options as shared
from fuzzer.examine import Examiner
from fuzzer.messages import Batch, Plan
from fuzzer.planning import Request
from fuzzer.worker import Worker
from oracles.bench import Bench, Trial, Verdict, judge
from oracles.config import NUMPY, Config
from oracles.oracle import oracle_named
from oracles.outcome import Failure
from oracles.screening import is_cleared

_CALLS = 10
# Each batch has a profile of its own, so small ones give a fairer sample than few large ones.
_BATCH_PROGRAMS = 4
_ORACLES = ("reference", "opt-level", "passes")
# NNSmith 0.1.0 on TVM 0.19: programs of ten operators a CPU-second, one build each.
_NNSMITH = 0.66


class _Recorder(Examiner):
    """Keeps the pairs that it compiles. A failure is not reduced: that is no part of testing."""

    def __init__(self, worker: Worker, plan: Plan) -> None:
        super().__init__(worker.runner, plan, worker.emit)
        self.trials: list[Trial] = []
        # On builds that ran: what the plain loop is charged for.
        self.building = 0.0

    def flush(self) -> None:
        """The tally stays here."""

    def follow_up(self, trial: Trial, failure: Failure, key: str = "") -> None:
        """See the class."""

    def _verdict(self, bench: Bench, config: Config, rival: Config | None = None) -> Verdict:
        if bench.has_run(config):
            return super()._verdict(bench, config, rival)
        with Clock() as clock:
            verdict = super()._verdict(bench, config, rival)
        self.building += clock.seconds * verdict.executed
        return verdict

    def _check_baseline(
        self, oracle: str, bench: Bench, parent: Config, config: Config, subject: Config | None
    ) -> bool:
        usable = super()._check_baseline(oracle, bench, parent, config, subject)
        if parent == NUMPY and bench.verdict(config).executed:
            self.trials.append(
                Trial("reference", bench.program, tuple(bench.inputs), NUMPY, config)
            )
        return usable

    def count(self, how: str) -> int:
        return sum(n for (_, kind), n in self.tally.comparisons.items() if kind == how)

    def _compare(
        self, oracle: str, bench: Bench, baseline: Config, subject: Config, rng: random.Random
    ) -> None:
        before = self.tally.comparisons[oracle, "compiled"]
        super()._compare(oracle, bench, baseline, subject, rng)
        if self.tally.comparisons[oracle, "compiled"] > before:
            self.trials.append(Trial(oracle, bench.program, tuple(bench.inputs), baseline, subject))


class _Screener(_Recorder):
    """Keeps the pairs that a screen clears, and compiles nothing."""

    def _compare(
        self, oracle: str, bench: Bench, baseline: Config, subject: Config, rng: random.Random
    ) -> None:
        if _is_changed(bench, baseline, subject) and is_cleared(bench, baseline, subject):
            self.trials.append(Trial(oracle, bench.program, tuple(bench.inputs), baseline, subject))


def _is_changed(bench: Bench, baseline: Config, subject: Config) -> bool:
    if baseline.disabled:
        return bench.is_changed_by_disabling(subject, baseline)
    changes = bench.changes(subject)
    return not isinstance(changes, Failure) and any(changes[len(baseline.passes) :])


@contextmanager
def _worker(setting: Setting) -> Iterator[tuple[Worker, Plan]]:
    with tempfile.TemporaryDirectory() as out:
        options = setting.options("--out", out, "--oracles", ",".join(_ORACLES))
        worker = Worker(shared.installation(options, options.ir), lambda _event: None)
        with worker.runner:
            plan = Request(options).plan(worker.runner.build)
            profile = replace(plan.profile, min_calls=_CALLS, max_calls=_CALLS)
            yield worker, replace(plan, profile=profile)


def _run(worker: Worker, examiner: Examiner, oracle: str, programs: int) -> float:
    worker.examiner = examiner
    with Clock() as clock:
        for done in range(0, programs, _BATCH_PROGRAMS):
            # No two oracles get the same programs, or the later would find its kernels compiled.
            number = done * len(_ORACLES) + _ORACLES.index(oracle)
            count = min(_BATCH_PROGRAMS, programs - done)
            worker.run(Batch(examiner.plan, number, oracle, count, {}, {}))
    return clock.seconds


def _plain_rate(worker: Worker, trials: Sequence[Trial], most: int) -> float:
    """Each side that TVM runs gets a stock build of its own. Drawing is not charged."""
    sample = random.Random(0).sample(trials, min(len(trials), max(1, most)))
    with Clock() as clock:
        for trial in sample:
            for side in {trial.baseline, trial.subject} - {NUMPY}:
                judge(worker.runner, replace(trial, subject=side), stock=True)
    return len(sample) / clock.seconds if sample else float("nan")


def _against(ours: float, plain: float, note: str = "") -> str:
    return f"{ours:7.2f} against {plain:5.2f}: {ours / plain:6.1f}x  {note}".rstrip()


def compiled(setting: Setting) -> None:
    """Compiled comparisons a CPU-second, against the plain loop."""
    shares = sum(oracle_named(oracle).share for oracle in _ORACLES)
    mixed = mixed_screened = plain_cost = 0.0
    with _worker(setting) as (worker, plan):
        for oracle in _ORACLES:
            recorder = _Recorder(worker, plan)
            seconds = _run(worker, recorder, oracle, setting.programs)
            plain = _plain_rate(worker, recorder.trials, 2 * setting.programs)
            rate, note = len(recorder.trials) / seconds, f"({len(recorder.trials)} comparisons)"
            row(f"programs drawn for {oracle}", _against(rate, plain, note))
            if recorder.trials:
                row("  its builds alone", _against(len(recorder.trials) / recorder.building, plain))
                share = oracle_named(oracle).share / shares
                mixed, plain_cost = mixed + share * rate, plain_cost + share * rate / plain
                mixed_screened += share * recorder.count("screened") / seconds
    row("the three, by their shares of a campaign", _against(mixed, mixed / plain_cost))
    row("screened in that same time", f"{mixed_screened:7.2f}")
    if plan.scope.ir == "relay":
        note = "(NNSmith's programs: a constant, not measured in this run)"
        row("compiled, against NNSmith", _against(mixed, _NNSMITH, note))
        row("both kinds, against NNSmith", _against(mixed + mixed_screened, _NNSMITH, note))


def screened(setting: Setting) -> None:
    """Screened comparisons a CPU-second, against the plain loop."""
    with _worker(setting) as (worker, plan):
        screener = _Screener(worker, plan)
        seconds = _run(worker, screener, "passes", setting.programs)
        trials, again = screener.trials, Clock()
        if not trials:
            return row("no pair was cleared", "give more --programs")
        for program in dict.fromkeys(trial.program for trial in trials):
            own = [trial for trial in trials if trial.program is program]
            # A copy, so that nothing is remembered of its passes.
            bench = Bench(worker.runner, replace(program), own[0].inputs)
            for index in range(len(bench.inputs)):
                bench.reference(index)
            bench.changes(Config(plan.scope.ir))
            with again:
                for trial in own:
                    _is_changed(bench, trial.baseline, trial.subject)
                    is_cleared(bench, trial.baseline, trial.subject)
        plain = _plain_rate(worker, trials, setting.programs // 2)
    note = f"({len(trials)} comparisons)"
    row("the pass and its screen alone", _against(len(trials) / max(again.seconds, 0.01), plain))
    row(
        "with drawing, and the passes that do nothing", _against(len(trials) / seconds, plain, note)
    )
    return None
