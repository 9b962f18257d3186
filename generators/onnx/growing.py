"""Adds nodes of the profile's operators to a model or a subgraph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from generators.core.tensors import IllTyped, require
from generators.onnx.builder import Builder
from generators.onnx.meaning import named
from generators.onnx.operator import OPERATORS, Draft, exists, takes
from generators.onnx.shape_arithmetic import computes, measure

ATTEMPTS = 20
# What exporters make of Python's arithmetic and tests on `x.shape`.
_ON_DIMS = named(
    "Add Sub Mul Div Mod Pow Neg Sqrt Floor Ceil Min Max Cast Equal Less Greater Where ReduceProd"
    " Gather Slice Concat Reshape Squeeze Unsqueeze Expand"
)


def draw_operator(g: Builder, names: Sequence[str]) -> str:
    return g.weighted(names, [OPERATORS[name].weight for name in names])


def try_adding(g: Builder, op: str) -> bool:
    """Add a node, with what it needs, unless that is too much or the opset cannot express it."""
    mark = g.mark()
    try:
        OPERATORS[op].draw(Draft(g, op))
        require(not mark[1] or len(g.nodes) <= g.profile.max_calls, "too many nodes")
    except IllTyped:
        g.undo(mark)
        return False
    return True


def grow(g: Builder, count: int) -> None:
    """Add about this many of the profile's operators."""
    names = _usable(g.profile.operators, g.profile.dtypes, g.version) if count else ()
    for _ in range(ATTEMPTS + count if names else 0):
        if count == 0 or len(g.nodes) >= g.profile.max_calls:
            break
        count -= try_adding(g, draw_operator(g, names))


def grow_on_dims(g: Builder, op: str) -> bool:
    """Now and then, start a model with a few operators whose data are dims. One of them is `op`."""
    if op not in _ON_DIMS or not computes(g) or g.profile.max_calls < 4 or not g.chance(0.4):
        return False
    mark = g.mark()
    measure(g, Draft(g, op).admitted(int(op == "Where")))
    if not try_adding(g, op):
        g.undo(mark)
        return False
    usable = _usable(g.profile.operators, g.profile.dtypes, g.version)
    names = [name for name in usable if name in _ON_DIMS]
    for _ in range(g.choice((0, 0, 1, 2)) if names else 0):
        try_adding(g, draw_operator(g, names))
    return True


@lru_cache(maxsize=256)
def _usable(names: tuple[str, ...], dtypes: tuple[str, ...], version: int) -> list[str]:
    return [name for name in names if exists(name, version) and takes(name, dtypes, version)]
