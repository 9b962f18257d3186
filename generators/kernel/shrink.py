"""Smaller kernels, and kernels without a construct. Any of them may be invalid or undefined."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from generators.core import dtypes
from generators.kernel import inputs, ir, terms
from generators.kernel.ir import Buffer, Expr, Kernel, const
from generators.kernel.scalars import is_real
from generators.kernel.validity import sizes_of

Change = Callable[[Any], Iterator[Any]]

# What a construct counts for beside a plain node, so that one gives way to a few of those.
_CONSTRUCT = 4


def size(kernel: Kernel) -> tuple[float, ...]:
    nodes, ranks, numbers = 0, 0, 0.0
    for node in ir.walk(kernel):
        nodes += 1 + _CONSTRUCT * sum(1 for _ in ir.constructs(node))
        if isinstance(node, Expr | Buffer):
            ranks += 0 if node.dtype in ("int32", "bool") else 1 + dtypes.ALL.index(node.dtype)
        if isinstance(node, Expr):
            value = node.value if node.op == "const" else 3
            numbers += math.log1p(min(abs(value), 1e30)) + (value < 0) / 4 + node.lanes
        elif isinstance(node, ir.Block):
            nodes += _CONSTRUCT * (len(node.axes) + len(node.buffers))
        elif isinstance(node, Buffer):
            nodes += node.scope != "global"
    return nodes + 2 * _CONSTRUCT * len(kernel.buffers), ranks, round(numbers, 6)


def tidied(kernel: Kernel) -> Kernel:
    """Without what is empty or not used."""
    used = ir.used_names(kernel)

    def tidy(node: Any) -> Any:
        if isinstance(node, Expr):
            return node
        if isinstance(node, ir.Allocate | ir.View | ir.Match):
            return node if node.buffer.name in used else ()
        if isinstance(node, ir.Let):
            return node if node.name in used else ()
        if isinstance(node, ir.If) and not node.body and node.otherwise:
            return ir.If(ir.call("not", node.condition), node.otherwise)
        if isinstance(node, ir.For | ir.If | ir.While | ir.Block) and not node.body:
            return ()
        if isinstance(node, ir.Block | Kernel):
            return replace(node, buffers=tuple(b for b in node.buffers if b.name in used))
        return node

    kernel = ir.rewritten(kernel, tidy)
    kept = [p for name, p in zip(kernel.names, kernel.params, strict=True) if name in used]
    # One that is not used may be all that gives a size.
    lacking = [x for x in sizes_of(kernel) if x not in sizes_of(replace(kernel, params=(*kept,)))]
    needed = ir.used_names((*kernel.body, *kernel.buffers, *kept)) & {x.value for x in lacking}
    params = (p for p in kernel.params if p in kept or (ir.used_names(p) & needed))
    smaller = replace(kernel, params=tuple(params))
    return smaller if ir.used_names(smaller) == used else tidied(smaller)


def _number(value: int, like: Expr) -> Expr:
    x = const(float(value) if is_real(like.dtype) else value, like.dtype)
    return x if like.lanes == 1 else Expr("broadcast", x.dtype, (x,), None, like.lanes)


def _alike_below(x: Expr) -> Iterator[Expr]:
    """The nearest operands of its own type."""
    for arg in x.args[1:] if x.op == "let" else x.args:
        arg = ir.substituted(arg, {x.value: x.args[0]}) if x.op == "let" else arg
        if (arg.dtype, arg.lanes) == (x.dtype, x.lanes):
            yield arg
        else:
            yield from _alike_below(arg)


def _unwrapped(block: ir.Block) -> ir.Body:
    """The same work with no block. It must have no matches."""
    firsts = [ir.call("eq", a.value, a.start) for a in block.axes if a.kind == "reduce"]
    init = block.init
    for first in firsts if init else ():
        init = (ir.If(first, init),)
    body = (*map(ir.Allocate, block.buffers), *init, *block.body)
    body = ir.substituted(body, {axis.name: axis.value for axis in block.axes})
    return body if block.predicate == ir.TRUE else (ir.If(block.predicate, body),)


def _unmatched(block: ir.Block) -> ir.Block:
    match = block.matches[-1]

    def direct(node: Any) -> Any:
        if isinstance(node, Expr) and (node.op, node.value) == ("load", match.buffer.name):
            last = ir.call("add", match.starts[-1], ir.cast(node.args[0], match.starts[-1].dtype))
            return node._replace(args=(*match.starts[:-1], last), value=match.source)
        return node

    return ir.rewritten(replace(block, matches=block.matches[:-1]), direct)


def _from_zero(loop: ir.For) -> ir.For:
    x = ir.var(loop.name, loop.extent.dtype)
    body = ir.substituted(loop.body, {loop.name: ir.call("add", x, loop.start)})
    return replace(loop, start=const(0, x.dtype), body=body)


def _stepless(loop: ir.For) -> ir.For:
    if loop.extent.op != "const":
        return replace(loop, step=1)
    x, extent = ir.var(loop.name, loop.extent.dtype), -(-loop.extent.value // loop.step)
    body = ir.substituted(loop.body, {loop.name: ir.call("mul", x, const(loop.step, x.dtype))})
    return replace(loop, step=1, extent=const(extent, x.dtype), body=body)


def _lane(x: Expr) -> Expr:
    """The first."""
    if x.lanes == 1:
        return x
    if x.op in ("ramp", "broadcast", "shuffle"):
        return _lane(x.args[0])
    return x._replace(args=tuple(map(_lane, x.args)), lanes=1)


def _without(node: Any, construct: str) -> Any:
    """The node as it would be without one of its constructs."""
    if isinstance(node, Expr):
        return next(_alike_below(node), None) or _number(1, node)
    if isinstance(node, Buffer):
        return replace(node, strides=()) if construct == "strides" else node
    if construct in ir.ANNOTATIONS.values():
        return replace(node, annotations=())
    if isinstance(node, ir.For):
        plainer = {"loop_start": _from_zero, "loop_step": _stepless}
        return plainer[construct](node) if construct in plainer else replace(node, kind="serial")
    if isinstance(node, Kernel):
        return replace(node, buffers=(), body=(*map(ir.Allocate, node.buffers), *node.body))
    if isinstance(node, ir.Block):
        if construct in ("where", "reduce"):
            return replace(
                node, **({"predicate": ir.TRUE} if construct == "where" else {"init": ()})
            )
        return _without(_unmatched(node), construct) if node.matches else _unwrapped(node)
    if isinstance(node, ir.If | ir.While):
        return node.body
    return () if isinstance(node, ir.Assume | ir.Jump) else node


def _inlined(body: ir.Body, name: str) -> ir.Body:
    for at, node in enumerate(body):
        if isinstance(node, ir.Let) and node.name == name:
            return (*body[:at], *ir.substituted(body[at + 1 :], {name: node.value}))
    return body


def without_let(kernel: Kernel, name: str) -> Kernel:
    def change(node: Any) -> Any:
        bodies = [part for part in ("body", "otherwise", "init") if hasattr(node, part)]
        return (
            replace(node, **{k: _inlined(getattr(node, k), name) for k in bodies})
            if bodies
            else node
        )

    return ir.rewritten(kernel, change)


def as_parameter(kernel: Kernel, name: str) -> Kernel:
    """A temporary or a view becomes an argument, which is written before the kernel starts."""
    buffer = next(x for x in ir.walk(kernel) if isinstance(x, Buffer) and x.name == name)
    own = Buffer(name, buffer.shape, buffer.dtype)

    def change(node: Any) -> Any:
        if isinstance(node, ir.Allocate | ir.View | ir.Match) and node.buffer == buffer:
            return ()
        if isinstance(node, ir.View | ir.Match) and node.source == name:
            return replace(node, buffer=replace(node.buffer, scope="global"))
        if isinstance(node, ir.Block | Kernel):
            return replace(node, buffers=tuple(b for b in node.buffers if b != buffer))
        return node

    return replace(ir.rewritten(kernel, change), params=(*kernel.params, own))


def retyped(kernel: Kernel, old: str, new: str) -> Kernel:
    def change(node: Any) -> Any:
        if isinstance(node, Buffer) and node.dtype == old:
            return replace(node, dtype=new)
        if not isinstance(node, Expr):
            return node
        if node.dtype == old:
            whole = node.op == "const" and not is_real(new) and math.isfinite(node.value)
            node = node._replace(dtype=new, value=int(node.value) if whole else node.value)
        return node.args[0] if node.op == "cast" and node.args[0].dtype == node.dtype else node

    return ir.rewritten(kernel, change)


def fixed(kernel: Kernel, values: dict[str, int]) -> Kernel:
    """With numbers for these sizes and scalars."""
    variables = [*sizes_of(kernel), *(p for p in kernel.params if isinstance(p, Expr))]
    numbers = {x.value: const(values[x.value], x.dtype) for x in variables if x.value in values}
    params = tuple(p for p in kernel.params if isinstance(p, Buffer) or p.value not in numbers)
    return ir.substituted(replace(kernel, params=params), numbers)


def dtypes_in(kernel: Kernel) -> list[str]:
    return sorted({x.dtype for x in ir.walk(kernel) if isinstance(x, Expr | Buffer)} - {"bool"})


def plain_dtype(dtype: str) -> str:
    return "float32" if is_real(dtype) else "int32"


def without(kernel: Kernel, gone: Collection[str]) -> Kernel:
    """With as little else changed as can be. `gone` holds constructs and dtypes."""
    if ir.WRITE in gone:
        return Kernel((), ())
    if "symbolic" in gone:
        kernel = fixed(kernel, {x.value: inputs.SIZES[1] for x in sizes_of(kernel)})
    for dtype in set(dtypes_in(kernel)).intersection(gone):
        kernel = retyped(kernel, dtype, plain_dtype(dtype))

    def change(node: Any) -> Any:
        if isinstance(node, ir.Store) and "ramp" in gone:
            return ir.Store(node.buffer, tuple(map(_lane, node.indices)), _lane(node.value))
        if isinstance(node, ir.Block) and node.matches and "match" in gone:
            node = _unmatched(node)
        for construct in set(ir.constructs(node)).intersection(gone) - {"ramp", "broadcast"}:
            if type(node) is not tuple and construct in ir.constructs(node):
                node = _without(node, construct)
        return node

    def parameters(construct: str, names: Callable[[Kernel], list[str]]) -> Kernel:
        changed = kernel
        for name in names(kernel) if construct in gone else ():
            changed = as_parameter(changed, name)
        return changed

    kernel = parameters("temporary", lambda k: [b.name for b in k.buffers])
    kernel = ir.rewritten(kernel, change)
    for kind, construct in ((ir.View, "view"), (ir.Allocate, "allocate")):
        found = [x.buffer.name for x in ir.walk(kernel) if isinstance(x, kind)]
        kernel = parameters(construct, lambda _k: found)  # noqa: B023
    for node in ir.walk(kernel) if "let" in gone else ():
        kernel = without_let(kernel, node.name) if isinstance(node, ir.Let) else kernel
    return tidied(kernel)


def fewer_statements(node: Any) -> Iterator[Any]:
    if isinstance(node, ir.Store | ir.For | ir.If | ir.While | ir.Block | ir.Assume | ir.Jump):
        yield ()


def plainer_statements(node: Any) -> Iterator[Any]:
    if isinstance(node, ir.For):
        ends = [node.start]
        if node.start.op == node.extent.op == "const":
            ends.append(const(node.start.value + node.extent.value - 1, node.start.dtype))
        yield from (ir.substituted(node.body, {node.name: end}) for end in dict.fromkeys(ends))
    elif isinstance(node, ir.If) and node.otherwise:
        yield from (node.otherwise, replace(node, otherwise=()))
    elif isinstance(node, ir.Store) and node.value.lanes > 1:
        yield ir.Store(node.buffer, tuple(map(_lane, node.indices)), _lane(node.value))
    elif isinstance(node, Buffer):
        yield from (replace(node, scope="global"), replace(node, offset=None))
    if not isinstance(node, Expr | Kernel):
        yield from (_without(node, construct) for construct in ir.constructs(node))
    if isinstance(node, ir.Block):
        yield from [_unmatched(node)] if node.matches else ()
        for axis in node.axes:
            rest = replace(node, axes=tuple(other for other in node.axes if other is not axis))
            yield ir.substituted(rest, {axis.name: axis.start})


def plainer_expressions(node: Any) -> Iterator[Any]:
    if isinstance(node, Expr) and node.op != "const":
        yield from (_number(value, node) for value in (0, 1))
        yield from _alike_below(node)


def smaller_numbers(node: Any) -> Iterator[Any]:
    if isinstance(node, Expr) and node.op == "const" and math.isfinite(value := node.value):
        whole = int(value)
        smaller = (0, 1, 2, abs(whole), int(whole / 2), whole - 1 if whole > 0 else whole + 1)
        yield from (_number(x, node) for x in dict.fromkeys(smaller) if abs(x) <= abs(value))


def _replaced(kernel: Kernel, place: int, new: Any) -> Kernel:
    """At that place in the order of `walk`."""
    left = place

    def change(node: Any) -> Any:
        nonlocal left
        left -= 1
        return node if left < -1 else new if left == -1 else ir.with_children(node, change)

    return change(kernel)  # type: ignore[no-any-return]


def at_each_node(change: Change) -> Callable[[Kernel], Iterator[Kernel]]:
    """A call goes on at the node where the last was left off, since those before have failed."""
    place = 0

    def candidates(kernel: Kernel) -> Iterator[Kernel]:
        nonlocal place
        nodes = list(ir.walk(kernel))
        while place < len(nodes):
            for new in change(nodes[place]):
                if new != nodes[place]:
                    yield tidied(_replaced(kernel, place, new))
            place += 1
        place = 0

    return candidates


def _without_dim(kernel: Kernel, name: str, at: int) -> Kernel:
    def cut(items: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return items[:at] + items[at + 1 :]

    def change(node: Any) -> Any:
        if isinstance(node, Buffer) and node.name == name:
            return replace(node, shape=cut(node.shape), strides=cut(node.strides))
        if isinstance(node, ir.Store) and node.buffer == name:
            return replace(node, indices=cut(node.indices))
        loads = isinstance(node, Expr) and (node.op, node.value) == ("load", name)
        return node._replace(args=cut(node.args)) if loads else node

    return ir.rewritten(kernel, change)


def _without_unit_loop(kernel: Kernel, loop: ir.For) -> Kernel:
    """With the axes that it binds and the dims that those fill: a schedule needs all or none."""
    index = ir.var(loop.name, loop.extent.dtype)
    starts = {
        x.name: loop.start for x in ir.walk(loop) if isinstance(x, ir.Axis) and x.value == index
    }
    starts[loop.name] = loop.start
    shapes = {x.name: x.shape for x in ir.walk(kernel) if isinstance(x, Buffer)}
    stores = (x for x in ir.walk(loop) if isinstance(x, ir.Store) and len(x.indices) > 1)
    dims = {
        (store.buffer, at)
        for store in stores
        for at, (x, dim) in enumerate(zip(store.indices, shapes[store.buffer], strict=True))
        if x.op == "var" and x.value in starts and _is_one(dim)
    }

    def without_axes(node: Any) -> Any:
        if isinstance(node, ir.Block):
            return replace(node, axes=tuple(x for x in node.axes if x.name not in starts))
        return node

    body = ir.substituted(ir.rewritten(loop.body, without_axes), starts)
    kernel = ir.rewritten(kernel, lambda x: body if x == loop else x)
    for name, at in sorted(dims, reverse=True):
        kernel = _without_dim(kernel, name, at)
    return kernel


def _is_one(x: Expr) -> bool:
    return (x.op, x.value) == ("const", 1)


def plainer_kernels(kernel: Kernel, values: dict[str, int]) -> Iterator[Kernel]:
    """Changes that reach all over it. `values` are those of its sizes and scalars."""
    buffers = [x for x in ir.walk(kernel) if isinstance(x, Buffer)]
    for buffer in buffers:
        if buffer not in kernel.params:
            yield as_parameter(kernel, buffer.name)
    yield from (fixed(kernel, {name: value}) for name, value in values.items())
    for dtype in dtypes_in(kernel):
        others = dict.fromkeys(("int32", plain_dtype(dtype)))
        yield from (retyped(kernel, dtype, other) for other in others if other != dtype)
    yield from (without_let(kernel, x.name) for x in ir.walk(kernel) if isinstance(x, ir.Let))
    for buffer in buffers:
        dims = range(len(buffer.shape) * (len(buffer.shape) > 1))
        yield from (_without_dim(kernel, buffer.name, at) for at in dims)
    yield terms.folded(kernel)
    loops = (x for x in ir.walk(kernel) if isinstance(x, ir.For) and _is_one(x.extent))
    yield from (_without_unit_loop(kernel, loop) for loop in loops)


def shorter(kernel: Kernel) -> Iterator[Kernel]:
    """With a smaller number wherever one length stands, as a buffer's, a loop's and an axis's."""
    extents = {x.extent for x in ir.walk(kernel) if isinstance(x, ir.For)}
    for value in sorted({x.value for x in extents if x.op == "const"}, reverse=True):
        for new in dict.fromkeys((1, 2, value // 2, value - 1)):

            def resized(x: Expr) -> Expr:
                return const(new, x.dtype) if (x.op, x.value) == ("const", value) else x  # noqa: B023

            def change(node: Any) -> Any:
                if isinstance(node, ir.For | ir.Axis):
                    return replace(node, extent=resized(node.extent))
                is_buffer = isinstance(node, Buffer)
                return replace(node, shape=tuple(map(resized, node.shape))) if is_buffer else node

            yield from [ir.rewritten(kernel, change)] if 0 < new < value else ()
