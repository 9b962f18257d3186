"""Versioned JSON files, and writing that a crash or a full disk cannot leave half done."""

from __future__ import annotations

import errno
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from oracles.sandbox.installation import SetupError

MAX_FILE_BYTES = 64 << 20


def write_durably(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, text: str) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        write_durably(temporary, text)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Make the folder of a file that is written later, after long work. Raises `OSError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Replacing a device or a pipe would destroy it.
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "not a plain file", str(path))
    if not os.access(path.parent, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def now() -> str:
    """In ISO 8601."""
    return datetime.now(timezone.utc).isoformat()


def make_untracked(folder: Path) -> None:
    """A folder that git passes over, in any repository."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


@contextmanager
def locked(work: Path) -> Iterator[None]:
    make_untracked(work)
    with (work / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read_json(path: Path, newest: int = 1) -> dict[str, Any]:
    """One of our stored files, of a format that this release knows. Raises `SetupError`."""
    try:
        if not path.is_file():
            raise SetupError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        # From bytes, the parser also takes a BOM and UTF-16.
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: damaged or cut short, not JSON ({error})") from None
    version = data.get("format") if isinstance(data, dict) else None
    if version is not None and type(version) is not int:
        raise SetupError(f"{path}: its format version is {version!r:.40}, not a whole number")
    if version is None or version < 1:
        raise SetupError(f"{path}: not a file of this fuzzer: it has no format version")
    if version > newest:
        raise SetupError(
            f"{path}: format {version} is newer than this fuzzer's {newest}; upgrade it"
        )
    return dict(data)


def dumps(data: Any, indent: str = "") -> str:
    """JSON with short values and lists of numbers on one line."""
    flat = json.dumps(data, allow_nan=False)
    numbers = isinstance(data, list) and not any(isinstance(x, dict | list | str) for x in data[:1])
    if len(indent + flat) <= 100 or numbers or not isinstance(data, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(data, list):
        return "[\n" + ",\n".join(inner + dumps(item, inner) for item in data) + f"\n{indent}]"
    rows = (f"{inner}{json.dumps(key)}: {dumps(value, inner)}" for key, value in data.items())
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


def write_json(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, dumps(data) + "\n")
