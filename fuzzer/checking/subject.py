"""A user's model, whatever its file: how it is built and compared, whole or in part."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fuzzer.checking import files
from fuzzer.checking.cases import Case, cases
from fuzzer.checking.yardstick import Match, Yardstick
from generators.core.tensors import Array, Inputs, TensorType
from oracles.config import Config
from oracles.judging.bench import Trial
from oracles.judging.device_care import after_device
from oracles.model import Model, ModelFile, Node, Part
from oracles.outcome import INVALID, REFUSAL, Failed, Failure, Outcome
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner

AGREES, DIFFERS, FAILS, REFUSED, UNJUDGED = "agrees", "differs", "fails", "refused", "unjudged"
UNTRIED = "cannot be tried"
_SERVICE = "oracles.backends.checking.whole"
_LOAD_SECONDS = 300.0
_EXPECT = "--expect"


@dataclass(frozen=True)
class Given:
    """What the user gave beside the model."""

    # The model's path, as they typed it.
    path: Path
    seed: int = 0
    inputs: Mapping[str, Array] = field(default_factory=dict)
    inputs_path: Path = Path()
    expected: Mapping[str, Array] = field(default_factory=dict)
    expected_path: Path = Path()


@dataclass(frozen=True)
class Comparison:
    state: str
    # What was compared with what, and how that came out.
    text: str
    # What to look for among the nodes.
    failure: Failure | None = None
    # Rounding cannot be the reason.
    gross: bool = True
    compared_with: tuple[str, ...] = ()
    misses_a_non_number: bool = False

    @staticmethod
    def of(failure: Failure) -> Comparison:
        if failure.kind == INVALID:
            return Comparison(UNJUDGED, f"{UNTRIED}: {failure.message}")
        if failure.kind == REFUSAL:
            return Comparison(REFUSED, f"is refused by TVM: {failure.message}", failure)
        return Comparison(FAILS, f"fails in the {failure.stage}: {failure.message}", failure)

    @staticmethod
    def against(witness: str, found: Match) -> Comparison:
        if found.complaints:
            text, failure = f"differs from {witness}: {found}", Failure("wrong-result", str(found))
            return Comparison(
                DIFFERS, text, failure, found.gross, (witness,), found.misses_a_non_number
            )
        if not found.judged:
            return Comparison(UNJUDGED, f"runs, but {witness} settles no element of an output")
        return Comparison(AGREES, f"agrees with {witness}: {found}", compared_with=(witness,))


class Doubt(Exception):
    """The witnesses do not settle what some nodes should give. The message says why."""


class Dispute(Doubt):
    """They disagree, which is worth saying even where TVM agrees with one."""


class Subject(ABC):
    # The inputs by the user's names, and the names of the outputs if they have any.
    inputs: Inputs
    outputs: Sequence[str] = ()
    node_count: int
    # What a node is called.
    noun: str
    # The importer is not told some sizes, so telling it is a setting to try.
    dynamic = False
    # Its nodes may be wrong in ways that the oracles on TVM's own IR cannot see.
    imported = False
    # As in `Signature`.
    branches = False

    def __init__(self, runner: Runner, file: ModelFile, given: Given) -> None:
        """Raises `SetupError`."""
        self.runner, self.file, self.given = runner, file, given
        self.service: Any = runner.service(_SERVICE)
        self.sized = bool(file.sizes or given.inputs)
        # By the user's names, the inputs whose values are their own.
        self.own: Inputs = {}
        # As in `Signature`.
        self.unchecked: tuple[str, ...] = ()
        self.own_options: tuple[str, ...] = ()

    @abstractmethod
    def witnessed(self, outputs: Sequence[Array], config: Config) -> Comparison:
        """Of the whole, with its own witness."""

    @abstractmethod
    def yardstick(self) -> Yardstick | None: ...

    @abstractmethod
    def nodes(self) -> Sequence[Node]: ...

    @abstractmethod
    def compare_part(self, config: Config, part: Part) -> Comparison: ...

    @abstractmethod
    def trials(self, config: Config, part: Part | None) -> Iterator[Trial]:
        """Programs that may fail as it does, and that a finding can hold. Raises `Doubt`."""

    def likenesses(self, trial: Trial, part: Part | None) -> Iterator[Trial] | None:
        """For one of `trials` that is a crop, some that are more like the nodes themselves."""
        return None

    def suspects(self, config: Config, pool: Part) -> Collection[int] | None:
        """Those of some independent nodes that must be tried alone. None if they do not run."""
        return pool

    def resized(self) -> Subject | None:
        """The same model at other sizes, if the importer has been shown the present ones."""
        return None

    def with_flags_flipped(self) -> Subject | None:
        """The same model on the other value of each lone boolean that the user has not given."""
        return None

    def unbranched(self) -> Subject | None:
        """The same, but that its nodes are those of the branches that its inputs take."""
        return None

    def with_dynamic_parts(self) -> Subject | None:
        """The same, but that its parts keep the dynamic dims which they would lose."""
        return None

    def unwitnessed(self) -> Collection[str]:
        """The operators for which the witness is a plain build by TVM."""
        return ()

    def other_flags(self) -> dict[str, Array]:
        """The other value of each lone boolean, unless the user has given inputs."""
        ours = {} if self.given.inputs else self.inputs
        return {n: np.asarray(~x) for n, x in ours.items() if x.dtype == bool and x.size == 1}

    def may_run(self) -> bool:
        """Whether it is known to be defined on its inputs."""
        return True

    @contextmanager
    def patient(self, seconds: float = _LOAD_SECONDS) -> Iterator[None]:
        """A large model may rightly take minutes, and most of the machine's memory."""
        usual = self.runner.most_memory
        self.runner.most_memory = max(usual, psutil.virtual_memory().total * 3 // 4)
        try:
            with self.runner.waiting(seconds):
                yield
        finally:
            self.runner.most_memory = usual

    def outcome(self, config: Config, part: Part | None = None, fixed: bool = False) -> Outcome:
        inputs = self.inputs if self.may_run() else None
        try:
            with self.patient(_LOAD_SECONDS + self.node_count if part is None else 60 + len(part)):
                outcome: Outcome = self.service.run(self.file, config, inputs, part, fixed)
        except Failed as failed:
            outcome = Outcome(failure=failed.failure)
        return after_device(self.runner, config, outcome)

    def compare(self, config: Config, fixed: bool = False) -> Comparison:
        """The whole, built as it was given. If `fixed`, the importer is told every size."""
        if failure := (outcome := self.outcome(config, None, fixed)).failure:
            return Comparison.of(failure)
        if not outcome.outputs:
            why = "nothing here runs that target" if self.may_run() else "that needs --inputs"
            return Comparison(UNJUDGED, f"builds, and was not run: {why}")
        own = self.witnessed(outputs := outcome.outputs[0], config)
        # With too many or too few outputs, it is TVM that does not fit the file.
        is_miscounted = own.state == DIFFERS and len(outputs) != len(self.given.expected)
        if not self.given.expected or is_miscounted:
            return own
        theirs = Comparison.against(_EXPECT, self._against_expected(outputs))
        if own.state == UNJUDGED:
            return theirs
        both = (*own.compared_with, _EXPECT)
        if (own.state, theirs.state) == (AGREES, DIFFERS):
            if suspects := ", ".join(self.unwitnessed()):
                advice = f"but TVM is its own witness for {suspects}: look there first"
            else:
                advice = (
                    "so TVM computes what this file says: look at how the file was exported or "
                    "imported, and at the inputs"
                )
            return Comparison(
                DIFFERS, f"{theirs.text}. It {own.text}, {advice}", compared_with=both
            )
        return replace(own, text=f"{own.text}. It {theirs.text}", compared_with=both)

    def _against_expected(self, outputs: Sequence[Array]) -> Match:
        given = self.given
        names = self.outputs if len(self.outputs) == len(outputs) else ()
        right = files.expected_outputs(given.expected, names, outputs, given.expected_path)
        # With no witness to say more, rounding errors add up as a random walk's steps do.
        yardstick = self.yardstick() or Yardstick(right, roundings=math.sqrt(self.node_count + 1))
        return yardstick.measure(outputs, names, right)

    def take_inputs(self, types: Mapping[str, TensorType], examples: Inputs) -> None:
        """Sets `own`. Raises `SetupError`."""
        fitting = {n: x for n, x in examples.items() if x.shape == types[n].shape}
        self.own = fitting | files.given_inputs(types, self.given.inputs, self.given.inputs_path)
        if self.given.expected and (lacking := [name for name in types if name not in self.own]):
            raise SetupError(f"--expect needs the inputs that gave it; --inputs lacks {lacking[0]}")

    def read(self, whole: bool = False) -> Model:
        """As a graph of ours. Raises `SetupError`."""
        try:
            with self.patient():
                model = self.runner.tvm.read_model(self.file, whole)
        except Failed as failed:
            model = f"reading it failed: {failed.failure.message}"
        if isinstance(model, str):
            raise SetupError(f"{self.given.path}: {model}")
        return model

    def cases(self, model: Model) -> tuple[list[Case], list[str]]:
        """For the oracles, and what they leave unchecked."""
        given = {ours: self.own[n] for ours, n in model.names.items() if n in self.given_names}
        given = {p.name: given[p.name] for p in model.program.params if p.name in given}
        with self.patient():
            return cases(model, given, self.given.seed, self.sized, self.runner.plain_build)

    @property
    def given_names(self) -> set[str]:
        """Drawn integers may be no indices, so a file's examples of those serve the oracles too."""
        return {n for n, x in self.own.items() if self.given.inputs or x.dtype.kind != "f"}
