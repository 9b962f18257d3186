"""A finding's stored form. Reading checks everything, and evaluates nothing."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from fuzzer import __version__
from fuzzer.store.diagnosis import diagnosis_from_json, diagnosis_to_json
from fuzzer.store.files import read_json
from fuzzer.triage.finding import STATUSES, Finding, Mark
from generators.core import jsondata
from generators.core.bounds import WouldTrap
from generators.core.jsondata import expect, member, strings
from generators.core.tensors import IllTyped, require
from oracles.judging.bench import Trial
from oracles.languages.trials import as_written, language_of, trial_from_json, trial_to_json
from oracles.outcome import KINDS, Culprit, Failure, PassView, Script
from oracles.sandbox.installation import SetupError

# Format 1 differs only by keys that are ignored or have defaults.
FORMAT = 2
FILE_NAME = "finding.json"
WEB_LINK = re.compile(r"https?://[^\s/]\S{0,2000}", re.I)
_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


def _view_to_json(view: PassView | None) -> dict[str, Any]:
    if not view:
        return {}
    return {"name": view.name, "before": view.before.split("\n"), "after": view.after.split("\n")}


def _view_from_json(data: dict[str, Any]) -> PassView | None:
    if not data:
        return None
    before, after = ("\n".join(strings(data, key)) for key in ("before", "after"))
    return PassView(member(data, "name", str), before, after)


def mark_to_json(mark: Mark) -> dict[str, str]:
    return {key: text for key, text in asdict(mark).items() if text or key in ("status", "link")}


def finding_to_json(finding: Finding) -> dict[str, Any]:
    failure, essence = finding.failure, finding.essence
    return {
        "format": FORMAT,
        "id": finding.id,
        "kind": finding.kind,
        "blame": finding.blame,
        "message": failure.message,
        **mark_to_json(finding.mark),
        "hits": finding.hits,
        "failed_runs": list(finding.failed_runs),
        "reduced": finding.reduced,
        "found": finding.found,
        "seed": finding.seed,
        "plugin": finding.plugin,
        "environment": {"fuzzer": __version__, **finding.environment},
        "releases": dict(finding.releases),
        **trial_to_json(finding.trial),
        "expected": list(map(jsondata.array_to_json, finding.expected)),
        "observed": list(map(jsondata.array_to_json, finding.observed)),
        **({"radii": list(map(jsondata.array_to_json, finding.radii))} if finding.radii else {}),
        **({"witness": finding.vouched_by} if finding.vouched_by else {}),
        "failure": {key: getattr(failure, key) for key in ("stage", "culprit", "place", "detail")},
        "signature": {"culprit": finding.culprit.name, "by_operators": finding.culprit.broad},
        **({"essence": trial_to_json(essence)} if essence else {}),
        "script": {key: text.split("\n") for key, text in vars(finding.script).items()},
        "blamed_pass": _view_to_json(finding.pass_view),
        **({"script_fault": finding.script_fault} if finding.script_fault else {}),
        **({"diagnosis": diagnosis_to_json(finding.measured)} if finding.measured else {}),
    }


def texts(data: Any, key: str) -> dict[str, str]:
    return {name: expect(text, str, repr(name)) for name, text in member(data, key, dict).items()}


def _as_written(trial: Trial) -> Trial | None:
    """Format 1 has no `essence`. The spelling that failed, unreduced, stands in for it."""
    if trial.subject.rewrites and not language_of(trial).misuse(trial.program, trial.subject):
        with suppress(IllTyped, WouldTrap):
            return as_written(trial)
    return None


def finding_from_json(data: Any) -> Finding:
    """Raises `IllTyped`."""
    kind, status, trial = (
        member(data, "kind", str),
        member(data, "status", str),
        trial_from_json(data),
    )
    require(kind in KINDS, f"unknown kind {kind[:40]!r}")
    require(status in STATUSES, f"unknown status {status[:40]!r}; there are: {', '.join(STATUSES)}")
    require(_ID.fullmatch(member(data, "id", str)), "the id is not a folder's name")
    runs = [expect(count, int, "a count of runs") for count in member(data, "failed_runs", list)]
    require(len(runs) == 2 and 0 < runs[0] <= runs[1], "'failed_runs' is not [failed, all]")
    about, script = member(data, "failure", dict), member(data, "script", dict)
    details = (member(about, key, str) for key in ("stage", "culprit", "place", "detail"))
    parts = ("imports", "preamble", "module", "body")
    signature, essence = member(data, "signature", dict), member(data, "essence", dict, {})
    expected = tuple(map(jsondata.array_from_json, member(data, "expected", list)))
    radii = tuple(map(jsondata.array_from_json, member(data, "radii", list, [])))
    shapes = [[array.shape for array in arrays] for arrays in (radii, expected)]
    require(not radii or shapes[0] == shapes[1], "'radii' does not fit 'expected'")
    return Finding(
        data["id"],
        trial,
        Failure(kind, member(data, "message", str), *details),
        member(data, "blame", str),
        Culprit(member(signature, "culprit", str), member(signature, "by_operators", bool)),
        expected,
        tuple(map(jsondata.array_from_json, member(data, "observed", list))),
        Script(*("\n".join(jsondata.strings(script, part)) for part in parts)),
        texts(data, "environment"),
        member(data, "seed", int),
        member(data, "found", str),
        member(data, "plugin", str),
        (runs[0], runs[1]),
        member(data, "reduced", bool, True),
        trial_from_json(essence) if essence else _as_written(trial),
        _view_from_json(member(data, "blamed_pass", dict, {})),
        Mark(**{field.name: member(data, field.name, str, "") for field in fields(Mark)}),
        texts(data, "releases"),
        member(data, "hits", int),
        member(data, "script_fault", str, ""),
        radii,
        member(data, "witness", str, ""),
        diagnosis_from_json(member(data, "diagnosis", dict, {})),
        returned=member(data, "returned", bool, False),
    )


def folder_of(path: Path) -> Path | None:
    """The finding's folder that `path` is, or is a file of. None for a file that stands alone."""
    if path.is_dir():
        return path
    return path.parent if path.name in (FILE_NAME, "repro.py", "report.md") else None


def read_finding(path: Path) -> Finding:
    """From a finding's folder, or any of the files in it. Raises `SetupError`."""
    if (folder := folder_of(path)) and path.exists():
        path = folder / FILE_NAME
    try:
        return finding_from_json(read_json(path, FORMAT))
    except IllTyped as error:
        raise SetupError(f"{path}: not a valid finding: {error}") from None
