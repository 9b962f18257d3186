"""Sampling images on a grid, as PyTorch does. A grid is (batch, coordinate, *places), x first."""

from __future__ import annotations

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, epsilon, linear, moved
from generators.core.tensors import Array, Domain, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    declare,
    same_dtype,
)
from generators.graph.operators.interpolation import blended, kernel_taps
from generators.graph.operators.windows import channels_first, check_counts
from generators.graph.program import Attrs

_BICUBIC_ALPHA = -0.75
# A coordinate in more doubt than this, in elements, is not judged.
_MAX_DOUBT = 0.25


def _in_elements(grid: Bounded, size: int, align_corners: bool) -> Bounded:
    """From -1 and 1 at the two ends of a dim, to the numbers of its elements."""
    half = (size - align_corners) / 2
    value = grid.value * half + (size - 1) / 2
    radius = grid.radius * half + 4 * epsilon(grid.dtype) * (np.abs(value) + size)
    sure = radius < _MAX_DOUBT
    known = Bounded(np.where(sure, value, 0.0), np.where(sure, radius, 0.0), grid.dtype)
    return known.unknown_where(~sure)


def _folded(places: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    """The element that stands for each place. With zeros for padding it may lie outside."""
    if padding_mode == "reflection":
        period = max(2 * (size - align_corners), 1)
        places = places % period
        return np.where(places < size, places, period - places - (not align_corners))
    return np.clip(places, 0, size - 1) if padding_mode == "border" else places


def _grid_sample(
    x: Bounded, grid: Bounded, method: str, layout: str, padding_mode: str, align_corners: bool
) -> Bounded:
    batch, channels, *sizes = x.shape
    dims = len(sizes)
    index, weights, torn, unsure = [], [], [], np.zeros((), bool)
    for dim, size in enumerate(sizes):
        along = moved(lambda a, dim=dim: a[:, dims - 1 - dim].reshape(batch, 1, -1), grid)
        at = _in_elements(along, size, align_corners)
        unsure = unsure | at.unknown
        if (method, padding_mode) == ("bilinear", "border"):
            # The same value, but the neighbour that is read with weight 0 is among the taps.
            at = Bounded(at.value.clip(0, size - 1), at.radius, at.dtype)
        # Each dim's taps get an axis of their own, behind (batch, channel, place).
        shape = (*at.shape, *(1,) * dim, -1)
        if method == "nearest":
            # TVM does not say which way a half rounds, so both neighbours are taps.
            ends = (np.rint(at.value), np.ceil(at.low - 0.5), np.floor(at.high + 0.5))
            nearest, low, high = (np.where(at.unknown, 0, end).astype(np.int64) for end in ends)
            places = np.stack([nearest, low + high - nearest], -1)
            torn.append(arithmetic.maybe((low != high).reshape(shape[:-1])))
        else:
            places, own = kernel_taps(at, _BICUBIC_ALPHA if method == "bicubic" else None)
            weights.append(moved(lambda a, shape=shape: a.reshape(shape), own))
        places = _folded(places, size, padding_mode, align_corners).clip(-1, size)
        index.append(places.reshape(*shape, *(1,) * (dims - 1 - dim)))
    leading = np.ix_(range(batch), range(channels), *[[0]] * (dims + 1))[:2]
    # One zero behind each dim serves for both of its sides.
    padding = [(0, 0), (0, 0), *[(0, 1)] * dims]
    result = moved(lambda a: np.pad(a, padding)[(*leading, *index)], x)
    if weights and padding_mode == "reflection":
        # A coordinate may be reflected before its taps are, and then another has the weight 0.
        wild = x.unknown | ~np.isfinite(x.value)
        unsure = unsure | wild.reshape(batch, channels, -1).any(-1, keepdims=True)
    for own in reversed(weights):
        result = blended(result, own)
    for doubt in reversed(torn):
        one, other = (moved(lambda a, tap=tap: a[..., tap], result) for tap in (0, 1))
        result = arithmetic.select(doubt, other, one)
    result = moved(lambda a: a.reshape(batch, channels, -1), result).unknown_where(unsure)
    return moved(lambda a: a.reshape(batch, channels, *grid.shape[2:]), result)


def _draw_grid_sample(g: Builder, x: Value) -> Drawn:
    dims = x.rank - 2
    places = g.shape(dims, min(g.room(*x.shape[:2], 16), 64), least=1)
    grid = g.operand((x.shape[0], dims, *places), x.dtype, Domain(-2, 2))
    method = g.choice(("bilinear", "nearest", "bicubic")[: 3 if dims == 2 else 2])
    return [x, grid], {"layout": channels_first(dims), "method": method}


def _infer_grid_sample(
    x: TensorType, grid: TensorType, method: str, layout: str, **_attrs: object
) -> TensorType:
    require(len(layout) == x.rank == grid.rank, "the layout does not suit the operands")
    require(grid.size and grid.shape[:2] == (x.shape[0], x.rank - 2), "the grid has a bad shape")
    require(method != "bicubic" or x.rank == 4, "only images are sampled bicubically")
    return TensorType(x.shape[:2] + grid.shape[2:], same_dtype(x, grid))


declare(
    Operator(
        "image.grid_sample",
        _infer_grid_sample,
        _grid_sample,
        Need(dtypes.FLOATS, 4, 5, nonempty=True, max_size=512),
        _draw_grid_sample,
        attrs={
            "method": "bilinear",
            "layout": "NCHW",
            "padding_mode": "zeros",
            "align_corners": False,
        },
        choices={
            "method": ("bilinear", "nearest", "bicubic"),
            "layout": ("NCHW", "NCDHW"),
            "padding_mode": ("zeros", "border", "reflection"),
        },
        relay=(
            "relay.image.grid_sample({args}, {method}, {layout}, {padding_mode}, {align_corners})"
        ),
        aliases=("grid_sample",),
        weight=0.3,
    )
)


def _draw_affine_grid(g: Builder) -> Drawn:
    relax = g.ir == "relax"
    dims, align_corners = 2 + (relax and g.chance(0.25)), not (relax and g.chance(0.4))
    size = tuple(g.dim(8, least=1 + align_corners) for _ in range(dims))
    theta = g.operand((g.dim(8), dims, dims + 1), g.dtype(dtypes.FLOATS))
    attrs: Attrs = {"size": size, "align_corners": align_corners}
    return [theta], attrs


def _infer_affine_grid(theta: TensorType, size: Shape, align_corners: bool) -> TensorType:
    require(dtypes.is_float(theta.dtype), "the matrices are not of floats")
    require(theta.size and theta.shape[1:] in ((2, 3), (3, 4)), "the matrices have a bad shape")
    check_counts("size", size, theta.shape[1], 1 + align_corners)
    return TensorType(theta.shape[:2] + size, theta.dtype)


def _affine_grid(theta: Bounded, size: Shape, align_corners: bool) -> Bounded:
    lines = [(2 * np.arange(n) + 1 - n) / (n - align_corners) for n in size]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)])
    # A point is a start plus some steps, so its error is not relative to itself.
    radius = np.full(points.shape, 4 * epsilon(theta.dtype))
    base = Bounded(points, radius, theta.dtype)
    return linear(lambda a, b: np.tensordot(a, b, 1), theta, base, terms=len(points))


def _relay_affine_grid(use: Use) -> str | None:
    plain = use.attrs["align_corners"] and len(use.attrs["size"]) == 2
    return use.format("relay.image.affine_grid({0}, {size})") if plain else None


declare(
    Operator(
        "image.affine_grid",
        _infer_affine_grid,
        _affine_grid,
        first=None,
        draw=_draw_affine_grid,
        attrs={"size": REQUIRED, "align_corners": True},
        relay=_relay_affine_grid,
        aliases=("affine_grid",),
        weight=0.3,
    )
)
