"""Draws a primitive's arguments from the nest as it is now, so that TVM accepts most.

The conditions here are only likelihoods. Now and then a loop is taken regardless of them, since a
step that TVM should refuse and does not is the commonest schedule bug.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from generators.core.choices import Chooser
from generators.kernel.schedules.nest import Block, Loop, Nest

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


class NothingSuits(Exception):
    """This primitive has no place in this block."""


def _looping(loops: Sequence[Loop]) -> Sequence[Loop]:
    """Each loop once, and those of more than one round three times, to pick from."""
    return [*loops, *(loop for loop in (*loops, *loops) if loop.length > 1)]


class Site:
    """One block of a nest, and the ways to draw each primitive's arguments there."""

    def __init__(self, choose: Chooser, nest: Nest, block: Block, te: bool) -> None:
        self.choose, self.nest, self.block, self.te = choose, nest, block, te
        self.reckless = choose.chance(_RECKLESS)
        self.serial = [loop for loop in block.loops if loop.kind == "serial"]
        self.own = [loop for loop in self.serial if len(nest.under(loop)) == 1]

    def need(self, condition: object) -> None:
        if not condition:
            raise NothingSuits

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
        self.need(self.reckless or any(x.windows for x in self.nest.named(self.block.consumers)))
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
DRAWS: dict[str, tuple[Callable[[Site], Drawn], float]] = {
    "split": (Site.split, 5),
    "fuse": (Site.fuse, 2),
    "reorder": (Site.reorder, 3),
    "add_unit_loop": (Site.any_loop, 0.2),
    "loop_partition": (Site.loop_partition, 0.4),
    "parallel": (Site.parallel, 2),
    "vectorize": (Site.vectorize, 2),
    "unroll": (Site.unroll, 0.7),
    "compute_at": (Site.compute_at, 8),
    "reverse_compute_at": (Site.reverse_compute_at, 8),
    "compute_inline": (Site.compute_inline, 2),
    "reverse_compute_inline": (Site.reverse_compute_inline, 2),
    "cache_read": (Site.cache_read, 1.2),
    "cache_write": (Site.cache_write, 2),
    "reindex": (Site.reindex, 0.5),
    "rfactor": (Site.rfactor, 3),
    "decompose_reduction": (Site.decompose_reduction, 2),
    "transform_layout": (Site.transform_layout, 2),
    "transform_block_layout": (Site.transform_block_layout, 0.7),
    "storage_align": (Site.storage_align, 0.6),
    "set_scope": (Site.set_scope, 0.3),
    "pad_einsum": (Site.pad_einsum, 1.5),
    "decompose_padding": (Site.decompose_padding, 4),
    "rolling_buffer": (Site.rolling_buffer, 3),
    "blockize": (Site.any_loop, 0.3),
    "tensorize": (Site.tensorize, 2),
    "merge": (Site.merge, 1),
    "reorder_block_iter_var": (Site.turn, 0.3),
    "reindex_cache_read": (Site.reindex_cache_read, 0.5),
    "reindex_cache_write": (Site.reindex_cache_write, 0.5),
    "cache_inplace": (Site.cache_inplace, 2),
    "cache_index": (Site.cache_index, 0.5),
    "fuse_reduction_epilogue": (Site.fuse_reduction_epilogue, 8),
    "annotate_buffer_access": (Site.cache_read, 0.3),
    "annotate": (Site.annotate, 0.3),
}
