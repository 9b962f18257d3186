"""The `crashes/` folder. A campaign only adds folders to it, and several campaigns may share it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fuzzer.store import folder
from fuzzer.store.files import locked, now
from fuzzer.store.finding import read_finding
from fuzzer.store.ledger import Ledger
from fuzzer.triage.finding import STATUSES, Finding
from fuzzer.triage.identity import groups
from fuzzer.triage.replay import FAILS
from oracles.sandbox.installation import SetupError


def finding_folders(crashes: Path) -> list[Path]:
    if not crashes.is_dir():
        return []
    return sorted(path for path in crashes.iterdir() if path.is_dir() and path.name[0] != ".")


def _setting(finding: Finding) -> tuple[str, str]:
    return finding.environment.get("tvm", ""), finding.plugin


class Store:
    def __init__(self, out: Path, name: str = "crashes") -> None:
        self.crashes = out / name
        self.ledger = Ledger(self.crashes)
        # Logs, the ledger, unfinished reductions and the lock. Git passes over it.
        self.work = self.ledger.work
        # By id, with the folder of each.
        self.findings: dict[str, Finding] = {}
        self.folders: dict[str, Path] = {}
        # By id, the reproducer that tells its identity: for one stored unreduced, its reduced form.
        self.reproducers: dict[str, Finding] = {}
        # What is wrong with each folder, or entry of the ledger, that could not be read.
        self.damaged: dict[Path, str] = {}
        self._groups: dict[str, frozenset[str]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the folders that have appeared."""
        seen = {*self.folders.values(), *self.damaged}
        for path in finding_folders(self.crashes):
            if path not in seen:
                try:
                    finding = read_finding(path)
                    # A copy that the user has kept does not stand for the folder that `mark` finds.
                    if finding.id not in self.folders or path.name == finding.id:
                        self._take(finding, path)
                        self.findings[finding.id] = self.ledger.applied_to(finding)
                except SetupError as error:
                    self.damaged[path] = str(error)

    def _take(self, finding: Finding, path: Path) -> None:
        self.findings[finding.id], self.folders[finding.id] = finding, path
        reduced = None if finding.reduced else self.ledger.smaller(finding)
        self.reproducers[finding.id], self._groups = reduced or finding, {}

    def related(self, id_: str) -> list[str]:
        """The findings that may have the same cause, the most harmful first."""
        if not self._groups:
            self._groups = groups({i: one.keys for i, one in self.reproducers.items()})
        return sorted(self._groups[id_] - {id_}, key=lambda other: self.findings[other].rank)

    def causes(self, statuses: Collection[str] = STATUSES) -> list[list[Finding]]:
        """The findings, with those that are related together. The most harmful come first."""
        found: dict[str, list[Finding]] = {}
        for finding in sorted(self.findings.values(), key=lambda one: one.rank):
            if finding.status in statuses:
                found.setdefault(min([finding.id, *self.related(finding.id)]), []).append(finding)
        return list(found.values())

    def add(self, finding: Finding, twins: Mapping[str, bool] | None = None) -> tuple[str, bool]:
        """Store it, unless it is a stored finding again. Gives the id, and whether that is new.

        `twins` says which of the findings with its first key still fail. One that it does not
        name has been stored since, and counts if that was on the same build and plugin.
        """
        twins = twins or {}
        with locked(self.work):
            self.refresh()
            for id_, other in self.reproducers.items():
                alike = other.identity.keys[0] == finding.identity.keys[0]
                fails = twins.get(id_, _setting(other) == _setting(finding))
                if alike and (fails or id_ == finding.id) and self.folders[id_].exists():
                    return id_, False
            # A damaged folder may have the name, and is not ours to replace.
            while (path := self.crashes / finding.id).exists():
                finding = replace(finding, id=f"{finding.id}0")
            self.ledger.forget(finding.id)
            folder.create(path, finding, self.work / "staging")
            self._take(finding, path)
        return finding.id, True

    def offer(self, id_: str, other: Finding) -> bool:
        """Keep another reproducer beside a finding, if it is the smallest so far."""
        with locked(self.work):
            better = self.ledger.offer(self.findings[id_], other)
        self._take(self.findings[id_], self.folders[id_])
        return better

    def record(self, id_: str, tvm: str, state: str = FAILS, hits: int = 0) -> None:
        """An entry that cannot be read has been named in `damaged`, and is left as it is."""
        with suppress(SetupError), self.ledger.editing(id_) as entry:
            entry.hits += hits
            entry.last_seen = now() if hits else entry.last_seen
            entry.builds.update({tvm: state} if tvm else {})

    def reopen(self, id_: str, tvm: str) -> None:
        """A fixed finding has returned."""
        finding = self.findings[id_]
        self.findings[id_] = replace(finding, mark=replace(finding.mark, status="open"))
        with suppress(SetupError), self.ledger.editing(id_) as entry:
            entry.returned = {finding.mark.fixed_at: tvm}
