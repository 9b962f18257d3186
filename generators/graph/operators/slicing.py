"""Operators that cut a tensor at bounds that are known when it is compiled."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from generators.core.bounds import Bounded, moved
from generators.core.tensors import TensorType, require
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
)
from generators.graph.program import Attrs

Integers: TypeAlias = tuple[int, ...]

# What importers write for "to the end".
_FAR = (2**31 - 1, 2**63 - 1)
_MAX_SECTIONS = 64


def with_dim(x: TensorType, axis: int, dim: int) -> TensorType:
    shape = list(x.shape)
    shape[axis] = dim
    return TensorType(tuple(shape), x.dtype)


def _draw_bounds(g: Builder, dim: int, stride: int, inbound: bool) -> tuple[int, int]:
    """A begin and an end, each counted from the front or the back, or beyond the dim."""
    low = g.integer(0, dim - 1) if dim and g.chance(0.6) else 0
    high = g.integer(low + 1, dim) if dim and g.chance(0.6) else dim
    if g.has("empty") and g.chance(0.15):
        crossed = g.ir == "relax" and not inbound and g.chance(0.5)
        low, high = (high, low) if crossed else (low, low)
    if inbound:
        return low, high

    def spelled(bound: int) -> int:
        first, last = (0, dim) if stride > 0 else (-1, dim - 1)
        beyond = g.choice(_FAR) if g.chance(0.25) else dim + g.integer(1, 3)
        if bound == -1 or (bound == first and g.chance(0.15)):
            return -beyond
        if bound == last and g.chance(0.35):
            return beyond
        return bound - dim if bound < dim and g.chance(0.3) else bound

    return (spelled(low), spelled(high)) if stride > 0 else (spelled(high - 1), spelled(low - 1))


def _draw_slices(g: Builder, dims: Sequence[int], inbound: bool = False) -> dict[str, Integers]:
    steps = (1, 1, 1, 1, 2, 2, 3, 5) + (() if inbound else (-1, -1, -2, -3))
    strides = tuple(g.choice(steps) for _ in dims)
    bounds = [_draw_bounds(g, *pair, inbound) for pair in zip(dims, strides, strict=True)]
    begin, end = zip(*bounds, strict=True)
    return {"begin": begin, "end": end, "strides": strides}


def _draw_strided_slice(g: Builder, x: Value) -> Drawn:
    axes = g.axes(x.rank) if g.chance(0.5) else (g.axis(x.rank),)
    inbound = g.ir == "relax" and g.chance(0.15)
    attrs: dict[str, object] = {**_draw_slices(g, [x.shape[axis] for axis in axes], inbound)}
    if attrs["strides"] == (1,) * len(axes) and g.chance(0.5):
        attrs["strides"] = None
    return [x], {**attrs, "axes": axes, "assume_inbound": inbound}


def _slices(
    rank: int, axes: Integers, begin: Integers, end: Integers, strides: Integers | None
) -> tuple[slice, ...]:
    steps = (1,) * len(axes) if strides is None else strides
    numbers = (*begin, *end, *steps)
    require(axes and all(type(n) is int and abs(n) < 2**63 for n in numbers), "a bound is bad")
    require(0 not in steps, "a stride is 0")
    slices = [slice(None)] * rank
    for axis, *bounds in zip(axes_of(axes, rank), begin, end, steps, strict=True):
        slices[axis] = slice(*bounds)
    return tuple(slices)


def _infer_strided_slice(
    x: TensorType,
    axes: Integers,
    begin: Integers,
    end: Integers,
    strides: Integers | None,
    assume_inbound: bool = False,
) -> TensorType:
    pairs = list(zip(_slices(x.rank, axes, begin, end, strides), x.shape, strict=True))
    if assume_inbound:
        inside = (s.step is None or (s.step > 0 and 0 <= s.start <= s.stop <= n) for s, n in pairs)
        require(all(inside), "a bound is out of range")
    return TensorType(tuple(len(range(dim)[part]) for part, dim in pairs), x.dtype)


def _strided_slice(
    x: Bounded,
    axes: Integers,
    begin: Integers,
    end: Integers,
    strides: Integers | None,
    assume_inbound: bool = False,
) -> Bounded:
    return moved(lambda a: a[_slices(x.rank, axes, begin, end, strides)], x)


def _refit_strided_slice(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    """Drop the axes that are gone, or else move the first to the last that is left."""
    rank = operands[0].rank
    kept = [i for i, axis in enumerate(attrs["axes"]) if -rank <= axis < rank]
    lists = {
        name: attrs[name] and tuple(attrs[name][i] for i in kept or [0])
        for name in ("axes", "begin", "end", "strides")
    }
    return {**attrs, **lists} if kept else {**attrs, **lists, "axes": (rank - 1,)}


def _relay_strided_slice(use: Use) -> str | None:
    # Relay does not count these axes from the back.
    axes = axes_of(use.attrs["axes"], use.types[0].rank)
    steps = use.attrs["strides"] or (1,) * len(axes)
    parts = _slices(use.types[0].rank, axes, use.attrs["begin"], use.attrs["end"], steps)
    ranges = (range(dim)[part] for dim, part in zip(use.types[0].shape, parts, strict=True))
    # It rejects bounds that have crossed, where Python gives nothing.
    if any((taken.stop - taken.start) * taken.step < 0 for taken in ranges):
        return None
    template = "relay.strided_slice({0}, {begin}, {end}, {steps}, axes={front})"
    return use.format(template, steps=steps, front=axes)


declare(
    Operator(
        "strided_slice",
        _infer_strided_slice,
        _strided_slice,
        Need(min_rank=1),
        _draw_strided_slice,
        attrs={
            "axes": REQUIRED,
            "begin": REQUIRED,
            "end": REQUIRED,
            "strides": None,
            "assume_inbound": False,
        },
        relay=_relay_strided_slice,
        clamps=True,
        symbolic=("begin", "end"),
        aliases=("slice",),
        refit=_refit_strided_slice,
        weight=2,
    )
)


def _refit_dynamic_slice(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    return {name: bounds[: operands[0].rank] for name, bounds in attrs.items()}


# The bounds reach TVM as tensors. They are attributes here because the shape depends on them.
declare(
    Operator(
        "dynamic_strided_slice",
        lambda x, begin, end, strides: _infer_strided_slice(
            x, tuple(range(x.rank)), begin, end, tuple(strides)
        ),
        lambda x, **bounds: _strided_slice(x, tuple(range(x.rank)), **bounds),
        Need(min_rank=1),
        lambda g, x: ([x], _draw_slices(g, x.shape)),
        attrs={"begin": REQUIRED, "end": REQUIRED, "strides": REQUIRED},
        relax='R.dynamic_strided_slice({0}, R.const({begin}, "int64"), R.const({end}, "int64"), '
        'R.const({strides}, "int64"))',
        dynamic=True,
        refit=_refit_dynamic_slice,
        weight=0.4,
    )
)


def _draw_split(g: Builder, x: Value) -> Drawn:
    if max(x.shape) < 2:
        x = g.fresh((g.dim(least=2), *x.shape[1:]), x.dtype)
    at = g.choice([axis for axis, dim in enumerate(x.shape) if dim > 1])
    dim, relax = x.shape[at], g.ir == "relax"
    sections = [n for n in (2, 3, 4) if dim % n == 0 or (relax and -(-dim // n) * (n - 1) < dim)]
    how: int | Integers
    if sections and g.chance(0.5):
        how = g.choice(sections)
    elif relax and g.has("empty") and g.chance(0.4):
        how = tuple(sorted(g.integer(0, dim + 1) for _ in range(g.integer(1, 3))))
    else:
        how = tuple(sorted({g.integer(1, dim - 1) for _ in range(g.integer(1, 3))}))
    return [x], {"indices_or_sections": how, "axis": g.spelled(at, x.rank)}


def _parts(dim: int, how: int | Integers) -> list[slice]:
    if isinstance(how, int):
        require(2 <= how <= _MAX_SECTIONS, "there are too few or too many sections")
        length = -(-dim // how)
        require(length * (how - 1) < dim, "nothing is left for the last section")
        how = tuple(range(length, dim, length))
    require(how and all(type(cut) is int and 0 <= cut < 2**31 for cut in how), "an index is bad")
    require(list(how) == sorted(how), "the indices are not sorted")
    return list(itertools.starmap(slice, itertools.pairwise((0, *how, None))))


def _infer_split(
    x: TensorType, indices_or_sections: int | Integers, axis: int
) -> tuple[TensorType, ...]:
    dim = x.shape[axis_of(axis, x.rank)]
    parts = _parts(dim, indices_or_sections)
    return tuple(with_dim(x, axis, len(range(dim)[part])) for part in parts)


def sliced(x: Bounded, axis: int, part: slice) -> Bounded:
    return moved(lambda a: a[(slice(None),) * (axis % x.rank) + (part,)], x)


def _split(x: Bounded, indices_or_sections: int | Integers, axis: int) -> tuple[Bounded, ...]:
    return tuple(sliced(x, axis, part) for part in _parts(x.shape[axis], indices_or_sections))


def _refit_split(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    x, how = operands[0], attrs["indices_or_sections"]
    axis = attrs["axis"] if -x.rank <= attrs["axis"] < x.rank else 0
    if isinstance(how, tuple) and x.rank and how[-1] >= x.shape[axis]:
        how = tuple(range(1, len(how) + 1))
    return {"indices_or_sections": how, "axis": axis}


def _relay_split(use: Use) -> str | None:
    how, dim = use.attrs["indices_or_sections"], use.types[0].shape[use.attrs["axis"]]
    if dim % how if isinstance(how, int) else not all(range(dim)[p] for p in _parts(dim, how)):
        return None
    return use.format("relay.split({0}, {indices_or_sections}, {axis})")


declare(
    Operator(
        "split",
        _infer_split,
        _split,
        Need(min_rank=1),
        _draw_split,
        attrs={"indices_or_sections": 2, "axis": 0},
        relay=_relay_split,
        clamps=True,
        aliases=("chunk",),
        refit=_refit_split,
        weight=1.5,
    )
)
