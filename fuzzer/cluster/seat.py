"""One thread of one Dask worker, as the coordinator sees it."""

from __future__ import annotations

import importlib
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import methodcaller
from queue import Empty, SimpleQueue
from typing import Any

from fuzzer.campaign.messages import Batch, Broken, Event, Finished, Paused, Ready, Reducing
from fuzzer.cluster import agent
from fuzzer.triage.finding import Finding
from oracles.outcome import Build
from oracles.sandbox import wire


@dataclass(frozen=True)
class Refused:
    reason: str


@dataclass(frozen=True)
class Lost:
    reason: str


def agent_call(function: str, *args: Any) -> tuple[Any, ...]:
    """A callable and its arguments, for Dask, that have a worker call a function of `agent`.

    They are names and data. Code would travel as bytecode, which crashes another Python, and the
    function itself could not pass through a scheduler that lacks this project.
    """
    pipe = importlib.import_module("toolz").pipe
    return pipe, agent.__name__, importlib.import_module, methodcaller("answer", function, *args)


class _AgentError(Exception):
    pass


class Seat:
    """A thread drives it, with one short Dask task after another, and posts what happens."""

    def __init__(
        self, client: Any, address: str, key: str, post: Callable[[Seat, object], None]
    ) -> None:
        self.address, self.key = address, key
        # These belong to the coordinator's main thread.
        self.build: Build | None = None
        self.batch: int | None = None
        self.cpu_seconds = 0.0
        self.deaths = 0
        # By key, the failures that it is confirming or reducing.
        self.in_hand: dict[str, Paused] = {}
        self._client, self._post = client, post
        self._batches: SimpleQueue[Batch | None] = SimpleQueue()
        self._sent: set[Finding] = set()
        self._future: Any = None
        self._left = False

    def start(self, version: str, setup: agent.Setup) -> None:
        threading.Thread(target=self._drive, args=(version, setup), daemon=True).start()

    def submit(self, batch: Batch) -> None:
        self.batch = batch.number
        self.in_hand = {batch.resumed.key: batch.resumed} if batch.resumed else {}
        self._batches.put(batch.after(self._sent))

    def note(self, event: Event) -> None:
        if isinstance(event, Reducing) and event.trial:
            self.in_hand[event.key] = Paused(event.key, event.trial)
        elif isinstance(event, Reducing | Paused):
            self.in_hand.pop(event.key, None)
        elif isinstance(event, Finished):
            self.batch, self.deaths, self.in_hand = None, 0, {}

    def leave(self) -> None:
        self._left = True
        self._batches.put(None)
        # A task that is bound to a worker that has gone would wait for ever.
        with suppress(Exception):
            self._future.cancel()

    def _call(self, function: str, *args: Any) -> Any:
        self._future = future = self._client.submit(
            *agent_call(function, *args), workers=[self.address], pure=False
        )
        if self._left:
            future.cancel()
        try:
            complaint, result = future.result()
        except (ImportError, AttributeError) as error:
            complaint = f"this version of this project cannot be imported there ({error})"
        if complaint:
            raise _AgentError(complaint)
        return result

    def _drive(self, version: str, setup: agent.Setup) -> None:
        try:
            try:
                if (theirs := self._call("version")) != version:
                    raise _AgentError(f"it has version {theirs} of this project, not {version}")
                self._call("start", self.key, wire.dumps(setup))
            except _AgentError as error:
                self._post(self, Refused(str(error)))
                return
            self._relay()
            self._post(self, Lost("its fuzzing process ended"))
        except Exception as error:
            self._post(self, Lost(f"{type(error).__name__}: {error}"))

    def _relay(self) -> None:
        busy = True
        while True:
            batch = None
            with suppress(Empty):
                # An idle one still asks now and then, which renews its lease.
                batch = self._batches.get(not busy, agent.LEASE_SECONDS / 3)
            if self._left:
                return
            data = wire.dumps(batch) if batch else b""
            reply: agent.Reply = pickle.loads(self._call("exchange", self.key, data))
            self._post(self, reply)
            if reply.ended:
                return
            rests = any(isinstance(event, Ready | Broken | Finished) for event in reply.events)
            busy = (busy or batch is not None) and not rests
