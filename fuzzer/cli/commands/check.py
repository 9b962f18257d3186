"""Check your own model: ONNX, PyTorch, TVMScript or Relay text.

It is built whole, as you would build it, and compared with its own framework or NumPy. If it is
wrong, the first wrong node is named. Optional passes and the other oracles follow.
TVMScript is Python and a .pt2 holds pickles, so both are run: check only files that you trust.
Exit status: 0 clean, 1 a finding (new or known), 2 a bad call, a bad file or no verdict.
"""

from __future__ import annotations

import re
import signal
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from functools import partial

from fuzzer.builds import choosing
from fuzzer.campaign.planning import Request
from fuzzer.checking import files
from fuzzer.checking.checker import Checker
from fuzzer.checking.formats import SUBJECTS
from fuzzer.checking.inquiry import inquire, lack_of_verdict
from fuzzer.checking.progress import CheckProgress
from fuzzer.checking.subject import Given
from fuzzer.cli import options as shared
from fuzzer.cli.check_screen import CheckScreen
from fuzzer.cli.commands.run import conclude, introduce, open_store
from fuzzer.reports.terminal import console
from fuzzer.store.log import Log
from fuzzer.text import counted
from generators.core.tensors import type_of
from generators.graph.program import IRS
from oracles.config import Config
from oracles.model import ModelFile
from oracles.sandbox.runner import Runner
from oracles.sandbox.watch import cpu_seconds_with_children

_INPUTS_SHOWN = 6


def _sizes(text: str) -> list[tuple[str, int]]:
    found = [re.fullmatch(r"([^=]+?)\s*=\s*(\d{1,9})", part) for part in shared.names(text)]
    if not all(found):
        raise ArgumentTypeError(f"{text!r} is not like batch=4,length=128")
    return [(match[1], int(match[2])) for match in found if match]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=shared.path, metavar="FILE", help="the model; its content decides the format")
    add(
        "--inputs", type=shared.path, metavar="NPZ", help="arrays by input name; the rest are drawn"
    )
    add("--expect", type=shared.path, metavar="NPZ", help="your framework's outputs for --inputs")
    add(
        "--minutes",
        type=shared.positive(float),
        default=2.0,
        metavar="M",
        help="the budget; only the first verdict may outlast it (default: 2)",
    )
    add(
        "--dims", type=_sizes, action="extend", default=[], metavar="N=4,M=8", help="default: drawn"
    )
    add("--entry", default="", metavar="NAME", help="the module, function or Module.function")
    add("--ir", type=str.lower, choices=IRS, help="which importer reads ONNX (default: relax)")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    for flag in ("--oracles", "--passes", "--targets"):
        add(flag, type=shared.names, action="extend", default=[], metavar="A,B", help="as for run")
    shared.add_jobs(parser)
    shared.add_out(parser)
    shared.add_installation(parser)
    shared.add_json(parser)
    parser.set_defaults(ops=[], dtypes=[], no_fast_paths=[], no_seeds=False)


def given_by(options: Namespace) -> Given:
    """Raises `SetupError`."""
    inputs, expected = (files.arrays(x) if x else {} for x in (options.inputs, options.expect))
    return Given(options.file, abs(options.seed), inputs, options.inputs, expected, options.expect)


def check_model(
    options: Namespace, file: ModelFile, given: Given, request: Request, checker: Checker
) -> None:
    runner, progress = checker.runner, checker.progress
    plans = request.plans(runner.build)
    progress.begin("reading the model")
    shapes = {name: array.shape for name, array in given.inputs.items()}
    file = replace(file, entry=options.entry, sizes=dict(options.dims), shapes=shapes)
    subject = SUBJECTS[file.format](runner, file, given)
    progress.plans = plans
    introduce(plans, request, progress.store, checker.tell)
    inputs = [
        f"{name} {type_of(array)}{' (drawn)' * (name not in subject.own)}"
        for name, array in subject.inputs.items()
    ]
    shown = ", ".join(inputs[:_INPUTS_SHOWN]) + ", ..." * (len(inputs) > _INPUTS_SHOWN)
    checker.tell(f"{options.file}: {counted(subject.node_count, subject.noun)}; {shown}")
    inquire(subject, checker)


def run(options: Namespace) -> int:
    start, file = time.monotonic(), files.model_file(options.file, options.ir)
    options.ir, given = [file.ir], given_by(options)
    request, installation = Request(options), choosing.installation(options, Config(file.ir))
    store = open_store(options)
    log, screen = Log(store.work / "campaign.log"), CheckScreen(console(stderr=options.json))
    progress = CheckProgress(store, start, 60 * options.minutes, log=log.path)
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Runner(installation, log.write) as runner:
            checker = Checker(runner, progress, log, options.jobs, screen.say)
            try:
                work = partial(check_model, options, file, given, request, checker)
                checker.within_budget(work, lambda: screen.show(progress))
            finally:
                progress.cpu_seconds, progress.end = cpu_seconds_with_children(), time.monotonic()
                progress = checker.close()
    except KeyboardInterrupt:
        progress.stopped_by = "a signal"
        progress.error = "" if progress.answers else "it was stopped before it had a verdict"
    finally:
        signal.signal(signal.SIGTERM, usual)
        screen.close()
    found = bool(progress.sightings or progress.unstored)
    progress.error = progress.error or ("" if found else lack_of_verdict(progress.answers))
    conclude(progress, screen, options.json, tested=found)
    return int(found)
