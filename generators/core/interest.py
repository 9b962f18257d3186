"""What a pass has been seen to look for, which says what programs to give it."""

from __future__ import annotations

from dataclasses import dataclass

# What a sketch may stand for, in place of an operator.
ANYTHING, CONSTANT, EITHER = "*", "constant", "either"


@dataclass(frozen=True, eq=False)
class Sketch:
    """A pattern of calls, with no shapes or attributes. One that occurs twice is one value."""

    kind: str = ANYTHING
    # For `EITHER`, the options.
    operands: tuple[Sketch, ...] = ()


@dataclass(frozen=True)
class Interest:
    sketches: tuple[Sketch, ...] = ()
    # The operators that its code names, in that order. Those named in one list are together.
    operators: tuple[tuple[str, ...], ...] = ()
    numbers: tuple[float, ...] = ()
    dtypes: tuple[str, ...] = ()
    # What it may only share a table with: the patterns and functions in the containers it names.
    remote: Interest | None = None
    # The programs that got furthest into its code, the best last; and where any has been there.
    near_misses: tuple[Sketch, ...] = ()
    visited: frozenset[int] = frozenset()
    has_fired: bool = False
    has_failed: bool = False
    # How many batches have been given to it.
    batches: int = 0

    def __bool__(self) -> bool:
        return bool(self.sketches or self.operators or self.remote)
