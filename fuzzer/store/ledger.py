"""What campaigns and replays have seen of each finding. It is kept outside the finding's folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from fuzzer.store.files import locked, read_json, write_json
from fuzzer.store.finding import finding_to_json, read_finding, texts
from fuzzer.triage.finding import Finding
from generators.core.jsondata import member
from generators.core.tensors import IllTyped
from oracles.sandbox.installation import SetupError

FORMAT = 1


@dataclass
class Entry:
    # Beyond those that the finding itself records.
    hits: int = 0
    last_seen: str = ""
    # Its latest result, by TVM's version.
    builds: dict[str, str] = field(default_factory=dict)
    # The TVM on which it returned, by the `fixed_at` of the mark that this overrides.
    returned: dict[str, str] = field(default_factory=dict)


class Ledger:
    """One file a finding, in the `.work` of the folder that holds it."""

    def __init__(self, crashes: Path) -> None:
        self.work = crashes / ".work"

    def _path(self, id_: str) -> Path:
        return self.work / "ledger" / f"{id_}.json"

    def read(self, id_: str) -> Entry:
        """Raises `SetupError`."""
        if not (path := self._path(id_)).exists():
            return Entry()
        data = read_json(path, FORMAT)
        try:
            hits, last_seen = member(data, "hits", int), member(data, "last_seen", str)
            return Entry(hits, last_seen, texts(data, "builds"), texts(data, "returned"))
        except IllTyped as error:
            raise SetupError(f"{path}: not a valid entry of a ledger: {error}") from None

    @contextmanager
    def editing(self, id_: str) -> Iterator[Entry]:
        """Raises `SetupError`, and leaves the file alone, if that cannot be read."""
        with locked(self.work):
            yield (entry := self.read(id_))
            write_json(self._path(id_), {"format": FORMAT, **asdict(entry)})

    def applied_to(self, finding: Finding) -> Finding:
        """As it stands now. Raises `SetupError`."""
        entry, mark = self.read(finding.id), finding.mark
        if mark.status == "fixed" and (tvm := entry.returned.get(mark.fixed_at)):
            mark = replace(mark, status="open", reason=f"it was fixed, and returned on TVM {tvm}")
            finding = replace(finding, returned=True)
        hits = finding.hits + entry.hits
        return replace(
            finding, mark=mark, hits=hits, last_seen=entry.last_seen, builds=entry.builds
        )

    def _smaller_path(self, id_: str) -> Path:
        return self.work / "smaller" / f"{id_}.json"

    def smaller(self, finding: Finding) -> Finding | None:
        """A smaller reproducer that a campaign has met, which `reduce` adopts."""
        try:
            other = read_finding(self._smaller_path(finding.id))
        except SetupError:
            return None
        return other if other.size < finding.size else None

    def offer(self, finding: Finding, other: Finding) -> bool:
        """Keep `other` if it is the smallest reproducer so far."""
        if better := other.size < (self.smaller(finding) or finding).size:
            write_json(
                self._smaller_path(finding.id), finding_to_json(replace(other, id=finding.id))
            )
        return better

    def forget(self, id_: str) -> None:
        """What was kept for a finding that the user has since deleted."""
        for path in (self._path(id_), self._smaller_path(id_)):
            path.unlink(missing_ok=True)
