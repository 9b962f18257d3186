"""Functions that turn round or have a pole: the ends of an operand's range do not bound them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from generators.core.bounds import Bounded
from generators.core.dtypes import is_float
from generators.core.tensors import Array
from generators.model.program import Node


def _spans_a_wave(x: Bounded) -> Array:
    """Up to this radius, a sine moves at least as far at one of the ends as in between."""
    return np.asarray(x.radius > 1)


def _spans_zero(x: Bounded) -> Array:
    return np.asarray(np.abs(x.value) < x.radius)


def _spans_a_right_angle(x: Bounded) -> Array:
    return np.asarray(np.abs(np.cos(x.value)) < x.radius)


# By its plain name in either framework: the operand, and where its range is too wide.
_TURNING: dict[str, tuple[int, Callable[[Bounded], Array]]] = {
    "sin": (0, _spans_a_wave),
    "cos": (0, _spans_a_wave),
    "tan": (0, _spans_a_right_angle),
    **dict.fromkeys(("reciprocal", "pow"), (0, _spans_zero)),
    **dict.fromkeys(("div", "true_divide", "floor_divide"), (1, _spans_zero)),
    "addcdiv": (2, _spans_zero),
}


def _has_a_negative_exponent(node: Node, values: Mapping[str, Bounded]) -> bool:
    exponent = values[node.args[1]].low if node.args[1:] else node.attrs.get("exponent", 0)
    return bool(np.any(exponent < 0))


def with_wide_operands_unknown(node: Node, values: Mapping[str, Bounded]) -> Mapping[str, Bounded]:
    name = node.op.lower().removeprefix("aten.").partition(".")[0].rstrip("_")
    if name not in _TURNING or (name == "pow" and not _has_a_negative_exponent(node, values)):
        return values
    at, is_wide = _TURNING[name]
    if at >= len(node.args) or (x := values[node.args[at]]).exact or not is_float(x.dtype):
        return values
    return {**values, node.args[at]: x.unknown_where(is_wide(x))}
