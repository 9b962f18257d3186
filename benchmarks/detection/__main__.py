"""Prints how long a campaign takes to find each planted fault, known bug or regression."""

from __future__ import annotations

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

# Before NumPy is imported, as the fuzzer does.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.detection import known, regressions
from benchmarks.detection.crediting import replayer
from benchmarks.detection.faults import (
    EVERY_FAULT,
    FAULTS,
    IN_ONE_PASS,
    REGRESSIONS,
    SELECTION,
    write_plugin,
)
from benchmarks.detection.importer_faults import BY_LANGUAGE, IN_IMPORTERS
from benchmarks.detection.plugin_passes import SUITES
from benchmarks.detection.scoring import Score, beside, campaign_in, run_campaign
from fuzzer.cli import options as shared
from fuzzer.names import resolve
from fuzzer.store.store import Store
from oracles.sandbox.installation import SetupError


def _empty_folder(options: Namespace, name: str) -> Path:
    options.out = options.out or Path(tempfile.mkdtemp(prefix="detection-"))
    folder: Path = options.out.resolve() / name
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise SetupError(f"cannot make {folder}: {error.strerror}") from None
    print(f"Running a campaign in {folder}", file=sys.stderr)
    return folder


def _budget(options: Namespace) -> list[str]:
    return [f"--{name}={getattr(options, name)}" for name in ("minutes", "jobs", "seed")]


def _planted(options: Namespace) -> Iterator[Score]:
    choice, faults = [], list(FAULTS)
    if options.mode == "importers":
        languages = resolve("language", options.ir, BY_LANGUAGE) or tuple(BY_LANGUAGE)
        choice = [f"--ir={','.join(languages)}"]
        faults = [name for ir in BY_LANGUAGE if ir in languages for name in BY_LANGUAGE[ir]]
    names = resolve("fault", options.only, faults) or faults
    for group in [[name] for name in names] if options.each else [names]:
        folder = _empty_folder(options, group[0] if options.each else options.mode)
        with replayer(group) as tvm:
            if options.beside:
                score = beside(options.beside, folder, group, tvm.credit)
            else:
                score = Score(Store(folder), group, tvm.credit)
            run_campaign(
                score, [*_budget(options), *choice, f"--plugin={write_plugin(folder, group)}"]
            )
            yield score


def _in_passes(options: Namespace) -> Iterator[Score]:
    suite = SUITES[options.mode]
    names = resolve("fault", options.only, suite.unsound) or suite.unsound
    for group in [[name] for name in names] if options.each else [names]:
        folder = _empty_folder(options, group[0] if options.each else options.mode)
        score = Score(Store(folder), group, suite.credit)
        run_campaign(score, [*_budget(options), *suite.arguments(group)])
        yield score


def _known(options: Namespace) -> Iterator[Score]:
    for build in resolve("build", options.only, known.BUILDS) or known.BUILDS:
        release, _, ir = build.partition("-")
        score = Score(Store(_empty_folder(options, build)), known.bugs_of(build), known.credit)
        # The newest release is the one that the fuzzer is installed with.
        choice = [f"--tvm={release}"] * (build != known.BUILDS[0]) + [f"--ir={ir}"] * bool(ir)
        run_campaign(score, [*_budget(options), *choice])
        yield score


def _show_regressions(options: Namespace) -> None:
    groups = {name: {name: fault} for name, fault in REGRESSIONS.items()}
    groups["three_in_one_pass"] = IN_ONE_PASS
    singles, together = Counter[str](), Counter[str]()
    for group in resolve("fault", options.only, list(groups)) or groups:
        results = regressions.seek(_empty_folder(options, group), groups[group], _budget(options))
        for name, result in results.items():
            print(f"  {name:<30} {result.state:<13} {result.detail}".rstrip(), flush=True)
            (singles if name in REGRESSIONS else together)[result.state] += 1
    for label, states in (("beside a shipped finding", singles), ("in one pass", together)):
        if states:
            counts = ", ".join(f"{states[state]} {state}" for state in regressions.STATES)
            print(f"{states.total()} {label}: {counts}")


def _finished(mode: str, folders: Sequence[Path]) -> Iterator[Score]:
    for folder in folders:
        record = campaign_in(store := Store(folder))
        if mode in SUITES:
            yield SUITES[mode].finished(store)
        elif mode == "known":
            if any(finding.plugin for finding in store.findings.values()):
                raise SetupError(f"{folder}: its campaign had a plugin, whose faults would count")
            builds = [known.build_of(record.tvm, ir) for ir in record.ir.split(",")]
            if not (bugs := [name for build in builds for name in known.bugs_of(build)]):
                raise SetupError(f"{folder}: no bugs are listed for TVM {' or '.join(builds)}")
            yield Score(store, bugs, known.credit)
        elif not (folder / SELECTION).is_file():
            raise SetupError(f"{folder}: no faults were planted there; did you mean `known`?")
        else:
            faults = IN_IMPORTERS if mode == "importers" else FAULTS
            names = resolve("fault", (folder / SELECTION).read_text().split(), faults)
            with replayer(names) as tvm:
                yield Score(store, names, tvm.credit)


def _show(score: Score) -> None:
    record, firsts = campaign_in(score.store), score.firsts()
    print(
        f"TVM {record.tvm} ({record.ir.capitalize()}), seed {record.seed}, {record.seconds} s, "
        f"{record.programs} programs, {len(score.credited)} findings ({record.state})"
    )
    for name, (second, id_) in firsts.items():
        print(f"  {name:<46} {second:5d} s  {id_}")
    for name in score.missed:
        needs = EVERY_FAULT[name].needs if name in EVERY_FAULT else ""
        print(f"  {name:<46}  missed  {needs}".rstrip())
    for complaint in score.store.damaged.values():
        print(f"  skipped {complaint}")
    print(f"  found {len(firsts)} of {len(score.sought)}", flush=True)


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    add = parser.add_argument
    add(
        "mode",
        nargs="?",
        choices=("planted", "importers", "known", "regressions", *SUITES),
        default="planted",
    )
    add(
        "--minutes",
        type=shared.positive(float),
        metavar="M",
        help="a campaign (30; regressions 1; fusions 5)",
    )
    shared.add_jobs(parser)
    add("--seed", type=int, default=1, metavar="S")
    add("--each", action="store_true", help="one campaign a planted fault")
    add("--only", type=shared.names, default=[], metavar="A,B", help="these faults, or builds")
    add("--ir", type=shared.names, default=[], metavar="A,B", help="importers: onnx, torch (both)")
    add("--out", type=Path, metavar="DIR", help="keeps the campaigns (default: a new folder)")
    add("--beside", type=Path, metavar="DIR", help="start with the findings of this campaign")
    add("--from", dest="folders", type=Path, nargs="+", metavar="DIR", help="only score these")
    options = parser.parse_args()
    options.minutes = options.minutes or {"regressions": 1, "fusions": 5}.get(options.mode, 30)
    if options.each and options.mode not in ("planted", "importers", *SUITES):
        parser.error("--each is for planted faults")
    if options.beside and (options.folders or options.mode not in ("planted", "importers")):
        parser.error("--beside is for a campaign on planted faults")
    if options.ir and options.mode != "importers":
        parser.error("--ir is for importers")
    if options.folders and options.mode == "regressions":
        parser.error("--from is for campaigns that started empty, so not for regressions")
    if options.folders and (options.each or options.only or options.ir or options.out):
        parser.error("--from runs no campaign, so it takes no --each, --only, --ir or --out")
    scores = (_known if options.mode == "known" else _planted)(options)
    if options.mode in SUITES:
        scores = _in_passes(options)
    try:
        if options.mode == "regressions":
            _show_regressions(options)
            return 0
        for score in _finished(options.mode, options.folders) if options.folders else scores:
            score.update()
            _show(score)
            if options.mode in SUITES:
                print(*SUITES[options.mode].remarks(score), sep="\n", flush=True)
    except SetupError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
