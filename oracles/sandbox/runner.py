"""Runs the calls of `api.Tvm` in a child process of the TVM under test."""

from __future__ import annotations

import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import psutil

from generators.core.bounds import Bounded, WouldTrap
from generators.core.tensors import Inputs
from generators.graph.program import Program
from oracles.backends.api import FAST_PATHS, Builder, Client, FastPaths, Tvm
from oracles.backends.common import progress
from oracles.config import Config
from oracles.outcome import RUNAWAY, Build, Failed, Failure
from oracles.sandbox.coverage.meter import Meter
from oracles.sandbox.fork_server import START_SECONDS, Child, ForkServer
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.watch import MAX_MEMORY, Watch, cause_of_death, excerpt, place_of_death

# Seconds without an answer that raise the suspicion of a hang. A build takes well under one.
PATIENCE = 6.0
# Looking at a process costs milliseconds, and most calls are over by then.
_POLL_SECONDS = 0.3
T = TypeVar("T")
_SERVICE = "oracles.backends.service"
# JIT-compiled code is never freed, so a child is replaced when it has grown by this much.
_RECYCLE_GROWTH = 220 << 20
# GPU drivers bring compilers of their own.
_DRIVER_BYTES = 400 << 20


class CannotImport(SetupError):
    """A service's packages are broken, and will be so for any other worker."""


def past_heap_damage(call: Callable[[], T]) -> T:
    """Tries again if the child dies, which an earlier kernel may have damaged."""
    try:
        return call()
    except Failed as failed:
        if failed.failure.kind != "crash":
            raise
    return call()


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
        self._child: Child | None = None
        # Of the usual child and the one for drivers, the one that calls do not go to now.
        self._parked: Child | None = None
        self._is_fresh = self._has_drivers = False
        self._siblings: dict[int, Runner] = {}
        # `log` may be replaced later.
        self._server = ForkServer(installation, lambda text: self.log(text))
        self.meter = Meter(self._server.notes, self._server.command)
        try:
            self.build = self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> Build:
        python, plugin = self.installation.python, self.installation.plugin
        self._server.wait_until_loaded()
        try:
            # Before the plugin, whose faults are findings and no sign of a broken TVM.
            with self.fresh(), self.waiting(START_SECONDS):
                self.tvm.self_test()
                self._try_quick_codegen()
            if plugin:
                self._server.load_plugin(plugin)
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
        return float(sum(self._server.process.cpu_times()[:4]))

    def switch_on(self, paths: FastPaths) -> None:
        """These fast paths, and no others."""
        self.fast_paths = paths & self._possible

    def service(self, module: str) -> Any:
        """The functions of another module, to be called as those of `tvm` are. Raises `SetupError`.

        It is imported once, before children are forked.
        """
        if module not in self._loaded:
            if complaint := self._server.command("import", module):
                raise CannotImport(f"cannot use {self.installation.python}: {complaint}")
            self._loaded.add(module)
            self.meter.probe_imports()
            self._recycle_both()
        return Client(partial(self._call, module))

    @cached_property
    def is_local(self) -> bool:
        """Whether this TVM may have been changed, and still has its release's version."""
        return not (self.installation.isolated or self.tvm.is_published_wheel())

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
        with suppress(Failed), self.waiting(max(self.patience, START_SECONDS / 6)):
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
        self._server.close()
        for child in filter(None, (self._child, self._parked)):
            child.channel.close()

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
        return self._server.reap(child)

    def _recycle_both(self) -> None:
        parked, self._parked = self._parked, None
        self._server.reap(parked)
        self.recycle()

    def _recycle_if_grown(self, growth: int) -> None:
        if not self._child:
            return
        with suppress(psutil.Error):
            limit = self._server.process.memory_info().rss + growth
            if self._child.process.memory_info().rss > limit:
                self.recycle()

    def tidy(self) -> None:
        """Between programs: replace a child that has grown, and delete what compilers have left."""
        self._close_siblings()
        self._recycle_if_grown(_RECYCLE_GROWTH)
        with self.with_drivers():
            self._recycle_if_grown(_RECYCLE_GROWTH + _DRIVER_BYTES)
        self._server.sweep_scratch()

    def _call(self, module: str, function: str, *args: Any, **keywords: Any) -> Any:
        self._server.take_output()
        child = self._child = self._child or self._server.fork(is_measured=not self._is_fresh)
        watch = Watch(child.process)
        progress.write(self._server.board, "", "")
        try:
            child.channel.send((module, function, args, keywords))
            while not child.channel.poll(_POLL_SECONDS):
                self._check(child, watch, progress.read(self._server.board)[0])
            if isinstance(value := child.channel.receive(), Failed):
                raise value
            return value
        except (EOFError, OSError):
            message, output = cause_of_death(status := self.recycle()), self._server.take_output()
            if status == -signal.SIGTRAP and self.meter.has_traps and not self._is_fresh:
                # It may be a breakpoint of ours, in a thread that has blocked the signal.
                self.meter.give_up_traps("it was stopped, because TVM died of SIGTRAP")
                self._recycle_both()
                return self._call(module, function, *args, **keywords)
            stage, events = progress.read(self._server.board)
            if paths := ", ".join(sorted({path for path, _ in events})):
                self.log(f"fast path: {message} in the {stage[0]}, with {paths}\n")
            failure = Failure("crash", message, *stage, place_of_death(output), excerpt(output))
            raise Failed(failure) from None
        except KeyboardInterrupt:
            self.recycle()
            raise
        finally:
            self.fast_counts.update(events := progress.read(self._server.board)[1])
            self.last_used = frozenset(path for path, event in events if event == "used")

    def _check(self, child: Child, watch: Watch, stage: progress.Stage) -> None:
        with suppress(psutil.Error):
            if watch.ran_away(self.most_memory):
                self.recycle()
                message = f"{RUNAWAY}: the process grew past {self.most_memory >> 30} GiB"
                raise Failed(Failure("crash", message, *stage))
            if watch.seconds() > self.patience:
                stack = self._server.stack(child)
                # TVM imports some large modules only when it first needs them.
                if "importlib._bootstrap" in stack and watch.forgive(START_SECONDS):
                    return
                self.recycle()
                message = f"no end after {self.patience:g} s"
                raise Failed(Failure("hang", message, *stage, detail=f"{message}\n{stack}"))
