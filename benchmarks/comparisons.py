"""Comparisons a CPU-second, ours and the plain loop's, on the same programs of ten calls."""

from __future__ import annotations

import math
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchmarks.setting import Clock, Setting, against, row
from fuzzer.builds import choosing
from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.follow_up import FollowUp
from fuzzer.campaign.messages import Batch, Plan
from fuzzer.campaign.planning import Request
from fuzzer.campaign.worker import Worker
from oracles.config import WITNESS, Config
from oracles.judging.bench import Bench, Trial
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import is_cleared
from oracles.languages.trials import judge
from oracles.outcome import Failure

_CALLS = 10
# Each batch has a profile of its own, so small ones give a fairer sample than few large ones.
_BATCH_PROGRAMS = 4
_ROUNDS = 5
ORACLES = ("reference", "opt-level", "passes")
# NNSmith 0.1.0 on TVM 0.19: programs of ten operators a CPU-second, one build each.
_NNSMITH = {"relay": 0.66}


class _NoFollowUp(FollowUp):
    def flush(self) -> None:
        """The tally stays here."""

    def handle(self, *_arguments: object, **_keywords: object) -> None:
        """Recognising and reducing are no part of testing."""


class _Recorder(Examiner):
    """Keeps the pairs that it compiles."""

    def __init__(self, worker: Worker, plan: Plan) -> None:
        super().__init__(worker.runner, plan, worker.emit)
        self.follow_up = _NoFollowUp(worker.runner, plan, worker.emit)
        # One a worker, as in a campaign.
        self.spotter = worker.examiner.spotter if worker.examiner else self.spotter
        self.trials: list[Trial] = []
        # On the programs of which nothing was built, from drawing them on.
        self.only_screening = 0.0
        self._last = Clock.now()

    def resume(self) -> None:
        self._last = Clock.now()

    def examine_further(self, oracle: str, bench: Bench[Any], rng: random.Random) -> None:
        super().examine_further(oracle, bench, rng)
        last, self._last = self._last, Clock.now()
        self.only_screening += (self._last - last) * (not bench.has_built)

    def _check_baseline(
        self, oracle: str, bench: Bench[Any], parent: Config, config: Config, subject: Config | None
    ) -> bool:
        first = not bench.has_run(config)
        usable = super()._check_baseline(oracle, bench, parent, config, subject)
        if first and parent == WITNESS and bench.verdict(config).executed:
            self.trials.append(
                Trial("reference", bench.program, tuple(bench.inputs), WITNESS, config)
            )
        return usable

    def count(self, how: str) -> int:
        return sum(n for (_, kind), n in self.tally.comparisons.items() if kind == how)

    def _compare(
        self, oracle: str, bench: Bench[Any], baseline: Config, subject: Config, rng: random.Random
    ) -> None:
        before = self.tally.comparisons[oracle, "compiled"]
        super()._compare(oracle, bench, baseline, subject, rng)
        if self.tally.comparisons[oracle, "compiled"] > before:
            self.trials.append(Trial(oracle, bench.program, tuple(bench.inputs), baseline, subject))


class _Screener(_Recorder):
    """Keeps the pairs that a screen clears, and compiles nothing."""

    def _compare(
        self, oracle: str, bench: Bench[Any], baseline: Config, subject: Config, rng: random.Random
    ) -> None:
        if _is_changed(bench, baseline, subject) and self.plan.language.is_cleared(
            bench, baseline, subject
        ):
            self.trials.append(Trial(oracle, bench.program, tuple(bench.inputs), baseline, subject))


def _is_changed(bench: Bench[Any], baseline: Config, subject: Config) -> bool:
    if baseline.disabled:
        return bench.is_changed_by_disabling(subject, baseline)
    changes = bench.changes(subject)
    return not isinstance(changes, Failure) and any(changes[len(baseline.passes) :])


@contextmanager
def _worker(setting: Setting) -> Iterator[tuple[Worker, Plan]]:
    with tempfile.TemporaryDirectory() as out:
        options = setting.options("--out", out, "--oracles", ",".join(ORACLES))
        worker = Worker(choosing.for_languages(options), lambda _event: None)
        with worker.runner:
            (plan,) = Request(options).plans(worker.runner.build)
            profile = replace(plan.profile, min_calls=_CALLS, max_calls=_CALLS)
            yield worker, replace(plan, profile=profile)


def _run(worker: Worker, examiner: Examiner, oracle: str, programs: int, start: int = 0) -> float:
    worker.examiner = examiner
    with Clock() as clock:
        for done in range(start, programs, _BATCH_PROGRAMS):
            # No two oracles get the same programs, or the later would find its kernels compiled.
            number = done * len(ORACLES) + ORACLES.index(oracle)
            count = min(_BATCH_PROGRAMS, programs - done)
            worker.run(Batch(examiner.plan, number, oracle, count, ()))
    return clock.seconds


def _rounds(
    worker: Worker, recorder: _Recorder, oracle: str, programs: int
) -> Iterator[tuple[float, list[Trial]]]:
    """The seconds and the trials of each. A machine's speed drifts, so the plain loop takes its
    turn between them."""
    step = _BATCH_PROGRAMS * math.ceil(programs / _ROUNDS / _BATCH_PROGRAMS)
    for start in range(0, programs, step):
        before = len(recorder.trials)
        recorder.resume()
        seconds = _run(worker, recorder, oracle, min(programs, start + step), start)
        yield seconds, recorder.trials[before:]


def _plain_seconds(worker: Worker, trials: Sequence[Trial], programs: int) -> float:
    """For all of a round's trials, from a sample. Each side that TVM runs gets a stock build."""
    sample = random.Random(0).sample(trials, min(len(trials), math.ceil(programs / _ROUNDS)))
    with Clock() as clock:
        for trial in sample:
            for side in {trial.baseline, trial.subject} - {WITNESS}:
                judge(worker.runner, replace(trial, subject=side), stock=True)
    return clock.seconds * len(trials) / max(1, len(sample))


def compiled(setting: Setting) -> None:
    """Compiled comparisons a CPU-second, against the plain loop."""
    # What a CPU-second of the three gives, what the plain loop takes for that, and its parts.
    mixed = mixed_screened = plain_cost = building = 0.0
    with _worker(setting) as (worker, plan):
        for oracle in ORACLES:
            recorder = _Recorder(worker, plan)
            # Most of its programs are only screened.
            programs = setting.programs * (4 if oracle == "passes" else 1)
            seconds = plain_seconds = 0.0
            for taken, trials in _rounds(worker, recorder, oracle, programs):
                seconds += taken
                plain_seconds += _plain_seconds(worker, trials, setting.programs)
            count = len(recorder.trials)
            share = plan.share(oracle) / plan.language.share / seconds
            mixed_screened += share * recorder.count("screened")
            if count:
                plain = count / plain_seconds
                own = seconds - recorder.only_screening
                row(f"programs drawn for {oracle}", against(count / own, plain, f"({count})"))
                mixed, plain_cost = mixed + share * count, plain_cost + share * count / plain
                building += share * own
    if not mixed:
        return row("nothing was compiled", "give more --programs")
    plain = mixed / plain_cost
    row("the three, by their shares of a campaign", against(mixed / building, plain))
    row("also charged for programs only screened", against(mixed, plain))
    row("screened in that same time", f"{mixed_screened:7.2f}")
    if plan.scope.ir in _NNSMITH:
        nnsmith = _NNSMITH[plan.scope.ir]
        note = "(NNSmith's programs: a constant, not measured in this run)"
        row("compiled, against NNSmith", against(mixed, nnsmith, note))
        row("screened, against NNSmith", against(mixed_screened, nnsmith))
        row("both kinds, against NNSmith", against(mixed + mixed_screened, nnsmith))
    return None


def _screen_again(worker: Worker, trials: Sequence[Trial]) -> float:
    """The seconds that the passes and their screens take, with all else at hand."""
    clock = Clock()
    for program in dict.fromkeys(trial.program for trial in trials):
        own = [trial for trial in trials if trial.program is program]
        # A copy, so that nothing is remembered of its passes.
        bench = GraphBench(worker.runner, replace(program), own[0].inputs)
        for index in range(len(bench.inputs)):
            bench.reference(index)
        bench.changes(Config(own[0].subject.ir))
        with clock:
            for trial in own:
                _is_changed(bench, trial.baseline, trial.subject)
                is_cleared(bench, trial.baseline, trial.subject)
    return clock.seconds


def screened(setting: Setting) -> None:
    """Screened comparisons a CPU-second, against the plain loop."""
    whole = alone = plain = 0.0
    with _worker(setting) as (worker, plan):
        screener = _Screener(worker, plan)
        for seconds, trials in _rounds(worker, screener, "passes", 4 * setting.programs):
            whole += seconds
            alone += _screen_again(worker, trials)
            plain += _plain_seconds(worker, trials, setting.programs)
    if not (count := len(screener.trials)):
        return row("no pair was cleared", "give more --programs")
    row("the pass and its screen alone", against(count / max(alone, 0.01), count / plain))
    figure = against(count / whole, count / plain, f"({count} comparisons)")
    return row("with drawing, and the passes that do nothing", figure)
