"""The rules that a kernel must keep to be written as TVMScript: names, scopes, types and nesting.

Whether it is free of undefined behaviour is for the interpreter to say.
"""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from generators.core import dtypes
from generators.core.tensors import MAX_RANK, IllTyped, require
from generators.kernel import ir, reals, scalars
from generators.kernel.ir import Buffer, Expr, Kernel
from generators.kernel.scalars import Unjudgeable, is_real

SCOPES = ("global", "local", "shared")
MAX_LANES = 64
# A script has these names already.
RESERVED = ("T", "I", "np", "tvm", "float", "range", "main")
_NAME = re.compile(r"[A-Za-z]\w{0,79}", re.A)


@dataclass(frozen=True)
class _Place:
    """What may be used at some point of a kernel."""

    names: dict[str, Buffer | Expr]
    # The variables of the loops around it. A block with axes hides them.
    loops: frozenset[str] = frozenset()
    # The kinds of those loops, and "block".
    inside: frozenset[str] = frozenset()
    may_jump: bool = False


def _is_index(x: Expr) -> bool:
    return x.dtype in dtypes.INDICES and x.lanes == 1


class _Checker:
    def __init__(self) -> None:
        self.taken = set(RESERVED)
        # The buffers whose memory a view may share. A block's own may be moved and shrunk.
        self.addressable: set[str] = set()

    def name(self, name: Any) -> None:
        usable = type(name) is str and _NAME.fullmatch(name) and not keyword.iskeyword(name)
        require(usable and name not in self.taken, "a name is not usable, or not new")
        self.taken.add(name)

    def bind(self, place: _Place, name: str, like: Expr) -> None:
        self.name(name)
        place.names[name] = Expr("var", like.dtype, (), name, like.lanes)

    def buffer(self, place: _Place, name: Any) -> Buffer:
        if not isinstance(found := place.names.get(name), Buffer):
            raise IllTyped("a buffer is not defined")
        return found

    def access(self, place: _Place, name: str, indices: tuple[Expr, ...], value: Expr) -> None:
        buffer = self.buffer(place, name)
        for index in indices:
            self.expression(place, index)
            require(index.dtype in dtypes.INDICES, "an index is not int32 or int64")
        require(all(index.lanes == 1 for index in indices[:-1]), "a vector is not the last index")
        stated = len(indices), value.dtype, value.lanes
        right = len(buffer.shape), buffer.dtype, indices[-1].lanes if indices else 1
        require(stated == right, f"an access does not fit {name}")

    def expression(self, place: _Place, x: Expr) -> None:
        op, args = x.op, x.args
        require(x.dtype in dtypes.TABLE and 1 <= x.lanes <= MAX_LANES, "a type is not known")
        require(x.lanes == 1 or "vectorized" not in place.inside, "a vector in a vectorized loop")
        if op == "var":
            return require(place.names.get(x.value) == x, "a variable is not defined")
        if op == "const":
            low, high = (0, 0) if is_real(x.dtype) else scalars.limits(x.dtype)
            whole = type(x.value) in (int, bool) and low <= x.value <= high
            fits = _is_float_of(x.dtype, x.value) if is_real(x.dtype) else whole
            return require(fits and not args and x.lanes == 1, f"a constant is no {x.dtype}")
        if op == "load":
            return self.access(place, x.value, args, x)
        require(args, "an operator has no operands")
        self.expression(place, args[0])
        if op == "let":
            place = replace(place, names=dict(place.names))
            self.bind(place, x.value, args[0])
        for arg in args[1:]:
            self.expression(place, arg)
        require(_is_typed(x), "an operator does not take its operands")

    def condition(self, place: _Place, x: Expr) -> None:
        self.expression(place, x)
        require((x.dtype, x.lanes) == ("bool", 1), "a condition is no boolean")

    def indices(self, place: _Place, *sizes: Expr, alike: bool = False) -> None:
        for size in sizes:
            self.expression(place, size)
            require(_is_index(size), "a size is not int32 or int64")
        require(not alike or len({x.dtype for x in sizes}) == 1, "a range has several dtypes")

    def define(self, place: _Place, buffer: Buffer, offset: bool = False) -> None:
        self.indices(place, *buffer.shape, *buffer.strides, *filter(None, [buffer.offset]))
        require(len(buffer.shape) <= MAX_RANK, "a buffer has too many dims")
        require(len(buffer.strides) in (0, len(buffer.shape)), "a buffer's strides do not fit it")
        require(all(x.op != "const" or x.value > 0 for x in buffer.shape), "a buffer is empty")
        require(buffer.dtype in dtypes.TABLE and buffer.lanes == 1, "a type is not known")
        require(buffer.scope in SCOPES and (offset or not buffer.offset), "a buffer is misplaced")
        self.name(buffer.name)
        place.names[buffer.name] = buffer

    def body(self, place: _Place, statements: ir.Body, **changes: Any) -> None:
        place = replace(place, names=dict(place.names), **changes)
        for node in statements:
            self.statement(place, node)

    def statement(self, place: _Place, node: ir.Statement) -> None:
        if isinstance(node, ir.Store):
            self.expression(place, node.value)
            self.access(place, node.buffer, node.indices, node.value)
        elif isinstance(node, ir.Let):
            self.expression(place, node.value)
            require(node.value.lanes == 1, "a let is of a vector")
            self.bind(place, node.name, node.value)
        elif isinstance(node, ir.Allocate | ir.View):
            require("block" not in place.inside, "a block declares its buffers in its head")
            if isinstance(node, ir.View):
                source = self.buffer(place, node.source)
                alike = (source.dtype, source.scope) == (node.buffer.dtype, node.buffer.scope)
                require(alike and node.source in self.addressable, "a view does not fit")
            self.define(place, node.buffer, offset=isinstance(node, ir.View))
            self.addressable.add(node.buffer.name)
        elif isinstance(node, ir.Jump):
            require(place.may_jump and node.kind in ("break", "continue"), "a jump has no loop")
        elif isinstance(node, ir.For):
            self.loop(place, node)
        elif isinstance(node, ir.Block):
            self.block(place, node)
        else:
            require(isinstance(node, ir.If | ir.While | ir.Assume), "a statement is not known")
            self.condition(place, node.condition)
            if isinstance(node, ir.If):
                self.body(place, node.body)
                self.body(place, node.otherwise)
            elif isinstance(node, ir.While):
                require("vectorized" not in place.inside, "a while loop in a vectorized loop")
                require(ir.used_names(node.condition), "a while loop's condition is constant")
                self.body(place, node.body, may_jump=place.inside <= {"serial", "block"})

    def loop(self, place: _Place, node: ir.For) -> None:
        self.indices(place, node.start, node.extent, alike=True)
        require(node.kind in ir.LOOP_KINDS and 1 <= node.step <= 1 << 16, "a loop is not known")
        require(node.extent.op != "const" or node.extent.value > 0, "a loop never runs")
        fixed = node.start.op == node.extent.op == "const"
        most = scalars.limits(node.extent.dtype)[1]
        require(not fixed or node.start.value + node.extent.value <= most, "a loop's end overflows")
        require(fixed or node.kind in ("serial", "parallel"), f"a {node.kind} loop is not fixed")
        require(node.kind != "vthread" or (node.start.value, node.step) == (0, 1), "bad threads")
        if node.kind in ("parallel", "vectorized", "vthread"):
            require(not place.inside & {node.kind, "vectorized"}, f"a {node.kind} loop is nested")
        _check_annotations(node)
        inside = place.inside | {node.kind}
        inner = _Place(dict(place.names), place.loops | {node.name}, inside)
        self.bind(inner, node.name, node.extent)
        self.body(inner, node.body, may_jump=inside <= {"serial"} and not node.annotations)

    def block(self, place: _Place, node: ir.Block) -> None:
        self.name(node.name)
        self.condition(place, node.predicate)
        _check_annotations(node)
        hidden = place.loops if node.axes else ()
        names = {name: x for name, x in place.names.items() if name not in hidden}
        inner = _Place(names, place.loops, place.inside | {"block"})
        for axis in node.axes:
            self.indices(place, axis.start, axis.extent, axis.value, alike=True)
            self.indices(inner, axis.start, axis.extent)
            require(axis.kind in ir.AXIS_KINDS, "an axis is not known")
        for axis in node.axes:
            self.bind(inner, axis.name, axis.value)
        reduces = any(axis.kind == "reduce" for axis in node.axes)
        require(reduces or not node.init, "a block that does not reduce has an init")
        for buffer in node.buffers:
            self.define(inner, buffer)
        for match in node.matches:
            source, own = self.buffer(inner, match.source), match.buffer
            self.indices(inner, *match.starts)
            fits = len(own.shape) <= len(match.starts) == len(source.shape) and not own.strides
            require(fits and (own.dtype, own.scope) == (source.dtype, source.scope), "bad match")
            require(len(own.shape) == 1 and not source.strides, "a match is not of a compact row")
            self.define(inner, own)
        self.body(inner, node.init)
        self.body(inner, node.body)


def is_one_stage(node: ir.Statement) -> bool:
    """TVM counts each statement of a block as a stage of the pipeline around it."""
    if isinstance(node, ir.Block):
        return len(node.body) == 1 and not node.init
    return isinstance(node, ir.For | ir.Store)


def _loads(node: Any) -> Counter[str]:
    return Counter(x.value for x in ir.walk(node) if isinstance(x, Expr) and x.op == "load")


def _check_double_buffers(kernel: Kernel) -> None:
    for block in (x for x in ir.walk(kernel) if isinstance(x, ir.Block) and x.annotations):
        written = {x.buffer for x in ir.walk(block) if isinstance(x, ir.Store)}
        require(written & set(_loads(kernel) - _loads(block)), "a double buffer has no consumer")


def _check_annotations(node: ir.For | ir.Block) -> None:
    for key, value in node.annotations:
        require(key in ir.ANNOTATIONS, "an annotation is not known")
        require((key == "double_buffer_scope") == isinstance(node, ir.Block), "it is misplaced")
        if ir.ANNOTATIONS[key] == "pipeline":
            # One number for each stage, which may stand in a block that holds their buffers.
            (first, *others) = node.body or [None]
            wrapped = isinstance(first, ir.Block) and not (others or first.axes)
            stages = first.body if wrapped else node.body  # type: ignore[union-attr]
            fits = type(value) is tuple and len(value) == len(stages) > 1
            require(fits and all(type(x) is int for x in value), "a pipeline does not fit its loop")
            require(all(map(is_one_stage, stages)), "bad stage")
        else:
            require(type(value) is int, "an annotation is no integer")


def _is_typed(x: Expr) -> bool:
    op, args, own = x.op, x.args, (x.dtype, x.lanes)
    types = [(arg.dtype, arg.lanes) for arg in args]
    if op == "let":
        return len(args) == 2 and types[1] == own
    if op in ("ramp", "broadcast"):
        suits = op == "broadcast" or x.dtype in dtypes.INDICES
        return suits and x.lanes > 1 and types == [(x.dtype, 1)] * (1 + (op == "ramp"))
    if op == "shuffle":
        count = sum(arg.lanes for arg in args)
        fits = type(x.value) is tuple and all(type(at) is int and 0 <= at < count for at in x.value)
        return fits and len(x.value) == x.lanes and all(arg.dtype == x.dtype for arg in args)
    if scalars.ARITY.get(op) != len(args) or x.value is not None:
        return False
    if op in ("select", "if_then_else"):
        return types[1:] == [own, own] and types[0] == ("bool", x.lanes if op == "select" else 1)
    try:
        scalars.function(op, args[0].dtype, x.dtype, True)
    except Unjudgeable:
        return False
    if op == "fabs" and x.dtype in dtypes.FLOAT8:
        return False
    # TVM rejects it at once, even where it would never run.
    if op in ir.DIVISIONS and args[1].op == "const" and not args[1].value:
        return False
    if op in reals.FUNCTIONS and not is_real(x.dtype):
        return False
    if op == "pow" and (x.dtype in dtypes.NARROW or not is_real(x.dtype)):
        return False
    if op in ("cast", "reinterpret"):
        return args[0].lanes == x.lanes
    if op in (*ir.COMPARISONS, "isnan"):
        return len(set(types)) == 1 and own == ("bool", args[0].lanes)
    logical = op in ("and", "or", "not", "likely")
    return set(types) == {own} and (logical == (x.dtype == "bool") or op.startswith("bitwise"))


def _is_float_of(dtype: str, value: object) -> bool:
    """TVM rejects a number that would overflow."""
    largest = float(dtypes.finfo(dtype).max)
    return isinstance(value, float) and not largest < abs(value) < math.inf


def check(kernel: Kernel) -> None:
    """Raises `IllTyped`."""
    checker, place = _Checker(), _Place({})
    for param in kernel.params:
        if isinstance(param, Expr):
            checker.bind(place, param.value, param)
            checker.expression(place, param)
    for size in sizes_of(kernel):
        checker.bind(place, size.value, size)
    for param in kernel.params:
        if isinstance(param, Buffer):
            require(not param.strides and param.scope == "global", "a parameter is not compact")
            checker.define(place, param)
            checker.addressable.add(param.name)
    for buffer in kernel.buffers:
        checker.define(place, buffer)
    checker.body(place, kernel.body)
    _check_double_buffers(kernel)


def sizes_of(kernel: Kernel) -> list[Expr]:
    """The variables that take their values from the shapes of the arguments."""
    dims = (dim for p in kernel.params if isinstance(p, Buffer) for dim in p.shape)
    return list(dict.fromkeys(x for x in dims if x.op == "var" and x not in kernel.params))


def is_regular(kernel: Kernel) -> bool:
    """Whether it is what schedules are documented for, and what `te` makes: a series of nests that
    each fill one buffer, from a formula or by a reduction."""
    stores = [node for node in ir.walk(kernel) if isinstance(node, ir.Store)]
    unwritten = {store.buffer for store in stores}
    shapes = {b.name: b.shape for b in (*kernel.params, *kernel.buffers) if isinstance(b, Buffer)}
    for node in kernel.body:
        loops = []
        while isinstance(node, ir.For) and len(node.body) == 1 and not any(ir.constructs(node)):
            loops.append((ir.var(node.name, node.extent.dtype), node.start, node.extent))
            node = node.body[0]
        if not isinstance(node, ir.Block) or not set(ir.constructs(node)) <= {"block", "reduce"}:
            return False
        if len(node.body) != 1 or not isinstance(store := node.body[0], ir.Store) or node.matches:
            return False
        spatial = [axis for axis in node.axes if axis.kind == "spatial"]
        own = Expr("load", store.value.dtype, store.indices, store.buffer)
        value = store.value
        if len(spatial) < len(node.axes):
            init = node.init[0] if len(node.init) == 1 else None
            if not (isinstance(init, ir.Store) and init == replace(store, value=init.value)):
                return False
            if init.value.op != "const" or value.op not in ("add", "min", "max"):
                return False
            if value.args[0] != own or any(a.kind in ("scan", "opaque") for a in node.axes):
                return False
            value = value.args[1]
        if (
            loops != [(axis.value, axis.start, axis.extent) for axis in node.axes]
            or store.indices != tuple(ir.var(axis.name, axis.value.dtype) for axis in spatial)
            or shapes.get(store.buffer) != tuple(axis.extent for axis in spatial)
            or store.buffer not in unwritten
            or ir.used_names(value) & unwritten
        ):
            return False
        unwritten.remove(store.buffer)
    return bool(stores)
