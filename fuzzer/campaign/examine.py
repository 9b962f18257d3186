"""Puts one program before the oracles."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from fuzzer.campaign import audit
from fuzzer.campaign.follow_up import FollowUp
from fuzzer.campaign.messages import Event, Plan
from fuzzer.campaign.tally import Tally
from fuzzer.feedback.spotting import Spotter
from generators.core.choices import Chooser
from oracles import catalogue
from oracles.checks.oracle import REFERENCE, Pair
from oracles.config import WITNESS, Config
from oracles.judging.bench import Bench, Trial, Verdict
from oracles.outcome import WRONG_VALUES, Effect, Failure
from oracles.sandbox.runner import Runner


class Examiner:
    def __init__(self, runner: Runner, plan: Plan, emit: Callable[[Event], None]) -> None:
        self.runner, self.emit = runner, emit
        self.follow_up, self.spotter = FollowUp(runner, plan, emit), Spotter()
        # Whether to avoid what is known to fail. A user who asks about one model wants it all.
        self.steers = True
        # Or else nothing that is tested may depend on the clock.
        self.is_timed = False
        self._failures: list[tuple[Trial, Failure, Callable[[], bool]]] = []
        self._usable: dict[Config, bool] = {}
        # Of the present program.
        self._cleared: set[Config] = set()
        self._has_failed = False
        self._judged_with, self._audits = plan.fast_paths, random.Random(plan.seed)
        runner.switch_on(plan.fast_paths)

    @property
    def plan(self) -> Plan:
        return self.follow_up.plan

    @property
    def tally(self) -> Tally:
        return self.follow_up.tally

    def examine(
        self, oracle: str, bench: Bench[Any], pairs: Iterable[Pair], rng: random.Random
    ) -> None:
        self._usable, self._cleared, self._has_failed = {WITNESS: True}, set(), False
        self._audits.seed(rng.random())
        self.tally.events["programs"] += 1
        self.tally.operators.update(bench.program.operators)
        self._compare_all(oracle, bench, pairs, rng)
        self.tally.steps.update(bench.steps)

    def examine_further(self, oracle: str, bench: Bench[Any], rng: random.Random) -> None:
        """Offer the program just examined to the oracles that can reuse its baseline."""
        scope = self.plan.scope
        if not bench.has_run(scope.plain):
            return
        for name in self.plan.oracles:
            other = self.plan.oracle(name)
            if other.rides_along and name != oracle and not bench.verdict(scope.plain).failure:
                self._compare_all(
                    name, bench, other.propose(scope, bench, Chooser(rng.randint)), rng
                )

    def examine_as_users_build(self, bench: Bench[Any]) -> bool:
        """The program just examined, by TVM's default and stock build. False if it does not run."""
        if self._has_failed or REFERENCE not in self.plan.oracles:
            return False
        config = Config(self.plan.scope.ir)
        verdict = audit.by_stock_build(bench, config)
        self.tally.comparisons[REFERENCE, "compiled"] += verdict.executed
        if verdict.failure:
            self._failed(REFERENCE, bench, WITNESS, config, verdict)
            self._follow_up_failures()
        return verdict.executed

    def _follow_up_failures(self) -> None:
        while self._failures:
            trial, failure, is_subjects = self._failures.pop(0)
            try:
                self.follow_up.handle(trial, failure, is_subjects=is_subjects)
            except Exception:
                # A fault of ours costs one failure, and not those behind it.
                self._follow_up_failures()
                raise

    def _compare_all(
        self, oracle: str, bench: Bench[Any], pairs: Iterable[Pair], rng: random.Random
    ) -> None:
        known, language, compared = self.follow_up.known, self.plan.language, []
        held = known.held_by(self.plan.scope.ir, bench.program) if self.steers else []
        try:
            for baseline, subject in pairs:
                if not (self._must_wait(subject) or known.avoids(held, bench, subject, rng)):
                    self._compare(oracle, bench, baseline, subject, rng)
                    compared.append((baseline, subject))
                if not self._usable.get(self.plan.scope.plain, True):
                    break
        finally:
            # Last, because any other program makes the child forget this one's module and baseline.
            self._follow_up_failures()
        for signal in language.signals(bench, compared):
            if seed := self.spotter.seed(language.grammar, bench.program, signal):
                self.emit(seed)

    def _must_wait(self, subject: Config) -> bool:
        """The passes that the user came to test may take all the time."""
        names = [step.name for step in subject.passes]
        # One that only prepares for another must not hold that back.
        tested = set(names) - catalogue.prerequisites(subject)
        is_spent = self.is_timed and self.follow_up.allowances.are_spent(tested)
        return is_spent and not self.plan.is_asked_for(names)

    def _compare(
        self, oracle: str, bench: Bench[Any], baseline: Config, subject: Config, rng: random.Random
    ) -> None:
        counts = self.tally.comparisons
        if subject.passes != baseline.passes:
            changed = bench.changes(subject)
            if isinstance(changed, Failure) and changed.stage == "construct":
                # No pass has run yet, so the plain build has this failure too.
                self._is_usable(oracle, bench, baseline)
                return
            if isinstance(changed, Failure):
                trial = Trial(
                    oracle, bench.program, tuple(bench.first_inputs(1)), baseline, subject
                )
                self._note(trial, changed, partial(self._is_usable, oracle, bench, baseline))
                return
            own = list(zip(subject.passes, changed, strict=True))[len(baseline.passes) :]
            self.tally.passes.update((step.name, "applied") for step, _ in own)
            self.tally.passes.update((step.name, "changed") for step, did in own if did)
            if (
                not any(did for _, did in own)
                and replace(subject, passes=baseline.passes) == baseline
            ):
                is_verdict = self.plan.oracle(oracle).expects_no_change
                counts[oracle, "screened" if is_verdict else "vacuous"] += 1
                self._judge_cleanup(oracle, bench, baseline, subject)
                return
        if baseline.disabled and not subject.disabled:
            did = bench.is_changed_by_disabling(subject, baseline)
            self.tally.passes.update((step.name, "applied") for step in baseline.disabled)
            if not did:
                counts[oracle, "vacuous"] += 1
                return
            self.tally.passes.update((step.name, "changed") for step in baseline.disabled)
        language = self.plan.language
        screened = rng.random() >= language.compiled_share(bench, baseline, subject)
        cleared = screened and language.is_cleared(bench, baseline, subject)
        if cleared and audit.is_upheld(bench, baseline, subject, self._audits):
            counts[oracle, "screened"] += 1
            self._cleared.add(subject)
            return
        if not self._is_usable(oracle, bench, baseline, subject):
            return
        verdict = self._verdict(bench, subject, baseline)
        if verdict.vacuous or verdict.executed:
            self.tally.comparisons[oracle, "vacuous" if verdict.vacuous else "compiled"] += 1
        # An audit may have voided the baseline's verdict.
        if verdict.failure and self._is_usable(oracle, bench, baseline, subject):
            self._failed(oracle, bench, baseline, subject, verdict)

    def _judge_cleanup(
        self, oracle: str, bench: Bench[Any], baseline: Config, subject: Config
    ) -> None:
        """It is no test of a pass. But the user who asks about that pass would ship its faults."""
        effects, scope = bench.effects(subject), self.plan.scope
        asked = subject.last_pass in (*scope.passes, *scope.build.plugin_passes)
        if (
            asked
            and not isinstance(effects, Failure)
            and effects[-1] is Effect.CLEANUP
            and not self.plan.language.is_cleared(bench, baseline, subject)
            and self._is_usable(oracle, bench, baseline)
            and (verdict := self._verdict(bench, subject, baseline)).failure
        ):
            self._failed(oracle, bench, baseline, subject, verdict)

    def _verdict(self, bench: Bench[Any], config: Config, rival: Config | None = None) -> Verdict:
        first = not bench.has_run(config)
        verdict = audit.audited(bench, config, bench.verdict(config, rival), self._audits)
        if first and not verdict.vacuous:
            built = not verdict.failure or verdict.failure.stage == "run"
            self.tally.targets[config.target, "compiled"] += built
            self.tally.targets[config.target, "executed"] += verdict.executed
        return verdict

    def _is_usable(
        self, oracle: str, bench: Bench[Any], config: Config, subject: Config | None = None
    ) -> bool:
        """Whether a baseline is right, on some input sets at least. If not, that is followed up."""
        if bench.fast != self._judged_with:
            self._usable, self._judged_with = {WITNESS: True}, bench.fast
        if config not in self._usable:
            parent = self._parent(config)
            self._usable[config] = self._is_usable(oracle, bench, parent) and self._check_baseline(
                oracle, bench, parent, config, subject
            )
        return self._usable[config]

    def _parent(self, config: Config) -> Config:
        """A baseline with passes is itself a subject, beside one with fewer."""
        if not config.passes:
            return WITNESS
        parent = replace(config, passes=config.passes[:-1])
        return self._parent(parent) if parent.passes and parent in self._cleared else parent

    def _check_baseline(
        self, oracle: str, bench: Bench[Any], parent: Config, config: Config, subject: Config | None
    ) -> bool:
        first = not bench.has_run(config)
        verdict = self._verdict(bench, config, parent if config.passes else None)
        judged = parent == WITNESS and REFERENCE in self.plan.oracles
        self.tally.comparisons[REFERENCE, "compiled"] += first and judged and verdict.executed
        if not (failure := verdict.failure):
            return True
        if judged or not failure.is_finding:
            self._failed(REFERENCE, bench, WITNESS, config, verdict)
        elif config.passes and not self.plan.scope.passes:
            self._failed(oracle, bench, parent, config, verdict)
        elif (
            subject
            and self.plan.oracle(oracle).symmetric
            and self._verdict(bench, subject).is_right
        ):
            self._failed(oracle, bench, subject, config, verdict)
        else:
            self.tally.events["blocked"] += 1
        bench.spoiled |= verdict.wrong
        return failure.kind == "edge-value"

    def _failed(
        self, oracle: str, bench: Bench[Any], baseline: Config, subject: Config, verdict: Verdict
    ) -> None:
        assert verdict.failure
        inputs = tuple(bench.inputs[: verdict.index + 1])
        self._note(Trial(oracle, bench.program, inputs, baseline, subject), verdict.failure)

    def _note(
        self, trial: Trial, failure: Failure, is_subjects: Callable[[], bool] = lambda: True
    ) -> None:
        self._failures.append((trial, failure, is_subjects))
        self._has_failed = True
        if failure.is_finding and failure.stage == "run" and failure.kind not in WRONG_VALUES:
            # Code that failed half way may have damaged the process.
            self.runner.recycle()
