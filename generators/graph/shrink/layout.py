"""Candidates that use less of the language: no functions, symbols, weights or constants."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from generators.graph import edits
from generators.graph.program import Param, Program, Region
from generators.graph.symbols import Sizes, map_bounds, size_of, specialise, symbolic_bounds


def _with_region(program: Program, old: Collection[Region], new: Region) -> Program:
    calls = (replace(call, region=new) if call.region in old else call for call in program.calls)
    return replace(program, calls=tuple(calls))


def plainer_regions(program: Program) -> Iterator[Program]:
    regions = list(dict.fromkeys(call.region for call in program.calls))
    yield replace(edits.without_regions(program), nested_outputs=False)
    yield replace(program, nested_outputs=False)
    yield edits.without_unused_leaves(program)
    for region in regions:
        yield _with_region(program, [region], Region())
        for flag in region.flags:
            fewer = tuple(other for other in region.flags if other != flag)
            yield _with_region(program, [region], replace(region, flags=fewer))


def _with_static_bound(program: Program, bound: str, sizes: Sizes) -> Program:
    return map_bounds(program, lambda other: size_of(other, sizes) if other == bound else other)


def static_shapes(program: Program, sizes: Sizes) -> Iterator[Program]:
    if program.symbols:
        yield specialise(program, sizes)
    for bound in dict.fromkeys(b for call in program.calls for b in symbolic_bounds(call)):
        yield _with_static_bound(program, bound, sizes)


def as_inputs(program: Program, names: Collection[str]) -> Program:
    params = [replace(p, weight=False) if p.name in names else p for p in program.params]
    params += [
        Param(c.name, c.type.shape, c.type.dtype) for c in program.constants if c.name in names
    ]
    return replace(
        program,
        params=tuple(sorted(params, key=lambda param: param.weight)),
        constants=tuple(c for c in program.constants if c.name not in names),
    )


def plainer_leaves(program: Program) -> Iterator[Program]:
    names = [constant.name for constant in program.constants] + [w.name for w in program.weights]
    for chosen in (names, *([name] for name in names)):
        yield as_inputs(program, chosen)
