"""Values with error bounds, and the three ways in which most operators carry a bound forward.

A `Bounded` holds each element's ideal value and a radius. Every correct implementation, whatever
its order of summation or excess precision, lands within the radius. The bound is worked out, not
sampled: a sampled spread misses the rare rounding that flips a comparison, and a campaign judges
billions of elements.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from generators.core.answers import Options, Rule, same
from generators.core.dtypes import FLOATS, TABLE, coarsest, finfo, is_float, name_of
from generators.core.tensors import Array, Shape

# The radius of an element that no interval bounds. Unless it has options, it is not judged.
UNKNOWN = math.inf
# The radius that an operator gives to an element that came of undefined behaviour.
UNDEFINED = math.nan

# Twice the unit roundoff. For float64 twice that again, because the ideal value is rounded too.
_EPSILON = {name: 2.0 ** (1 + (name == "float64") - TABLE[name].digits) for name in FLOATS}
# Hardware may flush anything below this to zero.
_SMALLEST = {dtype: float(finfo(dtype).tiny) for dtype in FLOATS}
_LARGEST = {dtype: float(finfo(dtype).max) for dtype in FLOATS}
# Whole numbers below this add and multiply without rounding.
_WHOLE = {name: 2.0 ** TABLE[name].digits for name in FLOATS}


class WouldTrap(Exception):
    """On these inputs a correct compiler's code may crash, so they must not be run."""


@dataclass(frozen=True)
class Accuracy:
    """What a pass or a device may trade away, by its own documentation."""

    # Multiplies every rounding error.
    rounding: float = 1.0
    # Further error of exp, log, sin and the like, relative to the larger of 1 and the result.
    functions: float = 0.0
    # Sums may be distributed or regrouped across operators, so whole numbers may round too.
    regroups: bool = False
    # Floats may be held in this narrower type.
    precision: str | None = None
    # Infinities and NaNs need not be honoured.
    finite_only: bool = False
    # Nothing is promised of sin, cos and tan beyond this.
    largest_angle: float = math.inf
    # Further relative error of tanh alone.
    tanh: float = 0.0
    # Nothing is promised of a float32 quotient by more than this.
    largest_divisor: float = math.inf
    # Only an absolute error is promised near the zeros of log, sin and the like, and a remainder
    # may be worked out from a rounded quotient.
    cancels: bool = False
    # A half may round to either of its neighbours.
    halves_either_way: bool = False
    # A reduction may be shared among more workers than it has elements.
    pads_reductions: bool = False
    # It gives the derivative of the result by the first parameter, in place of the result.
    differentiates: bool = False

    def __or__(self, other: Accuracy) -> Accuracy:
        return Accuracy(
            max(self.rounding, other.rounding),
            max(self.functions, other.functions),
            self.regroups or other.regroups,
            coarsest([self.precision, other.precision]),
            self.finite_only or other.finite_only,
            min(self.largest_angle, other.largest_angle),
            max(self.tanh, other.tanh),
            min(self.largest_divisor, other.largest_divisor),
            self.cancels or other.cancels,
            self.halves_either_way or other.halves_either_way,
            self.pads_reductions or other.pads_reductions,
            self.differentiates or other.differentiates,
        )


STRICT = Accuracy()
accuracy: ContextVar[Accuracy] = ContextVar("accuracy", default=STRICT)


@dataclass(frozen=True, eq=False)
class Bounded:
    """`value` is float64 for every float dtype. An integer's radius is 0 or `UNKNOWN`.

    The radius alone is always sound, so an operator may ignore its operands' options and rules.
    """

    value: Array
    radius: Array
    dtype: str
    # For elements with several right answers. They are judged by these, and not by their radius.
    options: Options | None = None
    rules: tuple[Rule, ...] = ()

    @staticmethod
    def of(array: Any, dtype: str | None = None) -> Bounded:
        """Exactly these values."""
        dtype = dtype or name_of(np.asarray(array).dtype)
        value = np.asarray(array, dtype=np.float64 if is_float(dtype) else dtype)
        return Bounded(value, np.zeros(value.shape), dtype)

    @staticmethod
    def nearest(array: Any, dtype: str) -> Bounded:
        """Numbers from an attribute or a formula, which the compiler rounds to `dtype`."""
        exact = Bounded.of(array, dtype)
        if not is_float(dtype):
            return exact
        fits = exact.value.astype(working_dtype(dtype)) == exact.value
        return rounded(exact.value, exact.radius, dtype, exact=fits)

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.ndim

    @cached_property
    def exact(self) -> bool:
        return not self.radius.any()

    @property
    def low(self) -> Array:
        return np.asarray(self.value - self.radius)

    @property
    def high(self) -> Array:
        return np.asarray(self.value + self.radius)

    @property
    def ends(self) -> tuple[Array, Array]:
        # Integers stay integers: float64 cannot tell large ones apart.
        return (self.low, self.high) if is_float(self.dtype) else (self.value, self.value)

    @property
    def unknown(self) -> Array:
        return np.asarray(~np.isfinite(self.radius))

    @property
    def has_options(self) -> Array:
        mask = np.zeros(self.value.size, bool)
        if self.options:
            mask[self.options.at] = True
        return mask.reshape(self.shape)

    @property
    def unjudged(self) -> Array:
        return np.asarray(self.unknown & ~self.has_options) if self.options else self.unknown

    @property
    def unordered(self) -> Array:
        """Where sorting or comparing has no settled answer: TVM promises nothing about NaN."""
        return np.asarray(self.unknown | (self.value != self.value))

    def may_be(self, number: float) -> Array:
        return np.asarray(np.abs(self.value.astype(np.float64) - number) <= self.radius)

    def unknown_where(self, mask: Any) -> Bounded:
        return self._with_radius(mask, UNKNOWN)

    def undefined_where(self, mask: Any) -> Bounded:
        return self._with_radius(mask, UNDEFINED)

    def _with_radius(self, mask: Any, radius: float) -> Bounded:
        if not (mask := np.asarray(mask)).any():
            return self
        keep = np.isnan(self.radius) | ~mask
        widened = np.where(keep, self.radius, radius)
        options = None
        if self.options and widened.shape == self.shape:
            options = self.options.only(~np.broadcast_to(mask, self.shape).ravel()[self.options.at])
        return Bounded(self.value, widened, self.dtype, options)

    def among(self, options: Options) -> Bounded:
        """With these options for the elements that they name, and a radius that spans them."""
        if not len(options.at):
            return self
        value, radius = self.value.ravel()[options.at], self.radius.flatten()
        reach = np.where(same(options.low, value) & same(options.high, value), 0.0, UNKNOWN)
        if is_float(self.dtype):
            gap = np.maximum(_distance(options.low, value), _distance(options.high, value))
            # The gap is itself rounded, and the radius must still reach the farthest option.
            reach = np.minimum(reach, gap * (1 + 2.0**-50))
        radius[options.at] = np.where(np.isnan(radius[options.at]), UNDEFINED, 0.0)
        np.maximum.at(radius, options.at, reach)
        result = Bounded(self.value, radius.reshape(self.shape), self.dtype)
        if self.dtype == "bool":
            # To be either true or false is no test.
            return result
        if self.options:
            others = self.options.only(~np.isin(self.options.at, options.at))
            options = Options.joined([options, others])
        return replace(result, options=options.distinct())


def working_dtype(dtype: str) -> str:
    precision = accuracy.get().precision
    return precision if precision and TABLE[precision].digits < TABLE[dtype].digits else dtype


def honours_infinities(dtype: str) -> bool:
    return TABLE[dtype].has_infinity and not accuracy.get().finite_only


def epsilon(dtype: str) -> float:
    return _EPSILON[working_dtype(dtype)] * accuracy.get().rounding


def rounded(
    value: Any, radius: Any, dtype: str, *, error: Any = None, exact: Any = False
) -> Bounded:
    """Widen `radius` by an operator's own `error` (one rounding by default), except where `exact`.

    What may overflow is unknown, because an implementation with excess precision need not overflow.
    An infinity or NaN that comes with radius 0 stays exact.
    """
    value = np.asarray(value, dtype=np.float64)
    working, size = working_dtype(dtype), np.abs(value)
    if error is None:
        error = epsilon(dtype) * (size + radius)
    widened = np.where(exact, radius, radius + error + _SMALLEST[working])
    if (fits := size + widened <= _LARGEST[working]).all() and fits.shape == widened.shape:
        return Bounded(value, widened, dtype)
    widened = np.where(fits, widened, UNKNOWN)
    if not accuracy.get().finite_only:
        kept = ~np.isfinite(value) if TABLE[dtype].has_infinity else np.isnan(value)
        widened = np.where(kept & (radius == 0), 0.0, widened)
    return Bounded(value, widened, dtype)


def whole(value: Array, dtype: str) -> Array:
    """Where `value` is a whole number that arithmetic in `dtype` keeps exactly."""
    limit = 0.0 if accuracy.get().regroups else _WHOLE[working_dtype(dtype)]
    return np.asarray((np.floor(value) == value) & (np.abs(value) < limit))


def moved(move: Callable[..., Any], *operands: Bounded) -> Bounded:
    """An operator that only copies elements, or fills with zeros: radii go where values go."""
    value = np.asarray(move(*(x.value for x in operands)), dtype=operands[0].value.dtype)
    if all(x.exact for x in operands):
        return Bounded(value, np.zeros(value.shape), operands[0].dtype)
    radius = np.asarray(move(*(x.radius for x in operands)), dtype=np.float64)
    parts = []
    for x in dict.fromkeys(operands):
        if x.options:
            # Counted from 1, so that a zero that fills is no place.
            numbers = np.arange(1, x.value.size + 1).reshape(x.shape)
            marks = (numbers if other is x else np.zeros(other.shape, int) for other in operands)
            places = np.ravel(move(*marks)).astype(int) - 1
            parts.append(x.options.copied(places, np.arange(places.size)))
    return Bounded(value, radius, operands[0].dtype, Options.joined(parts) if parts else None)


def monotone(function: Callable[..., Any], *operands: Bounded) -> Bounded:
    """An operator that picks among its operands' elements by order, such as `max` or `sort`.

    No result may fall when an element rises. For sorting, mark whole rows unknown first.
    """
    dtype = operands[0].dtype
    value = np.asarray(function(*(x.value for x in operands)), dtype=operands[0].value.dtype)
    result = Bounded(value, np.zeros(value.shape), dtype)
    unordered = [x.unordered for x in operands]
    if is_float(dtype) and not all(x.exact for x in operands):
        low, high = function(*(x.low for x in operands)), function(*(x.high for x in operands))
        result = Bounded(value, np.maximum(_distance(high, value), _distance(low, value)), dtype)
    if any(mask.any() for mask in unordered):
        # Whether it picks the least or the greatest, one of these two probes comes through.
        reached = function(*(mask.astype(np.float64) for mask in unordered)) > 0
        reached |= function(*(-mask.astype(np.float64) for mask in unordered)) < 0
        result = result.unknown_where(reached)
    return result


def _distance(first: Any, second: Any) -> Array:
    gap = np.where(first == second, 0.0, np.abs(first - second))
    return np.where(np.isnan(gap), UNKNOWN, gap)


def spread(function: Callable[..., Any], operands: Sequence[Bounded]) -> tuple[Array, Array]:
    """An elementwise float function's value, and how far the operands' radii can move it.

    Only the ends of each interval are tried. The caller answers for poles and turning points.
    """
    value = np.asarray(function(*(x.value for x in operands)), dtype=np.float64)
    radius = np.zeros(value.shape)
    if all(x.exact for x in operands):
        return value, radius
    ends = [(x.value,) if x.exact else (x.low, x.high) for x in operands]
    for corner in itertools.product(*ends):
        other = function(*corner)
        if not np.isfinite(gap := np.abs(other - value)).all():
            gap = np.where(np.isnan(other) & np.isnan(value), 0.0, _distance(other, value))
        radius = np.maximum(radius, gap)
    for x in operands:
        if not x.exact:
            radius = np.where(x.unknown, UNKNOWN, radius)
    return value, radius


def integral(function: Callable[..., Any], *operands: Bounded, wraps: bool = False) -> Bounded:
    """An elementwise function of integers or booleans. If it `wraps`, overflow is undefined."""
    dtype = operands[0].dtype
    result = Bounded.of(function(*(x.value for x in operands)), dtype)
    for x in operands:
        if not x.exact:
            result = result.unknown_where(np.broadcast_to(x.unknown, result.shape))
    if wraps:
        ideal = function(*(x.value.astype(np.float64) for x in operands))
        # Wrapping moves a result by a multiple of the type's range; rounding moves it far less.
        near = np.abs(ideal - result.value) < 2.0 ** (8 * result.value.itemsize - 1)
        result = result.undefined_where(~near)
    return result


def linear(
    function: Callable[..., Any], *operands: Bounded, terms: int, dtype: str | None = None
) -> Bounded:
    """Sums of products, linear in each operand with no negative coefficient: sum, matmul, conv.

    `terms` is the most terms in one sum. They may be added in any order, in `dtype`.
    """
    dtype = dtype or operands[0].dtype
    wild = [x.unknown | ~np.isfinite(x.value) for x in operands]
    tame = [np.where(mask, 0, x.value) for x, mask in zip(operands, wild, strict=True)]
    sizes = [np.abs(value.astype(np.float64)) for value in tame]
    magnitude = np.asarray(function(*sizes))
    if is_float(dtype):
        radii = [np.where(mask, 0.0, x.radius) for x, mask in zip(operands, wild, strict=True)]
        exact = not any(radius.any() for radius in radii)
        widest = magnitude if exact else function(*map(np.add, sizes, radii))
        all_whole = exact and all(whole(size, dtype).all() for size in sizes)
        error = math.expm1(min((terms + 1) * epsilon(dtype), 50.0)) * widest
        result = rounded(
            function(*(value.astype(np.float64) for value in tame)),
            np.maximum(widest - magnitude, 0.0),
            dtype,
            error=error + terms * _SMALLEST[working_dtype(dtype)],
            exact=all_whole & whole(magnitude, dtype),
        ).unknown_where(~(widest + error <= _LARGEST[working_dtype(dtype)]))
    else:
        result = Bounded.of(function(*(value.astype(dtype) for value in tame)), dtype)
        # In any order, a partial sum lies between the sums of the terms of each sign.
        total = function(*(value.astype(np.float64) for value in tame))
        farthest = (magnitude + np.abs(total)) / 2
        result = result.undefined_where(farthest > float(np.iinfo(dtype).max) * (1 - 2.0**-40))
    if not any(mask.any() for mask in wild):
        return result
    if len(operands) == 1 and is_float(dtype) and not accuracy.get().finite_only:
        return _with_infinite_terms(result, function, operands[0])
    for at in (at for at, mask in enumerate(wild) if mask.any()):
        marks = [wild[at] * 1.0 if i == at else np.ones(x.shape) for i, x in enumerate(operands)]
        result = result.unknown_where(function(*marks) > 0)
    return _with_nan_terms(result, function, operands) if is_float(dtype) else result


def _with_nan_terms(
    result: Bounded, function: Callable[..., Any], operands: Sequence[Bounded]
) -> Bounded:
    """A NaN factor makes its sum NaN, unless another factor is a zero that TVM may fold."""
    nans = [np.isnan(x.value) for x in operands]
    if accuracy.get().finite_only or any(x.unknown.any() for x in operands):
        return result
    reached = np.zeros(result.shape, bool)
    for at in (at for at, nan in enumerate(nans) if nan.any()):
        factors = [nans[at] if i == at else ~x.may_be(0) for i, x in enumerate(operands)]
        reached |= function(*(mask.astype(np.float64) for mask in factors)) > 0
    value, radius = np.where(reached, np.nan, result.value), np.where(reached, 0.0, result.radius)
    return Bounded(value, radius, result.dtype)


def _with_infinite_terms(finite: Bounded, function: Callable[..., Any], x: Bounded) -> Bounded:
    """While the finite terms cannot overflow, infinities and NaNs add alike in every order."""
    rising, falling, nan, unknown = (
        function(mask.astype(np.float64)) > 0
        for mask in (x.value == np.inf, x.value == -np.inf, np.isnan(x.value), x.unknown)
    )
    value = np.select([nan | rising & falling, rising, falling], [np.nan, np.inf, -np.inf], 0.0)
    radius = np.where((value == 0) | finite.unknown, finite.radius, 0.0)
    return Bounded(np.asarray(finite.value + value), radius, finite.dtype).unknown_where(unknown)


def indices(operand: Bounded, low: int, high: Any) -> Array:
    """Values to address memory with. They must be known, at least `low` and below `high`."""
    if not operand.exact or (operand.value < low).any() or (operand.value >= high).any():
        raise WouldTrap("an index is out of range or not known")
    return operand.value.astype(np.int64)
