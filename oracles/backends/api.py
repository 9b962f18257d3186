"""What the rest of the fuzzer may ask of TVM. This module never imports it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias, get_args

from generators.core.bounds import Bounded
from generators.core.interest import Interest
from generators.core.tensors import Inputs
from generators.graph.program import Attrs, Program, Written
from generators.graph.symbols import Sizes
from generators.kernel.schedules.nest import Nest
from oracles.catalogue.target_kinds import Device
from oracles.config import Config
from oracles.model import Model, ModelFile
from oracles.outcome import Build, Effect, Failure, Outcome, Script

# docs/speed.md says what each saves.
FastPath: TypeAlias = Literal[
    "screen",
    "same-code",
    "loader",
    "shared-lowering",
    "kernel-cache",
    "quick-codegen",
    "no-llvm-opt",
    "no-asserts",
    "cached-typing",
]
FastPaths: TypeAlias = frozenset[FastPath]
FAST_PATHS: tuple[FastPath, ...] = get_args(FastPath)
STOCK: FastPaths = frozenset()


class Builder(Protocol):
    """One program with its weights, and the fast paths that may be taken: `Runner.builder`.

    Each method raises `Failed` for a failure that it has no way to return.
    """

    def result_types(self, config: Config, /) -> list[tuple[str, Any]]: ...
    def text_after(self, config: Config, /) -> str: ...
    def texts_around(self, config: Config, name: str, /) -> list[str]: ...
    def effects(self, config: Config, /) -> list[Effect]: ...
    def optimise(self, config: Config, /) -> None: ...
    def is_same_code(self, config: Config, other: Config, /) -> bool: ...
    def read_back(
        self, config: Config, before: Config | None, sizes: Sequence[Sizes], /
    ) -> list[Program | None] | None: ...
    def execute(
        self, config: Config, inputs: Sequence[Inputs], rival: Config | None, /
    ) -> Outcome: ...


class Tvm(Protocol):
    """`service` provides and documents these, and mypy holds it to them. Called as `Runner.tvm`,
    each runs in the sandbox, and raises `Failed` if that dies or hangs."""

    def self_test(self) -> None: ...
    def has_quick_codegen(self) -> bool: ...
    def describe(self) -> Build: ...
    def examine_device(self, target: str, wanted: str) -> Device | str: ...
    def abort(self) -> None: ...

    def forget(self) -> None: ...

    def is_published_wheel(self) -> bool: ...
    def interest_of(self, name: str, ir: str) -> Interest: ...
    def path_through(
        self, name: str, ir: str, program: Program, paths: FastPaths
    ) -> frozenset[int]: ...

    def nests(self, program: Program, level: int | None, te: bool) -> dict[str, Nest]: ...
    def nest_after(
        self, program: Program, config: Config, kernel: str, te: bool
    ) -> Nest | None: ...
    def is_refused_elsewhere(
        self, program: Program, config: Config, kernel: str, te: bool
    ) -> bool: ...

    def write_script(
        self,
        program: Program,
        config: Config,
        input_sets: Sequence[Inputs],
        expected: Sequence[Bounded],
        failure: Failure,
        repeats: int,
    ) -> Script: ...
    def run_script(
        self, text: str, seconds: float, hangs_in: str | None, in_new_interpreter: bool = False
    ) -> str: ...

    def interpreted(
        self, attrs: Attrs, operands: Sequence[Bounded]
    ) -> tuple[Bounded, ...] | str | None: ...
    def read_model(self, file: ModelFile, whole: bool = False) -> Model | str: ...
    def model_as_text(self, file: ModelFile) -> Written | None: ...


class Client:
    """Stands for one of those elsewhere, by sending it the name and the arguments of each call."""

    def __init__(self, send: Callable[..., Any]) -> None:
        self._send = send

    def __getattr__(self, name: str) -> Any:
        return partial(self._send, name)
