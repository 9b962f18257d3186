"""The identity of a reduced failure: a pure function gives its ordered keys.

Failures with the same first key are one finding. Findings that share any key are related. Both
are equalities, so the order in which failures arrive changes nothing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from fuzzer.triage.symptom import Symptom, wrong_part
from generators.core.triggers import VALUE_TRAITS, Pattern, Site
from oracles.catalogue import schedules
from oracles.catalogue.target_kinds import GPU_KINDS, kind_of
from oracles.config import Config
from oracles.languages import LANGUAGES
from oracles.languages.language import Language
from oracles.outcome import HOST_ACCESS, WRONG_VALUES, Culprit, Failure

UNWRITTEN = "a loop with no steps leaves its result unwritten"
ALIASED = "a write in place does not reach the tensors that share its memory"
STRIDES_REJECTED = "a kernel rejects an argument's strides"
_IN_PRIMITIVE = "schedule/schedule.py:"
_STRIDES = re.compile(r"Mismatched \w+\.strides")


@dataclass(frozen=True)
class Identity:
    symptom: Symptom
    # The trigger: what the bug needs of the configuration, and of the program.
    marks: frozenset[str]
    patterns: tuple[Pattern, ...]
    # From the most particular.
    keys: tuple[str, ...]
    # The nodes that an importer's error needs before the one that raises it, in order.
    producers: tuple[str, ...] = ()

    @property
    def trigger(self) -> str:
        return _joined([*sorted(self.marks), *self.patterns], " + ")


def _joined(parts: Iterable[object], gap: str = " | ") -> str:
    return gap.join(filter(None, map(str, parts)))


def marks_of(config: Config) -> frozenset[str]:
    """The parts of a configuration that a bug may need, without their arguments."""
    marks = set()
    for name, value in config.departures().items():
        if isinstance(value, tuple):
            marks |= {f"{name}:{step.name}" for step in value}
        elif name == "target":
            # GPU targets share their schedules, and so most of their bugs.
            marks.add("target" if kind_of(value) in GPU_KINDS else f"target:{value}")
        elif name not in ("level", "guarded", "device"):
            marks.add(f"{name}:{value}")
    return frozenset(marks | ({"optimised"} if config.level else set()))


def _needed_marks(config: Config) -> frozenset[str]:
    """Of a schedule, not the steps that only prepare a nest."""
    blamed = schedules.blamed(config)
    return marks_of(replace(config, schedule=tuple(s for s in config.schedule if s.name in blamed)))


def _pattern(site: Site, config: Config) -> Pattern:
    lesser = [trait for trait in VALUE_TRAITS if trait in site.details][1:]
    traits = site.traits.difference(lesser)
    # A family shares its lowering, but a pass matches each operator by code of its own. And with
    # no trait to tie two operators, a shared name is all that would.
    shared = bool(traits) and not config.passes
    return Pattern(site.family if shared else site.operator, traits)


def _patterns(symptom: Symptom, config: Config, sites: Sequence[Site]) -> tuple[Pattern, ...]:
    if config.schedule:
        # The steps name the kernel's loops and blocks, which keeps a reducer from changing much.
        return tuple(sorted({Pattern(site.family) for site in sites}, key=str))
    if symptom.names_cause:
        # The place says which check failed, and so which details matter.
        telling = [site for site in sites if site.kinds or not site.filler] or sites
        return tuple(sorted({Pattern(site.family, site.kinds) for site in telling}, key=str))
    return tuple(sorted((_pattern(site, config) for site in sites), key=str))


def _links(
    symptom: Symptom, config: Config, culprit: Culprit, sites: Sequence[Site]
) -> Iterator[list[object]]:
    """The ways in which one cause is known to give findings with different triggers."""
    needed = [site for site in sites if not site.filler] or sites
    families = _joined(sorted({site.family for site in needed}), " + ")
    kinds = _joined(sorted({kind for site in sites for kind in site.kinds}), " + ")
    if symptom.names_cause:
        # An importer's converters share a file, the names of their methods and Python's errors.
        yield [symptom.place, symptom.text, sites[0].family if symptom.statement and sites else ""]
        # One file lacks one case, for operators that share its code.
        if kinds and not culprit.name:
            file = symptom.place.split(" in ")[0]
            yield [file, kinds, "" if file.startswith("target/") else families]
        return
    # A fault shows as wrong values or as one error or another, by the chance of shapes. But a
    # converter that raises and one that gives wrong values have mostly forgotten different things.
    steps = schedules.culprit(config) if culprit.name == "schedule" else ""
    if LANGUAGES[config.ir].links_by_operator:
        yield [culprit.name, steps, families, "as imported" * bool(symptom.statement)]
    if not culprit.broad and symptom == Symptom("crash", "", "run"):
        # A kernel that leaves its bounds crashes or gives wrong values, by chance.
        symptom = Symptom(WRONG_VALUES[0])
    # The binding passes on every error that has no place of its own.
    placed = symptom.place and not symptom.place.startswith("cython/")
    if not culprit.broad or (placed and (culprit.name or not symptom.is_downstream)):
        yield [culprit.name, symptom.kind, symptom.place, symptom.text]
    if kinds and all(site.filler for site in sites):
        yield [culprit.name, kinds]
    if culprit.name == "target" and "empty" in kinds:
        # Every kernel is launched alike, whichever operator has nothing to do.
        yield [culprit.name, "empty"]
    elif culprit.name == "target" and len(needed) == 1 < len(sites):
        yield [culprit.name, "fused"]


def _failing(symptom: Symptom, sites: Sequence[Site]) -> list[int]:
    """The place of the node whose converter has raised, if there is one."""
    named = [at for at, x in enumerate(sites) if symptom.statement.startswith(f"{x.operator}.")]
    return (named or [at for at, site in enumerate(sites) if not site.filler])[-1:]


def _of_importer(symptom: Symptom, sites: Sequence[Site]) -> list[object]:
    """Many nodes, and many forms of an operand, lead to one statement of a node's converter. Where
    that only calls other code, the operands' kinds say what was wrong."""
    failing = [sites[at] for at in _failing(symptom, sites)]
    if "frontend/" in symptom.place:
        return [symptom.statement, *(site.family for site in failing)]
    # A converter that knows only float32 fails alike for the narrower and the wider.
    kinds = {"float" if "float" in kind else kind for site in failing for kind in site.kinds}
    return [symptom.statement, *(Pattern(site.family, frozenset(kinds)) for site in failing)]


def _producers(symptom: Symptom, language: Language[Any], sites: Sequence[Site]) -> tuple[str, ...]:
    """Arithmetic on shapes is imported by rules of its own, so only what comes before it counts."""
    earlier = sites[: min(_failing(symptom, sites), default=0)] if symptom.statement else ()
    before = (site.operator for site in earlier if not site.filler)
    return tuple(takewhile(lambda operator: operator not in language.shape_operators, before))


def identify(
    failure: Failure, config: Config, sites: Sequence[Site], culprit: Culprit, plugin: str = ""
) -> Identity:
    """`config` and `sites` are those of the reduced trial."""
    symptom = Symptom.of(failure, plugin)
    # A primitive that raises has seen loops and blocks, and knows nothing of operators.
    in_primitive = config.schedule and _IN_PRIMITIVE in failure.detail
    patterns = () if in_primitive else _patterns(symptom, config, sites)
    language = LANGUAGES[config.ir]
    producers = _producers(symptom, language, sites)
    found = by_family = Identity(symptom, _needed_marks(config), patterns, (), producers)
    if language.has_converters and failure.kind in WRONG_VALUES:
        # Those of a family are often copies, and each copy needs its own fix.
        apart = [replace(site, family=site.operator) for site in sites]
        found = replace(found, patterns=_patterns(symptom, config, apart))
    # Targets share most of their lowering, and so may share a bug.
    anywhere = frozenset(re.sub("^target:.*", "target", mark) for mark in found.marks)
    loosely = replace(by_family, marks=anywhere).trigger
    triggers: list[list[object]] = [[found.trigger, wrong_part(failure)], [loosely]]
    if symptom.statement:
        # Two converters may each lose what a third needs, and each needs its own fix.
        triggers = [[*(failing := _of_importer(symptom, sites)), *producers], failing]
    own = ([failure.kind, symptom.place, symptom.text, *needs] for needs in triggers)
    keys = [
        _joined([config.ir, *parts]) for parts in (*own, *_links(symptom, config, culprit, sites))
    ]
    # Every language is compiled by the same C++.
    if symptom.names_cause and symptom.place.endswith(".cc") and not symptom.statement:
        keys.append(_joined([symptom.place, symptom.text]))
    # A search that runs on several threads raises a check's error again, from its thread pool.
    if symptom.text and "meta_schedule/" in symptom.place:
        keys.append(_joined([config.ir, symptom.text, found.trigger]))
    # A converter that leaves its result ill described trips whichever comes next.
    keys += [_joined([config.ir, "after", first]) for first in producers[:1]]
    # Every kernel checks its arguments' layout by the same code.
    if failure.stage == "run" and _STRIDES.search(failure.message):
        keys.append(STRIDES_REJECTED)
    # dlight's last rule gives up in silence, whichever operator's kernel it cannot bind.
    if failure.is_host_access:
        keys.append(_joined([config.ir, culprit.name, HOST_ACCESS]))
    # A reduction over nothing is left unwritten, whichever operator asked for it.
    if config.guarded and symptom.is_downstream and any("empty" in x.kinds for x in sites):
        keys.append(UNWRITTEN)
    if failure.kind in WRONG_VALUES and language.writes_to_a_view(sites):
        keys.append(ALIASED)
    return replace(found, keys=tuple(dict.fromkeys(keys)))


def groups(keys: Mapping[str, Iterable[str]]) -> dict[str, frozenset[str]]:
    """For each id, all those that shared keys lead to, itself among them."""
    by_key = defaultdict(list)
    for id_, own in keys.items():
        for key in own:
            by_key[key].append(id_)
    found = {id_: frozenset({id_}) for id_ in keys}
    for ids in by_key.values():
        joined = frozenset().union(*(found[id_] for id_ in ids))
        found.update(dict.fromkeys(joined, joined))
    return found
