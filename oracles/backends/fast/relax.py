"""Relax's fast paths."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from tvm import relax

from generators.graph.program import Param, Program
from oracles import catalogue
from oracles.backends.api import FastPaths
from oracles.backends.common.modules import imported, run_lines
from oracles.backends.common.reading import Unreadable
from oracles.backends.common.recipe import Namespace, Recipe, convention_lines
from oracles.backends.common.targets import recipe_for
from oracles.backends.fast import kernel_cache, relax_loader
from oracles.backends.fast.codegen import quick_codegen, quickly
from oracles.backends.fast.lowerings import SharedLowerings
from oracles.backends.fast.strategy import Fast, SameCode, attempt, note
from oracles.backends.relax.executors import EMBEDDING
from oracles.backends.relax.reader import Memo, Reader
from oracles.config import Config, Step


class FastRelax(Fast):
    @cached_property
    def _lowerings(self) -> SharedLowerings:
        return SharedLowerings(self.program.operators)

    @cached_property
    def _memo(self) -> Memo:
        return Memo()

    def _sharing(self) -> AbstractContextManager[None]:
        note(shared := self.paths & {"shared-lowering"})
        return self._lowerings.in_use() if shared else nullcontext()

    def load(self) -> Any:
        source = self.backend.source(self.program)
        quick = partial(relax_loader.load, source.text, imported(self.ir) | source.arrays)
        has_kernels = "@T.prim_func" in source.text
        return attempt(self.paths & (set() if has_kernels else {"loader"}), quick, super().load)

    def checked(self, step: Step, before: Any, instruments: Sequence[Any] = ()) -> Any:
        entry, usual = catalogue.entry_for(self.ir, step.name), super().checked
        if entry.screened and not entry.slow:
            return usual(step, before)
        with self._sharing():
            paths = self.paths & ({"quick-codegen"} if entry.slow else set())
            return attempt(paths, quickly(usual, step, before), partial(usual, step, before))

    def suiting(self, config: Config) -> FastPaths:
        paths = super().suiting(config)
        # The cache holds code for the usual target alone.
        if config.target != "llvm" or config.executor in EMBEDDING or not kernel_cache.IS_AVAILABLE:
            paths -= {"kernel-cache"}
        return paths - {"no-asserts"} if config.executor == "dlpack" else paths

    def _build_with(self, build: Any, config: Config, namespace: Namespace) -> Recipe:
        """The stock lines, with a `relax` of their own that has this in place of `build`."""
        namespace["relax"] = SimpleNamespace(**vars(relax) | {"build": build})
        recipe = recipe_for(self.program, config, False)
        run_lines([*recipe.preamble, *recipe.build], namespace)
        return recipe

    def build_by(
        self, paths: FastPaths, rival: Config | None, config: Config, namespace: Namespace
    ) -> Recipe:
        quick = "quick-codegen" in paths

        def cached(module: Any, target: Any, **keywords: Any) -> Any:
            with quick_codegen() if quick and config.level else nullcontext(), self._sharing():
                lowered = self.lowered[config] = kernel_cache.lower(module, target, **keywords)
            other = self.lowered.get(rival) if rival and not config.executor else None
            if other and lowered.is_same_code(other):
                raise SameCode
            # Where nothing was fused, two levels differ in LLVM's optimiser alone.
            levels = rival and rival.level != config.level
            by_llvm = levels and other and not lowered.has_kernels_beyond(other)
            note(paths & ({"no-asserts"} if by_llvm else {"no-asserts", "no-llvm-opt"}))
            return kernel_cache.link(lowered, "no-asserts" in paths, quick and not by_llvm)

        note(paths & {"loader", "kernel-cache", "quick-codegen"})
        if "kernel-cache" in paths:
            return self._build_with(cached, config, namespace)
        note(paths & {"no-llvm-opt"})
        return self._build_with(quickly(relax.build) if quick else relax.build, config, namespace)

    def _lower(self, config: Config) -> kernel_cache.Lowered | None:
        def stop(module: Any, target: Any, **keywords: Any) -> None:
            self.lowered[config] = kernel_cache.lower(module, target, **keywords)
            raise SameCode

        if "kernel-cache" in self.suiting(config):
            with suppress(Exception):
                self._build_with(stop, config, self.namespace(config))
        return self.lowered.get(config)

    def is_same_code(self, config: Config, other: Config) -> bool:
        if config.executor or other.ir != self.ir or not (ours := self._lower(config)):
            return False
        return (theirs := self._lower(other)) is not None and ours.is_same_code(theirs)

    def graph(self, module: Any, config: Config, params: Sequence[Param]) -> Program:
        stated = module["main"].attrs or ()
        if "tir_var_upper_bound" in stated or "tir_var_lower_bound" in stated:
            raise Unreadable("memory is planned by the bounds that it states for its sizes")
        reader = Reader(module, self._memo)
        # The very lines that adapt the arguments of a real call.
        namespace: dict[str, Any] = {"args": list(map(reader.graph.adopt, params)), "vm": reader}
        run_lines(convention_lines(self.program, config), namespace)
        return reader.graph.program(reader["main"](*namespace["args"]))


STRATEGY = FastRelax
