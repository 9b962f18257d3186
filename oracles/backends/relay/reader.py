"""Reads a Relay module back into a program of the grammar."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import tvm
from tvm import relay

from generators.core import dtypes
from generators.core.tensors import IllTyped, TensorType, require
from generators.graph.operator import OPERATORS
from generators.graph.program import Param, Program
from oracles.backends.common.reading import Graph, leaves, shaped
from oracles.backends.common.versions import address, items
from oracles.backends.relay.backend import typed
from oracles.backends.relay.calls import Site, read_call

# A tensor's name, a tuple of values, or a function with the variables that it sees.
Value: TypeAlias = Any
# By the address of a node.
Scope: TypeAlias = dict[int, Value]
_MAX_CALL_DEPTH = 30
_HASH = tvm.get_global_func("node.StructuralHash")
_EQUAL = tvm.get_global_func("node.StructuralEqual")


def tensor_types(type_: Any) -> list[TensorType]:
    if isinstance(type_, relay.TupleType):
        return [tensor for part in type_.fields for tensor in tensor_types(part)]
    require(isinstance(type_, relay.TensorType), "a value is no tensor")
    dims, dtype = items(type_.shape), str(type_.dtype)
    require(all(isinstance(dim, tvm.tir.IntImm) for dim in dims), "a shape is not static")
    require(dtype in dtypes.STANDARD, f"the dtype {dtype} is not in the grammar")
    return [TensorType(tuple(dim.value for dim in dims), dtype)]


def _plain(value: Any) -> Any:
    if isinstance(value, tvm.ir.Array | list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, tvm.tir.IntImm | tvm.tir.FloatImm):
        return value.value
    if isinstance(value, str | tvm.DataType):
        return str(value) or None
    return value


def attributes_of(attrs: Any) -> dict[str, Any]:
    # Attributes without a Python class have no `keys`.
    keys = (str(each.name) for each in items(tvm.ir._ffi_api.AttrsListFieldInfo(attrs)))
    return {key: _plain(getattr(attrs, key)) for key in keys}


class _Untyped(relay.ExprMutator):  # type: ignore[misc]
    """Drops the types of `let` variables, whose `Any` would spread to the parameters again."""

    def visit_let(self, let: Any) -> Any:
        self.memo_map[let.var] = relay.Var(let.var.name_hint)
        return super().visit_let(let)


def at_shapes(module: Any, shape_of: Callable[[Any], Sequence[Any]]) -> Any:
    """The module, with other shapes for those parameters of `main` that are tensors."""
    main, swaps = module["main"], {}
    for param in main.params:
        if isinstance(type_ := param.type_annotation, relay.TensorType):
            swaps[param] = relay.var(param.name_hint, shape=shape_of(param), dtype=type_.dtype)
    module = module.clone()
    params = [swaps.get(param, param) for param in main.params]
    module["main"] = relay.Function(params, relay.bind(_Untyped().visit(main.body), swaps))
    return module


@dataclass
class Memo:
    """What has been read of one module, for those that passes make of it. Each field of a node
    costs a call into TVM. A node stands here by its address, and is kept so that no other gets it.
    """

    # By an operator, its name; by attributes, their values.
    plain: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    # By the structural hash of a type.
    types: dict[int, tuple[Any, list[TensorType]]] = field(default_factory=dict)

    def read(self, node: Any, reading: Callable[[Any], Any]) -> Any:
        if (key := address(node)) not in self.plain:
            self.plain[key] = (node, reading(node))
        return self.plain[key][1]

    def tensor_types(self, type_: Any) -> list[TensorType]:
        known = self.types.get(key := _HASH(type_, False))
        if not (known and _EQUAL(known[0], type_, False, False)):
            known = self.types[key] = (type_, tensor_types(type_))
        return known[1]


class Reader:
    def __init__(self, module: Any, memo: Memo | None = None) -> None:
        self.module, self._memo = typed(module), memo or Memo()
        self.graph = Graph()
        self._depth = 0
        self._parts: dict[int, list[Any]] = {}

    def program(self, params: Mapping[str, Param]) -> Program:
        """Over those of `params` that `main` has the names of."""
        main, scope = self.module["main"], {}
        for var in items(main.params):
            name = scope[address(var)] = self.graph.adopt(params[var.name_hint])
            types = self._memo.tensor_types(var.checked_type)
            require([self.graph.types[name]] == types, "a parameter has another type")
        return self.graph.program(self.body(main.body, scope))

    def emit(self, op: str, *args: str, **attrs: Any) -> list[str]:
        usual = OPERATORS[op].attrs
        flags = {key: bool(value) for key, value in attrs.items() if type(usual[key]) is bool}
        return list(self.graph.call(op, args, attrs | flags))

    def parts(self, node: Any) -> list[Any]:
        if (key := address(node)) not in self._parts:
            self._parts[key] = _parts(node)
        return self._parts[key]

    def body(self, root: Any, scope: Scope) -> Value:
        """Evaluate with a stack of our own, since a model may be deeper than Python's."""
        stack = [root]
        while stack:
            if address(node := stack[-1]) in scope:
                stack.pop()
                continue
            parts = self.parts(node)
            if isinstance(node, relay.Let) and address(parts[0]) in scope:
                scope.setdefault(address(node.var), scope[address(parts[0])])
            if waiting := [part for part in parts if address(part) not in scope]:
                stack.append(waiting[0])
            else:
                scope[address(node)] = self.value(node, scope)
        return scope[address(root)]

    def value(self, node: Any, scope: Scope) -> Value:
        parts = [scope[address(part)] for part in self.parts(node)]
        if isinstance(node, relay.Call):
            if len(parts) == len(node.args):
                return self.operator(node, parts)
            function, outer = parts.pop()
            return self.inlined(function, outer, parts)
        if isinstance(node, relay.Constant):
            return self.graph.constant(node.data.numpy())
        if isinstance(node, relay.Tuple):
            return tuple(parts)
        if isinstance(node, relay.TupleGetItem):
            return parts[0][node.index]
        if isinstance(node, relay.Let):
            return parts[1]
        if isinstance(node, relay.If):
            arms = zip(*map(leaves, parts[1:]), strict=True)
            names = [self.emit("if", parts[0], *pair)[0] for pair in arms]
            return shaped(node.checked_type, iter(names))
        if isinstance(node, relay.Function):
            return [node, scope]
        require(isinstance(node, relay.GlobalVar), f"a {type(node).__name__} is not in the grammar")
        return [self.module[node], {}]

    def inlined(self, function: Any, outer: Scope, args: list[Value]) -> Value:
        require(isinstance(function, relay.Function), "a callee is no Relay function")
        require(self._depth < _MAX_CALL_DEPTH, "a function calls itself")
        self._depth += 1
        bound = zip(map(address, items(function.params)), args, strict=True)
        value = self.body(function.body, outer | dict(bound))
        self._depth -= 1
        return value

    def operator(self, node: Any, args: list[Value]) -> Value:
        name, operands = self._memo.read(node.op, lambda op: str(op.name)), list(leaves(args))
        if name in ("copy", "annotation.stop_fusion", "annotation.cast_hint"):
            return args[0]
        attrs = {} if (stated := node.attrs) is None else self._memo.read(stated, attributes_of)
        types, type_ = [self.graph.types[x] for x in operands], node.checked_type
        results = self._memo.tensor_types(type_)
        lookups = (self.graph.value_of, self.graph.source_of)
        try:
            names = read_call(Site(name, operands, types, attrs, results, self.emit, *lookups))
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise IllTyped(f"{name} has attributes that cannot be read: {error}") from None
        require(
            [self.graph.types[x] for x in names] == results, f"{name} has another type in Relay"
        )
        return shaped(type_, iter(names))


def _parts(node: Any) -> list[Any]:
    if isinstance(node, relay.Call):
        return [*items(node.args), *([] if isinstance(op := node.op, tvm.ir.Op) else [op])]
    if isinstance(node, relay.Tuple):
        return items(node.fields)
    if isinstance(node, relay.TupleGetItem):
        return [node.tuple_value]
    if isinstance(node, relay.Let):
        return [node.value, node.body]
    if isinstance(node, relay.If):
        return [node.cond, node.true_branch, node.false_branch]
    return []
