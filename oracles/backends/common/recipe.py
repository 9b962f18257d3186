"""A recipe: the Python that runs one program in one configuration.

The very lines that are executed here make up `repro.py`, so the two cannot drift apart.
"""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, cast

import tvm

from generators.core.source import indented, literal
from generators.graph.inference import infer
from generators.graph.program import IRS, Program
from oracles import catalogue
from oracles.backends.common import plugin, versions
from oracles.backends.common.source import ModuleSource
from oracles.config import Config, Step
from oracles.outcome import Unsupported, tuple_check

Namespace: TypeAlias = dict[str, Any]
PRESENT_IRS = tuple(ir for ir in IRS if importlib.util.find_spec(f"tvm.{ir}"))


@dataclass(frozen=True)
class Recipe:
    # Builds `mod`.
    build: list[str]
    # From `inputs` to `outputs`, both lists of NumPy arrays. Empty if nothing can run the code.
    call: list[str]
    # Further imports and definitions that those need.
    preamble: tuple[str, ...] = ()
    # They follow each call, but a script has them only if they are what fails.
    checks: Sequence[str] = ()


class Backend(Protocol):
    """What the module `<ir>.backend` provides."""

    IMPORTS: tuple[str, ...]
    # A line that raises unless `mod` is well formed.
    ASSERT_WELL_FORMED: str
    # Source for what `is_called_alike` compares, of the module that it is formatted with.
    INTERFACE: str
    # Source for the type that `mod` states for its result.
    RESULT_TYPE: str
    # The grammar's typing rules are this release's.
    HAS_GRAMMARS_TYPING: bool
    # A module that has just been loaded states the shapes that were inferred for it.
    STATES_INFERRED_SHAPES: bool

    def source(self, program: Program) -> ModuleSource: ...
    def load(self, source: ModuleSource, namespace: Namespace) -> Any: ...
    def assert_well_formed(self, module: Any) -> None: ...
    def is_rewrite(self, name: str, before: Any, after: Any, by_itself: Callable[[], bool]) -> bool:
        """Whether a pass's change is more than TVM's clean-up. `by_itself` says whether it still
        makes one while the clean-up passes that it runs are skipped."""

    def text(self, module: Any) -> str: ...
    def is_called_alike(self, module: Any, other: Any) -> bool: ...

    def result_type(self, module: Any) -> Any: ...
    def recipe(self, program: Program, config: Config) -> Recipe: ...
    def is_unbound(self, program: Program, config: Config) -> bool:
        """Whether its schedule leaves a block to no thread of a GPU."""

    def has_lost_lowering(self, program: Program, config: Config, error: Exception) -> bool:
        """Whether a build stops at an operator, of the program or of its gradient, for which
        nothing is registered."""

    def passes(self) -> tuple[str, ...]: ...
    def lacking_operators(self) -> tuple[str, ...]: ...


def backend(ir: str) -> Backend:
    if ir not in PRESENT_IRS:
        raise Unsupported(f"this TVM has no {ir.capitalize()}")
    return cast(Backend, importlib.import_module(f"oracles.backends.{ir}.backend"))


def pass_line(program: Program, ir: str, step: Step) -> str:
    if step.name in plugin.PASSES:
        return f"mod = PASSES[{literal(step.name)}]()(mod)"
    entry = catalogue.entry_for(ir, step.name)
    is_present = step.name in catalogue.PASSES[ir] and step.name in backend(ir).passes()
    if not (is_present or step.name in catalogue.ROUND_TRIPS):
        raise Unsupported(f"neither this TVM nor the plugin has the pass {step.name}")
    for name, value in step.args:
        if value not in entry.choices.get(name, ()):
            raise Unsupported(f"{step.name} does not take {name}={value!r}")
    args = {name: literal(value) for name, value in step.args}
    values = {name: choices[0] for name, choices in entry.choices.items()} | dict(step.args)
    values |= entry.fields(program, **values)
    source = (entry.source or f"{ir}.transform.{step.name}({{args}})").format(
        args=", ".join(f"{name}={value}" for name, value in args.items()),
        weights="{" + ", ".join(f'"{w.name}": {w.name}' for w in program.weights) + "}",
        **{name: literal(value) for name, value in values.items()},
    )
    under = f"with {entry.under}:\n    " if entry.under else ""
    head = f"\n{entry.definitions}\n\n" if entry.definitions else ""
    return f"{head}{under}mod = {source}(mod)"


def convention_lines(program: Program, config: Config) -> list[str]:
    count = len(program.params) - len(program.weights)
    entries = catalogue.deciding_call(config)
    return [entry.convention.format(inputs=count) for entry in entries if entry.convention]


def in_context(config: Config, lines: Sequence[str]) -> list[str]:
    """Put lines under the configuration's `PassContext`, unless that is the default one."""
    words = [] if config.level is None else [f"opt_level={config.level}"]
    if skipped := catalogue.skipped_by_build(config):
        words.append(f"disabled_pass={literal(skipped)}")
    if config.options:
        options = {step.name: dict(step.args).get("value") for step in config.options}
        if unknown := set(options) - set(map(str, tvm.transform.PassContext.list_configs())):
            raise Unsupported(f"this TVM has no option {min(unknown)}")
        words.append(f"config={literal(options)}")
    if not words:
        return list(lines)
    return [f"with tvm.transform.PassContext({', '.join(words)}):", *indented(lines)]


def output_paths(program: Program) -> list[str]:
    """How to index the function's result to reach each output."""
    if program.written:
        return list(program.written.paths)
    count = len(program.outputs)
    if count == 1:
        return [""]
    if program.nested_outputs:
        return ["[0]", *(f"[1][{i}]" for i in range(count - 1))]
    return [f"[{i}]" for i in range(count)]


def _tuple_checks(program: Program) -> list[str]:
    """Outermost first. The paths of a user's own module leave out its empty tuples."""
    lengths: dict[str, int] = {}
    for path in () if program.written else output_paths(program):
        for index in re.finditer(r"\[(\d+)\]", path):
            lengths[f"result{path[: index.start()]}"] = int(index[1]) + 1
    return [tuple_check(name, length) for name, length in lengths.items()]


def outputs_lines(program: Program) -> list[str]:
    """From `result` to `outputs`."""
    arrays = [f"result{path}.numpy()" for path in output_paths(program)]
    if not versions.HAS_NARROW_FLOATS:
        # They give the bits of a bfloat16 as an integer.
        types = infer(program)
        views = ('.view("bfloat16")' * (types[x].dtype == "bfloat16") for x in program.outputs)
        arrays = [array + view for array, view in zip(arrays, views, strict=True)]
    return [*_tuple_checks(program), f"outputs = [{', '.join(arrays)}]"]
