"""The passes of Relay's own pipeline, which are tested by switching them off."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.choices import Chooser
from oracles.bench import Bench
from oracles.catalogue.relay_passes import PIPELINE
from oracles.config import Config, Step
from oracles.oracle import Pair, Scope


def pipeline_pairs(scope: Scope, bench: Bench, choose: Chooser) -> Iterator[Pair]:
    """The pipeline without each pass, and with it."""
    named = (scope.focus,) if scope.focus else scope.passes
    names = [name for name in PIPELINE if name in (named or scope.build.passes[scope.ir])]
    if scope.ir != "relay" or not names:
        return
    # A pass that is named always gets a level at which it runs.
    least = max(PIPELINE[name] for name in names) if named else 2
    whole = Config("relay", level=max(least, choose.choice((2, 3, 4, 4, 4))))
    for name in names:
        if PIPELINE[name] <= (whole.level or 0):
            without = replace(whole, disabled=(Step(name),))
            yield without, whole
            if any(bench.has_run(c) and bench.verdict(c).failure for c in (without, whole)):
                return
