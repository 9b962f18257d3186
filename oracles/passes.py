"""Each pass, with and without."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.choices import Chooser
from oracles import catalogue
from oracles.bench import Bench
from oracles.config import Step
from oracles.oracle import Oracle, Pair, Scope
from oracles.relay_pipeline import pipeline_pairs


def available(scope: Scope) -> list[str]:
    """The passes that can be exercised: the catalogue's that this TVM has, and the plugin's."""
    present = set(scope.build.passes[scope.ir])
    names = [name for name in catalogue.PASSES[scope.ir] if name in present]
    return [*names, *scope.build.plugin_passes]


def _draw_step(entry: catalogue.Pass, choose: Chooser) -> Step:
    return Step(entry.name, tuple((k, choose.choice(v)) for k, v in entry.choices.items()))


def _propose(scope: Scope, bench: Bench, choose: Chooser) -> Iterator[Pair]:
    yield from pipeline_pairs(scope, bench, choose)
    for name in scope.passes or available(scope):
        entry = catalogue.entry_for(scope.ir, name)
        without = replace(scope.plain, passes=tuple(map(Step, entry.needs)))
        subject = replace(without, passes=(*without.passes, _draw_step(entry, choose)))
        if catalogue.is_legal(bench.program, subject):
            yield without, subject


def _obstacle(scope: Scope) -> str | None:
    return None if available(scope) else "this TVM has none of the passes in the catalogue"


ORACLE = Oracle("each pass, with and without", _propose, share=4, obstacle=_obstacle)
