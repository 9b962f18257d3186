"""The coordinator: hands out batches, stores what comes back, and ends on time."""

from __future__ import annotations

import math
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from fuzzer.campaign.intake import Intake
from fuzzer.campaign.messages import (
    Batch,
    Broken,
    Covered,
    Event,
    Finished,
    Paused,
    Plan,
    Preparing,
    Ready,
)
from fuzzer.campaign.pool import Pool
from fuzzer.campaign.progress import Progress
from fuzzer.campaign.turns import Turns
from fuzzer.feedback.learned import A_BATCH, Learned
from fuzzer.feedback.payoff import Payoff
from fuzzer.feedback.shares import Shares
from fuzzer.feedback.spotting import Seed
from fuzzer.store.log import Log
from fuzzer.store.store import Store
from oracles.outcome import Build
from oracles.sandbox.installation import Installation, SetupError

_BATCH_PROGRAMS = 8
# The neighbours of learned seeds are small, and only screened.
_NEIGHBOUR_PROGRAMS = 24
# TVM's own passes have motifs, and their known faults lie among the neighbours too.
_PLUGIN_WEIGHT = 6
# Without it, the few profiles whose programs are slow to build would take most of the time.
_BATCH_SECONDS = 4.0
# To start a driver or to meet a hang would otherwise cost an arm its share for minutes.
_MOST_CHARGED_SECONDS = 5.0
_NEW_CODE = "new code in"
# The same build may give a few new blocks by chance, as a table grows or a cache is missed.
_LEAST_NEW_BLOCKS = 12
# Blocks run out long before bugs do, and then findings must say which arms still yield.
_BLOCKS_A_FINDING = 200
_TICK_SECONDS = 0.25
_SAVE_SECONDS = 2.0
_HITS_SECONDS = 60.0
# Preparing coverage, which is done once, may take this share of a campaign that is not shorter.
_PREPARATION_SHARE, _PREPARATION_LEAST_SECONDS = 0.5, 20


@dataclass(frozen=True)
class Budget:
    seconds: float | None = None
    programs: int | None = None

    @property
    def preparation(self) -> float:
        if self.seconds is None:
            return math.inf
        return _PREPARATION_SHARE * self.seconds * (self.seconds >= _PREPARATION_LEAST_SECONDS)


@dataclass(frozen=True)
class Feedback:
    # Whether coverage is measured, and whether time then goes where it grows.
    measures: bool = True
    steers: bool = True
    # If there are any, programs are drawn near these.
    around: tuple[Seed, ...] = ()


def shares_of(plans: Sequence[Plan], timed: bool, steers: bool) -> Shares:
    arms = [(plan, name) for plan in plans for name in plan.oracles]
    if timed:
        # Each language begins before any has its second oracle.
        arms.sort(key=lambda arm: arm[0].oracles.index(arm[1]))
    asked = [
        (plan.scope.ir, name)
        for plan, name in arms
        if timed and plan.is_asked_for(plan.oracle(name).passes(plan.scope))
    ]
    usual = {(plan.scope.ir, name): plan.share(name) for plan, name in arms}
    return Shares(usual, asked, timed and steers)


def _new_code(oracle: str) -> str:
    """The signal of a program that took this oracle to code that nothing had reached."""
    return f"{_NEW_CODE} {oracle}"


def _weight(plan: Plan, oracle: str, signal: str, follows_code: bool = True) -> float:
    """How much time the oracle gives to the neighbours of a signal's seeds."""
    if signal == _new_code(oracle):
        return follows_code and plan.oracle(oracle).takes_neighbours
    if not plan.oracle(oracle).follows(plan.scope, signal):
        return 0
    return _PLUGIN_WEIGHT if signal in plan.scope.build.plugin_passes else 1


def is_wanted(plans: Sequence[Plan], seed: Seed) -> bool:
    return any(
        plan.admits(seed) and any(_weight(plan, oracle, seed.signal) for oracle in plan.oracles)
        for plan in plans
    )


class Campaign:
    def __init__(
        self,
        pool: Pool,
        store: Store,
        installation: Installation,
        budget: Budget,
        start: float,
        feedback: Feedback = Feedback(),
    ) -> None:
        self._feedback = feedback
        self._preparation = budget.preparation if feedback.measures else None
        self.pool, self.store, self.installation, self.budget = pool, store, installation, budget
        self.log = Log(store.work / "campaign.log")
        self.progress = Progress(store, start, budget.seconds, budget.programs, self.log.path)
        self._payoff = Payoff()
        self._running: dict[int, Batch] = {}
        self._batches = self._resumptions = self._programs = 0
        # The blocks and branches that each running batch was the first to reach.
        self._yields: Counter[int] = Counter()

    def run(
        self, make_plans: Callable[[Build], tuple[Plan, ...]], show: Callable[[Progress], None]
    ) -> None:
        """Raises `SetupError`. Afterwards, `progress` has the results."""
        progress = self.progress
        with self._stopping_on_signals():
            try:
                if build := self._first_build():
                    progress.plans = make_plans(build)
                    self._fuzz(show)
            except Exception as error:
                progress.error = str(error) or type(error).__name__
                raise
            finally:
                progress.cpu_seconds = self.pool.cpu_seconds()
                self.pool.close()
                progress.end = time.monotonic()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(number: int, _frame: object) -> None:
            self.progress.stopped_by = signal.Signals(number).name

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            numbers.append(signal.SIGHUP)
        previous = {number: signal.signal(number, stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _is_over(self) -> bool:
        return bool(self.progress.stopped_by) or self.progress.seconds_left == 0

    def _first_build(self) -> Build | None:
        build = None
        while not build and not self._is_over():
            for event in self.pool.events(_TICK_SECONDS):
                if isinstance(event, Ready):
                    build = event.build
                elif isinstance(event, Broken):
                    raise SetupError(event.reason)
        return build

    def _fuzz(self, show: Callable[[Progress], None]) -> None:
        self._intake = intake = Intake(self.progress, self.log, self.installation)
        self._turns = Turns(Paused(*item) for item in intake.left_to_reduce().items())
        self._rng = rng = random.Random(self.progress.plans[0].seed)
        self._around = {
            p.scope.ir: list(filter(p.admits, self._feedback.around)) for p in self.progress.plans
        }
        timed = self.budget.programs is None
        self._shares = shares_of(self.progress.plans, timed, self._feedback.steers)
        self._learned = Learned(self.store.crashes.parent, rng, self._wants, self.log.write)
        try:
            try:
                self._hand_out(show)
            finally:
                intake.close()
        except OSError as error:
            self.progress.error = f"cannot write to {self.store.crashes}: {error.strerror}"
        except SetupError as error:
            self.progress.error = str(error)

    def _hand_out(self, show: Callable[[Progress], None]) -> None:
        saved = hits_saved = time.monotonic()
        while not self._is_over():
            while self.pool.idle() and (batch := self._resumption() or self._next_batch()):
                self.pool.submit(batch)
            # What a lost worker had in hand waits for the next to be ready.
            is_awaited = self._turns.are_waiting and not self.pool.idle()
            if not (self._running or is_awaited) and self._programs == self.budget.programs:
                break
            show(self.progress)
            for event in self.pool.events(_TICK_SECONDS):
                self._handle(event)
            if (now := time.monotonic()) - saved > _SAVE_SECONDS:
                self._intake.save_confirmed()
                saved = now
            if now - hits_saved > _HITS_SECONDS:
                self._intake.save_hits()
                hits_saved = now
        for event in self.pool.events(0):
            self._handle(event)

    def _batch(self, plan: Plan, number: int, oracle: str, count: int) -> Batch:
        return Batch(
            plan,
            number,
            oracle,
            count,
            self._intake.known,
            takes_turns=self._takes_turns(),
            live=frozenset(self.progress.sightings),
            preparation=self._preparation,
        )

    def _takes_turns(self) -> bool:
        return self.budget.programs is None and self._turns.has_time(self.progress.seconds_left)

    def _resumption(self) -> Batch | None:
        times = self.progress.elapsed, self.progress.seconds_left
        if self.budget.programs is None and self._turns.is_too_early(*times):
            return None
        if not (paused := self._turns.take(at_once=not self._takes_turns())):
            return None
        plan = max(self.progress.plans, key=lambda one: one.scope.ir == paused.trial.subject.ir)
        oracle = paused.trial.oracle if paused.trial.oracle in plan.oracles else plan.oracles[0]
        if not self.pool.takes(plan, oracle):
            self._turns.add(paused)
            return None
        # With a number of its own, so that the programs of a seed stay the same.
        self._resumptions += 1
        batch = replace(self._batch(plan, -self._resumptions, oracle, 0), resumed=paused)
        self._running[batch.number] = batch
        return batch

    def _next_batch(self) -> Batch | None:
        plans = {
            (plan.scope.ir, name): plan for plan in self.progress.plans for name in plan.oracles
        }
        count = _BATCH_PROGRAMS
        if (most := self.budget.programs) is not None:
            count = min(count, max(1, most // len(plans)), most - self._programs)
        able = [arm for arm, plan in plans.items() if self.pool.takes(plan, arm[1])]
        if not able or not count:
            return None
        ir, oracle = arm = self._shares.take(able)
        plan = plans[arm]
        self._batches += 1
        self._programs += count
        seeds = tuple(self._rng.sample(self._around[ir], min(len(self._around[ir]), A_BATCH)))
        batch = replace(self._batch(plan, self._batches, oracle, count), seeds=seeds)
        # Counted programs depend on nothing that was learned, or a seed would not repeat them.
        if most is None:
            batch = replace(batch, seconds=_BATCH_SECONDS)
            weight = partial(_weight, plan, oracle, follows_code=self._payoff.favours_corpus(arm))
            if seeds := self._learned.due(ir, self._shares.seconds(arm), weight):
                batch = replace(batch, count=_NEIGHBOUR_PROGRAMS, seeds=seeds)
        self._running[batch.number] = batch
        return batch

    def _covered(self, event: Covered) -> None:
        new = self.progress.coverage.add(event.news, self.progress.elapsed)
        # A worker that has left may still report on the batch that was closed for it.
        if not (batch := self._running.get(event.batch)):
            return
        self._yields[event.batch] += new
        if new >= _LEAST_NEW_BLOCKS and event.program:
            program = batch.plan.language.grammar.canonical(event.program)[0]
            self._learned.add(Seed(batch.plan.scope.ir, _new_code(batch.oracle), program))

    def _wants(self, seed: Seed) -> bool:
        follows_coverage = self._feedback.steers and not self._feedback.around
        is_allowed = follows_coverage or not seed.signal.startswith(_NEW_CODE)
        return is_allowed and bool(seed.program.operators) and is_wanted(self.progress.plans, seed)

    def _finished(self, event: Finished) -> None:
        batch, yielded = self._running.pop(event.batch), self._yields.pop(event.batch, 0)
        on_failures = event.seconds_on_new, event.seconds_on_known
        self._turns.charge(event.seconds + sum(on_failures), bool(batch.resumed))
        if batch.resumed:
            return
        arm = batch.plan.scope.ir, batch.oracle
        if self.budget.programs is None:
            yielded += _BLOCKS_A_FINDING * event.first_met
            seconds = min(event.seconds, _MOST_CHARGED_SECONDS)
            self._shares.finish(arm, seconds, yielded, *on_failures)
            mutated = any(seed.signal == _new_code(batch.oracle) for seed in batch.seeds)
            self._payoff.add(arm, mutated, seconds + event.seconds_on_known, yielded)
        else:
            # Counting programs must not depend on the clock, or a seed would not repeat them.
            self._shares.finish(arm, 1.0, 0)
        if batch.seeds:
            self._learned.charge(batch.seeds[0], event.seconds)

    def _handle(self, event: Event) -> None:
        if isinstance(event, Finished):
            self._finished(event)
        elif isinstance(event, Paused):
            self._turns.add(event)
        elif isinstance(event, Covered):
            self._covered(event)
        elif isinstance(event, Preparing):
            self.progress.coverage.prepared = event.share
        elif isinstance(event, Seed):
            self._learned.add(event)
        elif isinstance(event, Broken):
            raise SetupError(event.reason)
        else:
            self._intake.handle(event)
