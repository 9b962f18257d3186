"""Reads a Relay module back into a program of the grammar."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import tvm
from tvm import relay

from generators import dtypes, edits
from generators.inference import infer
from generators.operators import OPERATORS
from generators.program import IllTyped, Program, TensorType, require
from oracles.backends.reading import Graph, Unreadable, leaves
from oracles.backends.relay_calls import Site, read_call

# A tensor's name, a tuple of values, or a function with the variables that it sees.
Value: TypeAlias = Any
Scope: TypeAlias = dict[Any, Value]
_MAX_CALL_DEPTH = 30


def read(module: Any) -> Program:
    """What `main` computes, with its functions inlined. Raises `Unreadable`."""
    try:
        program = Reader(module).program()
        used = edits.used_names(program)
        program = replace(program, constants=tuple(c for c in program.constants if c.name in used))
        program = edits.with_canonical_names(program)
        infer(program)
    except IllTyped as error:
        raise Unreadable(f"a form outside the grammar: {error}") from None
    return program


def tensor_types(type_: Any) -> list[TensorType]:
    if isinstance(type_, relay.TupleType):
        return [tensor for field in type_.fields for tensor in tensor_types(field)]
    require(isinstance(type_, relay.TensorType), "a value is no tensor")
    require(all(isinstance(d, tvm.tir.IntImm) for d in type_.shape), "a shape is not static")
    require(type_.dtype in dtypes.ALL, f"the dtype {type_.dtype} is not in the grammar")
    return [TensorType(tuple(map(int, type_.shape)), str(type_.dtype))]


def shaped(type_: Any, names: Iterator[str]) -> Value:
    if isinstance(type_, relay.TupleType):
        return tuple(shaped(field, names) for field in type_.fields)
    return next(names)


def _plain(value: Any) -> Any:
    if isinstance(value, tvm.ir.Array | list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, tvm.tir.IntImm | tvm.tir.FloatImm):
        return value.value
    if isinstance(value, str | tvm.DataType):
        return str(value) or None
    return value


def _keys(attrs: Any) -> list[str]:
    if attrs is None:
        return []
    # Attributes without a Python class have no `keys`.
    return [field.name for field in tvm.ir._ffi_api.AttrsListFieldInfo(attrs)]


class Reader:
    def __init__(self, module: Any) -> None:
        self.module = relay.transform.InferType()(module)
        self.graph = Graph()
        self._depth = 0

    def program(self) -> Program:
        main, scope = self.module["main"], {}
        for var in main.params:
            names = map(self.graph.param, tensor_types(var.checked_type))
            scope[var] = shaped(var.checked_type, names)
        return self.graph.program(self.body(main.body, scope))

    def emit(self, op: str, *args: str, **attrs: Any) -> list[str]:
        usual = OPERATORS[op].attrs
        flags = {key: bool(value) for key, value in attrs.items() if type(usual[key]) is bool}
        return list(self.graph.call(op, args, attrs | flags))

    def body(self, root: Any, scope: Scope) -> Value:
        """Evaluate with a stack of our own, since a model may be deeper than Python's."""
        stack = [root]
        while stack:
            node = stack[-1]
            if node in scope:
                stack.pop()
            elif isinstance(node, relay.Let) and node.value in scope and node.var not in scope:
                scope[node.var] = scope[node.value]
            elif waiting := [part for part in _parts(node) if part not in scope]:
                stack.append(waiting[0])
            else:
                scope[node] = self.value(node, scope)
        return scope[root]

    def value(self, node: Any, scope: Scope) -> Value:
        if isinstance(node, relay.Constant):
            return self.graph.constant(node.data.numpy())
        if isinstance(node, relay.Tuple):
            return tuple(scope[field] for field in node.fields)
        if isinstance(node, relay.TupleGetItem):
            return scope[node.tuple_value][node.index]
        if isinstance(node, relay.Let):
            return scope[node.body]
        if isinstance(node, relay.If):
            arms = zip(*(leaves(scope[arm]) for arm in _parts(node)[1:]), strict=True)
            names = [self.emit("if", scope[node.cond], *pair)[0] for pair in arms]
            return shaped(node.checked_type, iter(names))
        if isinstance(node, relay.Function):
            return [node, scope]
        if isinstance(node, relay.GlobalVar):
            return [self.module[node], {}]
        require(isinstance(node, relay.Call), f"a {type(node).__name__} is not in the grammar")
        args = [scope[arg] for arg in node.args]
        if isinstance(node.op, tvm.ir.Op):
            return self.operator(node, args)
        function, outer = scope[node.op]
        return self.inlined(function, outer, args)

    def inlined(self, function: Any, outer: Scope, args: list[Value]) -> Value:
        require(isinstance(function, relay.Function), "a callee is no Relay function")
        require(self._depth < _MAX_CALL_DEPTH, "a function calls itself")
        self._depth += 1
        value = self.body(function.body, outer | dict(zip(function.params, args, strict=True)))
        self._depth -= 1
        return value

    def operator(self, node: Any, args: list[Value]) -> Value:
        name, operands = str(node.op.name), list(leaves(tuple(args)))
        if name in ("copy", "annotation.stop_fusion", "annotation.cast_hint"):
            return args[0]
        attrs = {str(key): _plain(getattr(node.attrs, key)) for key in _keys(node.attrs)}
        types, results = [self.graph.types[x] for x in operands], tensor_types(node.checked_type)
        try:
            names = read_call(
                Site(name, operands, types, attrs, results, self.emit, self.graph.value_of)
            )
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise IllTyped(f"{name} has attributes that cannot be read: {error}") from None
        require(
            [self.graph.types[x] for x in names] == results, f"{name} has another type in Relay"
        )
        return shaped(node.checked_type, iter(names))


def _parts(node: Any) -> list[Any]:
    if isinstance(node, relay.Call):
        return [*node.args, *([] if isinstance(node.op, tvm.ir.Op) else [node.op])]
    if isinstance(node, relay.Tuple):
        return list(node.fields)
    if isinstance(node, relay.TupleGetItem):
        return [node.tuple_value]
    if isinstance(node, relay.Let):
        return [node.value, node.body]
    if isinstance(node, relay.If):
        return [node.cond, node.true_branch, node.false_branch]
    return []
