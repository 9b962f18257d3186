"""Which TVM is under test, and the error for a set-up that cannot be used."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from glob import glob

# The last would have an environment, which is installed without bytecode, compile on every start.
_NOT_FOR_ENVIRONMENTS = ("PYTHONPATH", "PYTHONHOME", "TVM_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")
# TVM looks in these before its own folder.
_SEARCHED_FOR_LIBRARIES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PATH")


def _without_tvm(folders: str) -> str:
    return os.pathsep.join(
        x for x in folders.split(os.pathsep) if not glob("libtvm*", root_dir=x or ".")
    )


class SetupError(Exception):
    """The call, a file or the set-up is wrong. The message says how, and what to do."""


@dataclass(frozen=True)
class Installation:
    """The TVM under test."""

    python: str = sys.executable
    plugin: str | None = None
    # The interpreter's own TVM is meant, whichever other one the user's variables point to.
    isolated: bool = False

    def variables(self) -> dict[str, str]:
        if not self.isolated:
            return dict(os.environ)
        return {
            name: _without_tvm(value) if name in _SEARCHED_FOR_LIBRARIES else value
            for name, value in os.environ.items()
            if name not in _NOT_FOR_ENVIRONMENTS
        }
