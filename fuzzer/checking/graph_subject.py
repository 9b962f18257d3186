"""A module of Relax or Relay. Its witness is NumPy, on the graph that is read from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from fuzzer.checking.cases import defined_inputs
from fuzzer.checking.subject import AGREES, DIFFERS, UNJUDGED, Comparison, Given, Subject
from fuzzer.checking.walk import MAX_PIECE_CALLS, UNBUILT, walk
from fuzzer.checking.walk import part as cut
from fuzzer.checking.yardstick import Yardstick, match
from fuzzer.text import counted
from generators.core.bounds import WouldTrap
from generators.core.disturbing import disturbed
from generators.core.tensors import Array, IllTyped, TensorType, any_size, type_of
from generators.graph import opaque
from generators.graph.evaluate import evaluate
from generators.graph.inference import infer
from generators.graph.program import Constant, Program
from oracles.backends.traits import traits
from oracles.checks.oracle import REFERENCE
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.judging.graph.allowance import allowance
from oracles.languages.trials import judge
from oracles.model import ModelFile, Node, Part
from oracles.outcome import WRONG_VALUES, Failed
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

# With more calls, bounds from end to end are seldom worth their time.
_MOST_BOUNDED = 8 * MAX_PIECE_CALLS


class GraphSubject(Subject):
    noun = "call"

    def __init__(self, runner: Runner, file: ModelFile, given: Given) -> None:
        super().__init__(runner, file, given)
        self.model = model = self.read(whole=True)
        self.file = replace(file, sizes=model.sizes)
        params = [param for param in model.program.params if param.name in model.names]
        types = {model.names[p.name]: TensorType(p.shape, p.dtype) for p in params}  # type: ignore[arg-type]
        self.take_inputs(types, {})
        self._trusted = {ours: self.own[n] for ours, n in model.names.items() if n in self.own}
        with any_size(), self.patient():
            program, self.walk = defined_inputs(
                model.program, self._trusted, given.seed, runner.plain_build
            )
        self.program = replace(program, calls=tuple(self.walk.calls))
        self.inputs = {model.names[p.name]: self.walk.values[p.name] for p in params}
        self._leaves = {param.name: self.walk.values[param.name] for param in program.params}
        # That a call cannot be built is a finding.
        lost = {at for at, reason in self.walk.left_out.items() if reason != UNBUILT}
        self._places = [at for at in range(len(program.calls)) if at not in lost]
        self.node_count = len(program.calls)
        self._witness = "NumPy" + " and the TIR interpreter" * bool(self.walk.interpreted)
        self._known = model.whole and not self.walk.left_out
        self.branches = "if" in program.operators

    def with_flags_flipped(self) -> Subject | None:
        if not (flags := self.other_flags()):
            return None
        other = GraphSubject(
            self.runner, self.file, replace(self.given, inputs={**self.inputs, **flags})
        )
        # These inputs are not the user's, so nothing vouches for them where the witness traps.
        return other if other._known else None

    def unwitnessed(self) -> list[str]:
        calls = (self.walk.calls[at] for at in self.walk.unwitnessed)
        return sorted({call.op.removeprefix(opaque.PREFIX) for call in calls})

    def may_run(self) -> bool:
        return self._known or len(self.own) == len(self.inputs)

    @cached_property
    def _yardstick(self) -> Yardstick | None:
        # A value that is undefined has a stand-in, and what follows from that is no witness.
        if not self._known or any(self.walk.wild.values()):
            return None
        return Yardstick([self.walk.values[name] for name in self.program.outputs], self._resample)

    def yardstick(self) -> Yardstick | None:
        return self._yardstick

    def _resample(self, seed: int) -> list[Array] | None:
        rng = np.random.default_rng(seed)
        moved = tuple(
            Constant(c.name, disturbed(c.value, rng)) if c.value.ndim else c
            for c in self.program.constants
        )
        inputs = {name: disturbed(array, rng) for name, array in self._leaves.items()}
        with any_size(), self.patient():
            found = walk(replace(self.program, constants=moved), inputs, (), self.walk.build)
        return None if found.left_out else [found.values[name] for name in self.program.outputs]

    def witnessed(self, outputs: Sequence[Array], config: Config) -> Comparison:
        if not self._known:
            return Comparison(UNJUDGED, "runs, but NumPy lacks some of it: give --expect")
        witness, found = self._witness, None
        if outside := len(self.walk.unwitnessed):
            witness += f" (and for {counted(outside, 'call')}, a plain build of that alone)"
        yardstick = self.yardstick()
        if self.node_count <= _MOST_BOUNDED or not yardstick:
            with suppress(WouldTrap), any_size(), self.patient():
                allowed = allowance(self.program, config)
                bounds = evaluate(self.program, self._leaves, allowed, build=self.walk.build)
                found = replace(match(outputs, bounds.outputs, ()), gross=True)
        if yardstick and not (found and (found.complaints or found.judged > 0.99)):
            # Where the bound of one call is wide, so is the range of right answers.
            found = found if found and self.walk.blunt else yardstick.measure(outputs, ())
            found = replace(found, gross=found.gross and not self.walk.blunt)
        if not found:
            return Comparison(UNJUDGED, "runs, but on these inputs its result is undefined")
        return Comparison.against(witness, found)

    def nodes(self) -> list[Node]:
        calls = [self.program.calls[at] for at in self._places]
        makers = {name: at for at, call in enumerate(calls) for name in call.results}
        found = []
        for at, call in enumerate(calls):
            stated = {} if opaque.is_opaque(call.op) else call.attrs
            attributes = ", ".join(f"{name}={value}" for name, value in stated.items())
            operands = ", ".join(str(type_of(self.walk.values[arg])) for arg in call.args)
            name = self.model.labels.get(call.results[0], f"number {self._places[at]}")
            sources = tuple(makers[arg] for arg in call.args if arg in makers)
            op, kind = call.op.removeprefix(opaque.PREFIX), f"{call.op} {call.attrs} {operands}"
            found.append(Node(name, op, attributes, operands, sources, kind))
        return found

    def _trial(self, program: Program, config: Config) -> Trial:
        inputs = {param.name: self.walk.values[param.name] for param in program.params}
        return Trial(REFERENCE, program, (inputs,), WITNESS, config)

    def compare_part(self, config: Config, part: Part) -> Comparison:
        for trial in self.trials(config, part):
            with self.patient(30 + len(part)):
                verdict = judge(self.runner, trial)
            if not (failure := verdict.failure):
                return Comparison(AGREES if verdict.executed else UNJUDGED, "")
            if failure.kind in WRONG_VALUES:
                return Comparison(
                    DIFFERS, f"differs from {self._witness}: {failure.message}", failure
                )
            return Comparison.of(failure)
        return Comparison(UNJUDGED, "is too large")

    def trials(self, config: Config, part: Part | None) -> Iterator[Trial]:
        with suppress(IllTyped, Failed, SetupError):
            if part is not None:
                piece = cut(self.program, [self._places[at] for at in part], self.walk.values)
                infer(piece)
                yield self._trial(piece, config)
                return
            infer(self.program)
            yield self._trial(self.program, config)
            if self.model.sizes:
                config = replace(config, executor=traits(config.ir).symbolic_executor)
                for whole in self.cases(self.read())[0][-1:]:
                    yield Trial(REFERENCE, whole.program, tuple(whole.inputs[:1]), WITNESS, config)
            if self._known and (written := self.runner.tvm.model_as_text(self.file)):
                program = self.program.written_as(written)
                yield self._trial(program, config)
                yield self._trial(
                    program, replace(config, executor=traits(config.ir).symbolic_executor)
                )
