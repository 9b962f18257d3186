"""Runs the calls of `api.Tvm` in a child process of the TVM under test."""

from __future__ import annotations

import fcntl
import mmap
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import psutil

from generators.core.bounds import Bounded, WouldTrap
from generators.core.tensors import Inputs
from generators.graph.program import Program
from oracles.backends.api import FAST_PATHS, Builder, Client, FastPaths, Tvm
from oracles.backends.common import progress
from oracles.config import Config
from oracles.outcome import RUNAWAY, Build, Failed, Failure
from oracles.sandbox.coverage.meter import SHARED_BYTES, Meter
from oracles.sandbox.watch import MAX_MEMORY, Watch, cause_of_death, excerpt, place_of_death
from oracles.sandbox.wire import Channel

# Seconds without an answer that raise the suspicion of a hang. A build takes well under one.
PATIENCE = 6.0
_START_SECONDS = 180.0
# Looking at a process costs milliseconds, and most calls are over by then.
_POLL_SECONDS = 0.3
_SERVICE = "oracles.backends.service"
# JIT-compiled code is never freed, so a child is replaced when it has grown by this much.
_RECYCLE_GROWTH = 220 << 20
# GPU drivers bring compilers of their own.
_DRIVER_BYTES = 400 << 20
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


@dataclass(frozen=True)
class _Child:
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


class Runner:
    def __init__(
        self, installation: Installation, log: Callable[[str], None] | None = None
    ) -> None:
        """Start TVM, and test it. What it prints goes to `log`. Raises `SetupError`."""
        self.installation = installation
        self.tvm = cast(Tvm, Client(partial(self._call, _SERVICE)))
        self._loaded = {_SERVICE}
        self.patience, self.most_memory = PATIENCE, MAX_MEMORY
        # Those that work with this TVM, and those that are switched on.
        self._possible = self.fast_paths = frozenset(FAST_PATHS)
        # By (fast path, what befell it).
        self.fast_counts: Counter[tuple[str, str]] = Counter()
        # Between the witnesses of a language that has two, by operator.
        self.disagreements: Counter[str] = Counter()
        # Those that had a part in the last call.
        self.last_used: frozenset[str] = frozenset()
        self.log = log or (lambda _text: None)
        self._child: _Child | None = None
        # Of the usual child and the one for drivers, the one that calls do not go to now.
        self._parked: _Child | None = None
        self._is_fresh = self._has_drivers = False
        self._siblings: dict[int, Runner] = {}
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
                self._board = mmap.mmap(board.fileno(), progress.BOARD_BYTES)
                self.meter = Meter(mmap.mmap(notes.fileno(), 0), self._command)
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
        try:
            self.build = self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> Build:
        python, plugin = self.installation.python, self.installation.plugin
        self._reply(f"cannot use the TVM of {python}")
        try:
            # Before the plugin, whose faults are findings and no sign of a broken TVM.
            with self.fresh(), self.waiting(_START_SECONDS):
                self.tvm.self_test()
                self._try_quick_codegen()
            if plugin:
                self._control.send(("plugin", plugin))
                if complaint := self._reply(f"the plugin {plugin} failed"):
                    raise SetupError(f"the plugin {plugin} failed: {complaint}")
            build = self.tvm.describe()
        except Failed as failed:
            raise SetupError(
                f"the TVM of {python} cannot build and run a tiny program: {failed.failure.message}"
            ) from None
        return build

    def _try_quick_codegen(self) -> None:
        with suppress(Failed):
            if self.tvm.has_quick_codegen():
                return
        self._possible = self.fast_paths = self._possible - {"quick-codegen", "no-llvm-opt"}

    def measure(self, seconds: float, report: Callable[[float], None]) -> None:
        """From now on `meter` has the coverage of all but `fresh` calls. See `Meter.start`."""
        self.meter.start(seconds, report)
        self._recycle_both()
        if self.meter.has_traps:
            try:
                self.tvm.forget()
            except Failed as failed:
                self.meter.give_up_traps(f"breakpoints fail here: {failed.failure.message}")

    def cpu_seconds(self) -> float:
        """Of the fork server, and of the children that have ended."""
        return float(sum(psutil.Process(self._zygote.pid).cpu_times()[:4]))

    def switch_on(self, paths: FastPaths) -> None:
        """These fast paths, and no others."""
        self.fast_paths = paths & self._possible

    def service(self, module: str) -> Any:
        """The functions of another module, to be called as those of `tvm` are. Raises `SetupError`.

        It is imported once, before children are forked.
        """
        if module not in self._loaded:
            if complaint := self._command("import", module):
                raise SetupError(f"cannot use {self.installation.python}: {complaint}")
            self._loaded.add(module)
            self.meter.probe_imports()
            self._recycle_both()
        return Client(partial(self._call, module))

    def builder(self, program: Program, inputs: Inputs, paths: FastPaths) -> Builder:
        """Of `inputs`, only the weights count."""
        weights = {w.name: inputs[w.name] for w in program.weights if w.name in inputs}
        return cast(
            Builder, Client(partial(self._call, _SERVICE, "build", program, weights, paths))
        )

    def plain_build(
        self, program: Program, ir: str, sets: list[Any], operands: Sequence[Bounded] | None
    ) -> list[Any] | tuple[Bounded, ...] | None:
        """The witness of opaque calls: see `opaque.PlainBuild`. Raises `WouldTrap`."""
        with suppress(Failed), self.waiting(max(self.patience, _START_SECONDS / 6)):
            if operands is not None:
                if isinstance(found := self.tvm.interpreted(program.calls[0].attrs, operands), str):
                    raise WouldTrap(found)
                if found:
                    return found
            builder = self.builder(program, {}, self.fast_paths - {"no-llvm-opt"})
            outcome = builder.execute(Config(ir, level=0), sets, None)
            return None if outcome.failure else list(outcome.outputs)
        return None

    def sibling(self, number: int) -> Runner:
        """The same TVM, loaded anew. It is kept until `tidy`. Raises `SetupError`."""
        if number not in self._siblings:
            self._siblings[number] = Runner(self.installation, self.log)
        return self._siblings[number]

    def _close_siblings(self) -> None:
        while self._siblings:
            self._siblings.popitem()[1].close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_siblings()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._zygote.pid, signal.SIGKILL)
        self._zygote.wait()
        for child in filter(None, (self._child, self._parked)):
            child.channel.close()
        self._control.close()
        self._output.close()
        self._board.close()
        self._scratch.cleanup()

    @contextmanager
    def fresh(self) -> Iterator[None]:
        """Calls inside go to a new process, which has built nothing yet and is not measured."""
        outer = self._child, self._is_fresh
        self._child, self._is_fresh = None, True
        try:
            yield
        finally:
            self.recycle()
            self._child, self._is_fresh = outer

    @contextmanager
    def with_drivers(self) -> Iterator[None]:
        """Calls inside go to a child that is kept for GPU drivers, unless they go to a fresh one.

        A driver takes longer to start than a program to test, and the usual child dies often.
        """
        if self._is_fresh or self._has_drivers:
            yield
            return
        self._child, self._parked, self._has_drivers = self._parked, self._child, True
        try:
            yield
        finally:
            self._child, self._parked, self._has_drivers = self._parked, self._child, False

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        usual, self.patience = self.patience, seconds
        try:
            yield
        finally:
            self.patience = usual

    def recycle(self) -> int:
        """End the present child, and give its exit status. The next call starts another."""
        child, self._child = self._child, None
        return self._end(child)

    def _recycle_both(self) -> None:
        parked, self._parked = self._parked, None
        self._end(parked)
        self.recycle()

    def _end(self, child: _Child | None) -> int:
        if child is None:
            return 0
        status: int = self._command("reap", child.process.pid)
        child.channel.close()
        return status

    def _recycle_if_grown(self, growth: int) -> None:
        if not self._child:
            return
        with suppress(psutil.Error):
            limit = psutil.Process(self._zygote.pid).memory_info().rss + growth
            if self._child.process.memory_info().rss > limit:
                self.recycle()

    def tidy(self) -> None:
        """Between programs: replace a child that has grown, and delete what compilers have left."""
        self._close_siblings()
        self._recycle_if_grown(_RECYCLE_GROWTH)
        with self.with_drivers():
            self._recycle_if_grown(_RECYCLE_GROWTH + _DRIVER_BYTES)
        for path in Path(self._scratch.name).iterdir():
            with suppress(OSError):
                if time.time() - path.lstat().st_mtime > _SCRATCH_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _call(self, module: str, function: str, *args: Any, **keywords: Any) -> Any:
        self._take_output()
        child = self._child = self._child or self._fork()
        watch = Watch(child.process)
        progress.write(self._board, "", "")
        try:
            child.channel.send((module, function, args, keywords))
            while not child.channel.poll(_POLL_SECONDS):
                self._check(watch, progress.read(self._board)[0])
            if isinstance(value := child.channel.receive(), Failed):
                raise value
            return value
        except (EOFError, OSError):
            message, output = cause_of_death(status := self.recycle()), self._take_output()
            if status == -signal.SIGTRAP and self.meter.has_traps and not self._is_fresh:
                # It may be a breakpoint of ours, in a thread that has blocked the signal.
                self.meter.give_up_traps("it was stopped, because TVM died of SIGTRAP")
                self._recycle_both()
                return self._call(module, function, *args, **keywords)
            stage, events = progress.read(self._board)
            if paths := ", ".join(sorted({path for path, _ in events})):
                self.log(f"fast path: {message} in the {stage[0]}, with {paths}\n")
            failure = Failure("crash", message, *stage, place_of_death(output), excerpt(output))
            raise Failed(failure) from None
        except KeyboardInterrupt:
            self.recycle()
            raise
        finally:
            self.fast_counts.update(events := progress.read(self._board)[1])
            self.last_used = frozenset(path for path, event in events if event == "used")

    def _check(self, watch: Watch, stage: progress.Stage) -> None:
        with suppress(psutil.Error):
            if watch.ran_away(self.most_memory):
                self.recycle()
                message = f"{RUNAWAY}: the process grew past {self.most_memory >> 30} GiB"
                raise Failed(Failure("crash", message, *stage))
            if watch.seconds() > self.patience:
                stack = self._stack()
                # TVM imports some large modules only when it first needs them.
                if "importlib._bootstrap" in stack and watch.forgive(_START_SECONDS):
                    return
                self.recycle()
                message = f"no end after {self.patience:g} s"
                raise Failed(Failure("hang", message, *stage, detail=f"{message}\n{stack}"))

    def _stack(self) -> str:
        """Where the child is, in Python."""
        assert self._child
        self._take_output()
        self._child.process.send_signal(signal.SIGUSR1)
        deadline = time.monotonic() + 2
        while not os.fstat(self._output.fileno()).st_size and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.05)
        return excerpt(self._take_output())

    def _fork(self) -> _Child:
        ours, theirs = socket.socketpair()
        with theirs:
            pid = self._command("fork", not self._is_fresh, theirs)
        return _Child(Channel(ours), psutil.Process(pid))

    def _command(self, command: str, argument: Any, end: socket.socket | None = None) -> Any:
        with suppress(OSError):
            self._control.send((command, argument))
            if end:
                self._control.send_socket(end)
        return self._reply("the process that holds TVM ended")

    def _reply(self, complaint: str) -> Any:
        try:
            if self._control.poll(_START_SECONDS):
                return self._control.receive()
            reason = f"no answer in {_START_SECONDS:g} s"
        except (EOFError, OSError):
            status = self._zygote.wait()
            lines = self._take_output().strip().splitlines()
            reason = lines[-1] if lines and status > 0 else cause_of_death(status)
        raise SetupError(f"{complaint}: {reason}")

    def _take_output(self) -> str:
        descriptor = self._output.fileno()
        if not (size := os.fstat(descriptor).st_size):
            return ""
        data = os.pread(descriptor, _MAX_OUTPUT, max(0, size - _MAX_OUTPUT))
        os.ftruncate(descriptor, 0)
        text = data.decode(errors="replace")
        self.log(text)
        return text
