"""Reductions along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from generators import arithmetic, dtypes
from generators.bounds import Bounded, monotone
from generators.operator import Drawn, Need, Operator, Use, axes_of, declare
from generators.program import TensorType, require

if TYPE_CHECKING:
    from generators.builder import Builder, Value


def infer_reduced(x: TensorType, axis: tuple[int, ...] | None, keepdims: bool) -> TensorType:
    require(axis != (), "the list of axes is empty")
    axes = axes_of(axis, x.rank)
    kept = (1 if i in axes else dim for i, dim in enumerate(x.shape) if keepdims or i not in axes)
    return TensorType(tuple(kept), x.dtype)


def draw_axes(g: Builder, x: Value) -> Drawn:
    return [x], {"axis": g.axes(x.rank) if x.rank and g.chance(0.85) else None}


def _reduction(name: str, meaning: Callable[..., Bounded], need: Need, **more: Any) -> None:
    relay = f"relay.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}})"
    attrs = {"axis": None, "keepdims": False}
    declare(Operator(name, infer_reduced, meaning, need, draw_axes, attrs, relay=relay, **more))


_ORDERED = Need(dtypes.NUMBERS, nonempty=True)

_reduction("sum", arithmetic.total, Need(dtypes.NUMBERS), weight=2)
_reduction("max", arithmetic.largest, _ORDERED, kin="min/max")
_reduction(
    "min",
    lambda x, axis, keepdims: monotone(lambda a: np.min(a, axis, keepdims=keepdims), x),
    _ORDERED,
    kin="min/max",
)


def _draw_arg(g: Builder, x: Value) -> Drawn:
    axis = g.axis(x.rank) if x.rank and g.chance(0.8) else None
    return [x], {"axis": axis, "dtype": "int32" if g.ir == "relay" else "int64"}


def _infer_arg(x: TensorType, axis: int | None, keepdims: bool, dtype: str) -> TensorType:
    return TensorType(infer_reduced(x, None if axis is None else (axis,), keepdims).shape, dtype)


def _arg_extreme(name: str, find: Callable[..., Any]) -> None:
    def meaning(x: Bounded, axis: int | None, keepdims: bool, dtype: str) -> Bounded:
        """The first of exact ties, as in NumPy and ONNX."""
        flat = axis is None
        value, radius = (a.ravel() if flat else a for a in (x.value, x.radius))
        along = 0 if axis is None else axis
        index = find(value, axis=along, keepdims=True)
        best = np.take_along_axis(value, index, along).astype(np.float64)
        slack = radius + np.take_along_axis(radius, index, along)
        rivals = (slack != 0) & ~(np.abs(value - best) > slack)
        np.put_along_axis(rivals, index, False, along)
        unsure = (rivals | x.unordered.reshape(value.shape)).any(along, keepdims=True)
        shape = _infer_arg(TensorType(x.shape, x.dtype), axis, keepdims, dtype).shape
        return Bounded.of(index.reshape(shape), dtype).unknown_where(unsure.reshape(shape))

    def relay(use: Use) -> str | None:
        template = f"relay.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}})"
        return use.format(template) if use.attrs["dtype"] == "int32" else None

    # The index type is int64 in Relax and int32 in Relay.
    attrs = {"axis": None, "keepdims": False, "dtype": "int64"}
    choices = {"dtype": dtypes.INDICES}
    declare(
        Operator(
            name,
            _infer_arg,
            meaning,
            _ORDERED,
            _draw_arg,
            attrs,
            choices,
            relay=relay,
            kin="argmin/argmax",
        )
    )


_arg_extreme("argmin", np.argmin)
_arg_extreme("argmax", np.argmax)
