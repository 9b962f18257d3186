"""What comes back from the process that holds TVM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from generators.core.bounds import WouldTrap
from generators.core.tensors import Array

# From the most severe to the least.
KINDS = ("wrong-result", "data-race", "crash", "hang", "invalid-ir", "internal-error", "edge-value")
WRONG_VALUES = ("wrong-result", "edge-value")
# TVM declined, clearly and on purpose, or lacks something. It is listed, and is no finding.
REFUSAL = "refusal"
# A fault of ours.
INVALID = "invalid"
# The stage of a failure in an importer, and of wrong values that its graph is seen to mean.
IMPORT = "import"
# Around the lines of a script's preamble that stand in for a GPU.
EMULATOR_BEGINS, EMULATOR_ENDS = "# The software device begins.", "# The software device ends."
# What a guarded run fills new tensors with.
POISON = 91
# How a recipe's own assertion starts, when it finds that TVM wrote to memory of the caller's.
RUN_CHANGED = "the run changed"
# The same, when a result has other tuples than it should, and when an adjoint has another shape.
WRONG_TUPLE, WRONG_ADJOINT = "a result is no tuple of", "the adjoint of"
# It heads the loop of a script whose bug needs several runs.
NOT_EVERY_TIME = "# One run may not show it."
REPEATING = "for _ in range"
# It follows the step of a script's schedule at which TVM raised an error, unless that is the last.
SCHEDULE_CUT = "# TVM did not get past this step, so the later ones are left out."
# How the message of a crash starts, if the process was ended for its size.
RUNAWAY = "runaway allocation"
# Under an emulator, which the process outlives.
KERNEL_DIED = "a kernel died"
# A block of a GPU's kernel is bound to no thread.
HOST_ACCESS = "accesses the GPU's memory from the host"


# Starts the line of a `Failure.detail` that quotes the importer's own code where it failed.
STATEMENT = "the importer was at "


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    # "construct", `IMPORT`, "pass", "build" or "run".
    stage: str = ""
    # The pass that was running.
    culprit: str = ""
    # Where in TVM it was raised, as "file:function", with the operator's lowering if that matters.
    place: str = ""
    # The end of the traceback, or of what the process printed.
    detail: str = ""

    @property
    def is_finding(self) -> bool:
        return self.kind in KINDS

    @property
    def is_host_access(self) -> bool:
        return self.message.endswith(HOST_ACCESS)


@dataclass(frozen=True)
class Culprit:
    """The pass, target or the like that is to blame. No name: the operators' own lowering."""

    name: str = ""
    # It exposes so many faults that sharing it says nothing of two findings.
    broad: bool = True


@dataclass(frozen=True)
class PassView:
    name: str
    before: str
    # Empty if the pass gave nothing that can be printed.
    after: str


class Unsupported(Exception):
    """This TVM has no way to say something. That is listed, and is no finding."""


class Disagreement(WouldTrap):
    """Two witnesses differ, so nothing is blamed on TVM. It holds the operator, and how."""


class Failed(Exception):
    """Carries a failure out of the code that met it."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class Effect(Enum):
    """What a pass did to a module."""

    NONE = auto()
    # Nothing but what TVM's own clean-up, which it calls on, would have done without it.
    CLEANUP = auto()
    REWRITE = auto()


@dataclass(frozen=True)
class Outcome:
    # The outputs for each input set that ran. Empty where the code was only compiled.
    outputs: list[list[Array]] = field(default_factory=list)
    # What stopped it: before any run, or on the input set after the last of `outputs`.
    failure: Failure | None = None
    # It lowered to the very code of the configuration that it is compared with.
    vacuous: bool = False
    # What the run that gave the last of `outputs` did wrong besides.
    side_effect: Failure | None = None


@dataclass(frozen=True)
class Build:
    """A TVM, as found by probing it."""

    # Versions of TVM, LLVM and Python, and the CPU.
    environment: Mapping[str, str]
    # For each IR that it has, the names of its passes.
    passes: Mapping[str, tuple[str, ...]]
    # For each IR that it has, the operators of the grammar that it lacks.
    lacks: Mapping[str, tuple[str, ...]]
    options: tuple[str, ...]
    plugin_passes: tuple[str, ...]
    has_te_schedules: bool = False
    # Its tensors can be made of arrays of bfloat16 and float8.
    has_narrow_floats: bool = False
    # For each kind of GPU and named CPU, the installed values of `Config.device`, the best first.
    devices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The versions of the frameworks that are installed beside it.
    packages: Mapping[str, str] = field(default_factory=dict)
    tir_passes: tuple[str, ...] = ()
    # Those of the plugin that work on PrimFuncs. One that does nothing else is no `plugin_passes`.
    kernel_plugin_passes: tuple[str, ...] = ()
    # A digest of its Python, which tells most patched builds from their release.
    sources: str = ""

    @property
    def irs(self) -> tuple[str, ...]:
        return tuple(self.passes)

    @property
    def all_plugin_passes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.plugin_passes, *self.kernel_plugin_passes)))


@dataclass(frozen=True)
class Script:
    """The parts of a script that fails while a bug is there."""

    imports: str
    preamble: str
    # Defines `Module`.
    module: str
    # Builds it, runs it and checks the outputs.
    body: str

    @property
    def repeats(self) -> bool:
        return any(line.startswith(REPEATING) for line in self.body.split("\n"))

    def text(self, setup: str = "") -> str:
        """The whole script, with `setup` run after the imports."""
        head = "\n\n".join(filter(None, [self.imports, setup, self.preamble]))
        return f"{head}\n\n\n{self.module}\n\n\n{self.body}\n"


def tuple_check(name: str, length: int) -> str:
    """The line of a script that holds a result to its arity."""
    condition = f'hasattr({name}, "__len__") and len({name}) == {length}'
    return f'assert {condition}, "{WRONG_TUPLE} {length}"'
