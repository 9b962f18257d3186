"""Einstein summation, with NumPy's conventions."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, linear
from generators.core.tensors import MAX_ELEMENTS, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    REQUIRED,
    Drawn,
    Need,
    Operator,
    Value,
    broadcast_shape,
    declare,
    same_dtype,
)

_LABELS = "abcdefghijklABCZ"
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_SUBSCRIPTS = re.compile(rf"{_TERM}(?:,{_TERM}){{0,2}}(?:->{_TERM})?")


def _draw_einsum(g: Builder, x: Value) -> Drawn:
    unused = g.sample(_LABELS, len(_LABELS))
    sizes: dict[str, int] = {}

    def new_label(size: int) -> str:
        sizes[unused[-1]] = size
        return unused.pop()

    def place(count: int) -> int:
        """Of an ellipsis among so many labels: mostly before them."""
        return g.integer(0, count) if g.chance(0.4) else 0

    first = place(x.rank)
    batch = x.shape[first : g.integer(first, x.rank)] if g.chance(0.25) else None
    dots = "" if batch is None else "..."
    term = ""
    for dim in x.shape[:first] + x.shape[first + len(batch or ()) :]:
        diagonal = [label for label in term if sizes[label] == dim]
        term += g.choice(diagonal) if diagonal and g.chance(0.25) else new_label(dim)
    operands, terms = [x], [term[:first] + dots + term[first:]]
    for _ in range(g.weighted((1, 0, 2), (7, 2, 1))):
        labels = g.sample(list(sizes), g.integer(0, min(len(sizes), 3)))
        for _ in range(g.integer(0 if labels else 1, 2)):
            labels.append(new_label(g.dim(g.room(*(batch or ()), *sizes.values()))))
        labels = g.sample(labels, len(labels))
        shape = tuple(1 if g.chance(0.04) else sizes[label] for label in labels)
        if batch is not None and len(batch) + len(labels) <= 5 and g.chance(0.7):
            at, own = place(len(labels)), batch[g.choice((0, 0, 1)) :]
            operands.append(g.operand(shape[:at] + own + shape[at:], x.dtype))
            terms.append("".join([*labels[:at], dots, *labels[at:]]))
        else:
            operands.append(g.operand(shape, x.dtype))
            terms.append("".join(labels))
    subscripts = ",".join(terms)
    most = max(0, min(len(sizes), 5 - len(batch or ())))
    if len(sizes) > most or not subscripts or g.chance(0.85):
        kept = g.sample(list(sizes), g.integer(0, most))
        kept.insert(place(len(kept)), dots)
        subscripts += "->" + "".join(kept)
    return operands, {"subscripts": subscripts}


def _measure(operands: Sequence[TensorType], subscripts: str) -> tuple[Shape, int]:
    """The result's shape, and how many terms each of its elements sums."""
    require(_SUBSCRIPTS.fullmatch(subscripts) and subscripts, "the subscripts are malformed")
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    require(len(terms) == len(operands), "there is not one term an operand")
    sizes: dict[str, int] = {}
    batches = []
    for term, x in zip(terms, operands, strict=True):
        head, dots, tail = term.partition("...")
        spare = x.rank - len(head + tail)
        require(spare >= 0 if dots else spare == 0, "a term does not fit its operand's rank")
        batches.append(TensorType(x.shape[len(head) : len(head) + spare], x.dtype))
        own: dict[str, int] = {}
        dims = x.shape[: len(head)] + x.shape[len(head) + spare :]
        for label, dim in zip(head + tail, dims, strict=True):
            require(own.setdefault(label, dim) == dim, "a diagonal is not square")
            require(dim == 1 or sizes.get(label, 1) in (1, dim), "a label has two sizes")
            sizes[label] = sizes.get(label, 1) if dim == 1 else dim
    if not arrow:
        output = "..." + "".join(sorted(label for label in sizes if inputs.count(label) == 1))
    head, dots, tail = output.partition("...")
    kept, batch = head + tail, broadcast_shape(*batches)
    require(len(set(kept)) == len(kept) and set(kept) <= set(sizes), "an output label is wrong")
    require(not arrow or bool(dots) == ("..." in inputs), "the ellipsis is on one side only")
    shape = (*(sizes[label] for label in head), *batch, *(sizes[label] for label in tail))
    count = math.prod(size for label, size in sizes.items() if label not in kept)
    require(math.prod(shape) * count <= 16 * MAX_ELEMENTS, "there are too many products")
    return shape, count


def _infer_einsum(*operands: TensorType, subscripts: str) -> TensorType:
    return TensorType(_measure(operands, subscripts)[0], same_dtype(*operands))


def _einsum(*operands: Bounded, subscripts: str) -> Bounded:
    _, count = _measure([TensorType(x.shape, x.dtype) for x in operands], subscripts)
    function = partial(np.einsum, subscripts)
    result = linear(function, *operands, terms=count)
    if len(operands) < 3:
        return result
    return arithmetic.with_partial_products(result, function, *operands, roundings=2)


declare(
    Operator(
        "einsum",
        _infer_einsum,
        _einsum,
        Need(dtypes.NUMBERS, max_rank=5),
        _draw_einsum,
        attrs={"subscripts": REQUIRED},
        variadic=True,
        relay="relay.einsum([{args}], {subscripts})",
    )
)
