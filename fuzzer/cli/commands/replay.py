"""Run stored findings again, and say whether each still fails in the same way.

Exit status: 0 none fails, 1 one still fails, 125 one cannot be judged here, 2 a bad file.
"""

from __future__ import annotations

import json
import threading
import time
from argparse import ArgumentParser, Namespace
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from rich.table import Table

from fuzzer import COMMAND
from fuzzer.campaign.progress import summary_of
from fuzzer.cli import options as shared
from fuzzer.cli.runners import NoTvmFor, Runners
from fuzzer.reports.junit import Case, junit_xml
from fuzzer.reports.terminal import complain, console, plain, say
from fuzzer.store.files import check_writable, write_atomically
from fuzzer.store.fixes import should_pass
from fuzzer.store.folder import ledger_of
from fuzzer.store.lookup import read_all, related_to
from fuzzer.text import counted, one_line
from fuzzer.triage.finding import Finding, release_order
from fuzzer.triage.replay import FAILS, PASSES, UNKNOWN, Replayed, replay
from fuzzer.triage.titles import title
from oracles.sandbox.installation import SetupError

_STYLES = {FAILS: "red", UNKNOWN: "yellow", PASSES: "green"}
_OUTCOMES = {FAILS: "failure", UNKNOWN: "skipped", PASSES: ""}


@dataclass(frozen=True)
class _Row:
    path: Path
    finding: Finding
    result: Replayed
    seconds: float = 0.0
    tvm: str = ""
    # That TVM may have been changed, and still has its release's version.
    is_local: bool = False

    @property
    def build(self) -> str:
        return f"{self.tvm} (local)" if self.is_local else self.tvm


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a finding, or a crashes folder")
    parser.add_argument("--junit", type=shared.path, metavar="FILE", help="also write JUnit XML")
    shared.add_jobs(parser)
    shared.add_out(parser)
    shared.add_installation(parser)
    shared.add_json(parser)


def _replay_all(findings: Mapping[Path, Finding], options: Namespace) -> Iterator[_Row]:
    """As they end. Each thread only waits for a TVM process of its own."""
    waiting = deque(findings.items())
    done: SimpleQueue[_Row | Exception] = SimpleQueue()

    def work() -> None:
        with closing(Runners(options)) as runners:
            while True:
                try:
                    path, finding = waiting.popleft()
                except IndexError:
                    return
                try:
                    runner, start = runners.for_finding(finding), time.monotonic()
                    result, tvm = replay(runner, finding), runner.build.environment["tvm"]
                    seconds = time.monotonic() - start
                    # Telling takes a second, and matters only to a fix or to what stood for one.
                    dates_a_fix = result.state == PASSES or finding.status == "fixed"
                    dates_a_fix |= PASSES in finding.builds.values()
                    local = dates_a_fix and runner.is_local
                    done.put(_Row(path, finding, result, seconds, tvm, local))
                except NoTvmFor as error:
                    done.put(_Row(path, finding, Replayed(UNKNOWN, str(error))))
                except Exception as error:
                    waiting.clear()
                    done.put(error)

    # If we are interrupted, each TVM process sees its socket close, and ends.
    threads = [
        threading.Thread(target=work, daemon=True) for _ in range(min(options.jobs, len(findings)))
    ]
    for thread in threads:
        thread.start()
    for _ in findings:
        if isinstance(row := done.get(), Exception):
            raise row
        yield row
    for thread in threads:
        thread.join()


def _has_returned(row: _Row) -> bool:
    return row.result.state == FAILS and should_pass(row.tvm, row.finding, lambda: row.is_local)


def _summarise(rows: Sequence[_Row], damaged: int, stderr: bool) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("finding", overflow="fold")
    table.add_column("marked", no_wrap=True)
    table.add_column("now", no_wrap=True)
    for row in rows:
        state = row.result.state
        table.add_row(row.finding.id, row.finding.status, plain(state, _STYLES[state]))
    if len(rows) > 1:
        console(stderr).print("", table, "", sep="\n")
    counts = Counter(row.result.state for row in rows)
    parts = [f"{counts[FAILS]} failing", f"{counts[PASSES]} passing"]
    parts += [f"{counts[UNKNOWN]} not judged"] * bool(counts[UNKNOWN])
    parts += [f"{damaged} unreadable"] * bool(damaged)
    versions = " and ".join(sorted({row.tvm for row in rows} - {""}))
    on = f" on TVM {versions}" if versions else ""
    total = counted(len(rows) + damaged, "finding")
    say(f"{total}{on}: {', '.join(parts)}.", stderr=stderr, style="bold")
    pairs = Counter((row.finding.status, row.result.state) for row in rows)
    if back := sum(map(_has_returned, rows)):
        say(f"{back} marked as fixed still failing, which is a regression.", stderr=stderr)
    if pairs["open", PASSES] or pairs["reported", PASSES]:
        say(f"If one that passes has been fixed: {COMMAND} mark ID fixed", stderr=stderr)


def _is_closed(row: _Row, plugin: str | None) -> bool:
    """Passing on a TVM from before it was found shows a regression, and no fix."""
    found = row.finding.environment.get("tvm", "")
    is_fix = bool(plugin) or release_order(row.tvm) >= release_order(found)
    return is_fix and row.result.state == PASSES and row.finding.status in ("open", "reported")


def _say_what_closes(
    rows: Sequence[_Row], related: Mapping[Path, Sequence[str]], options: Namespace
) -> None:
    if not (options.plugin or options.tvm):
        return
    fix = " with ".join(filter(None, [options.tvm and f"TVM {options.tvm}", options.plugin]))
    closed = [row for row in rows if _is_closed(row, options.plugin)]
    news = f"{fix} closes {counted(len(closed), 'finding') + ':' if closed else 'no finding.'}"
    say(one_line(news), stderr=options.json, style="bold")
    for row in closed:
        say(f"  {row.finding.id}: {title(row.finding)}", stderr=options.json)
    beside = {id_ for row in closed for id_ in related[row.path]}
    if left := [
        row.finding for row in rows if row.result.state == FAILS and row.finding.id in beside
    ]:
        say("Related, and still failing:", stderr=options.json, style="bold")
        for finding in left:
            say(f"  {finding.id}: {title(finding)}", stderr=options.json)


def _case(row: _Row) -> Case:
    finding, result = row.finding, row.result
    detail = f"{title(finding)}\n{result.failure.detail if result.failure else ''}\n{row.path}"
    group = f"{finding.ir}.{finding.kind}"
    return Case(group, finding.id, _OUTCOMES[result.state], result.why, detail, row.seconds)


def _record(row: _Row, plugin: str | None) -> None:
    """In the ledger, from which `mark` learns where a finding was fixed."""
    ledger, own = ledger_of(row.path), bool(plugin) == bool(row.finding.plugin)
    if ledger and own and row.result.state != UNKNOWN:
        # The folder may be someone else's, and only readable.
        with suppress(OSError, SetupError), ledger.editing(row.finding.id) as entry:
            entry.builds[row.build] = row.result.state
            if _has_returned(row):
                entry.returned = {row.finding.mark.fixed_at: row.tvm}


def _to_json(row: _Row, related: list[str]) -> dict[str, object]:
    outcome = {"result": row.result.state, "reason": row.result.why, "tvm": row.tvm}
    return {**summary_of(row.finding, row.path, related), **outcome}


def run(options: Namespace) -> int:
    findings, damaged = read_all(options.paths, options.out)
    if options.junit:
        check_writable(options.junit)
    for complaint in damaged.values():
        complain(complaint)
    done: dict[Path, _Row] = {}
    counting = len(findings) > 1 and console(options.json).is_terminal
    with suppress(KeyboardInterrupt):
        for row in _replay_all(findings, options):
            done[row.path] = row
            _record(row, options.plugin)
            words = filter(None, (row.finding.id, row.result.state, row.result.why))
            count = f"[{len(done)}/{len(findings)}] " if counting else ""
            say(count + one_line(": ".join(words)), stderr=options.json)
    missed = Replayed(UNKNOWN, "the replay was interrupted")
    rows = [done.get(path) or _Row(path, finding, missed) for path, finding in findings.items()]
    rows.sort(key=lambda row: (list(_STYLES).index(row.result.state), row.finding.rank))
    _summarise(rows, len(damaged), options.json)
    related = related_to(findings)
    _say_what_closes(rows, related, options)
    if options.json:
        unreadable = [{"path": str(path), "reason": why} for path, why in damaged.items()]
        listed = [_to_json(row, related[row.path]) for row in rows]
        closed = [row.finding.id for row in rows if _is_closed(row, options.plugin)]
        print(json.dumps({"findings": listed, "closed": closed, "unreadable": unreadable}))
    if options.junit:
        errors = [Case("unreadable", path.name, "error", why) for path, why in damaged.items()]
        write_atomically(options.junit, junit_xml("replay", [*map(_case, rows), *errors]))
    states = {row.result.state for row in rows}
    return 2 if damaged else 1 if FAILS in states else 125 if UNKNOWN in states else 0
