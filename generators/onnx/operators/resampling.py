"""Operators that read an image between its pixels."""

from __future__ import annotations

import math

import numpy as np

from generators.core import dtypes
from generators.core.tensors import Array, Domain, TensorType, require
from generators.model.builder import Value
from generators.onnx.operator import Draft, rule
from generators.onnx.operators.windows import image

_SCALES = (2.0, 0.5, 1.0, 1.5, 3.0, 0.75, 0.6, 0.8, 1.3, 1.7, 2.5)
_COORDINATES = ("asymmetric", "align_corners", "pytorch_half_pixel", "tf_crop_and_resize")


def _scale(n: Draft, side: int, least: float = 0) -> float:
    """One with which the size of the result does not hang on rounding."""
    options = [
        scale
        for scale in _SCALES
        if scale >= least and side * scale >= 1
        if scale * 4 % 1 == 0 or 0.01 < side * scale % 1 < 0.99
    ]
    return n.g.choice(options)


def _resize_attributes(n: Draft, x: Value) -> bool:
    """Gives whether it crops."""
    g = n.g
    # How an integer between two pixels is rounded is not said.
    others = ("linear", "linear", "cubic") if n.since >= 11 and x.rank == 4 else ("linear",)
    mode = n.attr("mode", *others if dtypes.is_float(x.dtype) else ("nearest",))
    newer = ("half_pixel_symmetric",) * (n.since >= 19)
    older = ("tf_half_pixel_for_nn",) * (
        n.since == 11 and mode == "nearest" and x.dtype == "float32"
    )
    coordinates = n.attr("coordinate_transformation_mode", *_COORDINATES, *newer, *older)
    if mode == "nearest" or g.chance(0.1):
        n.attr("nearest_mode", "floor", "ceil", "round_prefer_ceil")
    if mode == "cubic":
        n.attr("cubic_coeff_a", -0.5)
        n.attr("exclude_outside", 1)
    if mode != "nearest" and g.chance(0.25):
        n.attr("antialias", 1)
    if coordinates == "tf_crop_and_resize":
        n.attr("extrapolation_value", 10.0)
    return bool(coordinates == "tf_crop_and_resize")


@rule("Resize", 5)
def _resize(n: Draft) -> None:
    g, x = n.g, image(n)
    require(n.since > 10 or x.dtype in ("float32", "int32", "int8", "uint8"), "no witness runs it")
    crops = _resize_attributes(n, x)
    axes = list(range(x.rank))
    if n.has("axes") and g.chance(0.3):
        axes = g.sample(axes[2:], g.integer(1, x.rank - 2))
        n.state("axes", n.axes(axes, x.rank))
    # Opset 10 did not say where the pixels of a smaller image lie.
    scales = [1.0 if at < 2 else _scale(n, x.shape[at], n.since < 11) for at in axes]
    sizes = [math.floor(x.shape[at] * scale) for at, scale in zip(axes, scales, strict=True)]
    if crops:
        starts = [0 if at < 2 else g.choice((0, 0.125, 0.375, -0.3)) for at in axes]
        ends = [1 if at < 2 else g.choice((1, 0.625, 0.875, 1.3)) for at in axes]
        n.fix("roi", starts + ends, "float32")
    elif n.since == 11 or (n.has("roi") and g.chance(0.15)):
        n.fix("roi", [], "float32")
    # With a region and scales, the specification and its own tests differ on the size.
    if crops or (n.has("sizes") and g.chance(0.45)):
        n.fix("sizes", sizes)
        if n.since == 11:
            n.fix("scales", [], "float32")
        if len(axes) < x.rank:
            policy = n.attr("keep_aspect_ratio_policy", "not_larger", "not_smaller")
            if policy != "stretch":
                ratios = [size / x.shape[at] for at, size in zip(axes, sizes, strict=True)]
                ratio = min(ratios) if policy == "not_larger" else max(ratios)
                exact = [ratio * x.shape[at] for at in axes]
                require(all(abs(k % 1 - 0.5) > 0.01 and k > 0.5 for k in exact), "a tie")
                sizes = [round(size) for size in exact]
    else:
        n.fix("scales", scales, "float32")
    resized = dict(zip(axes, sizes, strict=True))
    n.emit(x, shape=tuple(resized.get(at, dim) for at, dim in enumerate(x.shape)))


@rule("Upsample", since=7)
def _upsample(n: Draft) -> None:
    x = image(n, (2, 2, 2, 1, 3))
    linear = x.rank == 4 and dtypes.is_float(x.dtype)
    n.attr("mode", "linear" if linear else "nearest")
    scales = (1.0, 1.0, *(_scale(n, side, 1) for side in x.shape[2:]))
    n.fix("scales", scales, "float32")
    n.emit(x, shape=tuple(int(dim * scale) for dim, scale in zip(x.shape, scales, strict=True)))


@rule("GridSample", 2)
def _grid_sample(n: Draft) -> None:
    g = n.g
    x = image(n, (2, 2, 2, 3) if n.since >= 20 else (2,))
    cubic = ("cubic" if n.since >= 20 else "bicubic",) * (x.rank == 4)
    if dtypes.is_float(x.dtype):
        n.attr("mode", "nearest", *cubic)
    else:
        n.state("mode", "nearest")
    n.attr("padding_mode", "border", "reflection")
    shape = (x.shape[0], *(g.dim(4) for _ in x.shape[2:]), x.rank - 2)
    reach = g.choice((1, 1.5, 3))
    n.emit(
        x,
        g.operand(shape, x.dtype if dtypes.is_float(x.dtype) else "float32", Domain(-reach, reach)),
    )


@rule("AffineGrid")
def _affine_grid(n: Draft) -> None:
    g, count, dtype = n.g, n.g.choice((2, 2, 3)), n.dtype()
    batch, sides = g.dim(3), [g.dim(5, least=2) for _ in range(count)]
    theta = g.operand((batch, count, count + 1), dtype)
    n.fix("size", [batch, g.dim(3), *sides])
    n.emit(theta, types=[TensorType((batch, *sides, count), dtype)])


def _regions(n: Draft, x: Value, step: float) -> Array:
    """Rows of x1, y1, x2, y2 before `spatial_scale`. Now and then they reach beyond the image."""
    scale = n.attr("spatial_scale", 0.5, 2.0)
    ends = (np.array(x.shape[:1:-1]) - 1) / step + 1
    beyond = round(2 / step) * n.g.chance(0.25)
    corners = n.g.rng().integers(-beyond, ends.astype(int) + beyond, (n.g.dim(3), 2, 2))
    corners.sort(axis=1)
    # A region with no area has bugs of its own.
    corners[:, 1] += (corners[:, 0] == corners[:, 1]) * (not n.g.has("empty"))
    regions: Array = corners.reshape(-1, 4) * step / scale
    return regions


@rule("RoiAlign", 2)
def _roi_align(n: Draft) -> None:
    g, x = n.g, image(n, (2,))
    # The witnesses read `max` differently, so it is judged only where they happen to agree.
    if g.chance(0.2):
        n.attr("mode", "max")
    n.attr("coordinate_transformation_mode", "output_half_pixel")
    n.attr("sampling_ratio", 1, 2, 3)
    n.attr("output_height", 2, 3)
    n.attr("output_width", 2, 3)
    regions = g.fixed(_regions(n, x, 0.25), x.dtype)
    n.emit(x, regions, g.operand(regions.shape[:1], "int64", Domain(0, x.shape[0] - 1)))


@rule("MaxRoiPool", before=22)
def _roi_pool(n: Draft) -> None:
    g, x = n.g, image(n, (2,))
    # Other counts of bins put their edges where rounding decides.
    n.state("pooled_shape", (g.choice((1, 2, 4)), g.choice((1, 2, 4))))
    regions = _regions(n, x, 1)
    batches = g.rng().integers(0, x.shape[0], (len(regions), 1))
    n.emit(x, g.fixed(np.hstack([batches, regions]), x.dtype))
