"""A module against its copy: parsed from its printed TVMScript, loaded from JSON, or rebuilt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.core.choices import Chooser
from oracles import catalogue
from oracles.backends.traits import traits
from oracles.checks import passes
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import Failure

# Most passes leave most programs as they are.
_PASSES_TRIED = 6


def _copied(config: Config, way: str) -> Config:
    return replace(config, passes=(*config.passes, Step(way)))


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    ways = []
    for way in catalogue.ROUND_TRIPS:
        yield scope.plain, (copy := _copied(scope.plain, way))
        ways += [] if isinstance(bench.changes(copy), Failure) else [way]
    # Passes write forms that the grammar does not, kernels among them.
    entries = [catalogue.entry_for(scope.ir, name) for name in passes.available(scope)]
    for entry in choose.sample(entries, min(len(entries), _PASSES_TRIED) * bool(ways)):
        config = passes.extended(scope.plain, entry, choose)
        if not entry.slow and catalogue.is_legal(bench.program, _copied(config, ways[0])):
            changes = bench.changes(config)
            if not isinstance(changes, Failure) and changes[-1]:
                yield from ((config, _copied(config, way)) for way in ways)


def _obstacle(scope: Scope) -> str | None:
    return None if traits(scope.ir).is_tvmscript else "its modules do not print as TVMScript"


ORACLE = Oracle(
    "a module against its copy, made through text, JSON or a Python mutator",
    _propose,
    share=0.5,
    obstacle=_obstacle,
    expects_no_change=True,
    in_check=InCheck(on_pieces=False),
)
