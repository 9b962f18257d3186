"""What runs inside a Dask worker: it starts fuzzing processes, and relays their messages.

Neither TVM nor the fuzzing runs in the Dask worker itself, so no crash can reach it.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from fuzzer import __version__
from fuzzer.builds import choosing
from fuzzer.campaign.messages import Broken, Event, Finished, Found, Ready, Reducing
from fuzzer.campaign.pool import serve
from fuzzer.triage.finding import Finding
from oracles.sandbox import wire
from oracles.sandbox.watch import cpu_seconds_with_children

# A process that nobody has asked after for this long has lost its coordinator.
LEASE_SECONDS = 90.0
# Counts wait this long for company. A failure, or the end of a batch, goes back at once.
_GATHER_SECONDS = 2.0
_ROOT = Path(__file__).parents[2]
_MAIN = "import sys; sys.path[:] = sys.argv[2:]; import fuzzer.cluster.agent as a; a.main()"


@dataclass(frozen=True)
class Setup:
    """`--tvm` as it was typed, and the plugin's text, since no disk is shared."""

    tvm: str | None
    irs: list[str]
    plugin: str | None
    plugin_text: bytes


@dataclass(frozen=True)
class Reply:
    events: list[Event]
    cpu_seconds: float
    ended: bool


def version() -> str:
    """With a digest of the source: two checkouts of one version may still not fit together."""
    digest = hashlib.sha256()
    for package in ("fuzzer", "generators", "oracles"):
        for path in sorted((_ROOT / package).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{digest.hexdigest()[:8]}"


class _Process:
    def __init__(self, key: str, setup: Setup) -> None:
        self._key, self._plugin, self._reducing = key, setup.plugin, ""
        self._folder = tempfile.TemporaryDirectory(prefix="fuzzer-plugin-")
        copy = None
        if setup.plugin:
            copy = Path(self._folder.name, Path(setup.plugin).name)
            copy.write_bytes(setup.plugin_text)
        installation = choosing.for_languages(Namespace(tvm=setup.tvm, plugin=copy, ir=setup.irs))
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        with theirs:
            # Not forked: a Dask worker has threads.
            self._child = subprocess.Popen(
                [sys.executable, "-c", _MAIN, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._connection.send((installation, os.getpid()))
        self._lease: threading.Timer | None = None
        self._renew()

    def _renew(self) -> None:
        if self._lease:
            self._lease.cancel()
        self._lease = threading.Timer(LEASE_SECONDS, stop, [self._key])
        self._lease.daemon = True
        self._lease.start()

    def _with_users_paths(self, finding: Finding) -> Finding:
        """In place of those of our copy of the plugin."""
        plugin, located = self._plugin or "", finding.measured
        if located:
            suspects = (
                replace(x, file=plugin) if x.file == finding.plugin else x for x in located.suspects
            )
            located = replace(located, suspects=tuple(suspects))
        return replace(finding, plugin=plugin, measured=located)

    def exchange(self, batch: bytes) -> Reply:
        self._renew()
        events: list[Event] = []
        deadline, ended, seconds = time.monotonic() + _GATHER_SECONDS, False, 0.0
        try:
            if batch:
                self._connection.send_bytes(batch)
            while (left := deadline - time.monotonic()) > 0 and self._connection.poll(left):
                if isinstance(event := self._connection.recv(), Found):
                    event = replace(event, finding=self._with_users_paths(event.finding))
                events.append(event)
                if isinstance(event, Reducing) and event.key != self._reducing:
                    self._reducing = event.key
                    break
                if isinstance(event, Ready | Broken | Found | Finished):
                    break
        except (EOFError, OSError):
            ended = True
        with suppress(psutil.Error):
            seconds = cpu_seconds_with_children(self._child.pid)
        return Reply(events, seconds, ended)

    def close(self) -> None:
        if self._lease:
            self._lease.cancel()
        # TVM's process sees its socket close, and ends with all its children.
        self._child.kill()
        self._child.wait()
        self._folder.cleanup()


_PROCESSES: dict[str, _Process] = {}


def start(key: str, setup: bytes) -> None:
    """Raises `SetupError`."""
    stop(key)
    _PROCESSES[key] = _Process(key, pickle.loads(setup))


def exchange(key: str, batch: bytes) -> bytes:
    """Hand over a batch, unless it is empty, and wait a moment for a `Reply`."""
    process = _PROCESSES.get(key)
    return wire.dumps(process.exchange(batch) if process else Reply([], 0.0, ended=True))


def stop(prefix: str) -> None:
    """End the processes whose keys start so."""
    for key in list(_PROCESSES):
        if key.startswith(prefix) and (process := _PROCESSES.pop(key, None)):
            process.close()


def answer(function: str, *args: Any) -> tuple[str, Any]:
    """What went wrong, if anything did, and the result of one of the functions above."""
    try:
        return "", globals()[function](*args)
    except Exception as error:
        return str(error) or type(error).__name__, None


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    serve(connection, *connection.recv())
