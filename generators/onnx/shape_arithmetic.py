"""Integers that a node needs, such as a shape: held in a leaf, or computed as exporters do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from generators.model.builder import Value
from generators.onnx.builder import Builder
from generators.onnx.schemas import CODES

# Larger numbers stand for "to the end", and take no arithmetic.
_MAX_COMPUTED = 1 << 20


def _with_axes(g: Builder, op: str, x: Value) -> Value:
    if g.version < 13:
        return g.call(op, x, axes=(0,))
    return g.call(op, x, g.exact([0], "int64", g.constant_form(np.zeros(1, "int64"))))


def _constant(g: Builder, values: Any) -> Value:
    return g.exact(values, "int64", g.constant_form(np.array(values, "int64")))


def _dim(g: Builder, x: Value, axis: int, scalar: bool) -> Value:
    """One dim of `x`, as a scalar or as a vector."""
    if not scalar and g.version >= 15 and g.chance(0.25):
        return g.call("Shape", x, start=g.spelled(axis, x.rank), end=axis + 1)
    shape = g.call("Shape", x)
    if g.can("Slice", "Squeeze") and g.version >= 10 and g.chance(0.25):
        start = g.spelled(axis, x.rank) if g.version >= 11 else axis
        part = g.call("Slice", shape, _constant(g, [start]), _constant(g, [axis + 1]))
        return _with_axes(g, "Squeeze", part) if scalar else part
    index = g.spelled(axis, x.rank) if g.version >= 11 else axis
    return g.call("Gather", shape, _constant(g, index if scalar else [index]))


def _computed(g: Builder, wanted: int, x: Value, scalar: bool) -> Value:
    """`wanted`, from a dim of `x`."""
    equal = [axis for axis, dim in enumerate(x.shape) if dim == wanted]
    axis = g.choice(equal or range(x.rank))
    size = x.shape[axis]
    ways = [("Add", wanted - size), ("Sub", size - wanted)]
    ways += [("Mul", wanted // size)] * 3 if size and wanted % size == 0 else []
    ways += [("Div", by) for by in (2, 3, 4) if size // by == wanted] * 3
    ways += [("Mod", by) for by in (2, 3, 4) if size % by == wanted]
    ways = [way for way in ways if g.can(way[0])]
    if not equal and not ways:
        return _constant(g, wanted if scalar else [wanted])
    flat = scalar or (g.can("Unsqueeze") and g.chance(0.6))
    result = _dim(g, x, axis, flat)
    if not equal:
        op, by = g.choice(ways)
        result = g.call(op, result, _constant(g, by))
    if g.can("Cast") and g.chance(0.1):
        result = g.call("Cast", result, to=7)
    return _with_axes(g, "Unsqueeze", result) if flat and not scalar else result


def computes(g: Builder) -> bool:
    return g.has("shape-arithmetic") and g.version >= 7 and g.can("Shape", "Gather", "Concat")


def measure(g: Builder, allowed: Sequence[str]) -> None:
    """Leave one dim of a tensor, or its whole shape, for the next node, in one of these dtypes."""
    x, visible = g.pick(min_rank=1, least=1), len(g.values)
    if g.chance(0.4):
        result, dims = g.call("Shape", x), x.shape
    else:
        axis = g.integer(0, x.rank - 1)
        result, dims = _dim(g, x, axis, scalar=g.chance(0.75)), (x.shape[axis],)
    if g.can("Cast") and ("int64" not in allowed or g.chance(0.4)):
        result = g.call("Cast", result, to=CODES[g.dtype(allowed)])
    g.values[visible:] = [g.knowing(result, dims)]
    # An exporter's other operands are mostly constants.
    g.constant_rate = max(g.constant_rate, 0.7 * g.has("constants"))


def integers(g: Builder, values: Any) -> Value:
    """An int64 scalar or vector with just these values."""
    array = np.array(values, "int64")
    flat = array.ravel().tolist()
    places = [at for at, number in enumerate(flat) if abs(number) < _MAX_COMPUTED]
    x = g.existing(lambda x: x.rank > 0, 0.5) if computes(g) and places and array.ndim < 2 else None
    if x is None:
        return g.exact(array, "int64")
    visible = len(g.values)
    if array.ndim == 0:
        result = _computed(g, flat[0], x, scalar=True)
    elif whole := g.existing(lambda other: other.shape == tuple(flat), 0.7):
        result = g.call("Shape", whole)
    else:
        options = [at for at in places if flat[at] in x.shape] or places
        parts, done = [], 0
        for at in sorted(g.sample(options, min(len(options), g.choice((1, 1, 2))))):
            parts += [_constant(g, flat[done:at])] if at > done else []
            parts.append(_computed(g, flat[at], x, scalar=False))
            done = at + 1
        parts += [_constant(g, flat[done:])] if flat[done:] else []
        result = g.call("Concat", *parts, axis=0) if parts[1:] or g.chance(0.3) else parts[0]
    # The next node should go on with the data.
    del g.values[visible:]
    return g.knowing(result, array)
