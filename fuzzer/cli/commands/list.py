"""List the stored findings, the most harmful first, with related ones together."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from fuzzer import COMMAND
from fuzzer.campaign.progress import summary_of
from fuzzer.cli import options as shared
from fuzzer.names import resolve
from fuzzer.reports.filters import FACETS
from fuzzer.reports.terminal import KIND_STYLES, complain, console, plain, say
from fuzzer.store.store import Store
from fuzzer.text import counted
from fuzzer.triage.finding import Finding
from fuzzer.triage.titles import title
from oracles.sandbox.installation import SetupError

# Columns: enough for a title beside an id, and for any row in a pipe.
_WIDE, _UNCUT = 150, 1000


def configure(parser: ArgumentParser) -> None:
    for name, facet in FACETS.items():
        # Alone, --regression asks for the regressions.
        alone: dict[str, Any] = {"nargs": "?", "const": ["yes"]} if name == "regression" else {}
        about = f"only those of {', '.join(facet.values)}"
        parser.add_argument(
            f"--{name}", type=shared.names, action="extend", metavar="A,B", help=about, **alone
        )
    shared.add_out(parser)
    shared.add_json(parser)


def _table(causes: Sequence[Sequence[Finding]], wide: bool) -> Table:
    """On a narrow screen, a title stands beneath its id."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("finding", overflow="fold")
    for heading in ("status", "exposure", "hits"):
        table.add_column(heading, no_wrap=True, justify="right" if heading == "hits" else "left")
    if wide:
        table.add_column("title", overflow="fold")
    for at, finding in (pair for cause in causes for pair in enumerate(cause)):
        name = plain(f"{'+ ' * bool(at)}{finding.id}", KIND_STYLES.get(finding.kind, "yellow"))
        words = plain(title(finding) + " (regression)" * bool(finding.regression))
        facts = finding.status, finding.diagnosis.exposure, f"{finding.hits:,}"
        table.add_row(
            *((name, *facts, words) if wide else (Text("\n").join([name, words]), *facts))
        )
    return table


def run(options: Namespace) -> int:
    if not options.out.is_dir():
        raise SetupError(f"{options.out}: no such folder")
    store = Store(options.out)
    wanted = [
        (facet, resolve(facet.label, given, facet.values))
        for name, facet in FACETS.items()
        if (given := getattr(options, name))
    ]

    def is_wanted(finding: Finding) -> bool:
        return all(facet.of(finding) in values for facet, values in wanted)

    causes = [own for cause in store.causes() if (own := list(filter(is_wanted, cause)))]
    causes.sort(key=lambda cause: cause[0].rank)
    findings = sorted((finding for cause in causes for finding in cause), key=lambda x: x.rank)
    if options.json:
        rows = [summary_of(f, store.folders[f.id], store.related(f.id)) for f in findings]
        print(json.dumps({"findings": rows}))
    elif findings:
        if not (screen := console()).is_terminal:
            screen.width = _UNCUT
        screen.print(_table(causes, screen.width >= _WIDE))
        if screen.is_terminal:
            kinds = Counter(finding.kind for finding in findings)
            parts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
            say(f"\n{counted(len(findings), 'finding')}: {parts}", style="bold")
            if len(causes) < len(findings):
                say(f"{counted(len(causes), 'cause')}; + marks a related finding.")
            if bare := sum(not finding.measured for finding in findings):
                say(f"{bare:,} not located yet. For suspects and exposure: {COMMAND} locate")
    elif store.findings:
        say(f"None of the {counted(len(store.findings), 'finding')} in {store.crashes} fits.")
    elif options.out.resolve().name == "crashes":
        say(f"No findings in {store.crashes}. --out is the folder that holds crashes/.")
    else:
        say(f"No findings in {store.crashes}. To look for some: {COMMAND} --minutes 5")
    for complaint in store.damaged.values():
        complain(complaint)
    return 2 if store.damaged else 0
