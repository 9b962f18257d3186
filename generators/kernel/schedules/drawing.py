"""Draws the next step from the nest as it is now, so that TVM accepts most.

The conditions here are only likelihoods. Now and then a loop is taken regardless of them, since a
step that TVM should refuse and does not is the commonest schedule bug.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from generators.core.choices import Chooser
from generators.kernel.schedules.nest import Block, Loop, Nest
from generators.kernel.schedules.primitives import PRIMITIVES, REPLAY, TE, Move

T = TypeVar("T")
Drawn: TypeAlias = dict[str, Any]

# More copies of a block's code take LLVM seconds.
MAX_COPIES = 64
# Waking the threads is slow, and a parallel schedule is run many times.
MAX_LAUNCHES = 256
_MAX_LOOPS = 12
# A local buffer is on the stack, and to overflow that is no fault of TVM's.
_MAX_LOCAL = 1 << 14
_RECKLESS = 0.12
_FACTORS = (2, 2, 3, 3, 4, 4, 5, 7, 8, 16, 1)
_ATTEMPTS = 30
_REPLAYED = 0.25
_LINE_BUFFERED = 0.15


class _NothingSuits(Exception):
    """This primitive has no place in this block."""


def _looping(loops: Sequence[Loop]) -> Sequence[Loop]:
    """Each loop once, and those of more than one round three times, to pick from."""
    return [*loops, *(loop for loop in (*loops, *loops) if loop.length > 1)]


class _Site:
    """One block of a nest, and the ways to draw each primitive's arguments there."""

    def __init__(self, choose: Chooser, nest: Nest, block: Block, te: bool) -> None:
        self.choose, self.nest, self.block, self.te = choose, nest, block, te
        self.reckless = choose.chance(_RECKLESS)
        self.serial = [loop for loop in block.loops if loop.kind == "serial"]
        self.own = [loop for loop in self.serial if len(nest.under(loop)) == 1]

    def need(self, condition: object) -> None:
        if not condition:
            raise _NothingSuits

    def pick(self, options: Sequence[T]) -> T:
        self.need(options)
        return self.choose.choice(options)

    def independent(self) -> list[Loop]:
        """Loops whose rounds may run at once. `te` leaves that to no check, so any may be tried."""
        anything = self.reckless or (self.te and self.choose.chance(0.6))
        return [loop for loop in self.serial if anything or not loop.reduces]

    def factor(self, extent: int | None) -> int:
        divisors = [d for d in range(2, min(extent or 0, 65)) if (extent or 1) % d == 0]
        return self.choose.choice(divisors if divisors and self.choose.chance(0.5) else _FACTORS)

    def split(self) -> Drawn:
        self.need(self.serial and len(self.block.loops) < _MAX_LOOPS)
        loop = self.choose.weighted(self.serial, [min(x.length, 6) + 0.1 for x in self.serial])
        factors: list[int | None] = [self.factor(loop.extent)]
        if not self.te and self.choose.chance(0.2):
            factors.append(self.factor(None))
        factors.insert(self.choose.integer(0, len(factors)) if self.choose.chance(0.4) else 0, None)
        return {"loop": loop.name, "factors": tuple(factors)}

    def loop_partition(self) -> Drawn:
        loop = self.pick([loop for loop in self.own if (loop.extent or 0) > 2])
        return {"loop": loop.name, "factors": (self.choose.integer(1, loop.length - 1), None)}

    def fuse(self) -> Drawn:
        loops, count = self.block.loops, self.choose.choice((2, 2, 3))
        runs = [loops[at : at + count] for at in range(len(loops) - count + 1)]
        suitable = [
            run
            for run in runs
            if all(loop.kind == "serial" for loop in run)
            and self.nest.under(run[0]) == self.nest.under(run[-1])
            and (self.reckless or len({loop.reduces for loop in run}) == 1)
        ]
        return {"loops": tuple(loop.name for loop in self.pick(suitable))}

    def reorder(self) -> Drawn:
        enclosed = self.nest.under(self.pick(self.block.loops))
        chain = [loop.name for loop in self.block.loops if self.nest.under(loop) == enclosed]
        self.need(len(chain) > 1)
        order = self.choose.sample(chain, self.choose.integer(2, len(chain)))
        unchanged = order == [name for name in chain if name in order]
        return {"loops": tuple(order[::-1] if unchanged else order)}

    def any_loop(self) -> Drawn:
        return {"loop": self.pick(self.own).name}

    def parallel(self) -> Drawn:
        near = (b for loop in self.block.loops for b in self.nest.under(loop))
        self.need(all(loop.kind != "parallel" for block in near for loop in block.loops))
        loops = [loop for loop in self.independent() if self.block.starts(loop) <= MAX_LAUNCHES]
        self.need(loops)
        # Threads meet only in a long loop.
        return {"loop": self.choose.weighted(loops, [x.length + 1 for x in loops]).name}

    def _short(self, loops: Sequence[Loop]) -> Drawn:
        room = MAX_COPIES // max(1, self.nest.copies)
        short = [loop for loop in loops if loop.extent and loop.extent <= room]
        return {"loop": self.pick(short[-1:] if self.choose.chance(0.6) else short).name}

    def vectorize(self) -> Drawn:
        self.need(all(loop.kind != "vectorize" for loop in self.block.loops))
        return self._short([loop for loop in self.independent() if loop in self.own])

    def unroll(self) -> Drawn:
        return self._short(self.serial)

    def _attach(self, others: Sequence[str]) -> Drawn:
        self.need(len(others) == 1 or self.reckless)
        other = self.pick(self.nest.named(others))
        shared = {loop.key for loop in self.block.loops}
        loops = [x for x in other.loops if x.key not in shared and x.kind != "vectorize"]
        keep = self.choose.chance(0.5)
        return {"at": other.label, "loop": self.pick(_looping(loops)).name, "keep_unit_loops": keep}

    def compute_at(self) -> Drawn:
        self.need(not self.block.is_output)
        return self._attach(self.block.consumers)

    def reverse_compute_at(self) -> Drawn:
        return self._attach(self.block.producers[-1:])

    def compute_inline(self) -> Drawn:
        self.need(not (self.block.is_output or self.block.reduces))
        return {}

    def reverse_compute_inline(self) -> Drawn:
        producers = self.nest.named(self.block.producers)
        self.need(len(producers) == 1 and not self.block.reduces)
        self.need(self.reckless or not (producers[0].reduces or producers[0].consumers[1:]))
        return {}

    def scope(self) -> Drawn:
        local = self.block.work <= _MAX_LOCAL and self.choose.chance(0.5)
        return {"scope": "local" if local else "global"}

    def cache_read(self) -> Drawn:
        return {"index": self.pick(range(self.block.reads)), **self.scope()}

    def cache_write(self) -> Drawn:
        return self.scope()

    def reindex(self) -> Drawn:
        self.need(self.block.rank)
        if self.choose.chance(0.5):
            return {"side": "write", "index": 0}
        return {"side": "read", "index": self.pick(range(self.block.reads))}

    def rfactor(self) -> Drawn:
        self.need(self.block.reduces and len(self.own) == len(self.block.loops))
        loop = self.pick([loop for loop in self.own if loop.reduces])
        return {"loop": loop.name, "axis": self.choose.integer(0, self.block.rank)}

    def decompose_reduction(self) -> Drawn:
        loops = self.block.loops
        first = next((at for at, loop in enumerate(loops) if loop.reduces), -1)
        self.need(self.block.reduces)
        return {"loop": self.pick(loops if self.reckless else loops[: first + 1]).name}

    def _layout(self, rank: int) -> Drawn:
        turn = self.pick(range(rank))
        factor = self.factor(None) if not turn or self.choose.chance(0.5) else 1
        return {"turn": turn, "axis": self.pick(range(rank)), "factor": factor}

    def transform_layout(self) -> Drawn:
        self.need(not self.block.is_output)
        return {**self._layout(self.block.rank), "pad_value": self.choose.choice((None, 0, 1))}

    def transform_block_layout(self) -> Drawn:
        self.need(len(self.own) == len(self.block.loops) == self.block.iterators)
        drawn = self._layout(self.block.iterators)
        divides = self.block.loops[drawn["axis"]].length % drawn["factor"] == 0
        return drawn if divides or self.reckless else {**drawn, "factor": 1}

    def storage_align(self) -> Drawn:
        self.need(not self.block.is_output)
        axis = self.pick(range(self.block.rank - 1))
        loop = self.pick(self.block.loops).name
        return {"axis": axis, "loop": loop, "factor": self.factor(None)}

    def set_scope(self) -> Drawn:
        self.need(not self.block.is_output and self.block.work <= _MAX_LOCAL)
        return {"scope": "local"}

    def pad_einsum(self) -> Drawn:
        self.need(len(self.own) == len(self.block.loops) == self.block.iterators)
        self.need(self.block.reduces or self.reckless)
        return {"axis": self.pick(self.block.paddable), "factor": self.factor(None)}

    def decompose_padding(self) -> Drawn:
        self.need(self.block.selects)
        return self.any_loop()

    def rolling_buffer(self) -> Drawn:
        self.need(self.block.consumers and len(self.own) < len(self.serial))
        return {}

    def tensorize(self) -> Drawn:
        is_dot = self.block.form == "update" and self.block.paddable
        self.need(self.own and (is_dot or self.block.form == "copy"))
        self.need((loop := self.own[-1]).extent and (loop.reduces == bool(is_dot) or self.reckless))
        return {"loop": loop.name, "form": "dot" if is_dot else "copy"}

    def merge(self) -> Drawn:
        """Blocks that depend on each other may be merged only if TVM accepts that."""
        outer = self.pick(self.own[:1])
        others = (b for b in self.nest.blocks if b.loops and b.loops[0].key != outer.key)
        other = self.pick([b for b in others if b.loops[0].extent == outer.extent])
        return {"at": other.label, "loop": other.loops[0].name}

    def turn(self) -> Drawn:
        return {"turn": self.pick(range(self.block.iterators))}

    def reindex_cache_read(self) -> Drawn:
        return {**self.cache_read(), **self.turn()}

    def reindex_cache_write(self) -> Drawn:
        return {**self.scope(), **self.turn()}

    def cache_inplace(self) -> Drawn:
        self.need(self.block.form == "update")
        return self.scope()

    def cache_index(self) -> Drawn:
        return {"index": self.pick((0, 0, 2))}

    def fuse_reduction_epilogue(self) -> Drawn:
        self.need(self.block.reduces)
        sums = [other for other in self.nest.named(self.block.consumers) if other.form == "sum"]
        return {"at": self.pick(sums).label}

    def annotate(self) -> Drawn:
        return {**self.any_loop(), "factor": self.pick((4, 16, MAX_COPIES))}


# How each is drawn, and how often where it has a place.
_DRAWS: dict[str, tuple[Callable[[_Site], Drawn], float]] = {
    "split": (_Site.split, 5),
    "fuse": (_Site.fuse, 2),
    "reorder": (_Site.reorder, 3),
    "add_unit_loop": (_Site.any_loop, 0.2),
    "loop_partition": (_Site.loop_partition, 0.4),
    "parallel": (_Site.parallel, 2),
    "vectorize": (_Site.vectorize, 2),
    "unroll": (_Site.unroll, 0.7),
    "compute_at": (_Site.compute_at, 8),
    "reverse_compute_at": (_Site.reverse_compute_at, 8),
    "compute_inline": (_Site.compute_inline, 2),
    "reverse_compute_inline": (_Site.reverse_compute_inline, 2),
    "cache_read": (_Site.cache_read, 1.2),
    "cache_write": (_Site.cache_write, 2),
    "reindex": (_Site.reindex, 0.5),
    "rfactor": (_Site.rfactor, 3),
    "decompose_reduction": (_Site.decompose_reduction, 2),
    "transform_layout": (_Site.transform_layout, 2),
    "transform_block_layout": (_Site.transform_block_layout, 0.7),
    "storage_align": (_Site.storage_align, 0.6),
    "set_scope": (_Site.set_scope, 0.3),
    "pad_einsum": (_Site.pad_einsum, 1.5),
    "decompose_padding": (_Site.decompose_padding, 4),
    "rolling_buffer": (_Site.rolling_buffer, 3),
    "blockize": (_Site.any_loop, 0.3),
    "tensorize": (_Site.tensorize, 2),
    "merge": (_Site.merge, 1),
    "reorder_block_iter_var": (_Site.turn, 0.3),
    "reindex_cache_read": (_Site.reindex_cache_read, 0.5),
    "reindex_cache_write": (_Site.reindex_cache_write, 0.5),
    "cache_inplace": (_Site.cache_inplace, 2),
    "cache_index": (_Site.cache_index, 0.5),
    "fuse_reduction_epilogue": (_Site.fuse_reduction_epilogue, 8),
    "annotate_buffer_access": (_Site.cache_read, 0.3),
    "annotate": (_Site.annotate, 0.3),
}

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

    def __init__(self, choose: Chooser, look: Callable[[], Nest], te: bool, gpu: bool) -> None:
        self.choose, self.look, self.te, self.gpu = choose, look, te, gpu
        self.prefix = TE if te else ""
        names = [
            name
            for name in (_BEFORE_BINDING if gpu else _DRAWS)
            if self.prefix + name in PRIMITIVES
        ]
        # With some primitives off, the rare ones meet each other.
        self.names = [n for n in names if n == "split" or choose.chance(0.7)]

    def moves(self) -> Iterator[Move]:
        if self.gpu:
            for _ in range(self.choose.integer(0, 3)):
                yield from self._any(self.names)
            yield from self._bindings()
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
            name = self.choose.weighted(names, [_DRAWS[name][1] for name in names])
            block = self.choose.choice(among) if among else self._block(nest)
            try:
                drawn = _DRAWS[name][0](_Site(self.choose, nest, block, self.te))
            except _NothingSuits:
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
        site = _Site(self.choose, nest, block, self.te)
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
        site = _Site(self.choose, self.look(), block, self.te)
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

    def _bindings(self) -> Iterator[Move]:
        """Bind each outermost nest to a grid of GPU threads."""
        for label in [block.label for block in self.look().blocks]:
            (block,) = self.look().named([label])
            if not block.loops:
                continue
            outer = block.loops[0]
            if outer.reduces:
                yield self._move("add_unit_loop", block, {"loop": outer.name})
            elif self.choose.chance(0.7):
                factors = (None, self.choose.choice((2, 3, 4, 8, 32)))
                yield self._move("split", block, {"loop": outer.name, "factors": factors})
            (block,) = self.look().named([label])
            first, *rest = block.loops
            yield self._move("bind", block, {"loop": first.name, "thread": "blockIdx.x"})
            # Threads along a reduction make TVM write a cross-thread reduction.
            loops = [x for x in rest if x.kind == "serial" and 0 < (x.extent or 0) <= 64]
            if loops:
                loop = self.choose.choice(loops) if self.choose.chance(0.5) else loops[0]
                yield self._move("bind", block, {"loop": loop.name, "thread": "threadIdx.x"})
