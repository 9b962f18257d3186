"""Level 0 against level 4.

On Relax `opt_level` alone changes nothing. So level 0 is the unfused pipeline with LLVM's
optimiser off, and level 4 the fusing pipeline with LLVM at its highest.
"""

from __future__ import annotations

from collections.abc import Iterator

from generators.choices import Chooser
from oracles.bench import Bench
from oracles.config import Config
from oracles.oracle import Oracle, Pair, Scope


def _propose(scope: Scope, _bench: Bench, _choose: Chooser) -> Iterator[Pair]:
    yield scope.plain, Config(scope.ir, level=4)


ORACLE = Oracle("level 0 against level 4", _propose, share=2, symmetric=True)
