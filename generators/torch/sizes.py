"""Whole numbers that a module works out from a tensor's shape, as in `x[: y.shape[1] - 1]`.

Such a number is stored as text, such as "size1-1". It has the value that the rule drew, so the call
stays valid; but where the dim is dynamic, the importer is given an expression.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from generators.core.choices import Chooser
from generators.core.tensors import Shape, require
from generators.model import edits
from generators.model.program import Model, Node
from generators.torch.rule import SIZED

# The arguments for which PyTorch's schemas take a symbolic number.
_LISTS = ("size", "shape", "sizes", "repeats", "pad", "shifts", "split_sizes", "output_size")
_NUMBERS = ("start", "end", "length", "index", "k", "diagonal", "split_size", "n", "m", "steps")
_SCALARS = ("other", "value", "fill_value", "s", "min", "max", "num_classes", "window_length")
_LARGEST = 64
# One that is only a size, and says so with no "+0", belongs to its rule.
_SIZE = re.compile(r"size([0-7])(?:(\+|-|\*|//|%)([0-9]{1,2}))?")


def _takes(name: str, value: Any) -> bool:
    # In a list of sizes, -1 is no number but a sign.
    least = 0 if name in _LISTS else -_LARGEST
    is_small = type(value) is int and least <= value <= _LARGEST
    return is_small and name in (*_LISTS, *_NUMBERS, *_SCALARS)


def _items(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def open_arguments(attrs: dict[str, Any]) -> list[str]:
    """Those that hold a number which could be computed."""
    return [name for name, value in attrs.items() if any(_takes(name, x) for x in _items(value))]


def computed(c: Chooser, name: str, value: Any, axis: int, size: int) -> Any:
    """The argument, with one of its numbers in terms of a dim of this size."""
    items = list(_items(value))
    at = c.choice([at for at, item in enumerate(items) if _takes(name, item)])
    number = items[at]
    ways = [f"{number - size:+d}"]
    ways += [f"*{number // size}"] * (number > size and number % size == 0)
    ways += [f"//{by}" for by in (2, 3) if size // by == number > 0]
    ways += [f"%{by}" for by in (3,) if size % by == number]
    items[at] = f"size{axis}{c.choice(ways)}"
    return tuple(items) if isinstance(value, tuple) else items[0]


def source(value: Any, operand: str) -> str | None:
    """None if it is no size."""
    if not (isinstance(value, str) and operand and (size := _SIZE.fullmatch(value))):
        return None
    axis, operator, number = size.groups()
    is_bare = operator in (None, "+") and not int(number or 0)
    return f"{operand}.shape[{axis}]" + ("" if is_bare else f" {operator} {int(number)}")


def reads_a_size(value: Any) -> bool:
    return any(isinstance(item, str) and _SIZE.fullmatch(item) for item in _items(value))


def _computation(value: Any) -> re.Match[str] | None:
    size = _SIZE.fullmatch(value) if isinstance(value, str) else None
    return size if size and size[2] else None


def computed_arguments(node: Node) -> list[str]:
    return [name for name, value in node.attrs.items() if any(map(_computation, _items(value)))]


def read_operand(node: Node) -> int:
    """The place of the one whose sizes it reads."""
    return node.slots.index(SIZED) if SIZED in node.slots else 0


def _number(value: Any, shape: Shape) -> Any:
    if isinstance(value, tuple):
        return tuple(_number(item, shape) for item in value)
    if not (size := _computation(value)):
        return value
    axis, by = int(size[1]), int(size[3])
    require(axis < len(shape) and (by or size[2] in "+-*"), "a size cannot be worked out")
    dim = shape[axis]
    results = {"+": dim + by, "-": dim - by, "*": dim * by}
    return results[size[2]] if size[2] in results else divmod(dim, by)[size[2] == "%"]


def with_plain_numbers(model: Model) -> Iterator[Model]:
    """For each call that computes a number, the model in which it is written out."""
    for at, node in enumerate(model.nodes):
        if node.args and (computed_arguments(node) or SIZED in node.slots):
            shape = model.types[node.args[read_operand(node)]].shape
            plain = replace(node, attrs={k: _number(v, shape) for k, v in node.attrs.items()})
            if SIZED in node.slots:
                plain = edits.without_operand(plain, read_operand(node))
            yield edits.with_node(model, at, plain)
