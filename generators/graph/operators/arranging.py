"""Operators that pad a tensor, mirror it, or lay it out in blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, moved
from generators.core.tensors import Array, TensorType, require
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
from generators.graph.operators.numbers import check_number, draw_number
from generators.graph.program import Attrs


def _infer_flip(x: TensorType, axis: int) -> TensorType:
    axis_of(axis, x.rank)
    return x


declare(
    Operator(
        "flip",
        _infer_flip,
        lambda x, axis: moved(lambda a: np.flip(a, axis), x),
        Need(min_rank=1),
        lambda g, x: ([x], {"axis": g.axis(x.rank)}),
        attrs={"axis": 0},
        relay="relay.reverse({0}, {axis})",
        aliases=("reverse",),
    )
)

_NUMPY_MODES: dict[str, Any] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _widest_pad(dim: int, mode: str) -> int:
    """As in PyTorch, padding may mirror or wrap only once."""
    return {"reflect": dim - 1, "circular": dim}.get(mode, 2**20)


def _draw_pad(g: Builder, x: Value) -> Drawn:
    modes = [mode for mode in _NUMPY_MODES if g.ir == "relax" or mode != "circular"]
    mode = g.choice(modes) if x.size and g.chance(0.6) else "constant"
    shape, widths = list(x.shape), [0] * (2 * x.rank)
    for axis in axes_of(g.axes(x.rank), x.rank):
        for side in (0, 1):
            if 2 * g.profile.max_size >= np.prod(shape):
                width = min(g.choice((1, 1, 0, 2, 3)), _widest_pad(x.shape[axis], mode))
                widths[2 * axis + side] = width
                shape[axis] += width
    value = float(draw_number(g, x.dtype)) if mode == "constant" and g.chance(0.5) else 0.0
    return [x], {"pad_width": tuple(widths), "pad_mode": mode, "pad_value": value}


def _pairs(widths: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(zip(widths[::2], widths[1::2], strict=True))


def _infer_pad(
    x: TensorType, pad_width: tuple[int, ...], pad_mode: str, pad_value: float
) -> TensorType:
    check_number(pad_value, x.dtype)
    require(pad_mode == "constant" or x.size, "there is nothing to pad with")
    shape = []
    for dim, pair in zip(x.shape, _pairs(pad_width), strict=True):
        widest = _widest_pad(dim, pad_mode)
        require(all(type(w) is int and 0 <= w <= widest for w in pair), "a width is out of range")
        shape.append(dim + sum(pair))
    return TensorType(tuple(shape), x.dtype)


def _pad(x: Bounded, pad_width: tuple[int, ...], pad_mode: str, pad_value: float) -> Bounded:
    result = moved(lambda a: np.pad(a, _pairs(pad_width), _NUMPY_MODES[pad_mode]), x)
    if pad_mode != "constant":
        return result
    inside = Bounded.of(np.pad(np.ones(x.shape, bool), _pairs(pad_width)))
    return arithmetic.select(inside, result, Bounded.nearest(pad_value, x.dtype))


def _refit_pad(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    """Keep the widths of the axes that are padded, as far as there are axes for them."""
    x = operands[0]
    pairs = _pairs(attrs["pad_width"])
    if len(pairs) != x.rank:
        pairs = sorted(pairs, key=any, reverse=True)
    widths = (
        max(0, min(width, _widest_pad(dim, attrs["pad_mode"])))
        for dim, pair in zip(x.shape, pairs, strict=False)
        for width in pair
    )
    return {**attrs, "pad_width": tuple(widths)}


def _relay_pad(use: Use) -> str | None:
    if use.attrs["pad_mode"] == "circular":
        return None
    return use.format(
        "relay.nn.pad({0}, {pairs}, relay.const({pad_value}, {dtype}), {mode})",
        pairs=_pairs(use.attrs["pad_width"]),
        dtype=use.types[0].dtype,
        mode=_NUMPY_MODES[use.attrs["pad_mode"]],
    )


declare(
    Operator(
        "nn.pad",
        _infer_pad,
        _pad,
        Need(min_rank=1),
        _draw_pad,
        attrs={"pad_width": REQUIRED, "pad_mode": "constant", "pad_value": 0.0},
        choices={"pad_mode": tuple(_NUMPY_MODES)},
        relay=_relay_pad,
        refit=_refit_pad,
        weight=1.5,
    )
)


def _draw_pixel_shuffle(g: Builder, x: Value) -> Drawn:
    factors = [factor for factor in (2, 3, 4) if x.shape[1] % factor**2 == 0]
    if factors or g.chance(0.1):
        return [x], {"upscale_factor": g.choice(factors or [1])}
    factor = g.choice((2, 2, 3))
    batch, channels, height, width = g.shape(4, g.room(factor, factor))
    x = g.operand((batch, channels * factor**2, height, width), x.dtype)
    return [x], {"upscale_factor": factor}


def _infer_pixel_shuffle(x: TensorType, upscale_factor: int) -> TensorType:
    (batch, channels, height, width), r = x.shape, upscale_factor
    require(type(r) is int and r >= 1 and channels % r**2 == 0, "the factor does not divide")
    return TensorType((batch, channels // r**2, height * r, width * r), x.dtype)


def _pixel_shuffle(x: Bounded, upscale_factor: int) -> Bounded:
    (batch, channels, height, width), r = x.shape, upscale_factor
    blocks = (batch, channels // r**2, r, r, height, width)
    shape = (batch, channels // r**2, height * r, width * r)
    return moved(lambda a: a.reshape(blocks).transpose(0, 1, 4, 2, 5, 3).reshape(shape), x)


declare(
    Operator(
        "nn.pixel_shuffle",
        _infer_pixel_shuffle,
        _pixel_shuffle,
        Need(min_rank=4, max_rank=4),
        _draw_pixel_shuffle,
        attrs={"upscale_factor": 1},
        relay='relay.nn.depth_to_space({0}, {upscale_factor}, mode="CDR")',
        aliases=("depth_to_space",),
        weight=0.2,
    )
)


def _draw_layout_transform(g: Builder, x: Value) -> Drawn:
    axes = tuple(g.sample(range(x.rank), x.rank))
    axis = g.integer(0, x.rank - 1)
    dim = x.shape[axis]
    padded = g.ir == "relax" and x.dtype != "bool" and g.chance(0.3)
    blocks = [block for block in (2, 3, 4, 8) if block <= dim and (padded or dim % block == 0)]
    if not blocks or g.chance(0.25):
        return [x], {"axes": axes, "block": None, "pad_value": None}
    value = draw_number(g, x.dtype) if padded and g.chance(0.8) else None
    return [x], {"axes": axes, "block": (axis, g.choice(blocks)), "pad_value": value}


def _infer_layout_transform(
    x: TensorType, axes: tuple[int, ...], block: tuple[int, int] | None, pad_value: float | None
) -> TensorType:
    require(axes == axes_of(axes, x.rank) and len(axes) == x.rank, "the axes are no permutation")
    if pad_value is not None:
        require(x.dtype != "bool", "booleans take no pad value")
        require(dtypes.is_float(x.dtype) or type(pad_value) is int, "the pad value is no integer")
        check_number(pad_value, x.dtype)
    shape, inner = list(x.shape), []
    if block is not None:
        axis, length = block
        require(axis == axis_of(axis, x.rank), "the block's axis counts from the back")
        require(type(length) is int and 2 <= length <= shape[axis], "the block does not fit")
        shape[axis], inner = -(-shape[axis] // length), [length]
    return TensorType((*(shape[axis] for axis in axes), *inner), x.dtype)


def _layout_transform(
    x: Bounded, axes: tuple[int, ...], block: tuple[int, int] | None, pad_value: float | None
) -> Bounded:
    if block is None:
        return moved(lambda a: np.transpose(a, axes), x)
    axis, length = block
    widths = [(0, -dim % length if at == axis else 0) for at, dim in enumerate(x.shape)]

    def lay_out(array: Array) -> Array:
        blocks = np.pad(array, widths).reshape(*x.shape[:axis], -1, length, *x.shape[axis + 1 :])
        return np.moveaxis(blocks, axis + 1, -1).transpose(*axes, x.rank)

    inside = Bounded.of(lay_out(np.ones(x.shape, bool)))
    padding = Bounded.nearest(pad_value or 0, x.dtype).unknown_where(pad_value is None)
    return arithmetic.select(inside, moved(lay_out, x), padding)


def _refit_layout_transform(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    rank, block = operands[0].rank, attrs["block"]
    axes = tuple(axis for axis in attrs["axes"] if axis < rank)
    return {**attrs, "axes": axes, "block": block and (min(block[0], rank - 1), block[1])}


def _relax_layout_transform(use: Use) -> str:
    names = [f"i{axis}" for axis in range(use.types[0].rank)]
    outer, inner = list(names), []
    if use.attrs["block"]:
        axis, length = use.attrs["block"]
        outer[axis], inner = f"i{axis} // {length}", [f"i{axis} % {length}"]
    mapped = ", ".join([*(outer[axis] for axis in use.attrs["axes"]), *inner])
    index_map = f"lambda {', '.join(names)}: [{mapped}]"
    value, dtype = "{pad_value}", use.types[0].dtype
    # Relax gives a Python number the operand's dtype, unless that is a float8.
    if use.attrs["pad_value"] is not None and dtype.startswith("float8"):
        value = f"T.{dtype}({value})"
    return use.format(f"R.layout_transform({{0}}, {index_map}, pad_value={value})")


def _relay_layout_transform(use: Use) -> str | None:
    source = "NCHWDEFG"[: use.types[0].rank]
    target = "".join(source[axis] for axis in use.attrs["axes"])
    if use.attrs["block"]:
        axis, length = use.attrs["block"]
        if use.types[0].shape[axis] % length:
            return None
        target += f"{length}{source[axis].lower()}"
    return use.format("relay.layout_transform({0}, {old}, {new})", old=source, new=target)


# Its index map permutes `axes`. A `block` of (axis, length) first splits that axis, and the
# position within the block goes last, as in NCHW4c.
declare(
    Operator(
        "layout_transform",
        _infer_layout_transform,
        _layout_transform,
        Need(min_rank=1, nonempty=True),
        _draw_layout_transform,
        attrs={"axes": REQUIRED, "block": None, "pad_value": None},
        relax=_relax_layout_transform,
        relay=_relay_layout_transform,
        refit=_refit_layout_transform,
        weight=0.7,
    )
)
