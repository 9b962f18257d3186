"""Smaller schedules, and the same schedule addressed to a smaller program."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from generators.kernel.schedules.primitives import DYNAMIC_SHARED, TE, Args, Move

_NUMBERED = re.compile(r"(?<=[a-z])\d+")
_SPECIAL = ("local", DYNAMIC_SHARED)


def size_of_args(args: Args) -> int:
    """Every candidate of `plainer` is less by this measure."""

    def size(value: Any) -> int:
        if isinstance(value, tuple):
            return sum(1 + size(item) for item in value)
        return int(value in _SPECIAL) if isinstance(value, str | None) else 1 + value

    return sum(map(size, args.values()))


def _renamed(moves: Sequence[Move], keys: Sequence[str], new: Callable[[str], str]) -> list[Move]:
    def change(value: Any) -> Any:
        return tuple(dict.fromkeys(map(new, value))) if isinstance(value, tuple) else new(value)

    return [
        (name, {key: change(value) if key in keys else value for key, value in args.items()})
        for name, args in moves
    ]


def _with_loops(moves: Sequence[Move], pattern: str, new: str) -> list[Move]:
    whole = rf"(?<![a-z\d]){pattern}(?![a-z\d])"
    return _renamed(moves, ("loop", "loops"), lambda name: re.sub(whole, new, name))


def _without(moves: Sequence[Move], at: int) -> Iterator[list[Move]]:
    """Drop a step, and address what it had made by what that was made of."""
    (name, args), before, after = moves[at], moves[:at], moves[at + 1 :]
    if name.removeprefix(TE) == "split":
        loop = args["loop"].rstrip("'")
        yield [*before, *_with_loops(after, rf"{re.escape(loop)}_\d", loop)]
    elif name.removeprefix(TE) == "fuse":
        loops = [loop.rstrip("'") for loop in args["loops"]]
        for loop in loops:
            yield [*before, *_with_loops(after, re.escape("_".join([*loops, "fused"])), loop)]
    else:
        made = re.escape(f"{args['block']}.{name.removeprefix(TE)}") + "'*"
        yield [*before, *_renamed(after, ("block", "at"), lambda x: re.sub(made, args["block"], x))]


def _plainer_values(key: str, value: Any) -> Iterator[Any]:
    if key == "scope":
        yield "global"
    elif key == "memory":
        yield "shared"
    elif key == "pad_value":
        yield None
    elif isinstance(value, bool):
        yield False
    elif isinstance(value, int):
        yield from (other for other in (0, 1, 2, 3, 4) if other or key != "factor")
    elif isinstance(value, tuple):
        for at, item in enumerate(value):
            if len(value) > 2 and item is not None:
                yield value[:at] + value[at + 1 :]
            for other in (2, 3, 4) if isinstance(item, int) else ():
                yield (*value[:at], other, *value[at + 1 :])


def plainer(moves: Sequence[Move]) -> Iterator[list[Move]]:
    if moves[0][0].startswith(TE):
        yield [("te.create_schedule", {"block": moves[0][1]["block"]})]
    for at in reversed(range(len(moves))):
        yield from _without(moves, at)
    for at, (name, args) in enumerate(moves):
        for key, value in args.items():
            for other in _plainer_values(key, value):
                yield [*moves[:at], (name, {**args, key: other}), *moves[at + 1 :]]


def without_axis(moves: Sequence[Move], axis: int) -> list[Move]:
    """For a program that has lost an axis: loops are numbered by theirs, as in `ax2` and `k1`."""

    def lower(match: re.Match[str]) -> str:
        return str(int(match[0]) - (int(match[0]) > axis))

    return _renamed(moves, ("loop", "loops"), lambda name: _NUMBERED.sub(lower, name))


def without_namesake(moves: Sequence[Move]) -> list[Move]:
    """For a program that has lost the first of two blocks with one name."""
    return _renamed(moves, ("block", "at"), lambda label: re.sub(r"^(\w+)'", r"\1", label))
