"""Whether a finding's `repro.py`, as it will be stored, fails for the reason that it states."""

from __future__ import annotations

from dataclasses import replace

from fuzzer.triage.finding import Finding
from fuzzer.triage.scripts import repro_script
from oracles.backends.common.endings import signs_of
from oracles.outcome import Failed
from oracles.sandbox.runner import Runner

_SECONDS = 120.0
# What stray memory holds differs from process to process. The first try is a fork, which is quick.
# The others start and end as a user's do: a damaged heap may show only as Python shuts down.
_TRIES = 3
_MOST_SHOWN = 300


def with_checked_script(runner: Runner, finding: Finding) -> Finding:
    return replace(finding, script_fault=script_fault(runner, finding))


def script_fault(runner: Runner, finding: Finding) -> str:
    """What is wrong with the script, which is a fault of ours. Empty if nothing is."""
    failure, (failed, tried) = finding.failure, finding.failed_runs
    text, hangs_in = (
        repro_script(finding, whole=True),
        failure.stage if failure.kind == "hang" else None,
    )
    for attempt in range(_TRIES):
        # The sandbox counts CPU time, of which two threads use twice as much.
        with runner.fresh(), runner.waiting(3 * _SECONDS):
            try:
                seen = runner.tvm.run_script(text, _SECONDS, hangs_in, attempt > 0)
            except Failed as error:
                return f"it could not be run: {error.failure.message}"
        passed = seen.startswith("[passed]")
        if all(sign in seen for sign in signs_of(failure)) or (passed and failed < tried):
            return ""
        if seen.startswith("[hang"):
            break
    how = seen if len(seen) <= _MOST_SHOWN else f"{seen[: seen.index(']')]}] {seen[-_MOST_SHOWN:]}"
    return "it passes" if passed else f"it fails in another way: {how}"
