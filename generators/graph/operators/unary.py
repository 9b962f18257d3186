"""Functions of one number, applied to each element."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes, infinities
from generators.core.arithmetic import divide, elementary, through_zero
from generators.core.bounds import Bounded, accuracy
from generators.core.tensors import Domain, TensorType
from generators.graph.builder import Builder
from generators.graph.operator import Drawn, Need, Operator, Value, declare, same_type
from generators.graph.operators.elementwise import mostly

_FLOATS = Need(dtypes.FLOATS)
_NUMBERS = Need(dtypes.NUMBERS)
HALVES_TO_EVEN = "Since 0.25, `round` is documented to take a half to the even neighbour."


def _unary(name: str, meaning: Callable[..., Bounded], need: Need = _FLOATS, **more: Any) -> None:
    usual = {"infer": same_type, "relay": f"relay.{name}({{0}})", "weight": 0.5}
    declare(Operator(name, meaning=meaning, first=need, regroupable=False, **{**usual, **more}))


def _draw_now_and_then_outside(g: Builder, x: Value) -> Drawn:
    return [g.pick(_FLOATS) if g.chance(0.12) else x], {}


def _partial(name: str, meaning: Callable[..., Bounded], domain: Domain, **more: Any) -> None:
    """A function that is NaN outside its domain."""
    need = Need(dtypes.FLOATS, domain=domain)
    _unary(name, meaning, need, draw=_draw_now_and_then_outside, **more)


def _angle(x: Bounded) -> Bounded:
    return x.unknown_where(np.abs(x.value) + x.radius > accuracy.get().largest_angle)


def _wave(function: Callable[..., Any], x: Bounded) -> Bounded:
    """Sine or cosine, whose slope is at most 1."""
    centre = through_zero(function, Bounded.of(x.value, x.dtype))
    return Bounded(centre.value, centre.radius + _angle(x).radius, x.dtype)


def _tan(x: Bounded) -> Bounded:
    if accuracy.get().largest_angle < np.inf:
        # Such a device promises only what its sine over its cosine gives.
        return divide(_wave(np.sin, x), _wave(np.cos, x))
    return elementary(np.tan, x).unknown_where(np.abs(np.cos(x.value)) <= x.radius)


def _hyperbolic(function: Callable[..., Any], x: Bounded) -> Bounded:
    result = through_zero(function, arithmetic.exponent(x))
    # A device may halve two exponentials, which overflow just before their mean does.
    halves = accuracy.get().cancels and arithmetic.exp(arithmetic.absolute(x)).unknown
    return result.unknown_where(halves)


def _sign(x: Bounded) -> Bounded:
    # The sign of NaN is NaN in NumPy, and 0 in PyTorch.
    return infinities.or_else(arithmetic.stepwise(np.sign, x), np.isnan(x.value), 0)


def _rsqrt(x: Bounded) -> Bounded:
    return infinities.at_pole(elementary(lambda a: 1 / np.sqrt(a), x), x)


def _acosh(x: Bounded) -> Bounded:
    # A device may square the operand, a rounding that the slope near 1 magnifies.
    return through_zero(np.arccosh, arithmetic.multiply(x, 1) if accuracy.get().cancels else x)


_unary(
    "negative", arithmetic.negative, Need(dtypes.FLOATS + dtypes.SIGNED), aliases=("neg",), weight=2
)
_unary("abs", arithmetic.absolute, _NUMBERS, aliases=("absolute",), weight=1)
_unary("sign", _sign, _NUMBERS, weight=1)
_unary("square", lambda x: arithmetic.multiply(x, x), _NUMBERS, relay=None)
_unary("exp", arithmetic.exp, weight=1)
_unary("sigmoid", arithmetic.sigmoid, weight=1)
_unary("tanh", arithmetic.tanh, weight=1)
_unary("erf", arithmetic.erf)
_unary("sin", partial(_wave, np.sin))
_unary("cos", partial(_wave, np.cos))
_unary("tan", _tan)
_unary("sinh", partial(_hyperbolic, np.sinh))
_unary("cosh", partial(_hyperbolic, np.cosh))
_unary("atan", partial(elementary, np.arctan), aliases=("arctan",))
_unary("asinh", partial(through_zero, np.arcsinh), aliases=("arcsinh",))

_partial("log", arithmetic.log, Domain(0.125, 8), weight=1)
_partial("sqrt", arithmetic.sqrt, Domain(0, 9), weight=1)
_partial("rsqrt", _rsqrt, Domain(0.125, 9))
_partial("asin", partial(through_zero, np.arcsin), Domain(-1, 1), aliases=("arcsin",))
_partial("acos", partial(through_zero, np.arccos), Domain(-1, 1), aliases=("arccos",))
_partial("acosh", _acosh, Domain(1, 9), aliases=("arccosh",))
_partial(
    "atanh",
    lambda x: arithmetic.with_poles(through_zero(np.arctanh, x), x),
    Domain(-0.9375, 0.9375),
    aliases=("arctanh",),
)


def _draw_mostly_floats(g: Builder, x: Value) -> Drawn:
    return [mostly(g, x, _FLOATS, rate=0.25)], {}


def _to_whole(function: Callable[..., Any], x: Bounded) -> Bounded:
    return arithmetic.stepwise(function, x) if dtypes.is_float(x.dtype) else x


def _round(x: Bounded) -> Bounded:
    return arithmetic.nearest_whole(x) if dtypes.is_float(x.dtype) else x


for _name in ("floor", "ceil", "trunc"):
    _unary(_name, partial(_to_whole, getattr(np, _name)), _NUMBERS, draw=_draw_mostly_floats)
_unary("round", _round, _NUMBERS, draw=_draw_mostly_floats, documented=lambda _: HALVES_TO_EVEN)


def _classify(function: Callable[..., Any], x: Bounded) -> Bounded:
    return Bounded.of(function(x.value), "bool").unknown_where(x.unknown)


for _name in ("isnan", "isinf", "isfinite"):
    _unary(
        _name,
        partial(_classify, getattr(np, _name)),
        _NUMBERS,
        infer=lambda x: TensorType(x.shape, "bool"),
        draw=_draw_mostly_floats,
        weight=0.3,
    )
