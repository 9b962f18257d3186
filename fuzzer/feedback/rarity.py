"""Of several programs, which to test: the one whose calls have been tested least.

Drawing a program takes milliseconds, and compiling it a hundred times as long.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from generators.core.triggers import Site

P = TypeVar("P")

# In turn. A third of the programs are taken as they come, since a bug may need what no trait says.
_CANDIDATES = (8, 8, 1)


def _kinds(sites: Sequence[Site]) -> set[tuple[str, str]]:
    return {(site.operator, trait) for site in sites for trait in ("", *site.traits)}


class Rarity(Generic[P]):
    """For one oracle of one language."""

    def __init__(self, sites: Callable[[P], Sequence[Site]]) -> None:
        self._sites = sites
        self._tested: Counter[tuple[str, str]] = Counter()
        self._picks = 0

    def _worth(self, sites: Sequence[Site]) -> float:
        # A longer program costs more, and its first failure hides the rest.
        rare = math.fsum((1 + self._tested[kind]) ** -2 for kind in _kinds(sites))
        return rare / math.sqrt(len(sites) or 1)

    def pick(self, draw: Callable[[], P]) -> P:
        """It counts as tested even if TVM declines it, or that one would be picked for ever."""
        programs = [draw() for _ in range(_CANDIDATES[self._picks % len(_CANDIDATES)])]
        candidates = ((program, self._sites(program)) for program in programs)
        program, sites = max(candidates, key=lambda each: self._worth(each[1]))
        self._tested.update(_kinds(sites))
        self._picks += 1
        return program
