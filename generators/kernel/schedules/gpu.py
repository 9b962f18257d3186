"""Draws the steps that put a kernel on a GPU's threads, and stage its data there."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

from generators.core.choices import Chooser
from generators.kernel.schedules.nest import Block, Loop, Nest
from generators.kernel.schedules.primitives import DYNAMIC_SHARED, Move

# The order of a tiled nest's loops, as in a tuned matmul.
_GRID, _VIRTUAL, _THREAD, _OUTER_SUM, _INNER_SUM, _TILE = range(6)
_AXES = {_VIRTUAL: ("vthread.x", "vthread.y"), _THREAD: ("threadIdx.x", "threadIdx.y")}
_SIZES = {_VIRTUAL: (2, 2, 3), _THREAD: (2, 2, 3, 4, 4, 8), _TILE: (2, 2, 3, 4)}
_MOST_FETCHES = 2


@dataclass(frozen=True)
class Binder:
    """Binds one block, which has a nest to itself. `look()` gives the nest as it is now."""

    choose: Chooser
    look: Callable[[], Nest]
    label: str
    has_dynamic_shared: bool

    @property
    def _block(self) -> Block:
        (block,) = self.look().named([self.label])
        return block

    @property
    def _loops(self) -> tuple[Loop, ...]:
        return self._block.loops

    def _move(self, name: str, **args: Any) -> Move:
        return name, {"block": self.label, **args}

    def plainly(self) -> Iterator[Move]:
        if not self._loops:
            return
        outer = self._loops[0]
        if outer.reduces:
            yield self._move("add_unit_loop", loop=outer.name)
        elif self.choose.chance(0.7):
            factors = (None, self.choose.choice((2, 3, 4, 8, 32)))
            yield self._move("split", loop=outer.name, factors=factors)
        first, *rest = self._loops
        yield self._move("bind", loop=first.name, thread="blockIdx.x")
        # Threads along a reduction make TVM write a cross-thread reduction.
        loops = [x for x in rest if x.kind == "serial" and 0 < (x.extent or 0) <= 64]
        if loops:
            loop = self.choose.choice(loops) if self.choose.chance(0.5) else loops[0]
            yield self._move("bind", loop=loop.name, thread="threadIdx.x")
        if self.choose.chance(0.2):
            yield from self._fetches(self._loops[:2])

    def in_tiles(self) -> Iterator[Move]:
        """A tile for each thread, which it sums in registers, out of shared memory."""
        levels = yield from self._tiled()
        if not levels:
            yield from self.plainly()
            return
        yield self._move("bind", loop=self._loops[0].name, thread="blockIdx.x")
        for level, axes in _AXES.items():
            loops = [loop for loop, its in zip(self._loops, levels, strict=True) if its == level]
            for loop, axis in zip(reversed(loops), axes, strict=False):
                yield self._move("bind", loop=loop.name, thread=axis)
        if self.choose.chance(0.6):
            yield self._move("register_tile")
        sums = [loop for loop in self._loops if loop.reduces]
        yield from self._fetches(sums[:1] if sums and self.choose.chance(0.7) else self._loops)
        if sums and self.choose.chance(0.5):
            yield self._move("decompose_reduction", loop=sums[0].name)
        if sums and self.choose.chance(0.3):
            stages = self.choose.choice((1, 1, 2))
            yield self._move("software_pipeline", loop=sums[0].name, factor=stages)

    def _tiled(self) -> Generator[Move, None, list[int]]:
        """Gives each loop's level afterwards, or nothing if TVM has refused a step."""
        loops = self._loops
        levels = [_OUTER_SUM if loop.reduces else _GRID for loop in loops]
        by_length = sorted(range(len(loops)), key=lambda at: -loops[at].length)
        spatial = [at for at in by_length if not loops[at].reduces][: self.choose.choice((1, 2, 2))]
        summed = [at for at in by_length if loops[at].reduces][:1]
        for at in sorted(spatial + summed, reverse=True):
            factors = self._factors(loops[at])
            yield self._move("split", loop=loops[at].name, factors=(None, *factors.values()))
            levels[at + 1 : at + 1] = factors
        if not spatial or len(self._loops) != len(levels):
            return []
        order = sorted(zip(levels, self._loops, strict=True), key=lambda pair: pair[0])
        names, levels = tuple(loop.name for _, loop in order), sorted(levels)
        if names != tuple(loop.name for loop in self._loops):
            yield self._move("reorder", loops=names)
        if names != tuple(loop.name for loop in self._loops):
            return []
        if (grid := levels.count(_GRID)) > 1 and self.choose.chance(0.7):
            yield self._move("fuse", loops=names[:grid])
        return levels[len(levels) - len(self._loops) :]

    def _factors(self, loop: Loop) -> dict[int, int]:
        """By the level of each part but the outermost."""
        if loop.reduces:
            return {_INNER_SUM: self.choose.choice((1, 2, 2, 3, 4, 8))}
        shares = {_VIRTUAL: 0.25, _THREAD: 1.0, _TILE: 0.5}
        kept = [level for level, share in shares.items() if self.choose.chance(share)]
        return {level: self.choose.choice(_SIZES[level]) for level in kept}

    def _fetches(self, places: tuple[Loop, ...] | list[Loop]) -> Iterator[Move]:
        is_dynamic = self.has_dynamic_shared and self.choose.chance(0.5)
        reads = self._block.reads
        for index in self.choose.sample(range(reads), min(reads, _MOST_FETCHES)):
            yield self._move(
                "cooperative_fetch",
                index=index,
                loop=self.choose.choice(places).name,
                memory=DYNAMIC_SHARED if is_dynamic else "shared",
                factor=self.choose.choice((1, 1, 2, 4)),
            )
        for copy in self.look().blocks:
            is_own = copy.label.startswith(f"{self.label}.cooperative_fetch")
            if is_own and copy.rank > 1 and self.choose.chance(0.2):
                # Rows are padded, so that threads do not queue for one bank.
                padding = {"axis": copy.rank - 2, "factor": self.choose.choice((8, 16, 32))}
                yield "storage_align", {"block": copy.label, **padding}
