"""Convolutions, pooling and resampling."""

from __future__ import annotations

import re
from typing import Any

from generators.core.tensors import Domain, Shape, TensorType
from generators.torch.call import Call
from generators.torch.rule import FLOATS, WIDE, rule

_FLAG = (True, False)


def _count(c: Call) -> int:
    """Of spatial dims."""
    return int(match[1]) if (match := re.search(r"(\d)d", c.op)) else c.integer(1, 3)


def _each(c: Call, count: int, low: int, high: int) -> Shape:
    return tuple(c.integer(low, high) for _ in range(count))


def _image(c: Call, slot: str, least: Shape, channels: int, batched: bool = False) -> TensorType:
    batch = (c.integer(1, 2),) if batched or c.everyday or c.chance(0.7) else ()
    spatial = tuple(size + c.integer(0, 6 - len(least)) for size in least)
    return c.main(slot, shape=(*batch, channels, *spatial))


def _state(c: Call, name: str, values: Shape, default: int | None = None) -> None:
    """Equal values may be stated once, and defaults not at all."""
    if set(values) != {default} or c.chance(0.3):
        c.set(**{name: values[:1] if len(set(values)) == 1 and c.chance(0.25) else values})


@rule("conv1d conv2d conv3d conv_transpose1d conv_transpose2d", WIDE, "input weight bias")
@rule("convolution", WIDE, "input weight bias", nones=("bias",))
def _convolution(c: Call) -> None:
    count, general = _count(c), c.op == "convolution"
    transposed = "transpose" in c.op or (general and c.chance(0.3))
    groups, inner, outer = c.choice((1, 1, 2, 3)), c.integer(1, 3), c.integer(1, 3)
    kernel = _each(c, count, 1, 3)
    stride, dilation = _each(c, count, 1, c.integer(1, 3)), _each(c, count, 1, c.choice((1, 2, 2)))
    padding = _each(c, count, 0, c.choice((0, 1, 2)))
    least = tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True))
    if transposed:
        least = tuple(2 * amount + 1 for amount in padding)
    x = _image(c, "input", least, groups * inner, general)
    channels = (groups * inner, outer) if transposed else (groups * outer, inner)
    c.weight("weight", (*channels, *kernel), x.dtype)
    if c.chance(0.5):
        c.weight("bias", (groups * outer,), x.dtype)
    extra = tuple(c.integer(0, step - 1) * transposed for step in stride)
    if general:
        c.set(stride=stride, padding=padding, dilation=dilation, transposed=transposed)
        c.set(output_padding=extra, groups=groups)
        return
    _state(c, "stride", stride, 1)
    _state(c, "padding", padding, 0)
    _state(c, "dilation", dilation, 1)
    c.may(1 if groups > 1 else 0.2, groups=(groups,))
    if transposed:
        _state(c, "output_padding", extra, 0)
    elif set(stride) == {1}:
        c.may(0.15, padding=("same", "valid"))


@rule("avg_pool1d avg_pool2d avg_pool3d", WIDE)
@rule("max_pool1d max_pool2d max_pool3d", FLOATS, exact=True)
@rule("max_pool2d_with_indices max_pool3d_with_indices", FLOATS, exact=True, ties=True)
def _pool(c: Call) -> None:
    count, averages = _count(c), c.op.startswith("avg")
    kernel = _each(c, count, 1 + c.everyday, 3 + (count < 3))
    dilation = _each(c, count, 1, 1 + (not averages and c.chance(0.5)))
    least = tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True))
    _image(c, "self", least, c.integer(1, 2))
    _state(c, "kernel_size", kernel)
    if c.chance(0.7):
        _state(c, "stride", _each(c, count, 1, 3))
    _state(c, "padding", tuple(c.integer(0, size // 2) for size in kernel), 0)
    c.may(ceil_mode=_FLAG)
    if averages:
        c.may(count_include_pad=_FLAG)
        c.may(0.2 * (count > 1), divisor_override=(1, 3))
    else:
        _state(c, "dilation", dilation, 1)
    c.results = 1 + c.op.endswith("indices")


@rule("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", WIDE, "self output_size")
@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d", WIDE, "self output_size")
def _adaptive_pool(c: Call) -> None:
    _image(c, "self", (1,) * (count := _count(c)), c.integer(1, 2))
    c.set(output_size=_each(c, count, 1, 4))


@rule("upsample_nearest1d upsample_nearest2d upsample_linear1d", WIDE, "input")
@rule("upsample_bilinear2d upsample_bicubic2d _upsample_bilinear2d_aa", WIDE, "input")
def _upsample(c: Call) -> None:
    _image(c, "input", (2,) * (count := _count(c)), c.integer(1, 2), batched=True)
    sizes: dict[str, Any] = {"output_size": _each(c, count, 1, 8), "scale_factors": None}
    if c.chance(0.5):
        factors = tuple(c.choice((2.0, 1.5, 0.5, 1.0, 3.0, 1.25)) for _ in range(count))
        sizes = {"output_size": None, "scale_factors": factors}
    if "nearest" not in c.op:
        sizes["align_corners"] = c.chance(0.5) and not c.op.endswith("_aa")
    c.set(**sizes)


@rule("grid_sampler_2d", WIDE, "input grid")
def _grid_sampler(c: Call) -> None:
    x = _image(c, "input", (2, 2), c.integer(1, 2), batched=True)
    c.operand("grid", (x.shape[0], *_each(c, 2, 1, 3), 2), x.dtype, Domain(-1.4, 1.4))
    c.set(interpolation_mode=c.integer(0, 2), padding_mode=c.integer(0, 2))
    c.set(align_corners=c.chance(0.5))


@rule("affine_grid_generator", WIDE, "theta size")
def _affine_grid(c: Call) -> None:
    count, batch = c.choice((2, 2, 3)), c.integer(1, 2)
    c.main("theta", shape=(batch, count, count + 1))
    c.set(size=(batch, 1, *_each(c, count, 2, 4)), align_corners=c.chance(0.5))
