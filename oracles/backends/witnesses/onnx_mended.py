"""Operators that ONNX's reference evaluator gets wrong, written anew from the specification.

Mostly it gives an old opset the newest meaning. Left so, it would differ from onnxruntime, and
nothing would be judged just where importers go wrong; or, alone, it would raise false alarms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from generators.core.tensors import Array, Shape
from generators.onnx.meaning import is_mended
from generators.onnx.schemas import attribute_value, signature

# Of a node's attributes, with their defaults, and its operands. A tuple is several results.
_Meaning: TypeAlias = Callable[..., Any]
_Attrs: TypeAlias = dict[str, Any]
_MENDED: dict[str, _Meaning] = {}


def _mends(op: str) -> Callable[[_Meaning], _Meaning]:
    def register(meaning: _Meaning) -> _Meaning:
        _MENDED[op] = meaning
        return meaning

    return register


def _rows(a: _Attrs, x: Array) -> Array:
    """All axes from `axis` on count as one."""
    return x.reshape(int(np.prod(x.shape[: a["axis"]])), -1).astype(np.float64)


@_mends("LogSoftmax")
def _log_softmax(a: _Attrs, x: Array) -> Any:
    rows = _rows(a, x) - _rows(a, x).max(1, keepdims=True)
    return (rows - np.log(np.exp(rows).sum(1, keepdims=True))).reshape(x.shape).astype(x.dtype)


@_mends("Softmax")
def _softmax(a: _Attrs, x: Array) -> Any:
    return np.exp(_log_softmax(a, x.astype(np.float64))).astype(x.dtype)


@_mends("Hardmax")
def _hardmax(a: _Attrs, x: Array) -> Any:
    rows = _rows(a, x)
    return (np.arange(rows.shape[1]) == rows.argmax(1)[:, None]).reshape(x.shape).astype(x.dtype)


@_mends("BatchNormalization")
def _batch_normalization(a: _Attrs, x: Array, *statistics: Array) -> Any:
    """With one result it does not train, whatever `momentum` is."""
    scale, bias, mean, variance = (
        each.astype(np.float64).reshape(each.shape + (1,) * (x.ndim - 1 - each.ndim))
        for each in statistics
    )
    return ((x - mean) / np.sqrt(variance + a["epsilon"]) * scale + bias).astype(x.dtype)


@_mends("LRN")
def _local_response(a: _Attrs, x: Array) -> Any:
    """An even window reaches one channel further up than down."""
    size, squares = a["size"], x.astype(np.float64) ** 2
    windows = (slice(max(at - (size - 1) // 2, 0), at + size // 2 + 1) for at in range(x.shape[1]))
    sums = np.stack([squares[:, window].sum(1) for window in windows], 1)
    return (x / (a["bias"] + a["alpha"] / size * sums) ** a["beta"]).astype(x.dtype)


@_mends("Unsqueeze")
def _unsqueeze(a: _Attrs, x: Array) -> Any:
    return np.expand_dims(x, a["axes"])


@_mends("Squeeze")
def _squeeze(a: _Attrs, x: Array) -> Any:
    return np.squeeze(x, a["axes"])


@_mends("ReduceSumSquare")
def _sum_square(a: _Attrs, x: Array, axes: Array | None = None) -> Any:
    chosen = a.get("axes") if axes is None else tuple(axes.tolist())
    chosen = chosen or (() if a.get("noop_with_empty_axes") else None)
    wide = x.astype(np.float64) if x.dtype.kind == "f" else x
    return np.asarray(np.sum(wide * wide, chosen, keepdims=bool(a["keepdims"]))).astype(x.dtype)


@_mends("SequenceInsert")
def _insert(_: _Attrs, sequence: list[Array], x: Array, position: Array | None = None) -> Any:
    at = len(sequence) if position is None else position.item()
    return [*sequence[:at], x, *sequence[at:]]


@_mends("Optional")
@_mends("OptionalGetElement")
def _held(_: _Attrs, x: Array | None = None) -> Any:
    return x


@_mends("OptionalHasElement")
def _has_element(_: _Attrs, x: Array | None = None) -> Any:
    return np.array(x is not None)


@_mends("RoiAlign")
def _roi_align(a: _Attrs, x: Array, regions: Array, batches: Array) -> Any:
    """Samples are interpolated and then pooled, so `max` is of samples, not of their corners."""
    # Before the attribute came, no half pixel was subtracted.
    way: _Attrs = {"coordinate_transformation_mode": "output_half_pixel", **a, "mode": "avg"}

    def averaged(rows: Any, **changes: Any) -> Array:
        given = {"x": x, "regions": regions[rows], "batches": batches[rows]}
        node = helper.make_node("RoiAlign", list(given), ["y"], **(way | changes))
        (result,) = ReferenceEvaluator(node).run(None, given)
        return np.asarray(result)

    result = averaged(slice(None))
    if a["mode"] != "max":
        return result
    bins = np.array(result.shape[2:])
    for at, corners in enumerate(regions * a["spatial_scale"]):
        size = (corners[2:] - corners[:2])[::-1]
        if way["coordinate_transformation_mode"] != "half_pixel":
            size = np.maximum(size, 1)
        grid = np.ceil(size / bins) if a["sampling_ratio"] <= 0 else [a["sampling_ratio"]] * 2
        height, width = (bins * grid).astype(int).tolist()
        if min(height, width) > 0:
            # A bin with one sample holds just that sample.
            samples = averaged([at], output_height=height, output_width=width, sampling_ratio=1)
            pooled = samples.reshape(-1, bins[0], height // bins[0], bins[1], width // bins[1])
            result[at] = pooled.max((2, 4))
    return result


def _each(a: _Attrs, name: str, count: int, default: int) -> Array:
    return np.array(a.get(name) or (default,) * count)


def _last(indices: Iterable[Any]) -> Any:
    """An index of the last axes."""
    return (..., *indices)


def _shared_out(total: Array, auto_pad: str) -> Array:
    """The part of the pads that goes before."""
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


def _windows(a: _Attrs, sides: Shape) -> tuple[Shape, Iterator[tuple[list[Array], int]]]:
    """The sides of a pool's result. For each of its places: the indices of the window along each
    axis that are in the image, and how many elements are in the image or its pads."""
    count, size = len(sides), np.array(sides)
    strides, dilations = _each(a, "strides", count, 1), _each(a, "dilations", count, 1)
    span = (np.array(a["kernel_shape"]) - 1) * dilations + 1
    before, after = _each(a, "pads", 2 * count, 0).reshape(2, count)
    if a["auto_pad"].startswith("SAME"):
        results = -(-size // strides)
        total = np.maximum((results - 1) * strides + span - size, 0)
        before = _shared_out(total, a["auto_pad"])
        after = total - before
    elif a.get("ceil_mode") and a["auto_pad"] == "NOTSET":
        results = -(-(size + before + after - span) // strides) + 1
        results -= (results - 1) * strides >= size + before
    else:
        results = (size + before + after - span) // strides + 1

    def along(axis: int, at: int) -> tuple[Array, int]:
        taps = at * strides[axis] - before[axis] + np.arange(0, span[axis], dilations[axis])
        return taps[(taps >= 0) & (taps < size[axis])], (taps < size[axis] + after[axis]).sum()

    lines = [[along(axis, at) for at in range(results[axis])] for axis in range(count)]

    def window(place: Shape) -> tuple[list[Array], int]:
        taps, counts = zip(*(line[at] for line, at in zip(lines, place, strict=True)), strict=True)
        return list(taps), math.prod(counts)

    return tuple(results), map(window, np.ndindex(*results))


def _pooled(a: _Attrs, x: Array, reduce: Callable[[Array, int], Array]) -> Array:
    sides, windows = _windows(a, x.shape[2:])
    found = [
        reduce(x[_last(np.ix_(*taps))].reshape(*x.shape[:2], -1), padded)
        for taps, padded in windows
    ]
    return np.stack(found, -1).reshape(*x.shape[:2], *sides)


@_mends("AveragePool")
def _average_pool(a: _Attrs, x: Array) -> Any:
    def mean(window: Array, padded: int) -> Any:
        return window.sum(-1) / (padded if a.get("count_include_pad") else window.shape[-1])

    return _pooled(a, x.astype(np.float64), mean).astype(x.dtype)


@_mends("LpPool")
def _lp_pool(a: _Attrs, x: Array) -> Any:
    sums = _pooled(a, np.abs(x.astype(np.float64)) ** a["p"], lambda window, _: window.sum(-1))
    return (sums ** (1 / a["p"])).astype(x.dtype)


@_mends("MaxPool")
def _max_pool(a: _Attrs, x: Array) -> Any:
    def greatest(window: Array, _: int) -> Any:
        return np.take_along_axis(window, x.ravel()[window].argmax(-1)[..., None], -1)[..., 0]

    places = _pooled(a, np.arange(x.size).reshape(x.shape), greatest)
    plane, within = np.divmod(places, size := math.prod(x.shape[2:]))
    order: Any = "F" if a.get("storage_order") else "C"
    within = np.ravel_multi_index(np.unravel_index(within, x.shape[2:]), x.shape[2:], order=order)
    return x.ravel()[places], (plane * size + within).astype(np.int64)


@_mends("ConvTranspose")
def _conv_transpose(a: _Attrs, x: Array, weight: Array, bias: Array | None = None) -> Any:
    count, groups, size = x.ndim - 2, a["group"], np.array(x.shape[2:])
    strides, dilations = _each(a, "strides", count, 1), _each(a, "dilations", count, 1)
    reach = (size - 1) * strides + 1
    whole = reach + (np.array(weight.shape[2:]) - 1) * dilations
    whole += _each(a, "output_padding", count, 0)
    before, after = _each(a, "pads", 2 * count, 0).reshape(2, count)
    if a["output_shape"] or a["auto_pad"].startswith("SAME"):
        total = whole - (a["output_shape"] or size * strides)
        if (total < 0).any():
            raise ValueError("the result is larger than what the kernel reaches")
        before = _shared_out(total, a["auto_pad"])
        after = total - before
    images = x.astype(np.float64).reshape(len(x), groups, -1, *size)
    kernels = weight.astype(np.float64).reshape(groups, -1, *weight.shape[1:])
    result = np.zeros((len(x), groups, weight.shape[1], *whole))
    for tap in np.ndindex(*weight.shape[2:]):
        places = map(slice, tap * dilations, tap * dilations + reach, strides)
        result[_last(places)] += np.einsum("ngc...,gcm->ngm...", images, kernels[_last(tap)])
    result = result.reshape(len(x), -1, *whole)[_last(map(slice, before, whole - after))]
    return (result if bias is None else result + bias.reshape(-1, *(1,) * count)).astype(x.dtype)


class _Mended(OpRun):
    def _run(self, *operands: Any, **_: Any) -> tuple[Any, ...]:
        node = self.onnx_node
        known = signature(node.op_type, self.run_params["opsets"][""])
        stated = {each.name: attribute_value(each) for each in node.attribute}
        results = _MENDED[node.op_type]({**(known.defaults if known else {}), **stated}, *operands)
        return results[: len(node.output)] if isinstance(results, tuple) else (results,)

    def run(self, *operands: Any, **_: Any) -> tuple[Any, ...]:
        # The evaluator's own checks refuse an optional with nothing in it.
        return self._run(*operands)


@cache
def mended(version: int) -> list[Any]:
    """For the evaluator's `new_ops`, which knows a class by its name."""
    return [type(op, (_Mended,), {}) for op in _MENDED if is_mended(op, version)]
