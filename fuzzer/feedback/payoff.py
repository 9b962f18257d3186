"""Whether an arm lately gains more from mutating its corpus than from drawing programs afresh.

At first it does not: nearly any fresh program reaches new code, and a neighbour mostly repeats.
"""

from __future__ import annotations

from collections import defaultdict

from fuzzer.feedback.shares import Arm, Yield

# Of an arm's time, this much goes on finding that out, once it has had this long.
PROBED_SHARE, _FIRST_SECONDS = 0.05, 30.0


class Payoff:
    def __init__(self) -> None:
        # By arm, and by whether the programs were neighbours.
        self._yields: dict[tuple[Arm, bool], Yield] = defaultdict(Yield)

    def add(self, arm: Arm, mutated: bool, seconds: float, yielded: float) -> None:
        self._yields[arm, mutated].add(seconds, yielded)

    def favours_corpus(self, arm: Arm) -> bool:
        near, fresh = self._yields[arm, True], self._yields[arm, False]
        is_unknown = near.seconds < PROBED_SHARE * (fresh.seconds - _FIRST_SECONDS)
        return is_unknown or near.rate > fresh.rate
