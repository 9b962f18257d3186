"""What each operator does to one lane.

A float is a `Real`. An integer or a boolean is Python's `int`, or `UNSETTLED` where rounding may
decide it. With `strict`, overflow is undefined; without, it wraps as the machine's does.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from generators.core.bounds import WouldTrap
from generators.core.dtypes import TABLE
from generators.kernel import reals
from generators.kernel.ir import COMPARISONS, DIVISIONS
from generators.kernel.reals import Real, format_of

Function: TypeAlias = Callable[..., Any]

# Sums and products carry it along by themselves.
UNSETTLED = math.nan

SHIFTS = ("shift_left", "shift_right")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
# The number of operands of each operator that works lane by lane.
ARITY = {
    **dict.fromkeys((*reals.UNARY, "not", "bitwise_not", "popcount", "clz", "isnan"), 1),
    **dict.fromkeys(("cast", "reinterpret", "likely"), 1),
    **dict.fromkeys((*reals.BINARY, *DIVISIONS, *COMPARISONS, *SHIFTS, *BITWISE, "and", "or"), 2),
    **dict.fromkeys(("select", "if_then_else", "fma"), 3),
}


class Undefined(WouldTrap):
    """The kernel does what TIR gives no meaning to."""


class OutOfBounds(Undefined):
    pass


class Unjudgeable(WouldTrap):
    """The kernel may be right, but the interpreter cannot say what it gives."""


def is_real(dtype: str) -> bool:
    return TABLE[dtype].kind == "float"


def unknown(dtype: str) -> Any:
    return reals.UNKNOWN if is_real(dtype) else UNSETTLED


@cache
def limits(dtype: str) -> tuple[int, int]:
    kind, digits = TABLE[dtype].kind, TABLE[dtype].digits
    return -(1 << digits) * (kind == "int"), (1 << digits) - 1


def wrapped(value: int, dtype: str) -> int:
    low, high = limits(dtype)
    return (value - low) % (high - low + 1) + low


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


_DIVIDING: dict[str, Function] = {
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "div": _quotient,
    "mod": lambda x, y: x - y * _quotient(x, y),
}
_PLAIN: dict[str, Function] = {
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    **{name: getattr(operator, name) for name in COMPARISONS},
}


def _integer(op: str, dtype: str, strict: bool) -> Function | None:
    low, high = limits(dtype)
    bits = (high - low).bit_length()

    def overflowed(value: Any) -> Any:
        if value == value and strict:
            raise Undefined(f"{op} overflows {dtype}")
        return wrapped(value, dtype) if value == value else value

    def divide(x: Any, y: Any) -> Any:
        if y == 0 or y != y or (y == -1 and not x > low):
            raise Undefined("an integer division may trap")
        return _DIVIDING[op](x, y) if x == x else x

    def shift(x: Any, y: Any) -> Any:
        if not 0 <= y < bits or (strict and op == "shift_left" and x < 0):
            raise Undefined("a shift is out of range")
        value = x if x != x else x << y if op == "shift_left" else x >> y
        return value if low <= value <= high else overflowed(value)

    def leading_zeros(x: int) -> int:
        if not x:
            raise Undefined("clz of zero")
        return bits - (x % (1 << bits)).bit_length()

    if op in ("add", "sub", "mul"):
        ring = getattr(operator, op)
        return lambda x, y: value if low <= (value := ring(x, y)) <= high else overflowed(value)
    if plain := _PLAIN.get(op):
        return lambda x, y: plain(x, y) if x == x and y == y else UNSETTLED
    if op in reals.FUNCTIONS:
        # TVM takes an integer here, and does not say how it rounds the result.
        return lambda _x: UNSETTLED
    unary: dict[str, Function] = {
        "not": lambda x: 1 - x,
        "bitwise_not": lambda x: low + high - x,
        "popcount": lambda x: (x % (1 << bits)).bit_count(),
        "clz": leading_zeros,
    }
    if op in unary:
        return lambda x: unary[op](x) if x == x else x
    return divide if op in _DIVIDING else shift if op in SHIFTS else None


def _compare(holds: Function, x: Real, y: Real) -> Any:
    slack = x[1] + y[1]
    # A NaN compares as IEEE 754 says. But two may be one term, and TVM folds `x == x` on purpose.
    settled = abs(x[0] - y[0]) > slack if slack else x[0] == x[0] or y[0] == y[0]
    return holds(x[0], y[0]) if settled else UNSETTLED


def _real(op: str, dtype: str) -> Function | None:
    form = format_of(dtype)
    if op in COMPARISONS:
        return partial(_compare, _PLAIN[op])
    if op == "isnan":
        return lambda x: x[0] != x[0] if x[1] < math.inf else UNSETTLED
    if op == "fma":
        return lambda x, y, z: form.add(form.mul(x, y), z)
    if op in reals.UNARY:
        return partial(form.unary, op)
    return getattr(form, op) if op in reals.BINARY else None


def _truncated(dtype: str, strict: bool, x: Real) -> Any:
    low, high = limits(dtype)
    if not low - 1 < x[0] - x[1] <= x[0] + x[1] < high + 1:
        if strict:
            raise Undefined(f"a float may not fit {dtype}")
        return UNSETTLED
    return int(x[0]) if int(x[0] - x[1]) == int(x[0] + x[1]) else UNSETTLED


def _cast(source: str, dtype: str, strict: bool) -> Function:
    if is_real(source):
        if dtype == "bool":
            return lambda x: _compare(operator.ne, x, reals.exactly(0.0))
        return format_of(dtype).cast if is_real(dtype) else partial(_truncated, dtype, strict)
    if is_real(dtype):
        return lambda x: format_of(dtype).of_integer(x) if x == x else reals.UNKNOWN
    if dtype == "bool":
        return lambda x: x != 0 if x == x else x
    # The low bits are kept, as in C.
    low, high = limits(dtype)
    return lambda x: x if low <= x <= high or x != x else wrapped(x, dtype)


def _reinterpret(source: str, dtype: str, strict: bool, x: Any) -> Any:
    # TVM promises nothing about the sign of a zero.
    if (x[1] or (strict and not x[0])) if is_real(source) else x != x:
        return unknown(dtype)
    value = np.array(x[0] if is_real(source) else x, source).view(dtype)
    return reals.exactly(float(value)) if is_real(dtype) else int(value)


@cache
def function(op: str, operands: str, dtype: str, strict: bool) -> Function:
    """For operands and a result of these dtypes. Raises `Unjudgeable`."""
    if op == "cast":
        return _cast(operands, dtype, strict)
    if op == "likely":
        return lambda x: x
    if op == "select":
        return lambda c, x, y: unknown(dtype) if c != c else x if c else y
    if op == "reinterpret" and np.dtype(operands).itemsize == np.dtype(dtype).itemsize:
        return partial(_reinterpret, operands, dtype, strict)
    if found := _real(op, operands) if is_real(operands) else _integer(op, operands, strict):
        return found
    raise Unjudgeable(f"{op} of {operands} is not interpreted")
