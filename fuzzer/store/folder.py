"""The files of one finding. They belong to the user: only the user's own commands change them."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

from fuzzer.store.files import dumps, locked, read_json, write_atomically, write_durably, write_json
from fuzzer.store.finding import (
    FILE_NAME,
    FORMAT,
    finding_from_json,
    finding_to_json,
    folder_of,
    read_finding,
)
from fuzzer.store.ledger import Ledger
from fuzzer.triage.finding import Finding
from fuzzer.triage.scripts import EMULATOR, emulator_script, repro_script
from fuzzer.triage.writeup import report_markdown

# Of each file as it was generated, so that a later release can tell whether it has been edited.
_DIGESTS = "generated"


def _generated(finding: Finding) -> dict[str, str]:
    files = {"repro.py": repro_script(finding), "report.md": report_markdown(finding)}
    return files | ({EMULATOR: text} if (text := emulator_script(finding)) else {})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def create(folder: Path, finding: Finding, staging: Path) -> None:
    """It appears whole or not at all."""
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        files = _generated(finding)
        data = finding_to_json(finding) | {_DIGESTS: {k: _digest(x) for k, x in files.items()}}
        for name, text in (files | {FILE_NAME: dumps(data) + "\n"}).items():
            write_durably(staging / name, text)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def ledger_of(path: Path) -> Ledger | None:
    """That of the `crashes` folder which holds the finding, if one does."""
    parent = (folder_of(path) or path).resolve().parent
    return Ledger(parent) if parent.name == "crashes" or (parent / ".work").is_dir() else None


def load(path: Path) -> Finding:
    """With what the ledger adds to it. Raises `SetupError`."""
    finding, ledger = read_finding(path), ledger_of(path)
    return ledger.applied_to(finding) if ledger else finding


def _is_as_generated(path: Path, digests: Collection[object]) -> bool:
    with suppress(OSError):
        return _digest(path.read_text("utf-8", errors="replace")) in digests
    return False


def _record_of(path: Path) -> Path:
    return folder / FILE_NAME if (folder := folder_of(path)) else path


def _unused_name(record: Path, word: str) -> Path:
    names = (record.with_stem(f"{record.stem}.{word}{at}") for at in count(1))
    return next(name for name in names if not name.exists())


def set_aside(path: Path) -> Path:
    """Copies the record to a new file beside it."""
    return Path(shutil.copy(record := _record_of(path), _unused_name(record, "earlier")))


def add_smaller(path: Path, finding: Finding) -> Path:
    """Writes another record to a new file beside the one that stays."""
    write_json(file := _unused_name(_record_of(path), "smaller"), finding_to_json(finding))
    return file


def amend(
    path: Path, change: Callable[[Finding], Mapping[str, Any]], overwrite: bool = False
) -> dict[Path, str]:
    """Set the keys that `change` gives, and drop those that it gives None.

    A generated file follows the record, unless the user has edited it and there is no `overwrite`.
    Gives the text that each such file would have had. Raises `SetupError`.
    """
    ledger, folder = ledger_of(path), folder_of(path)
    record = _record_of(path)
    with locked(ledger.work) if ledger else nullcontext():
        old, data = read_finding(path), read_json(record, FORMAT)
        changes = change(old)
        data = {
            k: v for k, v in (data | dict(changes)).items() if v is not None or k not in changes
        }
        before, after, edited = _generated(old), _generated(finding_from_json(data)), {}
        stored = data.get(_DIGESTS)
        digests = dict(stored) if isinstance(stored, dict) else {}
        for name in (x for x in after if folder and (overwrite or after[x] != before.get(x))):
            file, known = record.with_name(name), (digests.get(name), _digest(before.get(name, "")))
            if overwrite or _is_as_generated(file, known) or not (name in before or file.exists()):
                write_atomically(file, after[name])
                data[_DIGESTS] = digests = digests | {name: _digest(after[name])}
            else:
                edited[file] = after[name]
        write_json(record, data)
    return edited
