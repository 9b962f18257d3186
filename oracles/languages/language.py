"""What a language is, once TVM is involved. A method with a body is optional."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from generators.core.bounds import STRICT, Bounded
from generators.core.dtypes import STANDARD
from generators.core.evaluation import Witness
from generators.core.grammar import Grammar, P
from generators.core.interest import Interest
from generators.core.profile import Profile
from generators.core.triggers import Site
from oracles.checks.oracle import Oracle, Pair, Scope
from oracles.config import Config
from oracles.judging.bench import Bench, Signal, Trial
from oracles.outcome import Build, Culprit, Failure, PassView, Script
from oracles.sandbox.runner import Runner

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Failing: TypeAlias = tuple[Trial, Failure]


class Language(ABC, Generic[P]):
    grammar: Grammar[P]
    bench: type[Bench[P]]
    # By name. One is the `REFERENCE`.
    oracles: Mapping[str, Oracle]
    # Its name in a sentence.
    title: str
    # Its part of a campaign's time, relative to the others.
    share = 1.0
    # A shape is meant to be no tensor, so it is for each converter to take one.
    shape_operators: tuple[str, ...] = ()
    # Whether two findings of the same operators mostly have one cause.
    links_by_operator = True
    # Whether an importer turns each operator into TVM's, by code of its own.
    has_converters = False
    # False if a campaign takes it only by name.
    by_default = True
    # What a script needs, in words.
    needs = "TVM and NumPy"
    # Those of `Build.packages` whose versions a report gives.
    packages: tuple[str, ...] = ()
    # Of the text around a pass, as Markdown names it.
    syntax = ""
    # What a level above 0 also asks of TVM, in a user's words.
    with_level = ""
    # Where level 0 is not what the script asks for, likewise.
    besides_level_0 = ""

    def witness(self, runner: Runner) -> Witness:
        return lambda program, inputs: self.bench.witness(runner, program, inputs, STRICT)

    def programs(self, runner: Runner, profile: Profile) -> SearchStrategy[P]:
        """The grammar's, and any that it takes a TVM to make."""
        return self.grammar.programs(profile, self.witness(runner))

    # What a TVM has.

    def tvm_package(self, config: Config) -> str:
        """The package of TVM that the configuration needs, if some releases lack it."""
        return ""

    def obstacle(self, build: Build) -> str | None:
        """Why it cannot run there, and what to do about that."""
        return None

    def dtypes(self, build: Build) -> tuple[str, ...]:
        """Those that its programs are drawn with."""
        return STANDARD

    def lacking_operators(self, build: Build) -> Sequence[str]:
        return ()

    def passes(self, scope: Scope) -> Sequence[str]:
        return ()

    def passes_left_out(self) -> Mapping[str, str]:
        """Each with the reason."""
        return {}

    def gaps(self, runner: Runner) -> Mapping[str, Sequence[str]]:
        """What this TVM has and the fuzzer lacks, or the reverse, under a label each."""
        return {}

    # Testing.

    def interests(self, runner: Runner, scope: Scope) -> Mapping[str, Interest]:
        """What the plugin's passes look for. A worker asks once."""
        return {}

    def path_through(self, runner: Runner, name: str, program: P) -> frozenset[int]:
        """The places in a plugin's pass to which the program takes it."""
        return frozenset()

    def is_cleared(self, bench: Any, baseline: Config, subject: Config) -> bool:
        """Whether the subject is seen to be right with no compiling."""
        return False

    def compiled_share(self, bench: Any, baseline: Config, subject: Config) -> float:
        """How often a pair is compiled without that being asked."""
        return 1.0

    def signals(self, bench: Any, compared: Sequence[Pair]) -> Iterable[Signal]:
        return ()

    # Triage.

    def misuse(self, program: P, config: Config) -> str | None:
        """How the configuration goes against TVM's documentation for this program, if it does."""
        return None

    def refitted(self, trial: Trial, program: P) -> Iterable[Config]:
        """Other subjects to try with a smaller program, where the trial's own may not suit it."""
        return ()

    def as_written(self, trial: Trial) -> Trial:
        """The program that TVM is given, against the witness, if the subject rewrites it."""
        return trial

    def guarded(self, trial: Trial) -> Trial:
        """With new memory poisoned and stray accesses watched for, as far as they can be."""
        return replace(trial, subject=replace(trial.subject, guarded=True))

    def hardened(self, trial: Trial, failure: Failure) -> Trial:
        """So that chance does not hide the failure."""
        return trial

    def steadier(self, runner: Runner, trial: Trial) -> Failing | None:
        """For a failure that a new process lacks: its cause, in a form that always fails."""
        return None

    def writes_to_a_view(self, sites: Sequence[Site]) -> bool:
        """Whether a call of a reduced program works in place on what another call gave."""
        return False

    def keeps_state(self, trial: Trial) -> bool:
        """Whether a run may leave something behind that changes the next."""
        return False

    def underlying(self, runner: Runner, trial: Trial, failure: Failure) -> Failing | None:
        """For a failure that has just been met: another that explains it, in any language."""
        return None

    def upstream(self, runner: Runner, reduced: Trial, failure: Failure) -> Failing | None:
        """The same for one that has been reduced. It may take longer."""
        return self.underlying(runner, reduced, failure)

    def culprit(self, runner: Runner | None, trial: Trial, failure: Failure) -> Culprit:
        """With no runner nothing is tried, and only the configuration is blamed."""
        return Culprit()

    def blame(self, trial: Trial, failure: Failure, culprit: Culprit) -> str:
        """In words."""
        return culprit.name or " + ".join(dict.fromkeys(trial.program.operators))

    def default_build(self, config: Config) -> Config:
        """What a user gets on the same target, who asks for nothing else."""
        return Config(config.ir, target=config.target, device=config.device, guarded=config.guarded)

    def name_in_script(self, operator: str) -> str:
        return operator

    def prepared_by(self, program: P) -> str:
        """The pass that TVM asks for before it builds this program, if there is one."""
        return ""

    def overlooked(self, runner: Runner, trial: Trial, failure: Failure) -> Failure | None:
        """That failure, on a TVM where a run does not make the check that showed it."""
        return None

    def suspected(
        self, runner: Runner, trial: Trial, failure: Failure, culprit: Culprit
    ) -> Iterable[tuple[str, str]]:
        """Passes that its own experiments point at, the likeliest first, each with the reason."""
        return ()

    def view_pass(self, runner: Runner, trial: Trial, name: str) -> PassView | None:
        return None

    def bounds(self, trial: Trial) -> Sequence[Bounded] | None:
        """Of the outputs, if they can be had with no sandbox. Otherwise a finding stores them."""
        return None

    @abstractmethod
    def script(
        self,
        runner: Runner,
        trial: Trial,
        expected: Sequence[Bounded],
        failure: Failure,
        repeats: int,
    ) -> Script:
        """It runs each input set in turn, `repeats` times, and checks the outputs of the last."""
