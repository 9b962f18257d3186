"""The interpreter's memory: every access is checked, and can be recorded to find races."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from generators.core.tensors import MAX_ELEMENTS
from generators.kernel.ir import Buffer
from generators.kernel.scalars import OutOfBounds, Undefined, Unjudgeable

# The memory, the place of a byte in it, and whether it is written.
Access: TypeAlias = "tuple[Memory, int, bool]"


@cache
def width_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


class Memory:
    """One allocation. It has cells for each dtype that it is seen as, None until written."""

    def __init__(self, size: int) -> None:
        if not 0 <= size <= 8 * MAX_ELEMENTS:
            raise Unjudgeable(f"a buffer has {size} bytes")
        self.size = size
        self.planes: dict[str, list[Any]] = {}

    def cells(self, dtype: str) -> list[Any]:
        if dtype not in self.planes:
            self.planes[dtype] = [None] * (self.size // width_of(dtype))
        return self.planes[dtype]

    def overwrite(self, dtype: str, at: int) -> None:
        """What other dtypes held in the bytes of this cell is gone."""
        start, end = at * width_of(dtype), (at + 1) * width_of(dtype)
        for other, cells in self.planes.items():
            if other != dtype:
                width = width_of(other)
                for place in range(start // width, min(-(-end // width), len(cells))):
                    cells[place] = None


@dataclass(slots=True)
class Window:
    """A buffer, once its sizes are known. Strides and offset count cells."""

    buffer: Buffer
    memory: Memory
    cells: list[Any]
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int

    def place(self, indices: Sequence[int], strict: bool) -> int:
        """Unless `strict`, an index may leave its dim while the access stays in the memory."""
        if not len(indices) == len(self.shape) == len(self.strides):
            raise Unjudgeable(f"{self.buffer.name} is used with several ranks")
        at = self.offset
        for index, size, stride in zip(indices, self.shape, self.strides, strict=True):
            if strict and not 0 <= index < size:
                at = -1
                break
            at += index * stride
        if not 0 <= at <= len(self.cells) - self.buffer.lanes:
            if any(index != index for index in indices):
                raise Unjudgeable("rounding may decide an index")
            access = f"{self.buffer.name}{list(indices)}"
            raise OutOfBounds(f"{access} is outside the shape {list(self.shape)}")
        return at


def window(
    buffer: Buffer, memory: Memory | None, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Window:
    """On new memory, if none is given. Strides and offset count elements."""
    if not all(size >= 0 for size in shape) or any(x != x for x in (*strides, offset)):
        raise Undefined(f"{buffer.name} has the shape {list(shape)}")
    size = shape[0] * strides[0] if strides else math.prod(shape)
    strides = strides or [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    lanes = buffer.lanes
    memory = memory or Memory(size * lanes * width_of(buffer.dtype))
    cells = memory.cells(buffer.dtype)
    return Window(buffer, memory, cells, shape, [x * lanes for x in strides], offset * lanes)


class Dependence(Undefined):
    """One round writes what another touches."""


class Independence:
    """Rounds of a loop, or instances of a block, that TVM may run in any order."""

    def __init__(self, what: str) -> None:
        self._what = what
        # The round that touched each place, or None if several have; and those that were written.
        self._owners: dict[tuple[Memory, int], Hashable] = {}
        self._written: set[tuple[Memory, int]] = set()

    def add(self, round_: Hashable, accesses: Sequence[Access]) -> None:
        owners, written = self._owners, self._written
        for memory, at, writes in accesses:
            if writes:
                written.add((memory, at))
            if owners.setdefault(key := (memory, at), round_) != round_:
                if key in written:
                    raise Dependence(f"the rounds of {self._what} depend on each other")
                owners[key] = None
