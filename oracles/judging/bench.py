"""Runs one program in several configurations, and judges each against the reference.

Two sides agree when both lie within the reference's bounds. That also says which one is wrong.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic

from generators.core.bounds import STRICT, Accuracy, WouldTrap
from generators.core.evaluation import Evaluation
from generators.core.grammar import P
from generators.core.tensors import Array, Inputs
from oracles.backends.api import STOCK, FastPaths
from oracles.catalogue import ROUND_TRIPS
from oracles.config import WITNESS, Config
from oracles.judging.compare import difference
from oracles.judging.device_care import after_device, extra_seconds, process_for
from oracles.outcome import REFUSAL, WRONG_VALUES, Effect, Failed, Failure, Outcome
from oracles.sandbox.runner import Runner

# A race shows in some runs only.
THREADED_RUNS = 10


@dataclass(frozen=True, eq=False)
class Trial:
    """A program and two ways of running it. Where it failed, `subject` did, on the last inputs."""

    oracle: str
    # Of the subject's language.
    program: Any
    # Run in turn by one executor.
    inputs: tuple[Inputs, ...]
    baseline: Config
    subject: Config


@dataclass(frozen=True, eq=False)
class Verdict:
    """On one configuration."""

    failure: Failure | None = None
    # The input set on which it failed, and what it gave there.
    index: int = 0
    observed: Sequence[Array] = ()
    # Every input set on which it gave wrong values.
    wrong: frozenset[int] = frozenset()
    # It is the same code as the other side, and was not compiled.
    vacuous: bool = False
    # Its machine code ran.
    executed: bool = False
    # The fast paths that had a part in it, until it has had its chance of an audit.
    paths: frozenset[str] = frozenset()

    @property
    def is_right(self) -> bool:
        return self.executed and not self.failure


@dataclass(frozen=True)
class Signal:
    """Something rare that a program made TVM do, which makes its neighbours worth testing."""

    name: str
    # Whether another program does that too.
    is_raised_by: Callable[[Any], bool]


class Bench(ABC, Generic[P]):
    """Each language has its own, which says who the witness is and how TVM is called."""

    @staticmethod
    @abstractmethod
    def witness(runner: Runner, program: P, inputs: Inputs, allowed: Accuracy) -> Evaluation:
        """Raises `WouldTrap`."""

    @abstractmethod
    def execute(self, config: Config, inputs: Sequence[Inputs], rival: Config | None) -> Outcome:
        """Build, and run on each input set. Raises `Failed`."""

    def allowance(self, config: Config) -> Accuracy:
        return STRICT

    def admits(self, config: Config, inputs: Inputs) -> bool:
        return True

    def is_threaded(self, config: Config) -> bool:
        return config.is_threaded

    def prepare(self) -> None:
        """Load what `execute` needs into the sandbox, so that it does not replace the process."""
        return

    def leaves(self, inputs: Inputs) -> Inputs:
        """With the program's constants."""
        return inputs

    def __init__(
        self,
        runner: Runner,
        program: P,
        inputs: Sequence[Inputs],
        evaluations: Sequence[Evaluation] = (),
        stock: bool = False,
        optimised: bool = True,
        further: Iterable[tuple[Inputs, Evaluation]] = (),
    ) -> None:
        """No input set may trap. With `stock`, every build is TVM's own, from start to end.

        Unless `optimised`, LLVM optimises nothing. The `further` input sets are drawn
        when they are first needed: for many programs, no pass gives anything to judge.
        """
        self.runner, self.program, self._stock, self._optimised = runner, program, stock, optimised
        self._inputs, self._further = list(inputs), iter(further)
        self._evaluations: dict[tuple[int, Accuracy], Evaluation] = {
            (index, STRICT): evaluation for index, evaluation in enumerate(evaluations)
        }
        self.verdicts: dict[Config, Verdict] = {WITNESS: Verdict()}
        # Input sets on which a baseline is wrong already. They tell nothing about its rivals.
        self.spoiled: set[int] = set()
        # By (schedule primitive, "drawn" or "accepted").
        self.steps: Counter[tuple[str, str]] = Counter()

    def _alike(self, program: P, inputs: Sequence[Inputs]) -> Bench[P]:
        return type(self)(
            self.runner, program, inputs, stock=self._stock, optimised=self._optimised
        )

    @property
    def fast(self) -> FastPaths:
        paths = STOCK if self._stock else self.runner.fast_paths
        return paths - {"no-llvm-opt"} if self._optimised else paths

    def abandon_fast_paths(self) -> None:
        """And their verdicts. The runner takes none until they are switched on again."""
        self.runner.fast_paths, self.verdicts = STOCK, {WITNESS: Verdict()}

    def stock_verdict(self, config: Config) -> Verdict:
        stock = type(self)(self.runner, self.program, self.inputs, stock=True)
        stock._evaluations, stock.spoiled = self._evaluations, self.spoiled
        return stock.verdict(config)

    def first_inputs(self, most: int) -> list[Inputs]:
        for inputs, evaluation in islice(self._further, max(0, most - len(self._inputs))):
            self._evaluations[len(self._inputs), STRICT] = evaluation
            self._inputs.append(inputs)
        return self._inputs[:most]

    @property
    def inputs(self) -> list[Inputs]:
        return self.first_inputs(sys.maxsize)

    def reference(self, index: int, config: Config = WITNESS) -> Evaluation:
        """What `config` should give on an input set. Raises `WouldTrap`."""
        inputs = self.first_inputs(index + 1)[index]
        key = (index, STRICT if config == WITNESS else self.allowance(config))
        if key not in self._evaluations:
            self._evaluations[key] = self.witness(self.runner, self.program, inputs, key[1])
        return self._evaluations[key]

    @property
    def references(self) -> list[Evaluation]:
        """The strict ones that have been worked out so far."""
        return [one for (_, allowed), one in self._evaluations.items() if allowed == STRICT]

    @property
    def has_built(self) -> bool:
        return len(self.verdicts) > 1

    def has_run(self, config: Config) -> bool:
        return config in self.verdicts

    def effects(self, config: Config) -> list[Effect] | Failure:
        """Of each of the configuration's passes."""
        return [Effect.REWRITE] * len(config.passes)

    def changes(self, config: Config) -> list[bool] | Failure:
        """Whether each pass rewrites the program."""
        if isinstance(effects := self.effects(config), Failure):
            return effects
        return [effect is Effect.REWRITE for effect in effects]

    def failure_before_compiling(self, config: Config) -> Failure | None:
        """In those steps of the configuration that can be run alone."""
        return None

    def early_verdict(self, config: Config) -> Verdict:
        """The same, for a language that may see wrong values there too."""
        return Verdict(self.failure_before_compiling(config))

    def is_changed_by_disabling(self, whole: Config, without: Config) -> bool:
        """Whether the pipeline may give another module without the passes, or fails."""
        return True

    def verdict(self, config: Config, rival: Config | None = None) -> Verdict:
        """Build and run, unless it lowers to the same code as `rival`, which has been run."""
        if config not in self.verdicts:
            with process_for(self.runner, config.target):
                verdict = self._judge(config, rival)
            if verdict.vacuous:
                return verdict
            self.verdicts[config] = verdict
            if verdict.failure and self._is_made_unbuildable(config, verdict.failure):
                culprit = config.last_pass or verdict.failure.culprit
                failure = replace(verdict.failure, kind="internal-error", culprit=culprit)
                self.verdicts[config] = replace(verdict, failure=failure)
        return self.verdicts[config]

    def _is_made_unbuildable(self, config: Config, failure: Failure) -> bool:
        """Whether TVM declines only what its pipeline, its printer or a plugin's pass has made."""
        if (failure.kind, failure.stage) != (REFUSAL, "build") or not failure.place:
            return False
        if config.level != 0 and config == Config(config.ir, level=config.level):
            return self.verdict(replace(config, level=0)).executed
        last = config.last_pass
        # The pass itself may decline.
        is_bound = last in (*self.runner.build.all_plugin_passes, *ROUND_TRIPS)
        if not is_bound or failure.culprit == last:
            return False
        return self.verdict(replace(config, passes=config.passes[:-1])).executed

    def safe_indices(self, config: Config) -> list[int]:
        safe = []
        for index in range(len(self.inputs)):
            try:
                # With a wider allowance an index may no longer be known.
                self.reference(index, config)
            except WouldTrap:
                continue
            if self.admits(config, self.inputs[index]):
                safe.append(index)
        return [index for index in safe if index not in self.spoiled]

    def _fatal_index(self, config: Config, indices: list[int]) -> int:
        """A process that dies does not say on which input set. The last, if none does it alone."""
        for index in dict.fromkeys(indices):
            alone = self._alike(self.program, [self.inputs[index]])
            if (failure := alone.verdict(config).failure) and failure.kind == "crash":
                return index
        return indices[-1]

    def _judge(self, config: Config, rival: Config | None) -> Verdict:
        if not (indices := self.safe_indices(config)):
            return Verdict(vacuous=True)
        if self.is_threaded(config):
            indices *= max(1, THREADED_RUNS // len(indices))
        try:
            with self.runner.waiting(self.runner.patience + extra_seconds(self.runner, config)):
                outcome = self.execute(config, [self.inputs[i] for i in indices], rival)
        except Failed as failed:
            outcome = Outcome(failure=failed.failure)
            died = (failed.failure.kind, failed.failure.stage) == ("crash", "run")
            if died and len(set(indices)) > 1:
                paths = self.runner.last_used
                return Verdict(failed.failure, self._fatal_index(config, indices), paths=paths)
        outcome = after_device(self.runner, config, outcome)
        verdict = Verdict(
            vacuous=outcome.vacuous, executed=bool(outcome.outputs), paths=self.runner.last_used
        )
        wrong = []
        for index, outputs in zip(indices, outcome.outputs, strict=False):
            reference = self.reference(index, config)
            if message := difference(outputs, reference.outputs):
                edge = reference.meets_edge_values(self.leaves(self.inputs[index]).values())
                failure = Failure(WRONG_VALUES[edge], message, "run")
                wrong.append(replace(verdict, failure=failure, index=index, observed=outputs))
        ordinary = [v for v in wrong if v.failure and v.failure.kind == "wrong-result"]
        # An error on a later input set must not hide wrong values on an earlier one.
        if outcome.failure and not (ordinary and len(outcome.outputs) < len(indices)):
            at = indices[min(len(outcome.outputs), len(indices) - 1)]
            return replace(verdict, failure=outcome.failure, index=at)
        if outcome.side_effect and not wrong:
            at = indices[len(outcome.outputs) - 1]
            return replace(verdict, failure=outcome.side_effect, index=at)
        worst = next(iter(ordinary or wrong), verdict)
        return replace(worst, wrong=frozenset(v.index for v in wrong))
