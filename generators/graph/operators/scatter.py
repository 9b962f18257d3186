"""Operators that give a copy of a tensor with some of its elements updated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes, membership
from generators.core.bounds import Bounded, epsilon, indices, linear, monotone, moved, rounded
from generators.core.tensors import Array, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    axis_of,
    broadcast_shape,
    declare,
    same_dtype,
)
from generators.graph.operators import indexing
from generators.graph.operators.slicing import with_dim
from generators.graph.program import Attrs

_REDUCTIONS = ("update", "add", "mul", "max", "min")


def _product(parts: Bounded, combine: Any, counts: Array) -> Bounded:
    """The product of each element's `counts` factors, taken in any order."""
    dtype, sizes = parts.dtype, np.abs(parts.value.astype(np.float64))
    wild = parts.unknown | ~np.isfinite(sizes)
    widths = sizes + parts.radius
    # No product of some of the factors is larger than this.
    peak = combine(np.multiply, np.maximum(widths, 1.0))
    if dtypes.is_float(dtype):
        widest, slack = combine(np.multiply, widths), np.expm1(counts * epsilon(dtype))
        # What underflows on the way is lost, and the later factors scale the loss.
        underflow = rounded(0.0, 0.0, dtype).radius * counts * peak * (1 + slack)
        value = combine(np.multiply, parts.value)
        error = slack * widest + underflow
        result = rounded(value, np.maximum(widest - np.abs(value), 0.0), dtype, error=error)
        result = result.unknown_where(rounded(peak, slack * peak, dtype).unknown | np.isinf(peak))
    else:
        result = Bounded.of(combine(np.multiply, parts.value), dtype)
        result = result.undefined_where(peak > float(np.iinfo(dtype).max) * (1 - 2.0**-40))
    return result.unknown_where(combine(np.logical_or, wild))


def _average(parts: Bounded, combine: Any, counts: Array) -> Bounded:
    """Averaging in one update after another weighs them by their order, which is left open."""
    low, high = combine(np.minimum, parts.low), combine(np.maximum, parts.high)
    peak = np.maximum(np.abs(low), np.abs(high))
    step = rounded(peak, 0.0, parts.dtype).radius
    result = rounded((low + high) / 2, (high - low) / 2, parts.dtype, error=4 * counts * step)
    return result.unknown_where(rounded(2 * peak, result.radius, parts.dtype).unknown)


def _scattered(x: Bounded, positions: Sequence[Array], updates: Bounded, reduction: str) -> Bounded:
    """`x` with `updates` reduced into `x[positions]`."""
    size = x.value.size
    targets = np.arange(size).reshape(x.shape)[tuple(positions)].ravel()
    hits = np.bincount(targets, minlength=size).reshape(x.shape)
    parts = moved(lambda a, b: np.concatenate([a.ravel(), b.ravel()]), x, updates)

    def combine(function: np.ufunc | None, array: Array) -> Array:
        combined = array[:size].copy()
        if function is None:
            combined[targets] = array[size:]
        else:
            function.at(combined, targets, array[size:])
        return combined.reshape(x.shape)

    def any_part(result: Bounded, mask: Array, first: int) -> Bounded:
        """Where `mask` holds, any of the parts from `first` on that go to the element."""
        if not mask.any():
            return result
        goes_to = np.concatenate([np.arange(size), targets])
        places = first + np.flatnonzero(mask.ravel()[goes_to[first:]])
        return membership.one_of(result, (goes_to[places], parts, places))

    if reduction == "add":
        result = linear(lambda a: combine(np.add, a), parts, terms=int(hits.max()) + 1)
    elif reduction == "mul":
        result = _product(parts, combine, hits + 1)
    elif reduction in ("max", "min"):
        pick = np.maximum if reduction == "max" else np.minimum
        result = monotone(lambda a: combine(pick, a), parts)
        result = any_part(result, result.unknown, first=0)
    elif reduction == "mean":
        result = arithmetic.divide(arithmetic.add(x, moved(lambda a: combine(None, a), parts)), 2)
        if (hits > 1).any():
            result = arithmetic.select(Bounded.of(hits > 1), _average(parts, combine, hits), result)
    else:
        # The order of updates to one element is left open.
        result = any_part(moved(lambda a: combine(None, a), parts), hits > 1, first=size)
    return arithmetic.select(Bounded.of(hits > 0), result, x)


def _draw_reduction(g: Builder, x: Value, options: Sequence[str]) -> str:
    return "update" if x.dtype == "bool" or g.chance(0.25) else g.choice(options)


def _check_updates(
    x: TensorType, updates: TensorType, shape: Sequence[int], reduction: str
) -> None:
    require(updates.shape == tuple(shape), "the updates do not match the indices")
    require(same_dtype(x, updates) != "bool" or reduction == "update", "booleans do not reduce")
    require(reduction != "mean" or dtypes.is_float(x.dtype), "a mean of integers is left open")


def _distinct(g: Builder, count: int, reduction: str) -> np.random.Generator | None:
    """Now and then, the means to draw constant indices with no repeats: one right answer."""
    wanted = reduction in ("update", "mean") and g.has("constants") and count <= 256
    return np.random.default_rng(g.seed()) if wanted and g.chance(0.6) else None


def _draw_scatter_elements(g: Builder, x: Value) -> Drawn:
    axis = g.axis(x.rank)
    reduction = _draw_reduction(g, x, _REDUCTIONS + ("mean",) * dtypes.is_float(x.dtype))
    shape, dim = list(indexing.draw_element_shape(g, x, axis, g.chance(0.25))), x.shape[axis]
    if reduction in ("update", "mean"):
        shape[axis] = min(shape[axis], dim)
    if rng := _distinct(g, math.prod(shape), reduction):
        keys = rng.random(with_dim(TensorType(tuple(shape), x.dtype), axis, dim).shape)
        order = np.take(np.argsort(keys, axis), range(shape[axis]), axis)
        at = g.constant(order, g.dtype(dtypes.INDICES))
    else:
        at = indexing.draw_indices(g, shape, dim, indexing.index_dtype(g), from_back=True)
    return [x, at, g.operand(shape, x.dtype)], {"axis": axis, "reduction": reduction}


def _infer_scatter_elements(
    x: TensorType, at: TensorType, updates: TensorType, axis: int, reduction: str
) -> TensorType:
    indexing.require_indices(at)
    indexing.check_elements(x, at, axis)
    _check_updates(x, updates, at.shape, reduction)
    return x


def _scatter_elements(
    x: Bounded, at: Bounded, updates: Bounded, axis: int, reduction: str
) -> Bounded:
    positions = indexing.element_positions(indices(at, -x.shape[axis], x.shape[axis]), axis)
    return _scattered(x, positions, updates, reduction)


declare(
    Operator(
        "scatter_elements",
        _infer_scatter_elements,
        _scatter_elements,
        indexing.INDEXED,
        _draw_scatter_elements,
        attrs={"axis": 0, "reduction": "update"},
        choices={"reduction": (*_REDUCTIONS, "mean")},
        relay="relay.scatter_elements({args}, {axis}, {reduction})",
        aliases=("scatter",),
    )
)


def _draw_scatter_nd(g: Builder, x: Value) -> Drawn:
    count, reduction = g.integer(1, x.rank), _draw_reduction(g, x, _REDUCTIONS)
    dims, rest = x.shape[:count], x.shape[count:]
    places = math.prod(dims)
    shape = g.shape(g.choice((1, 1, 1, 2, 0)), places if reduction == "update" else g.room(*rest))
    if rng := _distinct(g, math.prod(shape), reduction):
        chosen = np.unravel_index(rng.permutation(places)[: math.prod(shape)], dims)
        at = g.constant(np.stack(chosen, -1).reshape(*shape, count), g.dtype(dtypes.INDICES))
    else:
        at = indexing.draw_coordinates(g, shape, dims, indexing.index_dtype(g))
    return [x, at, g.operand(shape + rest, x.dtype)], {"reduction": reduction}


def _infer_scatter_nd(
    x: TensorType, at: TensorType, updates: TensorType, reduction: str
) -> TensorType:
    indexing.require_indices(at)
    require(at.rank and 1 <= at.shape[-1] <= x.rank, "a position has too few or too many parts")
    _check_updates(x, updates, at.shape[:-1] + x.shape[at.shape[-1] :], reduction)
    return x


def _scatter_nd(x: Bounded, at: Bounded, updates: Bounded, reduction: str) -> Bounded:
    parts = indices(at, 0, np.array(x.shape[: at.shape[-1]]))
    return _scattered(x, list(np.moveaxis(parts, -1, 0)), updates, reduction)


declare(
    Operator(
        "scatter_nd",
        _infer_scatter_nd,
        _scatter_nd,
        indexing.INDEXED,
        _draw_scatter_nd,
        attrs={"reduction": "update"},
        choices={"reduction": _REDUCTIONS},
        relay=lambda use: use.format(
            f"relay.scatter_nd({{0}}, {indexing.relay_coordinates(use)}, {{2}}, {{reduction}})"
        ),
        weight=0.7,
    )
)


def _draw_index_put(g: Builder, x: Value) -> Drawn:
    accumulate = x.dtype != "bool" and g.chance(0.5)
    shape = g.shape(g.choice((1, 1, 2)), None if accumulate else x.size)
    operands = indexing.draw_index_tensors(g, shape, x.shape, min_rank=1)
    return [x, *operands, g.operand(shape, x.dtype)], {"accumulate": accumulate}


def _infer_index_put(x: TensorType, *operands: TensorType, accumulate: bool) -> TensorType:
    *at, values = operands
    require(len(at) == x.rank and all(one.rank for one in at), "each dim needs its own indices")
    indexing.require_indices(*at, allowed=dtypes.SIGNED)
    _check_updates(x, values, broadcast_shape(*at), "add" if accumulate else "update")
    return x


def _index_put(x: Bounded, *operands: Bounded, accumulate: bool) -> Bounded:
    positions = indexing.index_positions(x, operands[:-1])
    return _scattered(x, positions, operands[-1], "add" if accumulate else "update")


def _relax_index_put(use: Use) -> str:
    x, *at, values = use.args
    return use.format(f"R.index_put({x}, [{', '.join(at)}], {values}, accumulate={{accumulate}})")


declare(
    Operator(
        "index_put",
        _infer_index_put,
        _index_put,
        indexing.INDEXED,
        _draw_index_put,
        attrs={"accumulate": False},
        relax=_relax_index_put,
        packs=(1, -1),
        weight=0.6,
    )
)


def _draw_slice_scatter(g: Builder, x: Value) -> Drawn:
    axis, step = g.axis(x.rank), g.choice((1, 1, 2, 3))
    dim = x.shape[axis]
    start = g.integer(0, dim - 1) if g.chance(0.6) else 0
    end = g.integer(start + (not g.has("empty")), dim) if g.chance(0.6) else dim
    source = g.operand(with_dim(x, axis, len(range(start, end, step))).shape, x.dtype)
    return [x, source], {"start": start, "end": end, "step": step, "axis": axis}


def _infer_slice_scatter(
    x: TensorType, source: TensorType, start: int, end: int, step: int, axis: int
) -> TensorType:
    require(all(type(n) is int for n in (start, end, step)), "a bound is no integer")
    require(0 <= start <= end <= x.shape[axis_of(axis, x.rank)], "a bound is out of range")
    require(1 <= step < 2**31, "the step is out of range")
    require(source == with_dim(x, axis, len(range(start, end, step))), "the source does not fit")
    return x


def _slice_scatter(
    x: Bounded, source: Bounded, start: int, end: int, step: int, axis: int
) -> Bounded:
    def embed(array: Array, part: Array) -> Array:
        result = array.copy()
        np.swapaxes(result, 0, axis)[start:end:step] = np.swapaxes(part, 0, axis)
        return result

    return moved(embed, x, source)


def _refit_slice_scatter(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    source = operands[1]
    axis = attrs["axis"] if -source.rank <= attrs["axis"] < source.rank else 0
    return {"start": 0, "end": source.shape[axis] if source.rank else 0, "step": 1, "axis": axis}


def _relay_slice_scatter(use: Use) -> str:
    shape, axis = use.types[0].shape, use.attrs["axis"]
    begin, end, strides = [0] * len(shape), list(shape), [1] * len(shape)
    begin[axis], end[axis], strides[axis] = (use.attrs[name] for name in ("start", "end", "step"))
    return f"relay.strided_set({', '.join(use.args)}, {begin}, {end}, {strides})"


declare(
    Operator(
        "slice_scatter",
        _infer_slice_scatter,
        _slice_scatter,
        Need(min_rank=1, nonempty=True),
        _draw_slice_scatter,
        attrs={"start": 0, "end": 1, "step": 1, "axis": 0},
        relay=_relay_slice_scatter,
        symbolic=("start", "end"),
        aliases=("strided_set",),
        refit=_refit_slice_scatter,
        weight=0.6,
    )
)
