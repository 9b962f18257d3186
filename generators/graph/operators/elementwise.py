"""Elementwise arithmetic, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes, infinities
from generators.core.bounds import Bounded, accuracy, epsilon, integral, rounded, spread, whole
from generators.core.tensors import Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Value,
    broadcast_shape,
    declare,
    same_dtype,
)
from generators.graph.operators.numbers import draw_number, draw_wide_number


def infer_broadcast(x: TensorType, y: TensorType) -> TensorType:
    return TensorType(broadcast_shape(x, y), same_dtype(x, y))


def draw_second(domain: Domain | None = None) -> Callable[[Builder, Value], Drawn]:
    def draw(g: Builder, x: Value) -> Drawn:
        y = g.broadcastable(x.shape, x.dtype, domain)
        return ([y, x] if domain is None and g.chance(0.3) else [x, y]), {}

    return draw


def mostly(g: Builder, x: Value, usual: Need, rate: float = 0.06) -> Value:
    """`x`, if it is of the `usual` kind. Other kinds are valid but tend to fail, so are rare."""
    if usual.admits(x) or set(usual.dtypes).isdisjoint(g.profile.dtypes) or g.chance(rate):
        return x
    return g.pick(usual)


def _draw_subtract(g: Builder, x: Value) -> Drawn:
    if x.dtype not in dtypes.UNSIGNED:
        return draw_second()(g, x)
    return [g.guarded(x, Domain(3, 100)), g.broadcastable(x.shape, x.dtype, Domain(0, 3))], {}


def declare_binary(name: str, meaning: Callable[..., Bounded], **more: Any) -> None:
    usual = {
        "first": Need(dtypes.NUMBERS),
        "draw": draw_second(),
        "relay": f"relay.{name}({{0}}, {{1}})",
    }
    declare(Operator(name, infer_broadcast, meaning, **{**usual, **more}))


declare_binary("add", arithmetic.add, weight=5)
declare_binary("subtract", arithmetic.subtract, draw=_draw_subtract, weight=3, aliases=("sub",))
declare_binary("multiply", arithmetic.multiply, weight=4, aliases=("mul",))
declare_binary("maximum", arithmetic.maximum, regroupable=False)
declare_binary("minimum", arithmetic.minimum, regroupable=False)


def _floor_divide(x: Bounded, y: Bounded) -> Bounded:
    """Of floats, the floor of the quotient. Small whole numbers leave no doubt about it."""
    if not dtypes.is_float(x.dtype):
        arithmetic.check_divisor(x, y)
        return integral(np.floor_divide, x, y)
    doubtful = arithmetic.stepwise(np.floor, arithmetic.divide(x, y))
    settled = (x.radius == 0) & (y.radius == 0) & (y.value != 0)
    for value in (x.value, y.value, 2 * (np.abs(x.value) + np.abs(y.value))):
        settled = settled & whole(value, x.dtype)
    return arithmetic.select(Bounded.of(settled), Bounded.of(doubtful.value, x.dtype), doubtful)


def _remainder(function: Callable[..., Any], x: Bounded, y: Bounded) -> Bounded:
    """However large the quotient is, the remainder is smaller than the divisor, and can be held."""
    if not dtypes.is_float(x.dtype):
        arithmetic.check_divisor(x, y)
        return integral(function, x, y)
    exact = (x.radius == 0) & (y.radius == 0) & (np.floor(x.value) == x.value)
    exact &= whole(y.value, x.dtype)
    if accuracy.get().cancels:
        # Rounding the quotient comes to the same as moving the dividend.
        exact &= whole(2 * (np.abs(x.value) + np.abs(y.value)), x.dtype)
        moves = np.where(exact, 0.0, 4 * epsilon(x.dtype) * np.abs(x.value))
        x = rounded(np.broadcast_to(x.value, exact.shape), x.radius + moves, x.dtype, exact=exact)
    value, radius = spread(function, (x, y))
    # The usual formula takes a rounded multiple of the divisor from the dividend.
    multiple = 3 * epsilon(x.dtype) * np.abs(x.value - value)
    error = arithmetic.cancellation(multiple, np.abs(y.value), x.dtype)
    error = error + epsilon(x.dtype) * (np.abs(value) + radius)
    _, wraps = spread(lambda a, b: np.rint((a - function(a, b)) / b), (x, y))
    result = rounded(value, radius, x.dtype, error=error, exact=exact)
    return result.unknown_where((wraps != 0) | (y.may_be(0) & (y.radius != 0)))


def _floor_mod(x: Bounded, y: Bounded) -> Bounded:
    result = _remainder(np.mod, x, y)
    if not dtypes.is_float(x.dtype):
        return result
    # TOPI documents it by the quotient, whose rounding decides on which side of a step it falls.
    # One that is too large to have a fraction is no such case: there the divisor is less than the
    # dividend's last digit, and the formula loses everything.
    last_digit = np.ldexp(float(dtypes.finfo(x.dtype).eps), np.frexp(x.value)[1] - 1)
    at_a_step = (_floor_divide(x, y).radius != 0) & (np.abs(y.value) >= last_digit)
    # By an infinity, Python gives the dividend or the infinity, and the documented formula NaN.
    return result.unknown_where(at_a_step | np.isinf(y.value))


_draw_divisor = draw_second(Domain(-4, 4, nonzero=True))

declare_binary("divide", arithmetic.divide, draw=_draw_divisor, aliases=("div",))
declare_binary("floor_divide", _floor_divide, draw=_draw_divisor, aliases=("floordiv",))
# `mod` takes the sign of the dividend, as in C; `floor_mod` that of the divisor, as in Python.
declare_binary("mod", partial(_remainder, np.fmod), draw=_draw_divisor, aliases=("fmod",))
declare_binary(
    "floor_mod",
    _floor_mod,
    draw=_draw_divisor,
    documented=lambda _: (
        "Relax documents `floor_mod` as the floor modulo, which floats can hold however large the "
        "quotient is. TOPI documents it as `A - floor_div(A, B) * B`, which then cancels."
    ),
)


def _draw_power(g: Builder, x: Value) -> Drawn:
    x = mostly(g, x, Need(dtypes.FLOATS))
    if not dtypes.is_float(x.dtype):
        return [x, g.broadcastable(x.shape, x.dtype, Domain(0, 3))], {}
    if g.chance(0.4):
        # Simplifiers look for these.
        return [x, g.constant(g.choice((2, 1, 0, 3, -1, -2, 0.5, -0.5)), x.dtype)], {}
    base = x if g.chance(0.2) else g.guarded(x, Domain(0.25, 4))
    return [base, g.broadcastable(x.shape, x.dtype, Domain(-3, 3))], {}


def _power(x: Bounded, y: Bounded) -> Bounded:
    if not dtypes.is_float(x.dtype):
        result = integral(lambda a, b: np.power(a, np.maximum(b, 0)), x, y, wraps=True)
        return result.undefined_where(y.value < 0)
    # `np.power` takes a square root for a lone exponent of 0.5, and so gives NaN for -inf.
    result = arithmetic.elementary(np.float_power, x, y)
    # Computing it as exp(y * log(x)) magnifies roundings by that exponent. OpenCL allows 16 ulp.
    size = np.abs(result.value)
    growth = 8 + 2 * np.abs(np.log(np.where(size > 0, size, 1.0)))
    error = growth * epsilon(x.dtype) * size
    result = rounded(result.value, result.radius, x.dtype, error=error)
    if result.unknown.any():
        result = infinities.overflowing(result, spread(np.float_power, (x, y))[1] + error, x, y)
        result = infinities.at_pole(result, x)
    at_pole = x.may_be(0) & ((x.radius != 0) | (y.radius != 0)) & (y.low <= 0)
    return result.unknown_where(at_pole | ((x.low < 0) & (y.radius != 0)))


def _log_add_exp(x: Bounded, y: Bounded) -> Bounded:
    operands = arithmetic.exponent(x), arithmetic.exponent(y)
    return arithmetic.elementary(np.logaddexp, *operands, floor=1.0)


def _atan2(y: Bounded, x: Bounded) -> Bounded:
    # On the negative axis the sign of a zero decides, and that is not tracked.
    result = arithmetic.elementary(np.arctan2, y, x)
    on_axis = y.may_be(0) & (x.low <= 0)
    result = arithmetic.select(arithmetic.maybe(on_axis), arithmetic.negative(result), result)
    return result.unknown_where(on_axis & ((y.radius != 0) | (x.high >= 0)))


declare_binary("power", _power, draw=_draw_power, aliases=("pow",))
declare_binary(
    "log_add_exp",
    _log_add_exp,
    first=Need(dtypes.FLOATS),
    relay=None,
    aliases=("logaddexp",),
    weight=0.5,
)
declare_binary(
    "atan2", _atan2, first=Need(dtypes.FLOATS), relay=None, aliases=("arctan2",), weight=0.5
)


def _draw_clip(g: Builder, x: Value) -> Drawn:
    if g.ir == "relax" and g.chance(0.25):
        least, most = sorted((draw_wide_number(g, x.dtype), draw_number(g, x.dtype)))
        return [x], {"min": least, "max": most}
    low = g.integer(0 if x.dtype in dtypes.UNSIGNED else -4, 3)
    high = low + g.integer(0, 6)
    if dtypes.is_float(x.dtype):
        return [x], {"min": low / 2, "max": high / 2}
    return [x], {"min": low, "max": high}


def _infer_clip(x: TensorType, min: float, max: float) -> TensorType:
    require(type(min) in (int, float) and type(max) in (int, float), "a limit is no number")
    require(min <= max, "the limits are crossed")
    if dtypes.is_float(x.dtype):
        most = float(dtypes.finfo(x.dtype).max)
        require(not any(most < abs(limit) < np.inf for limit in (min, max)), "a limit overflows")
    else:
        require(type(min) is int and type(max) is int, "a limit is no integer")
        require(np.iinfo(x.dtype).min <= min and max <= np.iinfo(x.dtype).max, "a limit overflows")
    return x


declare(
    Operator(
        "clip",
        _infer_clip,
        lambda x, min, max: arithmetic.minimum(arithmetic.maximum(x, min), max),
        Need(dtypes.NUMBERS),
        _draw_clip,
        attrs={"min": REQUIRED, "max": REQUIRED},
        relay="relay.clip({0}, {min}, {max})",
        regroupable=False,
        symbolic=("min", "max"),
    )
)


def _draw_astype(g: Builder, x: Value) -> Drawn:
    dtype = g.dtype()
    # An integer keeps its low bits, but a negative float has no unsigned value.
    if dtype in dtypes.UNSIGNED and dtypes.is_float(x.dtype):
        x = g.guarded(x, Domain(0, g.choice((100, 255))))
    return [x], {"dtype": dtype}


def _astype(x: Bounded, dtype: str) -> Bounded:
    """A cast that the program asks for must round, and to the nearest. Only the types that TVM
    computes in a wider one may keep more."""
    result, allowed = arithmetic.cast(x, dtype), accuracy.get()
    is_loose = allowed.rounding > 1 or allowed.regroups or allowed.precision
    if result.exact or result is x or is_loose or dtype not in ("float16", "float32"):
        return result
    nearest = result.value.astype(dtype)
    settled = (x.radius == 0) & ~result.unknown & (np.abs(nearest) >= dtypes.finfo(dtype).tiny)
    # Rounding twice, by way of float32 or float64, is no fault.
    settled &= (nearest == x.value.astype("float32").astype(dtype)) & (
        nearest == x.value.astype(dtype)
    )
    return arithmetic.select(Bounded.of(settled), Bounded.of(nearest, dtype), result)


declare(
    Operator(
        "astype",
        lambda x, dtype: TensorType(x.shape, dtype),
        _astype,
        draw=_draw_astype,
        attrs={"dtype": REQUIRED},
        choices={"dtype": dtypes.ALL},
        relay="relay.cast({0}, {dtype})",
        aliases=("cast",),
        weight=2,
    )
)
