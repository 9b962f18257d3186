"""The bench of kernels. What each pass makes is read back and interpreted, which needs no compiler
and names the first pass that goes wrong. Only a run of the machine code makes that a finding."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from generators.core.bounds import Accuracy, Bounded, WouldTrap
from generators.core.evaluation import Evaluation
from generators.core.tensors import IllTyped, Inputs, array_of
from generators.kernel import shrink
from generators.kernel.grammar import evaluate, without_idle_divisions
from generators.kernel.interpreter import MAX_ROUNDS, Rules, interpret
from generators.kernel.ir import Kernel
from generators.kernel.memory import Dependence
from generators.kernel.scalars import Undefined
from oracles.backends.api import Client
from oracles.catalogue import tir_passes
from oracles.config import Config
from oracles.judging.bench import Bench, Verdict
from oracles.judging.compare import difference, wrong_elements
from oracles.judging.device_care import process_for
from oracles.outcome import REFUSAL, WRONG_VALUES, Effect, Failed, Failure, Outcome
from oracles.sandbox.runner import Runner

SERVICE = "oracles.backends.fast.tir"
# A pass may round a little more often. One that rounds far more coarsely is left to the compiler.
_WIDER = 4
_RIGHT = Verdict()


def as_built(config: Config) -> Config:
    """Without the steps that only name a pass of the build."""
    return replace(config, passes=tuple(tir_passes.added(config)))


def _as_lowered(config: Config) -> Config:
    return replace(as_built(config), level=0, guarded=False)


def _is_about_zero(failure: Failure) -> bool:
    return "divide by zero" in failure.message.lower()


def _agree(found: Bounded, expected: Bounded) -> bool:
    right = ~wrong_elements(found.value, expected) & (found.radius <= _WIDER * expected.radius)
    return bool(right.all())


def _judged(found: Sequence[Bounded], expected: Sequence[Bounded]) -> Verdict | None:
    """None where the lowered kernel's meaning leaves open what the written one's settles."""
    pairs = list(zip(found, expected, strict=True))
    with np.errstate(all="ignore"):
        if all(_agree(x, y) for x, y in pairs):
            return _RIGHT
        arrays = [array_of(x.value, x.dtype) for x in found]
        widened = [replace(y, radius=np.asarray(y.radius + 2 * x.radius)) for x, y in pairs]
    message = difference(arrays, widened) and difference(arrays, expected)
    return Verdict(Failure(WRONG_VALUES[0], message, "pass"), observed=arrays) if message else None


class KernelBench(Bench[Kernel]):
    # Some pass has made a parallel loop whose rounds depend on each other.
    _may_race = False

    @staticmethod
    def witness(runner: Runner, program: Kernel, inputs: Inputs, allowed: Accuracy) -> Evaluation:
        try:
            return evaluate(program, inputs)
        except IllTyped as error:
            raise WouldTrap(str(error)) from None

    def is_threaded(self, config: Config) -> bool:
        return config.is_threaded or self._may_race

    def prepare(self) -> None:
        self.runner.service(SERVICE)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.program, 4)

    @property
    def builds(self) -> Any:
        """The methods of `oracles.backends.fast.tir.Builds`."""
        return Client(partial(self.runner.service(SERVICE).build, self._pickled, self.fast))

    @cached_property
    def _known(self) -> dict[Any, Any]:
        return {}

    def _once(self, method: str, *args: Any) -> Any:
        """A `Failure` if the sandbox dies of it."""
        if (key := (method, *args)) not in self._known:
            target = next((one.target for one in args if isinstance(one, Config)), "llvm")
            try:
                with process_for(self.runner, target):
                    self._known[key] = getattr(self.builds, method)(*args)
            except Failed as failed:
                self._known[key] = failed.failure
        return self._known[key]

    def admits(self, config: Config, inputs: Inputs) -> bool:
        if not any(step.name == tir_passes.NARROWING for step in config.passes):
            return True
        # Its user vouches that every value fits.
        with suppress(WouldTrap, IllTyped):
            narrow = evaluate(shrink.retyped(self.program, "int64", "int32"), inputs).outputs
            return _judged(narrow, evaluate(self.program, inputs).outputs) is _RIGHT
        return False

    def execute(self, config: Config, inputs: Sequence[Inputs], rival: Config | None) -> Outcome:
        outcome: Outcome = self.builds.execute(as_built(config), inputs)
        return replace(outcome, failure=self._or_refusal(outcome.failure, config))

    def _or_refusal(self, failure: Failure | None, config: Config) -> Failure | None:
        """TVM declines a division by what is zero wherever it runs, even if it never does."""
        if not (failure and _is_about_zero(failure) and (busy := self._without_idle_divisions)):
            return failure
        # It is only compiled. Even so the sandbox may die, of another bug.
        built = busy._once("execute", as_built(config), ())
        other = built if isinstance(built, Failure) else built.failure
        return failure if other and _is_about_zero(other) else replace(failure, kind=REFUSAL)

    @cached_property
    def _without_idle_divisions(self) -> KernelBench | None:
        inputs = self.first_inputs(1)
        kernel = without_idle_divisions(self.program, inputs[0]) if inputs else self.program
        return None if kernel == self.program else KernelBench(self.runner, kernel, inputs)

    def lowered(self, config: Config) -> tuple[list[str], Failure | None]:
        """The passes that change the kernel, behind an empty name, and what stopped them."""
        found = self._once("lowered", _as_lowered(config))
        names, failure = ([""], found) if isinstance(found, Failure) else found
        return names, self._or_refusal(failure, config)

    def unscoping(self, config: Config) -> str:
        """The pass since which a variable is used where it is not defined, if any."""
        found = self._once("unscoping", _as_lowered(config))
        return found if isinstance(found, str) else ""

    def is_same_code(self, config: Config, other: Config) -> bool:
        return self._once("is_same_code", _as_lowered(config), _as_lowered(other)) is True

    def effects(self, config: Config) -> list[Effect] | Failure:
        plain = _as_lowered(replace(config, passes=()))
        changed = (
            step.name in self.lowered(plain)[0]
            if tir_passes.state_of(step) is None
            else self._once("is_changed_by", plain, step)
            for step in config.passes
        )
        return [Effect.REWRITE if did else Effect.NONE for did in changed]

    def _meaning(self, kernel: Kernel, index: int) -> Verdict | None:
        if (kernel, index) not in self._known:
            given = [self.first_inputs(index + 1)[index][name] for name in self.program.names]
            verdict = None
            try:
                after = interpret(kernel, given, Rules.LOWERED, 4 * MAX_ROUNDS)
                # What a pass writes to an input is left to the guard.
                if set(kernel.outputs) <= set(self.program.outputs):
                    found = [after[at] for at in self.program.outputs]
                    verdict = _judged(found, self.reference(index).outputs)
            except Undefined as error:
                verdict = Verdict(Failure(WRONG_VALUES[0], str(error), "pass"))
                self._may_race |= isinstance(error, Dependence)
            except (WouldTrap, IllTyped):
                pass
            wrong = verdict and verdict.failure
            self._known[kernel, index] = (
                replace(verdict, index=index) if verdict and wrong else verdict
            )
        return self._known[kernel, index]  # type: ignore[no-any-return]

    def after(self, config: Config, at: int, indices: Sequence[int]) -> Verdict | None:
        """On the kernel after that change. None if only the compiler can tell."""
        if not isinstance(kernel := self._once("read_back", _as_lowered(config), at), Kernel):
            return None
        return self._on_each(kernel, indices)

    def _on_each(self, kernel: Kernel, indices: Sequence[int]) -> Verdict | None:
        for index in indices:
            if not (verdict := self._meaning(kernel, index)) or verdict.failure:
                return verdict
        return _RIGHT if indices else None

    def own_run(self, config: Config) -> Verdict | None:
        """On the build's own runs of the pass that the configuration names."""
        places = (
            at for at, name in enumerate(self.lowered(config)[0]) if name == config.passes[0].name
        )
        verdicts = (self.after(config, at, self.safe_indices(config)) for at in places)
        return next((one for one in verdicts if one is not _RIGHT), _RIGHT)

    def texts(self, config: Config, at: int) -> list[str]:
        """The TIR before and after that change."""
        found: list[str] = self.builds.texts(_as_lowered(config), at)
        return found

    def first_wrong(self, config: Config, indices: Sequence[int]) -> tuple[int, Verdict | None]:
        """The change from which on it is wrong, if the last that can be judged is."""
        names = self.lowered(config)[0]
        packed = names.index(tir_passes.PACKED) if tir_passes.PACKED in names else len(names)
        places = [*range(packed), *range(len(names))[packed:][-1:]]
        verdict = self.after(config, places[-1], indices)
        if not verdict and packed < len(names):
            places.pop()
            verdict = self.after(config, places[-1], indices)
            # That an earlier state is right does not clear what the last pass has rewritten.
            if verdict is _RIGHT and tir_passes.LAST in names:
                return 0, None
        if not (verdict and verdict.failure):
            return 0, verdict
        low, high = 0, len(places) - 1
        while high - low > 1:
            middle = (low + high) // 2
            seen = self.after(config, places[middle], [verdict.index])
            low, high = (low, middle) if seen and seen.failure else (middle, high)
        # What cannot be judged may be where it went wrong.
        certain = high and self.after(config, places[low], [verdict.index]) is _RIGHT
        culprit = names[places[high]] if certain else ""
        failure = replace(verdict.failure, culprit=culprit, stage="pass" if culprit else "run")
        return places[high], replace(verdict, failure=failure)

    def first_doubtful(self, config: Config) -> str:
        """If some pass spoils the kernel, the first after which it is not shown to be right."""
        at, verdict = self.first_wrong(config, indices := self.safe_indices(config))
        places = range(1, at + 1) if verdict and verdict.failure else ()
        doubtful = (at for at in places if self.after(config, at, indices) is not _RIGHT)
        return self.lowered(config)[0][next(doubtful, 0)]

    def screened(self, config: Config) -> Verdict | None:
        """On the passes alone. None if only the compiler can tell."""
        analyser = tir_passes.analyser_in(config)
        answered = analyser and self._once("answered", analyser)
        if (
            isinstance(answered, Kernel)
            and self._on_each(answered, self.safe_indices(config)) is _RIGHT
        ):
            return _RIGHT
        if failure := self.lowered(config)[1]:
            return Verdict(failure)
        if tir_passes.PACKED in map(tir_passes.state_of, config.passes):
            # What that pass makes cannot be read.
            return None
        return self.first_wrong(config, self.safe_indices(config))[1]

    def failure_before_compiling(self, config: Config) -> Failure | None:
        verdict = self.screened(config) if "screen" in self.fast else None
        return verdict.failure if verdict else None

    def early_verdict(self, config: Config) -> Verdict:
        verdict = self.screened(config) if "screen" in self.fast else None
        # An access that leaves its buffer may not show in a run.
        unseen = verdict and verdict.failure and verdict.failure.stage != "build"
        return verdict if verdict and (verdict.observed or not unseen) else self.verdict(config)

    def _judge(self, config: Config, rival: Config | None) -> Verdict:
        if config != (built := as_built(config)):
            # One build is one verdict, however many of its passes it is asked about.
            return Verdict(vacuous=True) if self.has_run(built) else self.verdict(built)
        verdict = super()._judge(config, rival)
        if not (failure := verdict.failure) or failure.kind not in WRONG_VALUES:
            return verdict
        seen = self.first_wrong(config, [verdict.index])[1]
        if seen and seen.failure and seen.failure.culprit:
            failure = replace(failure, culprit=seen.failure.culprit, stage="pass")
        return replace(verdict, failure=failure)
