"""Compares findings with their labels: the cause of each, and the place that must change."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

from fuzzer.store.store import Store
from fuzzer.triage.diagnosis import DEFAULT, Suspect
from fuzzer.triage.finding import Finding
from fuzzer.triage.identity import groups
from oracles.outcome import WRONG_VALUES

LABELS = Path(__file__).with_name("labels.tsv")


@dataclass(frozen=True)
class Label:
    # One local fix would close all the findings that share it.
    cause: str
    # Without its folder, which TVM often changes.
    file: str
    function: str

    def is_at(self, suspect: Suspect) -> bool:
        """A stripped library does not name its functions, so for C++ the file is enough."""
        own, theirs = self.function.split("."), suspect.function.split(".")
        named = not self.file.endswith(".py") or all(map(str.__eq__, own, theirs))
        return PurePath(suspect.file).name == self.file and named


def read_labels(path: Path = LABELS) -> dict[str, Label]:
    with path.open(encoding="utf-8", newline="") as file:
        return {row.pop("id"): Label(**row) for row in csv.DictReader(file, delimiter="\t")}


def _is_wrong(finding: Finding) -> bool:
    return finding.kind in (*WRONG_VALUES, "data-race")


def _is_ordinary(finding: Finding) -> bool:
    return finding.diagnosis.exposure == DEFAULT and finding.diagnosis.ordinary


def figures(store: Store, labels: Mapping[str, Label]) -> dict[str, int]:
    """Of the findings that have a label."""
    found = {id_: one for id_, one in store.findings.items() if id_ in labels}
    group = {id_: min([id_, *store.related(id_)]) for id_ in found}
    cause = {id_: labels[id_].cause for id_ in found}
    merged = set(groups({id_: (group[id_], cause[id_]) for id_ in found}).values())
    related, causes = len(set(group.values())), len(set(cause.values()))

    def located(most: int) -> int:
        return sum(any(map(labels[i].is_at, x.diagnosis.suspects[:most])) for i, x in found.items())

    return {
        "findings": len(found),
        "groups of related findings": related,
        "labelled causes": causes,
        "causes, where related findings count once too": len(merged),
        "of those, with wrong results": sum(any(_is_wrong(found[i]) for i in x) for x in merged),
        "of those, in ordinary use": sum(any(_is_ordinary(found[i]) for i in x) for x in merged),
        "groups that repeat another's cause": related - len(merged),
        "findings whose first suspect is right": located(1),
        "findings with it among the first three": located(3),
    }
