"""Source for the idioms that move a GPU kernel's data to faster memory.

Whether memory is visible where it is read is the writer's care, and TVM makes no check. So each
idiom is one step, which applies only where it is sound: the reducer cannot keep half of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from generators.core.source import literal
from oracles.backends.common import versions
from oracles.backends.tir.state import DoesNotApply, accessed

# TVM may keep a whole buffer where a tile would do, and a device has little such memory.
_MOST_ELEMENTS = 1 << 11
_MOST_LANES = 4


def _axis(loop: Any) -> str:
    return str(loop.thread_binding.thread_tag) if loop.thread_binding is not None else ""


def runs_on_threads(loop: Any) -> bool:
    """A virtual thread is only unrolled."""
    return _axis(loop).startswith(("blockIdx", "threadIdx"))


def _require_small(region: Any, padding: int = 0) -> None:
    shape = [int(getattr(dim, "value", 0)) for dim in versions.buffer_in(region).shape]
    if not (
        shape and all(shape) and math.prod(shape[:-1]) * (shape[-1] + padding) <= _MOST_ELEMENTS
    ):
        raise DoesNotApply("the buffer is no small, static tensor")


def row_offset(written: Any, factor: int) -> int:
    """For `storage_align`. Rows of shared memory start where a GPU's widest vector can."""
    if not versions.buffer_in(written).scope().startswith("shared"):
        return 1
    _require_small(written, factor)
    if factor % (2 * _MOST_LANES):
        raise DoesNotApply("the rows would not be aligned")
    return _MOST_LANES


@dataclass(frozen=True)
class BoundBlock:
    """A block whose outermost loop is the grid, so that all of its nest is one launch."""

    source: str
    block: Any
    loops: Sequence[Any]
    # Whether each loop is one of a reduction.
    reduces: Sequence[bool]

    def __post_init__(self) -> None:
        if not self.loops or _axis(self.loops[0]) != "blockIdx.x":
            raise DoesNotApply("the block is not bound to a grid")
        if not all(hasattr(loop.extent, "value") for loop in self.loops):
            raise DoesNotApply("a loop has no static extent")

    def cooperative_fetch(self, index: int, memory: str, loop: str, depth: int, lanes: int) -> str:
        """All threads of a block copy what it reads under a loop to shared memory."""
        _require_small(read := accessed(self.block.reads, index))
        if any(versions.buffer_in(read).same_as(versions.buffer_in(x)) for x in self.block.writes):
            raise DoesNotApply("the block writes what it reads")
        threads = {_axis(x): int(x.extent) for x in self.loops if "threadIdx" in _axis(x)}
        factors = [None, *threads.values(), *[lanes] * (lanes > 1)]
        lines = [
            f"copy = sch.cache_read({self.source}, {index}, {literal(memory)}, [{self.source}])",
            f"sch.compute_at(copy, {loop}, preserve_unit_loops=True)",
        ]
        if factors[1:]:
            fused = f"sch.fuse(*sch.get_loops(copy)[{depth + 1}:])"
            lines.append(f"parts = sch.split({fused}, {literal(factors)})")
        lines += [f"sch.bind(parts[{at}], {literal(axis)})" for at, axis in enumerate(threads, 1)]
        return "\n".join(lines + ["sch.vectorize(parts[-1])"] * (lanes > 1))

    def register_tile(self) -> str:
        """Each thread writes to memory of its own, and copies that out when it is done."""
        depth = max(at for at, loop in enumerate(self.loops) if _axis(loop))
        if any(self.reduces[: depth + 1]) or len(self.block.writes) != 1:
            raise DoesNotApply("no thread has a result to itself")
        _require_small(self.block.writes[0])
        return (
            f'copy = sch.cache_write({self.source}, 0, "local")\n'
            f"sch.reverse_compute_at(copy, sch.get_loops({self.source})[{depth}])"
        )

    def software_pipeline(self, loop: str, depth: int, ahead: int) -> str:
        """The fetches in a loop of the reduction run some rounds ahead of their use."""
        count = len(getattr(self.loops[depth].body, "seq", ()))
        if count < 2 or not self.reduces[depth] or any(map(_axis, self.loops[depth:])):
            raise DoesNotApply("the loop is no sum over fetched tiles")
        stages, order = [0] * (count - 1) + [ahead], list(range(count))
        return (
            f'sch.annotate({loop}, "software_pipeline_stage", {literal(stages)})\n'
            f'sch.annotate({loop}, "software_pipeline_order", {literal(order)})'
        )
