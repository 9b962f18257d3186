"""Runs a default campaign, and times the first finding that is credited to each thing sought."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fuzzer.store.history import Record, moment, read_history
from fuzzer.store.store import Store
from fuzzer.triage.finding import Finding
from oracles.sandbox.installation import SetupError

_POLL_SECONDS = 5


def campaign_in(store: Store) -> Record:
    records, _ = read_history(store.work)
    if len(records) != 1:
        raise SetupError(f"{store.crashes} has records of {len(records)} campaigns, and needs one")
    return records[0]


@dataclass
class Score:
    store: Store
    sought: Sequence[str]
    credit: Callable[[Finding], list[str]]
    # The ids that were there before the campaign. They earn nothing.
    known: Collection[str] = ()
    # By a finding's id.
    credited: dict[str, list[str]] = field(default_factory=dict)

    def update(self) -> None:
        self.store.refresh()
        for id_, finding in self.store.findings.items():
            if id_ not in self.credited and id_ not in self.known:
                self.credited[id_] = self.credit(finding)

    @property
    def missed(self) -> list[str]:
        found = {name for names in self.credited.values() for name in names}
        return [name for name in self.sought if name not in found]

    def firsts(self) -> dict[str, tuple[int, str]]:
        """The second of the campaign at which each was found, and the finding; earliest first."""
        start, firsts = campaign_in(self.store).started, dict[str, tuple[int, str]]()
        new = (self.store.findings[id_] for id_ in self.credited)
        for finding in sorted(new, key=lambda finding: finding.found):
            if not (found := moment(finding.found)) or found < start:
                raise SetupError(f"{finding.id} is older than the campaign in {self.store.crashes}")
            for name in self.credited[finding.id]:
                firsts.setdefault(name, (int((found - start).total_seconds()), finding.id))
        return firsts


def beside(
    earlier: Path, folder: Path, sought: Sequence[str], credit: Callable[[Finding], list[str]]
) -> Score:
    """The score of a campaign in this folder, which is given an earlier one's findings."""
    if not (earlier / "crashes").is_dir():
        raise SetupError(f"{earlier} holds no crashes/")
    shutil.copytree(earlier / "crashes", folder / "crashes", ignore=shutil.ignore_patterns(".*"))
    store = Store(folder)
    return Score(store, sought, credit, known=set(store.findings))


def run_campaign(score: Score, arguments: Sequence[str]) -> None:
    """Until it ends by itself, or nothing is missed."""
    out = score.store.crashes.parent
    command = [sys.executable, "-m", "fuzzer", "--out", str(out), *arguments]
    with (log := out / "output.txt").open("w") as output:
        campaign = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        while campaign.poll() is None and score.missed:
            with suppress(subprocess.TimeoutExpired):
                campaign.wait(_POLL_SECONDS)
            score.update()
    finally:
        campaign.terminate()
        campaign.wait()
    if campaign.returncode not in (0, 1):
        raise SetupError(f"the campaign failed: {log.read_text().strip()[-300:]}")
