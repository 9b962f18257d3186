"""Starts the process that holds TVM, has it fork and reap children, and reads what they print."""

from __future__ import annotations

import fcntl
import mmap
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from oracles.backends.common import progress
from oracles.sandbox.coverage.meter import SHARED_BYTES
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.watch import cause_of_death, excerpt
from oracles.sandbox.wire import Channel

START_SECONDS = 180.0
_SCRATCH_SECONDS = 60
_MAX_OUTPUT = 16 << 10
_ENVIRONMENT = {
    # Two threads let a race show. Idle ones must not spin, nor sit on another worker's core.
    "TVM_NUM_THREADS": "2",
    "TVM_BIND_THREADS": "0",
    "TVM_THREAD_POOL_SPIN_COUNT": "0",
    "OPENBLAS_NUM_THREADS": "1",
    # Where PyTorch is installed, importing TVM would start CUDA, and no fork could then use it.
    "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}


@dataclass(frozen=True)
class Child:
    channel: Channel
    process: psutil.Process


def _memory(size: int) -> IO[bytes]:
    """A file to share between processes. Where it can be, it is on no disk."""
    if hasattr(os, "memfd_create"):
        with suppress(OSError):
            os.ftruncate(descriptor := os.memfd_create("coverage"), size)
            return open(descriptor, "r+b")
    (file := tempfile.TemporaryFile()).truncate(size)  # noqa: SIM115
    return file


class ForkServer:
    def __init__(self, installation: Installation, log: Callable[[str], None]) -> None:
        """It returns while TVM is loading. Raises `SetupError`."""
        self._installation, self._log = installation, log
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        # So that writers go on from the start once it has been emptied.
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        # Compilers leave files behind when their process is killed.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        ours, theirs = socket.socketpair()
        self._control = Channel(ours)
        try:
            with theirs, tempfile.TemporaryFile() as board, _memory(SHARED_BYTES) as notes:
                board.truncate(progress.BOARD_BYTES)
                self.board = mmap.mmap(board.fileno(), progress.BOARD_BYTES)
                self.notes = mmap.mmap(notes.fileno(), 0)
                descriptors = [theirs.fileno(), board.fileno(), notes.fileno()]
                self._zygote = subprocess.Popen(
                    [
                        installation.python,
                        Path(__file__).with_name("launch.py"),
                        *map(str, descriptors),
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    pass_fds=descriptors,
                    env={
                        **_ENVIRONMENT,
                        **installation.variables(),
                        "TOPHUB_LOCATION": "NONE",
                        "TMPDIR": self._scratch.name,
                    },
                    start_new_session=True,
                )
        except OSError as error:
            raise SetupError(f"cannot run {installation.python}: {error.strerror}") from None

    def wait_until_loaded(self) -> None:
        self._reply(f"cannot use the TVM of {self._installation.python}")

    def load_plugin(self, plugin: str) -> None:
        self._control.send(("plugin", plugin))
        if complaint := self._reply(f"the plugin {plugin} failed"):
            raise SetupError(f"the plugin {plugin} failed: {complaint}")

    @property
    def process(self) -> psutil.Process:
        return psutil.Process(self._zygote.pid)

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._zygote.pid, signal.SIGKILL)
        self._zygote.wait()
        self._control.close()
        self._output.close()
        self.board.close()
        self._scratch.cleanup()

    def sweep_scratch(self) -> None:
        for path in Path(self._scratch.name).iterdir():
            with suppress(OSError):
                if time.time() - path.lstat().st_mtime > _SCRATCH_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def reap(self, child: Child | None) -> int:
        """End the child, and give its exit status."""
        if child is None:
            return 0
        status: int = self.command("reap", child.process.pid)
        child.channel.close()
        return status

    def stack(self, child: Child) -> str:
        """Where the child is, in Python."""
        self.take_output()
        child.process.send_signal(signal.SIGUSR1)
        deadline = time.monotonic() + 2
        while not os.fstat(self._output.fileno()).st_size and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.05)
        return excerpt(self.take_output())

    def fork(self, is_measured: bool) -> Child:
        ours, theirs = socket.socketpair()
        with theirs:
            pid = self.command("fork", is_measured, theirs)
        return Child(Channel(ours), psutil.Process(pid))

    def command(self, command: str, argument: Any, end: socket.socket | None = None) -> Any:
        with suppress(OSError):
            self._control.send((command, argument))
            if end:
                self._control.send_socket(end)
        return self._reply("the process that holds TVM ended")

    def _reply(self, complaint: str) -> Any:
        try:
            if self._control.poll(START_SECONDS):
                return self._control.receive()
            reason = f"no answer in {START_SECONDS:g} s"
        except (EOFError, OSError):
            status = self._zygote.wait()
            lines = self.take_output().strip().splitlines()
            reason = lines[-1] if lines and status > 0 else cause_of_death(status)
        raise SetupError(f"{complaint}: {reason}")

    def take_output(self) -> str:
        descriptor = self._output.fileno()
        if not (size := os.fstat(descriptor).st_size):
            return ""
        data = os.pread(descriptor, _MAX_OUTPUT, max(0, size - _MAX_OUTPUT))
        os.ftruncate(descriptor, 0)
        text = data.decode(errors="replace")
        self._log(text)
        return text
