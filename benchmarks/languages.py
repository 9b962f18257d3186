"""A campaign of one language, with everything included, against a plain loop of stock builds."""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from typing import Any

from benchmarks.comparisons import ORACLES
from benchmarks.setting import Clock, Setting, against, row
from fuzzer.builds import choosing
from fuzzer.campaign.planning import Request
from generators.core.choices import Chooser
from generators.core.strategies import drawer
from oracles.checks.oracle import REFERENCE
from oracles.config import Config
from oracles.sandbox.runner import Runner

_PLAIN_A_PROFILE = 5


def _plain_rate(setting: Setting, out: str) -> float:
    """It is charged for no start, drawing or witness, and follows up no failure."""
    options, clock, verdicts = setting.options("--out", out), Clock(), 0
    choose = Chooser(random.Random(options.seed).randint)
    with Runner(choosing.for_languages(options)) as runner:
        (plan,) = Request(options).plans(runner.build)
        grammar, witness = plan.language.grammar, plan.language.witness(runner)
        for _ in range(setting.programs):
            profile = grammar.vary(plan.profile, choose)
            draw = drawer(grammar.programs(profile, witness), choose.seed())
            for model in (draw() for _ in range(_PLAIN_A_PROFILE)):
                if run := next(grammar.runs(model, choose.seed(), witness), None):
                    bench = plan.language.bench(runner, model, [run[0]], [run[1]], stock=True)
                    with clock:
                        verdicts += bench.verdict(Config(grammar.name)).executed
    return verdicts / clock.seconds


def _measure(setting: Setting, ir: str, *choice: str) -> tuple[float, dict[str, Any]]:
    """The plain loop's builds a CPU-second, and a campaign's summary."""
    arguments = [*setting.arguments, *choice]
    arguments[arguments.index("--ir") + 1] = ir
    setting = replace(setting, arguments=tuple(arguments))
    with tempfile.TemporaryDirectory() as scratch:
        plain = _plain_rate(setting, scratch)
        command = [sys.executable, "-m", "fuzzer", *setting.arguments, "--json"]
        command += ["--jobs=1", "--minutes", str(setting.minutes), "--out", setting.out or scratch]
        summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    row("new findings in the campaign", f"{sum(one['new'] for one in summary['findings']):7d}")
    return plain, summary


def _compare(setting: Setting, ir: str, builds: int) -> None:
    """A verdict of the plain loop takes this many builds."""
    plain, summary = _measure(setting, ir)
    rate = summary["languages"][ir]["verdicts"] / summary["cpu_seconds"]
    row("verdicts", against(rate, plain / builds))


def relax(setting: Setting) -> None:
    """Relax comparisons a CPU-second, each kind charged for the whole campaign."""
    plain, summary = _measure(setting, "relax", "--oracles", ",".join(ORACLES))
    for kinds in (("compiled",), ("screened",), ("compiled", "screened")):
        counts = {name: sum(summary["comparisons"][name][k] for k in kinds) for name in ORACLES}
        if total := sum(counts.values()):
            # NumPy is one side of a comparison of the reference oracle.
            builds = 2 * total - counts[REFERENCE]
            rate = total / summary["cpu_seconds"]
            row(" and ".join(kinds), against(rate, plain * total / builds))


def onnx(setting: Setting) -> None:
    """ONNX verdicts a CPU-second, with the start, drawing, witnesses and all of triage."""
    _compare(setting, "onnx", builds=1)


def tir(setting: Setting) -> None:
    """TIR verdicts a CPU-second, with the start, drawing, the interpreter and all of triage."""
    _compare(setting, "tir", builds=2)
