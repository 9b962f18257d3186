"""What the VM does itself, with no kernel: shapes from tensors, and views."""

from __future__ import annotations

import numpy as np

from generators.core import dtypes
from generators.core.bounds import Bounded, indices, moved
from generators.core.tensors import MAX_RANK, Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Use,
    Value,
    declare,
)


def _infer_dims(x: TensorType) -> TensorType:
    require(x.size <= MAX_RANK, "no shape has so many dims")
    return x


def _as_dims(x: Bounded) -> Bounded:
    indices(x, 0, 1 << 31)
    return x


declare(
    Operator(
        "through_shape",
        _infer_dims,
        _as_dims,
        Need(("int64",), 1, 1, nonempty=True, domain=Domain(0, 9), max_size=MAX_RANK),
        relax="R.shape_to_tensor(R.tensor_to_shape({0}))",
        composite=True,
        dynamic=True,
        weight=0.2,
    )
)


def _draw_view(g: Builder, x: Value) -> Drawn:
    # At a multiple of 64 bytes, no copy is needed.
    start = min(x.size - 1, g.choice((0, 1, 3, 16, 64, g.integer(0, x.size))))
    return [x], {"start": start, "length": g.integer(1, x.size - start)}


def _infer_view(x: TensorType, start: int, length: int) -> TensorType:
    is_whole = type(start) is type(length) is int
    require(is_whole and 0 <= start < start + length <= x.size, "the view leaves its tensor")
    return TensorType((length,), x.dtype)


def _spell_view(use: Use) -> str:
    offset = use.attrs["start"] * np.dtype(use.types[0].dtype).itemsize
    view = f"R.memory.view({{0}}, R.shape([{{length}}]), relative_byte_offset={offset})"
    return use.format(f"R.memory.ensure_zero_offset({view})")


declare(
    Operator(
        "flat_view",
        _infer_view,
        lambda x, start, length: moved(lambda a: a.ravel()[start : start + length], x),
        Need(tuple(dtype for dtype in dtypes.STANDARD if dtype != "bool"), nonempty=True),
        _draw_view,
        attrs={"start": 0, "length": REQUIRED},
        relax=_spell_view,
        composite=True,
        weight=0.3,
    )
)
