"""Keeps a device's slowness and its state from being blamed on TVM."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from oracles.catalogue.target_kinds import GENERATE, GPU_KINDS, kind_of
from oracles.config import Config
from oracles.outcome import INVALID, REFUSAL, Failure, Outcome
from oracles.sandbox.runner import Runner

# A driver has to start, and to compile every kernel once more.
_DRIVER_SECONDS = 15.0


def process_for(runner: Runner, target: str) -> AbstractContextManager[None]:
    return runner.with_drivers() if kind_of(target) in GPU_KINDS else nullcontext()


def extra_seconds(runner: Runner, config: Config) -> float:
    devices = runner.build.devices
    ways = devices.get(config.target) or devices.get(kind_of(config.target), ())
    return _DRIVER_SECONDS if set(ways) - {GENERATE} else 0.0


def after_device(runner: Runner, config: Config, outcome: Outcome) -> Outcome:
    failure = outcome.failure
    if not failure or failure.stage != "run" or kind_of(config.target) not in GPU_KINDS:
        return outcome
    if failure.kind == "hang" and config.device.startswith("oclgrind"):
        return replace(outcome, failure=Failure(REFUSAL, "too slow under Oclgrind", "run"))
    if failure.kind in ("crash", "internal-error", REFUSAL, INVALID):
        # After an error, a real driver may fail every later call of that process.
        runner.recycle()
    return outcome
