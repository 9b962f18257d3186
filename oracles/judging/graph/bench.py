"""The bench of graphs: NumPy is the witness, and passes and rewrites can be applied."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from generators.core.bounds import Accuracy
from generators.core.evaluation import Evaluation
from generators.core.tensors import IllTyped, Inputs
from generators.graph import rewrites
from generators.graph.evaluate import evaluate
from generators.graph.inference import check_sizes, symbolic_shapes
from generators.graph.program import Program
from generators.graph.symbols import sizes_in
from oracles import catalogue
from oracles.backends.api import Builder
from oracles.backends.traits import traits
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Bench, Trial, Verdict
from oracles.judging.device_care import process_for
from oracles.judging.graph.allowance import allowance
from oracles.outcome import REFUSAL, Effect, Failed, Failure, Outcome
from oracles.sandbox.runner import Runner


def _rewritten(program: Program, config: Config, inputs: Inputs) -> Program:
    for step in config.rewrites:
        program = rewrites.rewritten(program, step.name, dict(step.args), inputs, config.ir)
    return program


def _narrowed(inputs: Inputs, program: Program) -> Inputs:
    return {param.name: inputs[param.name] for param in program.params}


def _is_true_at(program: Program, inputs: Inputs) -> bool:
    """A new function states the shapes of its values, and those may not hold at every size."""
    try:
        check_sizes(program, symbolic_shapes(program), sizes_in(program, inputs))
    except IllTyped:
        return False
    return True


def as_written(trial: Trial) -> Trial:
    """The program that TVM is given, against NumPy, if the subject rewrites it."""
    if not trial.subject.rewrites:
        return trial
    program = _rewritten(trial.program, trial.subject, trial.inputs[-1])
    inputs = tuple(_narrowed(one, program) for one in trial.inputs)
    return Trial(trial.oracle, program, inputs, WITNESS, replace(trial.subject, rewrites=()))


class GraphBench(Bench[Program]):
    @staticmethod
    def witness(runner: Runner, program: Program, inputs: Inputs, allowed: Accuracy) -> Evaluation:
        return evaluate(program, inputs, allowed, build=runner.plain_build)

    def execute(self, config: Config, inputs: Sequence[Inputs], rival: Config | None) -> Outcome:
        builder = self.runner.builder(self.program, inputs[0], self.fast)
        return builder.execute(config, inputs, rival)

    def allowance(self, config: Config) -> Accuracy:
        return allowance(self.program, config)

    def admits(self, config: Config, inputs: Inputs) -> bool:
        return catalogue.admits(self.program, config, inputs)

    def leaves(self, inputs: Inputs) -> Inputs:
        return self.program.leaves(inputs)

    @property
    def weights(self) -> Inputs:
        return {weight.name: self._inputs[0][weight.name] for weight in self.program.weights}

    @property
    def builder(self) -> Builder:
        return self.runner.builder(self.program, self._inputs[0], self.fast)

    @cached_property
    def _effects(self) -> dict[tuple[str, tuple[Step, ...]], list[Effect] | Failure]:
        return {}

    def effects(self, config: Config) -> list[Effect] | Failure:
        if (key := (config.ir, config.passes)) not in self._effects:
            try:
                self._effects[key] = self.builder.effects(config)
            except Failed as failed:
                self._effects[key] = failed.failure
        return self._effects[key]

    def failure_before_compiling(self, config: Config) -> Failure | None:
        try:
            with process_for(self.runner, config.target):
                self.builder.optimise(config)
        except Failed as failed:
            return failed.failure
        return None

    def is_changed_by_disabling(self, whole: Config, without: Config) -> bool:
        if not traits(whole.ir).pipeline:
            return True
        try:
            return not self.builder.is_same_code(whole, without)
        except Failed:
            return True

    def _judge(self, config: Config, rival: Config | None) -> Verdict:
        if config.rewrites:
            return self._judge_rewritten(config)
        verdict = super()._judge(config, rival)
        if verdict.wrong and self.program.constants + self.program.weights:
            # The wrong kernel may have damaged the heap. A process that dies has forgotten too.
            with suppress(Failed):
                self.runner.tvm.forget()
        return verdict

    def _judge_rewritten(self, config: Config) -> Verdict:
        for step in config.rewrites:
            if complaint := rewrites.complaint(step.name, dict(step.args)):
                return Verdict(Failure(REFUSAL, complaint))
        if not (indices := self.safe_indices(WITNESS)):
            return Verdict(vacuous=True)
        program = _rewritten(self.program, config, first := self.inputs[indices[0]])
        inputs = [_narrowed(one, program) for one in self.inputs]
        other = self._alike(program, inputs)
        # An input that has become a constant suits only the input sets with its values.
        fixed = first.keys() - inputs[0].keys()
        other.spoiled = self.spoiled | {
            index
            for index, one in enumerate(self.inputs)
            if any(one[name].tobytes() != first[name].tobytes() for name in fixed)
            or (program.symbols and not _is_true_at(program, inputs[index]))
        }
        return other.verdict(replace(config, rewrites=()))
