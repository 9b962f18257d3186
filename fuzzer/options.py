"""Options that several commands share."""

from __future__ import annotations

import math
import os
import re
import shutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from oracles.config import IRS
from oracles.oracle import NAMES
from oracles.sandbox.runner import Installation, SetupError

N = TypeVar("N", int, float)


def positive(kind: Callable[[str], N]) -> Callable[[str], N]:
    def parse(text: str) -> N:
        try:
            if 0 < (number := kind(text)) < math.inf:
                return number
        except ValueError:
            pass
        raise ArgumentTypeError(f"{text!r} is not a positive {'whole ' * (kind is int)}number")

    return parse


def names(text: str) -> list[str]:
    """Split at commas, but not at those inside a JSON object."""
    found = [name.strip() for name in re.findall(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,])+", text)]
    if not any(found):
        raise ArgumentTypeError("the list is empty")
    return [name for name in found if name]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def add_out(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        default=Path(),
        metavar="DIR",
        help="the folder that holds crashes/ and corpus/ (default: .)",
    )


def add_jobs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=positive(int),
        default=cores(),
        metavar="J",
        help="workers (default: one a core)",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, and nothing else"
    )


def add_installation(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tvm", metavar="NAME|PYTHON", help="the environment or interpreter whose TVM is tested"
    )
    parser.add_argument(
        "--plugin", metavar="FILE", help="Python to run after importing TVM; its PASSES are tested"
    )


def add_selection(parser: ArgumentParser) -> None:
    """What `fuzzer.planning.Request` reads."""
    parser.add_argument("--seed", type=int, metavar="S", help="default: a random one")
    parser.add_argument("--ir", type=str.lower, choices=IRS, default=IRS[0], help="default: relax")
    for flag, about in (
        ("--oracles", f"of {', '.join(NAMES)} (default: all that can run)"),
        ("--ops", "operators, by their Relax names (default: all)"),
        ("--dtypes", "default: all"),
        ("--passes", "default: all"),
        ("--targets", "default: llvm, and every GPU target that can run"),
    ):
        parser.add_argument(
            flag, type=names, action="extend", default=[], metavar="A,B", help=about
        )


def installation(options: Namespace, ir: str = IRS[0]) -> Installation:
    """The TVM that the options name, for work on `ir`. Raises `SetupError`."""
    python = sys.executable
    if options.tvm:
        if not (found := shutil.which(os.path.expanduser(options.tvm))):
            raise SetupError(f"--tvm {options.tvm}: no such interpreter")
        python = os.path.abspath(found)
    plugin = None
    if options.plugin is not None:
        plugin = os.path.abspath(os.path.expanduser(options.plugin))
        if not os.path.isfile(plugin):
            raise SetupError(f"--plugin {options.plugin}: no such file")
    return Installation(python, plugin)
