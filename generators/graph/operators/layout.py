"""Operators that rearrange elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from generators.core.bounds import moved
from generators.core.tensors import Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    axes_of,
    axis_of,
    declare,
    same_dtype,
)
from generators.graph.program import Attrs

# Such as the heads of an attention. From ten on, names of parameters no longer sort by number.
_MOST_JOINED = 12


def _draw_permutation(g: Builder, x: Value) -> Drawn:
    if not x.rank or g.chance(0.15):
        return [x], {"axes": None}
    return [x], {"axes": g.axes(x.rank, least=x.rank)}


def _infer_permuted(x: TensorType, axes: tuple[int, ...] | None) -> TensorType:
    order = tuple(reversed(range(x.rank))) if axes is None else axes_of(axes, x.rank)
    require(len(order) == x.rank and axes != (), "the axes are not a permutation")
    return TensorType(tuple(x.shape[axis] for axis in order), x.dtype)


declare(
    Operator(
        "permute_dims",
        _infer_permuted,
        lambda x, axes: moved(lambda a: np.transpose(a, axes), x),
        draw=_draw_permutation,
        attrs={"axes": None},
        relay="relay.transpose({0}, {axes})",
        aliases=("transpose",),
        weight=3,
    )
)


def _prime_factors(number: int) -> list[int]:
    factors, factor = [], 2
    while number > 1:
        while number % factor == 0:
            factors.append(factor)
            number //= factor
        factor += 1
    return factors


def draw_reshaped(g: Builder, shape: Shape) -> Shape:
    """Another shape with as many elements."""
    size = math.prod(shape)
    dims = [1] * g.integer(0 if size == 1 else 1, 4)
    # Whole dims keep the reshape simple enough for the passes that look for simple ones.
    whole = size == 0 or g.chance(0.5)
    factors = [dim for dim in shape if dim != 1] if whole else _prime_factors(size)
    for factor in factors:
        dims[g.integer(0, len(dims) - 1)] *= factor
    return tuple(dims)


def _misplaces_zero(old: Shape, new: Sequence[int]) -> bool:
    """Relax reads a 0 as "the operand's dim at this place", so it cannot move an empty dim."""
    return any(dim == 0 and old[at : at + 1] != (0,) for at, dim in enumerate(new))


def _relax_reshape(use: Use) -> str | None:
    misplaced = _misplaces_zero(use.types[0].shape, use.attrs["shape"])
    return None if misplaced else use.format("R.reshape({0}, {shape})")


def _draw_reshape(g: Builder, x: Value) -> Drawn:
    shape = list(draw_reshaped(g, x.shape))
    if g.ir == "relax" and _misplaces_zero(x.shape, shape):
        shape = [*x.shape[: x.shape.index(0) + 1], *g.shape(g.integer(0, 2), 16, least=1)]
    if shape and x.size and g.chance(0.2):
        shape[g.integer(0, len(shape) - 1)] = -1
    return [x], {"shape": tuple(shape)}


def _infer_reshape(x: TensorType, shape: Shape) -> TensorType:
    require(all(dim >= -1 for dim in shape) and shape.count(-1) <= 1, "a dim is negative")
    if -1 in shape:
        shape = tuple(x.size // -math.prod(shape) if dim == -1 else dim for dim in shape)
    require(math.prod(shape) == x.size, "the number of elements changes")
    return TensorType(shape, x.dtype)


def _refit_reshape(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    left = operands[0].size
    dims = []
    for dim in attrs["shape"][:-1]:
        dims.append(math.gcd(dim, left) if left and isinstance(dim, int) else 1)
        left //= dims[-1]
    return {"shape": (*dims, left)}


declare(
    Operator(
        "reshape",
        _infer_reshape,
        lambda x, shape: moved(lambda a: np.reshape(a, shape), x),
        draw=_draw_reshape,
        attrs={"shape": REQUIRED},
        relax=_relax_reshape,
        relay="relay.reshape({0}, {shape}, allowzero=True)",
        refit=_refit_reshape,
        weight=3,
    )
)


def _draw_concat(g: Builder, x: Value) -> Drawn:
    axis = g.axis(x.rank)
    operands = [x]
    many = g.room(*x.shape) >= _MOST_JOINED and g.chance(0.08)
    for _ in range(g.integer(4, _MOST_JOINED - 1) if many else g.integer(0, 3)):
        shape = list(x.shape)
        if g.chance(0.5):
            shape[axis] = 1
            shape[axis] = g.dim(4 if many else g.room(*shape), least=0)
        operands.append(g.operand(shape, x.dtype))
    flat = g.ir == "relax" and x.rank == 1 and g.chance(0.05)
    return g.sample(operands, len(operands)), {"axis": None if flat else axis}


def _infer_concat(*operands: TensorType, axis: int | None) -> TensorType:
    require(axis is not None or operands[0].rank == 1, "only vectors need no axis")
    at = axis_of(0 if axis is None else axis, operands[0].rank)
    rests = {(x.rank, x.shape[:at], x.shape[at + 1 :]) for x in operands}
    require(len(rests) == 1, "the operands differ off the axis")
    _, before, after = rests.pop()
    return TensorType((*before, sum(x.shape[at] for x in operands), *after), same_dtype(*operands))


declare(
    Operator(
        "concat",
        _infer_concat,
        lambda *operands, axis: moved(lambda *arrays: np.concatenate(arrays, axis), *operands),
        Need(min_rank=1),
        _draw_concat,
        attrs={"axis": 0},
        variadic=True,
        relay=lambda use: use.format(
            "relay.concatenate([{args}], axis={at})", at=use.attrs["axis"] or 0
        ),
        aliases=("concatenate",),
        weight=2,
    )
)

# A reshape to another tensor's shape, taken as a value.
declare(
    Operator(
        "reshape_like",
        lambda x, like: _infer_reshape(x, like.shape),
        lambda x, like: moved(lambda a: np.reshape(a, like.shape), x),
        draw=lambda g, x: ([x, g.operand(draw_reshaped(g, x.shape), x.dtype)], {}),
        relax="R.reshape({0}, R.shape_of({1}))",
        relay="relay.reshape_like({0}, {1})",
        dynamic=True,
        composite=True,
        weight=0.15,
    )
)
