"""Which TVM is under test, and the error for a set-up that cannot be used."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass

# The last would have an environment, which is installed without bytecode, compile on every start.
_NOT_FOR_ENVIRONMENTS = ("PYTHONPATH", "PYTHONHOME", "TVM_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")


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
        hidden = _NOT_FOR_ENVIRONMENTS if self.isolated else ()
        return {name: value for name, value in os.environ.items() if name not in hidden}
