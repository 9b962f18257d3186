"""Reductions along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes, membership
from generators.core.answers import Options
from generators.core.arithmetic import Axes
from generators.core.bounds import Bounded, monotone, moved
from generators.core.tensors import Array, Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import Drawn, Need, Operator, Use, Value, axes_of, declare
from generators.graph.operators.elementwise import mostly


def infer_reduced(x: TensorType, axis: tuple[int, ...] | None, keepdims: bool) -> TensorType:
    require(axis != (), "the list of axes is empty")
    axes = axes_of(axis, x.rank)
    kept = (1 if i in axes else dim for i, dim in enumerate(x.shape) if keepdims or i not in axes)
    return TensorType(tuple(kept), x.dtype)


def draw_axes(g: Builder, x: Value) -> Drawn:
    return [x], {"axis": g.axes(x.rank) if x.rank and g.chance(0.85) else None}


def no_scalar_in_relay(g: Builder, x: Value, need: Need) -> Value:
    """`x`, unless it has rank 0 in Relay, where several operators refuse that."""
    return x if x.rank or g.ir != "relay" else g.pick(replace(need, min_rank=1))


def _relay_template(name: str) -> str:
    return f"relay.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}})"


def _reduction(name: str, meaning: Callable[..., Any], need: Need, **more: Any) -> None:
    usual = {
        "infer": infer_reduced,
        "draw": draw_axes,
        "attrs": {"axis": None, "keepdims": False},
        "relay": _relay_template(name),
    }
    declare(Operator(name, meaning=meaning, first=need, **{**usual, **more}))


def tamed_factors(g: Builder, x: Value, count: int) -> Value:
    """Something like `x`, of which `count` elements can be multiplied without overflow."""
    if dtypes.is_float(x.dtype):
        bits = float(dtypes.finfo(x.dtype).maxexp - 1)
    else:
        bits = float(np.iinfo(x.dtype).bits - 2)
    if bits >= 4 * count:
        return x
    most = min(2 ** (bits / count), 4.0)
    if dtypes.is_float(x.dtype):
        step = 2.0 ** math.floor(math.log2(most - 1))
        return g.guarded(x, Domain(1 - step / 2, 1 + step) if step < 1 else Domain(-2, 2))
    return g.guarded(x, Domain(-int(most), int(most), nonzero=g.chance(0.5)))


def _draw_prod(g: Builder, x: Value) -> Drawn:
    _, attrs = draw_axes(g, x)
    count = math.prod(x.shape[axis] for axis in axes_of(attrs["axis"], x.rank))
    return [tamed_factors(g, x, count)], attrs


def _prod(x: Bounded, axis: Axes, keepdims: bool) -> Bounded:
    count = arithmetic.count_along(x, axis)
    return arithmetic.product(lambda a: np.prod(a, axis, keepdims=keepdims), x, count)


def _mean(x: Bounded, axis: Axes, keepdims: bool) -> Bounded:
    if dtypes.is_float(x.dtype):
        return arithmetic.mean(x, axis, keepdims)
    # Which way a mean of integers is rounded is not documented.
    total, count = arithmetic.total(x, axis, keepdims), arithmetic.count_along(x, axis)
    wide = total.value.astype("uint64" if x.dtype in dtypes.UNSIGNED else "int64")
    floor = np.asarray(wide // count).astype(x.dtype)
    result = Bounded(floor, total.radius, x.dtype)
    return membership.between(result, (wide % count != 0) & ~total.unknown, floor, floor + 1)


def _std(x: Bounded, axis: Axes, keepdims: bool) -> Bounded:
    # A sum of squares is never negative, however it is rounded.
    variance = arithmetic.variance(x, axis, keepdims)
    return arithmetic.elementary(lambda a: np.sqrt(np.maximum(a, 0)), variance)


def _dispersion(name: str, meaning: Callable[..., Bounded], **more: Any) -> None:
    def draw(g: Builder, x: Value) -> Drawn:
        return draw_axes(g, no_scalar_in_relay(g, x, _SAMPLE))

    def relay(use: Use) -> str | None:
        return use.format(_relay_template(name)) if use.types[0].rank else None

    _reduction(
        name, meaning, _SAMPLE, draw=draw, relay=relay, family="variance/std", weight=0.6, **more
    )


def _extreme(name: str, pick: Callable[..., Any], of_booleans: str) -> None:
    def meaning(x: Bounded, axis: tuple[int, ...] | None, keepdims: bool) -> Bounded:
        result = monotone(lambda a: pick(a, axis, keepdims=keepdims), x)
        if not result.unknown.any():
            return result
        kept = infer_reduced(TensorType(x.shape, x.dtype), axis, keepdims=True).shape
        targets = np.broadcast_to(membership.places_of(result).reshape(kept), x.shape).ravel()
        places = np.flatnonzero(result.unknown.ravel()[targets])
        return membership.folded(pick, result, (targets[places], x, places))

    def draw(g: Builder, x: Value) -> Drawn:
        return draw_axes(g, x if g.ir == "relay" else mostly(g, x, _ORDERED, rate=0.2))

    def relay(use: Use) -> str:
        function = of_booleans if use.types[0].dtype == "bool" else name
        return use.format(_relay_template(function))

    _reduction(name, meaning, Need(nonempty=True), draw=draw, relay=relay, family="min/max")


_ORDERED = Need(dtypes.NUMBERS, nonempty=True)
_SAMPLE = Need(dtypes.FLOATS, nonempty=True)

_reduction("sum", arithmetic.total, Need(dtypes.NUMBERS), weight=2)
_reduction("prod", _prod, Need(dtypes.NUMBERS), draw=_draw_prod)
_reduction("mean", _mean, _ORDERED, draw=lambda g, x: draw_axes(g, mostly(g, x, _SAMPLE, rate=0.1)))
_dispersion("variance", arithmetic.variance, aliases=("var",))
_dispersion("std", _std)
_extreme("max", np.max, "any")
_extreme("min", np.min, "all")


def _draw_arg(g: Builder, x: Value) -> Drawn:
    x = no_scalar_in_relay(g, x, _ORDERED)
    axis = g.axis(x.rank) if x.rank and g.chance(0.8) else None
    return [x], {"axis": axis, "dtype": "int32" if g.ir == "relay" else "int64"}


def _infer_arg(x: TensorType, axis: int | None, keepdims: bool, dtype: str) -> TensorType:
    return TensorType(infer_reduced(x, None if axis is None else (axis,), keepdims).shape, dtype)


def _rows(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def _arg_extreme(name: str, find: Callable[..., Any]) -> None:
    def meaning(x: Bounded, axis: int | None, keepdims: bool, dtype: str) -> Bounded:
        """The first of exact ties, as TOPI documents. Of near ties any, and beside a NaN any."""
        rows = moved(lambda a: a.reshape(1, -1) if axis is None else _rows(a, axis), x)
        index = find(rows.value, axis=1, keepdims=True)
        best = np.take_along_axis(rows.value, index, 1).astype(np.float64)
        slack = rows.radius + np.take_along_axis(rows.radius, index, 1)
        rivals = (slack != 0) & ~(np.abs(rows.value - best) > slack)
        np.put_along_axis(rivals, index, False, 1)
        shape = _infer_arg(TensorType(x.shape, x.dtype), axis, keepdims, dtype).shape
        result = Bounded.of(index.reshape(shape), dtype)
        lost = rows.unordered.any(1)
        close = rivals.any(1) & ~lost
        np.put_along_axis(rivals, index, True, 1)
        if rows.options and dtypes.is_float(x.dtype):
            low, high = membership.extremes(rows)
            if find is np.argmax:
                may_win = high >= low.max(1, keepdims=True)
            else:
                may_win = low <= high.min(1, keepdims=True)
            ordered = lost & ~np.isnan(low).any(1)
            rivals[ordered], close, lost = may_win[ordered], close | ordered, lost & ~ordered
        at, rival = np.nonzero(rivals & close[:, None])
        result = result.among(Options(at, rival.astype(dtype), rival.astype(dtype)))
        return membership.between(result, lost.reshape(shape), 0, rows.shape[1] - 1)

    def relay(use: Use) -> str | None:
        template = _relay_template(name)
        return use.format(template) if use.attrs["dtype"] == "int32" and use.types[0].rank else None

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
            family="argmin/argmax",
        )
    )


_arg_extreme("argmin", np.argmin)
_arg_extreme("argmax", np.argmax)
