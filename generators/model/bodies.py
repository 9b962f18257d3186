"""Candidates in which one subgraph, at any depth, is smaller."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from generators.core.grammar import Run
from generators.core.tensors import TensorType
from generators.model import edits
from generators.model.dialect import Dialect, Proposer
from generators.model.program import Leaf, Model, Node

_Scope = Mapping[str, TensorType]
# It is given a subgraph, and the types of the tensors around that.
_Edit = Callable[[Model, _Scope], Iterable[Model]]
_RETURNED = "returned"


def _edited(model: Model, outer: _Scope, edit: _Edit) -> Iterator[Model]:
    scope = {**outer, **edits.own_types(model)}
    for at, node in enumerate(model.nodes):
        for key, body in node.bodies.items():
            for new in (*edit(body, scope), *_edited(body, scope, edit)):
                # Its idle nodes stay: an importer converts those too.
                used = edits.used(new)
                new = replace(new, leaves=tuple(x for x in new.leaves if x.name in used))
                changed = replace(node, bodies={**node.bodies, key: new})
                yield replace(model, nodes=(*model.nodes[:at], changed, *model.nodes[at + 1 :]))


def _without_node(dialect: Dialect, body: Model, at: int) -> Model | None:
    """Constants stand for what the subgraph needs of it. None if it needs more than tensors."""
    node, (op, slot) = body.nodes[at], dialect.fillers[0]
    needed = [name for name in node.results if name in edits.used(body)]
    if not body.types.keys() >= set(needed):
        return None
    # A subgraph's output must come from one of its nodes.
    held = {name: f"{name}_held" if name in body.outputs else name for name in needed}
    types = {held[name]: body.types[name] for name in needed}
    form = dialect.constant_forms[0]
    leaves = [Leaf(name, form, np.ones(x.shape, x.dtype)) for name, x in types.items()]
    fillers = [Node((name,), op, (held[name],), (slot,)) for name in needed if name in body.outputs]
    nodes = (*body.nodes[:at], *fillers, *body.nodes[at + 1 :])
    return replace(body, leaves=(*body.leaves, *leaves), nodes=nodes, types={**body.types, **types})


def without_nodes(dialect: Dialect, model: Model) -> Iterator[Model]:
    def edit(body: Model, _scope: _Scope) -> Iterable[Model]:
        return filter(None, (_without_node(dialect, body, at) for at in range(len(body.nodes))))

    return map(edits.pruned, _edited(model, {}, edit))


def _opened(dialect: Dialect, body: Model, scope: _Scope, version: int) -> Model:
    """As a model of its own. A last node takes its outputs, and then what its idle nodes give, so
    that an edit keeps those and their order."""
    model, (op, slot) = edits.detached(body, scope, version), dialect.fillers[0]
    idle = (node for node in body.nodes if edits.used(body).isdisjoint(node.results))
    args = (*body.outputs, *(next(filter(None, node.results)) for node in idle))
    nodes = (*body.nodes, Node((_RETURNED,), op, args, (slot,) * len(args)))
    types = {**model.types, _RETURNED: edits.first_type(model, args)}
    return replace(model, nodes=nodes, outputs=(_RETURNED,), types=types)


def reduced_by(propose: Proposer, dialect: Dialect, run: Run[Model]) -> Iterator[Model]:
    """`propose` may read only the program of its run, which is a subgraph."""

    def edit(body: Model, scope: _Scope) -> Iterator[Model]:
        opened = _opened(dialect, body, scope, run.program.version)
        for new in propose(dialect, replace(run, program=opened)):
            *nodes, last = new.nodes
            outputs = last.args[: len(body.outputs)]
            own = {name for node in nodes for name in node.results}.intersection(outputs)
            if len(last.args) == len(opened.nodes[-1].args) and len(own) == len(outputs):
                leaves = tuple(leaf for leaf in new.leaves if leaf.name not in scope)
                yield replace(new, leaves=leaves, nodes=tuple(nodes), outputs=outputs)

    return map(edits.pruned, _edited(run.program, {}, edit))
