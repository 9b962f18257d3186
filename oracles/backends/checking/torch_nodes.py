"""A few of a user's ATen calls, as a model of the PyTorch language."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from generators.core.tensors import Array, Inputs, TensorType, require, type_of
from generators.model.program import ABSENT, Leaf, Model, Node
from generators.torch.operators import RULES
from generators.torch.rule import SIZED
from oracles.backends.checking.torch_cuts import is_number

# They say where and how a tensor is held, and not what it holds.
_PLACEMENT = ("device", "layout", "pin_memory", "memory_format", "non_blocking", "copy")
_SIGNS = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.floordiv: "//",
    operator.mod: "%",
}


def tensor_type(tensor: Any) -> TensorType:
    # `int` would fix a dynamic dim for good.
    shape = tuple(d if isinstance(d, int) else d.node.hint or 0 for d in tensor.shape)
    return TensorType(shape, str(tensor.dtype).removeprefix("torch."))


def arguments(node: Any) -> dict[str, Any]:
    """Those that a call states, by name."""
    schema = getattr(node.target, "_schema", None)
    names = [x.name for x in schema.arguments] if schema else map(str, range(len(node.args)))
    return {**dict(zip(names, node.args, strict=False)), **node.kwargs}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else value


def _size(number: Any) -> tuple[Any, str]:
    """The tensor that it is worked out from, and how, as `generators.torch.sizes` writes that."""
    if number.target == torch.ops.aten.sym_size.int:
        return number.args[0], f"size{number.args[1]}+0"
    sign = _SIGNS.get(number.target, "")
    require(bool(sign), "a number is not worked out from a dim")
    dim, by = number.args[:: -1 if sign in "+*" and is_number(number.args[1]) else 1]
    is_simple = getattr(dim, "target", None) == torch.ops.aten.sym_size.int and type(by) is int
    require(is_simple, "a number is worked out in several steps")
    return dim.args[0], f"size{dim.args[1]}" + (f"{by:+d}" if sign == "+" else f"{sign}{by}")


def _node(call: Any, results: tuple[str, ...], names: Mapping[Any, str]) -> Node:
    op = str(call.target.overloadpacket)
    require(op in RULES, f"{op} is not in the language")
    declared = call.target._schema.arguments
    unset = {x.name for x in declared if x.has_default_value() and x.default_value is None}
    operands, attrs, sized = [], {}, set()
    for slot, value in arguments(call).items():
        members = value if isinstance(value, list | tuple) else [value]
        if any(map(is_number, members)):
            sized |= {names[_size(x)[0]] for x in members if is_number(x)}
            written = tuple(_size(x)[1] if is_number(x) else x for x in members)
            attrs[slot] = written if members is value else written[0]
        elif any(isinstance(member, torch.fx.Node) for member in members):
            operands += [(names.get(member, ABSENT), slot) for member in members]
        elif value is None and slot in RULES[op].nones:
            continue
        elif slot in RULES[op].leading or not (
            slot in _PLACEMENT or (value is None and slot in unset)
        ):
            attrs[slot] = _plain(value)
    require(len(sized) < 2, "a call reads the dims of several tensors")
    operands += [(name, SIZED) for name in sized]
    # Some of these have no other use than to choose among a library's kernels.
    attrs.pop("cudnn_enable", None)
    args, slots = (tuple(pair[at] for pair in operands) for at in (0, 1))
    return Node(results, op, args, slots, attrs)


def as_model(graph: Any, inputs: Inputs, weights: Mapping[str, tuple[str, Array]]) -> Model:
    """The inputs are named x0, x1 and so on. Each weight has its form. Raises `IllTyped`."""
    names: dict[Any, str] = {}
    parts: dict[Any, tuple[str, ...]] = {}
    leaves, nodes, types = [], [], {}
    for at, node in enumerate(graph.nodes):
        value = node.meta.get("val")
        if node.op == "placeholder":
            fed = inputs.get(node.name)
            names[node] = name = f"c{at}" if fed is None else f"x{[*inputs].index(node.name)}"
            dynamic = tuple(axis for axis, d in enumerate(value.shape) if not isinstance(d, int))
            leaves.append(replace(Leaf(name, *weights.get(node.name, ())), dynamic=dynamic))
            types[name] = tensor_type(value) if fed is None else type_of(fed)
        elif node.target == operator.getitem:
            names[node] = parts[node.args[0]][node.args[1]]
        elif node.op == "call_function" and value is not None and not is_number(node):
            values = value if isinstance(value, list | tuple) else [value]
            parts[node] = results = tuple(f"v{at}_{place}" for place in range(len(values)))
            types |= dict(zip(results, map(tensor_type, values), strict=True))
            nodes.append(_node(node, results, names))
            names[node] = results[0]
    outputs = tuple(names[node] for node in graph.output_node().args[0])
    return Model(tuple(leaves), tuple(nodes), outputs, types)
