"""Mark findings as reported, ignored or fixed, or as open again.

A campaign only counts hits of the others, but a fixed finding that returns is a regression.
Example: python -m fuzzer mark 71e5b317 reported --link https://github.com/apache/tvm/issues/1
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import cache, partial
from pathlib import Path

from fuzzer import COMMAND
from fuzzer.builds import choosing
from fuzzer.builds.releases import RELEASES
from fuzzer.cli import options as shared
from fuzzer.names import resolve
from fuzzer.reports.terminal import say
from fuzzer.store.files import now
from fuzzer.store.finding import WEB_LINK, folder_of
from fuzzer.store.fixes import likely_fix
from fuzzer.store.folder import amend, load
from fuzzer.store.lookup import locate_one
from fuzzer.text import one_line
from fuzzer.triage.finding import STATUSES
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="an id or a part of it, or a path")
    parser.add_argument("status", metavar="STATUS", help=", ".join(STATUSES))
    parser.add_argument(
        "--link", type=str.strip, metavar="URL", help="its issue or its fix; '' removes the link"
    )
    parser.add_argument("--reason", type=str.strip, metavar="TEXT", help="why it has this status")
    parser.add_argument(
        "--tvm",
        metavar="NAME|PYTHON",
        help="the oldest TVM that has the fix (default: the oldest on which it has passed since it "
        "last failed, or else this interpreter's)",
    )
    parser.set_defaults(plugin=None)
    shared.add_out(parser)


def _version(options: Namespace) -> str:
    if options.tvm in RELEASES:
        return str(options.tvm)
    with Runner(choosing.installation(options)) as runner:
        return runner.build.environment["tvm"]


def _folder(text: str, out: Path) -> Path:
    path = locate_one(text, out)
    load(path)
    if not (folder := folder_of(path)):
        raise SetupError(f"{path}: only a finding in its own folder can be marked")
    return folder.resolve()


def run(options: Namespace) -> int:
    if options.ids[0] in STATUSES and options.status.lower() not in STATUSES:
        raise SetupError(f"the status comes last: {COMMAND} mark ID {options.ids[0]}")
    (status,) = resolve("status", [options.status], STATUSES)
    link = options.link
    if link and not (WEB_LINK.fullmatch(link) and link.isprintable()):
        raise SetupError(f"--link {link}: not a web address; it should start with https://")

    if options.tvm and status != "fixed":
        raise SetupError("--tvm says where a finding was fixed, so it goes with the status fixed")
    # Every name is checked before anything changes.
    folders = dict.fromkeys([_folder(text, options.out) for text in options.ids])
    in_use = cache(partial(_version, options))
    tvm = in_use() if options.tvm else ""
    for folder in folders:
        old = load(folder)
        fixed_on = (
            (tvm or (old.status == status and old.mark.fixed_on) or likely_fix(old, in_use))
            if status == "fixed"
            else None
        )
        # A reason is for one status.
        reason = options.reason or (
            options.reason is None and old.status == status and old.mark.reason
        )
        fields = {
            "status": status,
            "link": old.link if link is None else link,
            "reason": reason or None,
            "fixed_on": fixed_on,
            "fixed_at": now() if status == "fixed" else None,
            # The ledger knows this only by the mark that is being replaced.
            "returned": old.returned or None,
        }
        amend(folder, lambda _finding, fields=fields: fields)  # type: ignore[misc]
        where = f" on TVM {fixed_on} and later" if fixed_on else ""
        say(one_line(f"{old.id}: {status}{where}, was {old.status} {fields['link']}").strip())
    return 0
