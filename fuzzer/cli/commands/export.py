"""Write findings as a pytest regression suite, one file each, or one as a plain function.

Each test fails while its bug is there, and needs only TVM, NumPy and pytest. Its source is written
anew from the finding's program. If no TVM here can do that, the stored script is used, and the test
is marked as skipped until you have read it.
Exit status: 0 done, 2 a bad file, or a finding that could not be exported.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from fuzzer.cli import options as shared
from fuzzer.cli.runners import NoTvmFor, Runners
from fuzzer.reports.exporting import STAMP, NotExported, file_name, pytest_source
from fuzzer.reports.plain_test import function_source
from fuzzer.reports.terminal import complain, say
from fuzzer.store.files import write_atomically
from fuzzer.store.folder import load
from fuzzer.store.lookup import locate_one, read_all
from fuzzer.text import counted, one_line
from fuzzer.triage.finding import Finding
from fuzzer.triage.replay import FAILS, lack_of_plugin, replay
from fuzzer.triage.scripts import may_lack_steps
from fuzzer.triage.triage import Triage
from generators.core.bounds import WouldTrap
from oracles.checks import targets
from oracles.outcome import WRONG_VALUES, Failed, Script
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="findings or their ids (default: all but the ignored)",
    )
    form = parser.add_mutually_exclusive_group(required=True)
    form.add_argument("--pytest", type=shared.path, metavar="DIR", help="the suite's folder")
    form.add_argument(
        "--function",
        action="store_true",
        help="print one finding as a plain function, to paste into TVM's own test file",
    )
    parser.add_argument(
        "--xfail",
        action="store_true",
        help="make those not marked as fixed strict expected failures",
    )
    shared.add_out(parser)
    shared.add_installation(parser)


def _why_not_run(runner: Runner, finding: Finding) -> str | None:
    """A script that is written where its code cannot run only compiles, and so cannot fail."""
    subject, failure = finding.trial.subject, finding.failure
    if subject.target == "llvm" or not (failure.stage == "run" or failure.kind in WRONG_VALUES):
        return None
    device = targets.device_for(runner, subject.target, subject.device)
    if isinstance(device, str) or not device.executes:
        return f"nothing here runs the target {subject.target}"
    return targets.why_unseen(runner, subject, failure, finding.environment.get("device", ""))


class _Exporter:
    def __init__(self, options: Namespace, runners: Runners) -> None:
        self._options, self._runners = options, runners
        # Why there is no TVM for an IR.
        self._lacking: dict[str, str] = {}

    def _rewritten(self, finding: Finding) -> Script | str:
        """Its script, or why it cannot be written here."""
        ir = finding.ir
        if ir in self._lacking:
            return self._lacking[ir]
        try:
            runner = self._runners.for_finding(finding)
        except SetupError as error:
            if not isinstance(error, NoTvmFor) and (self._options.tvm or self._options.plugin):
                raise
            return self._lacking.setdefault(ir, str(error))
        if obstacle := finding.language.obstacle(runner.build):
            return obstacle
        if misuse := finding.language.misuse(finding.trial.program, finding.trial.subject):
            raise NotExported(misuse)
        if lack := lack_of_plugin(runner, finding):
            raise NotExported(lack)
        if why := _why_not_run(runner, finding):
            return why
        try:
            script = Triage(runner).script(finding.trial, finding.failure, finding.needs_repeats)
        except WouldTrap as trap:
            raise NotExported(f"its behaviour is undefined: {trap}") from None
        except Failed as error:
            return error.failure.message.rpartition("Unsupported: ")[2]
        # Without those steps the test would pass when the bug returns.
        if may_lack_steps(script, finding.script) and replay(runner, finding).state != FAILS:
            raise NotExported(
                "this TVM does not take its whole schedule; give --tvm the one that it was found "
                f"on, {finding.environment.get('tvm')}"
            )
        return script

    def function(self, finding: Finding) -> str:
        """Raises `NotExported`."""
        if isinstance(script := self._rewritten(finding), str):
            raise NotExported(script)
        return function_source(finding, script)

    def export(self, finding: Finding, path: Path) -> str:
        """Gives what the user must know about the file. Raises `NotExported`."""
        if path.exists() and not path.read_bytes().startswith(STAMP.encode()):
            raise NotExported(f"{path} has been taken over by you; move it to have it written anew")
        plugin = ""
        if finding.plugin:
            if not self._options.plugin:
                raise NotExported(f"it was found with the plugin {finding.plugin}; give --plugin")
            plugin = os.path.relpath(
                shared.path(self._options.plugin).resolve(), path.parent.resolve()
            )
        script, news = self._rewritten(finding), ""
        if isinstance(script, str):
            news = f"skipped until you have read it: it holds the stored script, because {script}"
            script = finding.script
        write_atomically(
            path, pytest_source(finding, script, plugin, self._options.xfail, not news)
        )
        if finding.script_fault and not news:
            return f"doubtful, since repro.py does not show the bug: {finding.script_fault}"
        return news


def _print_function(options: Namespace) -> int:
    if len(options.paths) != 1 or options.xfail:
        raise SetupError("--function takes one finding, and no --xfail")
    finding = load(locate_one(options.paths[0], options.out))
    with closing(Runners(options)) as runners:
        try:
            print(_Exporter(options, runners).function(finding), end="")
        except NotExported as reason:
            raise SetupError(f"{finding.id} is not exported: {reason}") from None
    return 0


def run(options: Namespace) -> int:
    if options.function:
        return _print_function(options)
    crashes = options.out / "crashes"
    if not options.paths and not crashes.is_dir():
        raise SetupError(f"{crashes}: no such folder; name the findings, or give --out")
    findings, damaged = read_all(options.paths or [str(crashes)], options.out)
    chosen = [f for f in findings.values() if options.paths or f.status != "ignored"]
    problems = list(damaged.values())
    written: set[Path] = set()
    options.pytest.mkdir(parents=True, exist_ok=True)
    with closing(Runners(options)) as runners:
        exporter = _Exporter(options, runners)
        for finding in sorted(chosen, key=lambda one: one.rank):
            try:
                if (path := options.pytest / file_name(finding)) in written:
                    raise NotExported("another of these findings has the same id")
                if news := exporter.export(finding, path):
                    say(one_line(f"warning: {path} is {news}"), stderr=True, style="yellow")
            except NotExported as reason:
                problems.append(f"{finding.id} is not exported: {reason}")
            else:
                written.add(path)
                say(one_line(path))
    for problem in problems:
        complain(problem)
    ignored = len(findings) - len(chosen)
    say(f"{counted(len(written), 'test')} written{f', {ignored} ignored' if ignored else ''}.")
    return 2 if problems else 0
