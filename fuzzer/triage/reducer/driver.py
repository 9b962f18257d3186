"""Tries candidates until none is both smaller and fails the same way, or the time is spent.

Invariants: `best` is well typed, its subject fails with the first symptom, and where values are
wrong its baseline's are not. Once it is free of undefined behaviour, or of edge values, it
stays so.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from fuzzer.triage.reducer import configs
from fuzzer.triage.symptom import Symptom, keeps_wrong_dtype, wrong_part
from generators.core.bounds import WouldTrap
from generators.core.dtypes import is_float
from generators.core.evaluation import Evaluation
from generators.core.grammar import Reduction, Run
from generators.core.tensors import IllTyped, Inputs, array_of
from oracles.config import Config
from oracles.judging.bench import Bench, Trial, Verdict
from oracles.judging.compare import looks_like_rounding
from oracles.languages.trials import bench_for, judge, language_of
from oracles.outcome import POISON, WRONG_VALUES, Failure
from oracles.sandbox.runner import Runner

# Once a candidate has hung, the others get twice the time of the slowest that ended, or this.
_LEAST_PATIENCE = 0.5
# Each is a factor and an offset for an input.
_MOVES = ((1, 30), (1, 1000), (1e-5, 0))


@dataclass(frozen=True)
class Settings:
    # By `time.monotonic`.
    deadline: float
    # How often each input set is run.
    repeats: int = 1
    # Every build is TVM's own, in a new process.
    stock: bool = False
    on_progress: Callable[[Trial], None] = lambda _trial: None
    # Whether an operator may give way to a plainer one.
    fillers: bool = True
    # Asked of a candidate that fails alike.
    is_same_bug: Callable[[Trial], bool] = lambda _trial: True


def _is_unwritten(verdict: Verdict) -> bool:
    return any((x == POISON).any() for x in verdict.observed)


class Reducer:
    best: Trial

    def __init__(self, runner: Runner, trial: Trial, failure: Failure, settings: Settings) -> None:
        self.runner, self.repeats, self.stock = runner, settings.repeats, settings.stock
        self.failure, self._symptom = failure, Symptom.of(failure)
        self._settings = settings
        self._tried: set[str] = set()
        self._times = 0
        self._slowest, self._has_hung = 0.0, False
        self.is_cut_short = False
        # Whether the error must be one that nobody would take for rounding.
        self._plainly = False
        # Whether an output of `best` holds poison, once that is known.
        self._unwritten: bool | None = None
        self._early: dict[Config, bool] = {}
        self._language = language_of(trial)
        self._grammar, self._witness = self._language.grammar, self._language.witness(runner)
        # The fewest calls that fail, before anything else of them was made plain.
        self.drawn = trial
        self._accept(trial, self._witness(trial.program, trial.inputs[-1]))

    def run(self) -> Trial:
        reductions: list[Callable[[], Iterable[Trial]]] = [
            lambda: configs.plainer_configs(self.best),
            *map(self._of_programs, self._grammar.reductions(self._settings.fillers)),
        ]
        of_shapes = self._of_programs(self._grammar.smaller_shapes)
        with suppress(TimeoutError):
            while self._shrink(reductions):
                pass
            self._simplify_inputs()
            # With plain values, a slice of a tensor may fail where it did not before, and a
            # smaller index fits a smaller tensor.
            self._tried.clear()
            has_indices = any(x.dtype.kind == "i" for x in self.best.inputs[-1].values())
            by_values = self.failure.stage == "run" or self.failure.kind in WRONG_VALUES
            if (by_values or has_indices) and self._shrink([of_shapes]):
                while self._shrink(reductions):
                    pass
                self._simplify_inputs()
            if self._magnify_error() and self._shrink([of_shapes]):
                self._simplify_inputs()
            if default := configs.at_default_level(self.best):
                self._try(default, [self.best.inputs[-1]])
        if self.best.subject.guarded:
            self._drop_needless_guard()
        program, inputs = self._grammar.canonical(self.best.program, self.best.inputs)
        return replace(self.best, program=program, inputs=inputs)

    def _drop_needless_guard(self) -> None:
        """Only if nothing changes: without it, an unwritten element is wrong by mere chance."""
        # Garbage and poison can come to the same, as a truth value or as an error.
        if any(x.size == 0 or x.dtype == bool for x in self.best.inputs[-1].values()):
            return
        # Whether a stray access kills the process depends on what lies beside the tensor.
        if self._symptom == Symptom("crash", "", "run") and "SIGFPE" not in self.failure.message:
            return
        bare = configs.unguarded(self.best)
        with self.runner.fresh():
            failure = judge(self.runner, replace(bare, inputs=bare.inputs * self.repeats)).failure
        racing = bare.subject.is_threaded and failure and Symptom.of(failure) == self._symptom
        if failure and (racing or failure.message == self.failure.message):
            self.best = bare

    def _shrink(self, reductions: Sequence[Callable[[], Iterable[Trial]]]) -> bool:
        """Take each reduction as far as it goes. Says whether any went anywhere."""
        before = self.best
        for reduction in reductions:
            while any(map(self._try_smaller, reduction())):
                pass
        return self.best is not before

    def _of_programs(self, propose: Reduction[Any]) -> Callable[[], Iterator[Trial]]:
        def trials() -> Iterator[Trial]:
            for program in propose(self._run):
                yield (smaller := replace(self.best, program=program))
                for subject in self._language.refitted(self.best, program):
                    yield configs.with_subject(smaller, subject)

        return trials

    def _size_of(self, trial: Trial) -> tuple[float, ...]:
        return (configs.size_of_config(trial.subject), *self._grammar.size(trial.program))

    def _accept(self, trial: Trial, evaluation: Evaluation) -> None:
        self.best, self.undefined, self._size = trial, evaluation.undefined, self._size_of(trial)
        self._run = Run(trial.program, trial.inputs[-1], evaluation, self._witness)
        if len(trial.program.operators) < len(self.drawn.program.operators):
            self.drawn = trial

    def _check_time(self) -> None:
        if time.monotonic() > self._settings.deadline:
            self.is_cut_short = True
            raise TimeoutError

    def _try_smaller(self, candidate: Trial) -> bool:
        self._check_time()
        program = candidate.program
        try:
            if self._size_of(candidate) >= self._size:
                return False
            if (
                key := f"{self._grammar.fingerprint(program)} {candidate.subject!r}"
            ) in self._tried:
                return False
            # A race may have stayed away by chance, so fewer steps get another try.
            if not (candidate.subject.is_threaded and program is self.best.program):
                self._tried.add(key)
            input_sets = list(self._grammar.inputs_for(program, self._run))
        except IllTyped:
            return False
        if self._language.misuse(program, candidate.subject):
            return False
        return self._try(candidate, input_sets)

    def _try(self, candidate: Trial, input_sets: Sequence[Inputs]) -> bool:
        """Accept the candidate, with the first of these input sets on which it fails."""
        runs = []
        for one in input_sets:
            with suppress(WouldTrap):
                evaluation = self._witness(candidate.program, one)
                if self.undefined or not evaluation.undefined:
                    runs.append((one, evaluation))
        if not runs:
            return False
        runs.sort(key=lambda run: run[1].undefined)
        if candidate.subject.is_threaded:
            del runs[2:]
        # A failure that needs an earlier run gets one before every input set.
        stateful = len(candidate.inputs) > 1
        runs = (runs[-1:] if stateful else []) + runs * self.repeats
        inputs, evaluations = zip(*runs, strict=True)
        bench = self._language.bench(
            self.runner, candidate.program, inputs, evaluations, self.stock
        )
        with self.runner.fresh() if self.stock else nullcontext():
            verdict = self._timely_verdict(bench, candidate)
            if not (failure := verdict.failure) or Symptom.of(failure) != self._symptom:
                return False
            if (self.failure.kind, failure.kind) == ("wrong-result", "edge-value"):
                return False
            if not keeps_wrong_dtype(self.failure, failure) or self._slips(candidate, verdict):
                return False
            at = verdict.index
            expected = evaluations[at].outputs
            if self._plainly and looks_like_rounding(verdict.observed, expected, inputs[at]):
                return False
            if candidate.subject.is_threaded and not self._is_frequent(candidate, inputs, verdict):
                return False
            # An earlier input set's run may have written to a constant, and that run is not kept.
            if at and not stateful and self._language.keeps_state(candidate):
                alone = replace(candidate, inputs=(inputs[at],) * self.repeats)
                if not judge(self.runner, alone, self.stock).failure:
                    return False
            bench.spoiled = set(range(len(runs))) - {at}
            # An error that the baseline shares is found out when the configuration is reduced.
            if failure.kind in WRONG_VALUES and bench.verdict(candidate.baseline).failure:
                return False
        kept = (inputs[at - 1], inputs[at]) if stateful else (inputs[at],)
        if not self._settings.is_same_bug(replace(candidate, inputs=kept)):
            return False
        self.failure, self._unwritten = failure, _is_unwritten(verdict)
        self._accept(replace(candidate, inputs=kept), evaluations[at])
        self._settings.on_progress(self.best)
        return True

    def _slips(self, candidate: Trial, verdict: Verdict) -> bool:
        """Fewer calls may bare a wrong type or an unwritten element behind wrong values. If the
        same calls show one on other operands, that is another bug."""
        if candidate.program.operators != self.best.program.operators or not verdict.failure:
            return False
        if wrong_part(verdict.failure) != wrong_part(self.failure):
            return True
        if not (self.best.subject.guarded and _is_unwritten(verdict)):
            return False
        if self._unwritten is None:
            self._unwritten = _is_unwritten(judge(self.runner, self.best, self.stock))
        return not self._unwritten

    def _fails_early(self) -> bool:
        if self.failure.stage == "run" or self.failure.kind == "hang" or self.best.subject.rewrites:
            return False
        bench = bench_for(self.runner, self.best)
        failure = bench.failure_before_compiling(self.best.subject)
        return failure is not None and Symptom.of(failure) == self._symptom

    def _timely_verdict(self, bench: Bench[Any], candidate: Trial) -> Verdict:
        """Beside a bug that hangs, many candidates hang."""
        start, patience = time.monotonic(), self.runner.patience
        if self._has_hung and self.failure.kind != "hang":
            patience = min(patience, max(_LEAST_PATIENCE, 2 * self._slowest))
        with self.runner.waiting(patience):
            verdict = self._verdict(bench, candidate)
        if verdict.failure and verdict.failure.kind == "hang":
            self._has_hung = True
        else:
            self._slowest = max(self._slowest, time.monotonic() - start)
        return verdict

    def _verdict(self, bench: Bench[Any], candidate: Trial) -> Verdict:
        """A failure that comes before the compiler spares most candidates their build."""
        if candidate.subject != self.best.subject:
            return bench.verdict(candidate.subject)
        if candidate.subject not in self._early:
            self._early[candidate.subject] = self._fails_early()
        if self._early[candidate.subject]:
            return bench.early_verdict(candidate.subject)
        return bench.verdict(candidate.subject)

    def _is_frequent(self, candidate: Trial, inputs: Sequence[Inputs], verdict: Verdict) -> bool:
        """Shorter loops make a race ever rarer. Once it has come often, it must stay so."""
        times = sum(inputs[index] is inputs[verdict.index] for index in verdict.wrong)
        # Fewer steps, calls or outputs are worth any rarity.
        only_shorter = self._size_of(candidate)[:3] == self._size[:3]
        frequent = 2 * times >= self._times or not only_shorter
        self._times = max(self._times, min(times, self.repeats // 4))
        return frequent

    def _magnify_error(self) -> bool:
        """A reader takes a small error for rounding. If it comes of cancelling, it grows as the
        inputs move away from zero, or one shrinks beside another. Says whether it did."""
        inputs = self.best.inputs[-1]
        floats = [(name, x) for name, x in inputs.items() if is_float(x.dtype.name)]
        if len(self.best.inputs) > 1 or self.failure.kind != "wrong-result" or not floats:
            return False
        observed = judge(self.runner, self.best, self.stock).observed
        if not looks_like_rounding(observed, self._run.evaluation.outputs, inputs):
            return False
        self._plainly = True
        for (factor, offset), some in product(_MOVES, (*([one] for one in floats[:2]), floats)):
            self._check_time()
            moved = {n: array_of(x.astype(float) * factor + offset, x.dtype.name) for n, x in some}
            if self._try(self.best, [{**inputs, **moved}]):
                self._tried.clear()
                return True
        self._plainly = False
        return False

    def _simplify_inputs(self) -> None:
        if len(self.best.inputs) > 1:
            return
        for propose in self._grammar.value_reductions(self.best.program):
            self._check_time()
            with suppress(IllTyped):
                proposals = propose(self._run)
                any(self._try(replace(self.best, program=p), sets) for p, sets in proposals)
