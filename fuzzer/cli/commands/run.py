"""Run a campaign: draw programs, compare, reduce, and store what is new in crashes/.

Without --hours, --minutes or --programs it runs until it is interrupted.
Exit status: 0 nothing new, 1 a new finding, 2 a bad call or nothing could be tested.
"""

from __future__ import annotations

import json
import math
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from fuzzer.builds import choosing
from fuzzer.campaign.coordinator import Budget, Campaign, Feedback
from fuzzer.campaign.messages import Plan
from fuzzer.campaign.planning import Request
from fuzzer.campaign.pool import LocalPool, Pool
from fuzzer.campaign.progress import Progress
from fuzzer.campaign.recorder import Recorder
from fuzzer.checking import around
from fuzzer.cli import options as shared
from fuzzer.cluster.pool import ClusterPool
from fuzzer.feedback.spotting import Seed
from fuzzer.reports.live import Screen
from fuzzer.reports.terminal import console, say
from fuzzer.store.files import make_untracked
from fuzzer.store.store import Store
from fuzzer.text import counted, one_line
from fuzzer.triage.wording import listed
from oracles.checks import targets
from oracles.outcome import Build
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner

_NAMED = 20
_SKIPPED_SHOWN = 3
# Of the time, for reading the files of `--around`.
_READING_SHARE = 0.25


def configure(parser: ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--hours", type=shared.positive(float), metavar="H", help="how long to run")
    length.add_argument(
        "--minutes", type=shared.positive(float), metavar="M", help="the same, in minutes"
    )
    length.add_argument(
        "--programs", type=shared.positive(int), metavar="N", help="how many to test"
    )
    shared.add_jobs(parser)
    parser.add_argument(
        "--cluster",
        metavar="ADDRESS",
        help="in place of --jobs, use the workers of this Dask scheduler, which you must trust",
    )
    shared.add_out(parser)
    shared.add_installation(parser)
    shared.add_selection(parser)
    parser.add_argument(
        "--around",
        type=shared.path,
        action="append",
        default=[],
        metavar="FILE",
        help="fuzz the neighbours of the programs in this file or folder; may be repeated",
    )
    parser.add_argument(
        "--no-feedback", action="store_true", help="measure coverage, but do not steer by it"
    )
    parser.add_argument("--no-coverage", action="store_true", help="do not measure coverage")
    shared.add_json(parser)


def introduce(
    plans: Sequence[Plan], request: Request, store: Store, tell: Callable[[str], None]
) -> None:
    build, titles = plans[0].scope.build, ", ".join(plan.language.title for plan in plans)
    versions = build.environment
    tell(f"TVM {versions['tvm']} ({titles}, LLVM {versions['llvm']}), seed {plans[0].seed}")
    tell(f"Oracles: {', '.join(dict.fromkeys(name for plan in plans for name in plan.oracles))}")
    for name, obstacle in request.obstacles.items():
        tell(f"  not {name}: {obstacle}")
    if aimed := [name for plan in plans for name in plan.targets]:
        tell(f"Targets: {targets.summary(build, aimed)}")
    if lacking := [name for plan in plans for name in plan.language.lacking_operators(build)]:
        more = f" and {len(lacking) - _NAMED} more" * (len(lacking) > _NAMED)
        tell(f"This TVM lacks: {', '.join(lacking[:_NAMED])}{more}")
    tell(f"Findings go to {store.crashes} ({counted(len(store.findings), 'known one')} there)")
    for complaint in store.damaged.values():
        tell(f"  skipped {complaint}")


def open_store(options: Namespace) -> Store:
    store = Store(options.out)
    try:
        make_untracked(store.work)
    except OSError as error:
        raise SetupError(f"cannot write to {store.crashes}: {error.strerror}") from None
    return store


def conclude(progress: Progress, screen: Screen, as_json: bool, tested: bool = False) -> None:
    """Print the results. Raises `SetupError` if they mean nothing."""
    if progress.plans:
        screen.summarise(progress)
    if as_json:
        print(json.dumps(progress.to_json()))
    if progress.error:
        raise SetupError(progress.error)
    if tested or progress.tally.verdicts or progress.new_findings:
        return
    if not progress.tally.events["programs"]:
        raise SetupError("nothing was tested: it ended before its first program")
    if not (progress.sightings or progress.reducing):
        raise SetupError("nothing was tested: every comparison was vacuous, refused or blocked")


def _vouch_for_plugin(progress: Progress) -> None:
    """Raises `SetupError` where status 0 would clear a pass that has not earned it."""
    if names := progress.stateful_passes:
        raise SetupError(
            f"{listed(names)} failed only after other modules had been through the same process. "
            f"Does the pass keep state between them? The programs are in {progress.log}"
        )
    asked = {name for plan in progress.plans for name in plan.scope.passes}
    if names := [name for name in progress.idle_plugin_passes if name in asked]:
        raise SetupError(f"nothing was tested of {listed(names)}, which changed no program")


def _seeds_around(
    options: Namespace,
    installation: Installation,
    seed: int,
    start: float,
    budget: Budget,
    tell: Callable[[str], None],
) -> tuple[Seed, ...]:
    """Raises `SetupError`."""
    if not options.around:
        return ()
    files, seconds = around.files_in(options.around), budget.seconds or math.inf
    limits = start + _READING_SHARE * seconds, start + seconds
    with Runner(installation) as runner:
        (found := around.Harvest(runner, *limits, options.around)).read(files, seed)
    if not found.seeds:
        why = found.skipped[0] if found.skipped else "no file there holds a module"
        why = "the time ran out" if found.is_cut_short else why
        raise SetupError(f"--around: nothing could be read: {why}")
    tell(f"Around {counted(len(found.seeds), 'seed')}, from {counted(len(found.sources), 'file')}")
    for why in found.skipped[:_SKIPPED_SHOWN]:
        tell(f"  skipped {one_line(why)[:300]}")
    if (more := len(found.skipped) - _SKIPPED_SHOWN) > 0:
        tell(f"  skipped {more:,} more")
    if found.is_cut_short:
        tell("  not all was read: that stops at a quarter of the time, or at 5,000 seeds")
    return tuple(found.seeds.values())


def _with_seeds(
    plans: tuple[Plan, ...], seeds: Sequence[Seed], tell: Callable[[str], None]
) -> tuple[Plan, ...]:
    """Those of the seeds' languages, if there are seeds. Raises `SetupError`."""
    kept = tuple(plan for plan in plans if not seeds or any(map(plan.admits, seeds)))
    if not kept:
        irs = ",".join(dict.fromkeys(seed.ir for seed in seeds))
        raise SetupError(
            f"--around: its programs need --ir {irs}, and all their operators in --ops"
        )
    if unused := sum(not any(plan.admits(seed) for plan in kept) for seed in seeds):
        tell(f"  {unused} of them cannot be used with these languages and operators")
    own = [x for plan in plans for x in plan.passes if x in plan.scope.build.all_plugin_passes]
    untested = [x for x in dict.fromkeys(own) if not any(x in plan.passes for plan in kept)]
    if untested and len(untested) == len(set(own)):
        raise SetupError(f"--around: none of its programs is in the language of {listed(untested)}")
    if untested:
        tell(f"Not tested, since no seed is in their language: {listed(untested)}")
    return kept


def run(options: Namespace) -> int:
    # The budget includes the time that Python took to start.
    start = time.monotonic() - min(5.0, max(0.0, time.time() - psutil.Process().create_time()))
    request = Request(options)
    installation = choosing.for_languages(options)
    minutes = options.minutes or (options.hours and options.hours * 60)
    budget = Budget(minutes and minutes * 60, options.programs)
    store, tell = open_store(options), partial(say, stderr=options.json)
    seeds = _seeds_around(options, installation, request.seed, start, budget, tell)
    pool: Pool
    if options.cluster is not None:
        pool = ClusterPool(options, installation, lambda text: say(one_line(text), stderr=True))
    else:
        pool = LocalPool(installation, min(options.jobs, options.programs or options.jobs))
    feedback = Feedback(not options.no_coverage, not options.no_feedback, seeds)
    campaign = Campaign(pool, store, installation, budget, start, feedback)
    screen = Screen(console(stderr=options.json))

    def make_plans(build: Build) -> tuple[Plan, ...]:
        plans = _with_seeds(request.plans(build), seeds, tell)
        introduce(plans, request, store, tell)
        return plans

    recorder = Recorder(store.work, request.obstacles)

    def show(progress: Progress) -> None:
        screen.show(progress)
        recorder.note(progress)

    try:
        campaign.run(make_plans, show)
    finally:
        recorder.note(campaign.progress)
        screen.close()
    conclude(campaign.progress, screen, options.json)
    if campaign.progress.new_findings:
        return 1
    _vouch_for_plugin(campaign.progress)
    return 0
