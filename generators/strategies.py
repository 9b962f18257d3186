"""The Hypothesis strategy for programs, and an endless seeded stream of its examples."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generators.builder import Builder
from generators.grammar import draw_program
from generators.profile import Profile
from generators.program import Program

T = TypeVar("T")

_integers = lru_cache(maxsize=4096)(st.integers)
_BUFFER_BYTES = 8192


@st.composite
def programs(draw: st.DrawFn, profile: Profile) -> Program:
    return draw_program(Builder(lambda low, high: draw(_integers(low, high)), profile))


def examples(strategy: st.SearchStrategy[T], seed: int) -> Iterator[T]:
    """Independent examples, the same for the same seed.

    `@given` would mostly give near copies of the example before, and would keep them all in memory.
    """
    drawn: list[T] = []

    @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(example: T) -> None:
        drawn.append(example)

    rng = random.Random(seed)
    while True:
        collect.hypothesis.fuzz_one_input(rng.randbytes(_BUFFER_BYTES))  # type: ignore[attr-defined]
        while drawn:
            yield drawn.pop()
