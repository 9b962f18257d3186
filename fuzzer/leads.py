"""Programs on which a choosy pass has fired. Its faults lie near them, so they are mutated."""

from __future__ import annotations

from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace

from fuzzer.reducer import graph
from generators import edits
from generators.bounds import WouldTrap
from generators.choices import Chooser
from generators.profile import Profile
from generators.program import IllTyped, Program
from oracles.bench import Bench, Trial
from oracles.config import NUMPY, Config
from oracles.oracle import Scope
from oracles.outcome import Failure

# A pass is choosy if it changes less than one program in this many.
_CHOOSY = 20
_KEPT = 8
# Of the `passes` oracle's batches.
_FOLLOWED = 0.4
# Room for a lead and its context.
_CALLS = 14


def trimmed(bench: Bench, config: Config) -> Program:
    """Without the calls that the configuration's last pass does not need in order to fire."""
    trial = Trial("passes", bench.program, tuple(bench.first_inputs(1)), NUMPY, config)
    for index in reversed(range(len(trial.program.calls))):
        rest = [other for other in range(len(trial.program.calls)) if other != index]
        with suppress(IllTyped, WouldTrap):
            part = graph.alone(trial, rest)
            changes = Bench(bench.runner, part.program, part.inputs).changes(config)
            if rest and not isinstance(changes, Failure) and changes[-1]:
                trial = part
    # A screen takes a name such as v0 for a call's result, and a cut leaves it to an input.
    return edits.renamed(trial.program, edits.canonical_names(trial.program))


class Leads:
    """One worker's. They are soon found again, so they are not stored."""

    def __init__(self) -> None:
        self._programs: dict[str, deque[Program]] = {}
        self._applied: Counter[str] = Counter()
        self._changed: Counter[str] = Counter()
        # Programs that it changed, and programs drawn from its leads.
        self._attention: Counter[str] = Counter()
        self._following = ""

    def note(self, bench: Bench, config: Config, changed: bool) -> None:
        name = config.passes[-1].name
        self._attention[name] += changed or name == self._following
        if name == self._following:
            return
        self._applied[name] += 1
        self._changed[name] += changed
        if changed and self._changed[name] * _CHOOSY <= self._applied[name]:
            self._programs.setdefault(name, deque(maxlen=_KEPT)).append(trimmed(bench, config))

    def follow(
        self, oracle: str, scope: Scope, profile: Profile, choose: Chooser
    ) -> tuple[Scope, Profile] | None:
        """Now and then, a batch around the leads of the pass that has had the least attention."""
        self._following = ""
        if oracle != "passes" or not self._programs or not choose.chance(_FOLLOWED):
            return None
        name = self._following = min(self._programs, key=self._attention.__getitem__)
        self._attention[name] += 1
        return replace(scope, focus=name), replace(
            profile,
            seeds=tuple(self._programs[name]),
            features=profile.features - {"motifs"} | {"seeds"},
            max_calls=_CALLS,
        )
