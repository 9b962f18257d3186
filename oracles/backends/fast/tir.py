"""What the sandbox serves for kernels. With no fast path, each build is the script's own lines."""

from __future__ import annotations

import importlib
import pickle
import re
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import tvm
from tvm.script.ir_builder import IRBuilder
from tvm.script.ir_builder.base import IRBuilderFrame

from generators.core.bounds import Bounded
from generators.core.dtypes import NARROW
from generators.core.tensors import Array, IllTyped, Inputs
from generators.graph.program import Program
from generators.kernel.ir import Kernel
from generators.kernel.scalars import Unjudgeable
from generators.kernel.schedules import primitives
from generators.kernel.schedules.nest import Nest
from oracles.backends.api import FastPaths
from oracles.backends.common import plugin, progress, versions
from oracles.backends.common.errors import SCRIPT_NAME, failure_of, message_of
from oracles.backends.common.modules import run_lines
from oracles.backends.common.refusals import is_refusal
from oracles.backends.common.targets import target_lines
from oracles.backends.fast.codegen import quick_codegen
from oracles.backends.tir import asking, kernels, recipe, source
from oracles.backends.tir.as_model import as_model
from oracles.backends.tir.lowering import AfterAdded, Follower, Lowering, lower
from oracles.backends.tir.reader import read
from oracles.backends.tir.state import DoesNotApply
from oracles.backends.tir.tensor_ir import TensorIR
from oracles.catalogue import tir_passes
from oracles.catalogue.analysers import ANALYSERS
from oracles.config import Config, Step
from oracles.outcome import Failure, Outcome, Script, Unsupported

_IMPORTED: dict[str, Any] = {"PASSES": plugin.PASSES}
run_lines(source.IMPORTS, _IMPORTED)
# So that no child has to import it.
run_lines(recipe.preamble_for(Step(tir_passes.META_SCHEDULE)), _IMPORTED)
_BUILDER = importlib.import_module(f"tvm.script.ir_builder.{versions.TIR}")
_INSTRUMENTS = ("follower", "after_added")
# The parser's closing check gives the path of a fault. No kernel states a block's regions itself.
_IN_REGION = re.compile(r" at <root>\S*\.(reads|writes)\[")


def _entered(value: Any) -> Any:
    if not isinstance(value, IRBuilderFrame):
        return value
    value.add_callback(lambda: value.__exit__(None, None, None))
    return value.__enter__()


@cache
def _answering(analyser: str) -> dict[str, Any]:
    run_lines([asking.definition(analyser)], names := dict(_IMPORTED))
    return {"answer": names["answer"]}


def _beneath_parser(error: BaseException) -> BaseException:
    """The parser rewords an error of the code that it calls."""
    return _beneath_parser(cause) if (cause := error.__cause__ or error.__context__) else error


def _is_from_analysis(error: BaseException) -> bool:
    """TVM simplifies the bounds of a slice, and works out what each block reads and writes."""
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    is_simplifying = any("::Simplify(" in name for name in names)
    return is_simplifying or "__exit__" in names or bool(_IN_REGION.search(str(error)))


def _failure(error: Exception) -> Failure:
    failure = failure_of(error, *progress.current)
    # An error of the verifier of blocks has no place but the FFI.
    outermost = failure.detail.partition("\n")[0]
    ill_formed = failure.is_finding and "verify_well_formed" in failure.place + outermost
    return replace(failure, kind="invalid-ir") if ill_formed else failure


class Builds:
    """One kernel, in any configuration."""

    def __init__(self, kernel: Kernel, paths: FastPaths) -> None:
        self.kernel, self.paths = kernel, paths
        self._lowerings: dict[Config, Lowering] = {}
        self._functions: dict[str, Any] = {}

    def _constructed(self, kernel: Kernel, names: dict[str, Any]) -> Any:
        if "loader" not in self.paths:
            names = names | {name: _IMPORTED[name] for name in "IT"}
            return tvm.script.from_source(source.script(kernel), names)["main"]
        names = names | {"T": _BUILDER, "named": IRBuilder.name, "entered": _entered}
        with IRBuilder() as builder:
            exec(compile(source.calls(kernel), SCRIPT_NAME, "exec"), names)
        return builder.get()

    def _parsed(self, analyser: str) -> Any:
        kernel = asking.asking(self.kernel, analyser) if analyser else self.kernel
        progress.enter("build" if analyser else "construct", analyser)
        try:
            return self._constructed(kernel, _answering(analyser) if analyser else {})
        except Exception as error:
            cause = _beneath_parser(error)
            if not (analyser or _is_from_analysis(cause)):
                # An older release has fewer intrinsics for the narrow floats, and says so.
                message = message_of(cause)
                if is_refusal(message, "") and any(name in message for name in NARROW):
                    raise Unsupported(f"this TVM rejects it: {message}") from None
                raise
        progress.enter("build", analyser)
        raise cause

    def function(self, analyser: str = "") -> Any:
        """As it is written, or with an analyser's answer."""
        if "loader" in self.paths:
            progress.note("loader", "used")
        if analyser not in self._functions:
            self._functions[analyser] = self._parsed(analyser)
        return self._functions[analyser]

    def answered(self, analyser: str) -> Kernel | None:
        """None if the analyser fails, or its answer cannot be read."""
        with suppress(Exception):
            return read(self.function(analyser))
        return None

    def _schedule(self, config: Config) -> list[str]:
        if not config.schedule:
            return []
        try:
            for step in config.schedule:
                primitives.check(step.name, dict(step.args))
            state = TensorIR(self.function())
            return [*kernels.body_of(state, config.schedule), state.result]
        except (IllTyped, DoesNotApply) as error:
            raise Unsupported(str(error)) from None

    def _start(self, config: Config, lowering: Lowering | None) -> dict[str, Any]:
        """The names that a build's lines start from."""
        function = self.function(tir_passes.analyser_in(config))
        names = {**_IMPORTED, "mod": tvm.IRModule({"main": function})}
        states = {tir_passes.state_of(step) or "": step.name for step in tir_passes.added(config)}
        first = tir_passes.SCHEDULE if config.schedule else states.pop(tir_passes.WRITTEN, "")
        progress.enter("build", first)
        run_lines(recipe.lines_before(config, self._schedule(config)), names)
        if lowering:
            lowering.note(first, names["mod"])
        follower = Follower(lowering.note if lowering else None, states)
        return names | dict(zip(_INSTRUMENTS, (follower, AfterAdded(follower)), strict=True))

    def _lowering(self, config: Config) -> Lowering:
        if config not in self._lowerings:
            lowering = self._lowerings[config] = Lowering([])
            try:
                lowering.functions.append(self.function())
                names = self._start(config, lowering) | {"lower": lower}
                lines = recipe.lines_around(config, "lower(mod, target)", _INSTRUMENTS)
                run_lines([target_lines(config)[0], *lines], names)
            except Exception as error:
                lowering.failure = _failure(error)
        return self._lowerings[config]

    def lowered(self, config: Config) -> tuple[list[str], Failure | None]:
        """The passes that changed it, in order and behind an empty name, and what stopped them."""
        lowering = self._lowering(config)
        return lowering.names, lowering.failure

    def unscoping(self, config: Config) -> str:
        return self._lowering(config).unscoping()

    def read_back(self, config: Config, at: int) -> Kernel | None:
        return self._lowering(config).kernel(at)

    def texts(self, config: Config, at: int) -> list[str]:
        """Before and after that change. Past the last there is only a before."""
        return [str(one.script()) for one in self._lowering(config).functions[at - 1 : at + 1]]

    def is_changed_by(self, plain: Config, step: Step) -> bool:
        """Whether a pass that is added does anything, or fails."""
        if step.name in ANALYSERS:
            # Or a sound answer that is the question itself would count as one that was tested.
            with suppress(Exception):
                return not versions.is_equal(self.function(), self.function(step.name))
            return True
        state = tir_passes.state_of(step)
        before = self._lowering(plain).states.get(state) if state else self.function()
        names = {**_IMPORTED, "mod": tvm.IRModule({} if before is None else {"main": before})}
        progress.enter("build", step.name)
        with suppress(Exception):
            run_lines([f"mod = {recipe.pass_source(step)}(mod)"], names)
            return not versions.is_equal(before, names["mod"]["main"])
        return True

    def is_same_code(self, config: Config, other: Config) -> bool:
        first, second = self._lowering(config), self._lowering(other)
        ended = not (first.failure or second.failure)
        return ended and versions.is_equal(first.functions[-1], second.functions[-1])

    def nest_after(self, config: Config) -> Nest | None:
        """None if TVM does not accept the schedule."""
        function = self.function()
        progress.enter("build", tir_passes.SCHEDULE)
        try:
            state = TensorIR(function)
            for step in config.schedule:
                state.apply(step.name, dict(step.args))
            return state.nest()
        except DoesNotApply:
            return None
        except Exception as error:
            kernels.raise_unless_refusal(error)
            return None

    def execute(self, config: Config, input_sets: Sequence[Inputs]) -> Outcome:
        outputs: list[list[Array]] = []
        quick = "quick-codegen" in self.paths and (config.level, config.target) == (0, "llvm")
        try:
            names = self._start(config, None)
            own = recipe.recipe(self.kernel, config, not self.paths, _INSTRUMENTS)
            if quick:
                progress.note("quick-codegen", "used")
            with quick_codegen() if quick else nullcontext():
                run_lines([*own.preamble, *own.build], names)
                # Machine code is made when it is first asked for.
                run_lines(['built["main"]'] * bool(own.call), names)
            progress.enter("run")
            for inputs in input_sets if own.call else ():
                names["inputs"] = [inputs[name] for name in self.kernel.names]
                run_lines(own.call, names)
                outputs.append(names["outputs"])
        except Exception as error:
            return Outcome(outputs, _failure(error))
        return Outcome(outputs)

    def as_callee(self) -> str:
        """The text of a module whose `main` calls it."""
        return str(as_model(self.function()).script())

    def text(self) -> str:
        return source.script(self.kernel)

    def script(
        self,
        config: Config,
        input_sets: Sequence[Inputs],
        expected: Sequence[Bounded],
        failure: Failure,
        repeats: int,
    ) -> Script:
        schedule = self._schedule(config)
        return recipe.write(self.kernel, config, schedule, input_sets, expected, failure, repeats)


@lru_cache(maxsize=2)
def _builds(pickled: bytes, paths: FastPaths) -> Builds:
    return Builds(pickle.loads(pickled), paths)


def build(pickled: bytes, paths: FastPaths, method: str, *args: Any) -> Any:
    """Calls a method of `Builds`. The kernel comes as bytes, which are quick to match."""
    return getattr(_builds(pickled, paths), method)(*args)


def lowered_from(program: Program, fused: bool) -> list[Kernel]:
    """The kernels that Relax lowers a graph to, as far as they can be read."""
    found = []
    progress.enter("screen")
    # What fails here is for the oracles of graphs.
    with suppress(Exception):
        for function in kernels.lowered(program, 4 if fused else 0, False).values():
            with suppress(Unjudgeable):
                found.append(read(function))
    return found
