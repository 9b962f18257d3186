"""The counts of a campaign. Workers send theirs, and the coordinator adds them up."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields

COMPARISONS = ("compiled", "screened", "vacuous")
FAST_PATH_EVENTS = ("used", "fallbacks", "audited", "disagreed")
# Of a pass that has failed only in a process where it had seen other modules.
STATEFUL = "stateful"


@dataclass
class Tally:
    # "programs", "invalid" and the like.
    events: Counter[str] = field(default_factory=Counter)
    # By (oracle, one of `COMPARISONS`).
    comparisons: Counter[tuple[str, str]] = field(default_factory=Counter)
    operators: Counter[str] = field(default_factory=Counter)
    # Output elements, by (operator, "elements" or "unjudged").
    elements: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By (pass, "applied", "changed" or `STATEFUL`).
    passes: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By (target, "compiled" or "executed").
    targets: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By (schedule primitive, "drawn" or "accepted").
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By (fast path or `audit.ANY`, one of `FAST_PATH_EVENTS`).
    fast_paths: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By (language, "programs", "verdicts" or "cpu_milliseconds").
    languages: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By TVM's words, without numbers and names.
    refusals: Counter[str] = field(default_factory=Counter)
    # Runs on which a language's witnesses disagreed, by operator.
    disagreements: Counter[str] = field(default_factory=Counter)
    # By a known finding's id.
    hits: Counter[str] = field(default_factory=Counter)
    # The workers' time, by what it went on: "testing", "new" findings and "known" ones.
    seconds: dict[str, float] = field(default_factory=Counter)  # type: ignore[arg-type]

    def add(self, other: Tally) -> None:
        for counter in fields(self):
            getattr(self, counter.name).update(getattr(other, counter.name))

    @property
    def verdicts(self) -> int:
        compared = sum(n for (_, how), n in self.comparisons.items() if how != "vacuous")
        # A target that nothing can run is tested by being compiled.
        others = (key for key in self.targets if key[0] != "llvm" and key[1] == "compiled")
        return compared + sum(
            self.targets[t, how] - self.targets[t, "executed"] for t, how in others
        )
