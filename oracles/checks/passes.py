"""Each pass with and without, sequences of passes, and the switches of the `PassContext`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.graph import motifs
from generators.graph.profile import usable
from oracles import catalogue
from oracles.backends.traits import traits
from oracles.catalogue.switches import SWITCHES
from oracles.checks.oracle import InCheck, Oracle, Pair, Scope
from oracles.checks.pipeline import pipeline_pairs
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import can_screen
from oracles.outcome import Failure

# Such a batch takes a fraction of another's time, and the other oracles' programs meet every pass.
_FOCUS_RATE = 0.96
# Of those, where there is a plugin with passes: they are what its user came to test.
_PLUGIN_RATE = 0.85
# Without a kernel cache, a build beside another oracle's costs as much as that one did.
_DEAR_RATE = 0.4
_SEQUENCE_RATE = 0.3
# A program has this many chances of a sequence that is only screened. Where builds are dear, one
# costs little beside the passes that every program gets.
_SCREENED_SEQUENCES = 2
_SCREENED_SEQUENCE_RATE, _DEAR_SEQUENCE_RATE = 0.1, 0.8
_MAX_SEQUENCE = 5
# How many passes are tried for a place in a sequence, in all.
_MAX_CANDIDATES = 24
# With another switch no kernel can be shared with the baseline.
_SWITCH_RATE = 0.06
# Room for nearly any motif.
_MOTIF_CALLS = 14
# Each program for a plugin's pass offers it several patterns.
_PLUGIN_TEMPLATES = 4
# The batches that are drawn from what a plugin's pass was seen to look for. That may be wrong.
_INTEREST_RATE = 0.7


def available(scope: Scope) -> list[str]:
    """The passes that can be exercised: the catalogue's that this TVM has, and the plugin's."""
    present = set(scope.build.passes[scope.ir])
    names = [name for name in catalogue.PASSES[scope.ir] if name in present]
    return [*names, *scope.build.plugin_passes]


def _entries(scope: Scope) -> list[catalogue.Pass]:
    if scope.alone:
        return [catalogue.entry_for(scope.ir, scope.focus)]
    own = scope.build.plugin_passes if scope.focus in scope.build.plugin_passes else ()
    return [catalogue.entry_for(scope.ir, name) for name in scope.passes or own or available(scope)]


def _draw_step(entry: catalogue.Pass, choose: Chooser) -> Step:
    return Step(entry.name, tuple((k, choose.choice(v)) for k, v in entry.choices.items()))


def extended(config: Config, entry: catalogue.Pass, choose: Chooser) -> Config:
    """The configuration with this pass last, and before it what it needs and has not had."""
    done = catalogue.in_effect(config.ir, [step.name for step in config.passes])
    # Passes that the pipeline can do without are left out now and then, which tests that too.
    before = [
        n for n in entry.order.supersedes[:-1] if n in entry.order.needs or choose.chance(0.7)
    ]
    needed = [
        catalogue.entry_for(entry.ir, n) for n in before or entry.order.needs if n not in done
    ]
    steps = (_draw_step(each, choose) for each in (*needed, entry))
    return replace(config, passes=(*config.passes, *steps))


def _failing_cleanup(bench: GraphBench, config: Config) -> Config | None:
    """TVM's clean-up in place of the last pass, if that fails too, and in the same place.

    One fault of it would otherwise be reported for every pass that runs it.
    """
    if not isinstance(failure := bench.changes(config), Failure) or failure.stage != "pass":
        return None
    steps = map(Step, catalogue.CLEANUPS[config.ir])
    other = bench.changes(cleanup := replace(config, passes=(*config.passes[:-1], *steps)))
    alike = isinstance(other, Failure) and (other.kind, other.place) == (
        failure.kind,
        failure.place,
    )
    is_another = alike and config.passes[-1].name not in catalogue.CLEANUPS[config.ir]
    return cleanup if is_another and catalogue.is_legal(bench.program, cleanup) else None


def _pair_for(scope: Scope, bench: GraphBench, entry: catalogue.Pass, subject: Config) -> Pair:
    # Each stage of a lowering would be one more build, and all give the same code.
    baseline = replace(subject, passes=() if entry.order.supersedes else subject.passes[:-1])
    return baseline, subject if scope.passes else _failing_cleanup(bench, subject) or subject


def _growing_sequence(
    scope: Scope, bench: GraphBench, entries: Sequence[catalogue.Pass], choose: Chooser
) -> Iterator[Config]:
    """Each pass changes what the one before it gave. One that fails ends the sequence."""
    config, length = scope.plain, choose.integer(2, _MAX_SEQUENCE)
    left = [entry for entry in entries if entry.rate]
    for _ in range(min(_MAX_CANDIDATES, len(left))):
        entry = left.pop(choose.weighted(range(len(left)), [each.rate for each in left]))
        longer = extended(config, entry, choose)
        if not catalogue.is_legal(bench.program, longer) or _failing_cleanup(bench, longer):
            continue
        changes = bench.changes(longer)
        if isinstance(changes, Failure):
            yield longer
            return
        if changes[-1]:
            config, length = longer, length - 1
            yield config
        if not length:
            return


def _screened_steps(
    scope: Scope, bench: GraphBench, entries: Sequence[catalogue.Pass], choose: Chooser
) -> Iterator[Pair]:
    """Passes meet forms that only other passes write. Each is judged on what it was given."""
    sequence = _growing_sequence(scope, bench, list(filter(catalogue.is_cheap, entries)), choose)
    for before, after in itertools.pairwise(sequence):
        # What a screen could not clear, it would not clear after further passes.
        if bench.has_run(before):
            return
        yield before, after


def _draw_switches(scope: Scope, choose: Chooser) -> Iterator[Pair]:
    named = ((switch.name_among(scope.build.options), switch) for switch in SWITCHES)
    present = [(name, switch) for name, switch in named if name and scope.ir in switch.irs]
    if chosen := choose.sample(present, min(len(present), choose.integer(1, 3))):
        baseline = replace(scope.plain, level=max(switch.level for _, switch in chosen))
        options = (Step(name, (("value", choose.choice(s.values)),)) for name, s in chosen)
        yield baseline, replace(baseline, options=tuple(options))


def _rate(scope: Scope, bench: GraphBench, entry: catalogue.Pass, subject: Config) -> float:
    """How often a pass is tried. One that can be screened costs far less than a build."""
    if scope.passes or entry.name == scope.focus:
        return 1
    built = bench.has_run(scope.plain)
    if (built and traits(scope.ir).exposes_kernels) or not (built or scope.focus):
        return entry.rate
    if not entry.slow and can_screen(scope.ir, subject.passes):
        return 1
    return 0 if scope.focus else entry.rate * _DEAR_RATE


def _propose(scope: Scope, bench: GraphBench, choose: Chooser) -> Iterator[Pair]:
    yield from pipeline_pairs(scope, bench, choose)
    entries = _entries(scope)
    # If the batch's own pass needs the baseline built, the others may as well use it.
    for entry in sorted(entries, key=lambda each: each.name != scope.focus):
        subject = extended(scope.plain, entry, choose)
        wanted = choose.chance(_rate(scope, bench, entry, subject))
        if wanted and catalogue.is_legal(bench.program, subject):
            yield _pair_for(scope, bench, entry, subject)
    rate = _SCREENED_SEQUENCE_RATE if traits(scope.ir).exposes_kernels else _DEAR_SEQUENCE_RATE
    for _ in range(_SCREENED_SEQUENCES):
        if len(entries) > 1 and choose.chance(rate):
            yield from _screened_steps(scope, bench, entries, choose)
    if scope.focus:
        return
    if len(entries) > 1 and choose.chance(_SEQUENCE_RATE):
        *_, sequence = scope.plain, *_growing_sequence(scope, bench, entries, choose)
        if len(sequence.passes) > 1:
            yield scope.plain, sequence
    if not scope.passes and choose.chance(_SWITCH_RATE):
        yield from _draw_switches(scope, choose)


def _narrow(scope: Scope, choose: Chooser) -> Scope:
    """Often to one pass that waits for a pattern. Its programs are screened, and few are built."""
    fed = [each for each in _entries(scope) if motifs.feeding(each.name)]
    tested = scope.passes or scope.build.plugin_passes
    # One that has fired has seeds, which get time of their own. One that has failed has a finding.
    had = {
        name: interest.batches * (1 + interest.has_fired) * (1 + 3 * interest.has_failed)
        for name in tested
        if (interest := scope.interests.get(name))
    }
    if had and (0 in had.values() or choose.chance(_INTEREST_RATE * len(had) / len(tested))):
        return replace(scope, focus=min(had, key=had.__getitem__), alone=True)
    if scope.passes or not fed or not choose.chance(_FOCUS_RATE):
        return scope
    if scope.build.plugin_passes and choose.chance(_PLUGIN_RATE):
        return replace(scope, focus=choose.choice(scope.build.plugin_passes))
    weights = [each.rate * (4 if each.by_pattern else 1) for each in fed]
    return replace(scope, focus=choose.weighted(fed, weights).name)


def _bias(scope: Scope, profile: Profile, choose: Chooser) -> Profile:
    """Towards the programs that give one of the passes work."""
    if scope.alone and (interest := scope.interests.get(scope.focus)):
        # These would cut the pattern in two, or leave it no values to be wrong on.
        features = profile.features - {"functions", "regions", "empty"}
        aimed = replace(profile, interest=interest, features=features)
        return replace(aimed, templates=_PLUGIN_TEMPLATES, max_calls=8 * _PLUGIN_TEMPLATES)
    entries = [each for each in _entries(scope) if scope.focus in ("", each.name)]
    if all(each.name in scope.build.plugin_passes for each in entries):
        wide = replace(profile, templates=_PLUGIN_TEMPLATES, max_calls=4 * _PLUGIN_TEMPLATES)
        feeding = choose.weighted((motifs.general(), tuple(motifs.MOTIFS), ()), (5, 3, 2))
        return _around(wide, feeding) if feeding else profile
    # The others find work in any program.
    choosy = [each for each in entries if each.features or motifs.feeding(each.name)]
    if not choosy or choose.chance(0.1 if scope.passes or scope.focus else 0.2):
        return profile
    # A feature is on in many batches anyway. A motif is rare unless it is asked for.
    weights = [each.rate * (1 if each.features else 2) for each in choosy]
    entry = choose.choice(choosy) if scope.passes else choose.weighted(choosy, weights)
    profile = replace(profile, features=profile.features | set(entry.features))
    if only := tuple(dtype for dtype in profile.dtypes if dtype in entry.only_if.dtypes):
        names = tuple(name for name in profile.operators if usable(name, profile.ir, only))
        profile = replace(profile, dtypes=only, operators=names) if names else profile
    return _around(profile, motifs.feeding(entry.name))


def _around(profile: Profile, feeding: tuple[str, ...]) -> Profile:
    biased = replace(
        profile,
        features=profile.features | {"motifs"},
        motifs=feeding,
        max_calls=max(profile.max_calls, _MOTIF_CALLS),
    )
    return biased if any(each.name in feeding for each in motifs.fitting(biased)) else profile


def _tested(scope: Scope) -> Sequence[str]:
    return scope.passes or available(scope)


def _follows(scope: Scope, signal: str) -> Scope | None:
    return replace(scope, focus=signal, alone=True) if signal in _tested(scope) else None


def _obstacle(scope: Scope) -> str | None:
    return None if available(scope) else "this TVM has none of the passes in the catalogue"


ORACLE = Oracle(
    "each pass, with and without",
    _propose,
    share=6,
    obstacle=_obstacle,
    narrow=_narrow,
    bias=_bias,
    rides_along=True,
    passes=_tested,
    follows=_follows,
    in_check=InCheck(first=True, exhaustive=True),
)
