"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from generators.core.tensors import Shape, TensorType, require
from generators.model.builder import Value
from generators.onnx.operator import Draft, rule

_SAME = ("SAME_UPPER", "SAME_LOWER")


def image(n: Draft, spatial: Sequence[int] = (2, 2, 2, 1, 1, 3)) -> Value:
    """A first operand with a batch, channels, and one of these counts of spatial axes."""
    g, allowed = n.g, n.admitted()

    def suits(x: Value) -> bool:
        return x.dtype in allowed and x.rank - 2 in spatial and 0 < x.size <= 512

    if found := g.existing(suits, 0.9):
        return found
    count = g.choice(spatial)
    sides = [g.integer(1 if g.chance(0.15) else 3, (9, 7, 4)[count - 1]) for _ in range(count)]
    return g.fresh((g.choice((1, 1, 2)), g.choice((1, 2, 2, 3, 4)), *sides), n.dtype())


def _each(n: Draft, name: str, count: int, options: Sequence[int], rate: float) -> Shape:
    """An attribute with a number for each spatial axis. The first option is its default."""
    default = (options[0],) * count
    if not n.has(name):
        return default
    values = tuple(n.g.choice(options) for _ in range(count)) if n.g.chance(rate) else default
    n.state(name, values, default)
    return values


class _Window(NamedTuple):
    kernel: Shape
    # Of the result.
    sides: Shape


def _window(n: Draft, sides: Shape) -> _Window:
    """Draw the attributes of a sliding window that always covers an element."""
    g, count = n.g, len(sides)
    padding = n.g.choice((*_SAME, "VALID")) if g.chance(0.35) else "NOTSET"
    n.state("auto_pad", padding)
    strides = _each(n, "strides", count, (1, 2, 2, 3), 0.65)
    # With automatic pads, onnxruntime dilates a pool against the specification.
    disputed = padding in _SAME and n.op != "Conv"
    dilations = _each(n, "dilations", count, (1, 2, 2, 3), 0 if disputed else 0.35)
    ceil = n.attr("ceil_mode", int(padding == "NOTSET"), otherwise=0)
    padded = padding == "NOTSET" and g.chance(0.65)
    kernel, before, after, results = [], [], [], []
    for side, stride, dilation in zip(sides, strides, dilations, strict=True):
        most = min(4, (side - 1) // dilation + 1)
        # With pads, a window may be wider than a small image, as in a network's last layers.
        if dilation == 1 and (padded or padding in _SAME):
            most = max(most, 3)
        size = g.integer(min(2, most) if g.chance(0.8) else 1, most)
        if padding in _SAME and n.op != "Conv":
            # A window that is shorter than its stride can need negative pads.
            size = max(size, (side - 1) % stride + 1)
        elif padding in _SAME:
            # Pads of -1 in all come to none. With fewer, onnxruntime shifts the windows.
            size = max(size, (side - 1) % stride)
        low, high = (g.integer(0, (size - (n.op != "Conv")) * padded) for _ in range(2))
        if padded and side < size:
            low, high = max(low, size // 2), max(high, (size - 1) // 2)
        slack = side + low + high - (size - 1) * dilation - 1
        result = (-(-slack // stride) if ceil else slack // stride) + 1
        if ceil and (result - 1) * stride >= side + low:
            # A window that starts in the far pad is dropped. Earlier opsets did not say so.
            require(n.since >= 22, "a window starts in the pad")
            result -= 1
        results.append(-(-side // stride) if padding in _SAME else result)
        kernel.append(size)
        before.append(low)
        after.append(high)
    if padding == "NOTSET":
        n.state("pads", (*before, *after), (0,) * 2 * count)
    return _Window(tuple(kernel), tuple(results))


def _groups(n: Draft, channels: int) -> int:
    options = [k for k in range(1, channels + 1) if channels % k == 0]
    return int(n.attr("group", *options))


def _bias(n: Draft, channels: int, dtype: str) -> Value | None:
    return n.g.operand((channels,), dtype) if n.g.chance(0.5) else None


@rule("Conv", 4)
def _conv(n: Draft) -> None:
    x = image(n)
    groups, window = _groups(n, x.shape[1]), _window(n, x.shape[2:])
    channels = groups * n.g.dim(3)
    n.state("kernel_shape", window.kernel, window.kernel)
    weight = n.g.operand((channels, x.shape[1] // groups, *window.kernel), x.dtype)
    n.emit(x, weight, _bias(n, channels, x.dtype), shape=(x.shape[0], channels, *window.sides))


@rule("ConvTranspose", 4)
def _conv_transpose(n: Draft) -> None:
    g, x = n.g, image(n)
    count, groups = x.rank - 2, _groups(n, x.shape[1])
    # Before opset 11, the specification put the odd pad at the other end.
    way = g.choice(("NOTSET",) * 5 + ("VALID",) + (*_SAME, "output_shape") * (n.since >= 11))
    strides = _each(n, "strides", count, (1, 2, 2, 3) if count < 3 else (1, 2), 0.7)
    dilations = _each(n, "dilations", count, (1, 2), 0.3)
    kernel = tuple(g.integer(stride if way in _SAME else 1, 3) for stride in strides)
    extra = tuple(
        g.integer(0, stride - 1) * g.chance(0.4 * (way not in _SAME)) for stride in strides
    )
    n.state("output_padding", extra, (0,) * count)
    n.state("kernel_shape", kernel, kernel)
    before, after, sides = [], [], []
    for at, side in enumerate(x.shape[2:]):
        whole = strides[at] * (side - 1) + extra[at] + (kernel[at] - 1) * dilations[at] + 1
        # ONNX's checker refuses an `output_shape` that is smaller than the input.
        spare = whole - (side if way == "output_shape" else 1)
        most = min(2, spare // 2) * (way != "VALID" and g.chance(0.6))
        before.append(g.integer(0, most))
        after.append(g.integer(0, most))
        sides.append(side * strides[at] if way in _SAME else whole - before[-1] - after[-1])
    if way == "output_shape":
        n.state("output_shape", tuple(sides))
    else:
        n.state("auto_pad", way)
    if way == "NOTSET":
        n.state("pads", (*before, *after), (0,) * 2 * count)
    each = g.dim(3)
    weight = g.operand((x.shape[1], each, *kernel), x.dtype)
    n.emit(x, weight, _bias(n, each * groups, x.dtype), shape=(x.shape[0], each * groups, *sides))


@rule("MaxPool AveragePool", 3)
@rule("LpPool", 2, since=2)
def _pool(n: Draft) -> None:
    g, x = n.g, image(n)
    window = _window(n, x.shape[2:])
    n.state("kernel_shape", window.kernel)
    n.attr("p", 1, 3)
    shape, count = (*x.shape[:2], *window.sides), 1
    if n.has("storage_order") and g.chance(0.35) and (x.size <= 128 or "int8" not in x.dtype):
        # Of equal elements, any could be the one whose index is given.
        distinct = g.rng().permutation(x.size).reshape(x.shape)
        x, count = g.fixed(distinct - x.size // 2 * (x.dtype != "uint8"), x.dtype), 2
    n.emit(x, count=count, types=[TensorType(shape, x.dtype), TensorType(shape, "int64")])


@rule("GlobalAveragePool GlobalMaxPool", 0.5)
@rule("GlobalLpPool", 0.7, since=2)
def _global_pool(n: Draft) -> None:
    n.attr("p", 1, 3)
    n.emit(image(n))


@rule("MaxUnpool", 1.2)
def _unpool(n: Draft) -> None:
    g, x = n.g, image(n)
    count = x.rank - 2
    kernel = tuple(g.integer(1, 3 if count < 3 else 2) for _ in range(count))
    strides = _each(n, "strides", count, (1, 2, 2), 0.8)
    pads = [int(size == 3 and g.chance(0.3)) for size in kernel * 2]
    n.state("kernel_shape", kernel)
    n.state("pads", tuple(pads), (0,) * 2 * count)
    sides = [
        (side - 1) * strides[at] + kernel[at] - pads[at] - pads[at + count]
        for at, side in enumerate(x.shape[2:])
    ]
    shape = (*x.shape[:2], *sides)
    # Distinct, and each in its own plane.
    plane, taken = math.prod(sides), math.prod(x.shape[2:])
    places = np.sort(g.rng().random((x.size // taken, plane)).argsort(-1)[:, :taken])
    places += np.arange(len(places))[:, None] * plane
    if g.chance(0.4):
        n.fix("output_shape", shape)
    n.emit(x, g.fixed(places.reshape(x.shape), "int64"), shape=shape)
