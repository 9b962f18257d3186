"""Check the set-up, and say what can be tested here and what cannot."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from typing import Any

from rich.progress import Progress

from fuzzer import __version__
from fuzzer.builds import choosing
from fuzzer.cli import options as shared
from fuzzer.feedback.coverage import NATIVE, Coverage, totals
from fuzzer.reports.live import PREPARING
from fuzzer.reports.terminal import console, say
from generators.core import dtypes
from oracles.checks import targets
from oracles.checks.oracle import Scope
from oracles.languages import LANGUAGES
from oracles.languages.language import Language
from oracles.outcome import Failed
from oracles.sandbox.installation import SetupError
from oracles.sandbox.runner import Runner


def configure(parser: ArgumentParser) -> None:
    shared.add_installation(parser)


def _check_that_a_crash_is_seen(runner: Runner) -> None:
    try:
        runner.tvm.abort()
    except Failed as failed:
        if failed.failure.kind == "crash":
            return
    raise SetupError("a deliberate crash of TVM's process was not seen")


def _try_coverage(runner: Runner) -> None:
    to = console(stderr=True)
    with Progress(
        console=to, transient=True, auto_refresh=False, disable=not to.is_terminal
    ) as bar:
        task = bar.add_task(PREPARING, total=1, visible=False)
        runner.measure(
            math.inf, lambda share: bar.update(task, completed=share, visible=True, refresh=True)
        )
    runner.tvm.self_test()
    (coverage := Coverage()).add(runner.meter.take(), 0)
    if coverage.obstacle:
        say(f"  There is no coverage of its C++: {coverage.obstacle}")
    else:
        reached, of = totals(coverage.files, NATIVE)
        say(f"  Coverage works: that program reached {reached:,} of {of:,} blocks.")


def _describe(runner: Runner, language: Language[Any]) -> None:
    grammar, scope = language.grammar, Scope(runner.build, language.grammar.name)
    if obstacle := language.obstacle(runner.build):
        return say(f"\n{language.title}: cannot run: {obstacle}")
    lacking = language.lacking_operators(runner.build)
    operators = [n for n in grammar.operators if grammar.takes(n, dtypes.ALL) and n not in lacking]
    passes = f", {len(names)} passes" if (names := language.passes(scope)) else ""
    say(f"\n{language.title}: {len(operators)} operators{passes}", style="bold")
    for label, names in {"operators that this TVM lacks": lacking, **language.gaps(runner)}.items():
        if names:
            say(f"  {label}: {', '.join(names)}")
    for name, oracle in language.oracles.items():
        obstacle = oracle.obstacle(scope)
        say(f"  {name:<12} {f'cannot run: {obstacle}' if obstacle else oracle.summary}", hang=13)
    return None


def run(options: Namespace) -> int:
    installation = choosing.installation(options)
    with Runner(installation) as runner:
        _check_that_a_crash_is_seen(runner)
        say(f"fuzzer {__version__}, with the TVM of {installation.python}", style="bold")
        for name, value in runner.build.environment.items():
            say(f"  {name:<7} {value}")
        say("  It builds and runs a program, and a crash of it is seen.")
        _try_coverage(runner)
        say("\nTargets", style="bold")
        for line in targets.listing(runner):
            say(f"  {line}", hang=8)
        for language in LANGUAGES.values():
            _describe(runner, language)
    return 0
