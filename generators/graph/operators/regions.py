"""Pooling over regions of interest, as Fast R-CNN and Mask R-CNN do.

A region is (batch, x1, y1, x2, y2). Its coordinates are quarters, so that scaling them is exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from generators.core import arithmetic
from generators.core.bounds import Bounded, WouldTrap, epsilon, moved
from generators.core.tensors import Array, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import REQUIRED, Drawn, Need, Operator, Value, declare, same_dtype
from generators.graph.operators.interpolation import blended, kernel_taps
from generators.graph.operators.windows import check_counts

_IMAGES = Need(("float32", "float64"), 4, 4, nonempty=True, max_size=512)
_SCALES = (1.0, 0.5, 0.25, 2.0)
_FARTHEST = 256
_MOST_SAMPLES = 64


def _draw(g: Builder, x: Value, layout: str) -> Drawn:
    height, width = x.shape[2:] if layout == "NCHW" else x.shape[1:3]
    scale = g.choice(_SCALES)

    def span(size: int) -> list[float]:
        """It may reach a little beyond the image."""
        most = min(int(4 * (size + 1) / scale), 4 * _FARTHEST, int(4 * _MOST_SAMPLES / scale))
        return sorted(g.integer(0, most) / 4 for _ in range(2))

    rows = []
    for _ in range(g.integer(1, 3)):
        (x1, x2), (y1, y2) = span(width), span(height)
        rows.append([g.integer(0, x.shape[0] - 1), x1, y1, x2, y2])
    size = tuple(g.choice((1, 2, 2, 3, 4)) for _ in range(2))
    attrs = {"pooled_size": size, "spatial_scale": scale, "layout": layout}
    return [x, g.constant(rows, x.dtype)], attrs


def _infer(
    x: TensorType, rois: TensorType, pooled_size: Shape, layout: str, **_attrs: object
) -> TensorType:
    require(rois.rank == 2 and rois.size and rois.shape[1] == 5, "the regions have a bad shape")
    check_counts("pooled_size", pooled_size, 2, 1)
    rest = (x.shape[1], *pooled_size) if layout == "NCHW" else (*pooled_size, x.shape[3])
    return TensorType((rois.shape[0], *rest), same_dtype(x, rois))


def _regions(x: Bounded, rois: Bounded, scale: float) -> Iterator[tuple[Bounded, Array]]:
    """Each one's image, and its ends along y and along x."""
    batches, corners = rois.value[:, 0], rois.value[:, 1:]
    is_plain = (corners * 4 % 1 == 0) & (corners >= 0) & (corners <= _FARTHEST)
    if not (rois.exact and is_plain.all() and np.isin(batches, range(x.shape[0])).all()):
        raise WouldTrap("a region is of no image, or its corners are not known exactly")
    for batch, (x1, y1, x2, y2) in zip(batches.astype(int), corners * scale, strict=True):
        if not (0 <= x2 - x1 <= _MOST_SAMPLES and 0 <= y2 - y1 <= _MOST_SAMPLES):
            raise WouldTrap("a region is inside out, or too large")
        yield moved(lambda a, batch=batch: a[batch], x), np.array([[y1, y2], [x1, x2]])


def _may_round_across(numerator: Fraction, parts: int) -> bool:
    """Whether a quotient is whole, and may be worked out as a little more or less."""
    return bool(numerator and numerator % parts == 0 and parts & (parts - 1))


def _sampled(image: Bounded, ends: Array, bins: int, ratio: int) -> Bounded:
    """The last axis gives way to (bin, sample), which go right behind the first."""
    size, length = image.shape[-1], max(ends[1] - ends[0], 1.0)
    count = ratio if ratio > 0 else math.ceil(length / bins)
    at = ends[0] + (np.arange(bins * count) + 0.5) * length / (bins * count)
    doubt = 8 * epsilon(image.dtype) * (at + 1)
    places, weights = kernel_taps(Bounded(at.clip(0, size - 1), doubt, image.dtype), None)
    found = blended(moved(lambda a: a[..., places.clip(0, size - 1)], image), weights)
    found = arithmetic.select(Bounded.of(at > size), Bounded.of(0, image.dtype), found)
    unsure = (np.abs(at - size) <= doubt) | (
        ratio < 1 and _may_round_across(Fraction(length), bins)
    )
    found = found.unknown_where(np.broadcast_to(unsure, found.shape))
    return moved(
        lambda a: np.moveaxis(a.reshape(*a.shape[:-1], bins, count), (-2, -1), (1, 2)), found
    )


def _roi_align(
    x: Bounded,
    rois: Bounded,
    pooled_size: Shape,
    spatial_scale: float,
    sample_ratio: int,
    layout: str,
    mode: str,
) -> Bounded:
    order = (0, 1, 2, 3) if layout == "NCHW" else (0, 3, 1, 2)
    pooled = []
    for image, ends in _regions(moved(lambda a: a.transpose(order), x), rois, spatial_scale):
        for axis in (1, 0):
            image = _sampled(image, ends[axis], pooled_size[axis], sample_ratio)
        if mode == "max":
            image = image.unknown_where(image.unordered)
            pooled.append(arithmetic.largest(image, (2, 4), keepdims=False))
        else:
            count = image.shape[2] * image.shape[4]
            pooled.append(arithmetic.total(arithmetic.divide(image, count), (2, 4), False))
    return moved(lambda *parts: np.stack(parts).transpose(np.argsort(order)), *pooled)


def _bins(ends: Array, bins: int) -> Iterator[tuple[slice, bool]]:
    """Each with whether rounding may move its ends."""
    start, end = (math.floor(x + 0.5) for x in ends)
    length = end - start + 1
    for at in range(bins):
        low, high = Fraction(at * length), Fraction((at + 1) * length)
        unsure = bool(length % bins) and any(_may_round_across(x, bins) for x in (low, high))
        yield slice(start + math.floor(low / bins), start + math.ceil(high / bins)), unsure


def _roi_pool(
    x: Bounded, rois: Bounded, pooled_size: Shape, spatial_scale: float, layout: str
) -> Bounded:
    cells = []
    for image, ends in _regions(x.unknown_where(x.unordered), rois, spatial_scale):
        for rows, unsure_rows in _bins(ends[0], pooled_size[0]):
            for columns, unsure_columns in _bins(ends[1], pooled_size[1]):
                part = moved(lambda a, at=(..., rows, columns): a[at], image)
                cell = Bounded.of(np.zeros(x.shape[1]), x.dtype)
                cell = arithmetic.largest(part, (1, 2), False) if part.value.size else cell
                cells.append(cell.unknown_where(np.full(cell.shape, unsure_rows or unsure_columns)))
    shape = (rois.shape[0], *pooled_size, x.shape[1])
    return moved(lambda *parts: np.stack(parts).reshape(shape).transpose(0, 3, 1, 2), *cells)


_ATTRS = {"pooled_size": REQUIRED, "spatial_scale": 1.0, "layout": "NCHW"}
# `aligned` is left out: TVM does not say whether it also shifts a region by half an element.
declare(
    Operator(
        "vision.roi_align",
        _infer,
        _roi_align,
        _IMAGES,
        lambda g, x: _draw(g, x, g.choice(("NCHW", "NHWC"))),
        attrs={**_ATTRS, "sample_ratio": -1, "mode": "avg"},
        choices={
            "spatial_scale": _SCALES,
            "layout": ("NCHW", "NHWC"),
            "sample_ratio": (-1, 1, 2, 3),
            "mode": ("avg", "max"),
        },
        relay="relay.vision.roi_align("
        "{args}, {pooled_size}, {spatial_scale}, {sample_ratio}, {layout}, {mode})",
        aliases=("roi_align",),
        weight=0.3,
    )
)
declare(
    Operator(
        "vision.roi_pool",
        _infer,
        _roi_pool,
        _IMAGES,
        lambda g, x: _draw(g, x, "NCHW"),
        attrs=_ATTRS,
        choices={"spatial_scale": _SCALES, "layout": ("NCHW",)},
        relay="relay.vision.roi_pool({args}, {pooled_size}, {spatial_scale})",
        aliases=("roi_pool",),
        weight=0.2,
    )
)
