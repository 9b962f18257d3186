"""Which planted fault a finding is, told by replaying it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.detection.faults import SITES, select, write_plugin
from fuzzer.triage.finding import Finding
from fuzzer.triage.replay import FAILS, PASSES, replay
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner


@dataclass(frozen=True)
class Replayer:
    """A TVM in which each of `names` can be switched on and off."""

    runner: Runner
    folder: Path
    names: Sequence[str]

    def _state(self, finding: Finding, *planted: str) -> str:
        select(self.folder, planted)
        return replay(self.runner, finding).state

    def credit(self, finding: Finding) -> list[str]:
        """The fault with which alone it fails, provided that it passes with none."""
        if self._state(finding) != PASSES:
            return []
        subject = finding.trial.subject
        sites = {*finding.trial.program.operators, subject.target}
        sites |= {step.name for step in subject.passes}
        # The order only saves time.
        for name in sorted(self.names, key=lambda name: SITES[name] not in sites):
            if self._state(finding, name) == FAILS:
                return [name]
        return []


@contextmanager
def replayer(names: Sequence[str]) -> Iterator[Replayer]:
    with tempfile.TemporaryDirectory() as folder:
        plugin = write_plugin(Path(folder), names)
        with Runner(Installation(plugin=str(plugin))) as runner:
            yield Replayer(runner, Path(folder), names)
