"""Kernels as plain data: the part of TIR that has a meaning on one CPU.

A body is a tuple of statements. What `Let`, `Allocate` and `View` define lasts to the end of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")

LOOP_KINDS = ("serial", "parallel", "vectorized", "unroll", "vthread")
AXIS_KINDS = ("spatial", "reduce", "scan", "opaque")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
DIVISIONS = ("floordiv", "floormod", "div", "mod")
# What every kernel has: stores of plain arithmetic.
WRITE = "arithmetic"
# Operators that nearly every kernel has, and that so tell nothing of one.
PLAIN = frozenset(("const", "var", "load", "add", "sub", "mul", "and", "or", "not", *COMPARISONS))
# TVM does not mark these `TVectorizable`, so it promises no vector form.
SCALAR_ONLY = frozenset(
    {"log1p", "rsqrt", "erf", "nearbyint", "fmod", "clz"}
    | {"asin", "acos", "atan", "asinh", "acosh", "atanh"}
)
PIPELINE = "software_pipeline_stage"
# The construct that each annotation belongs to.
ANNOTATIONS = {
    PIPELINE: "pipeline",
    "software_pipeline_order": "pipeline",
    "double_buffer_scope": "double_buffer",
    "pragma_loop_partition_hint": "partition_hint",
    "pragma_auto_unroll_max_step": "auto_unroll",
    "pragma_unroll_explicit": "auto_unroll",
}


class Expr(NamedTuple):
    op: str
    # Of one lane.
    dtype: str
    args: tuple[Expr, ...] = ()
    # The number of a "const", the name of a "var" or a "let", the buffer of a "load", or the lanes
    # that a "shuffle" picks.
    value: Any = None
    lanes: int = 1


def const(value: float, dtype: str = "int32") -> Expr:
    return Expr("const", dtype, (), value)


def var(name: str, dtype: str = "int32") -> Expr:
    return Expr("var", dtype, (), name)


def call(op: str, *args: Expr) -> Expr:
    """An operator whose result has the type of its last operand, or is a comparison's."""
    return Expr(op, "bool" if op in COMPARISONS else args[-1].dtype, args, None, args[-1].lanes)


def cast(x: Expr, dtype: str) -> Expr:
    return x if x.dtype == dtype else Expr("cast", dtype, (x,), None, x.lanes)


TRUE = const(1, "bool")
Annotations: TypeAlias = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: tuple[Expr, ...]
    dtype: str
    # None at all for a compact one.
    strides: tuple[Expr, ...] = ()
    # In elements, from the start of the memory that it shares.
    offset: Expr | None = None
    scope: str = "global"
    lanes: int = 1


@dataclass(frozen=True)
class Store:
    buffer: str
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True)
class Let:
    name: str
    value: Expr


@dataclass(frozen=True)
class Allocate:
    buffer: Buffer


@dataclass(frozen=True)
class View:
    """Another buffer on the memory of `source`."""

    buffer: Buffer
    source: str


@dataclass(frozen=True)
class Assume:
    condition: Expr


@dataclass(frozen=True)
class Jump:
    # "break" or "continue".
    kind: str


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class While:
    condition: Expr
    body: Body


@dataclass(frozen=True)
class For:
    """Its variable has the dtype of `extent`, and stays below `start + extent`."""

    name: str
    start: Expr
    extent: Expr
    body: Body
    kind: str = "serial"
    step: int = 1
    annotations: Annotations = ()


@dataclass(frozen=True)
class Axis:
    name: str
    kind: str
    start: Expr
    extent: Expr
    value: Expr


@dataclass(frozen=True)
class Match:
    """A window on `source`. The buffer's dims are the last of the region's."""

    buffer: Buffer
    source: str
    starts: tuple[Expr, ...]


@dataclass(frozen=True)
class Block:
    name: str
    axes: tuple[Axis, ...]
    body: Body
    # Runs first where every reducing axis is at its start.
    init: Body = ()
    predicate: Expr = TRUE
    buffers: tuple[Buffer, ...] = ()
    matches: tuple[Match, ...] = ()
    annotations: Annotations = ()


Statement: TypeAlias = Store | Let | Allocate | View | Assume | Jump | If | While | For | Block
Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True)
class Kernel:
    """A variable that stands alone as a dim of a parameter takes its size from the argument."""

    # Buffers, and variables for scalars.
    params: tuple[Buffer | Expr, ...]
    body: Body
    # Those of the root block.
    buffers: tuple[Buffer, ...] = ()

    @property
    def names(self) -> list[str]:
        return [one.name if isinstance(one, Buffer) else one.value for one in self.params]

    @cached_property
    def operators(self) -> list[str]:
        """The constructs that it uses, each once. Every kernel has `WRITE`."""
        return sorted({WRITE, *(name for node in walk(self) for name in constructs(node))})

    @cached_property
    def outputs(self) -> list[int]:
        """The places of the parameters that it may write."""
        sources: dict[str, str] = {}
        written = set()
        for node in walk(self):
            if isinstance(node, View | Match):
                sources[node.buffer.name] = sources.get(node.source, node.source)
            elif isinstance(node, Store):
                written.add(sources.get(node.buffer, node.buffer))
        return [at for at, name in enumerate(self.names) if name in written]


NODES = (Buffer, Store, Let, Allocate, View, Assume, Jump, If, While, For, Axis, Match, Block)
# What a block or a kernel defines comes before the statements that use it.
_LAST = ("init", "body", "otherwise")


def _parts_of(kind: Any) -> tuple[str, ...]:
    names = (f.name for f in fields(kind) if f.type not in ("str", "int", "Annotations"))
    return tuple(sorted(names, key=lambda name: _LAST.index(name) if name in _LAST else -1))


_PARTS: dict[type, tuple[str, ...]] = {kind: _parts_of(kind) for kind in (*NODES, Kernel)}


def children(node: Any) -> Iterator[Any]:
    if isinstance(node, Expr):
        yield from node.args
    elif isinstance(node, tuple):
        yield from node
    else:
        for name in _PARTS[type(node)]:
            if type(part := getattr(node, name)) is tuple:
                yield from part
            elif part is not None:
                yield part


def walk(node: Any) -> Iterator[Any]:
    """Every node, each before its parts."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += (node.args if type(node) is Expr else tuple(children(node)))[::-1]


def with_children(node: T, change: Callable[[Any], Any]) -> T:
    """In a body, `change` may give a plain tuple of statements in place of one."""

    def each(parts: tuple[Any, ...]) -> tuple[Any, ...]:
        changed = map(change, parts)
        return tuple(x for new in changed for x in (new if type(new) is tuple else (new,)))

    if isinstance(node, Expr):
        return node._replace(args=each(node.args)) if node.args else node
    if isinstance(node, tuple):
        return each(node)  # type: ignore[return-value]
    parts = ((name, getattr(node, name)) for name in _PARTS[type(node)])
    new = {k: each(v) if type(v) is tuple else change(v) for k, v in parts if v is not None}
    return replace(node, **new)  # type: ignore[type-var]


def rewritten(node: T, change: Callable[[Any], Any]) -> T:
    """With `change` applied to every node, the parts first."""
    return change(with_children(node, lambda part: rewritten(part, change)))  # type: ignore[no-any-return]


def substituted(node: T, values: dict[str, Expr]) -> T:
    return rewritten(
        node, lambda x: values.get(x.value, x) if isinstance(x, Expr) and x.op == "var" else x
    )


def used_names(node: Any) -> set[str]:
    """The variables and buffers that it refers to."""
    names = set()
    for part in walk(node):
        if isinstance(part, Expr):
            if part.op in ("var", "load"):
                names.add(part.value)
        elif isinstance(part, Store):
            names.add(part.buffer)
        elif isinstance(part, View | Match):
            names.add(part.source)
    return names


def constructs(node: Any) -> Iterator[str]:
    """What one node uses, by the names that `--ops` takes."""
    if isinstance(node, Expr):
        if node.op not in PLAIN:
            yield node.op
    elif isinstance(node, Buffer):
        yield from ["strides"] * bool(node.strides)
        yield from ["symbolic"] * any(dim.op != "const" for dim in node.shape)
    elif isinstance(node, For):
        yield from [node.kind] * (node.kind != "serial")
        yield from ["loop_step"] * (node.step > 1)
        yield from ["loop_start"] * (node.start.op != "const" or node.start.value != 0)
    elif isinstance(node, Block):
        yield "block"
        yield from ["reduce"] * bool(node.init)
        yield from ["where"] * (node.predicate != TRUE)
    elif isinstance(node, Jump):
        yield node.kind
    elif isinstance(node, Let | Allocate | View | Assume | If | While | Match):
        yield type(node).__name__.lower()
    if isinstance(node, Block | Kernel):
        yield from ["temporary"] * bool(node.buffers)
    if isinstance(node, Block | For):
        yield from (ANNOTATIONS[key] for key, _ in node.annotations)
