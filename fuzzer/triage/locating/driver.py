"""Runs the experiments on one finding. Each has a new process, and the stock build."""

from __future__ import annotations

import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import Any, TypeAlias, TypeVar

from fuzzer.triage.diagnosis import DEFAULT, OPT_IN, Case, Diagnosis
from fuzzer.triage.finding import Finding
from fuzzer.triage.locating import neighbours
from fuzzer.triage.locating.neighbours import Neighbour
from fuzzer.triage.locating.suspects import Evidence, ranked
from fuzzer.triage.symptom import Symptom, keeps_wrong_dtype
from fuzzer.triage.values import printed
from generators.core.bounds import WouldTrap
from generators.core.grammar import Run
from generators.core.tensors import IllTyped
from oracles.config import WITNESS
from oracles.judging.bench import Trial, Verdict
from oracles.judging.compare import difference
from oracles.languages.trials import as_written, bench_for, last_run
from oracles.outcome import IMPORT, WRONG_VALUES, Failed
from oracles.sandbox.runner import Runner
from oracles.trace import Trace

_SERVICE = "oracles.backends.tracing.service"
# The hang has been confirmed at length already.
_HANG_SECONDS, _SECONDS = 3.0, 30.0
# These bound the builds that one finding costs, each of about 0.2 CPU-seconds.
_NEIGHBOURS_TRIED, _NEIGHBOURS_WANTED, _EVERYDAY_TRIED, _PASSES_LEFT_OUT = 4, 2, 3, 16
# And this, in CPU-seconds, bounds them where a build is dear, as on a software GPU.
_BUDGET_SECONDS = 6.0
T = TypeVar("T")
_MOST_SOURCE, _FRAMES_SHOWN = 3_000, 3
_Tried: TypeAlias = tuple[Neighbour, Verdict]


class _Locator:
    def __init__(self, runner: Runner, finding: Finding) -> None:
        self.runner, self.tvm = runner, runner.service(_SERVICE)
        self.trial = replace(finding.essence or as_written(finding.trial), baseline=WITNESS)
        self.finding = replace(finding, trial=self.trial)
        self.seconds = _HANG_SECONDS if finding.kind == "hang" else _SECONDS
        self.deadline = runner.cpu_seconds() + _BUDGET_SECONDS

    def while_affordable(self, experiments: Iterable[T], most: int) -> Iterator[T]:
        return takewhile(
            lambda _: self.runner.cpu_seconds() < self.deadline, islice(experiments, most)
        )

    def run(self, trial: Trial, left_out: str | None = None) -> tuple[Verdict, Trace]:
        """Traced, unless `left_out` is None. It may name a pass of the build."""
        bench = bench_for(self.runner, trial, stock=True)
        # A witness may live in the sandbox too, and must be neither loaded nor traced in this run.
        with self.runner.waiting(_SECONDS):
            bench.safe_indices(trial.subject)
            bench.prepare()
        # A neighbour may hang of another bug.
        is_neighbour = trial.program is not self.trial.program
        seconds = min(self.seconds, _BUDGET_SECONDS) if is_neighbour else self.seconds
        with (
            tempfile.NamedTemporaryFile("r", encoding="utf-8") as file,
            self.runner.fresh(),
            self.runner.waiting(seconds),
        ):
            if left_out is not None:
                on_cpu = trial.subject.target == "llvm"
                interpreting = trial is self.trial and self.finding.failure.stage == "run"
                self.tvm.start(file.name, left_out, interpreting and on_cpu and not left_out)
            return bench.verdict(trial.subject), Trace.read(file)

    def fails_alike(self, verdict: Verdict) -> bool:
        if not (failure := verdict.failure) or not failure.is_finding:
            return False
        now, then = Symptom.of(failure), Symptom.of(self.finding.failure)
        # A kernel that leaves its bounds crashes or gives wrong values, by chance.
        strays = {Symptom(WRONG_VALUES[0]), Symptom("crash", "", "run")}
        crashes = now.kind == then.kind == "crash" and now.text == then.text
        return now == then or crashes or {now, then} == strays

    def passes(self, verdict: Verdict) -> bool:
        ran = verdict.executed or self.finding.failure.stage != "run"
        return ran and not (verdict.failure or verdict.vacuous)

    def is_judged(self, trial: Trial) -> bool:
        """That a case passes says nothing of wrong values if any would have done."""
        if self.finding.kind not in WRONG_VALUES:
            return True
        return not all(x.unjudged.all() for x in last_run(self.runner, trial).evaluation.outputs)

    def differs(self, other: Trial) -> bool:
        fingerprint = self.finding.language.grammar.fingerprint
        return fingerprint(other.program) != fingerprint(self.trial.program)

    def case(self, neighbour: Neighbour, verdict: Verdict) -> Case:
        trial, source = neighbour.trial, ""
        if trial.program is not self.trial.program:
            with suppress(Failed, WouldTrap):
                expected = last_run(self.runner, trial).evaluation.outputs
                arguments = self.runner, trial, expected, self.finding.failure, 1
                module = self.finding.language.script(*arguments).module
                if len(module) <= _MOST_SOURCE:
                    source = module + self._other_inputs(trial, verdict)
        message = verdict.failure.message if verdict.failure else ""
        return Case(neighbour.change, source, message)

    def _other_inputs(self, trial: Trial, verdict: Verdict) -> str:
        """As comments. They may be all that differs, as when an input holds indices."""
        ours, theirs = self.trial.inputs[-1], trial.inputs[verdict.index if verdict.failure else -1]
        texts = {name: printed(name, x) for name, x in theirs.items()}
        new = [x for name, x in texts.items() if name not in ours or x != printed(name, ours[name])]
        return "".join(f"\n{textwrap.indent(text, '# ')}" for text in new)

    def exposure(self) -> str:
        plain = self.finding.language.default_build(self.trial.subject)
        if plain == self.trial.subject:
            return DEFAULT
        # The reducer has tried it without each of these.
        if self.finding.reduced and (self.trial.subject.passes or self.trial.subject.schedule):
            return OPT_IN
        return (
            DEFAULT if self.fails_alike(self.run(replace(self.trial, subject=plain))[0]) else OPT_IN
        )

    def everyday(self, run: Run[Any]) -> tuple[_Tried | None, list[Neighbour]]:
        """The most realistic case that fails alike, and those before it that pass."""
        passing: list[Neighbour] = []
        for neighbour in self.while_affordable(
            neighbours.everyday(self.trial, run), _EVERYDAY_TRIED
        ):
            verdict, _ = self.run(neighbour.trial)
            if (
                verdict.failure
                and verdict.failure.kind != "edge-value"
                and self.fails_alike(verdict)
                and keeps_wrong_dtype(self.finding.failure, verdict.failure)
            ):
                return (neighbour, verdict), passing
            passing += [neighbour] * self.passes(verdict)
        return None, passing

    def needed_pass(self, failing: Trace, passing: list[Trace]) -> str:
        """The first pass of the build without which the result is right."""
        subject, finding = self.trial.subject, self.finding
        if finding.culprit.name in failing.changed and not subject.passes:
            return finding.culprit.name
        if finding.failure.stage != "run" or finding.has_wrong_type:
            return ""
        # A kernel may be right without a pass for threads, and still be at fault itself.
        if subject.target != "llvm":
            return ""
        # A race or stray memory would be right by chance.
        if finding.is_flaky or subject.is_threaded or subject.passes or failing.spoiled:
            return ""
        names = [name for name in failing.changed if name not in failing.kept]
        # The others are pipelines.
        names = [name for name in names if name.lower() != name]
        if subject.schedule:
            names = [name for name in names if not any(name in x.changed for x in passing)]
        for name in self.while_affordable(names, _PASSES_LEFT_OUT):
            if all(self.run(self.trial, name)[0].is_right for _ in range(2)):
                return name
        return ""

    def code(self, trace: Trace) -> tuple[str, str]:
        modules, stage = trace.modules, self.finding.failure.stage
        if self.finding.pass_view or stage in ("pass", "construct"):
            return "", ""
        if stage == IMPORT:
            return modules.get("graph", ""), "The imported module"
        if "spoiled" in modules:
            return modules["spoiled"], f"The kernels after {trace.spoiled[0]}"
        if "failing" in modules and trace.open_passes:
            return modules["failing"], f"The module that {trace.open_passes[-1]} is given"
        return modules.get("kernels", ""), "The kernels, as they enter the TIR pipeline"

    def passing(self, run: Run[Any], larger: list[Neighbour]) -> list[tuple[_Tried, Trace]]:
        """The nearest neighbours that pass. A plainer configuration tells less, and comes last."""
        trial = self.trial
        found: list[tuple[_Tried, Trace]] = []
        programs = chain(
            neighbours.without_a_trait(trial, run), larger[-1:], neighbours.smaller(trial, run)
        )
        # A schedule's steps name this very program's loops.
        tried = 0 if trial.subject.schedule else _NEIGHBOURS_TRIED
        for group in (self.while_affordable(programs, tried), neighbours.plainer_configs(trial)):
            for neighbour in () if found else group:
                verdict, trace = self.run(neighbour.trial, "")
                found += [((neighbour, verdict), trace)] * self.passes(verdict)
                if len(found) == _NEIGHBOURS_WANTED:
                    break
        return found

    def ignores(self, trial: Trial, verdict: Verdict, attributes: tuple[str, ...]) -> bool:
        """Whether the wrong outputs are the right ones of the call without these attributes."""
        trial = replace(trial, inputs=(trial.inputs[verdict.index],))
        others = neighbours.without_a_trait(trial, last_run(self.runner, trial))
        other = next((one for one in others if one.attributes == attributes), None)
        if not (other and attributes and verdict.observed):
            return False
        outputs = last_run(self.runner, other.trial).evaluation.outputs
        return not difference(verdict.observed, outputs)

    def diagnosis(self) -> Diagnosis:
        trial, run = self.trial, last_run(self.runner, self.trial)
        verdict, failing = self.run(trial, "")
        realistic, larger = self.everyday(run)
        passing = self.passing(run, larger)
        traces = [trace for _, trace in passing]
        # On the smallest case alone, a wrong value may be the default's by chance.
        cases = [(trial, verdict), *([(realistic[0].trial, realistic[1])] if realistic else [])]
        ignored = tuple(
            attribute
            for (neighbour, _), trace in passing
            if neighbour.attributes
            # A pass may leave the call as it is, and ignore the attribute in what it adds.
            and (trial.subject.passes or not failing.has_other_kernels_than(trace))
            and all(self.ignores(*x, neighbour.attributes) for x in cases)
            for attribute in neighbour.attributes
        )
        needed = "" if ignored else self.needed_pass(failing, traces)
        finding = self.finding
        own = list(finding.language.suspected(self.runner, trial, finding.failure, finding.culprit))
        telling = (one for one, _ in passing if neighbours.is_telling(trial, one[0]))
        shown = next((one for one in telling if self.is_judged(one[0].trial)), None)
        evidence = Evidence(finding, trial.subject, self.tvm, failing, traces, ignored, needed, own)
        return Diagnosis(
            ranked(evidence),
            self.exposure(),
            bool(realistic) or (not larger and self.finding.looks_ordinary),
            ignored,
            self.case(*realistic) if realistic and self.differs(realistic[0].trial) else None,
            self.case(*shown) if shown else None,
            # Tracing may itself change the error.
            (failing.error or self._native_stack(failing)) if self.fails_alike(verdict) else "",
            *self.code(failing),
            self.runner.build.environment["tvm"],
        )

    def _native_stack(self, trace: Trace) -> str:
        native = self.tvm.places_of_stack(trace.addresses)
        places = [*native[:_FRAMES_SHOWN], *(x for x in native if x.function), *trace.frames[::-1]]
        lines = dict.fromkeys(
            f"  {x.file}{f', in {x.function}' * bool(x.function)}" for x in places
        )
        head = "Stack, the innermost first (C++ files are inferred from a stripped library):"
        return "\n".join([head, *lines]) if trace.addresses and lines else ""


def located(runner: Runner, finding: Finding) -> Finding:
    """With its diagnosis. It stays without one if the experiments cannot be run."""
    try:
        return replace(finding, measured=_Locator(runner, finding).diagnosis())
    except (Failed, IllTyped, WouldTrap) as error:
        runner.log(f"{finding.id} could not be located: {error}\n")
        return finding
