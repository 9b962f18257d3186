"""What a bug needs of a program, in terms that every language can give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

# Traits of an operand's values, from the most telling. A reduced program keeps only its first.
VALUE_TRAITS = ("nan", "extreme", "large", "negative", "zero")
# Stands for the name of any operator.
ANY = "*"


@dataclass(frozen=True)
class Site:
    """One call of a program, and what is unusual about it."""

    operator: str
    # The operators that share its lowering.
    family: str
    # Of its operands' types and of where it stands, such as "float16", "empty" or "constant".
    kinds: frozenset[str] = frozenset()
    # Of its attributes, shapes and values, such as "keepdims", "long" or "negative".
    details: frozenset[str] = frozenset()
    # A reducer puts this operator in place of any that a bug does not need in particular.
    filler: bool = False
    # Where `operator` stands for several that TVM treats alike, the one that the program has.
    written: str = ""

    @property
    def traits(self) -> frozenset[str]:
        return self.kinds | self.details


@dataclass(frozen=True)
class Pattern:
    """The calls of an operator or a family that have at least these traits."""

    name: str
    traits: frozenset[str] = frozenset()

    def covers(self, site: Site) -> bool:
        named = self.name in (site.operator, site.family, ANY)
        return named and self.traits <= site.kinds | site.details

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(sorted(self.traits))}]" if self.traits else self.name


def holds(sites: Sequence[Site], patterns: Sequence[Pattern]) -> bool:
    """Whether there are calls for all the patterns."""
    if len(sites) < len(patterns) or not all(any(map(p.covers, sites)) for p in patterns):
        return False
    return all(sum(map(p.covers, sites)) >= count for p, count in Counter(patterns).items())


def covered(sites: Sequence[Site], patterns: Sequence[Pattern]) -> list[int]:
    """The places of the calls that one of the patterns covers."""
    return [at for at, site in enumerate(sites) if any(p.covers(site) for p in patterns)]
