"""Paths as TVM's repository has them."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

import tvm

_PACKAGE = f"{Path(tvm.__file__).parent}/"
_NATIVE = re.compile(r"(?:^|/)((?:3rdparty/|src/|include/tvm/).*\.(?:cc|h))$")


def in_repository(path: str) -> str:
    """Empty unless it is a file of TVM."""
    if path.startswith(_PACKAGE) and path.endswith(".py"):
        return f"python/tvm/{path.removeprefix(_PACKAGE)}"
    # The folder in which TVM was built may itself be under a `src`.
    match = _NATIVE.search(re.sub(r".*/(?=src/)", "", posixpath.normpath(path)))
    return match[1] if match and "/ffi/" not in match[1] else ""
