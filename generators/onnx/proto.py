"""A model as a `ModelProto`, and as the Python that builds it.

Both come of one tree of calls to `onnx.helper`, so they cannot differ. An attribute that is a
tensor of one element is held as (dtype, number), and one that is a type as (dtype, shape).
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from generators.core.source import array_source, indented, literal
from generators.core.tensors import Array, IllTyped, Shape, TensorType, array_of, require
from generators.model.edits import renamed
from generators.model.program import INPUT, Leaf, Model, Node
from generators.onnx import forms, spelling
from generators.onnx.schemas import CODES, MICROSOFT, TYPE_NAMES, is_contributed

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

IMPORTS = ("import numpy as np", "from onnx import TensorProto, helper, numpy_helper")
# It allows every opset, and every runtime that we support reads it.
_IR_VERSION = 10
_WIDTH = 100
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "stash_type", "softmax_precision", "precision")
# The keywords of `make_node` that are no attributes.
_RESERVED = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload")


@dataclass(frozen=True)
class _Call:
    # Of `onnx.helper`, or "from_array".
    function: str
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)


class _DataType(int):
    """A number that is printed as a member of `TensorProto`."""


def _data_type(dtype: Any) -> _DataType:
    require(isinstance(dtype, str) and dtype in CODES, "not a dtype of ONNX")
    return _DataType(CODES[dtype])


def _tensor(array: Array, *name: str) -> _Call:
    return _Call("from_array", (array, *name))


def _constant(leaf: Leaf, array: Array) -> _Call:
    held: Any
    if leaf.form == forms.SPARSE:
        places = np.flatnonzero(array).astype("int64")
        parts = _tensor(array.ravel()[places], leaf.name), _tensor(places), list(array.shape)
        held = _Call("make_sparse_tensor", parts)
    elif leaf.form in forms.PLAIN:
        fits = forms.PLAIN[leaf.form] == (array.dtype.name, array.ndim) and array.size
        require(fits, f"{leaf.form} cannot hold {leaf.name}")
        held = array.tolist()
    else:
        require(leaf.form == forms.VALUE, "not a form of leaf")
        held = _tensor(array)
    return _Call("make_node", ("Constant", [], [leaf.name]), {leaf.form: held})


def _attribute(op: str, name: str, value: Any) -> Any:
    if (op, name) in (("ConstantOfShape", "value"), ("Optional", "type")):
        require(isinstance(value, tuple) and len(value) == 2, f"{name} is not a pair")
        code = _data_type(value[0])
        if name == "type":
            return _Call("make_tensor_type_proto", (code, list(value[1])))
        return _tensor(array_of([value[1]], value[0]))
    if name in _TYPE_ATTRIBUTES and type(value) is int and value in TYPE_NAMES:
        return _DataType(value)
    return list(value) if isinstance(value, tuple) else value


def _node(node: Node, version: int, dynamic: bool) -> _Call:
    keywords = {name: _attribute(node.op, name, value) for name, value in node.attrs.items()}
    keywords |= {name: _graph(body, name, version, dynamic) for name, body in node.bodies.items()}
    for name in keywords:
        plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name)
        require(plain and name not in _RESERVED, "not the name of an attribute")
    if is_contributed(node.op, version):
        keywords["domain"] = MICROSOFT
    return _Call("make_node", (node.op, list(node.args), list(node.results)), keywords)


def _declared(name: str, type_: TensorType, dims: list[Any] | None) -> _Call:
    return _Call("make_tensor_value_info", (name, _data_type(type_.dtype), dims))


def _shapes_in_branches(model: Model, result: str) -> list[Shape]:
    """What is declared of an `If`'s result must fit both. ONNX's checker does not see to that."""
    shapes = []
    for node in (x for x in model.nodes if x.op == "If" and result in x.results):
        for body in node.bodies.values():
            for name in body.outputs[node.results.index(result) :][:1]:
                shapes += [body.types[name].shape] if name in body.types else []
                shapes += _shapes_in_branches(body, name)
    return shapes


def _common_dims(shapes: list[Shape], dynamic: bool) -> list[int | None] | None:
    if len(set(map(len, shapes))) > 1:
        return None
    return [None if dynamic or len(set(x)) > 1 else x[0] for x in zip(*shapes, strict=True)]


def _graph(
    model: Model, name: str, version: int, dynamic: bool, spellings: Collection[str] = ()
) -> _Call:
    nodes, inputs, initializers = [], [], []
    for leaf in model.leaves:
        if leaf.form in (INPUT, forms.LISTED_INITIALIZER):
            dims = spelling.dims(model, leaf, spellings)
            inputs.append(_declared(leaf.name, model.types[leaf.name], dims))
        if leaf.form == INPUT:
            continue
        if leaf.value is None:
            raise IllTyped(f"{leaf.name} has no value")
        if leaf.form in (forms.INITIALIZER, forms.LISTED_INITIALIZER):
            initializers.append(_tensor(leaf.value, leaf.name))
        else:
            nodes.append(_constant(leaf, leaf.value))
    nodes += [_node(node, version, dynamic) for node in model.nodes]
    outputs = []
    for output in model.outputs:
        require(output in model.types, "an output has no type")
        type_ = model.types[output]
        shapes = [type_.shape, *_shapes_in_branches(model, output)]
        outputs.append(_declared(output, type_, _common_dims(shapes, dynamic)))
    keywords = {"initializer": initializers} if initializers else {}
    return _Call("make_graph", (nodes, name, inputs, outputs), keywords)


def _has_contributed(model: Model, version: int) -> bool:
    return any(
        is_contributed(node.op, version)
        or any(_has_contributed(body, version) for body in node.bodies.values())
        for node in model.nodes
    )


def _model(model: Model, spellings: Collection[str]) -> _Call:
    if names := spelling.tensor_names(model, spellings):
        model = renamed(model, names)
    opsets = [("", model.version), *[(MICROSOFT, 1)] * _has_contributed(model, model.version)]
    dynamic = any(leaf.dynamic for leaf in model.leaves)
    graph = _graph(model, "main", model.version, dynamic, spellings)
    imports = [_Call("make_opsetid", opset) for opset in opsets]
    return _Call("make_model", (graph,), {"opset_imports": imports, "ir_version": _IR_VERSION})


def _built(tree: Any) -> Any:
    from onnx import helper, numpy_helper

    def build(part: Any) -> Any:
        if isinstance(part, _Call):
            module = numpy_helper if part.function == "from_array" else helper
            keywords = {name: build(value) for name, value in part.keywords.items()}
            return getattr(module, part.function)(*map(build, part.args), **keywords)
        if isinstance(part, list):
            return [build(item) for item in part]
        return int(part) if isinstance(part, _DataType) else part

    try:
        return build(tree)
    except (TypeError, ValueError, OverflowError) as error:
        raise IllTyped(f"ONNX cannot hold the model: {error}") from error


def to_proto(model: Model, spellings: Collection[str] = ()) -> ModelProto:
    proto: ModelProto = _built(_model(model, spellings))
    return proto


def node_proto(node: Node, version: int) -> NodeProto:
    proto: NodeProto = _built(_node(node, version, dynamic=False))
    return proto


@dataclass(frozen=True)
class _Variable:
    name: str


def _printed(part: Any, room: int, before: int = 0) -> str:
    """Within `room` columns, of which the first line has `before` less."""
    if isinstance(part, _Call):
        module = "numpy_helper" if part.function == "from_array" else "helper"
        opening, closing = f"{module}.{part.function}(", ")"
        items = [_printed(arg, room - 4) for arg in part.args]
        items += [f"{k}={_printed(v, room - 4, len(k) + 1)}" for k, v in part.keywords.items()]
    elif isinstance(part, list) and any(isinstance(item, _Call) for item in part):
        opening, closing, items = "[", "]", [_printed(item, room - 4) for item in part]
    elif isinstance(part, np.ndarray):
        return array_source(part)
    elif isinstance(part, _DataType):
        return f"TensorProto.{TYPE_NAMES[part]}"
    else:
        return part.name if isinstance(part, _Variable) else literal(part)
    joined = ", ".join(items)
    if "\n" not in joined and before + len(opening + joined) + 2 <= room:
        return opening + joined + closing
    if "\n" in joined or len(joined) + 4 > room:
        joined = "".join(f"{item},\n" for item in items)
    return "\n".join([opening, *indented(joined.splitlines()), closing])


def source(model: Model, imports: bool = True, spellings: Collection[str] = ()) -> str:
    """Python that defines `model`. Without `imports`, it needs `IMPORTS` before it."""
    whole = _model(model, spellings)
    graph = whole.args[0]
    nodes, name, inputs, outputs = graph.args
    parts = {"nodes": nodes, "graph_inputs": inputs, "graph_outputs": outputs}
    if graph.keywords:
        parts["initializers"] = graph.keywords["initializer"]
    parts["graph"] = _Call(
        graph.function,
        (_Variable("nodes"), name, _Variable("graph_inputs"), _Variable("graph_outputs")),
        dict.fromkeys(graph.keywords, _Variable("initializers")),
    )
    parts["model"] = _Call(whole.function, (_Variable("graph"),), whole.keywords)
    lines = [f"{name} = {_printed(part, _WIDTH, len(name) + 3)}" for name, part in parts.items()]
    return "\n".join([*([*IMPORTS, ""] if imports else []), *lines, ""])
