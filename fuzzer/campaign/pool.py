"""Where batches run: by default, one worker process a core on this machine."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

import psutil

from fuzzer.campaign.messages import Batch, Broken, Event, Finished, Logged, Plan, Ready
from fuzzer.campaign.worker import Worker
from fuzzer.triage.finding import Finding
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import CannotImport
from oracles.sandbox.watch import cpu_seconds_with_children

_ORPHAN_CHECK_SECONDS = 0.3
# Workers that die this often, without finishing a batch in between, will not get better.
MAX_DEATHS = 5


class Pool(Protocol):
    def events(self, timeout: float) -> list[Event]:
        """What workers have sent. `Ready` comes first; each batch ends with `Finished`."""

    def idle(self) -> int:
        """How many more batches it can take now."""

    def takes(self, plan: Plan, oracle: str) -> bool:
        """Whether one of the idle workers has what the oracle needs."""

    def submit(self, batch: Batch) -> None: ...
    def cpu_seconds(self) -> float: ...
    def close(self) -> None: ...


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_ORPHAN_CHECK_SECONDS)
    # TVM's process sees its socket close, and ends with all its children.
    os._exit(1)


def serve(
    connection: Connection, installation: Installation, parent: int, scratch: str | None = None
) -> None:
    tempfile.tempdir = scratch
    # The terminal signals the whole group. The coordinator decides when we stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_when_orphaned, args=(parent,), daemon=True).start()
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        try:
            worker = Worker(installation, connection.send)
        except SetupError as error:
            connection.send(Broken(str(error)))
            return
        # What has been imported stays, so the collector need not look at it again.
        gc.freeze()
        connection.send(Ready(worker.runner.build))
        try:
            while True:
                worker.run(connection.recv())
        except CannotImport as error:
            connection.send(Broken(str(error)))
        except SetupError as error:
            connection.send(Logged(f"{error}\n"))


@dataclass
class _Member:
    process: BaseProcess
    ready: bool = False
    batch: int | None = None
    sent: set[Finding] = field(default_factory=set)


class LocalPool:
    def __init__(self, installation: Installation, jobs: int) -> None:
        self._installation = installation
        self._members: dict[Connection, _Member] = {}
        self._deaths = 0
        # Workers are killed at the end, and so cannot remove their own temporary files.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        for _ in range(jobs):
            self._start()

    def _start(self) -> None:
        # Forked, so that it need not import anything again. The coordinator has no threads.
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        with theirs:
            arguments = theirs, self._installation, os.getpid(), self._scratch.name
            process = context.Process(target=serve, args=arguments)
            process.start()
        self._members[ours] = _Member(process)

    def events(self, timeout: float) -> list[Event]:
        found: list[Event] = []
        for connection in wait(list(self._members), timeout):
            assert isinstance(connection, Connection)
            member = self._members[connection]
            try:
                while connection.poll() and len(found) < 200:
                    found.append(event := connection.recv())
                    member.ready |= isinstance(event, Ready)
                    if isinstance(event, Finished):
                        member.batch, self._deaths = None, 0
            except (EOFError, OSError):
                found += self._replace(connection)
        return found

    def _replace(self, connection: Connection) -> list[Event]:
        member = self._members.pop(connection)
        connection.close()
        member.process.join()
        self._deaths += 1
        news = f"a worker ended with status {member.process.exitcode}"
        if not member.ready or self._deaths > MAX_DEATHS:
            return [Broken(news)]
        self._start()
        lost = [] if member.batch is None else [Finished(member.batch, 0.0)]
        return [Logged(f"{news}, and was replaced\n"), *lost]

    def _idle(self) -> list[Connection]:
        return [c for c, member in self._members.items() if member.ready and member.batch is None]

    def idle(self) -> int:
        return len(self._idle())

    def takes(self, plan: Plan, oracle: str) -> bool:
        return True

    def submit(self, batch: Batch) -> None:
        connection = self._idle()[0]
        self._members[connection].batch = batch.number
        # If it has died, `events` finds that out.
        with suppress(OSError):
            connection.send(batch.after(self._members[connection].sent))

    def cpu_seconds(self) -> float:
        return cpu_seconds_with_children()

    def close(self) -> None:
        for connection, member in self._members.items():
            with suppress(psutil.Error):
                worker = psutil.Process(member.process.pid)
                for process in (worker, *worker.children(recursive=True)):
                    with suppress(psutil.Error):
                        process.kill()
            member.process.join()
            connection.close()
        self._scratch.cleanup()
