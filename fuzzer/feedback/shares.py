"""Shares a campaign's time among its arms: each oracle of each language."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

# A language, and one of its oracles.
Arm: TypeAlias = tuple[str, str]

# An arm has this much of its usual share, whatever it yields.
FLOOR = 0.6
# Of the time, at least, for the passes that the user came to test, however little they reach.
ASKED_SHARE = 0.5
# What was yielded counts half after this share of the time so far, or after a few batches.
_MEMORY, _LEAST_MEMORY_SECONDS = 0.25, 8.0


@dataclass
class Yield:
    seconds: float = 0.0
    _recent: float = 0.0
    _recent_seconds: float = 0.0

    def add(self, seconds: float, yielded: float) -> None:
        kept = 0.5 ** (seconds / max(_LEAST_MEMORY_SECONDS, _MEMORY * self.seconds))
        self.seconds += seconds
        self._recent = kept * self._recent + yielded
        self._recent_seconds = kept * self._recent_seconds + seconds

    @property
    def rate(self) -> float:
        """Lately, in a second."""
        return self._recent / self._recent_seconds if self._recent_seconds else 0.0


@dataclass
class _Account:
    usual: float
    running: int = 0
    finished: int = 0
    seconds: float = 0.0
    # Each second is divided by the share that it had at the time.
    charged: float = 0.0
    yielded: Yield = field(default_factory=Yield)

    @property
    def pending(self) -> float:
        """The seconds that its running batches are likely to take."""
        return self.running * (self.seconds / self.finished if self.finished else 1.0)


class Shares:
    def __init__(self, usual: Mapping[Arm, float], asked: Sequence[Arm], by_yield: bool) -> None:
        """Arms begin in the order of `usual`. Those `asked` for test the user's own passes."""
        self._accounts = {arm: _Account(share) for arm, share in usual.items()}
        self._asked, self._by_yield = asked, by_yield
        self._elsewhere = 0.0

    def share(self, arm: Arm) -> float:
        """The part above the floor is in proportion to the usual one too, or a small arm's one
        lucky batch would give it the campaign."""
        own, known = self._accounts[arm], [x for x in self._accounts.values() if x.yielded.seconds]
        total = sum(one.usual * one.yielded.rate for one in known)
        if not (self._by_yield and own.yielded.seconds and total):
            return own.usual
        mean = total / sum(one.usual for one in known)
        return own.usual * (FLOOR + (1 - FLOOR) * own.yielded.rate / mean)

    def seconds(self, arm: Arm) -> float:
        return self._accounts[arm].seconds

    def take(self, able: Sequence[Arm]) -> Arm:
        """The one that is furthest behind, which begins a batch."""
        accounts = self._accounts
        spent = {arm: one.seconds + one.pending for arm, one in accounts.items()}
        owed = sum(spent[arm] for arm in self._asked) <= ASKED_SHARE * (
            sum(spent.values()) + self._elsewhere
        )
        able = [arm for arm in able if owed and arm in self._asked] or able
        arm = min(
            (arm for arm in accounts if arm in able),
            key=lambda arm: accounts[arm].charged + accounts[arm].pending / self.share(arm),
        )
        accounts[arm].running += 1
        return arm

    def finish(
        self, arm: Arm, seconds: float, yielded: float, on_new: float = 0.0, on_known: float = 0.0
    ) -> None:
        """Seconds on failures take nothing from an arm's floor, nor from the arms asked for."""
        one = self._accounts[arm]
        self._elsewhere += (on_new + on_known) * (arm not in self._asked)
        one.running, one.finished = one.running - 1, one.finished + 1
        one.seconds += seconds
        # A first batch reaches what any would, so it says nothing.
        if one.finished > 1:
            one.yielded.add(seconds + on_known, yielded)
        one.charged += seconds / self.share(arm)
