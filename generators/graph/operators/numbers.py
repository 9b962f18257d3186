"""The numbers that attributes hold: values to fill with, limits, and the ends of ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from generators.core import dtypes
from generators.core.tensors import require
from generators.graph.builder import Builder

# Some attributes are stored as doubles, which hold no larger integer exactly.
_MOST_WHOLE = 2**53 - 1


def _whole_limits(dtype: str) -> tuple[int, int]:
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return max(int(low), -_MOST_WHOLE), min(int(high), _MOST_WHOLE)


def draw_wide_number(g: Builder, dtype: str) -> float:
    """A number of `dtype` that a narrower type would change, or that stands for "no limit"."""
    if dtypes.is_float(dtype):
        far = 1e9 if float(dtypes.finfo(dtype).max) > 1e9 else 100.0
        endless = [-math.inf, math.inf] * dtypes.TABLE[dtype].has_infinity
        return g.choice((*endless, -far, far, 1 / 3, -0.7, 1e-3))
    low, high = _whole_limits(dtype)
    return g.choice((low, high, min(high, high // 2 + 2), min(high, 2**24 + 1)))


def draw_number(g: Builder, dtype: str) -> float:
    """A number that `dtype` can hold."""
    if g.ir == "relax" and g.chance(0.25):
        return draw_wide_number(g, dtype)
    if dtypes.is_float(dtype):
        return g.choice((0.0, 1.0, -1.0, 2.5, -0.75, 0.1, 100.0))
    if dtype == "bool":
        return g.integer(0, 1)
    return g.choice((0, 1, 2, 7, 100) if dtype in dtypes.UNSIGNED else (0, 1, -1, 7, -100))


def check_number(number: Any, dtype: str) -> None:
    require(type(number) in (int, float), f"{number!r} is no number")
    if dtypes.is_float(dtype):
        endless = math.isinf(number) and dtypes.TABLE[dtype].has_infinity
        fits = endless or abs(number) <= max(2**15, float(dtypes.finfo(dtype).max))
    else:
        low, high = _whole_limits(dtype)
        fits = low <= number <= high and number == int(number)
    require(fits, f"{number} is no {dtype}")
