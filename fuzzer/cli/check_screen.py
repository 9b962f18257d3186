"""What `check` shows: a progress bar, and a summary that ends with the user's own question."""

from __future__ import annotations

import time

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from fuzzer.campaign.progress import Progress
from fuzzer.checking.progress import CheckProgress
from fuzzer.reports.live import Screen
from fuzzer.reports.terminal import plain
from fuzzer.text import counted, duration

_WIDTH = 20
_LINE_SECONDS = 20.0


class CheckScreen(Screen):
    def show(self, progress: Progress) -> None:
        assert isinstance(progress, CheckProgress)
        share = min(1.0, progress.done / progress.steps)
        left = f", at most {duration(progress.seconds_left)} left" if progress.seconds_left else ""
        status = f"{progress.task}, {duration(progress.elapsed)}{left}"
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(1, share, _WIDTH, pulse=progress.steps == 1), plain(status))
            if not self._live:
                self._live = Live(console=self._console, auto_refresh=False, transient=True)
                self._live.start()
            self._live.update(row, refresh=True)
        elif time.monotonic() - self._shown > _LINE_SECONDS:
            self._shown = time.monotonic()
            self._line(f"[{'#' * round(share * _WIDTH):.<{_WIDTH}}] {status}")

    def say(self, line: str) -> None:
        """Above the bar."""
        self._line(line, "bold" * (": the whole model " in line))
        self._console.file.flush()

    def _next_steps(self, progress: Progress) -> None:
        assert isinstance(progress, CheckProgress)
        sections: dict[str, list[str]] = {
            "Not fully checked:": progress.unchecked,
            "Not affecting the default build:": [],
            "Not seen in your model, but in the default build of a piece or on other inputs:": [],
            "In the default build:": [],
        }
        nodes = [node for answer in progress.answers for node in answer.wrong_nodes]
        for finding, _ in progress.findings():
            names = dict.fromkeys(node.name for node in nodes if node.finding == finding.id)
            where = f", at {', '.join(names)}" * bool(names)
            nearness = progress.affects_default(finding) + (finding.id in progress.of_default)
            heading = list(sections)[1 + nearness]
            sections[heading].append(f"{finding.id}{where}: {finding.failure.message}")
        for heading, lines in sections.items():
            for at, line in enumerate([heading, *lines] if lines else ()):
                self._line(f"  {line}" if at else line, "bold" * (not at))
        if progress.sightings:
            super()._next_steps(progress)
        for answer in progress.answers:
            self._line(str(answer), "bold")
            for node in answer.wrong_nodes[:1]:
                self._line(f"  First wrong: {node.name} ({node.op})")
        further = progress.tally.verdicts - sum(bool(x.compared_with) for x in progress.answers)
        if further > 0 and not (progress.sightings or progress.error or progress.unstored):
            self._line(
                f"Nothing found in {counted(further, 'more comparison')} of its graph with NumPy."
            )
