"""Write one self-contained HTML page of the findings, and of what the campaigns reached.

It needs no TVM. Exit status: 0 done, 2 done, but a file could not be read.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from fuzzer.cli import options as shared
from fuzzer.reports.page.document import page
from fuzzer.reports.terminal import complain, say
from fuzzer.store.files import check_writable, write_atomically
from fuzzer.store.history import read_history
from fuzzer.store.store import Store
from fuzzer.text import counted, one_line
from oracles.sandbox.installation import SetupError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--html", type=shared.path, metavar="FILE", help="default: report.html, beside crashes/"
    )
    shared.add_out(parser)


def run(options: Namespace) -> int:
    store = Store(options.out)
    if not store.crashes.is_dir():
        raise SetupError(
            f"{store.crashes}: no such folder; --out is the folder that holds crashes/"
        )
    check_writable(path := options.html or options.out / "report.html")
    records, damaged = read_history(store.work)
    complaints = [*store.damaged.values(), *damaged]
    write_atomically(path, page(store, records, complaints))
    for complaint in complaints:
        complain(complaint)
    counts = f"{counted(len(store.findings), 'finding')}, {counted(len(records), 'campaign')}"
    say(one_line(f"{path}: {counts}"))
    return 2 if complaints else 0
