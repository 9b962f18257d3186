"""Draws a whole program: its calls, its outputs, and how it is laid out."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from generators import edits
from generators.any_dims import call_without_any
from generators.builder import Builder
from generators.inference import check_sizes, symbolic_shapes
from generators.operator import Need
from generators.program import REGION_FLAGS, IllTyped, Program, Region
from generators.symbols import DRAWN_SIZES, generalise


def _repeat_a_call(g: Builder) -> None:
    call = g.choice(g.calls)
    by_name = {value.name: value for value in g.values}
    if all(arg in by_name for arg in call.args):
        g.call_all(call.op, *(by_name[arg] for arg in call.args), **call.attrs)


def _draw_outputs(g: Builder) -> list[str]:
    outputs = list(edits.loose_ends(g.finish(())))
    if not outputs:
        return [g.pick(Need()).name]
    if g.has("dead-code") and len(outputs) > 1 and g.chance(0.3):
        outputs.remove(g.choice(outputs))
    if g.chance(0.15):
        # An intermediate, an input, or the same value twice.
        outputs.insert(g.integer(0, len(outputs)), g.choice(g.values).name)
    return outputs


def _draw_regions(g: Builder, program: Program) -> Program:
    kinds = ["dataflow"]
    kinds += ["dataflow", "plain"] if g.has("regions") else []
    kinds += ["private", "private", "local", "closure"] if g.has("functions") else []
    if len(kinds) == 1:
        return program
    calls = []
    region = Region()
    for index, call in enumerate(program.calls):
        if g.chance(0.35):
            region = Region(g.choice(kinds), index)
            if region.is_function:
                region = replace(region, flags=tuple(f for f in REGION_FLAGS if g.chance(0.3)))
        calls.append(replace(call, region=region))
    return replace(program, calls=tuple(calls))


def made_symbolic(program: Program, symbol: str, size: int) -> Program | None:
    """The program with a symbol for the dim `size`, unless some call needs that very size."""
    general = generalise(program, symbol, size)
    if symbol in program.symbols or symbol not in general.symbols:
        return None
    if any(isinstance(dim, str) for weight in general.weights for dim in weight.shape):
        return None
    with suppress(IllTyped):
        sizes = {name: DRAWN_SIZES[name] for name in general.symbols}
        shapes = symbolic_shapes(general)
        for value in (size, DRAWN_SIZES[symbol] + 6):
            check_sizes(general, shapes, {**sizes, symbol: value})
        return general
    return None


def finish_program(g: Builder) -> Program:
    """Choose outputs and a layout for what the builder holds."""
    program = g.finish(_draw_outputs(g))
    if not (g.has("dead-code") and g.chance(0.3)):
        program = edits.without_unused_leaves(program)
    if len(program.outputs) > 1 and g.chance(0.15):
        program = replace(program, nested_outputs=True)
    program = _draw_regions(g, program)
    for symbol in g.symbols:
        general = made_symbolic(program, symbol, DRAWN_SIZES[symbol])
        if general and not (g.ir == "relay" and call_without_any(general)):
            program = general
    return edits.renamed(program, edits.canonical_names(program))


def draw_program(g: Builder) -> Program:
    profile = g.profile
    least = profile.min_calls if g.chance(0.1) else max(profile.min_calls, profile.max_calls // 3)
    wanted = g.integer(least, profile.max_calls)
    while len(g.calls) < wanted:
        if g.calls and g.has("dead-code") and g.chance(0.08):
            _repeat_a_call(g)
        else:
            g.grow()
    return finish_program(g)
