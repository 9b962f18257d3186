"""The order in which programs are smaller. Every accepted candidate is strictly less, so the
reduction ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from generators.graph.inference import infer
from generators.graph.operator import OPERATORS
from generators.graph.program import Program, Region
from generators.graph.symbols import symbolic_bounds

# What the reducer puts in place of any operator that a bug does not need in particular.
FILLERS = ("negative", "add")
# Dtypes that the reducer moves towards, plainest first.
PLAIN_DTYPES = ("float32", "int32", "uint8")
PLAIN_OPERATORS = (*FILLERS, "reshape", "tuple")


def _cost(value: object, plain: Sequence[object]) -> int:
    return plain.index(value) if value in plain else len(plain)


def _magnitude(value: Any) -> float:
    if isinstance(value, tuple):
        return len(value) + sum(map(_magnitude, value))
    if isinstance(value, float) and not value:
        # A scale of zero reads as what the bug needs, so it stays only where that is so.
        return 2.5
    if isinstance(value, int | float):
        return min(abs(value), 1e9) + (8 if value < 0 else 0) + (value % 1 != 0)
    return 0


def size_of_program(program: Program) -> tuple[float, ...]:
    """Raises `IllTyped`."""
    types = infer(program)
    leaves = [types[param.name] for param in program.params] + [c.type for c in program.constants]
    attrs = [
        value
        for call in program.calls
        for name, value in call.attrs.items()
        if value != OPERATORS[call.op].attrs[name]
    ]
    return (
        len(program.calls),
        len(program.outputs) + program.nested_outputs,
        sum((call.region != Region()) + len(call.region.flags) for call in program.calls),
        len(program.symbols),
        sum(len(symbolic_bounds(call)) for call in program.calls),
        sum(_cost(op, PLAIN_OPERATORS) for op in program.operators),
        len(program.constants) + len(program.weights),
        # A tensor without elements or without axes is a special case, and so not the simplest.
        sum(tensor.size == 0 for tensor in types.values()),
        sum(tensor.rank == 0 for tensor in leaves),
        sum(_cost(tensor.dtype, PLAIN_DTYPES) for tensor in types.values()),
        len(attrs),
        len(leaves),
        sum(tensor.rank for tensor in leaves),
        sum(tensor.size + sum(tensor.shape) for tensor in types.values()),
        sum(map(_magnitude, attrs)),
        # So that a fault which several modes share is always stored with the same one.
        sum(
            _cost(call.attrs[name], choices)
            for call in program.calls
            for name, choices in OPERATORS[call.op].choices.items()
        ),
    )
