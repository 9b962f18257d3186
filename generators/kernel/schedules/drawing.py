"""Draws a schedule, step by step, in the phases that a written one has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from generators.core.choices import Chooser
from generators.kernel.schedules.gpu import Binder
from generators.kernel.schedules.nest import Block, Nest
from generators.kernel.schedules.primitives import PRIMITIVES, REPLAY, TE, Move
from generators.kernel.schedules.steps import DRAWS, Drawn, NothingSuits, Site

_ATTEMPTS = 30
_REPLAYED = 0.25
_LINE_BUFFERED = 0.15
_TILED = 0.6

# On a GPU, whether memory is visible where it is read is the writer's care, and TVM makes no check.
# These leave every block a nest of its own in global memory, which any binding suits.
_BEFORE_BINDING = (
    "split",
    "fuse",
    "reorder",
    "compute_inline",
    "reverse_compute_inline",
    "rfactor",
    "transform_layout",
    "transform_block_layout",
)

_MOVING = ("compute_at", "reverse_compute_at")
_STAGING = ("cache_read", "cache_write", *_MOVING)
_MARKING = ("parallel", "vectorize", "unroll")


def replay(nest: Nest, choose: Chooser) -> Iterator[Move]:
    """Now and then, the step that ends a schedule of TensorIR. It is not to be tried first."""
    if nest.blocks and choose.chance(_REPLAYED):
        yield REPLAY, {"block": nest.blocks[0].label, "as_json": choose.chance(0.8)}


class Drawer:
    """Draws one schedule. `look()` gives the nest after the steps that were accepted so far."""

    def __init__(self, choose: Chooser, look: Callable[[], Nest], te: bool, gpu: str) -> None:
        """`gpu` is the kind of the target, and empty for a CPU."""
        self.choose, self.look, self.te, self.gpu = choose, look, te, gpu
        self.prefix = TE if te else ""
        names = [
            name for name in (_BEFORE_BINDING if gpu else DRAWS) if self.prefix + name in PRIMITIVES
        ]
        # With some primitives off, the rare ones meet each other.
        self.names = [n for n in names if n == "split" or choose.chance(0.7)]

    def moves(self) -> Iterator[Move]:
        if self.gpu:
            yield from self._on_gpu()
            return
        sliding = [block for block in self.look().blocks if block.windows]
        if sliding and self.choose.chance(_LINE_BUFFERED):
            yield from self._line_buffer(self.choose.choice(sliding))
        # The phases of a written schedule: tile, place the neighbours, and mark the loops.
        elif self.choose.chance(0.35):
            yield from self._tiling()
            for _ in range(self.choose.integer(0, 2)):
                yield from self._followed(_STAGING)
        for _ in range(self.choose.choice((0, 1, 1, 2, 3, 4, 6))):
            yield from self._followed(self.names)
        if self.choose.chance(0.4):
            yield from self._any(_MARKING)

    def _move(self, name: str, block: Block, drawn: Drawn) -> Move:
        name = self.prefix + name
        return name, {"block": block.label, **{key: drawn[key] for key in PRIMITIVES[name].takes}}

    def _block(self, nest: Nest) -> Block:
        return self.choose.weighted(nest.blocks, [block.interest for block in nest.blocks])

    def _any(self, names: Sequence[str], among: Sequence[Block] = ()) -> Iterator[Move]:
        nest = self.look()
        names = [name for name in names if self.prefix + name in PRIMITIVES]
        for _ in range(_ATTEMPTS if nest.blocks else 0):
            name = self.choose.weighted(names, [DRAWS[name][1] for name in names])
            block = self.choose.choice(among) if among else self._block(nest)
            try:
                drawn = DRAWS[name][0](Site(self.choose, nest, block, self.te))
            except NothingSuits:
                continue
            yield self._move(name, block, drawn)
            return

    def _followed(self, names: Sequence[str]) -> Iterator[Move]:
        """A step. A block that it makes is mostly moved into a neighbour's loops, as a cache is."""
        before = {block.label for block in self.look().blocks}
        yield from self._any(names)
        made = [block for block in self.look().blocks if block.label not in before]
        if made and self.choose.chance(0.7):
            yield from self._any(_MOVING, made)

    def _tiling(self) -> Iterator[Move]:
        """Split a block's loops, and order the parts by level, as tuners do."""
        block = self._block(nest := self.look())
        site = Site(self.choose, nest, block, self.te)
        loops = [loop for loop in block.loops if loop.length > 1]
        for loop in self.choose.sample(loops, min(len(loops), self.choose.integer(1, 3))):
            factors = (None, site.factor(loop.extent))
            yield self._move("split", block, {"loop": loop.name, "factors": factors})
        (block,) = self.look().named([block.label])
        levels = sorted(block.loops, key=lambda x: (x.name.endswith("_1"), x.reduces))
        if self.choose.chance(0.5):
            levels.sort(key=lambda x: 1 if x.reduces else 2 * x.name.endswith("_1"))
        if tuple(levels) != block.loops:
            yield self._move("reorder", block, {"loops": tuple(loop.name for loop in levels)})

    def _line_buffer(self, block: Block) -> Iterator[Move]:
        """Keep only what a window still needs. Single steps never come to this by chance."""
        index, axis = self.choose.choice(block.windows)
        if len(block.loops) != block.iterators:
            return
        site = Site(self.choose, self.look(), block, self.te)
        yield self._move("cache_read", block, {"index": index, "scope": "global"})
        if self.choose.chance(0.6):
            factors = (None, site.factor((loop := block.loops[axis]).extent))
            yield self._move("split", block, {"loop": loop.name, "factors": factors})
        (reader,) = self.look().named([block.label])
        around = self.choose.choice(reader.loops[axis : axis + 2])
        for cache in self.look().named(set(reader.producers) - set(block.producers)):
            at = {"at": reader.label, "loop": around.name, "keep_unit_loops": False}
            yield self._move("compute_at", cache, at)
            yield self._move("rolling_buffer", cache, {})

    def _on_gpu(self) -> Iterator[Move]:
        """Bind each outermost nest to a grid of threads."""
        tiled = self.choose.chance(_TILED)
        for _ in range(self.choose.integer(0, 1 if tiled else 3)):
            yield from self._any(self.names)
        nest = self.look()
        chosen = self._block(nest) if tiled and nest.blocks else None
        for block in nest.blocks:
            binder = Binder(self.choose, self.look, block.label, self.gpu == "cuda")
            yield from binder.in_tiles() if block is chosen else binder.plainly()
