"""Kernels that tabulate one integer expression or condition over its whole range."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from generators.core import dtypes
from generators.kernel import ir
from generators.kernel.ir import Buffer, Expr, Kernel


@dataclass(frozen=True)
class Table:
    loops: tuple[ir.For, ...]
    conditions: tuple[Expr, ...]
    store: ir.Store


def _is_arithmetic(x: Expr) -> bool:
    plain = (y.op not in ("load", "let", "likely") and y.lanes == 1 for y in ir.walk(x))
    whole = (y.dtype in (*dtypes.INTEGERS, "bool") for y in ir.walk(x))
    return all(plain) and all(whole) and x.dtype in (*dtypes.INDICES, "bool")


def table_of(kernel: Kernel) -> Table | None:
    """If it is plain loops, then conditions, then one store, and reads no memory."""
    loops, conditions, body = [], [], kernel.body
    while len(body) == 1 and isinstance(loop := body[0], ir.For):
        if loop.start.op != "const" or loop.extent.op != "const" or loop.kind != "serial":
            return None
        loops.append(loop)
        body = loop.body
    while len(body) == 1 and isinstance(branch := body[0], ir.If) and not branch.otherwise:
        conditions.append(branch.condition)
        body = branch.body
    if len(body) != 1 or not isinstance(store := body[0], ir.Store) or kernel.buffers:
        return None
    plain = all(loop.step == 1 and not loop.annotations for loop in loops)
    if not (loops and plain and all(map(_is_arithmetic, (store.value, *conditions)))):
        return None
    return Table(tuple(loops), tuple(conditions), store) if ir.used_names(store.value) else None


def tabulating(loops: Sequence[ir.For], x: Expr, conditions: Sequence[Expr] = ()) -> Kernel:
    """The loops' own bodies are left behind."""
    variables = (ir.var(loop.name, loop.extent.dtype) for loop in loops)
    places = (
        ir.call("sub", y, loop.start) if loop.start.value else y
        for y, loop in zip(variables, loops, strict=True)
    )
    body: ir.Body = (ir.Store("Y0", tuple(places), x),)
    for condition in reversed(conditions):
        body = (ir.If(condition, body),)
    for loop in reversed(loops):
        body = (ir.For(loop.name, loop.start, loop.extent, body),)
    return Kernel((Buffer("Y0", tuple(loop.extent for loop in loops), x.dtype),), body)


def _tables(
    node: object, wanted: Callable[[object], Sequence[Expr]], loops: tuple[ir.For, ...] = ()
) -> Iterator[Kernel]:
    """One for each wanted expression that is worked out from the variables of fixed loops alone."""
    if isinstance(node, ir.Block):
        node = ir.substituted(node, {axis.name: axis.value for axis in node.axes})
    elif isinstance(node, ir.For) and node.start.op == node.extent.op == "const":
        loops = (*loops, node)
    for x in wanted(node):
        own = [loop for loop in loops if loop.name in ir.used_names(x)]
        if x.args and len(own) == len(ir.used_names(x)) and table_of(table := tabulating(own, x)):
            yield table
    for child in ir.children(node):
        yield from _tables(child, wanted, loops)


def of_indices(kernel: Kernel) -> Iterator[Kernel]:
    def indices(node: object) -> Sequence[Expr]:
        return (
            node.args
            if isinstance(node, Expr) and node.op == "load"
            else getattr(node, "indices", ())
        )

    return _tables(kernel, indices)


def of_terms(kernel: Kernel) -> Iterator[Kernel]:
    """The parts of every expression, and not only whole indices."""
    return _tables(kernel, lambda x: [x] if isinstance(x, Expr) and x.dtype != "bool" else [])


def with_stores(kernel: Kernel, *values: Expr) -> Kernel:
    """A table that stores each of these in turn, in place of its own expression."""
    return ir.rewritten(
        kernel,
        lambda x: tuple(replace(x, value=y) for y in values) if isinstance(x, ir.Store) else x,
    )


def as_index(kernel: Kernel, x: Expr, low: int, high: int) -> Kernel:
    """A table that reads its last parameter at the expression, which lies between these."""
    low = min(low, 0)
    source = Buffer("source", (ir.const(high - low + 1, x.dtype),), x.dtype)
    index = ir.call("add", x, ir.const(-low, x.dtype)) if low else x
    gathering = with_stores(kernel, Expr("load", x.dtype, (index,), source.name))
    return replace(gathering, params=(*kernel.params, source))
