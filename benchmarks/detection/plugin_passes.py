"""The modes that test a plugin's passes as their author would, and give credit by blame."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.detection.scoring import Score, campaign_in
from fuzzer.store.store import Store
from fuzzer.triage.finding import Finding
from oracles.sandbox.installation import SetupError


def _blamed(finding: Finding, names: Collection[str]) -> list[str]:
    return [name for name in finding.blame.split(" + ") if name in names]


@dataclass(frozen=True)
class Suite:
    """The passes are numbered, so that a score does not say what their faults are."""

    file: str
    ir: str
    stem: str
    unsound_count: int
    sound_count: int

    @property
    def plugin(self) -> Path:
        return Path(__file__).with_name(self.file)

    @property
    def unsound(self) -> list[str]:
        return [f"{self.stem}{n + 1:02}" for n in range(self.unsound_count)]

    @property
    def sound(self) -> list[str]:
        return [f"Sound{self.stem}{n + 1}" for n in range(self.sound_count)]

    def arguments(self, names: Sequence[str]) -> list[str]:
        passes = ",".join([*names, *self.sound])
        choice = [f"--ir={self.ir}", "--oracles=passes", f"--passes={passes}"]
        return [*choice, f"--plugin={self.plugin}"]

    def credit(self, finding: Finding) -> list[str]:
        """Nothing if it blames two unsound passes, since one may only have set the other up."""
        names = _blamed(finding, self.unsound)
        return names if len(set(names)) == 1 else []

    def finished(self, store: Store) -> Score:
        if not (names := [name for name in self.unsound if name in campaign_in(store).passes]):
            raise SetupError(f"{store.crashes}: its campaign did not test {self.file}")
        return Score(store, names, self.credit)

    def remarks(self, score: Score) -> Iterator[str]:
        passes, findings = campaign_in(score.store).passes, score.store.findings.values()
        for name in (*score.missed, *self.sound):
            applied, changed = passes.get(name, (0, 0))
            yield f"  {name} changed {changed} of {applied} programs"
        alarms = [finding.id for finding in findings if _blamed(finding, self.sound)]
        yield f"  findings that blame a sound pass: {', '.join(alarms) or 'none'}"


SUITES = {
    "kernels": Suite("kernel_faults.py", "tir", "Rewrite", 15, 5),
    "fusions": Suite("fusion_faults.py", "relax", "Fusion", 30, 3),
}
