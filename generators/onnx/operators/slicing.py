"""Operators that keep a part of a tensor, or put a border around it."""

from __future__ import annotations

from generators.core.tensors import Domain
from generators.onnx.builder import Builder
from generators.onnx.operator import Draft, rule


def _bounds(g: Builder, size: int, step: int, bits: int) -> tuple[int, int]:
    """A start and an end, mostly with something between them."""
    if size == 0 or g.chance(0.3 if g.has("empty") else 0.04):
        return g.integer(-size - 1, size + 1), g.integer(-size - 1, size + 1)
    low, high = sorted((g.integer(0, size - 1), g.integer(0, size - 1)))
    start, end = (low, high + 1) if step > 0 else (high, low - 1)
    beyond = (size + 2, 1000, 2 ** (bits - 1) - 1)
    if end == -1:
        end = -g.choice(beyond) - g.integer(0, 1)
    elif end == size:
        end = g.choice((size, *beyond))
    else:
        end = g.spelled(end, size)
    if start == (0 if step > 0 else size - 1) and g.chance(0.2):
        return (-size - 2 if step > 0 else g.choice(beyond)), end
    return g.spelled(start, size), end


@rule("Slice", 3)
def _slice(n: Draft) -> None:
    g, x = n.g, n.pick(1)
    dtype = "int32" if n.since >= 10 and g.chance(0.15) else "int64"
    axes = list(range(x.rank))
    if g.chance(0.75):
        axes = g.sample(axes, g.integer(1, x.rank))
        n.fix("axes", n.axes(axes, x.rank), dtype)
    steps = [1] * len(axes)
    if n.has("steps") and g.chance(0.65):
        steps = [g.choice((1, 1, 2, 3, -1, -1, -2)) for _ in axes]
        n.fix("steps", steps, dtype)
    shape, starts, ends = list(x.shape), [], []
    for axis, step in zip(axes, steps, strict=True):
        size = shape[axis]
        start, end = _bounds(g, size, step, int(dtype[3:]))
        # Backwards from before the front, Python takes nothing and the specification one element.
        start = max(start, -size) if step < 0 else start
        shape[axis] = len(range(size)[start:end:step])
        starts.append(start)
        ends.append(end)
    n.fix("starts", starts, dtype)
    n.fix("ends", ends, dtype)
    n.emit(x, shape=tuple(shape))


@rule("Pad", 3, since=2)
def _pad(n: Draft) -> None:
    g = n.g
    mode = n.attr("mode", "reflect", "edge", *["wrap"] * (n.since >= 19))
    x = n.pick(1, least=int(mode != "constant"), most=128)
    axes = list(range(x.rank))
    if n.has("axes") and g.chance(0.5):
        axes = g.sample(axes, g.integer(1, x.rank))
        n.fix("axes", n.axes(axes, x.rank))
    # The specification does not say whether a reflection or a wrap sees what is cropped.
    crops = mode in ("constant", "edge") and g.chance(0.15)
    shape, before, after = list(x.shape), [], []
    for axis in axes:
        size = shape[axis]
        most = min(3, {"reflect": size - 1, "wrap": size}.get(mode, 3))
        most = most if g.room(*shape) > 1 and g.chance(0.75) else 0
        before.append(g.integer(-(size // 2) * crops, most))
        after.append(g.integer(-(max(size - 1, 0) // 2) * crops, most))
        shape[axis] += before[-1] + after[-1]
    n.fix("pads", before + after)
    if g.chance(0.6 if mode == "constant" else 0.1):
        if n.has("value"):
            n.attr("value", 1.5, -2.0)
        else:
            n.give("constant_value", g.operand((), x.dtype))
    n.emit(x, shape=tuple(shape))


@rule("Trilu")
def _trilu(n: Draft) -> None:
    x = n.pick(2)
    n.emit(x, n.g.operand((), "int64", Domain(-5, 5)) if n.g.chance(0.7) else None)
