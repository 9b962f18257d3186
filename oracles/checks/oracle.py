"""What it takes to declare an oracle. An oracle only proposes pairs of configurations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from generators.core.choices import Chooser
from generators.core.interest import Interest
from generators.core.profile import Profile
from generators.core.tensors import Inputs
from oracles.config import Config
from oracles.outcome import Build

# The oracle that sets TVM against the witness. Every language has one.
REFERENCE = "reference"

# The baseline, and the subject that should agree with it.
Pair: TypeAlias = tuple[Config, Config]


@dataclass(frozen=True)
class Scope:
    """What the TVM under test has, and what the user asked for."""

    build: Build
    ir: str = Config().ir
    # Empty for all that there are.
    passes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    # The one pass that this batch is about, if any.
    focus: str = ""
    # No other pass is tried on its programs.
    alone: bool = False
    # What each of the plugin's passes looks for, as far as that has been learned.
    interests: Mapping[str, Interest] = field(default_factory=dict, compare=False)

    @property
    def plain(self) -> Config:
        """The cheapest build, and so the usual baseline."""
        return Config(self.ir, level=0)


@dataclass(frozen=True)
class InCheck:
    """How an oracle is used on a user's own model."""

    # It tries what users build, and so comes first. The others cost far more on a large model.
    first: bool = False
    # It is worth running on one call alone, or only on the whole model.
    on_lone_calls: bool = False
    on_pieces: bool = True
    # All that it may propose is tried at once.
    exhaustive: bool = False
    # It schedules every kernel, which only a kernel without a schedule of its own allows.
    schedules: bool = False


@dataclass(frozen=True)
class Oracle:
    summary: str
    # It is given the bench of its language.
    propose: Callable[[Scope, Any, Chooser], Iterable[Pair]]
    # Its part of a campaign's time, relative to the others.
    share: float = 1.0
    # Why it cannot run here, if it cannot.
    obstacle: Callable[[Scope], str | None] = lambda _scope: None
    # Narrows a batch to a part of the scope.
    narrow: Callable[[Scope, Chooser], Scope] = lambda scope, _choose: scope
    # Biases a batch's profile towards the programs that it does well on.
    bias: Callable[[Scope, Profile, Chooser], Profile] = lambda _scope, profile, _choose: profile
    # Whether a program with these inputs must have LLVM's optimiser at the levels that ask for it.
    needs_optimiser: Callable[[Scope, Inputs], bool] = lambda _scope, _inputs: False
    # Neither side is the trusted one, so a wrong baseline beside a right subject is its finding.
    symmetric: bool = False
    # Its last step should change nothing, so a module that is as it was is a verdict.
    expects_no_change: bool = False
    # It also takes the other oracles' programs, whose baseline has been built already.
    rides_along: bool = False
    # The passes and the targets that it tests.
    passes: Callable[[Scope], Sequence[str]] = lambda _scope: ()
    targets: Callable[[Scope], Sequence[str]] = lambda _scope: ()
    # The scope in which it tests the neighbours of programs that raised a signal, if it does.
    follows: Callable[[Scope, str], Scope | None] = lambda _scope, _signal: None
    # False if it takes only programs of a form that their neighbours mostly lack.
    takes_neighbours: bool = True
    # Its bugs mostly need one unusual call, and its programs cost far more to test than to draw.
    seeks_rare_calls: bool = False
    in_check: InCheck = InCheck()
