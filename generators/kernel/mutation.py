"""A kernel's near neighbours: a rewrite that fires on it is often wrong one detail away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.kernel import inputs, ir, shrink
from generators.kernel.ir import Expr, Kernel, call, const
from generators.kernel.scalars import is_real

_ALIKE = (
    ("add", "sub", "mul"),
    ("min", "max"),
    ("and", "or"),
    ("select", "if_then_else"),
    ir.COMPARISONS,
    ir.DIVISIONS,
)
_NUMBERS = (0, 1, 2, 3, 4, 7, 8, 16, -1, -2, -4)
_RETYPED, _ENTANGLED = 0.15, 0.25


def _number(value: float, like: Expr) -> Expr:
    return const(float(value) if is_real(like.dtype) else int(value), like.dtype)


def _expressions(x: Expr, others: list[Expr], choose: Chooser) -> Iterator[Expr]:
    yield from (x._replace(op=op) for ops in _ALIKE if x.op in ops for op in [choose.choice(ops)])
    if len(x.args) == 2 and x.op not in ("load", "let"):
        yield x._replace(args=x.args[::-1])
    if alike := [y for y in others if (y.dtype, y.lanes) == (x.dtype, x.lanes) and y != x]:
        yield choose.choice(alike)
    if x.dtype == "bool" or x.lanes > 1:
        return
    number = _number(choose.choice(_NUMBERS), x)
    if x.op == "const":
        yield const(choose.choice(inputs.literals(x.dtype)), x.dtype)
        yield from (number, _number(x.value + choose.choice((1, -1)), x), _number(-x.value, x))
    else:
        yield from (call(choose.choice(("add", "sub", "mul")), x, number), call("sub", number, x))


def _statements(node: Any, others: list[Any], choose: Chooser) -> Iterator[Any]:
    if isinstance(node, ir.For):
        yield replace(node, start=_number(choose.choice((0, 1, 2, -1)), node.start))
        yield replace(node, step=choose.integer(1, 3))
        # It may now not run at all.
        if sizes := [x for x in others if isinstance(x, Expr) and x.dtype == node.extent.dtype]:
            yield replace(node, extent=call("min", node.extent, choose.choice(sizes)))
    if isinstance(node, ir.If):
        yield replace(node, otherwise=() if node.otherwise else node.body[::-1])
    if len(body := getattr(node, "body", ())) > 1:
        yield replace(node, body=tuple(choose.sample(body, len(body))))
    if isinstance(node, ir.Store):
        # One more write, beside it: to a place that it reads, say.
        loads = [x for x in others if isinstance(x, Expr) and x.op == "load"]
        place = choose.choice([Expr("load", node.value.dtype, node.indices, node.buffer), *loads])
        changed = call("add", place, _number(1, place))
        yield tuple(choose.sample([node, ir.Store(place.value, place.args, changed)], 2))


def _entangled(kernel: Kernel, choose: Chooser) -> Kernel:
    """With a load where a store writes, or beside that. Most rewrites count on independence."""
    nodes = list(ir.walk(kernel.body))
    store = choose.choice([x for x in nodes if isinstance(x, ir.Store)])
    written = Expr("load", store.value.dtype, store.indices, store.buffer, store.value.lanes)
    if store.indices and written.lanes == 1 and choose.chance(0.4):
        moved = (call("add", x, _number(choose.integer(-1, 1), x)) for x in store.indices)
        written = written._replace(args=tuple(moved))
    alike = (x for x in nodes if isinstance(x, Expr) and x.dtype == written.dtype)
    old = choose.choice([x for x in alike if x.op == "load"] or [store.value])
    return ir.rewritten(kernel, lambda x: written if isinstance(x, Expr) and x == old else x)


def mutated(kernel: Kernel, profile: Profile, choose: Chooser) -> Kernel:
    """With one change. It may be invalid, or undefined."""
    if choose.chance(_RETYPED):
        old = choose.choice(shrink.dtypes_in(kernel))
        return shrink.retyped(kernel, old, choose.choice(profile.dtypes))
    if choose.chance(_ENTANGLED):
        return _entangled(kernel, choose)
    nodes = list(ir.walk(kernel.body))[1:]
    node = choose.choice(nodes)
    if isinstance(node, Expr):
        options: list[Any] = [*_expressions(node, [x for x in nodes if type(x) is Expr], choose)]
    else:
        options = [*_statements(node, nodes, choose)]
    new = choose.choice(options or [node])
    # A rule often needs one term twice, so equal terms mostly change together.
    together = isinstance(node, Expr) and bool(node.args) and choose.chance(0.6)

    def changed(x: Any) -> Any:
        return new if x is node or (together and x == node) else ir.with_children(x, changed)

    return replace(kernel, body=changed(kernel.body))
