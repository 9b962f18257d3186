"""Takes from a program what a known bug needs, or all that it does not need.

What takes a `Run` raises `IllTyped` and `WouldTrap`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

from generators.core.bounds import WouldTrap
from generators.core.grammar import Grammar, P, Run
from generators.core.tensors import IllTyped
from generators.core.triggers import ANY, Pattern, Site, covered, holds


def sites_of(grammar: Grammar[P], run: Run[P]) -> list[Site]:
    """With the values that each call is given."""
    return grammar.sites(run.program, run.inputs, run.arrays)


def alone(grammar: Grammar[P], run: Run[P], kept: Collection[int]) -> Run[P]:
    """Just these calls, on the values that they had."""
    part = grammar.only(run.program, kept)
    return Run.of(part, next(grammar.inputs_for(part, run)), run.witness)


def _less(grammar: Grammar[P], run: Run[P], places: Sequence[int], trait: str) -> Run[P] | None:
    with suppress(IllTyped, WouldTrap):
        program, inputs = grammar.less(run, places, trait)
        if program is not run.program:
            return Run.of(program, inputs, run.witness)
    return None


def _fewest(sites: Sequence[Site], patterns: Sequence[Pattern]) -> set[int]:
    """The calls of the pattern that has the fewest: the program loses least with those."""
    named = [pattern for pattern in patterns if pattern != Pattern(ANY)] or patterns
    matches = sorted((covered(sites, [pattern]) for pattern in named), key=len)
    return set(*matches[:1])


def without(grammar: Grammar[P], run: Run[P], patterns: Sequence[Pattern]) -> Run[P] | None:
    """The same calls less a trait that the patterns need, or else the other calls, if any."""
    sites = sites_of(grammar, run)
    for pattern in patterns:
        for trait in sorted(pattern.traits):
            other = _less(grammar, run, covered(sites, [pattern]), trait)
            if other and not holds(sites_of(grammar, other), patterns):
                return other
    rest = grammar.standing(run.program, set(range(len(sites))) - _fewest(sites, patterns))
    return alone(grammar, run, rest) if rest and patterns else None


def isolated(grammar: Grammar[P], run: Run[P], patterns: Sequence[Pattern]) -> Run[P]:
    """The calls that the patterns cover, with as few other traits as edits can take away."""
    sites = sites_of(grammar, run)
    kept = covered(sites, patterns)
    if named := [pattern for pattern in patterns if pattern.name != ANY]:
        # Beside a named call, a bug of its own may need just this neighbour. A filler cannot.
        kept = [at for at in kept if sites[at].filler or covered([sites[at]], named)]
    if 0 < len(kept) < len(sites):
        sites = sites_of(grammar, run := alone(grammar, run, kept))
    needed = {trait for pattern in patterns for trait in pattern.traits}
    for at in covered(sites, [pattern for pattern in patterns if pattern != Pattern(ANY)]):
        for trait in sorted(sites[at].traits - needed):
            other = _less(grammar, run, [at], trait) if trait in sites[at].traits else None
            if other and holds(plainer := sites_of(grammar, other), patterns):
                run, sites = other, plainer
    return run


def avoiding(grammar: Grammar[P], program: P, triggers: Collection[Sequence[Pattern]]) -> P:
    """Without the fewest calls that complete each trigger, if a program is left."""
    sites = grammar.sites(program)
    gone = {at for patterns in triggers for at in _fewest(sites, patterns)}
    kept = grammar.standing(program, set(range(len(sites))) - gone)
    with suppress(IllTyped):
        grammar.sites(rest := grammar.only(program, kept))
        return grammar.canonical(rest)[0] if rest.operators else program
    return program
