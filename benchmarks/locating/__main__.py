"""Prints how often the place of a fault is the first suspect, and among the first three."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

# Before NumPy is imported, as the fuzzer does.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.detection.crediting import replayer
from benchmarks.detection.faults import SELECTION, select
from benchmarks.locating import fixed, mends
from benchmarks.locating.planted import CASES
from fuzzer.builds import environments
from fuzzer.cli import options as shared
from fuzzer.names import resolve
from fuzzer.store.store import Store
from fuzzer.triage.diagnosis import Suspect
from fuzzer.triage.finding import PASSES, Finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.replay import replay
from fuzzer.triage.triage import NotConfirmed, Triage
from oracles.judging.bench import Trial
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner

# A fault's name; its finding, or why there is none; and whether a suspect is its place.
_Result: TypeAlias = tuple[str, Finding | str, Callable[[Suspect], bool]]
_ROOT = Path(__file__).parents[2]
_FIRST = 3


def _finding(runner: Runner, case: Trial) -> Finding | str:
    failure = judge(runner, case, stock=True).failure
    if not failure or not failure.is_finding:
        return f"its case does not fail{f': {failure.message}' if failure else ''}"
    try:
        return located(runner, Triage(runner, seconds=0).finding(case, failure))
    except NotConfirmed as reason:
        return str(reason)


def _is_named(name: str) -> Callable[[Suspect], bool]:
    return lambda suspect: suspect.function == name


def _planted(options: Namespace) -> Iterator[_Result]:
    names = resolve("fault", options.only, CASES) or tuple(CASES)
    with replayer(names) as tvm:
        for name in names:
            select(tvm.folder, [name])
            yield name, _finding(tvm.runner, CASES[name]), _is_named(name)


def _from_campaigns(options: Namespace) -> Iterator[_Result]:
    """The first finding of each fault that a campaign of `benchmarks.detection` has found."""
    for folder in options.folders:
        if not (folder / SELECTION).is_file():
            raise SetupError(f"{folder}: no faults were planted there")
        waiting = (folder / SELECTION).read_text().split()
        with replayer(list(waiting)) as tvm:
            for finding in sorted(Store(folder).findings.values(), key=lambda one: one.found):
                for name in (x for x in tvm.credit(finding) if x in waiting):
                    waiting.remove(name)
                    yield name, located(tvm.runner, finding), _is_named(name)
        yield from ((name, "the campaign did not find it", _is_named(name)) for name in waiting)


def _is_mended(mend: mends.Mend) -> Callable[[Suspect], bool]:
    return lambda suspect: (
        suspect.file == f"python/tvm/{mend.file}"
        and f"{suspect.function}.".startswith(f"{mend.function}.")
    )


def _mended(options: Namespace) -> Iterator[_Result]:
    """By the suspects that crashes/ holds."""
    store = Store(options.out or _ROOT)
    with Runner(Installation(plugin=mends.__file__)) as runner:
        for id_ in resolve("finding", options.only, mends.MENDS) or mends.MENDS:
            result = replay(runner, finding := store.findings[id_])
            why = f"with its mend it {result.state}: {result.why}"
            yield id_, finding if result.state == PASSES else why, _is_mended(mends.MENDS[id_])


def _is_in(files: tuple[str, ...]) -> Callable[[Suspect], bool]:
    return lambda suspect: suspect.file in files


def _fixed(options: Namespace) -> Iterator[_Result]:
    with Runner(environments.named(fixed.RELEASE).installation(None)) as runner:
        for name in resolve("bug", options.only, fixed.BUGS) or fixed.BUGS:
            yield name, _finding(runner, fixed.BUGS[name].case), _is_in(fixed.BUGS[name].files)


def main() -> int:
    modes = {"planted": _planted, "mended": _mended, "fixed": _fixed}
    parser = ArgumentParser(prog="python -m benchmarks.locating", description=__doc__)
    add = parser.add_argument
    add("mode", nargs="?", choices=modes, default="planted")
    add("--only", type=shared.names, default=[], metavar="A,B", help="these faults")
    add("--from", dest="folders", type=Path, nargs="+", metavar="DIR", help="planted: campaigns")
    add("--out", type=Path, metavar="DIR", help="mended: the folder that holds crashes/")
    options, places = parser.parse_args(), []
    if options.folders and (options.only or options.mode != "planted"):
        parser.error("--from is for planted faults, and takes no --only")
    try:
        for name, finding, is_it in (_from_campaigns if options.folders else modes[options.mode])(
            options
        ):
            if isinstance(finding, str):
                print(f"  {name:<50} not counted: {finding[:160]}", flush=True)
                continue
            suspects = finding.diagnosis.suspects
            places.append(place := next((at for at, x in enumerate(suspects, 1) if is_it(x)), 0))
            ahead = ", ".join(x.function or x.file for x in suspects[: (place or 99) - 1])
            print(
                f"  {name:<50} {place or 'missed'}{f'  behind {ahead}' * bool(ahead)}", flush=True
            )
    except SetupError as error:
        parser.error(str(error))
    near = sum(0 < place <= _FIRST for place in places)
    print(f"Of {len(places)}: {places.count(1)} first, {near} among the first {_FIRST}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
