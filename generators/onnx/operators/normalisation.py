"""Operators that scale a tensor by its own statistics."""

from __future__ import annotations

import math

import numpy as np

from generators.core.tensors import Domain, Shape, TensorType
from generators.onnx.operator import Draft, rule
from generators.onnx.operators.windows import image


@rule("BatchNormalization", 2, since=7)
def _batch(n: Draft) -> None:
    g, x = n.g, n.pick(2, least=1)
    n.attr("spatial", 1)
    # Before opset 14, what the outputs of training hold was not said.
    trains = n.has("training_mode") and g.chance(0.3)
    n.state("training_mode", int(trains))
    # Since opset 15 each pair has a dtype of its own. Models in float16 keep them in float32.
    mixed = n.since >= 15 and g.chance(0.6 if x.dtype == "float16" else 0.1)
    affine, moments = (g.dtype(n.admitted(at)) if mixed else x.dtype for at in (1, 3))
    scale, bias, mean = (g.operand(x.shape[1:2], dtype) for dtype in (affine, affine, moments))
    variance = g.operand(x.shape[1:2], moments, Domain(0.125, 4))
    types = [x, mean, mean]
    n.emit(x, scale, bias, mean, variance, count=3 if trains else 1, types=types)


@rule("InstanceNormalization", since=6)
def _instance(n: Draft) -> None:
    x = image(n)
    n.emit(x, *(n.g.operand(x.shape[1:2], x.dtype) for _ in range(2)))


@rule("GroupNormalization", 1.2)
def _group(n: Draft) -> None:
    x = n.pick(3, least=1)
    n.attr("num_groups", *(k for k in range(1, x.shape[1] + 1) if x.shape[1] % k == 0))
    n.emit(x, *(n.g.operand(x.shape[1:2], x.dtype) for _ in range(2)), shape=x.shape)


@rule("LayerNormalization", 2.5)
@rule("RMSNormalization", 1.2)
def _layer(n: Draft) -> None:
    g, x = n.g, n.pick(1, least=1)
    axis = n.axis(x.rank)

    def broadcast() -> Shape:
        return tuple(1 if g.chance(0.4) else dim for dim in x.shape[g.integer(0, x.rank - 1) :])

    shape = broadcast() if g.chance(0.15) else x.shape[axis:]
    if n.has("B") and g.chance(0.6):
        n.give("B", g.operand(broadcast() if g.chance(0.1) else shape, x.dtype))
    statistic = TensorType(x.shape[:axis] + (1,) * (x.rank - axis), "float32")
    n.emit(x, g.operand(shape, x.dtype), types=[x, statistic, statistic])


@rule("MeanVarianceNormalization")
def _mean_variance(n: Draft) -> None:
    g = n.g
    # It has no epsilon to speak of, so the elements must differ.
    shape = tuple(g.integer(2, 3) for _ in range(g.choice((4, 4, 2, 3))))
    # Since opset 13, ONNX's checker fails where `axes` is absent.
    if len(shape) < 4 or n.since >= 13 or g.chance(0.5):
        n.state("axes", n.axes(g.sample(range(len(shape)), g.integer(1, len(shape))), len(shape)))
    values = g.rng().permutation(math.prod(shape)).reshape(shape) / 4 - 2
    n.emit(g.fixed(values, n.dtype()), shape=shape)


@rule("LRN", 1.2)
def _local_response(n: Draft) -> None:
    x = image(n, (2, 2, 2, 1))
    n.attr("size", 3, 1, 5, 3, 2, 4)
    n.attr("alpha", 0.25, 1.0)
    n.attr("beta", 0.5, 1.0)
    n.attr("bias", 0.5, 2.0)
    n.emit(x)


@rule("SkipLayerNormalization")
def _skip_layer(n: Draft) -> None:
    g, x = n.g, n.pick(3, 3, least=1)
    skip, gamma = g.operand(x.shape, x.dtype), g.operand(x.shape[-1:], x.dtype)
    beta, bias = (g.operand(x.shape[-1:], x.dtype) if g.chance(0.7) else None for _ in range(2))
    # Its statistics are filled only in training.
    wanted = (True, False, False, True) if g.chance(0.4) else (True,)
    n.emit(x, skip, gamma, beta, bias, wanted=wanted, types=[x] * 4)


@rule("EmbedLayerNormalization")
def _embed_layer(n: Draft) -> None:
    g = n.g
    shape, hidden, words = (g.dim(2), g.dim(4)), g.dim(6, 2), g.dim(6)
    positions = shape[1] + g.integer(0, 2)

    def weight(name: str, *dims: int) -> None:
        # Its dims must not be dynamic.
        n.fix(name, g.data(dims, "float32"), "float32")

    n.give("input_ids", g.operand(shape, "int32", Domain(0, words - 1)))
    weight("word_embedding", words, hidden)
    weight("position_embedding", positions, hidden)
    weight("gamma", hidden)
    weight("beta", hidden)
    if g.chance(0.6):
        n.give("segment_ids", g.operand(shape, "int32", Domain(0, 1)))
        weight("segment_embedding", 2, hidden)
    if g.chance(0.5):
        lengths = g.rng().integers(1, shape[1] + 1, (shape[0], 1))
        n.fix("mask", np.arange(shape[1]) < lengths, "int32")
    if g.chance(0.25):
        n.give("position_ids", g.operand(shape, "int32", Domain(0, positions - 1)))
    result = TensorType((*shape, hidden), "float32")
    n.emit(count=g.choice((2, 2, 3)), types=[result, TensorType(shape[:1], "int32"), result])
