"""Products of matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from generators import dtypes
from generators.bounds import Bounded, linear
from generators.operator import Drawn, Need, Operator, Use, broadcast_shape, declare, same_dtype
from generators.program import TensorType, require

if TYPE_CHECKING:
    from generators.builder import Builder, Value

# What a sum of products may be accumulated in, besides its operands' own dtype.
WIDER = {
    "float16": ("float32",),
    "float32": ("float64",),
    "int8": ("int32", "int16"),
    "uint8": ("int32", "uint32"),
    "int16": ("int32",),
    "int32": ("int64",),
}


def draw_out_dtype(g: Builder, x: Value) -> str | None:
    return g.dtype((x.dtype, *WIDER.get(x.dtype, ()))) if g.chance(0.2) else None


def accumulated(dtype: str, out_dtype: str | None) -> str:
    require(out_dtype in (None, dtype, *WIDER.get(dtype, ())), "out_dtype is not a wider type")
    return out_dtype or dtype


def _draw_matmul(g: Builder, x: Value) -> Drawn:
    inner = x.shape[-1]
    columns = g.dim(min(g.room(*x.shape[:-1]), g.room(*x.shape[:-2], inner)), least=0)
    batch = x.shape[:-2][g.integer(0, max(x.rank - 2, 0)) :]
    shape = (*(1 if g.chance(0.2) else dim for dim in batch), inner, columns)
    if g.ir == "relay":
        shape = (*x.shape[:-2], inner, columns)
    elif g.chance(0.15):
        shape = (inner,)
    elif len(batch) == max(x.rank - 2, 0) and x.rank < 4 and g.chance(0.1):
        shape = (g.integer(1, 3), *shape)
    return [x, g.operand(shape, x.dtype)], {"out_dtype": draw_out_dtype(g, x)}


def _infer_matmul(x: TensorType, y: TensorType, out_dtype: str | None) -> TensorType:
    require(y.rank and x.shape[-1] == y.shape[-min(y.rank, 2)], "the inner dims differ")
    batch = broadcast_shape(TensorType(x.shape[:-2], x.dtype), TensorType(y.shape[:-2], y.dtype))
    shape = batch + x.shape[-2:-1] + (y.shape[-1:] if y.rank > 1 else ())
    return TensorType(shape, accumulated(same_dtype(x, y), out_dtype))


def _matmul(x: Bounded, y: Bounded, out_dtype: str | None) -> Bounded:
    return linear(np.matmul, x, y, terms=x.shape[-1], dtype=out_dtype)


def _relay_matmul(use: Use) -> str | None:
    x, y = use.types
    if x.rank != y.rank or x.rank not in (2, 3):
        return None
    call = "matmul({0}, {1}" if x.rank == 2 else "batch_matmul({0}, {1}, transpose_b=False"
    return use.format(f"relay.nn.{call}, out_dtype={{out}})", out=use.attrs["out_dtype"] or "")


declare(
    Operator(
        "matmul",
        _infer_matmul,
        _matmul,
        Need(dtypes.NUMBERS, min_rank=1),
        _draw_matmul,
        attrs={"out_dtype": None},
        relay=_relay_matmul,
        weight=4,
    )
)
