"""Reads a user's Relay function, with its structure, and with what the grammar lacks."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tvm
from tvm import relay

from generators.core import dtypes
from generators.core.tensors import IllTyped, Inputs, TensorType
from generators.graph import opaque
from generators.graph.operator import OPERATORS
from generators.graph.program import Region
from oracles.backends.common import versions
from oracles.backends.common.reading import Unreadable, leaves, shaped
from oracles.backends.common.recipe import Namespace
from oracles.backends.common.source import use_of
from oracles.backends.common.stock import Stock
from oracles.backends.importers.draft import Draft, Lost, described, fits
from oracles.backends.relay.reader import (
    Reader,
    Scope,
    Value,
    at_shapes,
    attributes_of,
    tensor_types,
)
from oracles.model import BadModel, ModelFile

# Whether the ONNX importer keeps the order of a model's inputs.
KEEPS_ORDER = False
# What the graph executor lacks: unknown dims, control flow, functions, and tuples within tuples.
_BEYOND_GRAPHS = re.compile(r"[?@]|\b(if|fn|match) \(|\blet |\bdyn\.|(: |, |\()\(Tensor")
typed = relay.transform.InferType()


def from_onnx(model: Any, shapes: Mapping[str, Any]) -> Any:
    return relay.frontend.from_onnx(model, shapes)[0]


def ready_to_build(module: Any) -> tuple[Any, str]:
    """And the executor that it needs. Those take their inputs by name, so these get ours."""
    main = module["main"]
    swaps = {p: relay.Var(f"x{at}", p.type_annotation) for at, p in enumerate(main.params)}
    module["main"] = relay.Function(list(swaps.values()), relay.bind(main.body, swaps))
    text = (module := typed(module)).astext(show_meta_data=False).partition("def @")[2]
    return module, "vm" if _BEYOND_GRAPHS.search(re.sub(r"ty=fn \(|span=\S+", "", text)) else ""


def call(built: Namespace, params: Mapping[str, Any], inputs: Inputs, _sizes: object) -> Any:
    """`params` are by the user's names, as `inputs` are."""

    def argument(name: str, type_: Any) -> Any:
        if not hasattr(type_, "fields"):
            return inputs[name]
        return tuple(argument(f"{name}.{at}", field) for at, field in enumerate(type_.fields))

    named = {p.name_hint: argument(name, p.checked_type) for name, p in params.items()}
    if "vm" in built:
        return built["vm"].run(**named)
    built["executor"].run(**named)
    return list(map(built["executor"].get_output, range(built["executor"].get_num_outputs())))


def _symbol(axis: int) -> str:
    """`Any` has no name. Those on one axis are taken to be one size, as a batch's are."""
    return f"any{axis}"


def symbols(module: Any, names: Sequence[str], file: ModelFile) -> dict[str, int | None]:
    found: dict[str, int | None] = {}
    for name, param in zip(names, module["main"].params, strict=True):
        dims = getattr(param.type_annotation, "shape", ())
        for axis, (dim, size) in enumerate(itertools.zip_longest(dims, file.shapes.get(name, ()))):
            if isinstance(dim, tvm.tir.Any) and found.get(_symbol(axis)) is None:
                found[_symbol(axis)] = size
    return found


def ranges(_module: Any) -> dict[str, range]:
    return {}


def _types(type_: Any) -> Any:
    """A tensor's type or tuples of them, or None if one is not static."""
    try:
        return shaped(type_, iter(tensor_types(type_)))
    except IllTyped:
        return None


def _at_sizes(module: Any, sizes: Mapping[str, int]) -> Any:
    def shape_of(param: Any) -> list[Any]:
        dims = enumerate(param.type_annotation.shape)
        return [sizes[_symbol(i)] if isinstance(d, tvm.tir.Any) else d for i, d in dims]

    return at_shapes(module, shape_of)


def read(module: Any, names: Sequence[str], _file: ModelFile, sizes: Mapping[str, int]) -> Draft:
    reader = _ModelReader(_at_sizes(module, sizes) if sizes else module)
    main, scope = reader.module["main"], {}
    for name, param in zip(names, main.params, strict=True):
        if not (types := _types(param.checked_type)):
            raise BadModel(f"no input can be drawn for {name}, of type {param.checked_type}")
        scope[versions.address(param)] = reader.draft.parameter(name, types)
    reader.draft.finish(reader.body(main.body, scope))
    return reader.draft


class _ModelReader(Reader):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.draft = Draft(self.graph)
        self._numbers = itertools.count(1)
        self._let_bound: set[Any] = set()
        relay.analysis.post_order_visit(self.module["main"], self._note_let)

    def _note_let(self, node: Any) -> None:
        if isinstance(node, relay.Let):
            self._let_bound.add(node.value)

    def inlined(self, function: Any, outer: Scope, args: list[Value]) -> Value:
        start, value = self.draft.mark(), super().inlined(function, outer, args)
        captures = outer and relay.analysis.free_vars(function)
        place = "closure" if captures else "local" if outer else "private"
        self.draft.place(start, Region(place, 2 * next(self._numbers)))
        return value

    def value(self, node: Any, scope: Scope) -> Value:
        start = self.draft.mark()
        try:
            value = super().value(node, scope)
        except Exception as error:
            self.draft.undo(start)
            if self._depth:
                raise
            op = getattr(node, "op", None)
            what = str(op.name) if isinstance(op, tvm.ir.Op) else type(node).__name__
            types = None if isinstance(node, relay.Var) else _types(node.checked_type)
            return self.draft.leave_out(what, described(error), types)
        if node in self._let_bound and not self._depth:
            self.draft.place(start, Region("plain"))
        return value

    def operator(self, node: Any, args: list[Value]) -> Value:
        if any(isinstance(leaf, Lost) for leaf in leaves(args)):
            raise Unreadable("it takes a value that was left out")
        start, types = self.draft.mark(), self.graph.types
        try:
            value = super().operator(node, args)
        except (IllTyped, Unreadable):
            value = None
        for call in self.graph.calls[start:]:
            spelling = OPERATORS[call.op].relay
            written = isinstance(spelling, str) or (
                spelling and spelling(use_of(call, call.args, types))
            )
            value = value if written and all(fits(types[arg]) for arg in call.args) else None
        if value is None:
            self.draft.undo(start)
            return self._opaque(node, args)
        return value

    def _opaque(self, node: Any, args: list[Value]) -> Value:
        if not (gives := _types(node.checked_type)):
            raise Unreadable("its result has no static shape, or a dtype outside the grammar")
        operands: list[str] = []
        params: list[Any] = []

        def variable(value: Value) -> Any:
            if isinstance(value, tuple):
                return relay.Tuple([variable(field) for field in value])
            tensor = self.graph.types[value]
            params.append(relay.var(f"p{len(params)}", shape=tensor.shape, dtype=tensor.dtype))
            operands.append(value)
            return params[-1]

        call = relay.Call(node.op, [variable(arg) for arg in args], node.attrs)
        text = re.sub(r"\s*/\*.*?\*/", "", "".join(str(relay.Function(params, call))))
        # The printer keeps six digits.
        for key, value in (attributes_of(node.attrs) if node.attrs else {}).items():
            if isinstance(value, float) and math.isfinite(value):
                text = re.sub(rf"\b{key}=[^,)]+", f"{key}={value!r}f64", text)
        takes: list[TensorType] = [self.graph.types[name] for name in operands]
        risky = any(tensor.dtype in dtypes.INTEGERS for tensor in takes)
        op = f"{opaque.PREFIX}{node.op.name}"
        attrs = opaque.attributes("relay", text, takes, list(leaves(gives)), risky)
        names = self.draft.opaque(op, operands, attrs)
        Stock(opaque.alone(op, attrs), "relay", {}).module()
        return shaped(gives, iter(names))
