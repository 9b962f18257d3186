"""What is still known of a result that overflows, or that depends on the sign of a zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from generators.core import membership
from generators.core.bounds import Bounded, accuracy, epsilon, honours_infinities, working_dtype
from generators.core.dtypes import finfo
from generators.core.tensors import Array

# In units of `epsilon`: more than any one operation errs by.
_MARGIN = 16.0


def overflowing(result: Bounded, radius: Array, *operands: Bounded) -> Bounded:
    """What may overflow is an infinity of its own sign, or its value held with excess precision.

    `radius` is how far the operands' radii can move the result.
    """
    allowed = accuracy.get()
    if allowed.regroups or allowed.functions or not result.unknown.any():
        return result
    if not honours_infinities(result.dtype):
        return result
    size = np.minimum(np.abs(result.value), np.finfo(np.float64).max)
    # In float8 the margin exceeds the whole, and two negative factors would claim a large size.
    least = np.maximum(size - radius, 0) * (1 - _MARGIN * epsilon(result.dtype))
    huge = result.unknown & (least > float(finfo(working_dtype(result.dtype)).max) / 2)
    for x in operands:
        # An infinity that comes of a zero may have either sign.
        huge = huge & ~x.may_be(0)
    rising = result.value > 0
    low, high = np.where(rising, least, -np.inf), np.where(rising, np.inf, -least)
    return membership.between(result, np.asarray(huge), low, high)


def or_else(result: Bounded, mask: Any, other: Any) -> Bounded:
    """Where `mask` holds, the number `other` is as right as the result."""
    if not np.any(mask):
        return result
    mask = np.broadcast_to(mask, result.shape)
    choices = result, Bounded.of(np.broadcast_to(other, result.shape), result.dtype)
    return membership.one_of(result, *(membership.elementwise(mask, x) for x in choices))


def at_pole(result: Bounded, x: Bounded) -> Bounded:
    """Where a power of an exact zero is infinite. It has either sign, as the zero has."""
    certain = (x.value == 0) & (x.radius == 0) & np.isinf(result.value)
    if not (certain.any() and honours_infinities(x.dtype)):
        return result
    signs = (Bounded.of(infinity, x.dtype) for infinity in (np.inf, -np.inf))
    return membership.one_of(result, *(membership.elementwise(certain, one) for one in signs))


def over_zero(quotient: Bounded, x: Bounded, y: Bounded) -> Bounded:
    """The sign of a zero is not tracked, so neither is that of the infinity that it gives."""
    if not (pole := y.may_be(0)).any():
        return quotient
    certain = (y.radius == 0) & ~x.unknown & ((x.radius == 0) | ~x.may_be(0))
    certain = pole & certain & honours_infinities(x.dtype)
    radius = np.where(certain, 0.0, quotient.unknown_where(pole).radius)
    result = Bounded(quotient.value, radius, quotient.dtype)
    return or_else(result, certain & np.isinf(result.value), -result.value)
