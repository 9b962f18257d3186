"""Moving blocks of an NHWC image into the batch and back, as TensorFlow does."""

from __future__ import annotations

from functools import partial

import numpy as np

from generators.core.bounds import Bounded, moved
from generators.core.tensors import Array, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import REQUIRED, Drawn, Need, Operator, Use, Value, declare
from generators.graph.operators.windows import check_counts

_IMAGES = Need(min_rank=4, max_rank=4, nonempty=True, max_size=512)


def _padding_for(g: Builder, x: Value, block: Shape) -> Shape:
    """Before and behind each of the two axes, so that whole blocks fit."""
    widths: list[int] = []
    for size, step in zip(x.shape[1:3], block, strict=True):
        before = g.integer(0, step)
        widths += [before, -(size + before) % step + step * g.integer(0, 1)]
    return tuple(widths)


def _draw_to_batch(g: Builder, x: Value) -> Drawn:
    block = g.integer(1, 3), g.integer(1, 3)
    return [x], {"block": block, "widths": _padding_for(g, x, block)}


def _draw_to_space(g: Builder) -> Drawn:
    block = g.integer(1, 3), g.integer(1, 2)
    shape = g.integer(1, 2) * block[0] * block[1], g.integer(3, 4), g.integer(3, 4), g.dim(4)
    widths = tuple(g.integer(0, 1) for _ in range(4))
    return [g.operand(shape, g.dtype())], {"block": block, "widths": widths}


def _margins(block: Shape, widths: Shape) -> Shape:
    check_counts("block", block, 2, 1)
    check_counts("widths", widths, 4, 0)
    return sum(widths[:2]), sum(widths[2:])


def _infer_to_batch(x: TensorType, block: Shape, widths: Shape) -> TensorType:
    sizes = np.add(x.shape[1:3], _margins(block, widths))
    require(not (sizes % block).any(), "whole blocks do not fit")
    batch = x.shape[0] * block[0] * block[1]
    return TensorType((batch, *(sizes // block).tolist(), x.shape[3]), x.dtype)


def _infer_to_space(x: TensorType, block: Shape, widths: Shape) -> TensorType:
    margins = _margins(block, widths)
    require(
        _IMAGES.admits(x) and not x.shape[0] % (block[0] * block[1]), "there are no whole blocks"
    )
    sizes = np.multiply(x.shape[1:3], block) - margins
    require((sizes > 0).all(), "all of it is cropped")
    return TensorType((x.shape[0] // block[0] // block[1], *sizes.tolist(), x.shape[3]), x.dtype)


def _to_batch(x: Bounded, block: Shape, widths: Shape) -> Bounded:
    def move(a: Array) -> Array:
        a = np.pad(a, ((0, 0), widths[:2], widths[2:], (0, 0)))
        return np.concatenate([a[:, i :: block[0], j :: block[1]] for i, j in np.ndindex(block)])

    return moved(move, x)


def _to_space(x: Bounded, block: Shape, widths: Shape) -> Bounded:
    def move(a: Array) -> Array:
        height, width = np.multiply(a.shape[1:3], block)
        a = a.reshape(*block, -1, *a.shape[1:]).transpose(2, 3, 0, 4, 1, 5)
        a = a.reshape(len(a), height, width, -1)
        return a[:, widths[0] : height - widths[1], widths[2] : width - widths[3]]

    return moved(move, x)


def _spelling(name: str, use: Use) -> str:
    pairs = use.attrs["widths"][:2], use.attrs["widths"][2:]
    return use.format(f"relay.{name}({{0}}, {{block}}, {{pairs}})", pairs=pairs)


for _name, _infer, _meaning, _first, _draw in (
    ("nn.space_to_batch_nd", _infer_to_batch, _to_batch, _IMAGES, _draw_to_batch),
    ("nn.batch_to_space_nd", _infer_to_space, _to_space, None, _draw_to_space),
):
    declare(
        Operator(
            _name,
            _infer,
            _meaning,
            _first,
            _draw,
            attrs={"block": REQUIRED, "widths": (0, 0, 0, 0)},
            relay=partial(_spelling, _name),
            only_in_relay=True,
            weight=0.2,
        )
    )
