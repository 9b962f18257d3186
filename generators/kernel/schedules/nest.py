"""A kernel's loop nests at some point of a schedule, as plain data.

A step names a block by its label and a loop by its variable. Neither depends on the kernel's name,
on the names of the program's values, or on how many loops stand before it.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

# What a symbolic extent counts as, where a cost is estimated.
_UNKNOWN_EXTENT = 16


@dataclass(frozen=True)
class Loop:
    name: str
    # None if it is symbolic, or not inferred yet.
    extent: int | None
    reduces: bool = False
    # "serial", or what a primitive has made of it: "parallel", "vectorize", "unroll" or "bind".
    kind: str = "serial"
    # The same in every block that it encloses.
    key: int = 0

    @property
    def length(self) -> int:
        return _UNKNOWN_EXTENT if self.extent is None else self.extent


@dataclass(frozen=True)
class Block:
    """A block of TensorIR, or a stage of `te`."""

    label: str
    # From the outermost on.
    loops: tuple[Loop, ...]
    # How many buffers it reads, the rank of the one that it writes, and its number of iterators.
    reads: int
    rank: int
    iterators: int
    reduces: bool
    # It writes a parameter of the kernel.
    is_output: bool
    producers: tuple[str, ...]
    consumers: tuple[str, ...]
    # It chooses between values by a condition, as padding does.
    selects: bool = False
    # How often its whole nest runs. In `te`, `loops` leaves out those of the stage that it is in.
    runs: int = 1
    # The iterators along which it is an einsum, so that zeros add nothing.
    paddable: tuple[int, ...] = ()
    # What it stores: "copy" of an element, "sum" of two, a reduction's "update" with no init.
    form: str = ""
    # Where a window slides over what it reads: the places of that read and of the iterator.
    windows: tuple[tuple[int, int], ...] = ()

    @property
    def work(self) -> int:
        return self.runs * math.prod(loop.length for loop in self.loops)

    @property
    def interest(self) -> int:
        """How much a schedule can do here: little with loops of one round, most with both kinds."""
        kinds = {loop.reduces for loop in self.loops if loop.length > 1}
        return (1 + 2 * (False in kinds)) * (1 + 4 * (True in kinds))

    def starts(self, loop: Loop) -> int:
        """How often one of its loops is entered."""
        return self.runs * math.prod(x.length for x in self.loops[: self.loops.index(loop)])


@dataclass(frozen=True)
class Nest:
    # Those that a step can name.
    blocks: tuple[Block, ...]
    # Whether every block, named or not, runs on a GPU's threads.
    is_bound: bool = False

    def named(self, labels: Collection[str]) -> list[Block]:
        return [block for block in self.blocks if block.label in labels]

    def under(self, loop: Loop) -> list[Block]:
        return [b for b in self.blocks if any(other.key == loop.key for other in b.loops)]

    @property
    def work(self) -> int:
        return sum(block.work for block in self.blocks)

    @property
    def interest(self) -> int:
        return sum(block.interest for block in self.blocks)

    @property
    def launches(self) -> int:
        """How often the threads are woken."""
        return sum(b.starts(x) for b in self.blocks for x in b.loops if x.kind == "parallel")

    @property
    def copies(self) -> int:
        """How many times the largest block's code is repeated, by unrolling or in lanes."""
        return max(
            (
                math.prod(x.length for x in block.loops if x.kind in ("vectorize", "unroll"))
                for block in self.blocks
            ),
            default=1,
        )


def distinct(name: str, taken: Collection[str]) -> str:
    """`name`, with as many primes as set it apart."""
    while name in taken:
        name += "'"
    return name
