"""Expressions of matrices. They are drawn from the result down, so that any shape can be had."""

from __future__ import annotations

from collections.abc import Sequence

from generators.core.tensors import Domain, Shape
from generators.graph.builder import Builder
from generators.graph.motifs.motif import motif
from generators.graph.motifs.parts import ACTIVATIONS, combined, detour, start, step, suited
from generators.graph.operator import Value
from generators.graph.operators.indexing import draw_indices, index_dtype
from generators.graph.operators.linear_algebra import draw_out_dtype

_FORMS = ("add", "permute_dims", "take", "matmul", "concat")
_MAX_DIM = 12
# A pass that confuses two axes raises an error. Only where they are equal is it silently wrong.
_SQUARE_RATE = 0.55


def _matrix(g: Builder) -> Value:
    x = start(g, least=2, most=3) if g.ir == "relay" else start(g, least=1)
    if g.chance(_SQUARE_RATE):
        side = g.dim(_MAX_DIM, least=2)
        rows = (1 if g.chance(0.25) else side,) * (x.rank > 1)
        batch = tuple(min(dim, 3) for dim in x.shape[:-2])
        return g.operand((*batch, *rows, side), x.dtype)
    return x


def _dim_like(g: Builder, other: int) -> int:
    return other if 0 < other <= _MAX_DIM and g.chance(_SQUARE_RATE) else g.dim(_MAX_DIM, least=0)


def _broadcast(g: Builder, shape: Shape, keep_rank: bool = False) -> Shape:
    """A shape that broadcasts to this one."""
    # Mostly few dims are dropped: a scalar has no axes to confuse.
    dropped = min(g.choice((0, 1, 1, 2, len(shape))), len(shape))
    kept = shape if keep_rank else shape[dropped:]
    return tuple(1 if g.chance(0.25) else dim for dim in kept)


def _right_shape(g: Builder, left: Shape) -> Shape:
    inner, batch = left[-1], left[:-2]
    columns = _dim_like(g, inner)
    if g.ir == "relay":
        return (*_broadcast(g, batch, keep_rank=True), inner, columns)
    if g.chance(0.1):
        return (inner,)
    more = (g.dim(3), *batch) if len(left) < 4 and g.chance(0.12) else _broadcast(g, batch)
    return (*more, inner, columns)


def _sum(g: Builder, shape: Shape, dtype: str, forms: Sequence[str]) -> Value:
    first, second = list(shape), list(_broadcast(g, shape) if g.chance(0.65) else shape)
    for back in range(1, len(second) + 1):
        # Either term may be the one that is stretched.
        if second[-back] == first[-back] and g.chance(0.08):
            first[-back] = 1
    terms = [shaped(g, tuple(first), dtype, forms), shaped(g, tuple(second), dtype)]
    return g.call("add", *g.sample(terms, 2))


def _draw_order(g: Builder, rank: int) -> list[int]:
    if rank > 1 and g.chance(0.35):
        return [*range(rank - 2), rank - 1, rank - 2]
    return g.sample(range(rank), rank)


def _permuted(
    g: Builder, shape: Shape, dtype: str, forms: Sequence[str], order: Sequence[int] = ()
) -> Value:
    rank = len(shape)
    order = list(order) or _draw_order(g, rank)
    x = shaped(g, tuple(shape[order.index(axis)] for axis in range(rank)), dtype, forms)
    if order == sorted(order, reverse=True) and g.chance(0.5):
        return g.call("permute_dims", x, axes=None)
    axes = [g.spelled(axis, rank) for axis in order] if g.chance(0.2) else order
    return g.call("permute_dims", x, axes=tuple(axes))


def _taken(g: Builder, shape: Shape, dtype: str, forms: Sequence[str]) -> Value:
    rank, rows = len(shape), g.dim(_MAX_DIM)
    axis = g.choice((rank - 1, rank - 1, 0, g.integer(0, rank - 1)))
    count = min(g.choice((1, 1, 1, 1, 0, 2)), rank - axis)
    table = shaped(g, (*shape[:axis], rows, *shape[axis + count :]), dtype, forms)
    mode, wanted = g.choice(("fast", "fast", "clip", "wrap")), shape[axis : axis + count]
    if mode == "fast":
        indices = draw_indices(g, wanted, rows, index_dtype(g, ("int64", "int32")))
    else:
        indices = g.operand(wanted, g.dtype(("int64", "int32")), Domain(-2 * rows, 2 * rows))
    axis -= table.rank * g.chance(0.15)
    return g.call("take", table, indices, axis=axis, mode=mode)


def _product(g: Builder, shape: Shape, dtype: str, forms: Sequence[str]) -> Value:
    inner = _dim_like(g, shape[-1])
    if len(shape) > 1 and (g.ir == "relay" or g.chance(0.9)):
        whole, part = shape[:-2], _broadcast(g, shape[:-2], keep_rank=g.ir == "relay")
        first, second = g.sample([whole, part], 2)
        left, right = (*first, shape[-2], inner), (*second, inner, shape[-1])
    elif g.chance(0.5):
        left, right = (*shape, inner), (inner,)
    else:
        left, right = (inner,), (*shape[:-1], inner, *shape[-1:])
    return g.call("matmul", shaped(g, left, dtype), shaped(g, right, dtype, forms))


def _joined(g: Builder, shape: Shape, dtype: str, forms: Sequence[str]) -> Value:
    axis = g.integer(0, len(shape) - 1)
    cuts = sorted(g.sample(range(1, shape[axis]), max(0, min(shape[axis] - 1, g.integer(1, 2)))))
    sizes = [end - begin for begin, end in zip([0, *cuts], [*cuts, shape[axis]], strict=True)]
    pieces = [shaped(g, (*shape[:axis], size, *shape[axis + 1 :]), dtype, forms) for size in sizes]
    return g.call("concat", *pieces, axis=g.spelled(axis, len(shape)))


def _has_form(g: Builder, shape: Shape, form: str) -> bool:
    if form == "matmul" and g.ir == "relay" and len(shape) not in (2, 3):
        return False
    return g.permits(form) and bool(shape) and (form != "take" or 0 not in shape)


def shaped(g: Builder, shape: Shape, dtype: str, forms: Sequence[str] = ()) -> Value:
    """A value of this type, made by the operators of `forms`, outermost first, or by any."""
    forms = forms or ([g.choice(_FORMS)] if g.chance(0.08) else [])
    if not forms or not _has_form(g, shape, forms[0]):
        return g.operand(shape, dtype) if g.chance(0.4) else g.fresh(shape, dtype)
    make = dict(zip(_FORMS, (_sum, _permuted, _taken, _product, _joined), strict=True))[forms[0]]
    return detour(g, make(g, shape, dtype, forms[1:]))


def _times(g: Builder, x: Value, forms: Sequence[str] = ()) -> Value:
    right = shaped(g, _right_shape(g, x.shape), x.dtype, forms)
    return g.call("matmul", x, right, out_dtype=draw_out_dtype(g, x))


def _with_factor(g: Builder, forms: Sequence[str], on_left: float) -> None:
    """A product with one factor of these forms, now and then behind a permutation."""
    x, forms = _matrix(g), ["permute_dims", *forms] if g.chance(0.45) else forms
    if g.chance(on_left):
        _times(g, shaped(g, x.shape, x.dtype, forms))
    else:
        _times(g, x, forms)


@motif("matmul", feeds=("AdjustMatmulOrder",), weight=1.5)
def product_chain(g: Builder) -> None:
    """A product of products, grouped either way, with or without a permutation between."""
    _with_factor(g, ["matmul"] * g.choice((1, 1, 1, 2)), on_left=0.45)


@motif("matmul", "add", feeds=("ExpandMatmulOfSum",))
def product_of_sum(g: Builder) -> None:
    """A product with a factor that is a sum, whose terms may be products themselves."""
    _with_factor(g, g.choice((["add"], ["add"], ["add", "matmul"], ["add", "add"])), on_left=0.1)


@motif("matmul", "take", feeds=("ReorderTakeAfterMatmul",))
def product_of_lookup(g: Builder) -> None:
    """A product with a factor that is taken from a table."""
    _times(g, _matrix(g), ["take"])


@motif("matmul", "permute_dims", feeds=("FuseTransposeMatmul",))
def product_of_transpose(g: Builder) -> None:
    """A product with a permuted factor."""
    _with_factor(g, ["permute_dims"], on_left=0.15)


@motif("concat", "permute_dims", feeds=("ReorderPermuteDimsAfterConcat",))
def joined_transposes(g: Builder) -> None:
    """A concatenation of tensors that are permuted, mostly in the same way."""
    x = start(g, least=1)
    axis, order = g.integer(0, x.rank - 1), _draw_order(g, x.rank)
    pieces = []
    for _ in range(g.choice((2, 2, 3, 4))):
        shape = (*x.shape[:axis], g.dim(6, least=0), *x.shape[axis + 1 :])
        pieces.append(detour(g, _permuted(g, shape, x.dtype, (), () if g.chance(0.1) else order)))
    g.call("concat", *pieces, axis=g.spelled(axis, x.rank))


@motif(
    "matmul",
    feeds=(
        "CombineParallelMatmul",
        "CombineParallelDense",
        "CombineParallelBatchMatmul",
        "FuseOpsByPattern",
        "BatchingOps",
    ),
    weight=1.5,
)
def parallel_products(g: Builder) -> None:
    """Products that share their left factor, mostly followed by the same bias and activation."""
    x = _matrix(g)
    shape, out_dtype = _right_shape(g, x.shape), draw_out_dtype(g, x)
    dense = x.rank == 2 and g.permits("nn.dense") and g.chance(0.7 if g.ir == "relay" else 0.1)
    batched = x.rank == 3 and g.ir == "relay" and g.permits("nn.batch_matmul") and g.chance(0.8)
    biased, activation = g.chance(0.5), g.choice(ACTIVATIONS[:5]) if g.chance(0.5) else ""
    forms = ["permute_dims"] if g.chance(0.15) else []
    branches = []
    for _ in range(g.choice((2, 2, 3, 3, 4))):
        if g.chance(0.1):
            shape, out_dtype = _right_shape(g, x.shape), draw_out_dtype(g, x)
        elif len(shape) > 1 and g.chance(0.3):
            shape = (*shape[:-1], g.dim(_MAX_DIM))
        if dense and x.size and len(shape) == 2 and all(shape):
            y = g.call("nn.dense", x, shaped(g, shape[::-1], x.dtype), out_dtype=out_dtype)
        elif batched and x.size and len(shape) == 3 and all(shape):
            y = g.call("nn.batch_matmul", x, shaped(g, (shape[0], shape[2], shape[1]), x.dtype))
        else:
            y = g.call("matmul", x, shaped(g, shape, x.dtype, forms), out_dtype=out_dtype)
        if biased != g.chance(0.05) and suited(g, ["add"], y):
            bias = _broadcast(g, y.shape) if g.chance(0.3) else y.shape[-1:]
            y = g.call("add", y, g.operand(bias, y.dtype))
        branches.append(step(g, y, [activation], 0.95) if activation else y)
    if branches[0].shape == branches[-1].shape and g.chance(0.4):
        combined(g, branches[0], branches[-1])
