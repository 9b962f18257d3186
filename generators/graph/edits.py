"""Edits to a program's graph, shared by the reducer, the generator and the rewrites."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from generators.graph.inference import infer, symbolic_shapes
from generators.graph.program import Param, Program, Region
from generators.graph.symbols import symbolic_bounds


def substitute(program: Program, renamed: Mapping[str, str]) -> Program:
    """Use other values in place of some. Definitions stay."""

    def swap(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(renamed.get(name, name) for name in names)

    calls = tuple(replace(call, args=swap(call.args)) for call in program.calls)
    return replace(program, calls=calls, outputs=swap(program.outputs))


def used_names(program: Program) -> set[str]:
    return {*program.outputs, *(arg for call in program.calls for arg in call.args)}


def without_unused_leaves(program: Program) -> Program:
    """Drop unused constants and parameters, but for those that alone define a symbol."""
    used = used_names(program)
    defined = {dim for p in program.params if p.name in used for dim in p.shape}
    stated = [dim for p in program.params if p.name in used for dim in p.shape]
    stated += [dim for call in program.calls for dim in call.attrs.get("shape") or ()]
    stated += [bound for call in program.calls for bound in symbolic_bounds(call)]
    missing = {s for s in program.symbols if s not in defined and any(s in str(d) for d in stated)}
    return replace(
        program,
        params=tuple(p for p in program.params if p.name in used or missing & set(p.shape)),
        constants=tuple(constant for constant in program.constants if constant.name in used),
    )


def pruned(program: Program) -> Program:
    """Drop all that no output depends on."""
    live = set(program.outputs)
    kept = []
    for call in reversed(program.calls):
        if live.intersection(call.results):
            kept.append(call)
            live.update(call.args)
    return without_unused_leaves(replace(program, calls=tuple(reversed(kept))))


def cut(program: Program, indices: Collection[int]) -> Program:
    """Remove the calls at `indices`. Their results become inputs of the same names."""
    shapes, types = symbolic_shapes(program), infer(program)
    inputs = [
        Param(name, shapes[name], types[name].dtype)
        for index in sorted(indices)
        for name in program.calls[index].results
    ]
    params = sorted([*program.params, *inputs], key=lambda param: param.weight)
    calls = tuple(call for index, call in enumerate(program.calls) if index not in indices)
    return replace(program, params=tuple(params), calls=calls)


def loose_ends(program: Program) -> tuple[str, ...]:
    """The results that no call uses."""
    consumed = {arg for call in program.calls for arg in call.args}
    return tuple(name for call in program.calls for name in call.results if name not in consumed)


def canonical_names(program: Program) -> dict[str, str]:
    """Names by position: x0 for inputs, w0 for weights, c0 for constants, v0 for results."""
    groups = {
        "x": [param.name for param in program.params if not param.weight],
        "w": [param.name for param in program.weights],
        "c": [constant.name for constant in program.constants],
        "v": [name for call in program.calls for name in call.results],
    }
    return {old: f"{prefix}{i}" for prefix, names in groups.items() for i, old in enumerate(names)}


def renamed(program: Program, names: Mapping[str, str]) -> Program:
    """Rename every value, where it is defined and where it is used."""
    program = substitute(program, names)
    return replace(
        program,
        params=tuple(replace(param, name=names[param.name]) for param in program.params),
        constants=tuple(replace(c, name=names[c.name]) for c in program.constants),
        calls=tuple(
            replace(call, results=tuple(names[name] for name in call.results))
            for call in program.calls
        ),
    )


def with_canonical_names(program: Program) -> Program:
    return renamed(program, canonical_names(program))


def without_regions(program: Program) -> Program:
    """All calls in one dataflow block."""
    return replace(program, calls=tuple(replace(call, region=Region()) for call in program.calls))
