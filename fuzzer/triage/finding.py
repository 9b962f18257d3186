"""A finding: a confirmed failure, with all that is needed to show it and to run it again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fuzzer.triage.diagnosis import DEFAULT, OPT_IN, Diagnosis
from fuzzer.triage.identity import UNWRITTEN, Identity, identify
from fuzzer.triage.places import recorded_suspects
from fuzzer.triage.reducer.configs import size_of_config
from generators.core import jsondata
from generators.core.everyday import USUAL_DTYPES
from generators.core.tensors import Array, type_of
from oracles.catalogue.analysers import ANALYSERS
from oracles.config import Config
from oracles.judging.bench import Trial
from oracles.languages.language import Language
from oracles.languages.trials import language_of, trial_to_json
from oracles.outcome import KINDS, POISON, Culprit, Failure, PassView, Script

STATUSES = ("open", "reported", "ignored", "fixed")
# Its result on a build of TVM.
FAILS, PASSES, UNKNOWN = "fails", "passes", "cannot be judged"
# The harder a failure is to miss, the less harm it does. Errors are 2.
_LOUDNESS = {"wrong-result": 0, "data-race": 0, "edge-value": 0, "crash": 1, "hang": 1}
# Their faults show in every pass that asks them.
_INDEX_ANALYSERS = {name for name, analyser in ANALYSERS.items() if analyser.asked_by}
_ODD_TRAITS = {"empty", "scalar", "nan", "extreme"}


def release_order(name: str) -> tuple[int, ...]:
    """A development build comes before the release that it leads to, and a fork, whose name ends
    in brackets, after its own. A build whose version cannot be read is the latest."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", name)
    numbers = [int(number or 0) for number in match.groups()] if match else [10**9, 0, 0]
    return (*numbers, "dev" not in name, name.endswith(")"))


@dataclass(frozen=True)
class Mark:
    """What the user has said of a finding."""

    status: str = "open"
    link: str = ""
    reason: str = ""
    # For one that is fixed: the oldest TVM that has the fix, and when it was marked, in ISO 8601.
    fixed_on: str = ""
    fixed_at: str = ""


@dataclass(frozen=True, eq=False)
class Finding:
    id: str
    trial: Trial
    failure: Failure
    blame: str
    culprit: Culprit
    # Elements that have no one right value are 0 in `expected`.
    expected: tuple[Array, ...]
    observed: tuple[Array, ...]
    script: Script
    environment: Mapping[str, str]
    # Of the campaign that found it.
    seed: int
    # When, in ISO 8601.
    found: str
    # Only a record: it is never loaded from here.
    plugin: str = ""
    # In how many of how many runs it failed.
    failed_runs: tuple[int, int] = (1, 1)
    # False if its campaign ended before the reducer did.
    reduced: bool = True
    # Where `trial` compares two spellings: the wrong one alone, reduced.
    essence: Trial | None = None
    pass_view: PassView | None = None
    mark: Mark = Mark()
    # Whether it fails, for each other TVM that `bisect` has tried it on.
    releases: Mapping[str, str] = field(default_factory=dict)
    hits: int = 1
    # Why its script does not show it, if it did not when it was stored.
    script_fault: str = ""
    # How far each expected element may be off, where only a sandbox can work that out.
    radii: tuple[Array, ...] = ()
    # Its witness, where that is not the same for all programs of the language.
    vouched_by: str = ""
    # What locating it has shown. None until it has been located.
    measured: Diagnosis | None = None
    # These come from the folder's ledger: when it was last met, and its results by build.
    last_seen: str = ""
    builds: Mapping[str, str] = field(default_factory=dict)
    # It was marked as fixed, and has failed since.
    returned: bool = False

    @property
    def ir(self) -> str:
        return self.trial.subject.ir

    @property
    def language(self) -> Language[Any]:
        return language_of(self.trial)

    @property
    def calls(self) -> int:
        return len(self.trial.program.operators)

    @property
    def witness(self) -> str:
        """Where the expected values come from."""
        return self.vouched_by or self.language.grammar.witness(self.trial.program)

    @property
    def kind(self) -> str:
        return self.failure.kind

    @property
    def status(self) -> str:
        return self.mark.status

    @property
    def link(self) -> str:
        return self.mark.link

    @property
    def looks_ordinary(self) -> bool:
        """Going by the reproducer alone."""
        trial = self.essence or self.trial
        sites = self.language.grammar.sites(trial.program, trial.inputs[-1])
        odd = any(site.traits & _ODD_TRAITS for site in sites)
        usual = all(x.dtype.name in USUAL_DTYPES for x in trial.inputs[-1].values())
        return usual and not odd and self.kind != "edge-value"

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Until it has been located, what its record says."""
        if self.measured:
            return self.measured
        subject = (self.essence or self.trial).subject
        plain = replace(subject, level=subject.level or None) == self.language.default_build(
            subject
        )
        suspects = recorded_suspects(self.failure)
        return Diagnosis(suspects, DEFAULT if plain else OPT_IN, self.looks_ordinary)

    @property
    def component(self) -> str:
        return next((suspect.component for suspect in self.diagnosis.suspects), "other")

    @cached_property
    def earlier_results(self) -> Mapping[str, str]:
        """On the builds before the latest that has the bug."""
        states = {**self.releases, **self.builds}
        failing = [release_order(name) for name in states if states[name] == FAILS]
        found = release_order(self.environment.get("tvm", ""))
        # Where it passes even on its own release, that it passes on others shows nothing.
        if (found, PASSES) not in {(release_order(x), state) for x, state in self.releases.items()}:
            failing.append(found)
        latest = max(failing, default=())
        # A build that is no release may pass by a patch of its own.
        patched = {name for name in states if name.endswith(")") and states[name] == PASSES}
        return {x: states[x] for x in states if release_order(x) < latest and x not in patched}

    @cached_property
    def regression(self) -> bool | None:
        """Whether a TVM that is older than one with the bug ran the case rightly. None if no older
        one has judged it."""
        older = self.earlier_results.values()
        return True if self.returned or PASSES in older else False if FAILS in older else None

    @cached_property
    def harm(self) -> int:
        """From 0, silent wrong numbers in ordinary use. Each rarer circumstance weighs more than
        the way of failing does, and a regression moves up past its equals."""
        diagnosis = self.diagnosis
        rarity = (diagnosis.exposure == OPT_IN) + (not diagnosis.ordinary)
        return max(0, 3 * rarity + _LOUDNESS.get(self.kind, 2) - bool(self.regression))

    @property
    def rank(self) -> tuple[int, bool, bool, int, str]:
        """The most harmful sort first. More people build for a CPU than for any one GPU."""
        on_gpu = self.trial.subject.target != "llvm"
        return self.harm, on_gpu, not self.regression, KINDS.index(self.kind), self.id

    def unwritten(self, array: Array) -> Array:
        """The elements of an observed output that still hold what it was filled with beforehand."""
        poisoned = self.trial.subject.guarded and array.dtype != bool
        return np.asarray((array == POISON) & poisoned)

    @property
    def has_unwritten_output(self) -> bool:
        return any(self.unwritten(array).any() for array in self.observed)

    @property
    def has_wrong_type(self) -> bool:
        types = (list(map(type_of, arrays)) for arrays in (self.observed, self.expected))
        return bool(self.observed) and next(types) != next(types)

    @property
    def has_wrong_dtype(self) -> bool:
        return any(x.dtype != y.dtype for x, y in zip(self.observed, self.expected, strict=False))

    @property
    def has_guard_bytes(self) -> bool:
        """Whether an output holds what lay behind a buffer. One such byte is the poison itself."""
        wide = (x for x in self.observed if x.itemsize > 1 and self.trial.subject.guarded)
        return any((x == np.frombuffer(bytes([POISON]) * x.itemsize, x.dtype)).any() for x in wide)

    def _keys_of_values(self) -> Iterator[str]:
        """Some wrong values tell their cause, whichever operator gave them."""
        subject = self.trial.subject
        if subject.passes or subject.schedule or subject.target != "llvm":
            return
        for right, seen in zip(self.expected, self.observed, strict=False):
            if right.shape != seen.shape or right.dtype != seen.dtype or seen.dtype == bool:
                continue
            with np.errstate(all="ignore"):
                wanted, got = (x.astype("float64")[right != seen] for x in (right, seen))
            if self.ir != "tir" and self.unwritten(got).any():
                yield UNWRITTEN
            elif len(got) == 1 and np.isfinite(got[0]) and not 1e-3 < abs(got[0] or 1) < 1e9:
                yield f"{got[0]} for {wanted[0]}"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Findings that share one are related: by their identity, or by suspect and trigger."""
        diagnosis, keys = self.diagnosis, (*self.identity.keys, *self._keys_of_values())
        if not (self.measured and diagnosis.suspects):
            return keys
        first = diagnosis.suspects[0]
        traits = sorted({trait for pattern in self.identity.patterns for trait in pattern.traits})
        # Operators of one file copy their lowerings from each other, with what those forget.
        ignored = {attribute.partition("=")[0] for attribute in diagnosis.ignored}
        unread = (trait for trait in traits if ignored.intersection(re.split("[=/]", trait)))
        # An importer's one file holds all its converters, and each forgets by itself.
        is_converter = "/frontend/" in first.file
        causes = [f"{first if is_converter else first.file} ignores {x}" for x in unread]
        if is_converter and first.function and self.has_wrong_dtype:
            causes.append(f"{first} gives a wrong dtype")
        if first.function and (text := self.identity.symptom.text) and self.failure.place:
            causes.append(f"{first} raises {text}")
        if (self.trial.subject.schedule and first.function) or first.function in _INDEX_ANALYSERS:
            causes.append(f"{first} | {self.identity.symptom.kind}")
        # A whole file or pass holds many bugs, so there the operators must agree too.
        trigger = traits if traits and first.file.endswith(".py") else self.identity.patterns
        return *keys, *causes, f"{self.ir} | {first} | {' + '.join(map(str, trigger))}"

    @property
    def is_flaky(self) -> bool:
        return self.failed_runs[0] < self.failed_runs[1]

    @property
    def needs_repeats(self) -> bool:
        """Its counted runs may all have failed by luck, where an earlier one did not."""
        return self.is_flaky or self.script.repeats

    @cached_property
    def identity(self) -> Identity:
        trial = self.essence or self.trial
        sites = self.language.grammar.sites(trial.program, trial.inputs[-1])
        return identify(self.failure, trial.subject, sites, self.culprit, self.plugin)

    @property
    def size(self) -> tuple[float, ...]:
        """Of two reproducers of one bug, the better one is less."""
        return not self.reduced, self.is_flaky, *size_of(self.trial)


def size_of(trial: Trial) -> tuple[float, ...]:
    return size_of_config(trial.subject), *language_of(trial).grammar.size(trial.program)


def with_id(finding: Finding) -> Finding:
    """The id is made from the reproducer, so that it never stands for another."""
    words = f"{finding.ir * (finding.ir != Config().ir)} {finding.kind} {finding.blame}"
    slug = re.sub(r"[^a-z0-9_]+", "-", words.lower())[:60].strip("-")
    digest = jsondata.digest([finding.identity.keys[0], trial_to_json(finding.trial)])
    return replace(finding, id=f"{slug}-{digest[:8]}")
