"""A user's ONNX model, with onnxruntime as its witness."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from generators.core import dtypes
from generators.core.tensors import Array, Inputs, TensorType, type_of
from generators.model.program import Model
from oracles.backends.checking import onnx_branches, onnx_nodes
from oracles.backends.common import versions
from oracles.backends.common.errors import message_of
from oracles.backends.importers.network import LARGEST_SETTING, Disturb, Network, size_choices
from oracles.backends.witnesses.onnx_runtimes import OPTIONS
from oracles.model import BadModel, ModelFile, Node, Part, Signature

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)
# Their results depend on no element of their operands.
_OF_SHAPES = ("Shape", "Size")
_SHOWN = 80


def load(file: ModelFile) -> Network:
    try:
        model = _given(file)
        weights = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer if _is_big(t)}
        network = _Onnx(_skeleton(model, weights), weights, file)
        lenient = _copy(network.skeleton)
        # The checker wants a shape for each, and neither runtime does.
        for value in (*lenient.graph.input, *lenient.graph.output):
            if value.type.WhichOneof("value") in (None, "tensor_type"):
                value.type.tensor_type.shape.SetInParent()
                value.type.tensor_type.elem_type = value.type.tensor_type.elem_type or _FLOATS[0]
        onnx.checker.check_model(lenient)
    except Exception as error:
        raise BadModel(f"not a valid ONNX model: {message_of(error)}") from None
    return network


def _given(file: ModelFile) -> Any:
    if file.text:
        return importlib.import_module("onnx.parser").parse_model(file.text)
    return onnx.load(Path(file.path), format="protobuf")


def _is_big(tensor: Any) -> bool:
    size = np.prod(tensor.dims)
    return bool(size > (LARGEST_SETTING if tensor.data_type in _FLOATS else 1 << 16)) and (
        helper.tensor_dtype_to_np_dtype(tensor.data_type).name in dtypes.STANDARD
    )


def _copy(model: Any) -> Any:
    """Through its bytes, which also frees the room of what was deleted from it."""
    return onnx.ModelProto.FromString(model.SerializeToString())


def _declared(name: str, array: Array, dims: Sequence[Any] | None = None) -> Any:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, array.shape if dims is None else dims)


def _skeleton(model: Any, weights: Inputs) -> Any:
    """With the weights as inputs. One session then serves for any values of them, of any size."""
    graph = model.graph
    for listed in (graph.initializer, graph.input):
        for at in reversed(range(len(listed))):
            if listed[at].name in weights:
                del listed[at]
    graph.input.extend(_declared(name, array) for name, array in weights.items())
    return _copy(model)


def _operands(node: Any) -> Iterator[str]:
    """With every name that its subgraphs use."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (name for inner in graph.node for name in _operands(inner))
            yield from (value.name for value in graph.output)


def _dims(value: Any) -> list[int | str] | None:
    """Dims with no name, such as -1, are one size on each axis, as a batch's are."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or f"any{at}"
        for at, d in enumerate(value.type.tensor_type.shape.dim)
    ]


def _shown(attribute: Any) -> str:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        value = _shown_array(numpy_helper.to_array(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if isinstance(value, float):
        text = str(np.float32(value))
    return f"{attribute.name}={'a graph' if attribute.HasField('g') else text[:_SHOWN]}"


def _shown_array(array: Array) -> str:
    if array.size > LARGEST_SETTING:
        return str(type_of(array))
    text = str(array.astype(str).tolist()).replace("'", "")
    return f"{array.dtype}({text})"


def _grown(array: Array, dims: Sequence[int | str]) -> Array:
    return np.tile(array, [1 + isinstance(dim, str) for dim in dims]) if dims else array


def _leaves(value: Any) -> list[Array]:
    """An empty optional has none."""
    if isinstance(value, list):
        return [x for each in value for x in _leaves(each)]
    return [] if value is None else [value]


@dataclass
class _Trace:
    inputs: Inputs
    values: dict[str, Any]
    # What depends on the elements of no input. An importer works it out for itself.
    known: set[str]
    # Those of them that depend on a symbolic dim.
    symbolic: set[str] = field(default_factory=set)
    dims: dict[str, list[int | str]] = field(default_factory=dict)
    unbranched: Network | None = None


class _Onnx(Network):
    witness = "onnxruntime"

    def __init__(self, skeleton: Any, weights: Inputs, file: ModelFile | None = None) -> None:
        self.skeleton, self.weights, self.file = skeleton, weights, file
        self.graph = skeleton.graph
        stored = {*weights, *(tensor.name for tensor in self.graph.initializer)}
        self.inputs = [value for value in self.graph.input if value.name not in stored]
        self._traced: _Trace | None = None

    def signature(self, file: ModelFile) -> Signature:
        kinds = {}
        for value in self.inputs:
            code = value.type.tensor_type.elem_type
            kinds[value.name] = helper.tensor_dtype_to_np_dtype(code).name if code else ""
            if kinds[value.name] not in dtypes.STANDARD:
                known = ", ".join(dtypes.STANDARD)
                raise BadModel(f"the input {value.name} is no tensor of {known}")
        choices = size_choices({x.name: _dims(x) for x in self.inputs}, file, {})
        return Signature(
            tuple({n: TensorType(shape, kinds[n]) for n, shape in c.items()} for c in choices),
            {},
            tuple(value.name for value in self.graph.output),
            len(self.graph.node),
            any(isinstance(d, str) for x in self.inputs for d in _dims(x) or [""]),
            branches=any(node.op_type == "If" for node in self.graph.node),
        )

    def _started(self, model: Any) -> Any:
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), OPTIONS, ["CPUExecutionProvider"]
            )
        except Exception as error:
            # It lacks some operators, dtypes and versions. Any other complaint is of the model.
            if not re.search(r"NOT_IMPLEMENTED|Unsupported model IR|official released", str(error)):
                raise
        self.witness = "ONNX's reference evaluator"
        return importlib.import_module("onnx.reference").ReferenceEvaluator(model)

    @cached_property
    def _session(self) -> Any:
        return self._started(self.skeleton)

    def outputs(self, inputs: Inputs, disturb: Disturb | None = None) -> list[Array]:
        feeds = {**inputs, **self.weights}
        if disturb:
            feeds = {name: disturb(array) for name, array in feeds.items()}
        arrays = [np.asarray(x) for x in _leaves(self._session.run(None, feeds))]
        if any(array.dtype.kind in "OU" for array in arrays):
            raise BadModel("an output holds strings or maps, and no numbers")
        return arrays

    def _proto(self) -> Any:
        if self.file:
            return _given(self.file)
        model = _copy(self.skeleton)
        del model.graph.input[len(model.graph.input) - len(self.weights) :]
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self.weights.items()
        )
        return model

    def imported(self, ir: str, fixed: Mapping[str, TensorType] | None) -> tuple[Any, list[str]]:
        shapes = {name: list(type_.shape) for name, type_ in (fixed or {}).items()}
        model = self._proto()
        for value in model.graph.input:
            for at, dim in enumerate(value.type.tensor_type.shape.dim):
                # The specification has no negative dims. Runtimes read one as unknown.
                if dim.dim_value < 0:
                    dim.dim_param = f"any{at}"
        reader = importlib.import_module(f"oracles.backends.importers.{ir}_model")
        params = (module := reader.from_onnx(model, shapes))["main"].params
        if reader.KEEPS_ORDER and len(params) == len(self.inputs):
            return module, [value.name for value in self.inputs]
        return module, list(map(versions.name_of, params))

    def _trace(self, inputs: Inputs) -> _Trace:
        old = self._traced
        if old and all(np.array_equal(x, old.inputs[name], True) for name, x in inputs.items()):
            return old
        model = _copy(self.skeleton)
        results = [name for node in self.graph.node for name in node.output if name]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        session = self._started(model)

        def run(feeds: Inputs) -> dict[str, Any]:
            found = session.run(results, {**feeds, **self.weights})
            return {**feeds, **dict(zip(results, found, strict=True))}

        values = {t.name: numpy_helper.to_array(t) for t in self.graph.initializer}
        known = {*values, *self.weights}
        values |= {**self.weights, **run(inputs)}
        for node in self.graph.node:
            if node.op_type in _OF_SHAPES or known.issuperset(values.keys() & _operands(node)):
                known.update(node.output)
        self._traced = trace = _Trace(inputs, values, known)
        # What changes when every symbolic dim grows is what the importer holds as symbolic.
        grown = {x.name: _grown(inputs[x.name], _dims(x) or ()) for x in self.inputs}
        with suppress(Exception):
            dynamic = any(x.shape != inputs[name].shape for name, x in grown.items())
            for name, other in run(grown).items() if dynamic else ():
                if isinstance(value := values[name], np.ndarray) and value.ndim == other.ndim:
                    pairs = zip(value.shape, other.shape, strict=True)
                    trace.dims[name] = [a if a == b else f"n{a}_{b}" for a, b in pairs]
                    if name in known and not np.array_equal(value, other):
                        trace.symbolic.add(name)
        return trace

    def unbranched(self, inputs: Inputs) -> Network:
        if not (trace := self._trace(inputs)).unbranched:
            flat = _copy(self.skeleton)
            has_changed = onnx_branches.inline_taken(flat.graph, trace.values)
            trace.unbranched = _Onnx(flat, self.weights).unbranched(inputs) if has_changed else self
        return trace.unbranched

    @cached_property
    def _makers(self) -> dict[str, int]:
        return {x: at for at, node in enumerate(self.graph.node) for x in node.output if x}

    @cached_property
    def _users(self) -> dict[str, set[int]]:
        """The model's caller is the user -1."""
        users = {value.name: {-1} for value in self.graph.output}
        for at, node in enumerate(self.graph.node):
            for name in _operands(node):
                users.setdefault(name, set()).add(at)
        return users

    def nodes(self, inputs: Inputs) -> list[Node]:
        trace, found = self._trace(inputs), []

        def described(name: str) -> str:
            if not isinstance(value := trace.values.get(name), np.ndarray):
                return "no tensor" if name else "none"
            return _shown_array(value) if name in trace.known else str(type_of(value))

        for node in self.graph.node:
            attributes = ", ".join(map(_shown, node.attribute))
            operands = ", ".join(map(described, node.input))
            sources = tuple(self._makers[x] for x in _operands(node) if x in self._makers)
            dims = [trace.dims.get(x) for x in node.input]
            forms = dims, [(x in trace.known) for x in node.input], list(map(bool, node.output))
            kind = f"{node.op_type} {attributes} {operands} {forms}"
            if node.op_type == "Constant":
                kind = f"{node.attribute[0].name} {type_of(trace.values[node.output[0]])}"
            elif any(attribute.HasField("g") for attribute in node.attribute):
                kind = node.output[0]
            name = node.name or next(filter(None, node.output))
            folded = trace.known.issuperset(node.output)
            found.append(Node(name, node.op_type, attributes, operands, sources, kind, folded))
        return found

    def cut(self, inputs: Inputs, part: Part) -> tuple[Network, Inputs]:
        trace, kept, waiting = self._trace(inputs), set(), list(part)
        values = trace.values
        # A sequence cannot be fed, nor can a symbolic shape. The nodes that give them come along.
        while waiting:
            kept.add(at := waiting.pop())
            others = (x for x in _operands(self.graph.node[at]) if x in self._makers)
            lost = (
                x for x in others if x in trace.symbolic or not isinstance(values[x], np.ndarray)
            )
            waiting += {self._makers[name] for name in lost} - kept
        nodes = [self.graph.node[at] for at in sorted(kept)]
        results = dict.fromkeys(name for node in nodes for name in node.output if name)
        taken = dict.fromkeys(x for n in nodes for x in _operands(n) if x in values)
        tensors = [name for name in results if isinstance(values[name], np.ndarray)]
        asked = {name for at in part for name in self.graph.node[at].output}
        wanted = [x for x in tensors if x in asked and self._users.get(x, set()) - kept]
        # Shapes on the way are checked by the nodes that use them.
        last = self.graph.node[part[-1]].output
        if not (outputs := [name for name in wanted if name not in trace.known or name in last]):
            raise BadModel("it gives no tensor that is used")
        fed = {x: values[x] for x in taken if x not in results and x not in trace.known}
        held = {x: values[x] for x in taken if x not in results and x in trace.known}
        own = {value.name: _dims(value) for value in self.inputs} | trace.dims
        graph = helper.make_graph(
            nodes,
            "part",
            [_declared(name, array, own.get(name)) for name, array in fed.items()],
            [_declared(name, values[name], [None] * values[name].ndim) for name in outputs],
        )
        weights = {}
        for name, array in held.items():
            if array.dtype.kind == "f" and array.size > LARGEST_SETTING:
                weights[name] = array
            else:
                graph.initializer.append(numpy_helper.from_array(array, name))
        model = helper.make_model(
            graph,
            opset_imports=self.skeleton.opset_import,
            functions=self.skeleton.functions,
            # Before 4, an initializer must be listed as an input.
            ir_version=max(self.skeleton.ir_version, 4),
        )
        network = _Onnx(_skeleton(model, weights), weights)
        network.makers = tuple(self._makers[name] for name in outputs)
        return network, fed

    def as_model(self, inputs: Inputs) -> tuple[Model, Inputs, list[str]]:
        dims = {value.name: _dims(value) or () for value in self.inputs}
        axes = {n: tuple(i for i, d in enumerate(x) if isinstance(d, str)) for n, x in dims.items()}
        model = onnx_nodes.as_model(self.skeleton, self._trace(inputs).values, axes)
        return model, {f"x{at}": inputs[name] for at, name in enumerate(dims)}, []
