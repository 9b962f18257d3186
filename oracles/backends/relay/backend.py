"""How a Relay module is loaded, built and called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from tvm import relay
from tvm.ir.diagnostics import DiagnosticLevel, DiagnosticRenderer

from generators.graph.program import Program
from oracles import catalogue
from oracles.backends.common import errors, versions
from oracles.backends.common.recipe import Namespace, Recipe, in_context, outputs_lines
from oracles.backends.common.source import ModuleSource
from oracles.backends.common.targets import target_lines
from oracles.backends.relay.executors import varied
from oracles.backends.relay.source import source as source
from oracles.catalogue.relay_passes import disabled_names, needs_vm
from oracles.config import Config, Step
from oracles.outcome import Unsupported

IMPORTS = (
    "import os",
    "",
    'os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay downloads tuning logs',
    "",
    "import numpy as np",
    "import tvm",
    "from tvm import relay",
    "from tvm.contrib import graph_executor",
)
ASSERT_WELL_FORMED = "relay.transform.InferType()(mod)"
INTERFACE = (
    '[(x.name_hint, str(x.checked_type).replace("i64", ""))'
    ' for x in relay.transform.InferType()({0})["main"].params]'
)
RESULT_TYPE = 'relay.transform.InferType()(mod)["main"].checked_type.ret_type'
HAS_GRAMMARS_TYPING = True
STATES_INFERRED_SHAPES = False


def _keep_errors(context: Any) -> None:
    if reported := context.diagnostics:
        found = (item for item in reported if item.level <= DiagnosticLevel.ERROR)
        errors.diagnostics[:] = [str(item.message) for item in found]


_RENDERER = DiagnosticRenderer(_keep_errors)
versions.register_function("diagnostics.OverrideRenderer", lambda: _RENDERER, override=True)


def load(source: ModuleSource, namespace: Namespace) -> Any:
    exec(source.text, scope := namespace | source.arrays)
    return scope["Module"]


@lru_cache(maxsize=8)
def typed(module: Any) -> Any:
    """For a module that nothing will change in place."""
    return relay.transform.InferType()(module)


def assert_well_formed(module: Any) -> None:
    typed(module)


def is_rewrite(name: str, before: Any, after: Any, by_itself: Callable[[], bool]) -> bool:
    """Relay's own passes and its pattern rewriter do not clean up."""
    return name in catalogue.PASSES["relay"] or by_itself()


def text(module: Any) -> str:
    return str(module.astext(show_meta_data=False))


def is_called_alike(module: Any, other: Any) -> bool:
    """Our runs bind inputs by name, and our reader sets their sizes, so neither would notice."""
    ours, theirs = (typed(each)["main"] for each in (module, other))
    names = [[str(param.name_hint) for param in main.params] for main in (ours, theirs)]
    types = [main.checked_type.arg_types for main in (ours, theirs)]
    # A size may have become an integer of another width.
    texts = (str(each).replace("i64", "") for each in types)
    return names[0] == names[1] and (versions.structural_equal(*types) or len(set(texts)) == 1)


def result_type(module: Any) -> Any:
    return typed(module)["main"].checked_type.ret_type


def build_arguments(program: Program, config: Config) -> str:
    """Weights are inputs at level 0. Above it they are bound, as a deployed model's are."""
    weights = ", ".join(f'"{weight.name}": {weight.name}' for weight in program.weights)
    return f"mod, target, params={{{weights}}}" if weights and config.level != 0 else "mod, target"


def in_pipeline(config: Config, lines: Sequence[str], vm: bool) -> list[str]:
    """Put lines under the `PassContext`. The VM's compiler needs its passes of level 1."""
    disabled = tuple(map(Step, disabled_names(config)))
    level = 1 if vm and config.level == 0 else config.level
    return in_context(replace(config, level=level, disabled=disabled), lines)


def recipe(program: Program, config: Config) -> Recipe:
    if config.schedule:
        raise Unsupported(f"cannot run {config}")
    arguments = build_arguments(program, config)
    # Both executors pass over a name that the build has dropped or bound.
    inputs = f"dict(zip({[param.name for param in program.params]}, inputs))".replace("'", '"')
    if vm := needs_vm(program) or config.executor == "vm":
        building = f"executable = relay.vm.compile({arguments})"
        starting = "vm = tvm.runtime.vm.VirtualMachine(executable, device)"
        call = [f"result = vm.run(**{inputs})", *outputs_lines(program)]
    else:
        building = f"library = relay.build({arguments})"
        starting = 'executor = graph_executor.GraphModule(library["default"](device))'
        outputs = "[executor.get_output(i).numpy() for i in range(executor.get_num_outputs())]"
        call = [f"executor.run(**{inputs})", f"outputs = {outputs}"]
    build = [*target_lines(config), *in_pipeline(config, [building], vm), starting]
    return varied(Recipe(build, call), program, config, vm)


def has_lost_lowering(_program: Program, _config: Config, _error: Exception) -> bool:
    """Relay says so in words that are no refusal."""
    return False


def is_unbound(_program: Program, _config: Config) -> bool:
    return False


@cache
def passes() -> tuple[str, ...]:
    members = vars(relay.transform).items()
    return tuple(sorted(n for n, m in members if n[0].isupper() and inspect.isfunction(m)))


def lacking_operators() -> tuple[str, ...]:
    return ()
