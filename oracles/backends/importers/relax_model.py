"""Reads a user's Relax function, with its structure, and with what the grammar lacks.

Each binding becomes calls of the grammar, or else an opaque call, or else is left out with a note.
"""

from __future__ import annotations

import importlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvm import relax

from generators.core import dtypes
from generators.core.tensors import Inputs, TensorType
from generators.graph import opaque
from generators.graph.operator import OPERATORS
from generators.graph.program import Region
from oracles.backends.common import modules, versions
from oracles.backends.common.reading import Unreadable, leaves, shaped
from oracles.backends.common.recipe import Namespace
from oracles.backends.common.source import use_of
from oracles.backends.common.stock import Stock
from oracles.backends.importers import kernels
from oracles.backends.importers.draft import Draft, Lost, described, fits
from oracles.backends.importers.interpreting import writes_its_results
from oracles.backends.importers.relax_callee import Callee, Pending, static_type
from oracles.backends.relax.attrs import kind, plain
from oracles.backends.relax.calls import spell
from oracles.backends.relax.reader import Reader, Scope, Value, _Shape
from oracles.config import Config
from oracles.model import BadModel, ModelFile
from oracles.outcome import Failed

_SUMMARISED = "A result's shape depends on data, so only its shape and its sum are compared."
# Whether the ONNX importer keeps the order of a model's inputs.
KEEPS_ORDER = True


def typed(module: Any) -> Any:
    return module


def from_onnx(model: Any, shapes: Mapping[str, Any]) -> Any:
    return importlib.import_module("tvm.relax.frontend.onnx").from_onnx(model, shapes)


def ready_to_build(module: Any) -> tuple[Any, str]:
    """And the executor that it needs. TVM asks for local functions to be lifted first."""
    graphs = (function for function in module.functions.values() if kind(function) == "Function")
    blocks = (block for function in graphs for block in getattr(function.body, "blocks", ()))
    local = any(kind(b.value) in ("Function", "If") for block in blocks for b in block.bindings)
    return relax.transform.LambdaLift()(module) if local else module, ""


def call(
    built: Namespace, params: Mapping[str, Any], inputs: Inputs, sizes: Mapping[str, int]
) -> Any:
    """`params` are by the user's names, as `inputs` are."""
    tensor = eval(versions.TENSOR, built)

    def argument(name: str, type_: Any) -> Any:
        if kind(type_).startswith("Tuple"):
            return tuple(argument(f"{name}.{at}", field) for at, field in enumerate(type_.fields))
        if kind(type_).startswith("Shape"):
            symbols = (dim for dim in type_.values if kind(dim).endswith("Var"))
            scope = {versions.address(dim): sizes[str(dim.name)] for dim in symbols}
            return versions.Shape([Reader(None).value(dim, scope) for dim in type_.values])
        return tensor(inputs[name], built["device"])

    return built["vm"]["main"](*(argument(n, versions.type_of(p)) for n, p in params.items()))


def _stated_dims(type_: Any) -> list[Any]:
    if kind(type_).startswith("Tuple"):
        return [dim for field in type_.fields for dim in _stated_dims(field)]
    shape = type_.shape if kind(type_).startswith("Tensor") else type_
    return list(getattr(shape, "values", None) or ())


def symbols(module: Any, names: Sequence[str], file: ModelFile) -> dict[str, int | None]:
    """Each symbolic dim, with its size if an input that was given has one."""
    found: dict[str, int | None] = {}
    for name, param in zip(names, module["main"].params, strict=True):
        shape = file.shapes.get(name, ())
        for dim, size in itertools.zip_longest(_stated_dims(versions.type_of(param)), shape):
            if kind(dim).endswith("Var") and found.get(str(dim.name)) is None:
                found[str(dim.name)] = size
    return found


def ranges(module: Any) -> dict[str, range]:
    """The sizes that symbolic dims are declared to have. TVM plans memory by them."""
    attrs = module["main"].attrs or {}
    least, most = (
        {str(name): int(size) for name, size in attrs.get(f"tir_var_{end}_bound", {}).items()}
        for end in ("lower", "upper")
    )
    return {
        name: range(least.get(name, 0), most.get(name, sys.maxsize - 1) + 1)
        for name in least | most
    }


def read(module: Any, names: Sequence[str], file: ModelFile, sizes: Mapping[str, int]) -> Draft:
    reader, main = _ModelReader(module), module["main"]
    types = [versions.type_of(param) for param in main.params]
    dims = (dim for type_ in types for dim in _stated_dims(type_))
    scope = {
        versions.address(dim): sizes[str(dim.name)] for dim in dims if kind(dim).endswith("Var")
    }
    inputs = plain(main.attrs.get("num_input")) if main.attrs else None
    args: list[Value] = []
    for at, (name, type_) in enumerate(zip(names, types, strict=True)):
        stated = static_type(reader, type_, scope)
        if not stated and kind(type_).startswith("Tensor") and name in file.shapes:
            stated = TensorType(file.shapes[name], versions.dtype_of(type_))
        if kind(type_).startswith("Shape") and type_.values is not None:
            args.append(_Shape(tuple(reader.value(dim, scope) for dim in type_.values)))
        elif stated and all(tensor.dtype in versions.DTYPES for tensor in leaves(stated)):
            args.append(reader.draft.parameter(name, stated, inputs is not None and at >= inputs))
        else:
            tensor = (
                kind(type_).startswith("Tensor") and versions.dtype_of(type_) in versions.DTYPES
            )
            advice = (
                "give it with --inputs"
                if tensor
                else f"the dtypes are {', '.join(versions.DTYPES)}"
            )
            raise BadModel(f"no input can be drawn for {name}, of type {type_}; {advice}")
    scope |= dict(zip(map(versions.address, main.params), args, strict=True))
    reader.draft.finish(reader.settled(reader.value(main.body, scope)))
    return reader.draft


class _ModelReader(Reader):
    most_calls = 100_000

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.draft = Draft(self.graph)
        self._numbers = itertools.count(1)
        self._in_function = False
        self._in_dataflow = False
        self._is_mistyped = False
        self._blocks = itertools.count()

    def _function(self, function: Any, outer: Scope) -> Callable[..., Value]:
        apply = super()._function(function, outer)
        captures = outer and relax.analysis.free_vars(function)
        place = "closure" if captures else "local" if outer else "private"

        def in_region(*args: Value) -> Value:
            start, was_inside, in_dataflow = self.draft.mark(), self._in_function, self._in_dataflow
            self._in_function = True
            try:
                result = apply(*args)
            finally:
                self._in_function, self._in_dataflow = was_inside, in_dataflow
            # An even number has the function called from a dataflow block.
            self.draft.place(start, Region(place, 2 * next(self._numbers) + (not in_dataflow)))
            return result

        return in_region

    def _match(self, types: Sequence[Any], values: Sequence[Value], scope: Scope) -> None:
        for type_, value in zip(types, values, strict=True):
            if not any(isinstance(leaf, Pending | Lost) for leaf in leaves(value)):
                super()._match([type_], [value], scope)

    def _sequence(self, node: Any, scope: Scope) -> Value:
        values = [binding.value for block in node.blocks for binding in block.bindings]
        unpacked = {
            versions.address(value.tuple_value) for value in values if kind(value) == "TupleGetItem"
        }
        for block in node.blocks:
            dataflow = kind(block) == "DataflowBlock"
            region = Region("dataflow", next(self._blocks)) if dataflow else Region("plain")
            for binding in block.bindings:
                start, self._in_dataflow = self.draft.mark(), dataflow
                scope[versions.address(binding.var)] = self._binding(binding, scope, unpacked)
                for added in self.graph.calls[start:]:
                    self.draft.labels.setdefault(added.results[0], versions.name_of(binding.var))
                if not self._in_function:
                    self.draft.place(start, region)
        return self.value(node.body, scope)

    def _binding(self, binding: Any, scope: Scope, unpacked: set[int]) -> Value:
        start = self.draft.mark()
        try:
            return self._in_grammar(binding, scope, versions.address(binding.var) in unpacked)
        except Exception:
            self.draft.undo(start)
        try:
            value = self._opaque(Pending(binding, scope))
            self._match([versions.type_of(binding.var)], [value], scope)
            return value
        except Exception as error:
            self.draft.undo(start)
            value, stated = binding.value, static_type(self, versions.type_of(binding.var), scope)
            op = value.op.name if kind(value) == "Call" and kind(value.op) == "Op" else "a binding"
            return self.draft.leave_out(str(op).removeprefix("relax."), described(error), stated)

    def _in_grammar(self, binding: Any, scope: Scope, unpacked: bool) -> Value:
        node, count = binding.value, len(self.graph.calls)
        operands = node.args if kind(node) == "Call" else [getattr(node, "tuple_value", node)]
        for operand in operands if kind(node) != "Tuple" else ():
            for part in operand.fields if kind(operand) == "Tuple" else [operand]:
                known = scope.get(versions.address(part))
                if any(isinstance(leaf, Pending | Lost) for leaf in leaves(known)):
                    raise Unreadable("an operand has no static type")
        value = self.value(node, scope)
        if kind(binding) == "MatchCast":
            value = self._cast(versions.type_of(binding), value, scope)
        elif kind(node) == "Tuple" and unpacked and all(isinstance(x, str) for x in value):
            value = self.graph.call("tuple", value, {})
        try:
            self._match([versions.type_of(binding.var)], [value], scope)
        except Unreadable:
            # As an opaque call, TVM would be its own witness. What follows has the wrong type too.
            self._is_mistyped = self._is_mistyped or self._is_inferred_wrongly(value)
            if not self._is_mistyped:
                raise
        for call in self.graph.calls[count:]:
            if not all(fits(self.graph.types[name]) for name in call.args):
                raise Unreadable("an operand is too large")
            if not OPERATORS[call.op].construct and not opaque.is_opaque(call.op):
                spell(call.op, use_of(call, call.args, self.graph.types))
        return value

    def _is_inferred_wrongly(self, value: Value) -> bool:
        """Whether TVM differs on the call as we spell it too, so that it is no misreading."""
        program = self.graph.program(value)
        try:
            modules.check_inference(program, Stock(program, "relax", {}).result_types(Config()))
        except Failed as failed:
            return failed.failure.kind == "invalid-ir"
        return False

    def _opaque(self, pending: Pending, summarised: bool = False) -> Value:
        callee = Callee(self)
        module, stated = callee.module(pending, summarised)
        if stated is None:
            return pending
        takes = [self.graph.types[name] for name in callee.operands]
        gives, text = list(leaves(stated)), "".join(module.script())
        op = opaque.PREFIX + "+".join(dict.fromkeys(callee.operators))[:200]
        integers = any(tensor.dtype in dtypes.INTEGERS for tensor in takes)
        if callee.kernels:
            risky = kernels.steers_by_data(text, integers)
        else:
            # TVM's own operators keep within bounds whatever floats they are given.
            risky = integers and (len(callee.operators) > 1 or _lowering_steers(module))
        attrs = opaque.attributes("relax", text, takes, gives, risky)
        names = self.draft.opaque(op, list(callee.operands), attrs)
        # What TVM printed must also be something that it parses, and that may be stored.
        Stock(opaque.alone(op, attrs), "relax", {}).module()
        for name, kernel in callee.kernels.items():
            self.draft.scheduled |= kernels.is_scheduled(text)
            plain_call = (
                len(kernel.params) == len(takes) + len(gives) and len(callee.operators) == 1
            )
            doubted = (
                plain_call and not risky and kernels.depends_on_old_results(kernel, takes, gives)
            )
            # It may be TVM's build that loses a store.
            if doubted and not writes_its_results(attrs, takes):
                raise Unreadable(f"{name} reads its result before writing it, or leaves some out")
        return shaped(stated, iter(names))

    def settled(self, result: Value) -> Value:
        """The function's result, without the parts that are no tensors of static shape."""
        if isinstance(result, tuple):
            return tuple(map(self.settled, result))
        if isinstance(result, str):
            return result
        self.draft.whole, start = False, self.draft.mark()
        try:
            if isinstance(result, Pending):
                summary = self._opaque(result, summarised=True)
                self.draft.notes.append(_SUMMARISED)
                self.draft.place(start, Region("plain"))
                return summary
        except Exception as error:
            self.draft.undo(start)
            self.draft.leave_out("a result whose shape depends on data", described(error), None)
        if not isinstance(result, Pending | Lost):
            self.draft.leave_out("a result", "it is no tensor", None)
        return ()


def _lowering_steers(module: Any) -> bool:
    try:
        lowered = relax.transform.LegalizeOps()(module)
    except Exception:
        return True
    return len(lowered.functions) == 1 or kernels.steers_by_data(lowered.script(), True)
