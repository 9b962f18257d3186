"""PyTorch's own part of the way in. Nothing that goes wrong here is a fault of TVM."""

from __future__ import annotations

import importlib
from contextlib import suppress
from functools import cache
from typing import Any

import torch

_internals: Any = importlib.import_module("torch.export.exported_program")


@cache
def _tables() -> tuple[dict[Any, Any], dict[Any, Any], set[Any]]:
    """The default decompositions of composite operators and of the others, and those of the first
    that are not just the operator's own kernel."""
    table = torch.export.default_decompositions().materialize()
    composite, others = _internals._split_decomp_table_to_cia_and_python_decomp(table)
    special = {
        op
        for op, decompose in composite.items()
        if getattr(decompose, "keywords", {}).get("kernel") is not op
        and decompose is not op.py_kernels.get(torch._C.DispatchKey.CompositeImplicitAutograd)
    }
    return composite, others, special


def quickly_decomposed(exported: Any) -> Any:
    """What `run_decompositions()` gives. That spends nine tenths of its time in listing all of
    PyTorch's composite operators, and in overriding each with its own kernel."""
    # These are private functions, and another release may have others.
    with suppress(AttributeError, TypeError):
        composite, others, special = _tables()
        graphs = (module.graph for module in exported.graph_module.modules())
        needed = special | {node.target for graph in graphs for node in graph.nodes}
        return _internals._decompose_exported_program(
            exported,
            cia_to_decomp={op: composite[op] for op in needed if op in composite},
            python_decomp_table=dict(others),
            joint_loss_index=None,
            decompose_custom_triton_ops=False,
        )
    return exported.run_decompositions()


class _Sample(torch.nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return torch.nn.functional.softplus(x.mean(0, keepdim=True) + x).view(-1)


def warm_up() -> None:
    """The first export imports and fills so much that it takes seconds."""
    for dynamic in (None, ({0: torch.export.Dim.AUTO},)):
        exported = torch.export.export(_Sample(), (torch.ones(2, 3),), dynamic_shapes=dynamic)
        quickly_decomposed(exported)
    exported.run_decompositions().module()
