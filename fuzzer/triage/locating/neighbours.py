"""Programs near a reproducer: those that pass, and those that a real model would hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from fuzzer.triage.wording import OF_SHAPES, as_argument, listed, of_trait, on_types, settings_of
from generators.core import dtypes
from generators.core.bounds import WouldTrap
from generators.core.grammar import Run
from generators.core.tensors import IllTyped, Inputs, type_of
from generators.core.values import is_extreme
from oracles.judging.bench import Trial
from oracles.languages.trials import language_of

_INPUT_SETS = 3
# Most of a reducer's candidates are ill typed, and cost next to nothing.
_CANDIDATES_A_REDUCTION = 40
_OF_TYPES = {*map(dtypes.family, dtypes.ALL), *OF_SHAPES, "scalar", "mixed dtypes"}


@dataclass(frozen=True, eq=False)
class Neighbour:
    change: str
    trial: Trial
    # The attributes that it leaves at their defaults, each as "name=value", if that is all.
    attributes: tuple[str, ...] = ()


def _sets(run: Run[Any], trial: Trial, program: Any) -> Iterator[Inputs]:
    for inputs in language_of(trial).grammar.inputs_for(program, run):
        with suppress(WouldTrap):
            if not run.witness(program, inputs).undefined:
                yield inputs


def _is_legal(trial: Trial, program: Any) -> bool:
    return not language_of(trial).misuse(program, trial.subject)


def without_a_trait(trial: Trial, run: Run[Any]) -> Iterator[Neighbour]:
    """Each lacks one thing that is unusual about a call. Attributes come first."""
    grammar = language_of(trial).grammar
    sites, stated = grammar.sites(run.program, run.inputs), grammar.stated(run.program)
    traits = [(at, trait) for at, site in enumerate(sites) for trait in sorted(site.traits)]
    for at, trait in sorted(traits, key=lambda x: not settings_of(x[1], stated[x[0]])):
        with suppress(IllTyped, WouldTrap):
            program, inputs = grammar.less(run, [at], trait)
            left = grammar.sites(program, inputs)
            if len(left) == len(sites) and trait not in left[at].traits:
                run.witness(program, inputs)
                settings = settings_of(trait, stated[at])
                if _is_legal(trial, program):
                    other = replace(trial, program=program, inputs=(inputs,))
                    change = _change(run, trial, other, of_trait(trait, stated[at]) or trait)
                    yield Neighbour(change, other, tuple(settings))


def smaller(trial: Trial, run: Run[Any]) -> Iterator[Neighbour]:
    """One from each way of reducing. The reducer found that they do not fail alike."""
    grammar = language_of(trial).grammar
    for reduction in grammar.reductions(fillers=False):
        with suppress(IllTyped, WouldTrap):
            for program in islice(reduction(run), _CANDIDATES_A_REDUCTION):
                with suppress(IllTyped, WouldTrap):
                    if not program.operators or grammar.size(program) >= grammar.size(run.program):
                        continue
                    if _is_legal(trial, program) and (
                        one := next(_sets(run, trial, program), None)
                    ):
                        other = replace(trial, program=program, inputs=(one,))
                        yield Neighbour(_change(run, trial, other), other)
                        break


def _traits(trial: Trial) -> list[str]:
    """In words, but for those that the inputs' types show."""
    grammar = language_of(trial).grammar
    calls = zip(grammar.sites(trial.program), grammar.stated(trial.program), strict=True)
    own = ((trait, stated) for site, stated in calls for trait in sorted(site.traits - _OF_TYPES))
    return [words for trait, stated in own if (words := of_trait(trait, stated))]


def _change(run: Run[Any], trial: Trial, other: Trial, trait: str = "") -> str:
    """All that it differs in, since a reader takes what is named for the trigger."""
    ours, theirs = trial.program.operators, other.program.operators
    given, taken = trial.inputs[-1], other.inputs[-1]
    lost = [name for name in ours if name not in theirs]
    # What a lost call had goes without saying.
    if not lost:
        left = {words.partition("=")[0] for words in _traits(other)}
        lost = [*filter(None, [trait]), *(x for x in _traits(trial) if x.split("=")[0] not in left)]
        lost += [f"the input {name}" for name in given if name not in taken and not lost]
    changes = [f"without {listed(list(dict.fromkeys(lost)))}"] * bool(lost)
    changes += ["with fewer calls"] * (len(theirs) < len(ours) and set(theirs) == set(ours))
    if len(run.witness(other.program, taken).outputs) < len(run.evaluation.outputs):
        changes.append("with fewer outputs")
    if any(type_of(x) != type_of(given[name]) for name, x in taken.items() if name in given):
        changes.append(on_types(other))
    return ", ".join(changes) or "with a part changed or taken away"


def is_telling(trial: Trial, neighbour: Neighbour) -> bool:
    """That a program passes with none of the calls that matter shows nothing."""
    sites = language_of(trial).grammar.sites(trial.program)
    needed = {site.operator for site in sites if not site.filler}
    return not needed or not needed.isdisjoint(neighbour.trial.program.operators)


def everyday(trial: Trial, run: Run[Any]) -> Iterator[Neighbour]:
    """In float32, on larger tensors and ordinary values. The most realistic comes first."""
    with suppress(IllTyped, WouldTrap):
        for program in language_of(trial).grammar.everyday(run):
            with suppress(IllTyped, WouldTrap):
                sets = islice(_sets(run, trial, program), _INPUT_SETS)
                tame = [one for one in sets if not any(map(is_extreme, one.values()))]
                if tame and _is_legal(trial, program):
                    # The reproducer's own values come first, and are the least realistic.
                    other = replace(trial, program=program, inputs=tuple(reversed(tame)))
                    yield Neighbour(on_types(other), other)


def plainer_configs(trial: Trial) -> Iterable[Neighbour]:
    subject = trial.subject
    for field in ("schedule", "passes", "options", "importer"):
        if steps := getattr(subject, field):
            plainer = replace(subject, **{field: steps[:-1]})
            name = as_argument(steps[-1]) if field == "importer" else steps[-1].name
            return [Neighbour(f"without {name}", replace(trial, subject=plainer))]
    if subject.target != "llvm":
        plainer = replace(subject, target="llvm", device="", gpu_rules="")
        return [Neighbour("on the target llvm", replace(trial, subject=plainer))]
    return []
