"""Reads what passes have made of a program, as programs over that one's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from generators.core.tensors import Inputs
from generators.graph.numbering import Numbering
from generators.graph.program import Param, Program
from generators.graph.symbols import Sizes, size_of
from oracles.backends.common import progress
from oracles.backends.common.stock import Stock
from oracles.config import Config


class Readable(Stock, ABC):
    def __init__(self, program: Program, ir: str, weights: Inputs) -> None:
        super().__init__(program, ir, weights)
        self._numbering = Numbering(self.weights)
        # By a list of passes and some sizes, the numbers of the outputs.
        self._outputs: dict[Hashable, list[int]] = {}

    @abstractmethod
    def graph(self, module: Any, config: Config, params: Sequence[Param]) -> Program:
        """The module as a program over these parameters. Raises anything if it is none."""

    def forget(self) -> None:
        super().forget()
        self._outputs.clear()
        vars(self).pop("_memo", None)

    def after_pipeline(self, config: Config) -> Any:
        """The graph that the build would compile. None if it cannot be had."""
        return None

    def _graph(self, module: Any, config: Config, sizes: Sizes) -> Program:
        progress.enter("screen")
        params = [
            replace(p, shape=tuple(size_of(dim, sizes) for dim in p.shape)) if sizes else p
            for p in self.program.params
        ]
        return self.graph(module, config, params)

    def _numbers(self, config: Config, sizes: Sizes) -> list[int]:
        if (key := (config.passes, *sizes.items())) not in self._outputs:
            graph = self._graph(self.module(config.passes), config, sizes)
            self._outputs[key] = self._numbering.outputs(graph)
        return self._outputs[key]

    def _changed(self, config: Config, before: Config | None, sizes: Sizes) -> Program | None:
        module = self.module(config.passes) if before else self.after_pipeline(config)
        numbers = self._numbering.outputs(after := self._graph(module, config, sizes))
        if before:
            self._outputs[(config.passes, *sizes.items())] = numbers
        return None if numbers == self._numbers(before or Config(config.ir), sizes) else after

    def read_back(
        self, config: Config, before: Config | None, sizes: Sequence[Sizes]
    ) -> list[Program | None] | None:
        """For each of the sizes, the graph after the passes; or None where it makes the very calls
        that the one after those of `before` makes. None in place of the list if it cannot be read.

        With no `before`, it is the graph after the build's pipeline, beside the untouched one.
        """
        progress.note("screen", "used")
        read: dict[tuple[tuple[str, int], ...], Program | None] = {}
        try:
            *others, largest = sorted(sizes, key=lambda each: sum(each.values()))
            for key, at in {tuple(each.items()): each for each in (largest, *others)}.items():
                read[key] = self._changed(config, before, at)
                # Calls that are the same at the two extremes are taken to be so between them.
                varied = all(len(set(values)) > 1 for values in zip(*read, strict=True))
                if varied and not any(read.values()):
                    break
        except Exception:
            # A pass may give anything at all. The compiler says what is wrong with it.
            return None
        return [read.get(tuple(each.items())) for each in sizes]
