"""A model of ONNX or PyTorch. It stays in the sandbox, beside its framework: its witness."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.checking.cropping import crops, is_small, likenesses
from fuzzer.checking.subject import (
    FAILS,
    REFUSED,
    UNJUDGED,
    Comparison,
    Dispute,
    Doubt,
    Given,
    Subject,
)
from fuzzer.checking.walk import is_sharp
from fuzzer.checking.yardstick import Yardstick
from generators.core.bounds import WouldTrap
from generators.core.data import tensor
from generators.core.dtypes import is_float
from generators.core.tensors import Array, Domain, IllTyped, Inputs, TensorType
from generators.graph.inference import infer
from generators.model import edits
from generators.model.grammar import ModelGrammar
from generators.model.program import Model
from generators.torch.rule import REJECTED
from oracles.catalogue.torch_options import LARGER_EXAMPLE
from oracles.checks.oracle import REFERENCE
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.languages import LANGUAGES
from oracles.model import ModelFile, Node, Part, Signature
from oracles.outcome import Disagreement, Failed, Outcome
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

# For floats and integers, tried in turn. An integer may be a token, a mask, an index or a divisor.
_DOMAINS = (
    (Domain(-2, 2), Domain(0, 3)),
    (Domain(-2, 2), Domain(0, 1)),
    (Domain(0.125, 1), Domain(1, 2)),
    (Domain(0.125, 1), Domain(0, 0)),
)


def _static(model: Model) -> Model:
    return replace(model, leaves=tuple(replace(leaf, dynamic=()) for leaf in model.leaves))


class FrameworkSubject(Subject):
    noun, imported = "node", True

    def __init__(self, runner: Runner, file: ModelFile, given: Given) -> None:
        super().__init__(runner, file, given)
        self.language = LANGUAGES[file.format.language]
        if obstacle := self.language.obstacle(runner.build):
            raise SetupError(f"{given.path}: {obstacle}")
        runner.service(file.format.opener)
        signature: Signature | str = self._ask(self.service.signature)
        if isinstance(signature, str):
            raise SetupError(f"{given.path}: {signature}")
        self.outputs, self.node_count = signature.outputs, signature.nodes
        self.unchecked, self.own_options = signature.unchecked, signature.own_options
        self._other_sizes, self._parts_lose_dims = signature.other_sizes, signature.parts_lose_dims
        self.branches = signature.branches
        self._yardstick: Yardstick | None = None
        self._runs = False
        self._witness = self._lack = ""
        self._find_inputs(signature)
        # Sizes that the user has named are the ones to compile for.
        self._fixed = bool(file.sizes) or bool(signature.dynamic and file.ir != Config().ir)
        self.dynamic = signature.dynamic and not self._fixed
        self.file = replace(file, shapes={name: x.shape for name, x in self.inputs.items()})

    def _ask(self, function: Callable[..., Any], *args: Any) -> Any:
        """Its result, or why there is none."""
        try:
            with self.patient():
                return function(self.file, *args)
        except Failed as failed:
            return failed.failure.message

    def _drawn(self, types: Mapping[str, TensorType], domains: Sequence[Domain]) -> Inputs:
        def draw(at: int, type_: TensorType) -> Array:
            rng = np.random.default_rng([self.given.seed, at])
            domain = domains[not is_float(type_.dtype)]
            return tensor(rng, "ordinary", type_.shape, type_.dtype, domain)

        own = self.own
        return {n: own[n] if n in own else draw(at, t) for at, (n, t) in enumerate(types.items())}

    def _find_inputs(self, signature: Signature) -> None:
        """The first on which the witness gives only numbers, or else the first on which it runs."""
        for types in signature.choices:
            self.take_inputs(types, signature.examples)
            for domains in _DOMAINS[: 1 if len(self.own) == len(types) else None]:
                inputs = self._drawn(types, domains)
                if isinstance(found := self._measured(inputs, None), str):
                    self._lack = self._lack or found
                    continue
                finite = all(np.isfinite(x).all() for x in found[1].values)
                if finite or not self._yardstick:
                    self.inputs, (self._witness, self._yardstick) = inputs, found
                if finite:
                    return
            if self._yardstick:
                return
        if not self.given.expected:
            advice = "give --expect" if len(self.own) == len(types) else "give --inputs or --dims"
            raise SetupError(
                f"{self.given.path}: its framework cannot run it ({advice}): {self._lack}"
            )
        self.inputs = self.own

    def _measured(self, inputs: Inputs, part: Part | None) -> tuple[str, Yardstick] | str:
        def resample(seed: int) -> list[Array] | None:
            other = self._ask(self.service.witness, inputs, part, seed)
            return None if isinstance(other, str) else other[1]

        found = self._ask(self.service.witness, inputs, part)
        return found if isinstance(found, str) else (found[0], Yardstick(found[1], resample))

    def resized(self) -> Subject | None:
        if not self._other_sizes:
            return None
        file = replace(self.file, sizes=self._other_sizes, shapes={})
        return FrameworkSubject(self.runner, file, self.given)

    def with_flags_flipped(self) -> Subject | None:
        flags, other = self.other_flags(), copy(self)
        other.inputs = {**self.inputs, **flags}
        if not flags or isinstance(found := self._measured(other.inputs, None), str):
            return None
        other._witness, other._yardstick = found
        return other

    def unbranched(self) -> Subject | None:
        if not self.branches:
            return None
        other = copy(self)
        other.file = replace(self.file, unbranched=True)
        other.node_count = len(other.nodes())
        return other if other.node_count > self.node_count else None

    def with_dynamic_parts(self) -> Subject | None:
        if not self._parts_lose_dims:
            return None
        other = copy(self)
        other.file = replace(self.file, dynamic_parts=True)
        return other

    def yardstick(self) -> Yardstick | None:
        return self._yardstick

    def compare(self, config: Config, fixed: bool = False) -> Comparison:
        whole = super().compare(config, fixed or self._fixed)
        self._runs = self._runs if fixed else whole.state not in (FAILS, REFUSED)
        return whole

    def witnessed(self, outputs: Sequence[Array], config: Config) -> Comparison:
        if not self._yardstick:
            return Comparison(UNJUDGED, f"runs, but its framework cannot: {self._lack}")
        return Comparison.against(self._witness, self._yardstick.measure(outputs, self.outputs))

    def nodes(self) -> list[Node]:
        found = self._ask(self.service.nodes, self.inputs) if self._yardstick else []
        return [] if isinstance(found, str) else found

    def _outcome_of(self, config: Config, part: Part) -> Outcome:
        outcome = self.outcome(config, part, self._fixed)
        # Cut out, its dims may have lost what tied them together.
        if outcome.failure and self.dynamic and self._runs:
            outcome = self.outcome(config, part, fixed=True)
        return outcome

    def suspects(self, config: Config, pool: Part) -> set[int] | None:
        if isinstance(found := self._measured(self.inputs, pool), str):
            return None
        makers, right = self._ask(self.service.makers, self.inputs, pool), found[1].values
        outputs = next(iter(self._outcome_of(config, pool).outputs), ())
        if isinstance(makers, str) or not len(makers) == len(outputs) == len(right):
            return None
        # With no samples the yardstick is at its tightest.
        triples = zip(makers, outputs, right, strict=True)
        return {at for at, got, x in triples if Yardstick([x]).measure([got], ()).complaints}

    def compare_part(self, config: Config, part: Part) -> Comparison:
        if isinstance(found := self._measured(self.inputs, part), str):
            return Comparison(UNJUDGED, found)
        if failure := (outcome := self._outcome_of(config, part)).failure:
            return Comparison.of(failure)
        if not outcome.outputs:
            return Comparison(UNJUDGED, "")
        return Comparison.against(found[0], found[1].measure(outcome.outputs[0], ()))

    def trials(self, config: Config, part: Part | None) -> Iterator[Trial]:
        """The nodes in their own language, and then what the importer makes of them."""
        part = tuple(range(self.node_count)) if part is None else part
        doubt = ""
        if config == Config(config.ir):
            doubt = yield from self.in_language(config, part)
        if not isinstance(found := self._ask(self.service.as_graph, self.inputs, part), str):
            with suppress(IllTyped):
                infer(found[0])
                yield Trial(REFERENCE, found[0], (found[1],), WITNESS, config)
        if doubt:
            raise Doubt(doubt)

    def likenesses(self, trial: Trial, part: Part | None) -> Iterator[Trial] | None:
        part, grammar = (
            tuple(range(self.node_count)) if part is None else part,
            self.language.grammar,
        )
        assert isinstance(grammar, ModelGrammar)
        is_in_language = trial.subject.ir == grammar.name
        found = self._ask(self.service.as_model, self.inputs, part) if is_in_language else ""
        if isinstance(found, str) or is_small(found[0]):
            return None

        def trials() -> Iterator[Trial]:
            for model, fed in likenesses(grammar, found[0], found[1]):
                with suppress(Disagreement, WouldTrap, IllTyped):
                    model, _ = edits.retyped(model, fed, self.language.witness(self.runner))
                    model, sets = grammar.canonical(model, [fed])
                    is_dynamic = any(leaf.dynamic for leaf in trial.program.leaves)
                    yield replace(
                        trial, program=model if is_dynamic else _static(model), inputs=sets
                    )

        return trials()

    def in_language(self, config: Config, part: Part) -> Generator[Trial, None, str]:
        """Returns why the framework's result need not be the right one, if it need not."""
        if isinstance(found := self._ask(self.service.as_model, self.inputs, part), str):
            self.runner.log(f"check: {self.language.title} cannot hold the nodes {part}: {found}\n")
            return ""
        (model, inputs, options), grammar = found, self.language.grammar
        assert isinstance(grammar, ModelGrammar)
        options += [config.ir] * (config.ir != Config().ir)
        subject = Config(grammar.name, importer=tuple(map(Step, options)))
        witness, small = self.language.witness(self.runner), is_small(model)
        for other, fed in [(model, inputs)] if small else crops(grammar, model, inputs):
            try:
                other, evaluation = edits.retyped(other, fed, witness)
                other, sets = grammar.canonical(other, [fed])
                # Only what can be read back may be stored.
                grammar.from_json(grammar.to_json(other))
            except Disagreement as reason:
                raise Dispute(f"the witnesses disagree on {': '.join(reason.args)}") from None
            except (WouldTrap, IllTyped) as reason:
                self.runner.log(f"check: a form of the nodes {part} has no meaning: {reason}\n")
                # The framework has run it, so a rejection is only our language's.
                if small and isinstance(reason, WouldTrap) and REJECTED not in str(reason):
                    return str(reason)
                continue
            if self.dynamic or self.file.dynamic_parts:
                yield Trial(REFERENCE, other, sets, WITNESS, subject)
            if self.file.dynamic_parts:
                larger = replace(subject, importer=(*subject.importer, Step(LARGER_EXAMPLE)))
                yield Trial(REFERENCE, other, sets, WITNESS, larger)
            yield Trial(REFERENCE, _static(other), sets, WITNESS, subject)
            if small and not is_sharp(evaluation.outputs):
                return "much of its result is undefined, or at the mercy of rounding"
        return ""
