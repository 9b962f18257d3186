"""One float with its error bound, by the rules of `generators.core.bounds`.

An interpreter takes one element at a time, for which NumPy is a hundred times too slow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from generators.core.dtypes import FLOAT8, NARROW, TABLE, finfo

# The ideal value and its radius. Then, of the sum that it is, the total size of the terms and the
# number of additions: a schedule may add the terms in any order.
Real: TypeAlias = tuple[float, float, float, int]

UNKNOWN: Real = (0.0, math.inf, 0.0, 0)
# In units of epsilon, as for graphs.
_FUNCTION_ERROR = 8.0
_SINGLE_TINY = 2.0**-126

_IN_MATH = "exp log log2 log10 log1p sqrt tanh erf sinh asin acos atan asinh acosh atanh"
_MONOTONE: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in _IN_MATH.split()},
    "exp2": lambda x: math.pow(2, x),
    "exp10": lambda x: math.pow(10, x),
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
}
_EXPONENTIAL = ("exp", "exp2", "exp10", "sigmoid", "sinh", "cosh")
_WAVES = {"sin": math.sin, "cos": math.cos}
_STEPS: dict[str, Callable[[float], float]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "nearbyint": round,
}
# For a TVM whose documentation does not say which way a half goes.
ROUND_EITHER_WAY = "round_either_way"
FUNCTIONS = (*_MONOTONE, *_WAVES, "cosh", "tan")
UNARY = (*FUNCTIONS, *_STEPS, ROUND_EITHER_WAY, "fabs")
BINARY = ("add", "sub", "mul", "div", "min", "max", "pow", "fmod")


def exactly(value: float) -> Real:
    return (value, 0.0, abs(value), 0)


def stored(x: Real) -> Real:
    """As a result holds it. Until then, what a cast overflowed may be kept in a wider type."""
    return exactly(x[3] * math.inf) if x[1] == math.inf and x[3] else x


def _picked(pick: Callable[[float, float], float], x: Real, y: Real) -> Real:
    # TVM promises nothing about the order of NaN.
    if x[0] != x[0] or y[0] != y[0] or x[1] == math.inf or y[1] == math.inf:
        return UNKNOWN
    value = pick(x[0], y[0])
    if not (x[1] or y[1]) or math.isinf(value):
        return exactly(value)
    low, high = pick(x[0] - x[1], y[0] - y[1]), pick(x[0] + x[1], y[0] + y[1])
    return (value, max(high - value, value - low), abs(value), 0)


class Format:
    """The arithmetic of one dtype. A sum or a product that is infinite is unknown."""

    def __init__(self, dtype: str) -> None:
        limits, digits = finfo(dtype), TABLE[dtype].digits
        self.epsilon = 2.0 ** (1 + (dtype == "float64") - digits)
        self.smallest, self.largest = float(limits.tiny), float(limits.max)
        self._whole = 2.0**digits
        # Beyond this, a product of Python's own floats may have been rounded already.
        self._wide = digits > 26
        # TVM computes these in float32, and converts them by code of its own.
        self._is_emulated = dtype in NARROW
        self._may_saturate = dtype in FLOAT8

    def holds(self, value: float) -> bool:
        fits = (math.frexp(value)[0] * self._whole).is_integer()
        return not value or (fits and self.smallest <= abs(value) <= self.largest)

    def rounded(self, value: float, radius: float, roundings: float = 1.0) -> Real:
        size = abs(value)
        radius += roundings * self.epsilon * (size + radius) + self.smallest
        return (value, radius, size, 0) if size + radius <= self.largest else UNKNOWN

    def constant(self, value: float) -> Real:
        """Generated source may write it with fewer digits."""
        is_exact = self.holds(value) or not math.isfinite(value)
        return exactly(value) if is_exact else self.rounded(value, 0.0)

    def cast(self, x: Real) -> Real:
        """An exact value goes to its nearest neighbour, or stays as it is in a wider type."""
        value, size = x[0], abs(x[0])
        if math.isinf(value) and self._may_saturate:
            return UNKNOWN
        if not x[1] and (self.holds(value) or not math.isfinite(value)):
            return exactly(value)
        if size - x[1] > self.largest * (1 + self.epsilon) and not self._may_saturate:
            # Unknown to any arithmetic. Only `stored` reads its sign.
            return (*UNKNOWN[:3], 1 if value > 0 else -1)
        # Hardware may flush a subnormal number, but only one of float32's range or wider.
        may_flush = size < self.smallest and not (self._is_emulated and size >= _SINGLE_TINY)
        if x[1] or may_flush or size > self.largest:
            return self.rounded(value, x[1])
        spacing = math.ldexp(1, math.frexp(max(size, self.smallest))[1]) / self._whole
        # It may round twice, by way of float32.
        twice = size * 2.0**-23 if self._whole < 2**24 else 0.0
        return (value, abs(math.remainder(value, spacing)) + twice, size, 0)

    def of_integer(self, value: int) -> Real:
        near = float(value)
        return self.cast(exactly(near)) if near == value else self.rounded(near, 0.0)

    def add(self, x: Real, y: Real) -> Real:
        value, size, count = x[0] + y[0], x[2] + y[2], x[3] + y[3] + 1
        radius = x[1] + y[1]
        # Small multiples of a quarter add without rounding, in every order.
        if not radius and 4 * size < self._whole and not (4 * x[0] % 1 or 4 * y[0] % 1):
            return (value, 0.0, size, 0)
        # In all, each addition may err by a rounding of the total size.
        radius += self.epsilon * (size + radius + x[3] * y[2] + y[3] * x[2]) + self.smallest
        return (value, radius, size, count) if size + radius <= self.largest else UNKNOWN

    def sub(self, x: Real, y: Real) -> Real:
        return self.add(x, (-y[0], y[1], y[2], y[3]))

    def mul(self, x: Real, y: Real) -> Real:
        value = x[0] * y[0]
        blurred = self._wide and (4 * x[0] % 1 or 4 * y[0] % 1 or abs(value) > 2.0**40)
        if not (x[1] or y[1] or blurred) and self.holds(value):
            return (value, 0.0, abs(value), 0)
        return self.rounded(value, abs(x[0]) * y[1] + abs(y[0]) * x[1] + x[1] * y[1])

    def div(self, x: Real, y: Real) -> Real:
        """It may go through a reciprocal, so it is never exact."""
        if not y[1] < abs(y[0]) < 1 / self.smallest:
            return UNKNOWN
        value = x[0] / y[0]
        return self.rounded(value, (x[1] + abs(value) * y[1]) / (abs(y[0]) - y[1]), 3)

    def min(self, x: Real, y: Real) -> Real:
        return _picked(min, x, y)

    def max(self, x: Real, y: Real) -> Real:
        return _picked(max, x, y)

    def fmod(self, x: Real, y: Real) -> Real:
        if x[1] or y[1] or not y[0] or not math.isfinite(x[0] + y[0]):
            return UNKNOWN
        return self.cast(exactly(math.fmod(x[0], y[0])))

    def pow(self, x: Real, y: Real) -> Real:
        if self._is_emulated:
            return self.rounded(*format_of("float32").pow(x, y)[:2])
        if not (x[0] or x[1]) and y[1] < y[0] < math.inf:
            return self.rounded(0.0, 0.0)
        if abs(x[0]) <= x[1] or (x[0] < 0 and y[1]):
            return UNKNOWN
        try:
            value = math.pow(x[0], y[0])
            ends = [math.pow(x[0] + a * x[1], y[0] + b * y[1]) for a in (-1, 1) for b in (-1, 1)]
        except (ValueError, OverflowError):
            return UNKNOWN
        # As exp(y * log(x)), it rounds the exponent too.
        roundings = _FUNCTION_ERROR + abs(y[0] * math.log(abs(x[0])))
        return self.rounded(value, max(abs(end - value) for end in ends), roundings)

    def _function(self, name: str, x: Real) -> Real:
        if self._is_emulated:
            return self.rounded(*format_of("float32")._function(name, x)[:2])
        if name in _EXPONENTIAL:
            x = self.rounded(x[0], x[1])
        if name == "tan":
            return self.div(self._function("sin", x), self._function("cos", x))
        if name in _WAVES:
            value, radius = _WAVES[name](x[0]), x[1]
        else:
            function = math.cosh if name == "cosh" else _MONOTONE[name]
            value = function(x[0])
            radius = max(abs(function(x[0] + side * x[1]) - value) for side in (-1, 1))
        if name not in ("exp", "exp2", "exp10", "sqrt", "rsqrt"):
            # A formula may lose half of the digits near a zero of the function.
            size = abs(value) + radius
            radius += min(_FUNCTION_ERROR * self.epsilon, math.sqrt(self.epsilon) * size)
        return self.rounded(value, radius, _FUNCTION_ERROR) if x[1] < math.inf else UNKNOWN

    def _limit(self, name: str, infinity: float) -> Real:
        try:
            value = _MONOTONE[name](infinity)
        except ValueError:
            return UNKNOWN
        return exactly(value) if math.isinf(value) else self.rounded(value, 0.0, _FUNCTION_ERROR)

    def unary(self, name: str, x: Real) -> Real:
        if name == "fabs":
            return (abs(x[0]), x[1], abs(x[0]), 0)
        if math.isinf(x[0]) and not x[1] and name in _MONOTONE and not self._may_saturate:
            return self._limit(name, x[0])
        if not math.isfinite(x[0] + x[1]):
            return UNKNOWN
        low, high = x[0] - x[1], x[0] + x[1]
        if name == ROUND_EITHER_WAY:
            low, high = math.ceil(low - 0.5), math.floor(high + 0.5)
        elif name in _STEPS:
            low, high = _STEPS[name](low), _STEPS[name](high)
        else:
            try:
                return self._function(name, x)
            except (ValueError, OverflowError, ZeroDivisionError):
                return UNKNOWN
        value = float(_STEPS.get(name, round)(x[0]))
        return (value, float(max(high - value, value - low)), abs(value), 0)


@cache
def format_of(dtype: str) -> Format:
    return Format(dtype)
