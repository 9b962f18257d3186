"""Comparisons, choices, and operators on truth values and bits."""

from __future__ import annotations

from functools import partial

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, integral
from generators.core.tensors import Array, Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    Drawn,
    Need,
    Operator,
    Value,
    broadcast_shape,
    declare,
    same_dtype,
    same_type,
)
from generators.graph.operators.elementwise import (
    declare_binary,
    draw_second,
    infer_broadcast,
    mostly,
)

_COMPARISONS = {
    "less": "lt",
    "greater": "gt",
    "equal": "eq",
    "not_equal": "ne",
    "less_equal": "le",
    "greater_equal": "ge",
}

for _name, _alias in _COMPARISONS.items():
    declare(
        Operator(
            _name,
            lambda x, y: TensorType(infer_broadcast(x, y).shape, "bool"),
            partial(arithmetic.compare, getattr(np, _name)),
            draw=lambda g, x: draw_second()(g, mostly(g, x, Need(dtypes.NUMBERS), rate=0.2)),
            relay=f"relay.{_name}({{0}}, {{1}})",
            aliases=(_alias,),
            weight=0.6,
        )
    )

for _kind, _need in (
    ("logical", Need(dtypes.BOOL)),
    ("bitwise", Need(dtypes.INTEGERS + dtypes.BOOL)),
):
    for _name in (f"{_kind}_and", f"{_kind}_or", f"{_kind}_xor"):
        declare_binary(_name, partial(integral, getattr(np, _name)), first=_need, weight=0.5)
    declare(
        Operator(
            f"{_kind}_not",
            same_type,
            partial(integral, np.invert),
            _need,
            relay=f"relay.{_kind}_not({{0}})",
            weight=0.5,
        )
    )


def _draw_shift(g: Builder, x: Value) -> Drawn:
    most = np.iinfo(x.dtype).bits - 1 if g.chance(0.25) else 3
    return [x, g.broadcastable(x.shape, x.dtype, Domain(0, most))], {}


def _too_wide(count: Bounded) -> Array:
    return np.asarray((count.value < 0) | (count.value >= np.iinfo(count.dtype).bits))


def _left_shift(x: Bounded, count: Bounded) -> Bounded:
    result = integral(np.left_shift, x, count)
    # An unsigned number just loses its high bits.
    overflows = np.right_shift(result.value, count.value) != x.value
    return result.undefined_where((overflows & (x.dtype in dtypes.SIGNED)) | _too_wide(count))


def _right_shift(x: Bounded, count: Bounded) -> Bounded:
    result = integral(np.right_shift, x, count)
    return result.undefined_where(np.broadcast_to(_too_wide(count), result.shape))


declare_binary("left_shift", _left_shift, first=Need(dtypes.INTEGERS), draw=_draw_shift, weight=0.6)
declare_binary(
    "right_shift", _right_shift, first=Need(dtypes.INTEGERS), draw=_draw_shift, weight=0.6
)


def _draw_where(g: Builder) -> Drawn:
    """The values come first, so that the choice continues a graph of any dtype."""
    x = g.pick(Need())
    y = g.broadcastable(x.shape, x.dtype)
    comparison = g.choice(list(_COMPARISONS))
    if x.dtype != "bool" and g.permits(comparison) and g.chance(0.4):
        condition = g.call(comparison, x, y)
    else:
        condition = g.broadcastable(broadcast_shape(x, y), "bool")
    return [condition, *g.sample((x, y), 2)], {}


def _infer_where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    require(condition.dtype == "bool", "the condition is not boolean")
    return TensorType(broadcast_shape(condition, x, y), same_dtype(x, y))


declare(
    Operator(
        "where",
        _infer_where,
        arithmetic.select,
        first=None,
        draw=_draw_where,
        relay="relay.where({args})",
        regroupable=False,
        aliases=("select",),
        weight=1.5,
    )
)
