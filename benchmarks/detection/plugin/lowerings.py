"""Faulty lowerings. Each gives None where its mistake does not apply, and TVM's own is used."""

from __future__ import annotations

import ctypes
from typing import Any

import tvm
from tvm import relax, topi

from benchmarks.detection.plugin.reading import dims, dtype, ints, permutation, reduced_axes


def padding_ends_swapped(_builder: Any, call: Any) -> Any:
    """Pads in front what belongs behind, where more belongs in front."""
    a, padding = call.attrs, ints(call.attrs.padding)
    if padding[:2] <= padding[2:]:
        return None
    window = (a.strides, padding[2:] + padding[:2], a.dilation, a.groups)
    layouts = (a.data_layout, a.kernel_layout, a.out_layout)
    return relax.op.nn.conv2d(*call.args, *window, *layouts, dtype(call))


def ceil_mode_counts_padding(_builder: Any, call: Any) -> Any:
    """The path for `ceil_mode` forgets `count_include_pad`."""
    a = call.attrs
    if not a.ceil_mode or a.count_include_pad:
        return None
    window = (a.pool_size, a.strides, a.padding, a.dilation)
    return relax.op.nn.avg_pool2d(*call.args, *window, True, True, a.layout, a.out_layout)


def wrap_clips(_builder: Any, call: Any) -> Any:
    a = call.attrs
    return relax.op.take(*call.args, a.axis, "clip") if a.mode == "wrap" else None


def logical_shift(_builder: Any, call: Any) -> Any:
    """A table of instructions has the unsigned shift in the row for int16."""
    if dtype(call) != "int16":
        return None
    return relax.op.right_shift(*(x.astype("uint16") for x in call.args)).astype("int16")


def single_precision(_builder: Any, call: Any) -> Any:
    """Calls `logf` for `log`."""
    if dtype(call) != "float64":
        return None
    return relax.op.log(call.args[0].astype("float32")).astype("float64")


def narrow_accumulator(_builder: Any, call: Any) -> Any:
    """Widens the sum, and not its terms."""
    narrow = dtype(call.args[0])
    if "int" not in narrow or not narrow == dtype(call.args[1]) != dtype(call):
        return None
    return relax.op.matmul(*call.args).astype(dtype(call))


def inverse_permutation(builder: Any, call: Any) -> Any:
    """The general path, behind those for ranks up to 4, scatters where it should gather."""
    axes = permutation(call)
    if len(axes) < 5:
        return None
    inverse = [axes.index(axis) for axis in range(len(axes))]

    def compute(x: Any) -> Any:
        return topi.reshape(topi.transpose(x, inverse), [x.shape[axis] for axis in axes])

    return builder.call_te(compute, *call.args)


def remainder_dropped(_builder: Any, call: Any) -> Any:
    """A long row is summed in vectors of 16, with no loop for the rest."""
    shape = dims(call.args[0])
    last = len(shape) - 1
    if last not in reduced_axes(call) or (size := shape[last] or 0) <= 64 or not size % 16:
        return None
    whole = relax.op.strided_slice(call.args[0], [last], [0], [size - size % 16])
    return relax.op.sum(whole, call.attrs.axis, call.attrs.keepdims)


def last_of_a_tie(builder: Any, call: Any) -> Any:
    """Compares with <= for <."""
    a = call.attrs

    def compute(x: Any) -> Any:
        return topi.argmin(x, a.axis, a.keepdims, select_last_index=True).astype(dtype(call))

    return builder.call_te(compute, *call.args) if dims(call.args[0]) else None


def empty_operand_ends_copy(_builder: Any, call: Any) -> Any:
    """Has `break` for `continue`."""
    parts = list(getattr(call.args[0], "fields", ()))
    empty = [index for index, part in enumerate(parts[:-1]) if 0 in dims(part)]
    if not empty or 0 in dims(call):
        return None
    rest = [relax.op.zeros_like(part) for part in parts[empty[0] + 1 :]]
    return relax.op.concat([*parts[: empty[0]], *rest], call.attrs.axis)


def unshifted_exponent(builder: Any, call: Any) -> Any:
    """Does not subtract the maximum first."""

    def compute(x: Any) -> Any:
        return x - topi.log(topi.sum(topi.exp(x), call.attrs.axis, keepdims=True))

    return builder.call_te(compute, *call.args)


def repeats_overrun(_builder: Any, call: Any) -> None:
    """Indexes the shape by the repeats, unchecked."""
    if len(call.attrs.repeats) > len(dims(call.args[0])):
        ctypes.string_at(0)


def negative_axis_unsorted(_builder: Any, call: Any) -> None:
    """Sorts the axes before it has made them positive."""
    axes = [axis % len(dims(call)) for axis in sorted(ints(call.attrs.axis))]
    assert axes == sorted(axes), "the axes must ascend"


def division_rounds_down(_builder: Any, call: Any) -> Any:
    """A strength reduction that is right only for operands of one sign."""
    optimised = tvm.transform.PassContext.current().opt_level >= 4
    return relax.op.floor_divide(*call.args) if optimised and dtype(call)[:3] == "int" else None


def pad_value_lost(builder: Any, call: Any) -> Any:
    """The GPU's version clears the result and copies the operand in."""
    target, widths = tvm.target.Target.current(allow_none=True), ints(call.attrs.pad_width)
    if target is None or "gpu" not in target.keys or call.attrs.pad_mode != "constant":
        return None
    return builder.call_te(topi.nn.pad, call.args[0], widths[::2], widths[1::2], 0)


def barrier_dropped(source: str) -> str:
    """Takes the last barrier for redundant."""
    before, barrier, after = source.rpartition("__syncthreads();")
    return before + after if barrier else source
