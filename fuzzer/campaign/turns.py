"""The reductions that wait for another turn, so that a slow one holds no worker for long."""

from __future__ import annotations

from collections.abc import Iterable

from fuzzer.campaign.messages import Paused

# Of the workers' time. Most failures are reduced in their first turn, which is not counted here.
SHARE = 0.2
# In a campaign's last seconds nothing is put off, or it would be stored unreduced.
_LAST_SECONDS, _SECONDS_EACH = 100.0, 15.0


class Turns:
    def __init__(self, inherited: Iterable[Paused]) -> None:
        self._waiting = {one.key: one for one in inherited}
        self._seconds = {True: 0.0, False: 0.0}

    def add(self, paused: Paused) -> None:
        self._waiting[paused.key] = paused

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def charge(self, seconds: float, resumed: bool) -> None:
        self._seconds[resumed] += seconds

    def has_time(self, seconds_left: float | None) -> bool:
        """Whether a reduction that is put off now would still be finished."""
        needed = _LAST_SECONDS + _SECONDS_EACH * len(self._waiting)
        return seconds_left is None or seconds_left > needed

    def is_too_early(self, elapsed: float, seconds_left: float | None) -> bool:
        """What cannot be put off again could take all of a short campaign, so it gets only half."""
        return not self.has_time(seconds_left) and elapsed < (seconds_left or 0)

    def take(self, at_once: bool) -> Paused | None:
        """The one that has had the fewest turns, if they are short of their share."""
        is_due = self._seconds[True] <= SHARE * sum(self._seconds.values())
        if not (self._waiting and (is_due or at_once)):
            return None
        return self._waiting.pop(min(self._waiting.values(), key=lambda one: one.turns_had).key)
