"""Products of matrices."""

from __future__ import annotations

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, linear, moved
from generators.core.tensors import TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    broadcast_shape,
    declare,
    same_dtype,
)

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
    if g.ir == "relay" and x.rank not in (2, 3):
        x = g.pick(Need(dtypes.NUMBERS, min_rank=2, max_rank=3))
    inner = x.shape[-1]
    columns = g.dim(min(g.room(*x.shape[:-1]), g.room(*x.shape[:-2], inner)), least=0)
    batch = x.shape[:-2][g.integer(0, max(x.rank - 2, 0)) :]
    shape = (*(1 if g.chance(0.2) else dim for dim in batch), inner, columns)
    if g.ir == "relay":
        shape = (*(1 if g.chance(0.2) else dim for dim in x.shape[:-2]), inner, columns)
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


def _infer_batched(x: TensorType, y: TensorType) -> TensorType:
    require(y.rank == 3, "the right factor is no batch of matrices")
    return _infer_matmul(x, TensorType((y.shape[0], y.shape[2], y.shape[1]), y.dtype), None)


def _draw_batched(g: Builder, x: Value) -> Drawn:
    return [x, g.operand((x.shape[0], g.dim(g.room(*x.shape)), x.shape[2]), x.dtype)], {}


# Its right factor is transposed, which is the form that Relay's passes look for.
declare(
    Operator(
        "nn.batch_matmul",
        _infer_batched,
        lambda x, y: _matmul(x, moved(lambda a: a.swapaxes(1, 2), y), None),
        Need(dtypes.NUMBERS, 3, 3, nonempty=True),
        _draw_batched,
        relax="R.matmul({0}, R.permute_dims({1}, [0, 2, 1]))",
        relay="relay.nn.batch_matmul({args})",
        family="matmul",
        composite=True,
        weight=0.3,
    )
)


def _draw_linear(g: Builder, x: Value) -> Drawn:
    if g.ir == "relay" and x.rank != 2:
        x = g.pick(Need(dtypes.NUMBERS, min_rank=2, max_rank=2))
    units = g.dim(min(g.room(*x.shape[:-1]), g.room(x.shape[-1])), least=0)
    out_dtype = draw_out_dtype(g, x)
    operands = [x, g.operand((units, x.shape[-1]), x.dtype)]
    if g.chance(0.6):
        operands.append(g.operand((units,), out_dtype or x.dtype))
    return operands, {"out_dtype": out_dtype}


def _infer_linear(
    x: TensorType, weight: TensorType, bias: TensorType | None = None, *, out_dtype: str | None
) -> TensorType:
    require(weight.rank == 2, "the weight is no matrix")
    result = _infer_matmul(x, TensorType(weight.shape[::-1], weight.dtype), out_dtype)
    require(bias in (None, TensorType(weight.shape[:1], result.dtype)), "the bias does not fit")
    return result


def _linear(
    x: Bounded, weight: Bounded, bias: Bounded | None = None, *, out_dtype: str | None
) -> Bounded:
    result = _matmul(x, moved(np.transpose, weight), out_dtype)
    return result if bias is None else arithmetic.add(result, bias)


def _relay_linear(use: Use) -> str | None:
    dense = "relay.nn.dense({0}, {1}, out_dtype={out})"
    template = dense if len(use.args) == 2 else f"relay.nn.bias_add({dense}, {{2}})"
    out = use.attrs["out_dtype"] or ""
    return use.format(template, out=out) if use.types[0].rank == 2 else None


declare(
    Operator(
        "linear",
        _infer_linear,
        _linear,
        Need(dtypes.NUMBERS, min_rank=1),
        _draw_linear,
        attrs={"out_dtype": None},
        relay=_relay_linear,
        family="matmul",
        aliases=("dense",),
        weight=1.5,
    )
)


def _infer_outer(x: TensorType, y: TensorType) -> TensorType:
    require(y.rank == 1, "an operand is no vector")
    return TensorType(x.shape + y.shape, same_dtype(x, y))


declare(
    Operator(
        "outer",
        _infer_outer,
        lambda x, y: arithmetic.multiply(moved(lambda a: a[:, None], x), y),
        Need(dtypes.NUMBERS, min_rank=1, max_rank=1),
        lambda g, x: ([x, g.operand((g.dim(g.room(*x.shape), least=0),), x.dtype)], {}),
        weight=0.5,
    )
)
