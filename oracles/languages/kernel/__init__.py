"""TIR: kernels that are drawn, or that Relax lowers to, judged by our own interpreter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from generators.core import dtypes
from generators.core.bounds import Bounded, WouldTrap
from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.core.strategies import drawn_by
from generators.kernel import grammar
from generators.kernel.drawing.kernels import REGULAR
from generators.kernel.drawing.tables import TABLES
from generators.kernel.grammar import KernelGrammar
from generators.kernel.ir import Kernel
from generators.kernel.schedules import shrinking
from oracles.catalogue import schedules, tir_passes
from oracles.catalogue.analysers import ANALYSERS
from oracles.checks.oracle import Pair, Scope
from oracles.config import WITNESS, Config
from oracles.judging.bench import Signal, Trial
from oracles.languages.kernel.analysis import miscompiled_through, wrong_index
from oracles.languages.kernel.bench import KernelBench, as_built
from oracles.languages.kernel.lowered import Lowered
from oracles.languages.kernel.oracles import ORACLES, available
from oracles.languages.kernel.suspects import suspected_passes
from oracles.languages.language import Failing, Language
from oracles.outcome import Build, Culprit, Failed, Failure, PassView, Script
from oracles.sandbox.runner import Runner

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# Right TIR may still become wrong machine code, so a share is compiled without a screen.
_COMPILED_PLAIN, _COMPILED_OTHERWISE = 0.4, 0.03
_LOWERED_SHARE, _LOWERED_SHARE_OF_REGULAR = 0.12, 0.35


def _is_changed(runner: Runner, config: Config, kernel: Kernel) -> bool:
    is_legal = grammar.is_worth_running(kernel) and not tir_passes.misuse(kernel, config)
    return is_legal and KernelBench(runner, kernel, []).changes(config) == [True]


class KernelLanguage(Language[Kernel]):
    grammar, bench, oracles, title = KernelGrammar(), KernelBench, ORACLES, "TIR"
    share, syntax = 0.6, "python"

    def programs(self, runner: Runner, profile: Profile) -> SearchStrategy[Kernel]:
        if TABLES in profile.features:
            return super().programs(runner, profile)
        lowered, regular = Lowered(runner, profile), REGULAR in profile.features
        share = _LOWERED_SHARE_OF_REGULAR if regular else _LOWERED_SHARE

        def draw(choose: Chooser) -> Kernel:
            return (choose.chance(share) and lowered.draw(choose)) or grammar.draw(profile, choose)

        return drawn_by(lambda integer: draw(Chooser(integer)))

    def dtypes(self, build: Build) -> tuple[str, ...]:
        return dtypes.ALL if build.has_narrow_floats else dtypes.WITHOUT_FLOAT8

    def lacking_operators(self, build: Build) -> Sequence[str]:
        return build.lacks.get(self.grammar.name, ())

    def passes(self, scope: Scope) -> Sequence[str]:
        # One that could be meant for graphs is taken only by name.
        return list(dict.fromkeys((*available(scope), *ANALYSERS, *scope.build.plugin_passes)))

    def passes_left_out(self) -> Mapping[str, str]:
        return tir_passes.LEFT_OUT

    def gaps(self, runner: Runner) -> Mapping[str, Sequence[str]]:
        theirs, ours = set(runner.build.tir_passes), set(tir_passes.PASSES)
        return {
            "passes that this TVM lacks": sorted(ours - theirs),
            "passes not covered": sorted(theirs - ours - set(tir_passes.LEFT_OUT)),
        }

    def is_cleared(self, bench: KernelBench, baseline: Config, subject: Config) -> bool:
        if "screen" not in bench.fast:
            return False
        verdict = (
            bench.screened(subject) if subject == as_built(subject) else bench.own_run(subject)
        )
        cleared = verdict is not None and not verdict.failure
        bench.runner.fast_counts.update(
            {("screen", "used"): 1, ("screen", "fallbacks"): 1 - cleared}
        )
        return cleared

    def compiled_share(self, bench: KernelBench, baseline: Config, subject: Config) -> float:
        if subject.target != "llvm" or subject.level is None:
            return 1.0
        if subject != as_built(subject) or tir_passes.analyser_in(subject):
            return 0.0
        return _COMPILED_PLAIN if baseline == WITNESS else _COMPILED_OTHERWISE

    def signals(self, bench: KernelBench, compared: Sequence[Pair]) -> Iterator[Signal]:
        """That a plugin's pass, or one of TVM's that seldom does, has changed a kernel."""
        for _, subject in compared:
            for name in (step.name for step in subject.passes):
                is_rare = tir_passes.is_plugins(name) or tir_passes.entry_for(name).seldom
                if is_rare and bench.changes(subject) == [True]:
                    yield Signal(name, partial(_is_changed, bench.runner, subject))

    def misuse(self, program: Kernel, config: Config) -> str | None:
        return tir_passes.misuse(program, config)

    def refitted(self, trial: Trial, program: Kernel) -> Iterable[Config]:
        if (moves := schedules.moves_of(trial.subject)) and len(program.body) < len(
            trial.program.body
        ):
            yield schedules.with_moves(trial.subject, shrinking.without_namesake(moves))

    def steadier(self, runner: Runner, trial: Trial) -> Failing | None:
        return wrong_index(runner, trial)

    def culprit(self, runner: Runner | None, trial: Trial, failure: Failure) -> Culprit:
        subject, name = trial.subject, failure.culprit
        if runner and not name and failure.stage == "run":
            # A kernel that dies may have been seen to leave its buffers.
            seen = KernelBench(runner, trial.program, trial.inputs).screened(subject)
            name = seen.failure.culprit if seen and seen.failure else ""
        if runner and name == tir_passes.PACKED:
            # It is the first to check that variables are defined.
            name = KernelBench(runner, trial.program, trial.inputs).unscoping(subject) or name
        if name == tir_passes.SCHEDULE or (subject.schedule and not name):
            return Culprit(schedules.culprit(subject), broad=False)
        if not name and subject.target != "llvm":
            return Culprit(subject.target)
        # A simplifier has a fault for each rule, and the other passes have few.
        has_rules = "Simplify" in name or name in ANALYSERS
        return Culprit(name, broad=not name or has_rules or tir_passes.is_plugins(name))

    def blame(self, trial: Trial, failure: Failure, culprit: Culprit) -> str:
        return culprit.name or "build"

    def suspected(
        self, runner: Runner, trial: Trial, failure: Failure, culprit: Culprit
    ) -> Iterator[tuple[str, str]]:
        return suspected_passes(runner, trial, failure, culprit.name)

    def view_pass(self, runner: Runner, trial: Trial, name: str) -> PassView | None:
        bench, config = KernelBench(runner, trial.program, trial.inputs[-1:]), trial.subject
        with runner.fresh(), suppress(Failed):
            names, failure = bench.lowered(config)
            at = len(names) if failure else bench.first_wrong(config, [0])[0]
            if failure and name != failure.culprit and name in names:
                at = names.index(name)
            if name and at and (texts := bench.texts(config, at)):
                # What is blamed may be one step of a schedule, or only lead up to this pass.
                shown = names[at] if at < len(names) else failure and failure.culprit
                if shown == tir_passes.SCHEDULE:
                    shown = ", ".join(step.name for step in config.schedule)
                return PassView(shown or name, texts[0], "".join(texts[1:]))
        return None

    def bounds(self, trial: Trial) -> Sequence[Bounded] | None:
        with suppress(WouldTrap):
            return grammar.evaluate(trial.program, trial.inputs[-1]).outputs
        return None

    def script(
        self,
        runner: Runner,
        trial: Trial,
        expected: Sequence[Bounded],
        failure: Failure,
        repeats: int,
    ) -> Script:
        builds = KernelBench(runner, trial.program, trial.inputs, stock=True).builds
        config = replace(
            as_built(trial.subject), guarded=trial.subject.guarded and failure.stage != "build"
        )
        script: Script = builds.script(config, trial.inputs, expected, failure, repeats)
        if tir_passes.analyser_in(config) and (harmed := miscompiled_through(runner, trial)):
            comment = "\n".join(f"# {line}".rstrip() for line in harmed.split("\n"))
            return replace(script, body=f"{script.body}\n\n{comment}")
        return script
