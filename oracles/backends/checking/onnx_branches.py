"""Opens a user's `If`, so that a wrong node inside it can be named."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import onnx
from onnx import helper


def _taken(node: Any, values: Mapping[str, Any]) -> Any:
    name = "then_branch" if values[node.input[0]].item() else "else_branch"
    return next(attribute.g for attribute in node.attribute if attribute.name == name)


def _rename(graph: Any, names: Mapping[str, str]) -> None:
    for value in (*graph.initializer, *graph.output):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for listed in (node.input, node.output):
            listed[:] = [names.get(name, name) for name in listed]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)


def inline_taken(graph: Any, values: Mapping[str, Any]) -> bool:
    """Puts the branch that each `If` takes in its place. `values` holds all that the graph defines.

    Says whether there was one.
    """
    defined, nodes, conditions = set(values), [], []
    for node in map(deepcopy, graph.node):
        if node.op_type != "If":
            nodes.append(node)
            continue
        branch = _taken(node, values)
        own = {name for inner in branch.node for name in inner.output if name}
        own.update(tensor.name for tensor in branch.initializer)
        # Two branches may use one name.
        _rename(branch, {name: f"{node.output[0]}/{name}" for name in own & defined})
        defined |= own
        graph.initializer.extend(branch.initializer)
        results = zip(branch.output, node.output, strict=True)
        nodes += [*branch.node, *(helper.make_node("Identity", [x.name], [y]) for x, y in results)]
        conditions.append(node.input[0])
    del graph.node[:]
    graph.node.extend(nodes)
    # A node whose result nothing uses would not be tried.
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in conditions)
    return bool(conditions)
