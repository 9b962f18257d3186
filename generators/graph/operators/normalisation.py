"""Softmax, the normalising layers and dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes, membership
from generators.core.arithmetic import (
    EXP_LIMIT,
    add,
    divide,
    either,
    mean,
    multiply,
    sqrt,
    subtract,
)
from generators.core.bounds import Bounded, moved, rounded
from generators.core.tensors import Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    axes_of,
    axis_of,
    declare,
    same_dtype,
)
from generators.graph.operators.windows import divisors
from generators.graph.program import Attrs

_ROWS = Need(dtypes.FLOATS, min_rank=1, nonempty=True)
# TVM says that it lowers most of these layers for no other dtype.
SINGLE_AND_HALF = ("float32", "float16")
_AFFINE = {"epsilon": 1e-5, "center": True, "scale": True}
_RELAY_AFFINE = "epsilon={epsilon}, center={center}, scale={scale}"


def attribute(number: float, dtype: str) -> Bounded:
    """A float attribute. As in ONNX, it need not be held more precisely than in float32."""
    return rounded(number, Bounded.nearest(number, "float32").radius, dtype)


def _shifted(x: Bounded, axis: int) -> tuple[Bounded, Bounded]:
    """`x` less its greatest element, and exp of that."""
    top = arithmetic.largest(x, axis)
    shifted = subtract(x, top)
    # A mask of the least float may overflow here, and has no weight either way.
    masked = Bounded.of((x.high - top.low < -EXP_LIMIT) & np.isfinite(top.value))
    bottom = Bounded.of(-EXP_LIMIT, x.dtype)
    return shifted, arithmetic.exp(arithmetic.select(masked, bottom, shifted))


def softmax(x: Bounded, axis: int) -> Bounded:
    _, powers = _shifted(x, axis)
    total = arithmetic.total(powers, axis)
    result = divide(powers, total)
    if not (reaches_zero := np.isfinite(result.radius) & (result.low <= 0)).any():
        return result
    # A long sum of a narrow float is uncertain by a factor, which a radius stretches below zero.
    least = divide(Bounded.of(powers.low, x.dtype), Bounded.of(total.high, x.dtype)).low
    return membership.between(result, reaches_zero & (least > 0), least, result.high)


def _log_softmax(x: Bounded, axis: int) -> Bounded:
    shifted, powers = _shifted(x, axis)
    return subtract(shifted, arithmetic.log(arithmetic.total(powers, axis)))


def _infer_softmax(x: TensorType, axis: int) -> TensorType:
    axis_of(axis, x.rank)
    return x


for _name, _meaning, _weight in (("nn.softmax", softmax, 2), ("nn.log_softmax", _log_softmax, 1)):
    declare(
        Operator(
            _name,
            _infer_softmax,
            _meaning,
            _ROWS,
            lambda g, x: ([x], {"axis": g.axis(x.rank) if g.chance(0.6) else -1}),
            attrs={"axis": -1},
            relay=f"relay.{_name}({{0}}, axis={{axis}})",
            weight=_weight,
        )
    )


def _along(parameter: Bounded, axes: Sequence[int], rank: int) -> Bounded:
    """A parameter with one dim for each of `axes`, placed so that it broadcasts."""
    shape = parameter.shape + (1,) * (rank - parameter.rank)
    return moved(lambda a: np.moveaxis(a.reshape(shape), range(len(axes)), axes), parameter)


def _moments(x: Bounded, axes: tuple[int, ...]) -> tuple[Bounded, Bounded]:
    """In two passes. The mean of the squares less the square of the mean cancels, so is unsound."""
    centre = mean(x, axes)
    deviation = subtract(x, centre)
    return centre, mean(multiply(deviation, deviation), axes)


def _inverse_deviation(variance: Bounded, attrs: Attrs) -> Bounded:
    # A sum of squares is never negative, however it is rounded. A moving variance may be anything.
    least = 0 if attrs.get("training", True) else -np.inf
    result = arithmetic.elementary(
        lambda squares, more: 1 / np.sqrt(np.maximum(squares, least) + np.maximum(more, 0)),
        variance,
        attribute(attrs["epsilon"], variance.dtype),
    )
    return result.unknown_where(add(variance, attrs["epsilon"]).unknown)


def _normalised(
    x: Bounded, moments: Sequence[Bounded], gamma: Bounded, beta: Bounded, attrs: Attrs
) -> Bounded:
    centre, inverse = moments[0], _inverse_deviation(moments[1], attrs)
    gamma = gamma if attrs["scale"] else Bounded.of(1, x.dtype)
    beta = beta if attrs["center"] else Bounded.of(0, x.dtype)
    direct = add(multiply(multiply(subtract(x, centre), inverse), gamma), beta)
    # Libraries also fold the layer into one factor and one shift. That cancels only roundings,
    # so the operands' own radii, which `direct` has counted, are left out of it.
    x, centre, factor = (
        Bounded.of(part.value, x.dtype) for part in (x, centre, multiply(gamma, inverse))
    )
    folded = add(multiply(x, factor), subtract(beta, multiply(centre, factor)))
    both = either(Bounded.of(direct.value, x.dtype), folded)
    return Bounded(both.value, both.radius + direct.radius, both.dtype)


def _draw_epsilon(g: Builder) -> float:
    return g.choice((1e-5, 1e-5, 1e-3, 0.5))


def _draw_affine(g: Builder) -> dict[str, Any]:
    return {"epsilon": _draw_epsilon(g), "center": not g.chance(0.08), "scale": not g.chance(0.08)}


def _parameters(g: Builder, x: Value, axes: Sequence[int], count: int = 2) -> list[Value]:
    return [g.operand([x.shape[axis] for axis in axes], x.dtype) for _ in range(count)]


def _check_layer(x: TensorType, parameters: Sequence[TensorType], axes: Any, attrs: Attrs) -> None:
    require(axes, "the list of axes is empty")
    shape = tuple(x.shape[axis] for axis in axes_of(axes, x.rank))
    require(all(p.shape == shape for p in parameters), "a parameter does not suit its axes")
    require(0 < attrs["epsilon"] <= 1, "epsilon is not small and positive")
    same_dtype(x, *parameters)


def _other_axes(rank: int, channel_axis: int, first: int = 0) -> tuple[int, ...]:
    return tuple(axis for axis in range(first, rank) if axis != channel_axis % rank)


def _draw_channel_axis(g: Builder, x: Value, first: int) -> int:
    axis = g.choice((1, 1, 1, x.rank - 1, g.integer(first, x.rank - 1)))
    return axis - x.rank if g.chance(0.15) else axis


def _draw_batch_norm(g: Builder, x: Value) -> Drawn:
    axis = _draw_channel_axis(g, x, 0)
    parameters = _parameters(g, x, [axis], 3)
    variance = g.operand((x.shape[axis],), x.dtype, Domain(0.25, 4))
    training = g.ir == "relax" and g.chance(0.4)
    momentum = g.choice((0.1, 0.5, 0.5)) if training else 0.1
    attrs = {"axis": axis, **_draw_affine(g), "momentum": momentum, "training": training}
    return [x, *parameters, variance], attrs


def _infer_batch_norm(
    x: TensorType, *parameters: TensorType, **attrs: Any
) -> tuple[TensorType, ...]:
    _gamma, _beta, moving_mean, moving_variance = parameters
    _check_layer(x, parameters, (attrs["axis"],), attrs)
    require(0 <= attrs["momentum"] <= 1, "the momentum is not between 0 and 1")
    return x, moving_mean, moving_variance


def _updated(moving: Bounded, batch: Bounded, momentum: float) -> Bounded:
    batch = moved(np.ravel, batch)
    share = attribute(momentum, moving.dtype)
    rest = subtract(attribute(1, moving.dtype), share)
    return add(multiply(moving, share), multiply(batch, rest))


def _documented(attrs: Attrs) -> str:
    sentences = []
    if not (attrs["scale"] and attrs["center"]):
        sentences.append("As documented, gamma applies only with `scale`, beta only with `center`.")
    if attrs.get("training") and attrs["momentum"] != 0.5:
        sentences.append(
            "As documented, `momentum` is the weight of the old moving mean and variance, and the "
            "batch gets the rest."
        )
    return " ".join(sentences)


def _batch_norm(x: Bounded, *parameters: Bounded, **attrs: Any) -> tuple[Bounded, ...]:
    gamma, beta, *moments = (_along(p, [attrs["axis"]], x.rank) for p in parameters)
    moving = list(parameters[2:])
    if attrs["training"]:
        moments = list(_moments(x, _other_axes(x.rank, attrs["axis"])))
        moving = [_updated(*pair, attrs["momentum"]) for pair in zip(moving, moments, strict=True)]
    return _normalised(x, moments, gamma, beta, attrs), *moving


def _relay_batch_norm(use: Use) -> str | None:
    template = f"relay.nn.batch_norm({{args}}, axis={{axis}}, {_RELAY_AFFINE})"
    # Of the negative axes, Relay takes only -1.
    axis = use.attrs["axis"] + use.types[0].rank * (use.attrs["axis"] < -1)
    return None if use.attrs["training"] else use.format(template, axis=axis)


declare(
    Operator(
        "nn.batch_norm",
        _infer_batch_norm,
        _batch_norm,
        Need(dtypes.FLOATS, min_rank=2, nonempty=True),
        _draw_batch_norm,
        # Releases without `training` always train.
        attrs={"axis": 1, **_AFFINE, "momentum": 0.1, "training": True},
        twins=("center", "scale"),
        relay=_relay_batch_norm,
        documented=_documented,
        weight=1.5,
    )
)


def _draw_layer_axes(g: Builder, x: Value) -> tuple[int, ...]:
    if g.ir == "relay":
        return (g.axis(x.rank) if g.chance(0.5) else -1,)
    if g.chance(0.3):
        axes = g.axes(x.rank)
        return axes if g.chance(0.2) else tuple(sorted(axes, key=lambda axis: axis % x.rank))
    count = g.integer(1, x.rank) if g.chance(0.4) else 1
    return tuple(g.spelled(axis, x.rank) for axis in range(x.rank - count, x.rank))


def _draw_layer_norm(g: Builder, x: Value) -> Drawn:
    axes = _draw_layer_axes(g, x)
    return [x, *_parameters(g, x, axes)], {"axes": axes, **_draw_affine(g)}


def _infer_layer_norm(
    x: TensorType, gamma: TensorType, beta: TensorType, **attrs: Any
) -> TensorType:
    _check_layer(x, (gamma, beta), attrs["axes"], attrs)
    return x


def _layer_norm(x: Bounded, gamma: Bounded, beta: Bounded, **attrs: Any) -> Bounded:
    axes = attrs["axes"]
    gamma, beta = _along(gamma, axes, x.rank), _along(beta, axes, x.rank)
    return _normalised(x, _moments(x, axes), gamma, beta, attrs)


def _relay_layer_norm(use: Use) -> str | None:
    axis, *others = use.attrs["axes"]
    template = f"relay.nn.layer_norm({{args}}, axis={{axis}}, {_RELAY_AFFINE})"
    return None if others else use.format(template, axis=axis)


declare(
    Operator(
        "nn.layer_norm",
        _infer_layer_norm,
        _layer_norm,
        Need(SINGLE_AND_HALF, min_rank=1, nonempty=True),
        _draw_layer_norm,
        attrs={"axes": (-1,), **_AFFINE},
        twins=("center", "scale"),
        relay=_relay_layer_norm,
        documented=_documented,
        weight=1.5,
    )
)


def _draw_rms_norm(g: Builder, x: Value) -> Drawn:
    axes = _draw_layer_axes(g, x)
    return [x, *_parameters(g, x, axes, 1)], {"axes": axes, "epsilon": _draw_epsilon(g)}


def _rms_norm(x: Bounded, weight: Bounded, axes: tuple[int, ...], epsilon: float) -> Bounded:
    root = sqrt(add(mean(multiply(x, x), axes), attribute(epsilon, x.dtype)))
    return multiply(divide(x, root), _along(weight, axes, x.rank))


declare(
    Operator(
        "nn.rms_norm",
        lambda x, weight, **attrs: _infer_layer_norm(x, weight, weight, **attrs),
        _rms_norm,
        _ROWS,
        _draw_rms_norm,
        attrs={"axes": (-1,), "epsilon": 1e-5},
    )
)


def _draw_instance_norm(g: Builder, x: Value) -> Drawn:
    channel_axis = _draw_channel_axis(g, x, 1)
    axes = _other_axes(x.rank, channel_axis, 1)
    if g.ir == "relax" and g.chance(0.25):
        others = _other_axes(x.rank, channel_axis)
        axes = tuple(g.spelled(a, x.rank) for a in g.sample(others, g.integer(1, len(others))))
    attrs = {"channel_axis": channel_axis, "axes": axes, **_draw_affine(g)}
    return [x, *_parameters(g, x, [channel_axis])], attrs


def _draw_group_norm(g: Builder, x: Value) -> Drawn:
    operands, attrs = _draw_instance_norm(g, x)
    return operands, {**attrs, "num_groups": g.choice(divisors(operands[1].size))}


def _infer_per_channel(
    x: TensorType, gamma: TensorType, beta: TensorType, **attrs: Any
) -> TensorType:
    _check_layer(x, (gamma, beta), (attrs["channel_axis"],), attrs)
    axes_of((attrs["channel_axis"], *attrs["axes"]), x.rank)
    require(attrs["axes"] or "num_groups" in attrs, "the list of axes is empty")
    groups = attrs.get("num_groups", 1)
    require(type(groups) is int and groups > 0 and gamma.size % groups == 0, "groups are uneven")
    return x


def _per_channel(x: Bounded, gamma: Bounded, beta: Bounded, **attrs: Any) -> Bounded:
    """Instance normalisation is group normalisation with a group for each channel."""
    channel = attrs["channel_axis"] % x.rank
    groups = attrs.get("num_groups", x.shape[channel])

    def grouped(tensor: Bounded) -> Bounded:
        shape = (*tensor.shape[:channel], groups, -1, *tensor.shape[channel + 1 :])
        return moved(lambda a: a.reshape(shape), tensor)

    axes = (channel + 1, *(axis + (axis > channel) for axis in axes_of(attrs["axes"], x.rank)))
    gamma, beta = (grouped(_along(p, [channel], x.rank)) for p in (gamma, beta))
    result = _normalised(grouped(x), _moments(grouped(x), axes), gamma, beta, attrs)
    return moved(lambda a: a.reshape(x.shape), result)


def _relay_per_channel(use: Use) -> str | None:
    """Relay normalises each example of the batch as a whole."""
    rank, channel = use.types[0].rank, use.attrs["channel_axis"]
    axes = tuple(sorted(axes_of(use.attrs["axes"], rank)))
    if channel % rank == 0 or axes != _other_axes(rank, channel, 1):
        return None
    grouped = "num_groups" in use.attrs
    call = "group_norm({args}, {num_groups}" if grouped else "instance_norm({args}"
    return use.format(f"relay.nn.{call}, axis={{channel_axis}}, {_RELAY_AFFINE})")


def _refit_per_channel(operands: Sequence[TensorType], attrs: Attrs) -> Attrs:
    rank = operands[0].rank
    return {**attrs, "axes": tuple(axis for axis in attrs["axes"] if -rank <= axis < rank)}


for _name, _draw, _rank, _own in (
    ("nn.instance_norm", _draw_instance_norm, 3, {}),
    ("nn.group_norm", _draw_group_norm, 2, {"num_groups": 1}),
):
    declare(
        Operator(
            _name,
            _infer_per_channel,
            _per_channel,
            Need(SINGLE_AND_HALF, min_rank=_rank, max_rank=7, nonempty=True),
            _draw,
            attrs={**_own, "channel_axis": 1, "axes": REQUIRED, **_AFFINE},
            twins=("center", "scale"),
            relay=_relay_per_channel,
            weight=0.7,
            refit=_refit_per_channel,
            documented=_documented,
        )
    )


def _infer_dropout(x: TensorType, rate: float) -> tuple[TensorType, ...]:
    require(0 <= rate < 1, "the rate is no probability")
    return x, x


# Outside training nothing is dropped, so the mask is all ones. Relay gives no mask.
declare(
    Operator(
        "nn.dropout",
        _infer_dropout,
        lambda x, rate: (x, Bounded.of(np.ones(x.shape), x.dtype)),
        Need(dtypes.FLOATS),
        lambda g, x: ([x], {"rate": g.choice((0.5, 0.1, 0.0))}),
        attrs={"rate": 0.5},
        relay="(relay.nn.dropout({0}, {rate}), relay.ones_like({0}))",
        weight=0.3,
    )
)
