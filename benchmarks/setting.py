"""What the benchmarks share: a campaign's options, and the CPU clock."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from fuzzer.cli.commands import run
from oracles.sandbox.watch import cpu_seconds_with_children


@dataclass(frozen=True)
class Setting:
    # Options of `python -m fuzzer run`.
    arguments: tuple[str, ...]
    programs: int
    # The length of a night, and where its findings are kept.
    minutes: int = 20
    out: str | None = None

    def options(self, *more: str) -> Namespace:
        run.configure(parser := ArgumentParser())
        return parser.parse_args([*self.arguments, *more])


class Clock:
    """CPU-seconds of this process and all below it, summed over the `with` blocks."""

    seconds = 0.0
    # Finding the children takes milliseconds, and no clock is charged for that.
    _on_reading = 0.0

    @classmethod
    def now(cls) -> float:
        start = time.process_time()
        seconds = cpu_seconds_with_children() - cls._on_reading
        cls._on_reading += time.process_time() - start
        return seconds

    def __enter__(self) -> Clock:
        self._start = self.now()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.seconds += self.now() - self._start


def row(name: str, figure: str) -> None:
    print(f"  {name:<44} {figure}", flush=True)


def against(ours: float, plain: float, note: str = "") -> str:
    return f"{ours:7.2f} against {plain:5.2f}: {ours / plain:6.1f}x  {note}".rstrip()
