"""Run stored findings again, and say whether each still fails.

Exit status: 0 none fails, 1 one still fails, 125 one cannot be judged here, 2 a bad file.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from fuzzer import options as shared
from fuzzer.finding import read_finding
from fuzzer.locating import locate
from fuzzer.replaying import FAILS, UNKNOWN, replay
from fuzzer.terminal import complain, one_line, say
from oracles.sandbox.runner import Runner, SetupError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a finding, or a crashes folder")
    shared.add_out(parser)
    shared.add_installation(parser)


def run(options: Namespace) -> int:
    findings, damaged = [], False
    for path in [path for text in options.paths for path in locate(text, options.out)]:
        try:
            findings.append(read_finding(path))
        except SetupError as error:
            complain(error)
            damaged = True
    states = set()
    if findings:
        with Runner(shared.installation(options)) as runner:
            for finding in findings:
                result = replay(runner, finding)
                states.add(result.state)
                say(one_line(f"{finding.id}: {result.state}: {result.why}"))
    return 2 if damaged else 1 if FAILS in states else 125 if UNKNOWN in states else 0
