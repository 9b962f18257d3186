"""TVM against NumPy. Only this oracle sees a fault in a lowering that every build shares."""

from __future__ import annotations

from collections.abc import Iterator

from generators.core.choices import Chooser
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.config import WITNESS, Config
from oracles.judging.graph.bench import GraphBench


def _propose(scope: Scope, _bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    # Level 0 shows the same lowering in half the time. TVM's default is what people run.
    yield WITNESS, Config(scope.ir) if choose.chance(0.15) else scope.plain


ORACLE = Oracle(
    "TVM against NumPy",
    _propose,
    share=2,
    seeks_rare_calls=True,
    in_check=InCheck(first=True, on_lone_calls=True),
)
