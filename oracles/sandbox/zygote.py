"""Imports TVM once, and forks a child whenever one is wanted. It never builds or runs anything
itself: forking is unsafe once TVM's thread pool or a GPU driver has started."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import mmap
import os
import resource
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from oracles.backends import probe
from oracles.backends.common import plugin, progress
from oracles.outcome import INVALID, Failed, Failure
from oracles.sandbox.coverage import traps
from oracles.sandbox.coverage.probes import Probes
from oracles.sandbox.wire import Channel


class _Coverage:
    def __init__(self, descriptor: int) -> None:
        shared = mmap.mmap(descriptor, 0)
        self.traps = traps.Traps(shared)
        self.probes = Probes(memoryview(shared)[traps.LOG_BYTES :])

    def load_plugin(self, file: str) -> str | None:
        with self.probes.loading(file):
            return plugin.load(file)

    def enter_child(self, measured: bool) -> None:
        if measured:
            self.traps.protect()
            self.probes.switch_on()
        else:
            self.traps.disarm()


def serve(descriptor: int, board: int, shared: int) -> None:
    coverage = _Coverage(shared)
    progress.board = mmap.mmap(board, progress.BOARD_BYTES)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control = Channel(socket.socket(fileno=descriptor))
    importlib.import_module("oracles.backends.service")
    probe.preload()
    # Children then leave the pages of everything imported so far shared.
    gc.freeze()
    commands: dict[str, Callable[[Any], Any]] = {
        "reap": _reap,
        "fork": partial(_fork, control, coverage),
        "plugin": coverage.load_plugin,
        "import": _import,
        "libraries": lambda _: traps.libraries(),
        "arm": coverage.traps.arm,
        "disarm": lambda _: coverage.traps.disarm(),
        "probe": lambda arguments: coverage.probes.add(*arguments),
    }
    with suppress(EOFError, OSError):
        control.send("ready")
        while True:
            command, argument = control.receive()
            control.send(commands[command](argument))
    # Whoever started us is gone. We lead our own process group, so this ends every descendant.
    os.killpg(0, signal.SIGKILL)


def _import(module: str) -> str | None:
    try:
        importlib.import_module(module)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    probe.index_modules()
    gc.freeze()
    return None


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork(control: Channel, coverage: _Coverage, measured: bool) -> int:
    coverage.traps.retire()
    with closing(Channel(control.receive_socket())) as channel:
        if pid := os.fork():
            return pid
        try:
            control.close()
            coverage.enter_child(measured)
            faulthandler.enable(all_threads=False)
            faulthandler.register(signal.SIGUSR1, all_threads=False)
            _answer(channel)
        finally:
            os._exit(0)


def _answer(channel: Channel) -> None:
    while True:
        module, name, args, keywords = channel.receive()
        progress.events.clear()
        try:
            channel.send(getattr(importlib.import_module(module), name)(*args, **keywords))
        except Failed as failed:
            channel.send(failed)
        except Exception:
            trace = traceback.format_exc()
            channel.send(Failed(Failure(INVALID, trace.strip().splitlines()[-1], detail=trace)))
