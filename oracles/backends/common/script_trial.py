"""Runs the text of a `repro.py` in a process of its own."""

from __future__ import annotations

import os
import runpy
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NoReturn

from oracles.backends.common import errors, plugin
from oracles.backends.common.endings import STAGE, ending

_NAME = "repro.py"
# A hang has been confirmed at length already. This only shows that the script gets stuck there too.
_STUCK_SECONDS = 2.0
# As in the sandbox, only a script that asks for PyTorch waits for it.
_START = """\
import runpy, sys
sys.argv, sys.path = sys.argv[1:], list(filter(None, sys.path))
sys.modules["torch"] = None
import tvm.relax
del sys.modules["torch"]
runpy.run_path(sys.argv[0], run_name="__main__")"""


def _become(script: Path, log: Path, in_new_interpreter: bool) -> NoReturn:
    try:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
        # The script loads the plugin itself, and TVM refuses to register anything twice.
        if in_new_interpreter or plugin.path:
            os.execv(sys.executable, [sys.executable, "-c", _START, str(script)])
        sys.argv = [str(script)]
        runpy.run_path(str(script), run_name="__main__")
        os._exit(0)
    except BaseException:
        print(*errors.diagnostics, traceback.format_exc(), sep="\n", file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def run(text: str, seconds: float, hangs_in: str | None, in_new_interpreter: bool = False) -> str:
    """Its `ending`. It is stopped after `seconds`, or soon after it enters the stage `hangs_in`."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, _NAME)).write_text(text, encoding="utf-8")
        (log := Path(folder, "errors")).touch()
        if not (pid := os.fork()):
            _become(script, log, in_new_interpreter)
        deadline, status = time.monotonic() + seconds, None
        while status is None and time.monotonic() < deadline:
            time.sleep(0.01)
            if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
            elif hangs_in and f"{STAGE}{hangs_in}".encode() in log.read_bytes():
                deadline = min(deadline, time.monotonic() + _STUCK_SECONDS)
        if status is None:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        return ending(status, log.read_text(encoding="utf-8", errors="replace"), _NAME)
