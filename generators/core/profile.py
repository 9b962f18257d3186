"""What a batch of programs is drawn from. Profiles vary from batch to batch (swarm testing)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from generators.core.interest import Interest


@dataclass(frozen=True)
class Profile:
    ir: str
    operators: tuple[str, ...]
    dtypes: tuple[str, ...]
    # What guards and motifs may use beyond this batch's own operators.
    permitted: frozenset[str]
    features: frozenset[str] = frozenset()
    min_calls: int = 0
    max_calls: int = 30
    # The most elements of a fresh tensor. Results may be a few times larger.
    max_size: int = 1 << 13
    # How often a dim is long, when the feature is on.
    long_rate: float = 0.12
    # How often a long dim is longer than a block of GPU threads.
    huge_rate: float = 0.2
    # The motifs to draw, by name, in nearly every program. By default any, in about half of them.
    motifs: tuple[str, ...] = ()
    # How many of them a program holds at least, if there is room.
    templates: int = 1
    # Programs to replay, mutate and splice.
    seeds: tuple[Any, ...] = ()
    # If there are any, a program is made of their near neighbours alone.
    around: tuple[Any, ...] = ()
    # Or else, if there is one, of what a pass looks for.
    interest: Interest | None = None
