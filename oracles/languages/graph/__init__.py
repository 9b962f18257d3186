"""Relax and Relay: graphs that are written in one of TVM's own IRs, and judged by NumPy."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from generators.core.bounds import Bounded, WouldTrap
from generators.core.dtypes import ALL, STANDARD
from generators.core.interest import Interest
from generators.core.profile import Profile
from generators.core.strategies import drawn_by
from generators.core.tensors import IllTyped, Inputs
from generators.graph import opaque, rewrites
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.evaluate import evaluate
from generators.graph.grammar import GraphGrammar
from generators.graph.inference import infer
from generators.graph.operator import OPERATORS
from generators.graph.program import Program
from generators.graph.symbols import sizes_in
from generators.kernel.schedules import shrinking
from oracles import catalogue
from oracles.backends.traits import traits
from oracles.catalogue import switches
from oracles.catalogue.schedules import moves_of, with_moves
from oracles.checks import passes
from oracles.checks.oracle import REFERENCE, Pair, Scope
from oracles.config import Config
from oracles.judging.bench import Signal, Trial
from oracles.judging.graph import screening
from oracles.judging.graph.allowance import allowance
from oracles.judging.graph.bench import GraphBench, as_written
from oracles.languages.graph import own_kernels, upstream
from oracles.languages.graph.blame import blame_of, culprit_of
from oracles.languages.graph.pass_view import view_pass
from oracles.languages.language import Failing, Language
from oracles.outcome import INVALID, WRONG_VALUES, Build, Failed, Failure, Script
from oracles.sandbox.runner import Runner

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_OWN_KERNEL_SHARE = 0.04
# Each is the `ORACLE` of the module of that name in `oracles.checks`.
_ORACLES = (
    *(REFERENCE, "opt-level", "passes", "targets", "cpus"),
    *("executor", "equivalence", "schedule", "tuning", "round-trip", "gradient"),
)


def _waits_for_pattern(ir: str, name: str) -> bool:
    entry = catalogue.PASSES[ir].get(name)
    return entry is None or (catalogue.is_cheap(entry) and (entry.by_pattern or entry.broad))


def _last_pass_fires(bench: GraphBench, config: Config) -> bool:
    changes = bench.changes(config)
    return not isinstance(changes, Failure) and changes[-1]


def _fires_on(runner: Runner, weights: Inputs, config: Config, program: Program) -> bool:
    return _last_pass_fires(GraphBench(runner, program, [weights]), config)


class GraphLanguage(Language[Program]):
    bench = GraphBench
    passes = staticmethod(passes.available)
    is_cleared = staticmethod(screening.is_cleared)
    as_written = staticmethod(as_written)
    culprit = staticmethod(culprit_of)
    blame = staticmethod(blame_of)
    view_pass = staticmethod(view_pass)

    def __init__(self, ir: str, only_in_old_releases: bool = False) -> None:
        self.grammar, self._ir, self._traits = GraphGrammar(ir), ir, traits(ir)
        self.title, self.syntax = ir.capitalize(), self._traits.syntax
        self.with_level = self._traits.with_level
        self.besides_level_0 = self._traits.besides_level_0
        self.by_default = not only_in_old_releases
        self.oracles = {
            name: importlib.import_module(f"oracles.checks.{name.replace('-', '_')}").ORACLE
            for name in _ORACLES
        }

    def programs(self, runner: Runner, profile: Profile) -> SearchStrategy[Program]:
        unnarrowed = len(profile.permitted) > len(OPERATORS) / 2 and "float32" in profile.dtypes
        if not (self._traits.exposes_kernels and unnarrowed) or profile.interest or profile.motifs:
            return super().programs(runner, profile)
        static = replace(profile, features=profile.features - {"symbolic"})

        def draw(integer: Callable[[int, int], int]) -> Program:
            g = Builder(integer, static)
            own = own_kernels.draw(runner, g) if g.chance(_OWN_KERNEL_SHARE) else None
            return own or draw_program(Builder(integer, profile))

        return drawn_by(draw)

    def tvm_package(self, config: Config) -> str:
        return "" if self.by_default else self._ir

    def obstacle(self, build: Build) -> str | None:
        lack = f"TVM {build.environment['tvm']} has no {self.title}"
        return None if self._ir in build.irs else lack

    def dtypes(self, build: Build) -> tuple[str, ...]:
        return ALL if build.has_narrow_floats else STANDARD

    def lacking_operators(self, build: Build) -> Sequence[str]:
        return build.lacks[self._ir]

    def passes_left_out(self) -> Mapping[str, str]:
        return catalogue.LEFT_OUT[self._ir]

    def gaps(self, runner: Runner) -> Mapping[str, Sequence[str]]:
        theirs, ours = set(runner.build.passes[self._ir]), set(catalogue.PASSES[self._ir])
        return {
            "passes that this TVM lacks": sorted(ours - theirs),
            "passes not covered": sorted(theirs - ours - set(self.passes_left_out())),
        }

    def interests(self, runner: Runner, scope: Scope) -> Mapping[str, Interest]:
        found = {}
        with runner.fresh():
            for name in set(scope.build.plugin_passes) & set(scope.passes or self.passes(scope)):
                with suppress(Failed):
                    found[name] = runner.tvm.interest_of(name, self._ir)
        return found

    def path_through(self, runner: Runner, name: str, program: Program) -> frozenset[int]:
        with suppress(Failed):
            return runner.tvm.path_through(name, self._ir, program, runner.fast_paths)
        return frozenset()

    def compiled_share(self, bench: GraphBench, baseline: Config, subject: Config) -> float:
        shares_kernels = self._traits.exposes_kernels and bench.has_run(baseline)
        return screening.COMPILED_SHARE_OF_BUILT if shares_kernels else screening.COMPILED_SHARE

    def signals(self, bench: GraphBench, compared: Sequence[Pair]) -> Iterator[Signal]:
        """That a pass which waits for a pattern has fired."""
        # A seed is mutated, which a call of a kernel cannot be.
        for baseline, subject in () if opaque.KERNEL in bench.program.operators else compared:
            if len(subject.passes) == len(baseline.passes) + 1:
                name = subject.passes[-1].name
                if _waits_for_pattern(self._ir, name) and _last_pass_fires(bench, subject):
                    yield Signal(name, partial(_fires_on, bench.runner, bench.weights, subject))

    def misuse(self, program: Program, config: Config) -> str | None:
        if not catalogue.is_legal(program, config):
            return "it uses a pass against that pass's documentation"
        if not all(switches.suits(step.name, config.ir) for step in config.options):
            return "it sets an option that this IR does not support"
        complaints = (rewrites.complaint(step.name, dict(step.args)) for step in config.rewrites)
        return next(filter(None, complaints), None)

    def refitted(self, trial: Trial, program: Program) -> Iterable[Config]:
        subject = trial.subject
        # A pass may have been there only to remove what the program has now lost.
        with suppress(IllTyped):
            entry = partial(catalogue.entry_for, self._ir)
            kept = tuple(s for s in subject.passes if entry(s.name).only_if.holds(program))
            if kept != subject.passes:
                yield replace(subject, passes=kept)
        if moves := moves_of(subject):
            old, new = (sum(len(p.shape) for p in one.params) for one in (trial.program, program))
            if len(program.calls) < len(trial.program.calls):
                yield with_moves(subject, shrinking.without_namesake(moves))
            elif new < old:
                for axis in range(max(len(param.shape) for param in trial.program.params)):
                    yield with_moves(subject, shrinking.without_axis(moves, axis))

    def guarded(self, trial: Trial) -> Trial:
        subject = trial.subject
        can_guard = self._traits.exposes_kernels and subject.target == "llvm"
        is_plain = not (subject.passes or subject.executor)
        return super().guarded(trial) if can_guard and is_plain else trial

    def hardened(self, trial: Trial, failure: Failure) -> Trial:
        """Fresh memory often holds the very zeros that are expected. Poisoned, it never does."""
        if failure.kind in WRONG_VALUES:
            types = infer(trial.program, sizes_in(trial.program, trial.inputs[-1]))
            if any(type_.size == 0 for type_ in types.values()):
                return self.guarded(trial)
        return trial

    def keeps_state(self, trial: Trial) -> bool:
        """A wrong kernel may write to a constant."""
        has_constants = bool(trial.program.constants or trial.subject.passes)
        return has_constants and self._traits.exposes_kernels and not trial.subject.is_threaded

    def underlying(self, runner: Runner, trial: Trial, failure: Failure) -> Failing | None:
        if failure.kind in WRONG_VALUES:
            return upstream.faulty_conversion(runner, trial, failure)
        # The call that TVM rejects may be sound, and take the result of one that it has mistyped.
        rejected = failure.stage == "construct" and failure.kind in (INVALID, "internal-error")
        return upstream.mistyped_call(runner, as_written(trial)) if rejected else None

    def upstream(self, runner: Runner, reduced: Trial, failure: Failure) -> Failing | None:
        if failure.kind in WRONG_VALUES and (found := self.underlying(runner, reduced, failure)):
            return found
        hides = upstream.may_hide_a_call(reduced, failure)
        return upstream.faulty_call(runner, reduced) if hides else None

    def name_in_script(self, operator: str) -> str:
        """Relax and Relay have some operators under other names than the grammar."""
        entry = OPERATORS.get(operator)
        source = entry and (entry.relax if self._traits.is_tvmscript else entry.relay)
        spelled = isinstance(source, str) and re.match(r"(?:R|relay)\.([\w.]+)\(", source)
        return spelled[1] if spelled else operator.removeprefix(opaque.PREFIX)

    def prepared_by(self, program: Program) -> str:
        return self._traits.prepared_by(program)

    def overlooked(self, runner: Runner, trial: Trial, failure: Failure) -> Failure | None:
        """Only the newest release's inferred shapes are checked in every run."""
        is_inferred = (failure.kind, failure.stage) == ("invalid-ir", "construct")
        return failure if is_inferred and upstream.has_wrong_shape(runner, trial) else None

    def bounds(self, trial: Trial) -> Sequence[Bounded] | None:
        # Only a TVM can evaluate an opaque call.
        with suppress(WouldTrap):
            if not any(map(opaque.is_opaque, trial.program.operators)):
                allowed = allowance(trial.program, trial.subject)
                return evaluate(trial.program, trial.inputs[-1], allowed).outputs
        return None

    def script(
        self,
        runner: Runner,
        trial: Trial,
        expected: Sequence[Bounded],
        failure: Failure,
        repeats: int,
    ) -> Script:
        arguments = trial.program, trial.subject, trial.inputs, expected, failure, repeats
        return runner.tvm.write_script(*arguments)
