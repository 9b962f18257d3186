"""Arithmetic on bounded values. A formula written with these gets its error bound for free."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from generators.core import infinities, membership
from generators.core.bounds import (
    UNKNOWN,
    Bounded,
    WouldTrap,
    accuracy,
    epsilon,
    honours_infinities,
    integral,
    linear,
    monotone,
    rounded,
    spread,
    whole,
    working_dtype,
)
from generators.core.dtypes import finfo, is_float

Axes: TypeAlias = int | tuple[int, ...] | None

# In units of `epsilon`. libm stays within 2; the rest is room for a short formula built on it.
_FUNCTION_ERROR = 8.0
# Beyond this on either side, exp is 0 or infinite in every dtype.
EXP_LIMIT = 1000.0


def _like(number: Bounded | float, other: Bounded) -> Bounded:
    return number if isinstance(number, Bounded) else Bounded.nearest(number, other.dtype)


def _ring(function: Callable[..., Any], x: Bounded, y: Bounded) -> Bounded:
    if not is_float(x.dtype):
        return integral(function, x, y, wraps=True)
    value, radius = spread(function, (x, y))
    if (exact := radius == 0).any():
        exact &= whole(x.value, x.dtype) & whole(y.value, x.dtype) & whole(value, x.dtype)
    size = np.abs(value)
    if accuracy.get().regroups and function is not np.multiply:
        size = np.abs(x.value) + np.abs(y.value)
    error = epsilon(x.dtype) * (size + radius)
    result = rounded(value, radius, x.dtype, error=error, exact=exact)
    if not np.isfinite(value).all():
        # float64 overflows in the ideal value itself, where `rounded` cannot see it.
        result = result.unknown_where(np.isinf(value) & np.isfinite(x.value) & np.isfinite(y.value))
    return infinities.overflowing(result, radius)


def _unless_folded(result: Bounded, zero: Any) -> Bounded:
    """TVM folds `x * 0` and `0 / x` on purpose; its simplifier disclaims their NaNs."""
    return infinities.or_else(result, zero & np.isnan(result.value), 0)


def add(x: Bounded, y: Bounded | float) -> Bounded:
    return _ring(np.add, x, _like(y, x))


def subtract(x: Bounded, y: Bounded | float) -> Bounded:
    y = _like(y, x)
    result = _ring(np.subtract, x, y)
    # TVM folds `(x + y) - y` on purpose, so such a NaN may become anything.
    cancels = ~np.isfinite(x.value) & ~np.isfinite(y.value)
    return result.unknown_where(cancels & np.isnan(result.value))


def multiply(x: Bounded, y: Bounded | float) -> Bounded:
    y = _like(y, x)
    return _unless_folded(_ring(np.multiply, x, y), (x.value == 0) | (y.value == 0))


def negative(x: Bounded) -> Bounded:
    if is_float(x.dtype):
        return Bounded(np.asarray(-x.value), x.radius, x.dtype)
    return integral(np.negative, x, wraps=True)


def absolute(x: Bounded) -> Bounded:
    if is_float(x.dtype):
        return Bounded(np.asarray(np.abs(x.value)), x.radius, x.dtype)
    return integral(np.abs, x, wraps=True)


def check_divisor(x: Bounded, y: Bounded) -> None:
    """Integer division traps on zero, and on the least integer over -1."""
    least = x.unknown | (x.value == np.iinfo(x.dtype).min)
    if not y.exact or (y.value == 0).any() or (least & (y.value == -1)).any():
        raise WouldTrap("an integer division may trap")


def divide(x: Bounded, y: Bounded | float) -> Bounded:
    """Integers truncate. Floats may go through a reciprocal, so they are never exact."""
    y = _like(y, x)
    if not is_float(x.dtype):
        check_divisor(x, y)
        return integral(lambda a, b: (a - np.fmod(a, b)) // b, x, y)
    value, radius = spread(np.divide, (x, y))
    error = 3 * epsilon(x.dtype) * (np.abs(value) + radius)
    overflows = np.isinf(value) & np.isfinite(x.value)
    result = rounded(value, radius, x.dtype, error=error).unknown_where(overflows)
    result = infinities.overflowing(infinities.over_zero(result, x, y), radius, y)
    if y.dtype == "float32" and (most := accuracy.get().largest_divisor) < math.inf:
        result = result.unknown_where(np.isfinite(y.value) & (np.abs(y.value) + y.radius > most))
    return _unless_folded(result, x.value == 0)


def maximum(x: Bounded, y: Bounded | float) -> Bounded:
    return membership.picked(np.maximum, x, _like(y, x))


def minimum(x: Bounded, y: Bounded | float) -> Bounded:
    return membership.picked(np.minimum, x, _like(y, x))


def cancellation(error: Any, size: Any, dtype: str) -> Any:
    """What is admitted of the `error` of a formula that cancels: a loss of half of the digits.

    A library loses none. But less than this would be taken for rounding by whoever reads of it.
    """
    return error if accuracy.get().cancels else np.minimum(error, math.sqrt(epsilon(dtype)) * size)


def elementary(function: Callable[..., Any], *operands: Bounded, floor: float = 0.0) -> Bounded:
    """A maths-library function that is monotone across each operand's interval.

    Its error is relative to the result plus `floor`. Give 1 where the documented formula cancels
    near a zero of the function, as that of softplus does.
    """
    dtype = operands[0].dtype
    value, radius = spread(function, operands)
    size = np.abs(value) + radius
    error = _FUNCTION_ERROR * epsilon(dtype) * (size + floor)
    error = error + accuracy.get().functions * np.maximum(size, 1.0)
    result = rounded(value, radius, dtype, error=error)
    if accuracy.get().functions and dtype == "float32":
        # An approximation that builds its result's exponent saturates in the last binade.
        result = result.unknown_where(size > 2.0**127)
    finite, blurred = np.ones(value.shape, dtype=bool), np.zeros(value.shape, dtype=bool)
    for x in operands:
        finite, blurred = finite & np.isfinite(x.value), blurred | (x.radius != 0)
    # An interval may span the function's whole domain and have both of its ends outside.
    result = result.unknown_where((np.isinf(value) & finite) | (np.isnan(value) & blurred))
    return infinities.overflowing(result, radius, *operands)


def through_zero(function: Callable[..., Any], x: Bounded) -> Bounded:
    """Such a function that has a zero, near which it keeps its digits: tanh(1e-9) is not 0."""
    result = elementary(function, x)
    size = np.abs(result.value) + result.radius
    more = cancellation(_FUNCTION_ERROR * epsilon(x.dtype), size, x.dtype)
    return replace(result, radius=result.radius + np.where(np.isfinite(size), more, 0))


def with_poles(result: Bounded, x: Bounded) -> Bounded:
    """For a function that cannot overflow, so that its infinity at an exact operand is certain."""
    certain = np.isinf(result.value) & (x.radius == 0) & honours_infinities(x.dtype)
    return Bounded(result.value, np.where(certain, 0.0, result.radius), x.dtype)


def exponent(x: Bounded) -> Bounded:
    """`x` as the operand of exp: computing that as 2**(x * log2(e)) rounds it once more."""
    return rounded(x.value, x.radius, x.dtype)


def _saturated(x: Bounded) -> Bounded:
    far = np.isfinite(x.value) & (np.abs(x.value) - x.radius > EXP_LIMIT)
    if not far.any():
        return x
    return select(Bounded.of(far), Bounded.of(np.sign(x.value) * EXP_LIMIT, x.dtype), x)


def exp(x: Bounded) -> Bounded:
    return elementary(np.exp, exponent(_saturated(x)))


def log(x: Bounded) -> Bounded:
    return with_poles(through_zero(np.log, x), x)


def sqrt(x: Bounded) -> Bounded:
    return elementary(np.sqrt, x)


def tanh(x: Bounded) -> Bounded:
    result = through_zero(np.tanh, x)
    if (more := accuracy.get().tanh) and x.dtype != "float64":
        return Bounded(
            result.value, result.radius + more * np.abs(np.nan_to_num(result.value)), x.dtype
        )
    return result


def sigmoid(x: Bounded) -> Bounded:
    return elementary(lambda a: 1 / (1 + np.exp(-a)), exponent(_saturated(x)))


def erf(x: Bounded) -> Bounded:
    return through_zero(np.vectorize(math.erf, otypes=[np.float64]), x)


def stepwise(function: Callable[..., Any], x: Bounded) -> Bounded:
    """A monotone function with jumps, such as floor: exact, unless rounding can cross a jump."""
    if not is_float(x.dtype):
        return integral(function, x)
    result = Bounded(*spread(function, (x,)), x.dtype)
    crosses = (result.radius != 0) & ~result.unknown
    return membership.between(result, crosses, function(x.low), function(x.high))


def nearest_whole(x: Bounded) -> Bounded:
    """Halves go to the even neighbour."""
    result = stepwise(np.rint, x)
    if not accuracy.get().halves_either_way:
        return result
    low, high = (
        np.where(end % 1 == 0.5, end + step, np.rint(end))
        for end, step in ((x.low, -0.5), (x.high, 0.5))
    )
    return membership.between(result, low < high, low, high).unknown_where(x.unknown)


def compare(function: Callable[..., Any], x: Bounded, y: Bounded | float) -> Bounded:
    """A comparison: judged on exact operands, ties included, and on intervals that do not meet."""
    y = _like(y, x)
    result = Bounded.of(function(x.value, y.value), "bool")
    if x.exact and y.exact:
        return result
    slack = x.radius + y.radius
    apart = np.abs(x.value.astype(np.float64) - y.value) > slack
    return result.unknown_where((slack != 0) & ~apart)


def maybe(mask: Any) -> Bounded:
    """A condition for `select` that may hold where `mask` does, and holds nowhere else."""
    return Bounded.of(np.zeros(np.shape(mask), bool)).unknown_where(mask)


def select(condition: Bounded, x: Bounded, y: Bounded) -> Bounded:
    value = np.where(condition.value, x.value, y.value)
    result = Bounded(value, np.where(condition.value, x.radius, y.radius), x.dtype)
    return membership.chosen(result, condition, x, y)


def cast(x: Bounded, dtype: str) -> Bounded:
    if dtype == x.dtype:
        return x
    if dtype == "bool":
        return compare(np.not_equal, x, Bounded.of(0, x.dtype))
    if is_float(dtype):
        value = x.value.astype(np.float64)
        fits = (x.radius == 0) & (Bounded.nearest(value, dtype).radius == 0)
        if not is_float(x.dtype):
            fits &= np.abs(value) <= 2.0**53
        return infinities.overflowing(rounded(value, x.radius, dtype, exact=fits), x.radius)
    if not is_float(x.dtype):
        # The low bits are kept, as in C, NumPy and ONNX.
        return Bounded.of(x.value.astype(dtype), dtype).unknown_where(x.unknown)
    limits = np.iinfo(dtype)
    fits = (x.low > float(limits.min) - 1) & (x.high < float(limits.max) + 1)
    value, low, high = (np.trunc(np.where(fits, a, 0)) for a in (x.value, x.low, x.high))
    result = membership.between(Bounded.of(value, dtype), low != high, low, high)
    return result.undefined_where(~fits)


def count_along(x: Bounded, axis: Axes) -> int:
    axes = range(x.rank) if axis is None else (axis,) if isinstance(axis, int) else axis
    return math.prod(x.shape[one] for one in axes)


def total(x: Bounded, axis: Axes, keepdims: bool = True) -> Bounded:
    return linear(lambda a: np.sum(a, axis, keepdims=keepdims), x, terms=count_along(x, axis))


def mean(x: Bounded, axis: Axes, keepdims: bool = True) -> Bounded:
    return divide(total(x, axis, keepdims), count_along(x, axis))


def variance(x: Bounded, axis: Axes, keepdims: bool = True) -> Bounded:
    deviation = subtract(x, mean(x, axis))
    return mean(multiply(deviation, deviation), axis, keepdims)


def with_partial_products(
    result: Bounded, function: Callable[..., Any], *operands: Bounded, roundings: int
) -> Bounded:
    """Allow for some of the factors, taken in any order, overflowing or underflowing together."""
    sizes = (np.maximum(np.abs(x.value.astype(np.float64)) + x.radius, 1.0) for x in operands)
    ceiling = np.asarray(function(*sizes))
    if not is_float(result.dtype):
        return result.undefined_where(ceiling > float(np.iinfo(result.dtype).max) * (1 - 2.0**-40))
    limits = finfo(working_dtype(result.dtype))
    lost = np.where(result.radius == 0, 0.0, roundings * float(limits.tiny) * ceiling)
    fits = ceiling * math.exp(min(roundings * epsilon(result.dtype), 50.0)) <= float(limits.max)
    return Bounded(result.value, np.where(fits, result.radius + lost, UNKNOWN), result.dtype)


def product(function: Callable[..., Any], x: Bounded, factors: int) -> Bounded:
    """Products of at most `factors` elements of `x`, multiplied in any order: prod, cumprod."""
    if is_float(x.dtype):
        value, size = np.asarray(function(x.value)), np.abs(x.value)
        widest = function(size + x.radius)
        fractional = (x.radius != 0) | ~whole(x.value, x.dtype)
        exact = (function(1.0 - fractional) == 1) & whole(function(np.maximum(size, 1)), x.dtype)
        error = math.expm1(min(factors * epsilon(x.dtype), 50.0)) * widest
        result = rounded(value, widest - function(size), x.dtype, error=error, exact=exact)
        return with_partial_products(result, function, x, roundings=factors)
    known = Bounded.of(np.where(x.unknown, 1, x.value), x.dtype)
    result = Bounded.of(np.asarray(function(known.value)).astype(x.dtype), x.dtype)
    result = result.unknown_where(function(1.0 - x.unknown) == 0)
    return with_partial_products(result, function, known, roundings=factors)


def largest(x: Bounded, axis: Axes, keepdims: bool = True) -> Bounded:
    return monotone(lambda a: np.max(a, axis, keepdims=keepdims), x)


def either(first: Bounded, second: Bounded) -> Bounded:
    """The bound that admits both of two standard formulas for one quantity."""
    same = (first.value == second.value) | (np.isnan(first.value) & np.isnan(second.value))
    gap = np.where(same, 0.0, np.abs(first.value - second.value))
    radius = np.maximum(first.radius, second.radius + gap)
    return Bounded(first.value, np.where(np.isnan(radius), np.inf, radius), first.dtype)
