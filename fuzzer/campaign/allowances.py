"""Keeps one pass whose faults are many from taking a campaign's time from all the others."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable

# The failures of one pass may take this long, and this share of a worker's time on top.
_FIRST_SECONDS, _SHARE = 15.0, 0.02


class Allowances:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._start = clock, clock()
        self._spent: dict[str, float] = defaultdict(float)

    def charge(self, name: str, seconds: float) -> None:
        self._spent[name] += seconds

    def are_spent(self, names: Iterable[str]) -> bool:
        allowed = _FIRST_SECONDS + _SHARE * (self._clock() - self._start)
        return any(self._spent.get(name, 0) > allowed for name in names)
