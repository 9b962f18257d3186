"""The fast build: the stock one, with short cuts round its steps. Each is undone after its step."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from generators.core.tensors import Inputs
from generators.graph.program import Program
from oracles import catalogue
from oracles.backends.api import FastPath, FastPaths
from oracles.backends.common import progress
from oracles.backends.common.errors import message_of
from oracles.backends.common.recipe import Namespace, Recipe
from oracles.backends.common.stock import Stock
from oracles.backends.fast.readback import Readable
from oracles.catalogue.target_kinds import GPU_KINDS, kind_of
from oracles.config import Config
from oracles.outcome import Outcome

T = TypeVar("T")

# By stage, the paths under which an error lacks its place or TVM's own words.
_MUFFLING: dict[str, set[FastPath]] = {
    "build": {"quick-codegen", "no-llvm-opt", "cached-typing"},
    "run": {"no-asserts"},
}


class SameCode(Exception):
    """The two sides lowered to the same thing, so compiling would tell nothing."""


def note(paths: Iterable[FastPath], event: str = "used") -> None:
    for path in paths:
        progress.note(path, event)


def _log_rescue(paths: FastPaths, message: str) -> None:
    print(f"fast path: it fails only with {', '.join(sorted(paths))}: {message}", file=sys.stderr)


def attempt(paths: FastPaths, quick: Callable[[], T], usual: Callable[[], T]) -> T:
    """By these paths, if there are any. If that fails, the usual way has the last word."""
    if not paths:
        return usual()
    try:
        note(paths)
        return quick()
    except Exception as error:
        message = message_of(error)
    note(paths, "fallbacks")
    result = usual()
    _log_rescue(paths, message)
    return result


def _ways_of_calling(config: Config) -> list[tuple[str, ...]]:
    ways = ((x.convention, x.before_run, x.call) for x in catalogue.deciding_call(config))
    return [way for way in ways if any(way)]


class Fast(Readable):
    """Each IR has its own, as `STRATEGY` in the module of its name."""

    def __init__(self, program: Program, ir: str, inputs: Inputs, paths: FastPaths) -> None:
        super().__init__(program, ir, inputs)
        self.paths = paths
        # What each configuration that has been built was lowered to.
        self.lowered: dict[Config, Any] = {}

    @abstractmethod
    def build_by(
        self, paths: FastPaths, rival: Config | None, config: Config, namespace: Namespace
    ) -> Recipe:
        """Raises `SameCode` if it sees on its way that `rival` was lowered to the same."""

    @abstractmethod
    def is_same_code(self, config: Config, other: Config) -> bool:
        """Short of compiling either. In doubt, False."""

    def optimise(self, config: Config) -> None:
        """Run the configuration's passes, and those of the build if they can be run alone."""
        self.module(config.passes)

    def suiting(self, config: Config) -> FastPaths:
        """The paths that cannot hide what this configuration is meant to show."""
        paths = self.paths
        # These are about TVM's asserts, or about the very tensors that a kernel is given.
        if config.options or config.schedule or config.guarded or config.target != "llvm":
            paths -= {"no-asserts"}
        for_this_cpu = config.target == "llvm" or kind_of(config.target) in GPU_KINDS
        unoptimised = config.level == 0 or {"no-llvm-opt", "quick-codegen"} <= paths
        # A race may show only once, and needs the code that users get.
        if config.is_threaded or not (for_this_cpu and unoptimised):
            paths -= {"quick-codegen", "no-llvm-opt"}
        return paths - {"no-llvm-opt"} if config.level == 0 else paths

    def execute(self, config: Config, inputs: Sequence[Inputs], rival: Config | None) -> Outcome:
        """Build and run, unless it lowers to the same code as `rival`."""
        if not self.paths:
            return Stock(self.program, self.ir, self.weights).run(config, inputs)
        # The same code may still have to be called in another way, and then fails.
        is_called_alike = rival and _ways_of_calling(rival) == _ways_of_calling(config)
        rival = rival if is_called_alike and "same-code" in self.paths else None
        if rival and rival not in self.lowered and self.is_same_code(config, rival):
            note(["same-code"])
            return Outcome(vacuous=True)
        paths = self.suiting(config)
        outcome = self.run(config, inputs, partial(self._build, paths, rival))
        for stage, muffling in _MUFFLING.items():
            failure = outcome.failure
            doubted = frozenset(p for p in paths & muffling if (p, "used") in progress.events)
            # The kernel cache asks for quick code itself, which hides nothing.
            direct = stage == "build" and "kernel-cache" in paths and not config.level
            if failure and failure.stage == stage and doubted and not direct:
                note(doubted, "fallbacks")
                paths -= muffling
                outcome = self.run(config, inputs, partial(self._build, paths, None))
                if not outcome.failure:
                    _log_rescue(doubted, failure.message)
        return outcome

    def _build(
        self, paths: FastPaths, rival: Config | None, config: Config, namespace: Namespace
    ) -> Recipe | None:
        try:
            return self.build_by(paths, rival, config, namespace)
        except SameCode:
            note(["same-code"])
            return None
