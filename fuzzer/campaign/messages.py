"""What passes between the coordinator and its workers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from fuzzer.campaign.tally import Tally
from fuzzer.feedback.spotting import Seed
from fuzzer.triage.finding import Finding
from generators.core.profile import Profile
from oracles.backends.api import FAST_PATHS, FastPaths
from oracles.checks.oracle import Oracle, Scope
from oracles.judging.bench import Trial
from oracles.languages import LANGUAGES
from oracles.languages.language import Language
from oracles.outcome import Build, Failure
from oracles.sandbox.coverage.meter import Reached


@dataclass(frozen=True)
class Plan:
    """What a campaign tests in one language."""

    seed: int
    scope: Scope
    profile: Profile
    oracles: tuple[str, ...]
    fast_paths: FastPaths = frozenset(FAST_PATHS)

    @property
    def language(self) -> Language[Any]:
        return LANGUAGES[self.scope.ir]

    def oracle(self, name: str) -> Oracle:
        return self.language.oracles[name]

    def admits(self, seed: Seed) -> bool:
        return seed.ir == self.scope.ir and self.profile.permitted.issuperset(
            seed.program.operators
        )

    def is_asked_for(self, passes: Iterable[str]) -> bool:
        """Whether the user named or wrote one of these."""
        return not {*self.scope.passes, *self.scope.build.plugin_passes}.isdisjoint(passes)

    def share(self, name: str) -> float:
        """The oracle's part of a campaign's time, relative to those of all plans."""
        oracles = sum(self.oracle(each).share for each in self.oracles)
        return self.language.share * self.oracle(name).share / oracles

    @property
    def passes(self) -> list[str]:
        return [name for each in self.oracles for name in self.oracle(each).passes(self.scope)]

    @property
    def targets(self) -> list[str]:
        return [name for each in self.oracles for name in self.oracle(each).targets(self.scope)]


@dataclass(frozen=True)
class Paused:
    """A reduction that waits for its next turn."""

    key: str
    trial: Trial
    # None if an earlier campaign left it.
    failure: Failure | None = None
    turns_had: int = 0
    # Another campaign or worker met it, and this may be its only copy.
    is_inherited: bool = True


@dataclass(frozen=True)
class Batch:
    """Programs for one oracle, from one varied profile. The plan and `number` decide them."""

    plan: Plan
    number: int
    oracle: str
    count: int
    # The stored findings. A pool leaves out those that the worker has been sent already.
    known: tuple[Finding, ...]
    # To go on with, before any program.
    resumed: Paused | None = None
    # Whether a slow reduction is `Paused`.
    takes_turns: bool = False
    # No further program is begun after this long. Time on failures does not count.
    seconds: float = float("inf")
    # If there are any, they raised one signal, and the programs are their neighbours.
    seeds: tuple[Seed, ...] = ()
    # The ids of the findings that have been seen to fail in this campaign.
    live: frozenset[str] = frozenset()
    # How long a worker may spend on preparing coverage. With None it measures none.
    preparation: float | None = None

    def after(self, sent: set[Finding]) -> Batch:
        """For a worker that has been sent these findings, to which it adds the rest."""
        unsent = tuple(finding for finding in self.known if finding not in sent)
        sent.update(unsent)
        return replace(self, known=unsent)


@dataclass(frozen=True)
class Ready:
    build: Build


@dataclass(frozen=True)
class Broken:
    """The worker cannot go on."""

    reason: str


@dataclass(frozen=True)
class Reducing:
    """The best form so far of a failure. None once that has been settled."""

    key: str
    trial: Trial | None


@dataclass(frozen=True)
class Found:
    """A confirmed failure."""

    key: str
    finding: Finding
    # The stored findings with its first key, and whether each still fails.
    twins: Mapping[str, bool] = field(default_factory=dict)
    # It is being reduced, and is stored as it is only if the campaign ends first.
    is_held: bool = False


@dataclass(frozen=True)
class Rerun:
    """A stored finding's result on this build."""

    id: str
    state: str


@dataclass(frozen=True)
class Logged:
    text: str


@dataclass(frozen=True)
class Preparing:
    """Coverage is being prepared, and this share is done."""

    share: float


@dataclass(frozen=True)
class Covered:
    """What a worker has reached for the first time."""

    batch: int
    news: Reached
    program: Any = None


@dataclass(frozen=True)
class Finished:
    batch: int
    # Without the time that went on failures: an oracle is not held back for finding them.
    seconds: float
    seconds_on_new: float = 0.0
    seconds_on_known: float = 0.0
    # The findings that nothing had met before in this campaign.
    first_met: int = 0


Event: TypeAlias = (
    Ready
    | Broken
    | Tally
    | Reducing
    | Paused
    | Found
    | Rerun
    | Seed
    | Logged
    | Preparing
    | Covered
    | Finished
)
