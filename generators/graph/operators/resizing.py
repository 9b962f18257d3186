"""Resizing images, as ONNX's Resize defines it. Coordinates need only float32's precision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, epsilon, moved
from generators.core.tensors import Array, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import REQUIRED, Drawn, Need, Operator, Value, declare
from generators.graph.operators.interpolation import blended, kernel_taps
from generators.graph.operators.linear_algebra import accumulated, draw_out_dtype
from generators.graph.operators.normalisation import attribute
from generators.graph.operators.windows import (
    channels_first,
    channels_last,
    check_counts,
    draw_layout,
    rearranged,
    spatial,
)
from generators.graph.program import Attrs

_MODE, _CROP, _NEAREST = "coordinate_transformation_mode", "tf_crop_and_resize", "nearest_neighbor"
_MODES = (
    "half_pixel",
    "asymmetric",
    "align_corners",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    _CROP,
)
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


def _coordinates(size: int, count: int, mode: str, crop: tuple[float, ...]) -> Bounded:
    """Where each of `count` results lies among `size` elements."""
    step = (size - 1) / max(count - 1, 1) if mode in ("align_corners", _CROP) else size / count
    origin = 0.0
    if mode == _CROP:
        start, end = crop
        origin = (start if count > 1 else (start + end) / 2) * (size - 1)
        step *= end - start
    elif mode == "tf_half_pixel_for_nn":
        origin = step / 2
    elif mode == "half_pixel" or (mode == "pytorch_half_pixel" and count > 1):
        origin = step / 2 - 0.5
    offsets = np.arange(count) * step
    radius = 4 * epsilon("float32") * (np.abs(offsets) + abs(origin) + 1)
    if mode == _CROP:
        radius += 4 * epsilon("float32") * size * max(map(abs, crop))
    elif (step * 64).is_integer() and size <= 1 << 16:
        radius = np.zeros(count)
    return Bounded(origin + offsets, radius, "float32")


def _nearest(x: Bounded, at: Bounded, rounding: str) -> Bounded:
    def place(coordinate: Array) -> Array:
        return np.asarray(np.clip(_ROUNDINGS[rounding](coordinate), 0, x.shape[-1] - 1), np.int64)

    # TVM does not say which way "round" takes a half.
    doubt = at.radius + (rounding == "round") * epsilon("float32")
    low, high = place(at.value - doubt), place(at.value + doubt)
    before, after = (moved(lambda a, index=index: a[..., index], x) for index in (low, high))
    first = Bounded.of(place(at.value) == low).unknown_where(low != high)
    return arithmetic.select(first, before, after).unknown_where(high - low > 1)


def _interpolated(x: Bounded, at: Bounded, attrs: Attrs) -> Bounded:
    cubic = attrs["method"] == "cubic"
    places, weights = kernel_taps(at, attrs["cubic_alpha"] if cubic else None)
    if cubic and attrs["cubic_exclude"]:
        inside = (places >= 0) & (places < x.shape[-1])
        weights = moved(lambda a: a * inside, weights)
        weights = arithmetic.divide(weights, arithmetic.total(weights, -1))
    return blended(moved(lambda a: a.take(places, axis=-1, mode="clip"), x), weights)


def _resize(x: Bounded, **attrs: Any) -> Bounded:
    dims, mode = x.rank - 2, attrs[_MODE]
    outside, unsure = np.zeros((), bool), np.zeros((), bool)
    if attrs["method"] == "cubic" and dtypes.is_float(x.dtype):
        # The axes may be taken in any order, and a partial sum along each may overshoot.
        x = x.unknown_where(np.abs(x.value) > float(dtypes.finfo(x.dtype).max) / 2**dims)
    for dim, (letter, count) in enumerate(zip(spatial(dims), attrs["size"], strict=True)):
        axis = attrs["layout"].index(letter)
        size = x.shape[axis]
        at = _coordinates(size, count, mode, (attrs["roi"] or ())[dim::dims])
        x = moved(lambda a, axis=axis: a.swapaxes(axis, -1), x)
        if attrs["method"] == _NEAREST:
            x = _nearest(x, at, attrs["rounding_method"])
        else:
            x = _interpolated(x, at, attrs)
        x = moved(lambda a, axis=axis: a.swapaxes(axis, -1), x)
        if mode == _CROP:
            shape = (count,) + (1,) * (x.rank - 1 - axis)
            outside = outside | ((at.high < 0) | (at.low > size - 1)).reshape(shape)
            unsure = unsure | (at.may_be(0) | at.may_be(size - 1)).reshape(shape)
    if mode == _CROP:
        fill = attribute(attrs["extrapolation_value"], x.dtype)
        x = arithmetic.select(Bounded.of(outside).unknown_where(unsure & ~outside), fill, x)
    return arithmetic.cast(x, attrs["out_dtype"] or x.dtype)


def _draw(g: Builder, x: Value) -> Drawn:
    dims, is_float = x.rank - 2, dtypes.is_float(x.dtype)
    layout = draw_layout(g, dims)
    sizes = rearranged(x.shape, layout, spatial(dims))
    most, size = 2 if dims == 3 else 3, []
    for n in sizes:
        options = (n * 2, g.integer(2, 9), g.integer(1, n), n, n * g.integer(1, most))
        size.append(min(g.choice(options), max(n * most, 4)))
    attrs: dict[str, Any] = {
        "size": tuple(size),
        "layout": layout,
        # Cubic interpolation of a volume takes long to compile.
        "method": g.weighted((_NEAREST, "linear", "cubic"), (2, 2, 1 if dims == 2 else 0.1)),
        _MODE: g.choice(_MODES if is_float else _MODES[:-1]),
        "out_dtype": draw_out_dtype(g, x) if g.chance(0.2) else None,
    }
    if not is_float:
        attrs["method"] = _NEAREST
    if attrs["method"] != _NEAREST:
        attrs["rounding_method"] = "round"
    if attrs["method"] != "cubic":
        attrs.update(cubic_alpha=-0.75, cubic_exclude=0)
    if attrs[_MODE] == _CROP:
        starts = [g.choice((0.1, 0.25, 0.0, -0.3, 0.8)) for _ in sizes]
        ends = [g.choice((0.9, 0.6, 1.0, 1.4, 0.2)) for _ in sizes]
        attrs.update(roi=(*starts, *ends), extrapolation_value=g.choice((0.0, 2.5, -1.0)))
    return [x], attrs


def _infer(x: TensorType, **attrs: Any) -> TensorType:
    dims, layout, roi = x.rank - 2, attrs["layout"], attrs["roi"]
    check_counts("size", attrs["size"], dims, 1)
    require(roi is not None or attrs[_MODE] != _CROP, "cropping needs a region")
    if roi is not None:
        require(len(roi) == 2 * dims and all(abs(edge) <= 2 for edge in roi), "bad region")
    require(abs(attrs["extrapolation_value"]) <= 1e4, "the value to fill with is extreme")
    # TVM does not say how a result rounds to an integer.
    copies = attrs["method"] == _NEAREST and attrs[_MODE] != _CROP
    require(copies or dtypes.is_float(x.dtype), "integers are only copied")
    shape = (*rearranged(x.shape, layout, "NC"), *attrs["size"])
    dtype = accumulated(x.dtype, attrs["out_dtype"])
    return TensorType(rearranged(shape, channels_first(dims), layout), dtype)


def _declare_resize(dims: int, weight: float) -> None:
    name = f"image.resize{dims}d"
    attrs = {
        "size": REQUIRED,
        "roi": None,
        "layout": channels_first(dims),
        "method": _NEAREST,
        _MODE: _MODES[0],
        "rounding_method": "round",
        "cubic_alpha": -0.75,
        "cubic_exclude": 0,
        "extrapolation_value": 0.0,
        "out_dtype": None,
    }
    declare(
        Operator(
            name,
            _infer,
            _resize,
            Need(dtypes.NUMBERS, dims + 2, dims + 2, nonempty=True, max_size=512),
            _draw,
            attrs,
            choices={
                "layout": (channels_first(dims), channels_last(dims)),
                "method": (_NEAREST, "linear", "cubic"),
                _MODE: _MODES,
                "rounding_method": tuple(_ROUNDINGS),
                "cubic_alpha": (-0.75, -0.5, -1.0),
                "cubic_exclude": (0, 1),
            },
            relay=f"relay.{name}({{0}}, {', '.join(f'{key}={{{key}}}' for key in attrs)})",
            symbolic=("size",),
            family="resize",
            aliases=(f"resize{dims}d",),
            weight=weight,
        )
    )


_declare_resize(2, 1)
_declare_resize(3, 0.25)
