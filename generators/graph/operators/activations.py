"""The elementwise activations of neural networks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.arithmetic import add, maximum, minimum, multiply
from generators.core.bounds import Bounded, moved
from generators.core.tensors import TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    axis_of,
    declare,
    same_dtype,
    same_type,
)

# From "Self-Normalizing Neural Networks" (Klambauer et al., 2017).
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805
# Numeric attributes stay below this, so that they fit every float dtype.
_LARGEST_ATTRIBUTE = 1e4


def _activation(name: str, meaning: Callable[..., Bounded], **more: Any) -> None:
    usual = {"infer": same_type, "first": Need(dtypes.FLOATS), "weight": 0.6}
    declare(Operator(f"nn.{name}", meaning=meaning, regroupable=False, **{**usual, **more}))


def _gated(x: Bounded, gate: Bounded) -> Bounded:
    return multiply(multiply(x, 0.5), add(gate, 1))


def _gelu_tanh(x: Bounded) -> Bounded:
    cubic = multiply(x, add(multiply(multiply(x, 0.044715), x), 1))
    return _gated(x, arithmetic.tanh(multiply(cubic, math.sqrt(2 / math.pi))))


def _selu(x: Bounded) -> Bounded:
    below = multiply(arithmetic.subtract(arithmetic.exp(minimum(x, 0)), 1), _SELU_ALPHA)
    result = multiply(add(maximum(x, 0), below), _SELU_SCALE)
    # Both cases of the documented formula keep a NaN, which a maximum need not.
    return arithmetic.select(Bounded.of(np.isnan(x.value) & ~x.unknown), x, result)


_activation(
    "relu",
    lambda x: maximum(x, 0),
    first=Need(dtypes.NUMBERS),
    relay="relay.nn.relu({0})",
    weight=3,
)
_activation(
    "relu6",
    lambda x: minimum(maximum(x, 0), 6),
    first=Need(dtypes.NUMBERS),
    relay="relay.clip({0}, 0, 6)",
    family="clip",
)
_activation("gelu", lambda x: _gated(x, arithmetic.erf(multiply(x, math.sqrt(0.5)))))
_activation("gelu_tanh", _gelu_tanh)
_activation("silu", lambda x: multiply(x, arithmetic.sigmoid(x)), aliases=("swish",))
_activation("selu", _selu)


def _leaky(x: Bounded, slope: Bounded) -> Bounded:
    # This form is continuous, so it also bounds an element whose sign is in doubt.
    result = add(maximum(x, 0), multiply(minimum(x, 0), slope))
    result = result.unknown_where(x.may_be(0) & ~np.isfinite(slope.value))
    result = arithmetic.select(Bounded.of(np.isnan(x.value)), multiply(x, slope), result)
    return arithmetic.select(Bounded.of(x.low > 0), x, result)


def _infer_leakyrelu(x: TensorType, alpha: float) -> TensorType:
    require(abs(alpha) <= _LARGEST_ATTRIBUTE, "alpha is out of range")
    return x


_activation(
    "leakyrelu",
    lambda x, alpha: _leaky(x, Bounded.nearest(alpha, x.dtype)),
    infer=_infer_leakyrelu,
    draw=lambda g, x: ([x], {"alpha": g.choice((0.01, 0.1, 0.2, 0.5, 0.0, 1.0, 2.0, -0.5))}),
    attrs={"alpha": 0.01},
    relay="relay.nn.leaky_relu({0}, {alpha})",
    aliases=("leaky_relu",),
)


def _draw_prelu(g: Builder, x: Value) -> Drawn:
    # Relay has neither axes counted from the back nor a slope that all channels share.
    if g.ir == "relay":
        axis = g.integer(0, x.rank - 1)
        return [x, g.operand((x.shape[axis],), x.dtype)], {"axis": axis}
    axis = g.axis(x.rank)
    return [x, g.operand((1 if g.chance(0.15) else x.shape[axis],), x.dtype)], {"axis": axis}


def _infer_prelu(x: TensorType, slope: TensorType, axis: int) -> TensorType:
    channels = x.shape[axis_of(axis, x.rank)]
    require(slope.shape in ((1,), (channels,)), "there is not one slope a channel")
    return TensorType(x.shape, same_dtype(x, slope))


def _prelu(x: Bounded, slope: Bounded, axis: int) -> Bounded:
    shape = slope.shape + (1,) * (x.rank - 1 - axis % x.rank)
    return _leaky(x, moved(lambda a: a.reshape(shape), slope))


def _relay_prelu(use: Use) -> str | None:
    x, slope = use.types
    at = use.attrs["axis"] % x.rank
    spelled = use.format("relay.nn.prelu({0}, {1}, axis={at})", at=at)
    return spelled if slope.shape == (x.shape[at],) else None


_activation(
    "prelu",
    _prelu,
    infer=_infer_prelu,
    first=Need(dtypes.FLOATS, min_rank=1),
    draw=_draw_prelu,
    attrs={"axis": 1},
    relay=_relay_prelu,
)


def _draw_softplus(g: Builder, x: Value) -> Drawn:
    beta, threshold = g.choice((1.0, 1.0, 2.0, 0.5, 0.3)), g.choice((20.0, 20.0, 5.0, 1.0, 0.0))
    return [x], {"beta": beta, "threshold": threshold}


def _infer_softplus(x: TensorType, beta: float, threshold: float) -> TensorType:
    require(1 / _LARGEST_ATTRIBUTE <= beta <= _LARGEST_ATTRIBUTE, "beta is out of range")
    require(abs(threshold) <= _LARGEST_ATTRIBUTE, "the threshold is out of range")
    return x


def _softplus(x: Bounded, beta: float, threshold: float) -> Bounded:
    """As in PyTorch, the threshold applies to `beta * x`."""
    scaled = multiply(x, beta)
    smooth = arithmetic.elementary(
        lambda a: np.logaddexp(a, 0), arithmetic.exponent(scaled), floor=1.0
    )
    beyond = arithmetic.compare(np.greater, scaled, threshold)
    return arithmetic.select(beyond, x, arithmetic.divide(smooth, beta))


_activation(
    "softplus",
    _softplus,
    infer=_infer_softplus,
    draw=_draw_softplus,
    attrs={"beta": 1.0, "threshold": 20.0},
)
