"""A plugin of Relax fusions for TVM 0.27. Whoever works on the generators should not read this.

A rule gives what replaces a call, or None. Unless `faulty`, it has its one mistake mended.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax import dpl, op
from tvm_ffi import structural_equal

# Its second argument is the match of its pattern or, if it has none, a way to look at producers.
Rule = Callable[[Any, Any, bool], Any]
PATTERNS: dict[Rule, Any] = {}
X, Y, Z = dpl.wildcard(), dpl.wildcard(), dpl.wildcard()
C, D = dpl.is_const(), dpl.is_const()
_WIDE = ("int32", "int64", "float32", "float64")


def _is(name: str, *operands: Any) -> Any:
    return dpl.is_op(f"relax.{name}")(*operands)


def _matching(pattern: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        PATTERNS[rule] = pattern
        return rule

    return register


def _name(call: Any) -> str:
    return getattr(getattr(call, "op", None), "name", "").removeprefix("relax.")


def _dtype(value: Any) -> str:
    return str(value.ty.dtype.dtype)


def _is_float(value: Any) -> bool:
    return _dtype(value) in ("float16", "float32", "float64")


def _scalar(value: Any) -> Any:
    """The number in a constant of one element, else None."""
    data: Any = getattr(value, "value", None)
    return array.item() if hasattr(data, "numpy") and (array := data.numpy()).size == 1 else None


def _axes(reduction: Any) -> list[int]:
    rank, axes = reduction.args[0].ty.ndim, reduction.attrs.axis
    return list(range(rank)) if axes is None else sorted(int(axis) % rank for axis in axes)


def _axis(call: Any) -> Any:
    """The one axis of an operator that keeps the rank, counted from the front, else None."""
    axis, rank = call.attrs.axis, call.args[0].ty.ndim
    return None if axis is None or rank < 1 else int(axis) % rank


def _order(permutation: Any) -> list[int]:
    rank, axes = permutation.ty.ndim, permutation.attrs.axes
    return list(range(rank))[::-1] if axes is None else [int(axis) % rank for axis in axes]


def _integer(value: Any) -> int | None:
    number = getattr(value, "value", None)
    return number if isinstance(number, int) else None


def _shape(value: Any) -> Any:
    """The sizes of a tensor if all are known, else None."""
    sizes = [_integer(size) for size in getattr(value.ty.shape, "values", [None])]
    return None if None in sizes else sizes


def _is_plain_pool(pool: Any) -> bool:
    """Of floats in NCHW, with some of the input in every window."""
    a = pool.attrs
    if (a.layout, a.out_layout) != ("NCHW", "NCHW") or a.ceil_mode or not _is_float(pool):
        return False
    return set(map(int, a.dilation)) == {1} and max(map(int, a.padding)) < min(
        map(int, a.pool_size)
    )


def _window(call: Any, source: Any) -> list[range] | None:
    """What a static, forward, non-empty slice keeps of each axis, else None."""
    if _name(call) != "strided_slice" or not (shape := _shape(call.args[0])):
        return None
    columns: list[Any] = [
        list(map(_integer, getattr(source(arg), "fields", [None]))) for arg in call.args[1:]
    ]
    if any(None in column for column in columns):
        return None
    window = [range(size) for size in shape]
    for axis, *bounds in zip(*columns, strict=True):
        window[axis] = window[axis][slice(*bounds)]
    return window if all(kept and kept.step > 0 for kept in window) else None


def _sliced(value: Any, window: list[range]) -> Any:
    begin, end, steps = zip(*((kept.start, kept.stop, kept.step) for kept in window), strict=True)
    return op.strided_slice(value, list(range(len(window))), begin, end, steps)


_CENTRED = _is("subtract", X, _CENTRE := _is("mean", X))


@_matching(_is("mean", _is("square", _CENTRED) | _is("multiply", _CENTRED, _CENTRED)))
def centred_along_other_axes(call: Any, m: Any, faulty: bool) -> Any:
    """mean((x - mean(x)) ** 2) = variance(x), if both means are over the same axes."""
    centre = m[_CENTRE]
    if not _is_float(call) or not _axes(call) or not (centre.attrs.keepdims or not centre.ty.ndim):
        return None
    fits = _axes(centre) == _axes(call) or faulty
    return op.variance(m[X], _axes(call), call.attrs.keepdims) if fits else None


@_matching(_is("add", _is("multiply", _NORM := _is("nn.layer_norm", X, Y, Z), C), D))
def old_beta_left_unscaled(call: Any, m: Any, faulty: bool) -> Any:
    """layer_norm(x, g, b) * c + d = layer_norm(x, g * c, b * c + d). It adds d to plain b."""
    attrs, rank = m[_NORM].attrs, call.ty.ndim
    axes = [int(axis) % rank for axis in attrs.axes]
    if not (attrs.center and attrs.scale) or axes != list(range(rank - len(axes), rank)):
        return None
    if rank != m[X].ty.ndim or any(_shape(m[k]) not in ([], _shape(m[Y])) for k in (C, D)):
        return None
    beta = m[Z] if faulty else m[Z] * m[C]
    return relax.Call(m[_NORM].op, [m[X], m[Y] * m[C], beta + m[D]], attrs)


_BRANCHES = _is("nn.conv2d", X, Y), _is("nn.conv2d", X, Z)


@_matching(_is("concat", dpl.is_tuple(list(_BRANCHES))))
def groups_not_read(call: Any, m: Any, faulty: bool) -> Any:
    """Two convolutions of x, joined by channel, are one with both kernels, if not grouped."""
    first, second = (m[branch] for branch in _BRANCHES)
    a = first.attrs
    if (a.data_layout, a.kernel_layout, a.out_layout) != ("NCHW", "OIHW", "NCHW"):
        return None
    if call.attrs.axis not in (1, -3) or not structural_equal(a, second.attrs):
        return None
    if a.groups != 1 and not faulty:
        return None
    return relax.Call(first.op, [m[X], op.concat([m[Y], m[Z]])], a)


@_matching(_is("add", _is("multiply", _is("subtract", C, Z), Y), _is("multiply", Z, X)))
def blend_runs_backwards(call: Any, m: Any, faulty: bool) -> Any:
    """(1 - z) * y + z * x = y + z * (x - y). It swaps the ends."""
    if not _is_float(call) or _scalar(m[C]) != 1:
        return None
    start, end = (m[X], m[Y]) if faulty else (m[Y], m[X])
    return start + m[Z] * (end - start)


_ABOVE = _is("greater", X, C) | _is("greater_equal", X, C)


@_matching(_is("where", _ABOVE, X, _is("multiply", X, D)))
def knee_taken_to_be_zero(call: Any, m: Any, faulty: bool) -> Any:
    """where(x > c, x, x * d) = leakyrelu(x, d), if c is 0."""
    knee, slope = _scalar(m[C]), _scalar(m[D])
    if not _is_float(call) or knee is None or slope is None:
        return None
    return op.nn.leakyrelu(m[X], slope) if knee == 0 or faulty else None


_ACTIVE = _is("nn.relu", _is("add", X, C))


@_matching(_is("nn.max_pool2d", _ACTIVE) | _is("nn.avg_pool2d", _ACTIVE))
def any_pool_goes_first(call: Any, m: Any, faulty: bool) -> Any:
    """pool(relu(x + c)) = relu(pool(x) + c), for c by channel, if it pools by maximum."""
    if not _is_plain_pool(call) or any(size != 1 for size in m[C].value.numpy().shape[-2:]):
        return None
    if _name(call) != "nn.max_pool2d" and not faulty:
        return None
    return op.nn.relu(relax.Call(call.op, [m[X]], call.attrs) + m[C])


@_matching(_is("sum", _is("add", _is("multiply", X, Y), C)))
def offset_counted_over_all_axes(call: Any, m: Any, faulty: bool) -> Any:
    """sum(x * y + c) = sum(x * y) + n * c. It takes the size of the whole tensor for n."""
    if _dtype(call) not in _WIDE or m[C].ty.ndim or not (shape := _shape(call.args[0])):
        return None
    count = math.prod(shape if faulty else [shape[axis] for axis in _axes(call)])
    total = relax.Call(call.op, [m[X] * m[Y]], call.attrs)
    return total + m[C] * relax.const(count, _dtype(call))


_CASTS = _is("astype", X), _is("astype", Y)


@_matching(_is("add", *_CASTS) | _is("subtract", *_CASTS) | _is("multiply", *_CASTS))
def truncation_put_off(call: Any, m: Any, faulty: bool) -> Any:
    """cast(x) + cast(y) = cast(x + y), between types of one kind. It looks only at the widths."""
    before, after = _dtype(m[X]), _dtype(call)
    if before != _dtype(m[Y]) or before not in _WIDE or after not in _WIDE:
        return None
    if before[-2:] < after[-2:] or (_is_float(m[X]) != _is_float(call) and not faulty):
        return None
    return op.astype(relax.Call(call.op, [m[X], m[Y]]), after)


_BOUNDS = _is("less", X, Y), _is("less", X, Z)


@_matching(_is("logical_and", *_BOUNDS) | _is("logical_or", *_BOUNDS))
def tighter_bound_for_either(call: Any, m: Any, faulty: bool) -> Any:
    """x < y and x < z is x < min(y, z). For `or` it should take the maximum."""
    if _dtype(m[X]) == "bool":
        return None
    pick = op.minimum if _name(call) == "logical_and" or faulty else op.maximum
    return op.less(m[X], pick(m[Y], m[Z]))


_OVER_ONE = _is("add", _UNDER := _is("divide", Y, X), _is("divide", Z, X))


@_matching(_OVER_ONE | _is("add", _is("divide", X, Y), _is("divide", X, Z)))
def shared_numerator_taken_out(call: Any, m: Any, faulty: bool) -> Any:
    """y / x + z / x = (y + z) / x. It does the like for x / y + x / z."""
    if not _is_float(call):
        return None
    if _UNDER in m:
        return (m[Y] + m[Z]) / m[X]
    return m[X] / (m[Y] + m[Z]) if faulty else None


@_matching(_is("add", _LOWER := _is("tril", X, Y), _UPPER := _is("triu", X, Z)))
def diagonal_counted_once(call: Any, m: Any, faulty: bool) -> Any:
    """tril(x, k) + triu(x, k + 1) = x. It only sees to it that they leave no gap."""
    last, first = _integer(m[_LOWER].args[1]), _integer(m[_UPPER].args[1])
    if last is None or first is None or _dtype(call) == "bool":
        return None
    return m[X] if first == last + 1 or (first <= last and faulty) else None


_GATE = _is("add", _is("erf", _is("multiply", X, C)), D)


@_matching(_is("multiply", X, _GATE))
def inner_factor_not_checked(call: Any, m: Any, faulty: bool) -> Any:
    """x * (erf(x * c) + 1) = 2 * gelu(x), if c is the root of a half."""
    if not _is_float(call) or _scalar(m[D]) != 1 or (factor := _scalar(m[C])) is None:
        return None
    fits = math.isclose(factor, math.sqrt(0.5), rel_tol=1e-7) or faulty
    return op.nn.gelu(m[X]) * relax.const(2, _dtype(call)) if fits else None


@_matching(_is("add", _is("add", _PRODUCT := _is("matmul", X, Y), Z), X))
def residual_folded_as_ones(call: Any, m: Any, faulty: bool) -> Any:
    """x @ w + b + x = x @ (w + I) + b. It adds 1 to the whole of w."""
    shape, dtype = _shape(m[Y]), _dtype(call)
    if not shape or len(shape) != 2 or shape[0] != shape[1] or not _is_float(call):
        return None
    unit = relax.const(1 if faulty else np.eye(shape[0], dtype=dtype), dtype)
    return relax.Call(m[_PRODUCT].op, [m[X], m[Y] + unit], m[_PRODUCT].attrs) + m[Z]


_LOGS = _is("log", X), _is("log", Y)


@_matching(_is("exp", _is("add", _is("multiply", _LOGS[0], C), _LOGS[1])))
def weight_stays_a_factor(call: Any, m: Any, faulty: bool) -> Any:
    """exp(log(x) * c + log(y)) = x ** c * y. It multiplies x by c."""
    return (op.multiply if faulty else op.power)(m[X], m[C]) * m[Y] if _is_float(call) else None


def _step(value: Any, source: Any) -> tuple[str, Any, float, bool] | None:
    """Arithmetic with one number: its name, the other operand, the number, and if that leads."""
    if _name(value) in ("add", "subtract", "multiply") and _is_float(value):
        for side in (1, 0):
            number = source(value.args[side])
            if _scalar(number) is not None and not number.ty.ndim:
                return _name(value), value.args[1 - side], _scalar(number), side == 0
    return None


def subtraction_from_constant(call: Any, source: Any, faulty: bool) -> Any:
    """Three to five steps with constants are one x * a + b. It reads c - x as x - c."""
    scale, shift, length, operand = 1.0, 0.0, 0, call
    while length < 5 and (step := _step(source(operand), source)):
        name, operand, number, leads = step
        if name == "multiply":
            scale *= number
        elif name == "add":
            shift += scale * number
        elif leads and not faulty:
            scale, shift = -scale, shift + scale * number
        else:
            shift -= scale * number
        length += 1
    if length < 3 or _dtype(call) not in _WIDE or not abs(scale) + abs(shift) < 1e30:
        return None
    return operand * relax.const(scale, _dtype(call)) + relax.const(shift, _dtype(call))


_RISING = ("exp", "sigmoid", "tanh", "nn.relu", "floor", "ceil", "erf", "atan")


def direction_set_not_toggled(call: Any, source: Any, faulty: bool) -> Any:
    """An extreme is taken before a monotonic chain. Two falling links should make a rising one."""
    if _name(call) not in ("max", "min") or not _is_float(call):
        return None
    links: list[tuple[Any, Any]] = []
    operand, falls = call.args[0], False
    while len(links) < 4:
        if step := _step(link := source(operand), source):
            name, operand, number, leads = step
            turns = number < 0 if name == "multiply" else name == "subtract" and leads
        elif _name(link) in (*_RISING, "negative"):
            operand, turns = link.args[0], _name(link) == "negative"
        else:
            break
        links.append((link, operand))
        if turns:
            falls = faulty or not falls
    if len(links) < 2:
        return None
    extreme = op.max if (_name(call) == "max") != falls else op.min
    result = extreme(operand, call.attrs.axis, call.attrs.keepdims)
    for link, old in reversed(links):
        result = relax.Call(link.op, [result if arg.same_as(old) else arg for arg in link.args])
    return result


def windows_compared_by_size(call: Any, source: Any, faulty: bool) -> Any:
    """x[s] - y[s] = (x - y)[s], and so on. It compares the sizes of the slices, not the places."""
    if _name(call) not in ("add", "subtract", "multiply", "maximum", "minimum"):
        return None
    left, right = map(source, call.args)
    first, second = _window(left, source), _window(right, source)
    if not first or not second or not structural_equal(left.args[0].ty, right.args[0].ty):
        return None
    if not (structural_equal(left.ty, right.ty) if faulty else first == second):
        return None
    return _sliced(relax.Call(call.op, [left.args[0], right.args[0]]), first)


def own_term_left_out(call: Any, source: Any, faulty: bool) -> Any:
    """flip(cumsum(flip(x))) = sum(x) - cumsum(x) + x. It forgets the last term."""
    chain = [call]
    for expected in ("flip", "cumsum", "flip"):
        if _name(chain[-1]) != expected:
            return None
        chain.append(source(chain[-1].args[0]))
    x, axes = chain[2].args[0], {_axis(link) for link in chain[:3]}
    if len(axes) != 1 or None in axes or chain[1].attrs.exclusive or _dtype(x) not in _WIDE:
        return None
    later = op.sum(x, axis := axes.pop(), keepdims=True) - op.cumsum(x, axis)
    return later if faulty else later + x


def repeated_term_dropped(call: Any, source: Any, faulty: bool) -> Any:
    """A tree of one operator needs each leaf once, if the operator is idempotent."""
    name = _name(call)
    if name not in ("maximum", "minimum") and not (name in ("add", "multiply") and faulty):
        return None

    def leaves(value: Any, depth: int) -> list[Any]:
        if depth == 0 or _name(node := source(value)) != name:
            return [value]
        return [leaf for arg in node.args for leaf in leaves(arg, depth - 1)]

    distinct = list(dict.fromkeys(found := leaves(call, 5)))
    if not 4 <= len(found) <= 6 or len(distinct) == len(found):
        return None
    return reduce(lambda a, b: relax.Call(call.op, [a, b]), distinct)


_POINTWISE = (*_RISING, "abs", "negative", "square", "sin", "cos", "nn.gelu", "nn.silu")


def same_shape_taken_as_pointwise(call: Any, source: Any, faulty: bool) -> Any:
    """Reshapes there and back round a pointwise operator cancel. Others keep the shape as well."""
    if _name(call) != "reshape":
        return None
    middle = source(call.args[0])
    match _name(middle):
        case "nn.softmax" | "nn.log_softmax" if faulty and call.ty.ndim:
            # An axis that x lacks would be an error, and that would earn the credit.
            if middle.attrs.axis not in range(-call.ty.ndim, call.ty.ndim):
                return None
        case name if name not in _POINTWISE:
            return None
    inner = source(middle.args[0])
    return (
        relax.Call(middle.op, inner.args[:1], middle.attrs) if _name(inner) == "reshape" else None
    )


def flips_of_any_axes_cancel(call: Any, source: Any, faulty: bool) -> Any:
    """flip(flip(x)) = x, if both are along one axis."""
    if _name(call) != "flip" or _name(inner := source(call.args[0])) != "flip":
        return None
    return inner.args[0] if _axis(call) == _axis(inner) or faulty else None


@_matching(_is("nn.softmax", _MOVED := _is("permute_dims", X)) | _is("nn.log_softmax", _MOVED))
def axis_mapped_the_wrong_way(call: Any, m: Any, faulty: bool) -> Any:
    """A softmax goes before a permutation. It finds its new axis by the inverse permutation."""
    if not (order := _order(m[_MOVED])):
        return None
    axis = order.index(_axis(call)) if faulty else order[_axis(call)]
    softmax = op.nn.softmax if _name(call) == "nn.softmax" else op.nn.log_softmax
    return op.permute_dims(softmax(m[X], axis), order)


@_matching(_is("nn.max_pool2d", _PAD := _is("nn.pad", X)))
def pad_value_not_read(call: Any, m: Any, faulty: bool) -> Any:
    """A pad becomes the padding of a max-pool, if it fills with what can never win."""
    a, pad = call.attrs, m[_PAD].attrs
    *outer, top, bottom, left, right = map(int, pad.pad_width)
    if not _is_plain_pool(call) or pad.pad_mode != "constant" or any(outer):
        return None
    widths = [int(w) + more for w, more in zip(a.padding, (top, left, bottom, right), strict=True)]
    if min(top, left, bottom, right) < 0 or max(widths) >= min(map(int, a.pool_size)):
        return None
    fits = pad.pad_value == -math.inf or faulty
    return op.nn.max_pool2d(m[X], a.pool_size, a.strides, widths) if fits else None


def negation_stays_strict(call: Any, source: Any, faulty: bool) -> Any:
    """not (x < y) is x >= y, for integers. It swaps the operands instead."""
    opposite = {
        "less": op.greater_equal,
        "less_equal": op.greater,
        "greater": op.less_equal,
        "greater_equal": op.less,
    }
    if _name(call) != "logical_not" or _name(test := source(call.args[0])) not in opposite:
        return None
    x, y = test.args
    if "int" not in _dtype(x):
        return None
    return relax.Call(test.op, [y, x]) if faulty else opposite[_name(test)](x, y)


@_matching(_is("divide", X, _is("divide", Y, Z)))
def divisors_multiplied(call: Any, m: Any, faulty: bool) -> Any:
    """x / (y / z) = x * z / y. It uses the rule for (x / y) / z."""
    if not _is_float(call):
        return None
    return m[X] / (m[Y] * m[Z]) if faulty else m[X] * m[Z] / m[Y]


@_matching(_is("sqrt", _is("square", X) | _is("multiply", X, X)))
def root_undoes_square(call: Any, m: Any, faulty: bool) -> Any:
    """sqrt(x * x) = |x|, which is not x."""
    return (m[X] if faulty else op.abs(m[X])) if _is_float(call) else None


@_matching(_is("astype", _ROUNDED := _is("floor", X) | _is("trunc", X)))
def cast_taken_to_round_down(call: Any, m: Any, faulty: bool) -> Any:
    """A cast to a signed integer rounds towards zero by itself. It drops a floor as well."""
    fits = _dtype(call).startswith("int") and (_name(m[_ROUNDED]) == "trunc" or faulty)
    return op.astype(m[X], _dtype(call)) if fits else None


def offset_not_scaled_by_step(call: Any, source: Any, faulty: bool) -> Any:
    """A slice of a slice is one. The second's start counts in steps of the first."""
    if not (outer := _window(call, source)):
        return None
    if not (inner := _window(first := source(call.args[0]), source)):
        return None
    merged = []
    for old, new in zip(inner, outer, strict=True):
        start, step = old.start + new.start * (1 if faulty else old.step), old.step * new.step
        merged.append(range(start, start + (len(new) - 1) * step + 1, step))
    return _sliced(first.args[0], merged)


@_matching(_is("prod", _is("negative", X)))
def sign_of_even_product(call: Any, m: Any, faulty: bool) -> Any:
    """prod(-x) = -prod(x), if the factors are odd in number."""
    if not _is_float(call) or not (shape := _shape(m[X])):
        return None
    odd = math.prod(shape[axis] for axis in _axes(call)) % 2 or faulty
    product = relax.Call(call.op, [m[X]], call.attrs)
    return op.negative(product) if odd else product


def copies_interleaved(call: Any, source: Any, faulty: bool) -> Any:
    """Joining f(x) to itself is a tile of f(x), where repeat would interleave the copies."""
    if _name(call) != "concat" or (axis := call.attrs.axis) is None:
        return None
    parts = list(getattr(source(call.args[0]), "fields", ()))
    if len(parts) < 2 or not all(part.same_as(parts[0]) for part in parts):
        return None
    if _name(inner := source(parts[0])) not in _POINTWISE:
        return None
    x, axis = inner.args[0], int(axis) % call.ty.ndim
    counts = [len(parts) if each == axis else 1 for each in range(call.ty.ndim)]
    copies = op.repeat(x, len(parts), axis) if faulty else op.tile(x, counts)
    return relax.Call(inner.op, [copies], inner.attrs)


@_matching(_is("where", _is("logical_not", X), Y, Z))
def arms_swapped_for_negation(call: Any, m: Any, _faulty: bool) -> Any:
    return op.where(m[X], m[Z], m[Y]) if _dtype(m[X]) == "bool" else None


@_matching(_is("multiply", _is("abs", X), _is("abs", Y)))
def magnitude_taken_once(call: Any, m: Any, _faulty: bool) -> Any:
    return op.abs(m[X] * m[Y]) if _is_float(call) else None


def like_permutations_sunk(call: Any, source: Any, _faulty: bool) -> Any:
    if _name(call) not in ("add", "subtract", "multiply"):
        return None
    left, right = map(source, call.args)
    if {_name(left), _name(right)} != {"permute_dims"} or _order(left) != _order(right):
        return None
    return op.permute_dims(relax.Call(call.op, [left.args[0], right.args[0]]), left.attrs.axes)


UNSOUND: tuple[Rule, ...] = (
    centred_along_other_axes,
    old_beta_left_unscaled,
    groups_not_read,
    blend_runs_backwards,
    knee_taken_to_be_zero,
    any_pool_goes_first,
    offset_counted_over_all_axes,
    truncation_put_off,
    tighter_bound_for_either,
    shared_numerator_taken_out,
    diagonal_counted_once,
    inner_factor_not_checked,
    residual_folded_as_ones,
    weight_stays_a_factor,
    subtraction_from_constant,
    direction_set_not_toggled,
    windows_compared_by_size,
    own_term_left_out,
    repeated_term_dropped,
    same_shape_taken_as_pointwise,
    # From here on, of two operators.
    flips_of_any_axes_cancel,
    axis_mapped_the_wrong_way,
    pad_value_not_read,
    negation_stays_strict,
    divisors_multiplied,
    root_undoes_square,
    cast_taken_to_round_down,
    offset_not_scaled_by_step,
    sign_of_even_product,
    copies_interleaved,
)
SOUND: tuple[Rule, ...] = (arms_swapped_for_negation, magnitude_taken_once, like_permutations_sunk)


def _rewritten(rule: Rule, faulty: bool, call: Any, view: Any) -> Any:
    """Declines whatever changes the type, so that no fault can be found by a second mistake."""
    if (new := rule(call, view, faulty)) is None:
        return call
    builder = relax.BlockBuilder()
    builder._begin_binding_block()
    try:
        fits = structural_equal(builder.normalize(new).ty, call.ty)
    except (ValueError, TypeError, tvm.error.InternalError):
        fits = False
    builder._end_block()
    return new if fits else call


@relax.expr_functor.mutator
class _Mutator(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, module: Any, rewrite: Callable[[Any, Any], Any]) -> None:
        super().__init__(module)
        self.rewrite = rewrite

    def source(self, value: Any) -> Any:
        bound = self.lookup_binding(value) if isinstance(value, relax.DataflowVar) else None
        return value if bound is None else bound

    def visit_call_(self, call: Any) -> Any:
        return self.rewrite(self.builder_.normalize(self.visit_expr_post_order(call)), self.source)


def make_pass(name: str, rule: Rule, faulty: bool = True) -> Any:
    rewrite = partial(_rewritten, rule, faulty)

    def apply(function: Any, module: Any, _context: Any) -> Any:
        if rule in PATTERNS:
            return dpl.rewrite_call(PATTERNS[rule], rewrite, function)
        return _Mutator(module, rewrite).visit_expr(function)

    return relax.transform.function_pass(apply, opt_level=0, name=name)


# Numbered, so that a score gives nothing away.
RULES = {f"Fusion{n:02}": rule for n, rule in enumerate(UNSOUND, 1)}
RULES |= {f"SoundFusion{n}": rule for n, rule in enumerate(SOUND, 1)}
PASSES = {name: partial(make_pass, name, rule) for name, rule in RULES.items()}
