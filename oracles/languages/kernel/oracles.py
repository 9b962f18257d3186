"""The oracles of kernels. Every run is guarded, so that an access outside an argument shows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.dtypes import INDICES
from generators.core.profile import Profile
from generators.kernel import shrink
from generators.kernel.drawing.kernels import REGULAR
from generators.kernel.drawing.tables import TABLES
from generators.kernel.schedules.drawing import Drawer, replay
from generators.kernel.schedules.steps import MAX_COPIES
from generators.kernel.validity import is_regular
from oracles.catalogue import tir_passes
from oracles.catalogue.analysers import ANALYSERS
from oracles.catalogue.schedules import moves_of, with_moves
from oracles.catalogue.target_kinds import GPU_KINDS, KINDS, kind_of
from oracles.catalogue.tir_passes import META_SCHEDULE, OPTIONS, PASSES, ROUND_TRIP
from oracles.checks import cpus
from oracles.checks.oracle import REFERENCE, Oracle, Pair, Scope
from oracles.config import WITNESS, Config, Step
from oracles.languages.kernel.bench import KernelBench
from oracles.outcome import Failed

# How often LLVM optimises, which takes several times as long.
_OPTIMISED = 0.25
# How often a kernel is compiled for the sake of the passes that come too late to be read back.
_LATE_PASSES = 0.3
_PLUGIN_RATE = 0.7
_SELDOM_WEIGHT = 8
_SCHEDULES = 4
_MOST_WORK = 20_000


def _plain(scope: Scope) -> Config:
    return replace(scope.plain, guarded=True)


def _reference(scope: Scope, _bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    yield WITNESS, replace(_plain(scope), level=None if choose.chance(_OPTIMISED) else 0)


def available(scope: Scope) -> list[str]:
    present = [name for name in PASSES if name in scope.build.tir_passes]
    return [*present, *scope.build.kernel_plugin_passes]


def _tested(scope: Scope) -> list[str]:
    return [name for name in scope.passes or available(scope) if name not in ANALYSERS]


def _asked(scope: Scope) -> list[str]:
    return [name for name in scope.passes or ANALYSERS if name in ANALYSERS]


def _analysers(scope: Scope, bench: KernelBench, _choose: Chooser) -> Iterator[Pair]:
    for name in _asked(scope):
        if tir_passes.entry_for(name).only_if(bench.program):
            yield _plain(scope), replace(_plain(scope), passes=(Step(name),))


def _towards_tables(_scope: Scope, profile: Profile, _choose: Chooser) -> Profile:
    wanted = profile.permitted & {"floordiv", "floormod"}
    return replace(
        profile,
        operators=tuple(x for x in sorted({*profile.operators, *wanted}) if x != "let"),
        dtypes=tuple(name for name in profile.dtypes if name in INDICES) or INDICES[:1],
        features=profile.features | {TABLES},
    )


def _own_runs(scope: Scope, bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    """The kernel before and after each pass that the build runs, up to the first that is wrong."""
    plain, tested = _plain(scope), _tested(scope)
    (_, *names), failure = bench.lowered(plain)
    compiles = bool(scope.passes) or choose.chance(_LATE_PASSES)
    for name in dict.fromkeys(names):
        subject = replace(plain, passes=(Step(name),))
        if name in tested and PASSES[name].in_build:
            verdict = bench.own_run(subject)
            if verdict or compiles or name == scope.focus:
                yield plain if verdict and not verdict.failure else WITNESS, subject
            if verdict and verdict.failure:
                return
    if failure and (not scope.passes or failure.culprit in tested):
        yield WITNESS, plain


def _step(name: str, choose: Chooser) -> Step:
    states = tir_passes.entry_for(name).states
    # A plugin's pass is mostly given kernels as they are written.
    state = (
        states[0] if tir_passes.is_plugins(name) and choose.chance(0.6) else choose.choice(states)
    )
    return Step(name, (("after", state),))


def _options(scope: Scope, choose: Chooser) -> tuple[Step, ...]:
    steering = [name for name in OPTIONS if name.partition(".")[0] == scope.focus]
    names = steering if steering or scope.passes else list(OPTIONS)
    chosen = sorted(choose.sample(names, min(len(names), choose.integer(1, 3))))
    return tuple(Step(name, (("value", choose.choice(OPTIONS[name])),)) for name in chosen)


def _passes(scope: Scope, bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    plain, tested = _plain(scope), _tested(scope)
    plugins = tir_passes.is_plugins(scope.focus)
    if not plugins:
        yield from _own_runs(scope, bench, choose)
        if bench.failure_before_compiling(plain):
            return
    addable = [name for name in tested if tir_passes.entry_for(name).states]
    others = choose.sample(addable, min(2, len(addable)))
    if plugins:
        # To see that a pass changes nothing costs a thirtieth of drawing a kernel.
        others = [] if scope.alone else list(filter(tir_passes.is_plugins, addable))
    for name in dict.fromkeys([scope.focus] * (scope.focus in addable) + others):
        if tir_passes.entry_for(name).only_if(bench.program):
            yield plain, replace(plain, passes=(_step(name, choose),))
    subject = replace(plain, options=() if plugins else _options(scope, choose))
    if subject != plain and not bench.is_same_code(subject, plain):
        yield plain, subject


def _focus(scope: Scope, choose: Chooser) -> Scope:
    tested = _tested(scope)
    own = [name for name in tested if tir_passes.is_plugins(name)]
    if own and choose.chance(_PLUGIN_RATE):
        return replace(scope, focus=choose.choice(own))
    weights = [_SELDOM_WEIGHT if tir_passes.entry_for(name).seldom else 1 for name in tested]
    return replace(scope, focus=choose.weighted(tested, weights))


def _follows(scope: Scope, signal: str) -> Scope | None:
    return replace(scope, focus=signal, alone=True) if signal in _tested(scope) else None


def _towards_focus(scope: Scope, profile: Profile, _choose: Chooser) -> Profile:
    needs = tir_passes.entry_for(scope.focus).needs
    operators = (*profile.operators, *(name for name in needs if name in profile.permitted))
    # A dtype is drawn as often as it is listed.
    dtypes = (*profile.dtypes, *(name for name in needs * 8 if name in profile.features))
    return replace(
        profile,
        operators=tuple(dict.fromkeys(operators)),
        dtypes=dtypes,
        features=profile.features | profile.permitted.intersection(needs),
    )


def _round_trip(scope: Scope, _bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    yield _plain(scope), replace(_plain(scope), passes=(_step(ROUND_TRIP, choose),))


def _scheduled(bench: KernelBench, config: Config, choose: Chooser) -> Config:
    """It grows by the steps that TVM accepts. One that TVM dies of is kept."""
    tried = config
    try:
        nests = [bench.builds.nest_after(config)]
        for name, args in Drawer(choose, lambda: nests[-1], False, "").moves() if nests[0] else ():
            # Whether threads race is for Relax's schedule oracle, which makes them take turns.
            if name != "parallel":
                tried = replace(
                    config, schedule=(*config.schedule, Step(name, tuple(args.items())))
                )
                nest = bench.builds.nest_after(tried)
                bench.steps.update([(name, "drawn"), *[(name, "accepted")] * bool(nest)])
                if nest and nest.work <= _MOST_WORK and nest.copies <= MAX_COPIES:
                    config = tried
                    nests.append(nest)
    except Failed:
        return tried
    last = replay(nests[-1], choose) if config.schedule else ()
    return with_moves(config, [*moves_of(config), *last])


def _schedules(scope: Scope, bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    if not is_regular(bench.program):
        return
    plain = _plain(scope)
    for _ in range(_SCHEDULES):
        if (subject := _scheduled(bench, plain, choose)) != plain:
            yield plain, subject
    if tir_passes.entry_for(META_SCHEDULE).only_if(bench.program):
        step = Step(META_SCHEDULE, (("seed", choose.integer(1, 999)),))
        yield plain, replace(plain, passes=(step,))


def _named(scope: Scope) -> list[str]:
    return [name for name in scope.targets if name != "llvm" and kind_of(name) not in GPU_KINDS]


def _processors(scope: Scope, bench: KernelBench, choose: Chooser) -> Iterator[Pair]:
    held = set(shrink.dtypes_in(bench.program))
    fitting = [
        x for x in _named(scope) or cpus.runnable(scope) if held <= set(KINDS[kind_of(x)].dtypes)
    ]
    for target in fitting if scope.targets or not fitting else [cpus.draw(fitting, choose)]:
        yield _plain(scope), Config(scope.ir, target=target, guarded=True)


def _with_vectors(_scope: Scope, profile: Profile, _choose: Chooser) -> Profile:
    wanted = profile.permitted & {"vectorized", "ramp", "broadcast"}
    return replace(profile, operators=tuple(dict.fromkeys((*profile.operators, *sorted(wanted)))))


ORACLES = {
    REFERENCE: Oracle("TVM against the interpreter", _reference, share=3),
    "passes": Oracle(
        "a kernel before and after each pass",
        _passes,
        share=4,
        narrow=_focus,
        bias=_towards_focus,
        obstacle=lambda scope: None if _tested(scope) else "--passes names only analysers",
        passes=_tested,
        follows=_follows,
    ),
    "analysers": Oracle(
        "an analyser's answer against evaluation over the whole range",
        _analysers,
        share=1.5,
        obstacle=lambda scope: None if _asked(scope) else "--passes names no analyser",
        bias=_towards_tables,
        passes=_asked,
    ),
    "schedule": Oracle(
        "a kernel with and without a schedule",
        _schedules,
        share=1.5,
        bias=lambda _scope, profile, _choose: replace(
            profile, features=profile.features | {REGULAR}
        ),
    ),
    "cpus": replace(cpus.ORACLE, propose=_processors, share=1.5, bias=_with_vectors),
    "targets": Oracle(
        "llvm against the processors that are named",
        _processors,
        share=1.5,
        obstacle=lambda scope: None if _named(scope) else "no CPU is named with --targets",
        bias=_with_vectors,
        targets=_named,
    ),
    "round-trip": Oracle(
        "a kernel printed and parsed", _round_trip, share=0.5, expects_no_change=True
    ),
}
