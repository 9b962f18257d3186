"""The stock build: TVM's own parser, passes and compiler, by the lines that a script would hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import tvm

from generators.core.dtypes import NARROW
from generators.core.tensors import Array, Inputs
from generators.graph import opaque
from generators.graph.inference import infer
from generators.graph.program import Program
from generators.graph.symbols import DRAWN_SIZES, specialise
from oracles import catalogue
from oracles.backends.common import modules, plugin, progress, versions
from oracles.backends.common.errors import failure_of, message_of
from oracles.backends.common.modules import imported, run_lines
from oracles.backends.common.recipe import Namespace, Recipe, backend, pass_line
from oracles.backends.common.stale_memory import scrub_pool
from oracles.backends.common.targets import recipe_for
from oracles.config import Config, Step
from oracles.outcome import REFUSAL, Effect, Failed, Failure, Outcome, Unsupported

# Elements of constants. They are copied through JSON, which takes seconds for a real model's.
_MOST_COPIED = 1 << 18
# Where TVM rejects a call's types. The grammar's rules are held to these by the tests, so a
# rejection of a valid program is a change in TVM, and must not pass for a fault of ours.
_TYPING_RULES = ("relax/op/", "relay/op/", "relay/qnn/op/", "ir/diagnostic.cc")
# A drawn schedule is refused by a lowering that states what it requires, and by a GPU's limits.
_OF_A_SCHEDULE = re.compile(
    "Cross-thread reduction requires|too much shared data|allowed dynamic shared memory size"
)
_THREAD_AXIS = re.compile(r"\b(block|thread)Idx\.[xyz]\b")
# No draw does so, but reducing may take a binding away.
_UNBOUND = Failure(REFUSAL, "the schedule leaves a block to no thread of the GPU", "build")


@tvm.instrument.pass_instrument
class _WithoutCleanup:
    def __init__(self, cleanups: Sequence[str]) -> None:
        self.cleanups = cleanups
        # Without any, cleaning up is the job of the pass.
        self.others = False

    def should_run(self, _module: Any, info: Any) -> bool:
        self.others |= info.name not in (*self.cleanups, "sequential")
        return info.name not in self.cleanups


@lru_cache(maxsize=2)
def _snapshot(module: Any) -> Any:
    """None if JSON does not keep it as it is."""
    with suppress(Unsupported):
        if versions.structural_equal(module, copy := versions.deep_copy(module)):
            return copy
    return None


class Stock:
    """Builds one program, with the weights among `inputs`, in any configuration of one IR."""

    def __init__(self, program: Program, ir: str, inputs: Inputs) -> None:
        self.program, self.ir, self.backend = program, ir, backend(ir)
        self.weights = {w.name: inputs[w.name] for w in program.weights if w.name in inputs}
        self._modules: dict[tuple[Step, ...], Any] = {}
        self._effects: dict[tuple[Step, ...], Effect] = {}

    @property
    def _has_opaque_calls(self) -> bool:
        return any(map(opaque.is_opaque, self.program.operators))

    def load(self) -> Any:
        source = self.backend.source(self.program)
        try:
            return self.backend.load(source, dict(imported(self.ir)))
        except Exception as error:
            if self._lacks_rejected() or self._lacks_narrow_float(error):
                raise Unsupported(f"this TVM rejects it: {message_of(error)}") from None
            failure = failure_of(error, "construct", "")
            if not self._has_opaque_calls and failure.place.startswith(_TYPING_RULES):
                raise Failed(replace(failure, kind="internal-error")) from None
            raise

    def _lacks_narrow_float(self, error: Exception) -> bool:
        """To some typing rules, a bfloat16 or a float of eight bits is no float."""
        held = {type_.dtype for type_ in infer(self.program).values()}
        return "float dtype" in str(error) and not held.isdisjoint(NARROW)

    def _lacks_rejected(self) -> bool:
        """Whether TVM's rejecting the program is a gap of that TVM, and no fault of ours."""
        if not (self.backend.HAS_GRAMMARS_TYPING and self.program.symbols):
            return not self.backend.HAS_GRAMMARS_TYPING
        # Many typing rules need a size that a symbolic dim does not give.
        try:
            static = self.backend.source(specialise(self.program, DRAWN_SIZES))
            self.backend.load(static, dict(imported(self.ir)))
        except Exception:
            return False
        return True

    def apply(self, step: Step, module: Any, instruments: Sequence[Any] = ()) -> Any:
        # A pass written in Python may change its argument in place.
        spoils = catalogue.entry_for(self.ir, step.name).spoils_input
        given = versions.deep_copy(module) if spoils else module.clone()
        namespace = {**imported(self.ir), **self.weights, "mod": given}
        run_lines([pass_line(self.program, self.ir, step)], namespace, instruments)
        return namespace["mod"]

    def forget(self) -> None:
        """All that was made or read from the program's module."""
        self._modules.clear()

    def checked(self, step: Step, before: Any, instruments: Sequence[Any] = ()) -> Any:
        """What a pass makes of a module: that very one if it changes nothing."""
        sizes = (constant.value.size for constant in self.program.constants)
        is_watched = step.name in plugin.PASSES and 0 < sum(sizes) <= _MOST_COPIED
        snapshot = _snapshot(before) if is_watched else None
        after = self.apply(step, before, instruments)
        if snapshot is not None and not versions.structural_equal(before, snapshot):
            # It has written to a constant, whose memory every clone shares.
            self.forget()
            before = snapshot
        if versions.is_exactly_equal(before, after):
            return before
        modules.check_pass(self.program, self.ir, step.name, before, after)
        return after

    def module(self, passes: tuple[Step, ...] = ()) -> Any:
        """After these passes. It is kept, so nothing may change it in place."""
        if passes not in self._modules:
            if passes:
                before = self.module(passes[:-1])
                progress.enter("pass", passes[-1].name)
                module = self.checked(passes[-1], before)
            else:
                progress.enter("construct")
                module = self.load()
                if self.backend.STATES_INFERRED_SHAPES and not self.program.symbols:
                    modules.check_inference(self.program, modules.result_types(self.ir, module))
            self._modules[passes] = module
        return self._modules[passes]

    def effects(self, config: Config) -> list[Effect]:
        """Of each pass. Nothing is compiled."""
        self.module()
        return [self._effect(config.passes[: at + 1]) for at in range(len(config.passes))]

    def _effect(self, passes: tuple[Step, ...]) -> Effect:
        after, before, step = self.module(passes), self.module(passes[:-1]), passes[-1]
        if after is before:
            # The function is still to be called in the new way, which must then fail.
            entry = catalogue.entry_for(self.ir, step.name)
            return Effect.REWRITE if entry.convention or entry.call else Effect.NONE

        def changes_by_itself() -> bool:
            skipping = _WithoutCleanup(catalogue.CLEANUPS[self.ir])
            alone = self.apply(step, before, [skipping])
            return not (skipping.others and versions.structural_equal(before, alone))

        if passes not in self._effects:
            # In doubt it counts, and is judged.
            self._effects[passes] = Effect.REWRITE
            with suppress(Exception):
                if not self.backend.is_rewrite(step.name, before, after, changes_by_itself):
                    self._effects[passes] = Effect.CLEANUP
        return self._effects[passes]

    def result_types(self, _config: Config) -> list[tuple[str, Any]]:
        """The dtype and shape that TVM infers for each output, be they right or wrong."""
        progress.enter("construct")
        return modules.result_types(self.ir, self.load())

    def text_after(self, config: Config) -> str:
        """The module after the passes, even if the last leaves it ill formed."""
        return self.backend.text(reduce(lambda m, s: self.apply(s, m), config.passes, self.load()))

    def texts_around(self, config: Config, name: str) -> list[str]:
        """Around the first run of a pass of the build that changes the module or raises."""
        namespace, recipe = self.namespace(config), self.backend.recipe(self.program, config)
        watcher = modules.Watcher()
        with suppress(Exception):
            run_lines([*recipe.preamble, *recipe.build], namespace, [watcher])
        seen = (found for each, *found in (*watcher.changes, *watcher.running) if each == name)
        return list(map(self.backend.text, next(seen, [])))

    def namespace(self, config: Config) -> Namespace:
        """What the lines of a build start from."""
        module = self.module(config.passes).clone()
        progress.enter("build")
        return {**imported(self.ir), **self.weights, "mod": module}

    def build(self, config: Config, namespace: Namespace) -> Recipe:
        recipe = recipe_for(self.program, config, True)
        run_lines([*recipe.preamble, *recipe.build], namespace)
        return recipe

    def run(
        self,
        config: Config,
        input_sets: Sequence[Inputs],
        build: Callable[[Config, Namespace], Recipe | None] | None = None,
    ) -> Outcome:
        """Build, and run on each input set. Another `build` may give None for "not worth it"."""
        outputs: list[list[Array]] = []
        scrub_pool()
        try:
            if not (recipe := (build or self.build)(config, namespace := self.namespace(config))):
                return Outcome(vacuous=True)
            if self.backend.is_unbound(self.program, config):
                return Outcome(failure=_UNBOUND)
            progress.enter("run")
            for inputs in input_sets if recipe.call else ():
                namespace["inputs"] = [inputs[param.name].copy() for param in self.program.params]
                run_lines(recipe.call, namespace)
                outputs.append(namespace["outputs"])
                try:
                    run_lines(recipe.checks, namespace)
                except AssertionError as error:
                    return Outcome(outputs, side_effect=failure_of(error, *progress.current))
        except Exception as error:
            failure = failure_of(error, *progress.current)
            if config.schedule and _OF_A_SCHEDULE.search(str(error)):
                failure = replace(failure, kind=REFUSAL)
            elif failure.kind == REFUSAL and _THREAD_AXIS.search(failure.message):
                # Unless we or the user bound it, TVM declines what it has chosen itself.
                is_own = not (config.schedule or self._has_opaque_calls)
                failure = replace(failure, kind="internal-error") if is_own else failure
            elif self.backend.has_lost_lowering(self.program, config, error):
                failure = replace(failure, kind="internal-error")
            elif "forget to bind" in str(error) and self.backend.is_unbound(self.program, config):
                failure = _UNBOUND
            return Outcome(outputs, failure)
        return Outcome(outputs)
