"""The element types, in one table."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

# Importing it also teaches NumPy the names of the narrow floats.
import ml_dtypes
import numpy as np


class Dtype(NamedTuple):
    # "float", "int", "uint" or "bool".
    kind: str
    # The bits of precision: whole numbers up to 2**digits are exact.
    digits: int
    # Of a float. Without one, what overflows may be NaN or the largest number.
    has_infinity: bool = True


# Ordered from plain to exotic: the reducer moves towards the front.
TABLE = {
    "float32": Dtype("float", 24),
    "float64": Dtype("float", 53),
    "float16": Dtype("float", 11),
    **{f"int{bits}": Dtype("int", bits - 1) for bits in (32, 64, 16, 8)},
    **{f"uint{bits}": Dtype("uint", bits) for bits in (32, 64, 16, 8)},
    "bool": Dtype("bool", 1),
    "bfloat16": Dtype("float", 8),
    "float8_e4m3fn": Dtype("float", 4, has_infinity=False),
    "float8_e5m2": Dtype("float", 3),
}
ALL = tuple(TABLE)
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
# The floats that NumPy itself lacks. Their arrays' `dtype.kind` is not to be trusted.
NARROW = ("bfloat16", *FLOAT8)
STANDARD = tuple(name for name in ALL if name not in NARROW)
# What the kernels of the oldest releases can hold.
WITHOUT_FLOAT8 = (*STANDARD, "bfloat16")
FLOATS, SIGNED, UNSIGNED, BOOL = (
    tuple(name for name in TABLE if TABLE[name].kind == kind)
    for kind in ("float", "int", "uint", "bool")
)
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
INDICES = ("int64", "int32")


def is_float(dtype: str) -> bool:
    return dtype in FLOATS


def finfo(dtype: str | np.dtype[Any]) -> np.finfo[Any]:
    """`np.finfo`, for the narrow floats too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, no-any-return, unused-ignore]


def family(dtype: str) -> str:
    """The group of dtypes that a compiler tends to treat alike."""
    return TABLE[dtype].kind if dtype in INTEGERS else "float8" if dtype in FLOAT8 else dtype


def coarsest(names: Iterable[str | None]) -> str | None:
    """The one with the least precision."""
    return min(filter(None, names), key=lambda name: TABLE[name].digits, default=None)


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes longer to work this out than to add two small arrays."""
    return dtype.name
