"""What a witness must know of ONNX's operators: how they round, and where they are undefined."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from generators.core.bounds import Bounded, WouldTrap
from generators.core.dtypes import TABLE, is_float
from generators.core.tensors import Array, array_of
from generators.model.program import Node
from generators.model.spread import Rounding
from generators.onnx.schemas import DTYPES

# Sums and products of a few multiples of its reciprocal are exact in float32.
_SHORT_FRACTION = 256
SINGLE_EPSILON, _LONG_SUMS_EPSILON = 2.0**-23, 2.0**-36
# A quotient of quarters up to this is not rounded across a whole number, even in float16.
_SMALL_QUARTERS = 32
# They fit an int8, and their count is prime, so that neighbours in a column differ too.
_PIXEL_NUMBERS = np.arange(97) + 20


def named(words: str) -> frozenset[str]:
    return frozenset(words.split())


ON_NON_NUMBERS = named("IsNaN IsInf")
GIVE_NO_TENSOR = named(
    "SequenceConstruct SequenceEmpty SequenceInsert SequenceErase SplitToSequence Optional"
)
_SETTINGS = named(
    "shape axes axis starts ends steps pads repeats split k depth scales sizes size roi position"
    " output_shape start limit delta values ratio training_mode sequence_lens iou_threshold"
    " score_threshold max_output_boxes_per_class y_scale x_scale"
)
# Other operators give these slots' names to data.
_SETTINGS_BY_PLACE = (("ConstantOfShape", 0), ("Compress", 1), ("TopK", 1))
EXACT = ON_NON_NUMBERS | named(
    "Abs Neg Sign Relu Clip Min Max Floor Ceil Round Equal Less LessOrEqual Greater GreaterOrEqual"
    " Where Identity Dropout Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Pad"
    " Tile Expand Gather GatherElements GatherND Compress Trilu DepthToSpace SpaceToDepth OneHot"
    " EyeLike Shape Size ConstantOfShape NonZero Unique TopK ArgMax ArgMin Hardmax ReduceMax"
    " ReduceMin MaxPool GlobalMaxPool MaxUnpool ReverseSequence SequenceAt SequenceLength"
    " ConcatFromSequence OptionalGetElement OptionalHasElement CenterCropPad NonMaxSuppression"
)
_WITHOUT_CONSTANTS = named("MatMul Einsum Sum CumSum ReduceSum ReduceProd")
_ROUNDED_ONCE = named("Add Sub Mul Div Sqrt Reciprocal")
# These choose by comparing, and the specification does not say where NaN then stands.
_COMPARING = named(
    "Min Max ReduceMax ReduceMin ArgMax ArgMin Hardmax TopK Unique MaxPool GlobalMaxPool Clip Relu"
    " Sign Shrink ThresholdedRelu HardSigmoid NonMaxSuppression DynamicQuantizeLinear"
)
# A NaN changes what these give for the other elements too.
_RANKING = named("Hardmax TopK Unique NonMaxSuppression DynamicQuantizeLinear")
# The specification asks for a tensor of empty shape. Both witnesses take any of one element.
_SCALARS = (("Clip", "min"), ("Clip", "max"))
_SCATTERS = named("Scatter ScatterElements ScatterND")
# ONNX's reference evaluator gets these wrong before that opset, or at all. The witness has its own.
_MENDED = {
    **dict.fromkeys(named("Softmax LogSoftmax Hardmax Squeeze Unsqueeze"), 13),
    "BatchNormalization": 14,
    **dict.fromkeys(
        named("MaxPool AveragePool LpPool ConvTranspose ReduceSumSquare LRN"), math.inf
    ),
    **dict.fromkeys(
        named("RoiAlign SequenceInsert Optional OptionalGetElement OptionalHasElement"), math.inf
    ),
}


def is_mended(op: str, version: int) -> bool:
    return version < _MENDED.get(op, 0)


def check_modes(nodes: Iterable[Node], version: int) -> None:
    """ONNX's checker reads no attribute's value, and onnxruntime still takes a dropped one."""
    modes = [node.attrs.get("coordinate_transformation_mode") for node in nodes]
    if version >= 13 and "tf_half_pixel_for_nn" in modes:
        raise WouldTrap("the model is invalid: opset 13 dropped tf_half_pixel_for_nn")


def is_setting(node: Node, at: int) -> bool:
    """See `Dialect.is_setting`."""
    return node.slots[at] in _SETTINGS or (node.op, at) in _SETTINGS_BY_PLACE


def _cast_to(node: Node, args: Sequence[Bounded | None]) -> str | None:
    if node.op == "CastLike" and args[1:] and args[1]:
        return args[1].dtype
    return DTYPES.get(node.attrs.get("to", 0)) if node.op == "Cast" else None


def _divides_by_a_power_of_two(op: str, args: Sequence[Bounded | None]) -> bool:
    if op == "DynamicQuantizeLinear" and (x := args[0]) and x.exact:
        scale = (float(x.value.max(initial=0)) - float(x.value.min(initial=0))) / 255
        return math.frexp(scale)[0] == 0.5
    return bool(op == "QuantizeLinear" and args[1] and (np.frexp(args[1].value)[0] == 0.5).all())


def _steps_exactly(node: Node, args: Sequence[Bounded | None]) -> bool:
    """Whether nothing is rounded before its step, so that the step's own side can be judged."""
    if node.op in ("ThresholdedRelu", "Shrink"):
        numbers = np.array(list(node.attrs.values()), float)
    elif node.op == "Mod" and all(x and x.exact and is_float(x.dtype) for x in args):
        numbers = np.concatenate([x.value.ravel() for x in args if x])
    else:
        return False
    return bool(((numbers * 4 % 1 == 0) & (np.abs(numbers) <= _SMALL_QUARTERS)).all())


def finest(node: Node) -> float:
    """The epsilon that a float64 is held to. ONNX holds its attributes, and the constants of its
    formulas, in float32. A sum has none, but may round the same way in each of a million terms."""
    return _LONG_SUMS_EPSILON if node.op in _WITHOUT_CONSTANTS else SINGLE_EPSILON


def rounding(node: Node, args: Sequence[Bounded | None]) -> Rounding:
    if (to := _cast_to(node, args)) and args[0]:
        narrows = TABLE[to].digits < TABLE[args[0].dtype].digits
        return Rounding.ONCE if narrows else Rounding.NONE
    if _divides_by_a_power_of_two(node.op, args):
        # Such a quotient is exact, so the way in which halves round can be judged.
        return Rounding.NONE
    if _steps_exactly(node, args):
        return Rounding.ONCE
    if node.op in EXACT or (node.op in _SCATTERS and _overwrites(node)):
        return Rounding.NONE
    return Rounding.ONCE if node.op in _ROUNDED_ONCE else Rounding.FORMULA


def with_rounded_coordinates(node: Node, values: Mapping[str, Bounded]) -> Mapping[str, Bounded]:
    """Coordinates from a scale or a region such as 0.3 are rounded. One that lies on the border of
    a pixel may fall to either side, so those settings get a radius, and are shaken."""
    if node.op not in ("Resize", "Upsample"):
        return values
    loose = dict(values)
    for slot, name in zip(node.slots, node.args, strict=True):
        if slot in ("roi", "scales") and name in values:
            x = values[name]
            is_long = x.value * _SHORT_FRACTION % 1 != 0
            if slot == "roi":
                # An axis' start and end have a part in each of its coordinates.
                is_long |= np.roll(is_long, is_long.size // 2)
            else:
                # Shaking a scale such as a third must not change the size of the result.
                sizes = np.multiply.outer(x.value, [n for n in values[node.args[0]].shape if n])
                is_long &= ~np.isclose(sizes, sizes.round(), rtol=1e-5, atol=0).any(-1)
            radius = is_long * 4 * np.finfo(np.float32).eps * np.maximum(np.abs(x.value), 1)
            loose[name] = replace(x, radius=x.radius + radius)
    return loose


def interpolates(node: Node) -> bool:
    return node.op in ("Resize", "Upsample") and node.attrs.get("mode", "nearest") != "nearest"


def with_numbered_pixels(node: Node, values: Mapping[str, Bounded]) -> Mapping[str, Bounded] | None:
    """Operands on which a result shows which pixel it took, if rounding has a say in that.

    The image itself may hide the choice. At its edge, the pixel before and what lies beyond may be
    equal, while the one between them, which no shaken coordinate hits, is not.
    """
    if node.op not in ("Resize", "Upsample") or interpolates(node):
        return None
    name, x = node.args[0], values[node.args[0]]
    if all(setting.exact for other, setting in values.items() if other != name):
        return None
    numbers = np.resize(_PIXEL_NUMBERS, x.shape)
    return {**values, name: Bounded.of(array_of(numbers, x.dtype))}


def _overwrites(node: Node) -> bool:
    return bool(node.attrs.get("reduction", "none") == "none")


def _targets(node: Node, data: Array, indices: Array) -> Array:
    """One row for each place that a scatter writes to."""
    if node.op == "ScatterND":
        rows = indices.reshape(-1, indices.shape[-1])
        return np.asarray(rows % np.array(data.shape[: rows.shape[1]]))
    axis, places = node.attrs.get("axis", 0), np.indices(indices.shape)
    places[axis] = indices % data.shape[axis]
    return places.reshape(indices.ndim, -1).T


def _repeats_an_axis(node: Node, args: Sequence[Bounded | None], rank: int) -> bool:
    given = dict(zip(node.slots, args, strict=False)).get("axes")
    axes = np.ravel(given.value if given else node.attrs.get("axes", ()))
    rank += len(axes) * (node.op == "Unsqueeze")
    return len(np.unique(np.where(axes < 0, axes + rank, axes))) < len(axes)


def _lacks_room(node: Node, sides: Sequence[int]) -> bool:
    """For a single window. The formula for the result's size then gives 0, and runtimes 1."""
    attrs, count = node.attrs, len(sides)
    if attrs.get("ceil_mode") or attrs.get("auto_pad", "").startswith("SAME"):
        return False
    spans = (np.array(attrs["kernel_shape"]) - 1) * attrs.get("dilations", 1) + 1
    pads = np.reshape(attrs.get("pads", (0,) * 2 * count), (2, count)).sum(0)
    return bool((spans > sides + pads).any())


def _why_undefined(node: Node, args: Sequence[Bounded | None]) -> str | None:
    op, (x, y) = node.op, [*args, None, None][:2]
    if x is None:
        return None
    given = zip(node.slots, args, strict=False)
    if any(each and each.rank and (op, slot) in _SCALARS for slot, each in given):
        return "an operand that must be a scalar has a dim"
    if _repeats_an_axis(node, args, len(x.shape)):
        return "an axis is named twice"
    if (to := _cast_to(node, args)) and to != "bool" and is_float(x.dtype) and not is_float(to):
        limits = np.iinfo(to)
        fits = (x.low >= limits.min) & (x.high < limits.max) & ~x.unknown
        return None if fits.all() else "a number does not fit the integer type"
    if op in _COMPARING or node.attrs.get("reduction") in ("max", "min"):
        floats = (each for each in args if each and is_float(each.dtype))
        # Elsewhere an element that is not known only spreads to the results that it reaches.
        nans = (np.isnan(x.value) & (~x.unknown | (op in _RANKING)) for x in floats)
        if any(mask.any() for mask in nans):
            return "NaN has no place in an order"
    if op in ("MaxPool", "AveragePool", "LpPool") and _lacks_room(node, x.shape[2:]):
        return "its window is larger than its input"
    if op == "PRelu" and y and np.broadcast_shapes(x.shape, y.shape) != x.shape:
        return "its slope does not broadcast one way"
    if op == "TopK" and not node.attrs.get("sorted", 1):
        return "its order is open"
    if op == "Dropout" and args[2:] and args[2] and args[2].value.any():
        return "it is random" if y is None or y.value.any() else None
    if y is None or not y.value.size:
        return None
    if op == "Compress":
        length = x.shape[node.attrs["axis"]] if "axis" in node.attrs else x.value.size
        return "its condition is longer than its input" if y.value.size > length else None
    if op in ("Div", "Mod") and not is_float(y.dtype) and not y.value.all():
        return "an integer is divided by zero"
    if op == "Pow" and not is_float(x.dtype):
        power = np.abs(x.value.astype(np.float64)) ** y.value.astype(np.float64)
        whole = (y.value >= 0).all() and (y.value == np.floor(y.value)).all() and y.exact
        return None if whole and (power < np.iinfo(x.dtype).max).all() else "a power is no integer"
    if op == "BitShift" and (y.value >= 8 * y.value.itemsize).any():
        return "a shift is as long as its type"
    if op in ("QuantizeLinear", "DequantizeLinear") and not (y.value > 0).all():
        return "a scale is not positive"
    if op == "DequantizeLinear" and x.dtype == "int32":
        return "an int32 has no zero point" if any(z and z.value.any() for z in args[2:]) else None
    if op == "MaxUnpool" or (op in _SCATTERS and _overwrites(node)):
        rows = y.value.reshape(-1, 1) if op == "MaxUnpool" else _targets(node, x.value, y.value)
        return "an element is written twice" if len(np.unique(rows, axis=0)) < len(rows) else None
    return None


def check_defined(node: Node, args: Sequence[Bounded | None]) -> None:
    """Both witnesses may agree where the specification is silent. Raises `WouldTrap`."""
    try:
        reason = _why_undefined(node, args)
    except (IndexError, TypeError, ValueError):
        reason = "its operands do not fit"
    if reason:
        raise WouldTrap(f"{node.op}: {reason}")
