"""Elementwise arithmetic, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from generators import arithmetic, dtypes
from generators.bounds import Bounded
from generators.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    broadcast_shape,
    declare,
    same_dtype,
    same_type,
)
from generators.program import Domain, TensorType, require

if TYPE_CHECKING:
    from generators.builder import Builder, Value


def infer_broadcast(x: TensorType, y: TensorType) -> TensorType:
    return TensorType(broadcast_shape(x, y), same_dtype(x, y))


def draw_second(domain: Domain | None = None) -> Callable[[Builder, Value], Drawn]:
    def draw(g: Builder, x: Value) -> Drawn:
        y = g.broadcastable(x.shape, x.dtype, domain)
        return ([y, x] if domain is None and g.chance(0.3) else [x, y]), {}

    return draw


def _binary(name: str, meaning: Callable[..., Bounded], **more: Any) -> None:
    usual = {
        "first": Need(dtypes.NUMBERS),
        "draw": draw_second(),
        "relay": f"relay.{name}({{0}}, {{1}})",
    }
    declare(Operator(name, infer_broadcast, meaning, **{**usual, **more}))


_binary("add", arithmetic.add, weight=5)
_binary("subtract", arithmetic.subtract, weight=3, aliases=("sub",))
_binary("multiply", arithmetic.multiply, weight=4, aliases=("mul",))
_binary(
    "divide", arithmetic.divide, draw=draw_second(Domain(-4, 4, nonzero=True)), aliases=("div",)
)
_binary("maximum", arithmetic.maximum)
_binary("minimum", arithmetic.minimum)

declare(
    Operator(
        "negative",
        same_type,
        arithmetic.negative,
        Need(dtypes.FLOATS + dtypes.SIGNED),
        relay="relay.negative({0})",
        aliases=("neg",),
        weight=2,
    )
)
declare(Operator("exp", same_type, arithmetic.exp, Need(dtypes.FLOATS), relay="relay.exp({0})"))
declare(
    Operator(
        "sign",
        same_type,
        lambda x: arithmetic.stepwise(np.sign, x).unknown_where(x.unordered),
        Need(dtypes.NUMBERS),
        relay="relay.sign({0})",
    )
)


def _draw_clip(g: Builder, x: Value) -> Drawn:
    low = g.integer(0 if x.dtype in dtypes.UNSIGNED else -4, 3)
    high = low + g.integer(0, 6)
    if dtypes.is_float(x.dtype):
        return [x], {"min": low / 2, "max": high / 2}
    return [x], {"min": low, "max": high}


def _infer_clip(x: TensorType, min: float, max: float) -> TensorType:
    require(type(min) in (int, float) and type(max) in (int, float), "a limit is no number")
    require(min <= max, "the limits are crossed")
    if not dtypes.is_float(x.dtype):
        require(type(min) is int and type(max) is int, "a limit is no integer")
        require(np.iinfo(x.dtype).min <= min and max <= np.iinfo(x.dtype).max, "a limit overflows")
    return x


declare(
    Operator(
        "clip",
        _infer_clip,
        lambda x, min, max: arithmetic.minimum(arithmetic.maximum(x, min), max),
        Need(dtypes.NUMBERS),
        _draw_clip,
        attrs={"min": REQUIRED, "max": REQUIRED},
        relay="relay.clip({0}, {min}, {max})",
    )
)


def _draw_astype(g: Builder, x: Value) -> Drawn:
    dtype = g.dtype()
    if dtype in dtypes.UNSIGNED and x.dtype not in dtypes.UNSIGNED:
        x = g.guarded(x, Domain(0, 100))
    return [x], {"dtype": dtype}


declare(
    Operator(
        "astype",
        lambda x, dtype: TensorType(x.shape, dtype),
        arithmetic.cast,
        draw=_draw_astype,
        attrs={"dtype": REQUIRED},
        choices={"dtype": dtypes.ALL},
        relay="relay.cast({0}, {dtype})",
        aliases=("cast",),
        weight=2,
    )
)
