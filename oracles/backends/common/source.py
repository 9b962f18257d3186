"""What the writers of Relax and Relay source share.

Only checked names and literals reach the source, so nothing that a file holds is ever run as code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from generators.core.source import literal
from generators.core.tensors import Array
from generators.graph.inference import Types
from generators.graph.operator import OPERATORS, Use
from generators.graph.program import Call, Dim
from generators.graph.symbols import symbolic_bounds


@dataclass(frozen=True)
class ModuleSource:
    """Python that defines `Module`, given NumPy arrays of these names."""

    text: str
    arrays: dict[str, Array] = field(default_factory=dict)


def bare_dims(shape: Sequence[Dim]) -> list[str]:
    return [str(dim).replace("*", " * ").replace("+", " + ") for dim in shape]


def use_of(call: Call, args: Sequence[str], types: Types) -> Use:
    sources = {name: literal(value) for name, value in call.attrs.items()}
    if isinstance(shape := call.attrs.get("shape"), tuple):
        sources["shape"] = f"[{', '.join(bare_dims(shape))}]"
    for bound in symbolic_bounds(call):
        for name in OPERATORS[call.op].symbolic:
            sources[name] = sources[name].replace(literal(bound), bare_dims([bound])[0])
    return Use(tuple(args), tuple(types[arg] for arg in call.args), call.attrs, sources)


def gives_tuple(call: Call, types: Types) -> bool:
    """Whether the results come in a tuple, which may be one of a single tensor."""
    if len(call.results) != 1:
        return True
    attrs: dict[str, Any] = dict(call.attrs)
    if isinstance(attrs.get("shape"), tuple) or symbolic_bounds(call):
        return False
    return isinstance(OPERATORS[call.op].infer(*(types[arg] for arg in call.args), **attrs), tuple)
