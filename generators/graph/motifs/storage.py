"""Graphs in which it matters where values are stored, and for how long."""

from __future__ import annotations

from generators.core import dtypes
from generators.core.tensors import Shape
from generators.graph.builder import Builder
from generators.graph.motifs import parts
from generators.graph.motifs.motif import motif
from generators.graph.motifs.parts import combined, pointwise, start, step
from generators.graph.operator import Value
from generators.graph.operators.layout import draw_reshaped

_PLANNERS = ("StaticPlanBlockMemory", "KillAfterLastUse", "CanonicalizeBindings")
_FUSERS = ("FuseOps", "FuseTIR")
_MOVES = ("permute_dims", "reshape", "strided_slice", "broadcast_to", "flip", "repeat", "concat")


def _view(g: Builder, x: Value, shape: Shape) -> Value:
    """The same elements under another name, for which a compiler needs no copy."""
    if x.shape != shape:
        return g.call("reshape", x, shape=shape)
    names = parts.suited(g, ("match_cast", "match_cast", "tuple", "reshape"), x)
    name = g.choice(names) if names else ""
    if name == "reshape":
        return g.call(name, x, shape=shape) if x.size else x
    return step(g, x, [name]) if name else x


@motif("add", feeds=("DataflowUseInplaceCalls", "RewriteDataflowReshape", *_PLANNERS), weight=2.5)
def shared_storage(g: Builder) -> None:
    """Temporaries of one size, and views of them, used in any order and more than once."""
    x = start(g)
    reshaped = x.size and g.permits("reshape") and g.chance(0.4)
    shape = draw_reshaped(g, x.shape) if reshaped else x.shape
    owners = [pointwise(g, x)]
    live: list[Value] = []
    for _ in range(g.integer(2, 3)):
        if g.chance(0.35):
            owners.append(pointwise(g, g.choice((x, *owners))))
        owner = owners[-1] if g.chance(0.7) else g.choice((x, *owners))
        live.append(_view(g, owner, shape) if reshaped or g.chance(0.6) else owner)
    for _ in range(g.integer(1, 3)):
        live.append(combined(g, live[-1], g.choice(live[:-1])))


def _arm(g: Builder, x: Value, depth: int) -> Value:
    known = len(g.values)
    for _ in range(g.choice((2, 1, 2, 3, 0))):
        x = _branched(g, x, depth + 1) if depth < 1 and g.chance(0.1) else pointwise(g, x)
    # What something else used would be computed before the branch.
    del g.values[known:]
    return x


def _branched(g: Builder, x: Value, depth: int = 0) -> Value:
    condition = g.operand((), "bool")
    other = x if g.chance(0.6) else g.operand(x.shape, x.dtype)
    return g.call("if", condition, _arm(g, x, depth), _arm(g, other, depth))


@motif("if", feeds=("ConvertToDataflow", *_PLANNERS))
def branches(g: Builder) -> None:
    """A branch whose arms compute, with values that live before, within and after it."""
    x = start(g)
    x = pointwise(g, x) if g.chance(0.4) else x
    y = _branched(g, x)
    if g.chance(0.4):
        combined(g, y, x) if g.chance(0.5) else _branched(g, y)


@motif(feeds=(*_FUSERS, "TopologicalSort"), weight=1.5)
def fusible_reduction(g: Builder) -> None:
    """Cheap calls that feed a reduction, whose result may be broadcast back onto them."""
    x = start(g, least=1)
    for _ in range(g.integer(1, 3)):
        x = pointwise(g, x) if g.chance(0.6) else step(g, x, _MOVES)
    y = step(g, x, parts.REDUCTIONS)
    y = pointwise(g, y) if g.chance(0.4) else y
    if y.rank in (0, x.rank) and g.chance(0.6):
        combined(g, x, y)


@motif(feeds=_FUSERS, weight=4)
def long_reductions(g: Builder) -> None:
    """Reductions long enough to be vectorised, each of a cheap call, in dtypes of any width."""
    numbers = [dtype for dtype in g.profile.dtypes if dtype in dtypes.NUMBERS]
    # LLVM has other rules for each width and sign, so no dtype is favoured.
    for _ in range(g.integer(2, 4)):
        shape = (*g.shape(g.choice((0, 0, 1)), 4, least=1), g.integer(31, 70))
        x = g.fresh(shape, g.choice(numbers) if numbers else g.dtype(dtypes.NUMBERS), kind="input")
        step(g, pointwise(g, x), parts.REDUCTIONS)


@motif(dtypes=dtypes.ALL, weight=2)
def unusual_operand(g: Builder) -> None:
    """Several operators on one operand that has a dim of 0 or 1, or an uncommon dtype."""
    shape = list(g.shape(g.choice((1, 2, 2, 3, 4)), 256, least=1))
    if g.has("empty") or g.chance(0.5):
        shape[g.integer(0, len(shape) - 1)] = 0 if g.has("empty") or g.chance(0.4) else 1
    x = g.fresh(tuple(shape), g.choice(g.profile.dtypes), kind="input")
    family = g.choice((g.profile.operators, parts.REDUCTIONS, sorted(g.profile.permitted)))
    options = parts.suited(g, family, x)
    for name in g.sample(options, min(len(options), g.integer(1, 4))):
        step(g, x, [name])
