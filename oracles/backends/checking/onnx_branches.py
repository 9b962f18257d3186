"""Opens a user's `If`, so that a wrong node inside it can be named."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from onnx import helper


def _taken(node: Any, values: Mapping[str, Any]) -> Any:
    name = "then_branch" if values[node.input[0]].item() else "else_branch"
    return next(attribute.g for attribute in node.attribute if attribute.name == name)


def inline_taken(graph: Any, values: Mapping[str, Any]) -> bool:
    """Puts the branch that each `If` takes in its place. `values` holds all that the graph defines.

    Says whether there was one.
    """
    defined, nodes, has_changed = set(values), [], False
    for node in map(deepcopy, graph.node):
        if node.op_type == "If":
            branch = _taken(node, values)
            own = {name for inner in branch.node for name in inner.output if name}
            own.update(tensor.name for tensor in branch.initializer)
            # Two branches may use one name.
            if defined.isdisjoint(own):
                defined, has_changed = defined | own, True
                graph.initializer.extend(branch.initializer)
                results = zip(branch.output, node.output, strict=True)
                nodes += [
                    *branch.node,
                    *(helper.make_node("Identity", [x.name], [y]) for x, y in results),
                ]
                continue
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    return has_changed
