"""The pool whose workers are those of a Dask scheduler. They may join, leave or die."""

from __future__ import annotations

import itertools
import threading
import time
import uuid
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from fuzzer.campaign.messages import Batch, Broken, Event, Finished, Logged, Plan, Ready
from fuzzer.campaign.pool import MAX_DEATHS
from fuzzer.cluster import agent, routing
from fuzzer.cluster.seat import Lost, Refused, Seat, agent_call
from oracles.outcome import Build
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from oracles.sandbox.watch import cpu_seconds_with_children

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 5.0
_SURVEY_SECONDS = 1.0
# How long the plan waits for slow workers, one of which may have the GPU.
_MUSTER_SECONDS = 30.0
_MOST_AT_ONCE = 200


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise SetupError(
            "--cluster needs Dask; in this project's folder: pip install '.[cluster]'"
        ) from None
    if not address.strip():
        raise SetupError("--cluster needs a scheduler's address, such as tcp://127.0.0.1:8786")
    try:
        return distributed.Client(address.strip(), timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise SetupError(f"--cluster {address}: no Dask scheduler answers: {error}") from None


def _tvm_of(build: Build) -> str:
    version, llvm = build.environment["tvm"], build.environment["llvm"]
    return f"TVM {version} (Python sources {build.sources}) with LLVM {llvm}"


class ClusterPool:
    def __init__(
        self, options: Namespace, installation: Installation, tell: Callable[[str], None]
    ) -> None:
        """Every worker must have the TVM that `installation` has here. Raises `SetupError`."""
        with Runner(installation) as runner:
            self._tvm = _tvm_of(runner.build)
        plugin = installation.plugin
        text = Path(plugin).read_bytes() if plugin else b""
        self._setup = agent.Setup(options.tvm, options.ir, plugin, text)
        self._version, self._tell = agent.version(), tell
        self._client = _connect(options.cluster)
        self._prefix, self._numbers = uuid.uuid4().hex, itertools.count()
        self._news: SimpleQueue[tuple[Seat | None, object]] = SimpleQueue()
        self._seats: list[Seat] = []
        # By address: the name of each present worker, and why each that is refused is.
        self._names: dict[str, str] = {}
        self._refused: dict[str, str] = {}
        self._suited: dict[tuple[str, str], list[Seat]] = {}
        self._handed_on: set[str] = set()
        self._spent = 0.0
        self._first_ready: float | None = None
        self._planned = self._said_empty = False
        self._closed = threading.Event()
        threading.Thread(target=self._survey, daemon=True).start()

    def _survey(self) -> None:
        try:
            while not self._closed.is_set():
                identity = self._client.sync(self._client.scheduler.identity, n_workers=-1)
                self._news.put((None, identity["workers"]))
                self._closed.wait(_SURVEY_SECONDS)
        except Exception:
            self._news.put((None, Broken("the connection to the Dask scheduler was lost")))

    def events(self, timeout: float) -> list[Event]:
        found: list[Event] = []
        with suppress(Empty):
            for count in range(_MOST_AT_ONCE):
                seat, news = self._news.get(not count, timeout)
                if isinstance(news, Broken):
                    return [*found, news]
                if isinstance(news, dict):
                    found += self._muster(news)
                elif seat:
                    found += self._hear(seat, news)
        return found + self._outlook()

    def _say(self, text: str) -> list[Event]:
        self._tell(text)
        return [Logged(f"{text}\n")]

    def _muster(self, workers: dict[str, Any]) -> list[Event]:
        found: list[Event] = []
        for address in [address for address in self._names if address not in workers]:
            found += self._dismiss(address)
            name = self._names.pop(address)
            if not self._refused.pop(address, None):
                found += self._say(f"Worker {name} has left.")
        for address, about in workers.items():
            if address not in self._names:
                name = str(about["name"])
                self._names[address] = address if name == address else f"{name} ({address})"
                for _ in range(about["nthreads"]):
                    self._add_seat(address)
        if not workers and not self._said_empty:
            found += self._say("The scheduler has no workers. Waiting for one to join.")
        self._said_empty = not workers
        return found

    def _add_seat(self, address: str, deaths: int = 0) -> None:
        key = f"{self._prefix}/{next(self._numbers)}/"
        seat = Seat(self._client, address, key, lambda who, news: self._news.put((who, news)))
        seat.deaths = deaths
        self._seats.append(seat)
        seat.start(self._version, self._setup)

    def _drop(self, seat: Seat) -> list[Event]:
        self._seats.remove(seat)
        self._suited.clear()
        self._spent += seat.cpu_seconds
        seat.leave()
        # Once each, since a failure may be what killed the worker.
        orphans = [one for key, one in seat.in_hand.items() if key not in self._handed_on]
        self._handed_on.update(seat.in_hand)
        return [] if seat.batch is None else [*orphans, Finished(seat.batch, 0.0)]

    def _dismiss(self, address: str) -> list[Event]:
        seats = [seat for seat in self._seats if seat.address == address]
        return [event for seat in seats for event in self._drop(seat)]

    def _refuse(self, address: str, reason: str) -> list[Event]:
        self._refused[address] = reason
        news = self._say(f"Worker {self._names[address]} is refused: {reason}")
        return news + self._dismiss(address)

    def _hear(self, seat: Seat, news: object) -> list[Event]:
        if seat not in self._seats:
            # What it found still counts, but its batch has been closed.
            late = news.events if isinstance(news, agent.Reply) else []
            return [event for event in late if not isinstance(event, Ready | Broken | Finished)]
        if isinstance(news, Refused) or (isinstance(news, Lost) and seat.deaths >= MAX_DEATHS):
            return self._refuse(seat.address, news.reason)
        if isinstance(news, Lost):
            self._add_seat(seat.address, seat.deaths + 1)
            return [Logged(f"{self._names[seat.address]}: {news.reason}\n"), *self._drop(seat)]
        assert isinstance(news, agent.Reply)
        seat.cpu_seconds = max(seat.cpu_seconds, news.cpu_seconds)
        found: list[Event] = []
        for event in news.events:
            if isinstance(event, Broken):
                return found + self._refuse(seat.address, event.reason)
            if isinstance(event, Ready):
                if (theirs := _tvm_of(event.build)) != self._tvm:
                    return found + self._refuse(seat.address, f"it has {theirs}, not {self._tvm}")
                seat.build = event.build
                self._suited.clear()
                self._first_ready = self._first_ready or time.monotonic()
                continue
            seat.note(event)
            found.append(event)
        return found

    def _outlook(self) -> list[Event]:
        """`Ready`, once, when the campaign can be planned. `Broken` if no worker can serve it."""
        if self._refused and not self._seats:
            reasons = "; ".join(f"{self._names[at]}: {why}" for at, why in self._refused.items())
            return [Broken(f"every worker of the cluster was refused: {reasons}")]
        if self._planned:
            return []
        builds = [seat.build for seat in self._seats if seat.build]
        waited = time.monotonic() - (self._first_ready or time.monotonic())
        if not builds or (len(builds) < len(self._seats) and waited < _MUSTER_SECONDS):
            return []
        self._planned = True
        return [Ready(max(builds, key=routing.richness))]

    def _free(self, plan: Plan, oracle: str) -> list[Seat]:
        if (key := (plan.scope.ir, oracle)) not in self._suited:
            ready = {seat: seat.build for seat in self._seats if seat.build}
            fits = routing.suited(plan, oracle, list(ready.values()))
            self._suited[key] = list(itertools.compress(ready, fits))
        return [seat for seat in self._suited[key] if seat.batch is None]

    def idle(self) -> int:
        return sum(seat.build is not None and seat.batch is None for seat in self._seats)

    def takes(self, plan: Plan, oracle: str) -> bool:
        return bool(self._free(plan, oracle))

    def submit(self, batch: Batch) -> None:
        free = [(seat, seat.build) for seat in self._free(batch.plan, batch.oracle) if seat.build]
        # Those that can do more are kept for the work that needs them.
        seat, build = min(free, key=lambda pair: routing.richness(pair[1]))
        plan = replace(batch.plan, scope=replace(batch.plan.scope, build=build))
        seat.submit(replace(batch, plan=plan))

    def cpu_seconds(self) -> float:
        theirs = self._spent + sum(seat.cpu_seconds for seat in self._seats)
        return theirs + cpu_seconds_with_children()

    def close(self) -> None:
        """Whatever this cannot reach in time ends when its lease runs out."""

        def disband() -> None:
            with suppress(Exception):
                for seat in self._seats:
                    seat.leave()
                self._client.run(*agent_call("stop", self._prefix), on_error="ignore")
            with suppress(Exception):
                self._client.close()

        self._closed.set()
        (thread := threading.Thread(target=disband, daemon=True)).start()
        thread.join(_CLOSE_SECONDS)
