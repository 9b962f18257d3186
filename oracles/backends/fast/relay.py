"""Relay's fast paths. Most of its build comes before there are kernels, so none is cached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from tvm.relay.backend import te_compiler

from generators.graph.program import Param, Program
from oracles.backends.api import STOCK, FastPaths
from oracles.backends.common import versions
from oracles.backends.common.modules import Watcher, patched, run_lines
from oracles.backends.common.recipe import Namespace, Recipe
from oracles.backends.common.targets import recipe_for, target_lines
from oracles.backends.fast.codegen import quick_codegen
from oracles.backends.fast.relay_instruments import CachedTyping, Tap
from oracles.backends.fast.strategy import Fast, SameCode, attempt, note
from oracles.backends.relay.backend import build_arguments, in_pipeline
from oracles.backends.relay.reader import Memo, Reader, at_shapes
from oracles.catalogue.relay_passes import PATTERN_PASSES, disabled_names, needs_vm
from oracles.config import Config, Step

# TVM reads its whole table of build options anew for each shape: a third of a small build's time.
_LIBINFO = cache(te_compiler.libinfo)


@contextmanager
def _taking(paths: FastPaths) -> Iterator[list[Any]]:
    """Gives the instruments that these paths need."""
    note(paths)
    typing = "cached-typing" in paths
    with (
        quick_codegen("no-asserts" in paths) if "quick-codegen" in paths else nullcontext(),
        patched(te_compiler, "libinfo", _LIBINFO) if typing else nullcontext(),
    ):
        yield [CachedTyping()] if typing else []


class FastRelay(Fast):
    @cached_property
    def _memo(self) -> Memo:
        return Memo()

    @cached_property
    def _optimised(self) -> dict[Config, tuple[Any, set[str]]]:
        """The graph after the pipeline, or None, and the passes that changed it on the way."""
        return {}

    @property
    def _on_graphs(self) -> FastPaths:
        return self.paths & {"quick-codegen", "cached-typing"}

    def checked(self, step: Step, before: Any, instruments: Sequence[Any] = ()) -> Any:
        usual = partial(super().checked, step, before)

        def quick() -> Any:
            with _taking(self._on_graphs) as needed:
                return usual(needed if step.name in PATTERN_PASSES else ())

        return attempt(self._on_graphs, quick, usual)

    def suiting(self, config: Config) -> FastPaths:
        paths = super().suiting(config) & {"no-llvm-opt", "no-asserts", *self._on_graphs}
        # Python cannot stand in for the asserts here, so optimised programs keep them.
        keeps = config.executor or "no-llvm-opt" not in self.paths or "quick-codegen" not in paths
        return paths - {"no-asserts"} if keeps else paths

    def build_by(
        self, paths: FastPaths, rival: Config | None, config: Config, namespace: Namespace
    ) -> Recipe:
        def take_fused(module: Any) -> None:
            self.lowered[config] = module
            comparable = rival in self.lowered and rival and config.differs_only_in_passes(rival)
            if comparable and rival and versions.is_exactly_equal(module, self.lowered[rival]):
                raise SameCode

        recipe = recipe_for(self.program, config, False)
        run_lines(recipe.preamble, namespace)
        with _taking(paths) as instruments:
            run_lines(recipe.build, namespace, [Tap(take_fused), *instruments])
        return recipe

    def _optimise(self, config: Config, paths: FastPaths, *watchers: Any) -> Any:
        namespace = self.namespace(config)
        line = f"mod, _ = relay.optimize({build_arguments(self.program, config)})"
        lines = [*target_lines(config), *in_pipeline(config, [line], needs_vm(self.program))]
        with _taking(paths) as instruments:
            run_lines(lines, namespace, [*instruments, *watchers])
        return namespace["mod"]

    def after_pipeline(self, config: Config) -> Any:
        if config not in self._optimised:
            module, watcher = None, Watcher()
            # The build will fail too, and say why.
            with suppress(Exception):
                module = self._optimise(config, self._on_graphs, watcher)
            self._optimised[config] = module, {name for name, *_ in watcher.changes}
        return self._optimised[config][0]

    def optimise(self, config: Config) -> None:
        by = partial(self._optimise, config)
        attempt(self._on_graphs, partial(by, self._on_graphs), partial(by, STOCK))

    def is_same_code(self, config: Config, other: Config) -> bool:
        if not config.differs_only_in_passes(other) or not (ours := self.after_pipeline(config)):
            return False
        idle = self._optimised[config][1].isdisjoint(disabled_names(other))
        if idle and config == replace(other, disabled=()):
            return True
        theirs = self.after_pipeline(other)
        return theirs is not None and versions.is_exactly_equal(ours, theirs)

    def graph(self, module: Any, config: Config, params: Sequence[Param]) -> Program:
        by_name = {param.name: param for param in params}
        with _taking(self.paths & {"quick-codegen"}):
            if self.program.symbols:
                module = at_shapes(module, lambda param: by_name[param.name_hint].shape)
            return Reader(module, self._memo).program(by_name)


STRATEGY = FastRelay
