"""Draws a whole program: its calls, its outputs, and how it is laid out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from generators.core.tensors import IllTyped
from generators.graph import derivatives, edits, motifs, mutation
from generators.graph.any_dims import call_without_any
from generators.graph.builder import Builder
from generators.graph.inference import check_sizes, symbolic_shapes
from generators.graph.operator import OPERATORS, Need
from generators.graph.program import OPERAND_FLAGS, REGION_FLAGS, Dim, Program, Region
from generators.graph.sketching import add_sketched
from generators.graph.symbols import DRAWN_SIZES, expression, generalise, with_bounds
from generators.graph.variation import add_neighbour

_MOTIF_ATTEMPTS = 3
# Before a template, and after it. Each call is one more kernel to compile.
_CONTEXT_CALLS = (0, 0, 0, 1, 1, 2, 4)
_BOUNDS_TRIED = 2
_FARTHEST_BOUND = 32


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


def _draw_named_operands(g: Builder, program: Program) -> Program:
    if g.ir != "relax" or not g.has("regions"):
        return program
    flags = tuple(flag for flag in OPERAND_FLAGS if g.chance(0.3))
    calls = (
        replace(c, region=replace(c.region, flags=c.region.flags + flags)) for c in program.calls
    )
    return replace(program, calls=tuple(calls))


def _holds_at(program: Program, symbol: str, size: int) -> bool:
    """Whether it means what its source says at this size of the symbol, and at a larger one."""
    with suppress(IllTyped):
        sizes = {name: DRAWN_SIZES[name] for name in program.symbols}
        shapes = symbolic_shapes(program)
        for value in (size, DRAWN_SIZES[symbol] + 6):
            check_sizes(program, shapes, {**sizes, symbol: value})
        return True
    return False


def made_symbolic(program: Program, symbol: str, size: int, bounds: bool = False) -> Program | None:
    """The program with a symbol for the dim `size`, unless some call needs that very size."""
    general = generalise(program, symbol, size, bounds)
    if symbol in program.symbols or symbol not in general.symbols:
        return None
    if any(isinstance(dim, str) for weight in general.weights for dim in weight.shape):
        return None
    return general if _holds_at(general, symbol, size) else None


def _draw_expression(g: Builder, symbols: Sequence[str], bound: Dim) -> Dim:
    """Now and then an expression such as `n-1` or `m-n`, which is `bound` at the drawn sizes."""
    if isinstance(bound, str) or abs(bound) > _FARTHEST_BOUND or g.chance(0.5):
        return bound
    factors = {symbols[0]: -1 if bound < 0 and g.chance(0.5) else 1}
    if symbols[1:] and g.chance(0.3):
        factors[symbols[1]] = -factors[symbols[0]]
    rest = bound - sum(factor * DRAWN_SIZES[symbol] for symbol, factor in factors.items())
    return expression({**factors, "": rest})


def _draw_symbolic_bounds(g: Builder, program: Program) -> Program:
    """Slices, ranges and diagonals that move with a symbolic dim, as in a model with a cache."""
    places = [at for at, call in enumerate(program.calls) if OPERATORS[call.op].symbolic]
    for at in g.sample(places, min(len(places), _BOUNDS_TRIED)):
        symbols = g.sample(program.symbols, len(program.symbols))
        call = with_bounds(program.calls[at], partial(_draw_expression, g, symbols))
        moving = replace(program, calls=(*program.calls[:at], call, *program.calls[at + 1 :]))
        if all(_holds_at(moving, symbol, DRAWN_SIZES[symbol]) for symbol in symbols[:2]):
            program = moving
    return program


def finish_program(g: Builder) -> Program:
    """Choose outputs and a layout for what the builder holds."""
    program = g.finish(_draw_outputs(g))
    if not (g.has("dead-code") and g.chance(0.3)):
        program = edits.without_unused_leaves(program)
    if len(program.outputs) > 1 and g.chance(0.15):
        program = replace(program, nested_outputs=True)
    program = _draw_named_operands(g, _draw_regions(g, program))
    bounds = bool(g.symbols) and g.ir == "relax" and g.chance(0.6)
    for symbol in g.symbols:
        named = partial(made_symbolic, program, symbol, DRAWN_SIZES[symbol])
        general = (bounds and named(bounds=True)) or named()
        if general and not (g.ir == "relay" and call_without_any(general)):
            program = general
    if bounds and program.symbols:
        program = _draw_symbolic_bounds(g, program)
    return edits.with_canonical_names(program)


def _add_whole(g: Builder, add: Callable[[], object]) -> bool:
    """Add a motif or a part of a seed, unless it turns out too long or not to be expressible."""
    mark, known = g.mark(), len(g.calls)
    with suppress(IllTyped):
        add()
        if known < len(g.calls) <= g.profile.max_calls and all(map(g.is_spelled, g.calls[known:])):
            return True
    g.undo(mark)
    return False


def _add_motif(g: Builder) -> bool:
    options = motifs.fitting(g.profile)
    for _ in range(_MOTIF_ATTEMPTS if options else 0):
        chosen = g.weighted(options, [option.weight for option in options])
        if _add_whole(g, partial(chosen.draw, g)):
            return True
    return False


def _add_seed(g: Builder) -> bool:
    room = g.profile.max_calls - len(g.calls)
    return room > 0 and _add_whole(g, partial(mutation.splice, g, g.choice(g.profile.seeds), room))


def _grow_to(g: Builder, count: int) -> None:
    while len(g.calls) < min(count, g.profile.max_calls):
        if g.calls and g.has("dead-code") and g.chance(0.08):
            _repeat_a_call(g)
        else:
            g.grow()


def _draw_around(g: Builder, add: Callable[[Builder], bool]) -> bool:
    """Templates, in a context of random calls."""
    _grow_to(g, min(g.choice(_CONTEXT_CALLS), g.profile.max_calls // 4))
    if not add(g):
        return False
    for _ in range(g.profile.templates - 1 + g.chance(0.2)):
        add(g)
    _grow_to(g, max(g.profile.min_calls, len(g.calls) + g.choice(_CONTEXT_CALLS)))
    return True


def _replayed(g: Builder) -> Program | None:
    seed = g.choice(g.profile.seeds)
    # Seeds are written for Relax. Splicing leaves out what Relay cannot express.
    return seed if g.ir == "relax" and mutation.is_replayable(seed, g.profile) else None


def _add_aimed(g: Builder) -> None:
    if g.profile.around:
        add_neighbour(g, g.choice(g.profile.around))
    elif g.profile.interest:
        add_sketched(g, g.profile.interest)


def draw_program(g: Builder) -> Program:
    profile = g.profile
    if g.has(derivatives.LOSSES):
        return derivatives.draw_loss(g)
    for _ in range(profile.templates if profile.around or profile.interest else 0):
        # Hidden meanwhile, so that the parts share no value by chance.
        earlier, g.values = g.values, []
        any(_add_whole(g, partial(_add_aimed, g)) for _ in range(_MOTIF_ATTEMPTS))
        g.values = earlier + g.values
    if g.calls:
        return finish_program(g)
    add = None
    if g.has("seeds") and profile.seeds and not profile.motifs and g.chance(0.7):
        if g.chance(0.15) and (seed := _replayed(g)):
            return seed
        add = _add_seed
    elif g.has("motifs") and g.chance(0.9 if profile.motifs else 0.55):
        add = _add_motif
    if not (add and _draw_around(g, add)):
        least = max(profile.min_calls, 0 if g.chance(0.1) else profile.max_calls // 3)
        _grow_to(g, g.integer(least, profile.max_calls))
    return finish_program(g)
