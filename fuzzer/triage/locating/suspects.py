"""Weighs the evidence of traces, and names the places where a bug may be.

A weight says how often evidence of its kind points at the fault, and nothing here knows a bug.
`python -m benchmarks.locating` measures the result.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from fuzzer.triage.diagnosis import MOST_SUSPECTS, Suspect
from fuzzer.triage.finding import Finding
from fuzzer.triage.identity import STRIDES_REJECTED
from fuzzer.triage.locating import python_code
from fuzzer.triage.locating.foundations import foundation
from fuzzer.triage.places import is_checker
from generators.kernel.schedules.primitives import GPU_IDIOMS, TE
from oracles.catalogue import schedules
from oracles.catalogue.target_kinds import GPU_KINDS, is_invalid_source, kind_of
from oracles.catalogue.tir_passes import PACKED, ROUND_TRIP
from oracles.config import Config
from oracles.outcome import IMPORT, WRONG_VALUES
from oracles.trace import Hook, Place, Trace

Weighed: TypeAlias = tuple[float, Place | None, str]
_TYPE_HOOKS = ("FInferType", "FInferStructInfo")
_MARKING = ("vectorize", "unroll", "parallel", "bind", "annotate")
_LOWERED_BY = {"cooperative_fetch": "ThreadSync", "software_pipeline": "InjectSoftwarePipeline"}
_GRAPH_EXECUTOR = Place("src/runtime/graph_executor/graph_executor.cc")
_COMMON_RULES = Place("src/target/intrin_rule.cc")
# Below this a place has done nothing but run.
_LEAST_WEIGHT = 35
# Shared code is less likely at fault than the suspect that calls it.
_BENEATH = 18


@dataclass(frozen=True, eq=False)
class Evidence:
    finding: Finding
    # The configuration that was traced.
    config: Config
    # The tracing service, which knows where native code has its source.
    tvm: Any
    failing: Trace
    # Of neighbours that pass.
    passing: Sequence[Trace] = ()
    ignored: Sequence[str] = ()
    # A pass of the build without which the result is right.
    needed_pass: str = ""
    # By the language's own experiments: passes, the likeliest first, and why.
    suspected: Sequence[tuple[str, str]] = ()

    @property
    def has_own_steps(self) -> bool:
        """Whether the bug needs something that the user asked for, beyond the program."""
        return bool(self.config.passes or self.config.schedule)

    @property
    def fails_after_own_steps(self) -> bool:
        """What comes after the user's own steps mostly notices what those have done."""
        in_a_later_pass = self.finding.failure.stage != "pass" and self.failing.open_passes
        return self.has_own_steps and bool(in_a_later_pass)

    def place_of_pass(self, name: str) -> Place | None:
        place: Place | None = self.tvm.place_of_pass(name, self.config.ir)
        return place


def _stack(evidence: Evidence) -> Iterator[Weighed]:
    trace, stage = evidence.failing, evidence.finding.failure.stage
    symptom = evidence.finding.identity.symptom
    native = evidence.tvm.places_of_stack(trace.addresses) if trace.addresses else []
    # Further out, a nameless frame is mostly a template's, in whichever file used it first.
    native = [x for x in native if not is_checker(x.file)]
    # A kernel that dies has no source, and LLVM's module has only called it.
    native = [x for x in native if stage != "run" or "/target/" not in x.file]
    native = [x for at, x in enumerate(native) if x.function or not at]
    raised = (python_code.whole(trace, x) for x in reversed(trace.frames) if not is_checker(x.file))
    frames = [*native, *raised]
    verb = "dies" if trace.addresses else "is raised"
    weight = 78.0 if evidence.fails_after_own_steps else 100.0
    if "/target/" in "".join(frame.file for frame in frames[:1]):
        weight = 72.0
    if trace.frames and not frames:
        why = "it raises the error, and nothing points elsewhere"
        yield _LEAST_WEIGHT - 1, trace.frames[-1], why
    if evidence.config.passes and evidence.config.passes[-1].name == ROUND_TRIP:
        # Elsewhere the parser only checks. Here it is half of what is tested.
        reading = [x for x in trace.frames if "/script/" in x.file and "/core/" not in x.file]
        yield 74, reading[-1] if reading else None, "it fails to read the printed text"
    on_a_gpu = kind_of(evidence.config.target) in GPU_KINDS
    for depth, frame in enumerate(list(dict.fromkeys(frames))[:3]):
        where = "here" if frame in (*native[:1], *trace.frames[-1:]) else "beneath this"
        what = "the process" if trace.addresses else "the error"
        # Type inference rejects whatever call a pass or a converter has got wrong.
        rejects = stage in ("pass", IMPORT) and "/op/" in frame.file and symptom.is_downstream
        notices = (rejects and not trace.addresses) or python_code.walks_the_model(trace, frame)
        # A GPU's runtime learns of a kernel's fault at its next call, whichever that is.
        notices |= stage == "run" and on_a_gpu and "/runtime/" in frame.file
        yield weight - 11 * depth - 40 * notices, frame, f"{what} {verb} {where}"
        if not depth and (header := python_code.header_beneath(trace, frame)):
            yield weight + 1, header, f"{what} {verb} in or beneath this"


def _throw(evidence: Evidence) -> Iterator[Weighed]:
    """The callers of a shared checker, which the traceback of a stripped library lacks."""
    trace, stage = evidence.failing, evidence.finding.failure.stage
    if stage in ("run", IMPORT) or not all(is_checker(frame.file) for frame in trace.frames):
        return
    # Type inference rejects whatever call a pass has got wrong.
    callers = (x for x in evidence.tvm.places_of_throw(trace.thrown) if not is_checker(x.file))
    callers = (x for x in callers if not re.match("src/(runtime|rela[xy]/op)/", x.file))
    # What makes and throws the error lies in whichever file used it first.
    callers = (x for x in callers if not x.function.startswith(("tvm::runtime::", "tvm::ffi::")))
    weight = 78 if evidence.fails_after_own_steps else 93
    for depth, frame in enumerate(list({x.file: x for x in callers}.values())[:2]):
        yield weight - 20 * depth, frame, "the error is raised beneath this"


def _hook(evidence: Evidence, hook: Hook) -> Place | None:
    place: Place | None = evidence.tvm.place_of_hook(hook.operator, hook.name)
    return place


def _hooks(evidence: Evidence) -> Iterator[Weighed]:
    finding, trace = evidence.finding, evidence.failing
    for hook in trace.open_hooks:
        # Type inference rejects whatever call a pass has got wrong.
        if hook.name not in _TYPE_HOOKS or trace.addresses:
            yield 104, _hook(evidence, hook), f"it fails inside {hook.name} of {hook.operator}"
    fillers = python_code.fillers(finding)
    operators = {f"relax.{name}" for name in finding.trial.program.operators if name not in fillers}
    hooks = [hook for hook in reversed(trace.hooks) if hook.operator in operators]
    for at, hook in enumerate(hook for hook in hooks if hook.name not in _TYPE_HOOKS):
        weight = (94 if finding.kind in WRONG_VALUES else 88) - 3 * at
        why = f"{hook.within} follows {hook.name} of {hook.operator}"
        yield weight, _hook(evidence, hook), why
    inferring = finding.failure.stage == "construct"
    weight = 100 if inferring else 60
    for hook in (hook for hook in hooks if hook.name in _TYPE_HOOKS and not hook.within):
        if inferring or (finding.has_wrong_type and not evidence.has_own_steps):
            yield weight, _hook(evidence, hook), f"{hook.name} of {hook.operator} gives its type"


def _passes(evidence: Evidence) -> Iterator[Weighed]:
    finding, trace, steps = evidence.finding, evidence.failing, evidence.config.passes
    names = [step.name for step in steps]
    if finding.failure.stage == "pass" and finding.failure.culprit in names:
        names = names[: names.index(finding.failure.culprit) + 1]
        why = "the program is right before this pass, and not after it"
    else:
        why = "it fails with this pass, and not without it"
    for at, name in enumerate(reversed(names)):
        place = evidence.place_of_pass(name)
        if at:
            yield 64 - at, place, f"{names[-1]} needs it to run first"
        else:
            # A whole folder says less than a stack does.
            yield 75 if place and place.file.endswith("/") else 92, place, why
    for at, (name, why) in enumerate(evidence.suspected):
        yield 102 - 4 * at, evidence.place_of_pass(name), why
    first = finding.language.prepared_by(finding.trial.program)
    if first and finding.failure.stage in ("build", "run"):
        yield 74, evidence.place_of_pass(first), f"{first} rewrites the program before the build"
    for name in trace.spoiled:
        why = f"{name} is the first pass after which the kernel means something else"
        yield 90 if evidence.has_own_steps else 97, evidence.place_of_pass(name), why
    if STRIDES_REJECTED in finding.identity.keys:
        yield 85, evidence.place_of_pass(PACKED), "it writes a kernel's checks of its arguments"
    if name := evidence.needed_pass:
        why = f"the result is right when the build leaves out {name}"
        yield 80 if evidence.has_own_steps else 95, evidence.place_of_pass(name), why
    if name := next((x for x in reversed(trace.open_passes) if x.lower() != "sequential"), ""):
        in_python = any(x.file.endswith(".py") and not is_checker(x.file) for x in trace.frames)
        weight = 36 if in_python else 70 if evidence.has_own_steps else 86
        yield weight, evidence.place_of_pass(name), f"it fails while {name} runs"


def _primitives(evidence: Evidence) -> Iterator[Weighed]:
    blamed, trace = schedules.blamed(evidence.config), evidence.failing
    names = dict.fromkeys(step.name for step in reversed(evidence.config.schedule))
    for at, name in enumerate(sorted(names, key=lambda name: name not in blamed)):
        why = f"the kernel is right without the schedule's {name}"
        if name in _LOWERED_BY and evidence.finding.failure.stage == "run":
            yield 84 - at, evidence.place_of_pass(_LOWERED_BY[name]), f"it lowers {name}"
        primitive = GPU_IDIOMS.get(name, name)
        # Such a step only marks a loop or a buffer, and leaves the work to a pass of the build.
        marks = primitive.removeprefix(TE) in _MARKING
        lowered = name in _LOWERED_BY or (marks and (trace.open_passes or trace.spoiled))
        weight = 92 if name in blamed and not lowered else 66
        yield weight - at, evidence.tvm.place_of_primitive(primitive), why


def _beside(place: Place, name: str) -> Place:
    return Place(re.sub(r"[^/]+$", name, place.file))


def _generator(evidence: Evidence) -> Iterator[Weighed]:
    failure, target = evidence.finding.failure, evidence.config.target
    kind = kind_of(target)
    if not (place := evidence.tvm.place_of_generator(kind)):
        return
    if is_invalid_source(failure):
        yield 96, place, "it writes the source that does not compile"
    elif kind != "llvm":
        yield 55 if failure.stage == "run" else 40, place, f"it writes the kernel for {kind}"
    elif target != "llvm" and failure.stage == "run":
        # Reduction keeps a processor only if the plain target is right.
        generator = _beside(place, "codegen_llvm.cc")
        yield 55 if evidence.has_own_steps else 80, generator, f"it writes the code for {target}"
    elif any(frame.function == "codegen_build" for frame in evidence.failing.frames):
        yield 40, place, "the error is raised while it generates code"
    elif failure.stage == "run":
        yield 1, place, "it writes the machine code, and nothing points elsewhere"
    undefined = (
        "identifier|no function" if is_invalid_source(failure) else "intrinsic|Unresolved call"
    )
    if re.search(undefined, failure.message):
        # C has only the rules that every target starts from.
        rules = _COMMON_RULES if kind == "c" else _beside(place, f"intrin_rule_{kind}.cc")
        yield 97, rules, f"it lowers intrinsics for {kind}, and a call is left unlowered"


def _executor(evidence: Evidence) -> Iterator[Weighed]:
    """Reduction keeps an executor only if the usual one is right."""
    executor, failure = evidence.config.executor, evidence.finding.failure
    if executor.endswith("_zero_copy") and failure.stage == "run":
        yield 90, _GRAPH_EXECUTOR, f"the program is right without {executor}"


def ranked(evidence: Evidence) -> tuple[Suspect, ...]:
    """The best first."""
    sources = (_stack, _throw, _hooks, _passes, _primitives, _generator, _executor)
    weighed = [one for source in sources for one in source(evidence)]
    weighed += python_code.weighed(
        evidence.finding, evidence.config, evidence.failing, evidence.passing, evidence.ignored
    )
    weighed += [
        (weight - _BENEATH, *foundation(place, evidence.place_of_pass))
        for weight, place, _ in weighed
        if place
    ]
    best: dict[tuple[str, str], Suspect] = {}
    for weight, place, why in sorted(weighed, key=lambda one: -one[0]):
        if place and place.file and (weight >= _LEAST_WEIGHT or not best):
            # The functions of a stripped library cannot be told apart.
            key = (place.file, place.function if place.file.endswith(".py") else "")
            known = best.setdefault(key, Suspect(place.file, place.function, why))
            best[key] = replace(known, function=known.function or place.function)
    return tuple(best.values())[:MOST_SUSPECTS]
