"""Operators that read a tensor at positions that another tensor holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, indices, moved
from generators.core.tensors import Array, Domain, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    axis_of,
    broadcast_shape,
    declare,
)

INDEXED = Need(min_rank=1, nonempty=True)


def index_dtype(g: Builder, allowed: Sequence[str] = dtypes.INTEGERS) -> str:
    return g.dtype(allowed if g.chance(0.15) else [d for d in dtypes.INDICES if d in allowed])


def draw_indices(
    g: Builder, shape: Sequence[int], dim: int, dtype: str, from_back: bool = False
) -> Value:
    """Positions along a dim. If they may count `from_back`, now and then they do."""
    # A symbolic dim is also run at smaller sizes.
    reach = min(dim, 2) if g.symbols and g.chance(0.5) else dim
    return g.operand(shape, dtype, Domain(-reach if from_back and g.chance(0.15) else 0, reach - 1))


def draw_coordinates(g: Builder, shape: Shape, dims: Shape, dtype: str) -> Value:
    """A tensor of `shape` and one more axis, along which lies a position in each of `dims`."""
    if g.has("constants") and g.chance(0.4) and np.prod(shape) <= 256:
        highs = np.minimum(dims, int(np.iinfo(dtype).max) >> 1)
        return g.constant(
            np.random.default_rng(g.seed()).integers(0, highs, (*shape, len(dims))), dtype
        )
    return draw_indices(g, (*shape, len(dims)), min(dims), dtype)


def require_indices(*operands: TensorType, allowed: Sequence[str] = dtypes.INTEGERS) -> None:
    require(all(x.dtype in allowed for x in operands), "the indices have the wrong dtype")


def _draw_take(g: Builder, x: Value) -> Drawn:
    axis = g.axis(x.rank)
    dim, dtype = x.shape[axis], index_dtype(g)
    shape = g.shape(g.choice((1, 1, 1, 0, 0, 2)), g.room(x.size // dim))
    modes = ["fast", "fast", "fast", "clip", "wrap"]
    mode = g.choice(modes + ["nan"] * (g.ir == "relax" and dtypes.is_float(x.dtype)))
    if mode == "fast":
        at = draw_indices(g, shape, dim, dtype)
    else:
        at = g.operand(shape, dtype, Domain(-2 * dim - 1, 2 * dim + 1) if g.chance(0.7) else None)
    return [x, at], {"axis": None if x.rank == 1 and g.chance(0.3) else axis, "mode": mode}


def _infer_take(x: TensorType, at: TensorType, axis: int | None, mode: str) -> TensorType:
    require_indices(at)
    require(axis is not None or x.rank == 1, "only a vector needs no axis")
    require(mode != "nan" or dtypes.is_float(x.dtype), "only a float can be NaN")
    along = 0 if axis is None else axis_of(axis, x.rank)
    return TensorType((*x.shape[:along], *at.shape, *x.shape[along + 1 :]), x.dtype)


def _widened(at: Bounded) -> Array:
    return at.value.astype(np.uint64 if at.dtype in dtypes.UNSIGNED else np.int64)


def _take(x: Bounded, at: Bounded, axis: int | None, mode: str) -> Bounded:
    along = (axis or 0) % x.rank
    dim, wide = x.shape[along], _widened(at)
    if mode == "fast":
        inside = indices(at, 0, dim)
    else:
        inside = (np.clip(wide, 0, dim - 1) if mode == "clip" else wide % dim).astype(np.int64)
    result = moved(lambda a: np.take(a, inside, along), x)

    def everywhere(mask: Array) -> Array:
        trailing = (1,) * (x.rank - along - 1)
        return np.broadcast_to(np.reshape(mask, at.shape + trailing), result.shape)

    if mode == "nan":
        outside = Bounded.of(everywhere((wide < 0) | (wide >= dim)))
        # It is left open whether an index that counts from the back is in bounds.
        outside = outside.unknown_where(everywhere((wide < 0) & (wide.astype(np.float64) >= -dim)))
        result = arithmetic.select(outside, Bounded.nearest(np.nan, x.dtype), result)
    return result.unknown_where(everywhere(at.unknown))


def _relay_take(use: Use) -> str | None:
    template = "relay.take({0}, {1}, axis={axis}, mode={mode})"
    return None if use.attrs["mode"] == "nan" else use.format(template)


declare(
    Operator(
        "take",
        _infer_take,
        _take,
        INDEXED,
        _draw_take,
        attrs={"axis": 0, "mode": "fast"},
        choices={"mode": ("fast", "clip", "wrap", "nan")},
        relay=_relay_take,
        aliases=("embedding", "index_select"),
        weight=2,
    )
)


def draw_element_shape(g: Builder, x: Value, axis: int, smaller: bool) -> Shape:
    """A shape for indices along `axis`. Off the axis it may be `smaller` than that of `x`."""
    shape = [g.integer(1, dim) if smaller and g.chance(0.5) else dim for dim in x.shape]
    shape[axis] = 1
    shape[axis] = g.dim(g.room(*shape))
    return tuple(shape)


def check_elements(x: TensorType, at: TensorType, axis: int) -> None:
    along = axis_of(axis, x.rank)
    require(at.rank == x.rank and at.size, "the indices differ in rank, or there are none")
    within = (i == along or at.shape[i] <= dim for i, dim in enumerate(x.shape))
    require(all(within), "the indices are larger than the data off the axis")


def element_positions(at: Array, axis: int) -> tuple[Array, ...]:
    """Each element's own position, but for `axis`, where it is the element's value."""
    positions: list[Array] = list(np.indices(at.shape, sparse=True))
    positions[axis] = at
    return tuple(positions)


def _draw_gather_elements(g: Builder, x: Value) -> Drawn:
    axis = g.axis(x.rank)
    shape = draw_element_shape(g, x, axis, g.ir == "relax" and g.chance(0.25))
    return [x, draw_indices(g, shape, x.shape[axis], index_dtype(g, dtypes.SIGNED))], {"axis": axis}


def _infer_gather_elements(x: TensorType, at: TensorType, axis: int) -> TensorType:
    require_indices(at, allowed=dtypes.SIGNED)
    check_elements(x, at, axis)
    return TensorType(at.shape, x.dtype)


def _gather_elements(x: Bounded, at: Bounded, axis: int) -> Bounded:
    positions = element_positions(indices(at, 0, x.shape[axis]), axis)
    return moved(lambda a: a[positions], x)


def _relay_gather(use: Use) -> str | None:
    x, at = (np.delete(operand.shape, use.attrs["axis"]).tolist() for operand in use.types)
    return use.format("relay.gather({0}, {axis}, {1})") if x == at else None


declare(
    Operator(
        "gather_elements",
        _infer_gather_elements,
        _gather_elements,
        INDEXED,
        _draw_gather_elements,
        attrs={"axis": 0},
        relay=_relay_gather,
        aliases=("gather", "take_along_axis"),
    )
)


def _draw_gather_nd(g: Builder, x: Value) -> Drawn:
    batch = g.integer(0, x.rank - 1) if g.chance(0.4) else 0
    end = g.integer(batch + 1, x.rank)
    own = g.shape(g.choice((1, 1, 0, 2)), g.room(*x.shape[:batch], *x.shape[end:]))
    at = draw_coordinates(g, x.shape[:batch] + own, x.shape[batch:end], "int64")
    return [x, at], {"batch_dims": batch}


def _infer_gather_nd(x: TensorType, at: TensorType, batch_dims: int) -> TensorType:
    require_indices(at, allowed=("int64",))
    require(type(batch_dims) is int and 0 <= batch_dims < at.rank, "batch_dims is out of range")
    require(at.shape[:batch_dims] == x.shape[:batch_dims], "the batches differ")
    require(1 <= at.shape[-1] <= x.rank - batch_dims, "a position has too few or too many parts")
    return TensorType(at.shape[:-1] + x.shape[batch_dims + at.shape[-1] :], x.dtype)


def _gather_nd(x: Bounded, at: Bounded, batch_dims: int) -> Bounded:
    parts = indices(at, 0, np.array(x.shape[batch_dims : batch_dims + at.shape[-1]]))
    batches = np.indices(at.shape[:-1], sparse=True)[:batch_dims]
    return moved(lambda a: a[(*batches, *np.moveaxis(parts, -1, 0))], x)


def relay_coordinates(use: Use) -> str:
    """The second operand as Relay wants it, with a position's parts along the first axis."""
    last = use.types[1].rank - 1
    return use.format("relay.transpose({1}, {order})", order=(last, *range(last)))


declare(
    Operator(
        "gather_nd",
        _infer_gather_nd,
        _gather_nd,
        INDEXED,
        _draw_gather_nd,
        attrs={"batch_dims": 0},
        relay=lambda use: use.format(
            f"relay.gather_nd({{0}}, {relay_coordinates(use)}, {{batch_dims}})"
        ),
        weight=0.7,
    )
)


def draw_index_tensors(g: Builder, shape: Shape, dims: Shape, min_rank: int = 0) -> list[Value]:
    """An index tensor for each of `dims`. Together they broadcast to `shape`."""
    dtype, full = index_dtype(g, dtypes.SIGNED), g.integer(0, len(dims) - 1)
    operands = []
    for at, dim in enumerate(dims):
        own = shape
        if at != full and g.chance(0.4):
            tail = shape[g.integer(0, len(shape) - min_rank) :]
            own = tuple(1 if g.chance(0.4) else size for size in tail)
        operands.append(draw_indices(g, own, dim, dtype, from_back=True))
    return operands


def index_positions(x: Bounded, operands: Sequence[Bounded]) -> tuple[Array, ...]:
    """Positions as NumPy takes them: a negative one counts from the back."""
    return tuple(indices(at, -dim, dim) for at, dim in zip(operands, x.shape, strict=False))


def _draw_index_tensor(g: Builder, x: Value) -> Drawn:
    count = g.integer(1, x.rank)
    shape = g.shape(g.choice((1, 1, 2, 0)), g.room(*x.shape[count:]))
    return [x, *draw_index_tensors(g, shape, x.shape[:count])], {}


def _infer_index_tensor(x: TensorType, *operands: TensorType) -> TensorType:
    require(1 <= len(operands) <= x.rank, "there are too few or too many index tensors")
    require_indices(*operands, allowed=dtypes.SIGNED)
    return TensorType(broadcast_shape(*operands) + x.shape[len(operands) :], x.dtype)


declare(
    Operator(
        "index_tensor",
        _infer_index_tensor,
        lambda x, *operands: moved(lambda a: a[index_positions(x, operands)], x),
        INDEXED,
        _draw_index_tensor,
        relax=lambda use: f"R.index_tensor({use.args[0]}, [{', '.join(use.args[1:])}])",
        relay="relay.adv_index([{args}])",
        packs=(1, None),
        aliases=("adv_index",),
        weight=0.7,
    )
)


def _draw_reverse_sequence(g: Builder, x: Value) -> Drawn:
    seq, batch = (g.spelled(axis, x.rank) for axis in g.sample(range(x.rank), 2))
    lengths = g.operand((x.shape[batch],), g.dtype(dtypes.INDICES), Domain(0, x.shape[seq] + 1))
    return [x, lengths], {"seq_axis": seq, "batch_axis": batch}


def _infer_reverse_sequence(
    x: TensorType, lengths: TensorType, seq_axis: int, batch_axis: int
) -> TensorType:
    require_indices(lengths, allowed=dtypes.INDICES)
    require(axis_of(seq_axis, x.rank) != axis_of(batch_axis, x.rank), "the axes are the same")
    require(lengths.shape == (x.shape[batch_axis],), "there is not one length a batch")
    return x


def _reverse_sequence(x: Bounded, lengths: Bounded, seq_axis: int, batch_axis: int) -> Bounded:
    grid = np.indices(x.shape, sparse=True)
    # TOPI and Relay document that a length is clamped to the sequence.
    length = np.clip(_widened(lengths), 0, x.shape[seq_axis])[grid[batch_axis]]
    step = grid[seq_axis]
    source = np.where(step < length, length - 1 - step, step)
    result = moved(lambda a: np.take_along_axis(a, source, seq_axis), x)
    return result.unknown_where(np.broadcast_to(lengths.unknown[grid[batch_axis]], x.shape))


declare(
    Operator(
        "reverse_sequence",
        _infer_reverse_sequence,
        _reverse_sequence,
        Need(min_rank=2),
        _draw_reverse_sequence,
        attrs={"seq_axis": 1, "batch_axis": 0},
        relay="relay.reverse_sequence({0}, {1}, {seq_axis}, {batch_axis})",
        weight=0.5,
    )
)
