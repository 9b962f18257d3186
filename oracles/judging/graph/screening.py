"""Judges a pass without compiling: its output is read back and evaluated in NumPy.

A screen only ever clears a pair. Whatever it does not clear goes to the compiler, which decides.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from generators.core.answers import Rule
from generators.core.bounds import Bounded, WouldTrap
from generators.core.dtypes import is_float
from generators.core.membership import intervals
from generators.core.predicates import within
from generators.core.tensors import Array
from generators.graph.evaluate import evaluate
from generators.graph.numbering import Numbering
from generators.graph.program import Program
from generators.graph.symbols import sizes_in, specialise
from oracles import catalogue
from oracles.backends.traits import traits
from oracles.config import WITNESS, Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import Failed

# A right graph may still be built wrongly, so a share of the pairs is compiled without a screen.
# It is larger where the baseline has been built, since most kernels are then at hand.
COMPILED_SHARE = 0.015
COMPILED_SHARE_OF_BUILT = 0.5
# Of a program without symbols: whole numbers, which tie often, ordinary ones and wide ones.
_INPUT_SETS = 3
# The two bounds are themselves worked out in floating point.
_SLACK = 1.001
# Comparing more options than this costs more than compiling.
_MOST_PAIRS = 1 << 22


def can_screen(ir: str, steps: Iterable[Step]) -> bool:
    return all(catalogue.entry_for(ir, step.name).screened for step in steps)


def lies_within(inner: Bounded, outer: Bounded) -> bool:
    """Whether every result that `inner` allows is one that `outer` allows."""
    if inner is outer:
        return True
    if (inner.shape, inner.dtype) != (outer.shape, outer.dtype):
        return False
    with np.errstate(all="ignore"):
        same = inner.value == outer.value
        if is_float(outer.dtype):
            same |= np.isnan(inner.value) & np.isnan(outer.value)
            distance = np.where(same, 0, np.abs(inner.value - outer.value))
            fits = distance + inner.radius <= outer.radius * _SLACK
        else:
            fits = same & ~inner.unknown
        if not (fits | outer.unknown | outer.has_options).all():
            return False
        return _keeps_to_options(inner, outer) and all(
            any(_is_same_rule(rule, other) for other in inner.rules) for rule in outer.rules
        )


def _keeps_to_options(inner: Bounded, outer: Bounded) -> bool:
    if not outer.options:
        return True
    if (inner.unjudged & outer.has_options).any():
        return False
    own = intervals(inner)
    own = own.only(outer.has_options.ravel()[own.at])
    if _is_same(vars(own), vars(outer.options)):
        return True
    if len(own.at) * np.bincount(outer.options.at).max(initial=0) > _MOST_PAIRS:
        return False
    # Each of its own intervals, beside each that is allowed for the same element.
    pairs = outer.options.copied(own.at, np.arange(len(own.at)))
    low, high = own.low[pairs.at], own.high[pairs.at]
    fits = within(low, pairs.low, pairs.high) & within(high, pairs.low, pairs.high)
    return len(np.unique(pairs.at[fits])) == len(own.at)


def _is_same(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    return all(np.array_equal(first[name], second[name], equal_nan=True) for name in first)


def _is_same_rule(first: Rule, second: Rule) -> bool:
    return first.predicate is second.predicate and _is_same(
        {**first.arguments, "places": first.places}, {**second.arguments, "places": second.places}
    )


class _Evaluator:
    """Evaluates variants of one program, and works out only the values that are new in each."""

    def __init__(self, bench: GraphBench) -> None:
        self.bench, self.numbering = bench, Numbering(bench.weights)
        self.values: dict[int, dict[int, Bounded]] = {}

    def outputs(self, program: Program, index: int) -> tuple[Bounded, ...]:
        bench, inputs = self.bench, self.bench.first_inputs(index + 1)[index]
        if index not in self.values:
            original = specialise(bench.program, sizes_in(bench.program, inputs))
            numbers, values = self.numbering.values(original), bench.reference(index).values
            self.values[index] = {number: values[name] for name, number in numbers.items()}
        numbers, seen = self.numbering.values(program), self.values[index]
        known = {name: seen[number] for name, number in numbers.items() if number in seen}
        evaluation = evaluate(program, inputs, known=known)
        seen.update((number, evaluation.values[name]) for name, number in numbers.items())
        return evaluation.outputs


_evaluator_of = lru_cache(maxsize=1)(_Evaluator)


def _agrees(bench: GraphBench, config: Config, index: int, program: Program) -> bool:
    outputs = _evaluator_of(bench).outputs(program, index)
    # The strict bounds are at hand. Those that the passes are allowed cost an evaluation.
    for side in (WITNESS, config):
        expected = bench.reference(index, side).outputs
        if len(outputs) == len(expected) and all(map(lies_within, outputs, expected)):
            return True
    return False


def _is_right(bench: GraphBench, config: Config, before: Config | None) -> bool:
    """With no `before`, the graph is judged after the build's whole pipeline."""
    program = bench.program
    # Without symbols one reading serves all input sets, and they may never have to be drawn.
    sets = bench.inputs if program.symbols else bench.first_inputs(1)
    indices = [at for at, inputs in enumerate(sets) if catalogue.admits(program, config, inputs)]
    sizes = [sizes_in(program, sets[index]) for index in indices]
    try:
        graphs = bench.builder.read_back(config, before, sizes)
        if not graphs:
            return False
        if graphs[0] and not program.symbols:
            indices = list(range(len(bench.first_inputs(_INPUT_SETS))))
            graphs *= len(indices)
        return all(
            graph is None or _agrees(bench, config, index, graph)
            for index, graph in zip(indices, graphs, strict=True)
        )
    except (Failed, WouldTrap):
        return False


def is_cleared(bench: GraphBench, baseline: Config, subject: Config) -> bool:
    """Whether the two differ only in graph passes, and what those give means what it should."""
    steps = (*subject.passes, *baseline.disabled)
    if baseline == subject or subject.rewrites or not can_screen(subject.ir, steps):
        return False
    sides: list[tuple[Config, Config | None]] = []
    if replace(subject, passes=baseline.passes) == baseline:
        sides = [(subject, baseline)]
    elif traits(subject.ir).pipeline and replace(baseline, disabled=()) == subject:
        sides = [(subject, None), (baseline, None)]
    if not sides or "screen" not in bench.fast:
        return False
    cleared = all(_is_right(bench, *side) for side in sides)
    bench.runner.fast_counts["screen", "fallbacks"] += not cleared
    return cleared
