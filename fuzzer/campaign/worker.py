"""Draws the programs of a batch, and has each examined."""

from __future__ import annotations

import math
import random
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.messages import (
    Batch,
    Covered,
    Event,
    Finished,
    Logged,
    Plan,
    Preparing,
)
from fuzzer.campaign.novelty import Novelty
from fuzzer.feedback.depth import deepened
from fuzzer.feedback.rarity import Rarity
from fuzzer.feedback.spotting import MAX_CALLS
from generators.core.choices import Chooser
from generators.core.interest import Interest
from generators.core.strategies import drawer
from oracles.checks.oracle import Oracle, Scope
from oracles.languages.trials import trial_to_json
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from oracles.sandbox.watch import cpu_seconds_with_children

_FLUSH_SECONDS = 0.5
# These get LLVM's optimiser at the levels that ask for it.
OPTIMISED_SHARE = 0.15


class Worker:
    def __init__(self, installation: Installation, emit: Callable[[Event], None]) -> None:
        """Raises `SetupError`."""
        self.emit = emit
        self.runner = Runner(installation, lambda text: emit(Logged(text)))
        self.examiner: Examiner | None = None
        self._interests: dict[str, dict[str, Interest]] = {}
        self._cpu_seconds = cpu_seconds_with_children()
        self._novelty = Novelty()
        self._rarities: dict[tuple[str, str], Rarity[Any]] = {}

    def run(self, batch: Batch) -> None:
        if batch.preparation is not None and not self.runner.meter.is_on:
            self.runner.measure(batch.preparation, lambda share: self.emit(Preparing(share)))
            self._cpu_seconds = cpu_seconds_with_children()
            self.emit(Covered(batch.number, self.runner.meter.take()))
        start = flushed = time.monotonic()
        plan, oracle = batch.plan, batch.plan.oracle(batch.oracle)
        grammar = plan.language.grammar
        examiner = self.examiner = self.examiner or Examiner(self.runner, plan, self.emit)
        follow_up = examiner.follow_up
        follow_up.plan = plan
        follow_up.known.learn(batch.known, batch.live)
        examiner.is_timed, follow_up.takes_turns = math.isfinite(batch.seconds), batch.takes_turns
        follow_up.takes_any_bug = True
        follow_up.seconds.clear()
        follow_up.met.clear()
        if batch.resumed:
            with self._own_faults(examiner, partial(trial_to_json, batch.resumed.trial)):
                follow_up.resume(batch.resumed)
        rng = random.Random(f"{plan.seed} {batch.number}")
        choose = Chooser(rng.randint)
        profile = grammar.vary(plan.profile, choose)
        if not (
            scope := oracle.follows(plan.scope, batch.seeds[0].signal) if batch.seeds else None
        ):
            scope = oracle.narrow(self._informed(plan, oracle), choose)
            profile = oracle.bias(scope, profile, choose)
            if interest := scope.alone and scope.interests.get(scope.focus):
                self._interests[scope.ir][scope.focus] = replace(
                    interest, batches=interest.batches + 1
                )
        if batch.seeds:
            profile = grammar.around(plan.profile, profile, [seed.program for seed in batch.seeds])
            # Several in one program pay only where few programs are compiled.
            profile = profile if scope.focus else replace(profile, templates=1)
            programs = grammar.neighbours(profile, plan.language.witness(self.runner))
        else:
            programs = plan.language.programs(self.runner, profile)
        draw = drawer(programs, choose.seed())
        if oracle.seeks_rare_calls and examiner.is_timed and not batch.seeds:
            arm = plan.scope.ir, batch.oracle
            draw = partial(self._rarities.setdefault(arm, Rarity(grammar.sites)).pick, draw)
        # A generator for each program, so that what one consumes cannot change the next.
        seeds = [choose.seed() for _ in range(batch.count)]
        for seed in seeds:
            program = None
            with self._own_faults(examiner, lambda: "(while drawing a program)"):
                program = draw()
                with self._own_faults(examiner, partial(grammar.to_json, program)):
                    self._test(examiner, batch.oracle, scope, program, seed)
                    if profile.interest:
                        self._deepen(examiner, scope, program)
            if news := self.runner.meter.take():
                is_small = program and len(program.operators) <= MAX_CALLS
                self.emit(Covered(batch.number, news, program if is_small else None))
            self.runner.tidy()
            if time.monotonic() - flushed > _FLUSH_SECONDS:
                follow_up.flush()
                flushed = time.monotonic()
            if time.monotonic() - start - sum(follow_up.seconds.values()) > batch.seconds:
                break
        before, self._cpu_seconds = self._cpu_seconds, cpu_seconds_with_children()
        spent = round(1000 * max(0.0, self._cpu_seconds - before))
        examiner.tally.languages[plan.scope.ir, "cpu_milliseconds"] += spent
        follow_up.flush()
        on_failures = follow_up.seconds["new"], follow_up.seconds["known"]
        testing, met = time.monotonic() - start - sum(on_failures), follow_up.met - batch.live
        self.emit(Finished(batch.number, testing, *on_failures, len(met)))

    def _informed(self, plan: Plan, oracle: Oracle) -> Scope:
        scope = plan.scope
        if set(scope.build.plugin_passes).isdisjoint(oracle.passes(scope)):
            return scope
        if scope.ir not in self._interests:
            self._interests[scope.ir] = dict(plan.language.interests(self.runner, scope))
        return replace(scope, interests=self._interests[scope.ir])

    def _deepen(self, examiner: Examiner, scope: Scope, program: Any) -> None:
        language, known = examiner.plan.language, self._interests[scope.ir]
        interest, fired = known[scope.focus], examiner.spotter.has_seen(scope.focus)
        if not (interest.sketches or interest.has_fired):
            path_of = partial(language.path_through, self.runner, scope.focus)
            interest = deepened(interest, language.grammar, program, path_of)
        failed = examiner.follow_up.known.is_blamed(scope.focus)
        known[scope.focus] = replace(interest, has_fired=fired, has_failed=failed)

    def _test(self, examiner: Examiner, oracle: str, scope: Scope, program: Any, seed: int) -> None:
        steering = random.Random(-seed)
        program = examiner.follow_up.known.steered(program, scope.plain, steering)
        language, proposer = examiner.plan.language, examiner.plan.oracle(oracle)
        runs = language.grammar.runs(program, seed, language.witness(self.runner))
        if not (first := next(runs, None)):
            examiner.tally.events.update(("programs", "trapping"))
            return
        # An audit of the last program may have switched them off.
        self.runner.switch_on(examiner.plan.fast_paths)
        optimised = steering.random() < OPTIMISED_SHARE
        optimised |= proposer.needs_optimiser(scope, first[0])
        bench = language.bench(self.runner, program, [first[0]], [first[1]], False, optimised, runs)
        pairs = proposer.propose(scope, bench, Chooser(random.Random(seed).randint))
        examiner.examine(oracle, bench, pairs, steering)
        examiner.examine_further(oracle, bench, steering)
        sites = partial(language.grammar.sites, program)
        # Programs for one pass are only screened, and a build would cost as much as a hundred.
        if not scope.alone:
            self._novelty.offer(scope.ir, sites, partial(examiner.examine_as_users_build, bench))
        for evaluation in bench.references:
            examiner.tally.elements.update(language.grammar.unjudged(program, evaluation))

    @contextmanager
    def _own_faults(self, examiner: Examiner, shown: Callable[[], object]) -> Iterator[None]:
        """A fault of ours costs one program, and is never blamed on TVM."""
        try:
            yield
        except (SetupError, BrokenPipeError):
            raise
        except Exception:
            examiner.tally.events["invalid"] += 1
            self.emit(Logged(f"invalid: {traceback.format_exc()}{shown()}\n"))
