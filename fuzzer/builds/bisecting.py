"""In which release of TVM a finding came, and in which it went."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from fuzzer.triage.finding import FAILS, PASSES, UNKNOWN, release_order
from fuzzer.triage.replay import Replayed


def in_order(states: Mapping[str, str]) -> dict[str, str]:
    """From the oldest."""
    return {name: states[name] for name in sorted(sorted(states), key=release_order)}


def recorded(releases: Mapping[str, str], release: str, result: Replayed) -> dict[str, str]:
    """What could not be run this time does not erase what once was."""
    state, before = result.state, releases.get(release, UNKNOWN)
    if state == UNKNOWN and not (before == PASSES and result.refutes_a_pass):
        state = before
    return in_order({**releases, release: state})


@dataclass(frozen=True)
class History:
    # The first release of the latest stretch that fails, if one before it passes.
    came: str | None
    # The release after that stretch, if there is one that passes.
    went: str | None
    summary: str


def _when(before: str, after: str) -> str:
    (major, minor, *_), (next_major, next_minor, *_) = map(release_order, (before, after))
    adjacent = major == next_major and next_minor - minor <= 1
    return f"in {after}" if adjacent else f"after {before} and by {after}"


def history(states: Mapping[str, str]) -> History:
    judged = [(name, state) for name, state in in_order(states).items() if state in (FAILS, PASSES)]
    if not judged:
        return History(None, None, "no release could judge it")
    if all(state == PASSES for _, state in judged):
        return History(None, None, "no release that was tried has it")
    if len(judged) == 1:
        return History(None, None, f"it is in {judged[0][0]}, and no other release could judge it")
    came = went = None
    events = [f"already in {judged[0][0]}"] if judged[0][1] == FAILS else []
    for (before, was), (after, now) in pairwise(judged):
        if (was, now) == (PASSES, FAILS):
            events.append(f"came {'back ' * bool(went)}{_when(before, after)}")
            came, went = after, None
        elif (was, now) == (FAILS, PASSES):
            events.append(f"fixed {_when(before, after)}")
            went = after
    if not went and came != judged[-1][0]:
        events.append(f"still in {judged[-1][0]}")
    return History(came, went, ", ".join(events))
