"""The state of a campaign, for the screen and for the summary."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fuzzer.campaign.messages import Plan
from fuzzer.campaign.tally import COMPARISONS, FAST_PATH_EVENTS, STATEFUL, Tally
from fuzzer.feedback.coverage import Coverage
from fuzzer.store.store import Store
from fuzzer.triage.finding import Finding
from fuzzer.triage.titles import title
from fuzzer.triage.wording import plain_message
from oracles.backends.api import FAST_PATHS


@dataclass
class Sighting:
    first_seconds: float
    new: bool = False
    hits: int = 0
    # It was marked as fixed on this build or an earlier one.
    returned: bool = False
    # A smaller reproducer has been kept beside it.
    smaller: bool = False


@dataclass
class Progress:
    store: Store
    start: float
    seconds: float | None = None
    programs: int | None = None
    log: Path | None = None
    # One a language. Empty until TVM has started.
    plans: tuple[Plan, ...] = ()
    tally: Tally = field(default_factory=Tally)
    coverage: Coverage = field(default_factory=Coverage)
    sightings: dict[str, Sighting] = field(default_factory=dict)
    reducing: int = 0
    cpu_seconds: float = 0.0
    end: float | None = None
    # The signal that ended it early, or what went wrong.
    stopped_by: str = ""
    error: str = ""

    @property
    def elapsed(self) -> float:
        return (self.end or time.monotonic()) - self.start

    @property
    def seconds_left(self) -> float | None:
        return None if self.seconds is None else max(0.0, self.seconds - self.elapsed)

    @property
    def oracles(self) -> list[str]:
        return list(dict.fromkeys(name for plan in self.plans for name in plan.oracles))

    def saw(self, id_: str, hits: int) -> Sighting:
        sighting = self.sightings.setdefault(id_, Sighting(self.elapsed))
        sighting.hits += hits
        return sighting

    def findings(self) -> list[tuple[Finding, Sighting]]:
        """Those that this campaign met: the new ones first, and then by severity."""
        seen = [(self.store.findings[id_], sighting) for id_, sighting in self.sightings.items()]
        return sorted(seen, key=lambda pair: (not pair[1].new, pair[0].rank))

    @property
    def new_findings(self) -> int:
        return sum(sighting.new for sighting in self.sightings.values())

    @property
    def idle_plugin_passes(self) -> list[str]:
        """Those that were to be tested, and have neither changed a program nor failed."""
        counts, blamed = self.tally.passes, {one.culprit.name for one, _ in self.findings()}
        own = (x for p in self.plans for x in p.passes if x in p.scope.build.all_plugin_passes)
        return [x for x in dict.fromkeys(own) if not counts[x, "changed"] and x not in blamed]

    @property
    def stateful_passes(self) -> list[str]:
        return [name for name, what in self.tally.passes if what == STATEFUL]

    def to_json(self) -> dict[str, Any]:
        tally = self.tally

        def table(counts: Any, rows: Any, columns: tuple[str, ...]) -> dict[str, dict[str, int]]:
            return {row: {column: counts[row, column] for column in columns} for row in rows}

        return {
            **{k: tally.events[k] for k in ("programs", "invalid", "unconfirmed", "blocked")},
            "unreduced": self.reducing,
            "seed": self.plans[0].seed if self.plans else None,
            "wall_seconds": round(self.elapsed, 2),
            "cpu_seconds": round(self.cpu_seconds, 2),
            "known_seconds": round(tally.seconds.get("known", 0.0), 2),
            "recognition": {key: tally.events[key] for key in ("audited", "overturned")},
            "comparisons": table(tally.comparisons, self.oracles, COMPARISONS),
            "languages": {
                ir: {
                    **{key: tally.languages[ir, key] for key in ("programs", "verdicts")},
                    "cpu_seconds": tally.languages[ir, "cpu_milliseconds"] / 1000,
                }
                for ir in (plan.scope.ir for plan in self.plans)
            },
            "coverage": self.coverage.to_json(),
            "operators": dict(sorted(tally.operators.items())),
            "unjudged": table(
                tally.elements, sorted({n for n, _ in tally.elements}), ("elements", "unjudged")
            ),
            "passes": table(
                tally.passes, sorted({n for n, _ in tally.passes}), ("applied", "changed")
            ),
            "targets": table(
                tally.targets, sorted({n for n, _ in tally.targets}), ("compiled", "executed")
            ),
            "schedule_steps": table(
                tally.steps, sorted({n for n, _ in tally.steps}), ("drawn", "accepted")
            ),
            "fast_paths": table(tally.fast_paths, FAST_PATHS, FAST_PATH_EVENTS),
            "refusals": dict(tally.refusals.most_common()),
            "witness_disagreements": dict(tally.disagreements.most_common()),
            "findings": [
                {
                    **summary_of(
                        finding, self.store.folders[finding.id], self.store.related(finding.id)
                    ),
                    "new": sighting.new,
                    "returned": sighting.returned,
                    "hits": sighting.hits,
                    "first_seen_seconds": round(sighting.first_seconds, 2),
                }
                for finding, sighting in self.findings()
            ],
        }


def summary_of(finding: Finding, folder: Path, related: list[str]) -> dict[str, Any]:
    return {
        "id": finding.id,
        "path": str(folder),
        "ir": finding.ir,
        "title": title(finding),
        "kind": finding.kind,
        "oracle": finding.trial.oracle,
        "blame": finding.blame,
        "message": plain_message(finding.failure.message),
        "operators": finding.trial.program.operators,
        "hits": finding.hits,
        "status": finding.status,
        "reduced": finding.reduced,
        "trigger": finding.identity.trigger,
        "related": related,
        "exposure": finding.diagnosis.exposure,
        "ordinary": finding.diagnosis.ordinary,
        "regression": finding.regression,
        "component": finding.component,
        "located": finding.measured is not None,
        "suspects": list(map(asdict, finding.diagnosis.suspects)),
    }
