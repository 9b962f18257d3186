"""Which workers should have an oracle's batches: GPU work goes to those that have a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fuzzer.campaign.messages import Plan
from oracles.catalogue.target_kinds import GPU_KINDS, NATIVE, kind_of
from oracles.checks import targets
from oracles.checks.oracle import Oracle
from oracles.outcome import Build
from oracles.sandbox.installation import SetupError


def richness(build: Build) -> tuple[int, int]:
    """A campaign is planned for the worker that can do most."""
    ways = [way for ways in build.devices.values() for way in ways]
    return ways.count(NATIVE), len(ways) + len(build.packages)


def _can_run(plan: Plan, oracle: Oracle, build: Build) -> bool:
    try:
        targets.resolve_targets(plan.scope.targets if oracle.targets(plan.scope) else (), build)
    except SetupError:
        return False
    return not (plan.language.obstacle(build) or oracle.obstacle(replace(plan.scope, build=build)))


def suited(plan: Plan, name: str, builds: Sequence[Build]) -> list[bool]:
    """For each of the workers' builds."""
    oracle = plan.oracle(name)
    able = [_can_run(plan, oracle, build) for build in builds]
    kinds = set(GPU_KINDS).intersection(map(kind_of, oracle.targets(plan.scope)))
    real = [
        can and any(NATIVE in build.devices.get(kind, ()) for kind in kinds)
        for can, build in zip(able, builds, strict=True)
    ]
    return real if any(real) else able
