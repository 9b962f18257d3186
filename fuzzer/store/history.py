"""What each campaign reached and found, kept for the HTML report. One small file a campaign."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from fuzzer.store.files import read_json, write_json
from generators.core.jsondata import expect, member
from generators.core.tensors import IllTyped, require
from oracles.sandbox.installation import SetupError

FORMAT = 1
KEPT_CAMPAIGNS = 60
# The state of one that is running, or was killed.
UNFINISHED = "unfinished"
_MAX_NUMBER = 1 << 60
_MAX_SECONDS = 10**9


@dataclass(frozen=True)
class Record:
    started: datetime
    seconds: int
    state: str
    tvm: str
    # Its languages, with commas between them.
    ir: str
    seed: int
    programs: int
    verdicts: int
    # Each of these tables has a row for all that was on offer, reached or not.
    # Compiled, screened and vacuous comparisons.
    oracles: Mapping[str, tuple[int, ...]]
    # Calls.
    operators: Mapping[str, tuple[int, ...]]
    # Times applied, and times that it changed the program.
    passes: Mapping[str, tuple[int, ...]]
    # Programs compiled, and programs executed.
    targets: Mapping[str, tuple[int, ...]]
    # The second at which each was first met, its hits, and 1 if it was new.
    findings: Mapping[str, tuple[int, ...]]
    # For "oracles", "operators", "passes" and "targets": why each of the others was not on offer.
    left_out: Mapping[str, Mapping[str, str]]
    # By operator: output elements, and those left unjudged. A record may lack it.
    unjudged: Mapping[str, tuple[int, ...]]
    # It may lack these too. By file: blocks or branches reached, and all that it has.
    coverage: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Each point is a second, and the blocks reached by then.
    curve: Sequence[tuple[int, ...]] = ()
    # The lines of each of the plugin's files.
    never_ran: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @property
    def ended(self) -> datetime:
        return self.started + timedelta(seconds=self.seconds)

    @property
    def new_findings(self) -> dict[str, int]:
        """The second at which each was found."""
        return {id_: second for id_, (second, _, new) in self.findings.items() if new}


WIDTHS = {"oracles": 3, "operators": 1, "passes": 2, "targets": 2, "findings": 3, "unjudged": 2}
WIDTHS["coverage"] = 2


def moment(text: str) -> datetime | None:
    """From ISO 8601."""
    with suppress(ValueError, OverflowError):
        # Python 3.10 takes only one spelling of an offset.
        text = re.sub(r"([+-]\d\d)(\d\d)$", r"\1:\2", text.replace("Z", "+00:00"))
        when = datetime.fromisoformat(text)
        when = when.replace(tzinfo=when.tzinfo or timezone.utc).astimezone(timezone.utc)
        return when if 1970 <= when.year < 9000 else None
    return None


def write_record(path: Path, record: Record) -> None:
    """A record is not worth a campaign, so this raises nothing."""
    data = asdict(record) | {"started": record.started.isoformat(timespec="seconds")}
    with suppress(OSError):
        write_json(path, {"format": FORMAT, **data})
        for old in sorted(path.parent.glob("[0-9]*.json"))[:-KEPT_CAMPAIGNS]:
            old.unlink(missing_ok=True)


def _count(value: Any, what: str, most: int = _MAX_NUMBER) -> int:
    require(0 <= (count := expect(value, int, what)) <= most, f"{what} is out of range")
    return count


def _table(data: Any, key: str) -> dict[str, tuple[int, ...]]:
    rows = {}
    for name, row in member(data, key, dict).items():
        require(len(expect(row, list, repr(name))) >= WIDTHS[key], f"{name!r} lacks counts")
        rows[name] = tuple(_count(count, repr(name)) for count in row[: WIDTHS[key]])
    return rows


def _counts(row: Any, what: str, width: int | None = None) -> tuple[int, ...]:
    require(width in (None, len(expect(row, list, what))), f"{what} needs {width} numbers")
    return tuple(_count(count, what) for count in row)


def _from_json(data: Any) -> Record:
    if not (started := moment(member(data, "started", str))):
        raise IllTyped("'started' is not a time")
    reasons = member(data, "left_out", dict)
    return Record(
        started=started,
        seconds=_count(data.get("seconds"), "'seconds'", _MAX_SECONDS),
        state=member(data, "state", str),
        tvm=member(data, "tvm", str),
        ir=member(data, "ir", str),
        seed=member(data, "seed", int),
        programs=_count(data.get("programs"), "'programs'"),
        verdicts=_count(data.get("verdicts"), "'verdicts'"),
        oracles=_table(data, "oracles"),
        operators=_table(data, "operators"),
        passes=_table(data, "passes"),
        targets=_table(data, "targets"),
        findings=_table(data, "findings"),
        left_out={
            key: {
                name: expect(why, str, "a reason")
                for name, why in member(reasons, key, dict).items()
            }
            for key in reasons
        },
        unjudged=_table(data, "unjudged") if "unjudged" in data else {},
        coverage=_table(data, "coverage") if "coverage" in data else {},
        curve=[_counts(p, "a point", 2) for p in expect(data.get("curve", []), list, "'curve'")],
        never_ran={
            file: _counts(lines, repr(file))
            for file, lines in expect(data.get("never_ran", {}), dict, "'never_ran'").items()
        },
    )


def read_history(work: Path) -> tuple[list[Record], list[str]]:
    """The records, the oldest first, and what is wrong with each file that cannot be read."""
    records, damaged = [], []
    for path in sorted((work / "history").glob("[0-9]*.json")):
        try:
            records.append(_from_json(read_json(path)))
        except SetupError as error:
            damaged.append(str(error))
        except IllTyped as error:
            damaged.append(f"{path}: not a valid record of a campaign: {error}")
    return sorted(records, key=lambda record: record.started), damaged
