"""Work out the suspects and exposure of stored findings, and write their scripts and reports anew.

A campaign does this for each finding that it stores. Ids never change.
Exit status: 0 done, 1 one no longer fails, 125 one cannot be judged here, 2 a bad file.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from fuzzer.campaign.progress import summary_of
from fuzzer.cli import options as shared
from fuzzer.cli.runners import NoTvmFor, Runners
from fuzzer.reports.terminal import complain, say
from fuzzer.store.files import write_atomically
from fuzzer.store.finding import finding_to_json
from fuzzer.store.folder import amend, load
from fuzzer.store.lookup import read_all, related_to
from fuzzer.text import counted, one_line
from fuzzer.triage.finding import FAILS, PASSES, UNKNOWN, Finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.replay import Replayed, replay
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.titles import title
from fuzzer.triage.triage import Triage
from oracles.outcome import Failed
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="findings or their ids (default: all)")
    add("--again", action="store_true", help="also those that have been located")
    add(
        "--overwrite",
        action="store_true",
        help="replace repro.py and report.md, even if they may have been edited",
    )
    shared.add_out(parser)
    shared.add_installation(parser)
    shared.add_json(parser)


def keep_beside(edited: Mapping[Path, str], stderr: bool = False) -> None:
    for file, text in edited.items():
        # An earlier one may have been edited too.
        names = (file.with_suffix(f".new{n if n > 1 else ''}{file.suffix}") for n in count(1))
        beside = next(x for x in names if not x.exists() or x.read_bytes() == text.encode())
        write_atomically(beside, text)
        news = f"{file} is not as it was generated, and is left alone. See {beside.name}"
        say(one_line(news), stderr=stderr)


def _with_new_script(runner: Runner, finding: Finding) -> Finding:
    """In today's form, if that is another and shows the bug."""
    with suppress(Failed):
        script = Triage(runner).script(finding.trial, finding.failure, finding.needs_repeats)
        new = replace(finding, script=script, script_fault="")
        if script != finding.script and not script_fault(runner, new):
            return new
    return finding


def _locate(path: Path, finding: Finding, runners: Runners, options: Namespace) -> Replayed:
    try:
        runner = runners.for_finding(finding)
    except NoTvmFor as error:
        return Replayed(UNKNOWN, str(error))
    result = replay(runner, finding, across_releases=True)
    # What has been ignored as no bug may no longer count as failing, and still has its place.
    is_ignored = finding.status == "ignored" and not finding.language.obstacle(runner.build)
    if result.state != FAILS and not is_ignored:
        return result
    if not (new := located(runner, finding)).measured or new.measured is finding.measured:
        return Replayed(UNKNOWN, "its neighbours could not be run")
    # A script is written for one release, and its heading names that.
    if runner.build.environment["tvm"] == finding.environment.get("tvm"):
        new = _with_new_script(runner, new)
    record = finding_to_json(new)
    changes = {key: record.get(key) for key in ("diagnosis", "script", "script_fault")}
    keep_beside(amend(path, lambda _: changes, options.overwrite), options.json)
    return Replayed(FAILS)


def run(options: Namespace) -> int:
    crashes = options.out / "crashes"
    if not options.paths and not crashes.is_dir():
        raise SetupError(f"{crashes}: no such folder; name the findings, or give --out")
    findings, damaged = read_all(options.paths or [str(crashes)], options.out)
    for complaint in damaged.values():
        complain(complaint)
    wanted = [path for path, finding in findings.items() if options.again or not finding.measured]
    states = dict.fromkeys(wanted, UNKNOWN)
    with closing(Runners(options)) as runners, suppress(KeyboardInterrupt):
        for path in wanted:
            result = _locate(path, findings[path], runners, options)
            states[path], finding = result.state, findings[path]
            if result.state == FAILS:
                findings[path] = finding = load(path)
                say(f"{finding.id}: {title(finding)}", stderr=options.json)
                for suspect in finding.diagnosis.suspects[:1]:
                    say(one_line(f"  {suspect}"), stderr=options.json, style="dim")
            else:
                news = f"{finding.id} {result.state}, so it is left as it is. {result.why}"
                say(one_line(news).strip(), stderr=options.json, style="yellow")
    done, before = list(states.values()).count(FAILS), len(findings) - len(wanted)
    earlier = f"; {before:,} had been, and --again does those too" if before else ""
    say(f"{counted(done, 'finding')} located{earlier}.", stderr=options.json, style="bold")
    if options.json:
        related = related_to(findings)
        print(json.dumps({"findings": [summary_of(f, p, related[p]) for p, f in findings.items()]}))
    return 2 if damaged else 1 if PASSES in states.values() else 125 * (UNKNOWN in states.values())
