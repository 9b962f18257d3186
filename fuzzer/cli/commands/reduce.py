"""Shrink a stored finding further, in place. Ctrl-C keeps the best so far.

On another TVM than it was found on, the smaller case is written beside it.
Exit status: 0 done, 1 it no longer fails, 125 it cannot be judged here, 2 a bad file.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuzzer.builds import choosing
from fuzzer.builds.releases import name_of
from fuzzer.cli import options as shared
from fuzzer.cli.commands.locate import keep_beside
from fuzzer.reports.terminal import say
from fuzzer.store.finding import finding_to_json, read_finding
from fuzzer.store.folder import add_smaller, amend, ledger_of, set_aside
from fuzzer.store.lookup import locate_one
from fuzzer.text import counted, one_line
from fuzzer.triage.finding import Finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.replay import UNKNOWN, Replayed, replay
from fuzzer.triage.script_check import with_checked_script
from fuzzer.triage.triage import NotConfirmed, Triage
from oracles.judging.bench import Trial
from oracles.sandbox.runner import Runner

# What belongs to the finding, and not to its reproducer.
_KEPT = ("id", "status", "link", "hits", "found", "releases")
# What the old reproducer may have had, and the new one may lack.
_OPTIONAL = ("essence", "script_fault", "diagnosis", "radii", "witness")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a finding's folder, file or id")
    parser.add_argument(
        "--minutes", type=shared.positive(float), default=5.0, metavar="M", help="default: 5"
    )
    shared.add_out(parser)
    shared.add_installation(parser)


def _start(runner: Runner, old: Finding, path: Path) -> tuple[Trial, Replayed]:
    """The smaller reproducer that a campaign has kept, if that fails here too."""
    result, ledger = replay(runner, old), ledger_of(path)
    offered = ledger.smaller(old) if ledger and result.failure else None
    if offered and (other := replay(runner, offered)).failure:
        return offered.trial, other
    return old.trial, result


def _changes(new: Finding) -> dict[str, Any]:
    record = dict.fromkeys(_OPTIONAL) | finding_to_json(new)
    return {key: value for key, value in record.items() if key not in _KEPT}


def _is_other_build(new: Finding, old: Finding, is_local: bool) -> bool:
    """Than the recorded one, on which the smaller case may pass."""
    version = new.environment["tvm"]
    is_patched_release = is_local and name_of(version) != version
    differs = any(new.environment.get(key) != old.environment.get(key) for key in ("tvm", "llvm"))
    return differs or is_patched_release


def run(options: Namespace) -> int:
    path = locate_one(options.path, options.out)
    old = read_finding(path)
    installation = choosing.installation(options, old.trial.subject)
    # A bug of TVM's own must not come to need a plugin.
    with Runner(installation if old.plugin else replace(installation, plugin=None)) as runner:
        trial, result = _start(runner, old, path)
        if not result.failure:
            say(one_line(f"{old.id} {result.state}, so it is left as it is. {result.why}"))
            return 125 if result.state == UNKNOWN else 1
        steps = [trial]
        triage = Triage(runner, old.seed, options.minutes * 60, steps.append)
        try:
            try:
                new = triage.finding(trial, result.failure)
            except KeyboardInterrupt:
                say("Interrupted. Confirming the best so far.", stderr=True)
                new = replace(triage, seconds=0).finding(steps[-1], result.failure)
            new = located(runner, with_checked_script(runner, new))
        except NotConfirmed as reason:
            say(one_line(f"{old.id} is left as it is: {reason}."))
            return 125
        is_local = runner.is_local
    if new.size >= old.size:
        say(f"{old.id} is as small as the reducer can make it.")
        return 0
    if old.reduced and new.identity.symptom.kind != old.identity.symptom.kind:
        say(f"{old.id} is left as it is: its smaller form is another failure.")
        return 0
    if _is_other_build(new, old, is_local):
        why = f"it was found on another build, of TVM {old.environment.get('tvm')}"
        smaller = add_smaller(path, new)
        say(one_line(f"{old.id} is left as it is: {why}. Its smaller form here is {smaller}"))
        return 0
    if old.reduced and (new.calls, new.identity.trigger) != (old.calls, old.identity.trigger):
        kept = set_aside(path)
        say(one_line(f"What is left may be another bug, so the old record stays as {kept}"))
    elif is_local or old.plugin or new.environment.items() - old.environment.items():
        kept = set_aside(path)
        say(one_line(f"It may have been found on other code, so the old record stays as {kept}"))
    keep_beside(amend(path, lambda _old: _changes(new)))
    before, after = (finding.calls for finding in (old, new))
    say(f"{old.id}: from {counted(before, 'call')} to {after}; blame: {one_line(new.blame)}")
    return 0
