"""Some calls of an exported program, exported again on their own."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping
from typing import Any

import torch

from oracles.model import BadModel

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def maker(node: Any) -> Any:
    return maker(node.args[0]) if node.target == operator.getitem else node


def is_number(value: Any) -> bool:
    """A node that gives a symbolic one."""
    return isinstance(value, torch.fx.Node) and isinstance(value.meta.get("val"), _SYMBOLIC)


def _with_arithmetic(nodes: Collection[Any]) -> set[Any]:
    """With the calls that work out their numbers from dims."""
    operands = {x for node in nodes for x in node.all_input_nodes if x.op == "call_function"}
    numbers = set(filter(is_number, operands))
    return {*nodes, *(_with_arithmetic(numbers) if numbers else ())}


def _example(old: Any, value: Any) -> tuple[Any, dict[int, Any]]:
    """At the sizes of the whole's example, which an importer may keep; and its dynamic dims."""
    dims = {at: d for at, d in enumerate(old.meta["val"].shape) if isinstance(d, torch.SymInt)}
    # A size that depends on data has no example.
    shape = [dims[at].node.hint or n if at in dims else n for at, n in enumerate(value.shape)]
    return value.new_zeros(shape), dict.fromkeys(dims, torch.export.Dim.AUTO)


def exported_part(
    calls: Collection[Any],
    operands: Mapping[Any, Mapping[Any, Any]],
    weights: Collection[str],
    is_dynamic: bool,
) -> tuple[Any, list[Any], list[Any]]:
    """The program, its inputs, and the call that gives each output. Raises `BadModel`.

    `operands` has every node of the whole in order, with the values that it was given.
    """
    graph, root = torch.fx.Graph(), torch.nn.Module()
    kept = _with_arithmetic(calls) if is_dynamic else set(calls)
    nodes = [node for node in operands if maker(node) in kept]
    made: dict[Any, Any] = {}
    fed: dict[Any, Any] = {}
    for old, value in (pair for node in nodes for pair in operands[node].items()):
        if old in made or maker(old) in kept:
            continue
        if old.op == "get_attr" or old.name in weights:
            setattr(root, old.name, value)
            made[old] = graph.get_attr(old.name)
        elif isinstance(value, torch.Tensor):
            last = made[next(reversed(fed))] if fed else None
            with graph.inserting_after(last) if last else graph.inserting_before(None):
                made[old] = graph.placeholder(f"x{len(fed)}")
            fed[old] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        else:
            made[old] = value
    for node in nodes:
        made[node] = graph.node_copy(node, made.__getitem__)
        made[node].meta = {}
    tensors = [node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)]
    wanted = [x for x in tensors if any(user not in made for user in x.users) or x is nodes[-1]]
    if not wanted:
        raise BadModel("it gives no tensor that is used")
    graph.output(tuple(made[node] for node in wanted))
    examples = [_example(old, x) if is_dynamic else (x.clone(), {}) for old, x in fed.items()]
    program = torch.export.export(
        torch.fx.GraphModule(root, graph),
        tuple(example for example, _ in examples),
        dynamic_shapes=tuple(dims for _, dims in examples) if is_dynamic else None,
    )
    return program, list(fed.values()), list(map(maker, wanted))
