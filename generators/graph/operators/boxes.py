"""Decoding, filtering and suppressing the boxes of an object detector.

TVM does not say what lies behind the valid entries of a result, so that is not judged.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from generators.core import arithmetic
from generators.core.bounds import Bounded, WouldTrap, moved
from generators.core.tensors import Array, Domain, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import (
    OPERATORS,
    Drawn,
    Need,
    Operator,
    Value,
    declare,
    same_dtype,
)

_BATCHES = Need(("float32",), 3, 3, nonempty=True, max_size=512)
# An overlap this near to its threshold may fall on either side.
_CLOSE = 1e-4


def _draw_decoding(g: Builder, x: Value) -> Drawn:
    batch, _, count = x.shape
    offsets = g.operand((batch, 4 * count), x.dtype, Domain(-3, 3))
    return [x, offsets, g.operand((1, count, 4), x.dtype, Domain(0, 1))], {}


def _infer_decoding(
    scores: TensorType, offsets: TensorType, anchors: TensorType, **_attrs: object
) -> tuple[TensorType, ...]:
    batch, _, count = scores.shape
    fits = (offsets.shape, anchors.shape) == ((batch, 4 * count), (1, count, 4))
    require(fits, "the operands differ in their number of boxes")
    return TensorType((batch, count, 4), same_dtype(scores, offsets, anchors)), scores


def _decoded(
    scores: Bounded,
    offsets: Bounded,
    anchors: Bounded,
    clip: bool,
    threshold: float,
    variances: tuple[float, ...],
    keep_background: bool,
    apply_softmax: bool,
) -> tuple[Bounded, ...]:
    """As TFLite's DecodeCenterSizeBoxes."""
    add, times = arithmetic.add, arithmetic.multiply

    def part(x: Bounded, at: int) -> Bounded:
        return moved(lambda a: a.reshape(len(a), -1, 4)[..., at], x)

    lows, highs = [], []
    for axis in (1, 0):
        start, end = part(anchors, axis), part(anchors, axis + 2)
        size = arithmetic.subtract(end, start)
        shift = times(times(part(offsets, axis), variances[axis]), size)
        centre = add(shift, times(add(start, end), 0.5))
        growth = arithmetic.exp(times(part(offsets, axis + 2), variances[axis + 2]))
        half = times(times(growth, 0.5), size)
        lows.append(arithmetic.subtract(centre, half))
        highs.append(add(centre, half))
    boxes = moved(lambda *parts: np.stack(parts, -1), *lows, *highs)
    if clip:
        boxes = arithmetic.maximum(arithmetic.minimum(boxes.unknown_where(boxes.unordered), 1), 0)
    if apply_softmax:
        scores = OPERATORS["nn.softmax"].meaning(scores, axis=1)  # type: ignore[assignment]
    kept = arithmetic.compare(np.greater_equal, scores, threshold)
    scores = times(scores, arithmetic.cast(kept, scores.dtype))
    background = (np.arange(scores.shape[1]) == 0)[:, None] & (not keep_background)
    return boxes, arithmetic.select(Bounded.of(background), Bounded.of(0, scores.dtype), scores)


declare(
    Operator(
        "vision.multibox_transform_loc",
        _infer_decoding,
        _decoded,
        Need(("float32", "float64"), 3, 3, nonempty=True, max_size=256),
        _draw_decoding,
        attrs={
            "clip": False,
            "threshold": 0.0,
            "variances": (1.0, 1.0, 1.0, 1.0),
            "keep_background": True,
            "apply_softmax": True,
        },
        choices={
            "threshold": (0.0, 0.25, 0.5),
            "variances": ((1.0, 1.0, 1.0, 1.0), (0.1, 0.1, 0.2, 0.2), (0.5, 0.25, 0.125, 1.0)),
        },
        aliases=("multibox_transform_loc",),
        weight=0.2,
    )
)


def _draw_filter(g: Builder, x: Value) -> Drawn:
    columns = range(x.shape[2])
    return [x], {"id_index": g.choice((-1, *columns[:3])), "score_index": g.choice(columns)}


def _infer_filter(
    x: TensorType, score_threshold: float, id_index: int, score_index: int
) -> tuple[TensorType, ...]:
    fits = id_index in range(-1, x.shape[2]) and score_index in range(x.shape[2])
    require(fits, "there is no such column")
    return TensorType(x.shape[:1], "int32"), x, TensorType(x.shape[:2], "int32")


def _filtered(
    x: Bounded, score_threshold: float, id_index: int, score_index: int
) -> tuple[Bounded, ...]:
    # A score that is the "lower limit" itself may count either way.
    unsure = (x.may_be(score_threshold) | x.unordered)[..., score_index]
    valid = x.value[..., score_index] > score_threshold
    if id_index >= 0:
        # A negative class marks a box as invalid.
        unsure |= (x.unordered | (x.may_be(0) & (x.radius > 0)))[..., id_index]
        valid &= x.value[..., id_index] >= 0
    order, lost = np.argsort(~valid, axis=1, kind="stable"), np.asarray(unsure.any(1))
    behind = (np.arange(x.shape[1]) >= valid.sum(1)[:, None]) | lost[:, None]
    rows = moved(lambda a: np.take_along_axis(a, order[..., None], 1), x)
    return (
        Bounded.of(valid.sum(1), "int32").unknown_where(lost),
        rows.unknown_where(np.broadcast_to(behind[..., None], x.shape)),
        Bounded.of(order, "int32").unknown_where(behind),
    )


declare(
    Operator(
        "vision.get_valid_counts",
        _infer_filter,
        _filtered,
        _BATCHES,
        _draw_filter,
        attrs={"score_threshold": 0.0, "id_index": 0, "score_index": 1},
        choices={"score_threshold": (0.0, 0.5, -0.5, 1.5)},
        aliases=("get_valid_counts",),
        weight=0.2,
    )
)


def _draw_suppression(g: Builder) -> Drawn:
    """Rows of (class, score, x1, y1, x2, y2), as the filter leaves them: the valid ones first."""
    batch, count = g.integer(1, 2), g.choice((1, 2, 3, 5, 8, 12, 40))
    valid, rng = (
        [g.integer(count // 2, count) for _ in range(batch)],
        np.random.default_rng(g.seed()),
    )
    data = np.full((batch, count, 6), -1.0)
    for rows, n in zip(data, valid, strict=True):
        corner, scores = rng.integers(0, 4, (n, 2)), (1 + rng.permutation(n)) / 64
        far = corner + rng.integers(1, 6, (n, 2))
        rows[:n] = np.column_stack([rng.integers(0, 2, n), scores, corner, far])
    indices = np.where(data[..., 0] < 0, -1, 2 * np.arange(count))
    return [g.constant(data, "float32"), *(g.constant(x, "int32") for x in (valid, indices))], {}


def _infer_suppression(
    x: TensorType, valid: TensorType, indices: TensorType, **_attrs: object
) -> tuple[TensorType, ...]:
    require(_BATCHES.admits(x) and x.shape[2] == 6, "the boxes have a bad type")
    wanted = TensorType(x.shape[:1], "int32"), TensorType(x.shape[:2], "int32")
    require((valid, indices) == wanted, "the counts or the indices have a bad type")
    return indices, TensorType((x.shape[0], 1), "int32")


def _overlap(first: Array, second: Array) -> float:
    """The intersection over the union."""
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    shared = sides.clip(0).prod()
    return float(shared / (sum((box[2:] - box[:2]).prod() for box in (first, second)) - shared))


def _survivors(rows: Array, top_k: int, threshold: float, by_class: bool) -> Iterator[int]:
    kept: list[int] = []
    for at in np.argsort(-rows[:, 1])[: top_k if top_k > 0 else None]:
        rivals = (rows[k] for k in kept if not by_class or rows[k, 0] == rows[at, 0])
        overlaps = [_overlap(rows[at, 2:], rival[2:]) for rival in rivals]
        if any(abs(overlap - threshold) < _CLOSE for overlap in overlaps):
            raise WouldTrap("an overlap is the threshold itself")
        if all(overlap < threshold for overlap in overlaps):
            kept.append(at)
            yield at


def _is_filtered(rows: Array, count: int) -> bool:
    valid = rows[:count]
    are_boxes = (valid[:, 2:4] < valid[:, 4:]).all() and (valid[:, :2] >= (0, 1e-3)).all()
    is_ranked = len(set(valid[:, 1])) == count and (rows[count:] == -1).all()
    return bool(0 <= count <= len(rows) and are_boxes and is_ranked and (abs(rows) < 1e3).all())


def _suppressed(
    x: Bounded,
    valid: Bounded,
    indices: Bounded,
    max_output_size: int,
    iou_threshold: float,
    force_suppress: bool,
    top_k: int,
    id_index: int,
) -> tuple[Bounded, ...]:
    batches = list(zip(x.value, valid.value, strict=True))
    if not (x.exact and valid.exact and indices.exact and all(_is_filtered(*b) for b in batches)):
        raise WouldTrap("the boxes are not as the filter leaves them, or scores tie")
    found, counts = np.zeros(indices.shape, "int32"), np.zeros((len(batches), 1), "int32")
    for batch, (rows, count) in enumerate(batches):
        by_class = id_index >= 0 and not force_suppress
        kept = list(_survivors(rows[:count], top_k, iou_threshold, by_class))
        kept = kept[: max_output_size if max_output_size > 0 else None]
        found[batch, : len(kept)], counts[batch] = indices.value[batch, kept], len(kept)
    behind = np.arange(found.shape[1]) >= counts
    return Bounded.of(found).unknown_where(behind), Bounded.of(counts)


declare(
    Operator(
        "vision.non_max_suppression",
        _infer_suppression,
        _suppressed,
        first=None,
        draw=_draw_suppression,
        attrs={
            "max_output_size": -1,
            "iou_threshold": 0.47,
            "force_suppress": False,
            "top_k": -1,
            "id_index": 0,
        },
        choices={
            "max_output_size": (-1, 1, 2, 4),
            "iou_threshold": (0.47, 0.13, 0.29, 0.71),
            "top_k": (-1, 1, 3, 6),
            "id_index": (0, -1),
        },
        aliases=("non_max_suppression", "nms"),
        weight=0.2,
    )
)
