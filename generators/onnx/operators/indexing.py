"""Operators that read or write at indices. Every index is in range."""

from __future__ import annotations

import math

import numpy as np

from generators.core import dtypes
from generators.core.tensors import Array, Domain, Shape
from generators.model.builder import Value
from generators.onnx.operator import Draft, rule
from generators.onnx.shape_arithmetic import computes, integers


def _indices(n: Draft, shape: Shape, size: int) -> Value:
    negative = n.since >= 11 and n.g.chance(0.55)
    return n.g.operand(shape, n.index_dtype(), Domain(-size * negative, size - 1))


@rule("Gather", 2)
def _gather(n: Draft) -> None:
    g, x = n.g, n.pick(1, least=1)
    axis = n.axis(x.rank, since=1)
    if computes(g) and g.chance(0.3):
        # Such as `x[x.shape[0] - 1]`.
        index = g.integer(0, x.shape[axis] - 1)
        n.emit(x, integers(g, g.choice((index, [index]))))
        return
    most = min(12, g.room(*x.shape) * x.shape[axis])
    n.emit(x, _indices(n, g.shape(g.choice((0, 1, 1, 2)), most), x.shape[axis]))


def _within(n: Draft, shape: Shape) -> list[int]:
    return [n.g.integer(1, dim) if n.g.chance(0.3) else dim for dim in shape]


@rule("GatherElements", 1.5)
def _gather_elements(n: Draft) -> None:
    x = n.pick(1, least=1)
    axis, shape = n.axis(x.rank), _within(n, x.shape)
    shape[axis] = n.g.dim(x.shape[axis] + 2)
    n.emit(x, _indices(n, tuple(shape), x.shape[axis]))


def _from_the_back(n: Draft, indices: Array, sizes: Shape | int) -> Array:
    """Now and then, with some counted from the back."""
    if n.since < 11 or n.g.chance(0.5):
        return indices
    return np.where(n.g.rng().random(indices.shape) < 0.5, indices, indices - np.array(sizes))


@rule("GatherND", 1.5)
def _gather_nd(n: Draft) -> None:
    g, x = n.g, n.pick(1, least=1)
    batch = n.attr("batch_dims", *range(x.rank), otherwise=0)
    sizes = x.shape[batch : g.integer(batch + 1, x.rank)]
    shape = (*x.shape[:batch], *g.shape(g.integer(0, 2), 6, least=1), len(sizes))
    indices = g.fixed(_from_the_back(n, g.rng().integers(0, sizes, shape), sizes), "int64")
    n.emit(x, indices, shape=shape[:-1] + x.shape[batch + len(sizes) :])


def _reduces(n: Draft, x: Value) -> bool:
    """Draw `reduction`. Without one, an index that is there twice has no defined result."""
    options = ("add", "mul", "max", "min")[: 4 if n.since >= 18 else 2]
    return x.dtype != "bool" and n.attr("reduction", *options, otherwise="none") != "none"


@rule("ScatterElements", 2)
@rule("Scatter", 0.5)
def _scatter_elements(n: Draft) -> None:
    g, x = n.g, n.pick(1, least=1)
    axis, shape = n.axis(x.rank, since=9), _within(n, x.shape)
    size = x.shape[axis]
    if _reduces(n, x):
        shape[axis] = g.dim(size + 1)
        indices = _indices(n, tuple(shape), size)
    else:
        orders = g.rng().random((*shape[:axis], size, *shape[axis + 1 :])).argsort(axis)
        distinct = orders.take(range(g.integer(1, size)), axis)
        indices = g.fixed(_from_the_back(n, distinct, size), n.index_dtype())
    n.emit(x, indices, g.operand(indices.shape, x.dtype))


@rule("ScatterND", 2)
def _scatter_nd(n: Draft) -> None:
    g, x = n.g, n.pick(1, least=1)
    sizes = x.shape[: g.integer(1, x.rank)]
    total, repeats = math.prod(sizes), _reduces(n, x)
    outer = g.shape(g.choice((1, 1, 2, 0)), 6 if repeats else min(total, 6), least=1)
    places = g.rng().choice(total, outer, replace=repeats)
    indices = _from_the_back(n, np.stack(np.unravel_index(places, sizes), -1), sizes)
    n.emit(x, g.fixed(indices, "int64"), g.operand(outer + x.shape[len(sizes) :], x.dtype))


@rule("OneHot", 1.5)
def _one_hot(n: Draft) -> None:
    g = n.g
    depth, shape = g.dim(6), g.shape(g.rank(1, 3), 24, least=1)
    n.axis(len(shape) + 1, since=9)
    # Since opset 11, an index out of range gives a row that is all "off".
    reach = Domain(0, depth - 1)
    if n.since >= 11:
        reach = g.choice((reach, Domain(-depth, depth - 1), Domain(-depth - 2, depth + 1)))
    kinds = ("int64", "int64", "int64", "int32", "float32")
    indices = g.operand(shape, g.choice(kinds[:4]), reach)
    if g.chance(0.12):
        indices = g.fixed(g.data(shape, "int64", reach), "float32")
    dtype = g.dtype([dtype for dtype in n.admitted(2) if dtype in dtypes.NUMBERS])
    # Only onnxruntime takes a vector, and it has few dtypes.
    if (indices.dtype, dtype) == ("int64", "float32") and g.chance(0.4):
        n.fix("depth", [depth])
    else:
        n.fix("depth", depth, g.choice(kinds))
    values = g.exact([0, 1], dtype) if g.chance(0.3) else g.fresh((2,), dtype, Domain(-4, 4))
    n.give("values", values)
    n.emit(indices)
