"""Prints the figures of docs/results.md."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser

# Before NumPy is imported, as the fuzzer does.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks import campaigns, comparisons, languages
from benchmarks.night import night
from benchmarks.setting import Setting
from fuzzer.cli import options as shared
from generators.graph.program import IRS
from oracles.sandbox.installation import SetupError

_USUAL = (comparisons.compiled, comparisons.screened, campaigns.startup, campaigns.workers)
_LONG = (night, languages.relax, languages.onnx, languages.tir)
_FIGURES = {figure.__name__: figure for figure in (*_USUAL, *_LONG)}


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"of {', '.join(_FIGURES)}; not the last four")
    parser.add_argument("--programs", type=shared.positive(int), default=40, help="an oracle")
    parser.add_argument("--minutes", type=shared.positive(int), default=20, help="of the last four")
    parser.add_argument("--out", metavar="DIR", help="where those keep their findings")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--ir", choices=IRS, default=IRS[0])
    parser.add_argument("--tvm", metavar="NAME|PYTHON")
    options = parser.parse_args()
    if unknown := set(options.figures) - set(_FIGURES):
        parser.error(f"there is no figure {min(unknown)!r}; choose from {', '.join(_FIGURES)}")
    arguments: tuple[str, ...] = ("--seed", str(options.seed), "--ir", options.ir)
    arguments += ("--tvm", options.tvm) if options.tvm else ()
    try:
        for figure in [_FIGURES[name] for name in options.figures] or _USUAL:
            print(figure.__doc__, flush=True)
            figure(Setting(arguments, options.programs, options.minutes, options.out))
    except SetupError as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
