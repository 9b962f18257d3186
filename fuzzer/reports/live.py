"""What a campaign shows: a live view on a terminal, plain lines elsewhere, and a summary."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fuzzer import COMMAND
from fuzzer.campaign.audit import ANY
from fuzzer.campaign.progress import Progress, Sighting
from fuzzer.campaign.tally import COMPARISONS
from fuzzer.feedback.coverage import NATIVE, PYTHON, Coverage, spans, totals
from fuzzer.reports.terminal import KIND_STYLES, plain, write
from fuzzer.text import counted, duration, one_line
from fuzzer.triage.finding import Finding

_LINE_SECONDS = 30.0
_REFRESH_SECONDS = 0.5
_REFUSALS_SHOWN = 5
_NAMED = 2
_PLUGIN_FILES_SHOWN, _SPANS_SHOWN = 3, 12
PREPARING = "Preparing coverage, once for this build of TVM"
# What follows the summary's table of findings, and the shell's prompt.
_CLOSING_LINES = 14


def findings_table(rows: Iterable[tuple[Finding, str, int]]) -> Table:
    """Each row is a finding, a word on its state, and its hits."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("finding", overflow="fold")
    table.add_column("status", no_wrap=True)
    for heading in ("calls", "hits"):
        table.add_column(heading, justify="right", no_wrap=True)
    for finding, state, hits in rows:
        name = plain(finding.id, KIND_STYLES.get(finding.kind, "yellow"))
        table.add_row(name, plain(state), str(finding.calls), f"{hits:,}")
    return table


def _state(seen: Sighting) -> str:
    return "regression" if seen.returned else "new" if seen.new else "known"


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _NAMED} more" if len(ids) > _NAMED else ""
    return ", ".join(ids[:_NAMED]) + more


def _news(progress: Progress) -> Iterator[str]:
    """What the user may want to do about single findings."""
    store, met = progress.store, progress.findings()
    new = {finding.id for finding, seen in met if seen.new}
    graver = [
        finding.id
        for finding, seen in met
        for other in (store.findings[id_] for id_ in store.related(finding.id) if seen.new)
        if other.rank[0] > finding.rank[0] and other.id not in new
    ]
    for news, ids in {
        "Regression, marked as fixed and failing again": [f.id for f, s in met if s.returned],
        "Failing here, and fixed on a later TVM": [f.id for f, _ in met if f.status == "fixed"],
        "Graver than a related finding from before": list(dict.fromkeys(graver)),
        "Stored unreduced; `reduce ID` shrinks it": [f.id for f, _ in met if not f.reduced],
        "With a smaller reproducer, which `reduce ID` adopts": [f.id for f, s in met if s.smaller],
    }.items():
        if ids:
            yield f"{news}: {_some(ids)}"


def _findings(progress: Progress, most: int | None = None) -> list[RenderableType]:
    rows = [(finding, _state(seen), seen.hits) for finding, seen in progress.findings()]
    if not rows:
        return []
    hidden = [state for _, state, _ in rows[most:]] if most else []
    more = f"and {len(hidden)} more, {len(hidden) - hidden.count('known')} of them new"
    return ["", findings_table(rows[:most]), *[plain(more, "dim")] * bool(hidden)]


def _oracles(progress: Progress) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("oracle")
    for heading in COMPARISONS:
        table.add_column(heading, justify="right")
    for name in progress.oracles:
        table.add_row(name, *(f"{progress.tally.comparisons[name, how]:,}" for how in COMPARISONS))
    return table


def _status(progress: Progress) -> str:
    tally, elapsed = progress.tally, progress.elapsed
    parts = [duration(elapsed), counted(tally.events["programs"], "program")]
    if progress.programs is not None:
        parts[1] = f"{tally.events['programs']:,} of {counted(progress.programs, 'program')}"
    elif progress.seconds_left is not None and not progress.end:
        parts[0] += f" ({duration(progress.seconds_left)} left)"
    parts.append(f"{tally.verdicts / max(elapsed, 1):.1f} verdicts/s")
    return ", ".join([*parts, counted(progress.new_findings, "new finding")])


def _coverage(progress: Progress) -> str:
    tally, plans = progress.tally, progress.plans
    operators = {name for plan in plans for name in plan.profile.operators}
    parts = [f"{len(operators.intersection(tally.operators))} of {len(operators)} operators used"]
    if names := {name for plan in plans for name in plan.passes}:
        changed = sum(tally.passes[name, "changed"] > 0 for name in names)
        parts.append(f"{changed} of {len(names)} passes changed a program")
    return ", ".join(parts)


def _reached(coverage: Coverage) -> Iterator[str]:
    files = coverage.files
    units = {NATIVE: "blocks of TVM's C++", PYTHON: "branches of its Python"}
    counts = [(*totals(files, prefix), unit) for prefix, unit in units.items()]
    if parts := [f"{n:,} {unit} ({n / of:.1%})" for n, of, unit in counts if of]:
        yield f"Reached {', '.join(parts)}"
    if coverage.obstacle:
        yield f"No {'further ' * bool(coverage.blocks)}coverage of TVM's C++: {coverage.obstacle}"
    missed = {file: spans(lines).split(", ") for file, lines in coverage.never_ran.items() if lines}
    for file, runs in list(missed.items())[:_PLUGIN_FILES_SHOWN]:
        more = " and more; see `report`" * (len(runs) > _SPANS_SHOWN)
        yield f"Lines of {file} that never ran: {', '.join(runs[:_SPANS_SHOWN])}{more}"
    if len(missed) > _PLUGIN_FILES_SHOWN:
        yield "More of the plugin's files have such lines; see `report`"
    elif coverage.never_ran and not missed:
        yield "Every line of the plugin's functions ran"


def _preparation(share: float) -> Table:
    (row := Table.grid(padding=(0, 1))).add_row(PREPARING, ProgressBar(1, share, width=24))
    return row


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._shown = time.monotonic()
        self._announced: set[str] = set()
        self._is_preparing = False

    def show(self, progress: Progress) -> None:
        waited = time.monotonic() - self._shown
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            if waited > _REFRESH_SECONDS:
                self._show_live(progress)
                self._shown += waited
            return
        if progress.coverage.prepared is not None and not self._is_preparing:
            self._is_preparing = True
            self._line(PREPARING)
        for id_, sighting in progress.sightings.items():
            if sighting.new and id_ not in self._announced:
                self._announced.add(id_)
                message = one_line(progress.store.findings[id_].failure.message)[:110]
                self._line(f"{duration(progress.elapsed)} {_state(sighting)}: {id_}: {message}")
        if waited > _LINE_SECONDS:
            self._line(_status(progress))
            self._shown += waited

    def _line(self, text: str, style: str = "") -> None:
        write(self._console, one_line(text), style)

    def _show_live(self, progress: Progress) -> None:
        oracles, share = _oracles(progress), progress.coverage.prepared
        reached = list(map(plain, _reached(progress.coverage)))
        room = self._console.height - oracles.row_count - len(reached) - 10
        view = Group(
            plain(_status(progress), "bold"),
            plain(_coverage(progress)),
            *(reached if share is None else [_preparation(share)]),
            plain(
                f"reducing {counted(progress.reducing, 'failure')}" * bool(progress.reducing), "dim"
            ),
            oracles,
            *_findings(progress, max(3, room)),
        )
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(view, refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def summarise(self, progress: Progress) -> None:
        """What matters most comes last, so that it stays on the screen."""
        tally, console = progress.tally, self._console
        console.print(Group("", _oracles(progress), ""))
        for line in (_coverage(progress), *_reached(progress.coverage)):
            self._line(line)
        if audits := tally.fast_paths[ANY, "audited"]:
            disagreed = tally.fast_paths[ANY, "disagreed"]
            news = f"{disagreed:,} disagreed; see {progress.log}" if disagreed else "all agreed."
            self._line(f"{counted(audits, 'fast verdict')} audited by the stock build: {news}")
        if refused := tally.refusals.total():
            self._line(f"TVM refused {counted(refused, 'build')}, which is no finding. Most often:")
            for reason, count in tally.refusals.most_common(_REFUSALS_SHOWN):
                console.print(
                    Text.assemble(f"{count:>6}  ", plain(reason)), no_wrap=True, overflow="ellipsis"
                )
        if tally.disagreements:
            often = tally.disagreements.most_common(_REFUSALS_SHOWN)
            self._line(
                f"The witnesses disagreed on {counted(tally.disagreements.total(), 'run')}, for "
                f"which TVM is not blamed. Most often: {', '.join(op for op, _ in often)}."
            )
        notices = list(_news(progress))
        room = console.height - _CLOSING_LINES - 2 * len(notices)
        most = max(3, room) if console.is_terminal else None
        console.print(Group(*_findings(progress, most), ""))
        stopped = f"Stopped by {progress.stopped_by}. " if progress.stopped_by else ""
        self._line(stopped + _status(progress), "bold")
        for count, noun, news in (
            (tally.events["invalid"], "program", f"met a fault of the fuzzer; see {progress.log}"),
            (tally.events["unconfirmed"], "failure", f"could not be confirmed; see {progress.log}"),
            (
                tally.events["blocked"],
                "program",
                "failed in the baseline; `reference` reports those",
            ),
            (progress.reducing, "failure", "not yet reduced; the next run in this folder goes on"),
        ):
            if count:
                self._line(f"{counted(count, noun)} {news}.")
        if idle := progress.idle_plugin_passes:
            self._line(f"Not tested, for want of a program to change: {', '.join(idle)}.")
        for line in notices:
            self._line(line)
        self._next_steps(progress)

    def _next_steps(self, progress: Progress) -> None:
        if not (findings := progress.findings()):
            is_open = progress.reducing or progress.stateful_passes or progress.idle_plugin_passes
            if progress.tally.verdicts and not is_open:
                self._line("Nothing found. A longer run reaches further: --hours 8")
            return
        folder = shlex.quote(str(progress.store.folders[findings[0][0].id]))
        self._line("Next:", "bold")
        self._line(f"  {COMMAND} show {folder}")
        out = progress.store.crashes.parent
        self._line(f"  {COMMAND} list{f' --out {shlex.quote(str(out))}' * bool(out.parts)}")
        plugin = findings[0][0].plugin
        replay = ["replay", str(progress.store.crashes), *["--plugin", plugin] * bool(plugin)]
        self._line(f"  {COMMAND} {shlex.join(replay)}")
        if not plugin:
            self._line("  A reduced finding's report.md is written for TVM's issue tracker.")
