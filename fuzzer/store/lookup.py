"""Finds the findings that a path or an id on the command line stands for."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path

from fuzzer.store.finding import FILE_NAME, folder_of
from fuzzer.store.folder import ledger_of, load
from fuzzer.store.store import Store, finding_folders
from fuzzer.triage.finding import Finding
from oracles.sandbox.installation import SetupError

_NAMED = 10


def locate(text: str, out: Path) -> list[Path]:
    """A finding's folder or file, a folder of findings, or an id or a part of one in `out`."""
    path = Path(text).expanduser()
    if not path.exists():
        return [_by_id(text, out / "crashes")]
    if not path.is_dir() or any((path / name).exists() for name in (FILE_NAME, "repro.py")):
        return [path]
    if (path / "crashes").is_dir():
        return finding_folders(path / "crashes")
    if not (folders := finding_folders(path)) and any(path.glob("*.json")):
        raise SetupError(f"{text} holds no finding's folder; if its files are findings, name them")
    return folders


def locate_one(text: str, out: Path) -> Path:
    if len(found := locate(text, out)) != 1:
        raise SetupError(f"{text} holds {len(found)} findings; name one")
    return found[0]


def _by_id(text: str, crashes: Path) -> Path:
    folders = {folder.name: folder for folder in finding_folders(crashes)}
    matches = [text] if text in folders else [name for name in folders if text.lower() in name]
    if len(matches) == 1:
        return folders[matches[0]]
    if matches:
        more = f" and {len(matches) - _NAMED} more" if len(matches) > _NAMED else ""
        raise SetupError(f"{text} could be any of: {', '.join(matches[:_NAMED])}{more}")
    near = " or ".join(difflib.get_close_matches(text, folders))
    raise SetupError(
        f"{text}: no such file, nor such a finding in {crashes}"
        + (f"; did you mean {near}?" if near else "")
    )


def related_to(findings: Mapping[Path, Finding]) -> dict[Path, list[str]]:
    """For each, the ids of those in its own `crashes` folder that may have the same cause."""
    stores: dict[Path, Store] = {}
    related: dict[Path, list[str]] = {path: [] for path in findings}
    for path, finding in findings.items():
        if ledger := ledger_of(path):
            if (crashes := ledger.work.parent) not in stores:
                stores[crashes] = Store(crashes.parent, crashes.name)
            if finding.id in stores[crashes].findings:
                related[path] = stores[crashes].related(finding.id)
    return related


def read_all(texts: Iterable[str], out: Path) -> tuple[dict[Path, Finding], dict[Path, str]]:
    """The findings that `texts` stand for, each once, and what is wrong with each damaged one."""
    findings, damaged, seen = {}, {}, set()
    for path in [path for text in texts for path in locate(text, out)]:
        whole = folder_of(path) or path
        if whole.resolve() not in seen:
            seen.add(whole.resolve())
            try:
                findings[whole] = load(path)
            except SetupError as error:
                damaged[whole] = str(error)
    return findings, damaged
