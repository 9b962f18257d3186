"""How a Relax module is loaded, built and called."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import tvm
import tvm.script
from tvm import relax

from generators.graph import opaque
from generators.graph.operator import OPERATORS
from generators.graph.program import Program
from oracles import catalogue
from oracles.backends.common import executors, guard, versions
from oracles.backends.common.errors import SCRIPT_NAME
from oracles.backends.common.modules import patched
from oracles.backends.common.recipe import (
    Namespace,
    Recipe,
    convention_lines,
    in_context,
    outputs_lines,
)
from oracles.backends.common.source import ModuleSource
from oracles.backends.common.targets import (
    gpu_pipeline,
    is_gpu,
    target_lines,
    virtual_machine_lines,
)
from oracles.backends.relax import prepared_by
from oracles.backends.relax.calls import keywords_of
from oracles.backends.relax.cleanup import is_cleaned_by_any_rewriter, value_number
from oracles.backends.relax.executors import executor_of
from oracles.backends.relax.source import source as source
from oracles.backends.tir.kernels import nests_after, schedule_lines
from oracles.catalogue.relax_passes import RESTRUCTURING
from oracles.config import Config, Step

IMPORTS = (
    "import numpy as np",
    "import tvm",
    "from tvm import relax",
    f"from tvm.script import ir as I, relax as R, {versions.TIR} as T",
)
ASSERT_WELL_FORMED = versions.ASSERT_WELL_FORMED
_ASSERTION = compile(ASSERT_WELL_FORMED, SCRIPT_NAME, "exec")
INTERFACE = '"global_symbol" in ({0}["main"].attrs or ())'
# A script is to run on other releases too.
RESULT_TYPE = (
    'getattr(mod["main"], "ret_ty" if hasattr(mod["main"], "ret_ty") else "ret_struct_info")'
)
HAS_GRAMMARS_TYPING = STATES_INFERRED_SHAPES = versions.IS_GRAMMARS_RELAX


def load(source: ModuleSource, namespace: Namespace) -> Any:
    return tvm.script.from_source(
        source.text, {name: namespace[name] for name in "IRT"} | source.arrays
    )


def assert_well_formed(module: Any) -> None:
    exec(_ASSERTION, {"relax": relax, "mod": module})


def is_rewrite(name: str, before: Any, after: Any, by_itself: Callable[[], bool]) -> bool:
    if name in catalogue.ROUND_TRIPS or (entry := catalogue.entry_for("relax", name)).call:
        return True
    if name in catalogue.PASSES["relax"]:
        restructures = name in RESTRUCTURING or entry.order.supersedes
        return by_itself() if restructures else value_number(before) != value_number(after)
    if value_number(before) != value_number(after):
        return True
    # The layout of bindings may be the job of a plugin's pass, so see who changed it.
    with patched(relax.analysis._ffi_api, "remove_all_unused", lambda function: function):
        return not is_cleaned_by_any_rewriter(before) and by_itself()


def text(module: Any) -> str:
    return str(module.script())


def is_called_alike(module: Any, other: Any) -> bool:
    """A run checks the arguments. But only some pipelines delete a `main` that is private."""
    public = ["global_symbol" in (each["main"].attrs or ()) for each in (module, other)]
    return public[0] == public[1]


def result_type(module: Any) -> Any:
    return versions.result_type(module["main"])


def has_lost_lowering(program: Program, config: Config, error: Exception) -> bool:
    """The grammar's release lowers all its operators, though a lowering may decline a call."""
    left = re.search(r"cannot emit.*Offending call:\s*R\.([\w.]+)\(", str(error), re.S)
    if not (HAS_GRAMMARS_TYPING and left):
        return False
    is_owed = catalogue.differentiates(config) if config.passes else left[1] in program.operators
    if not is_owed or (name := f"relax.{left[1]}") not in tvm.ir.Op.list_op_names():
        return False
    return tvm.ir.Op.get(name).get_attr("FLegalize") is None


def is_unbound(program: Program, config: Config) -> bool:
    scheduled = nests_after(program, config) if config.schedule and is_gpu(config) else ()
    return not all(nest.is_bound for nest in scheduled)


def recipe(program: Program, config: Config) -> Recipe:
    preamble, scheduling = schedule_lines(program, config)
    if any(step.name.startswith("te.") for step in config.schedule):
        # That pass reads a kernel's blocks, and one lowered from `te` has none.
        config = replace(config, disabled=(*config.disabled, Step("RewriteDataflowReshape")))
    executor = executor_of(program, config)
    words = ["mod", "target", *executor.keywords]
    if is_gpu(config):
        words.append(f"{versions.PIPELINE_KEYWORD}={gpu_pipeline(config)}")
    # Scheduled kernels have been fused already.
    elif config.level and not catalogue.is_scheduled(config):
        words.append(f"{versions.PIPELINE_KEYWORD}={versions.FUSING_PIPELINE}")
    first = prepared_by(program)
    entries = [catalogue.entry_for(config.ir, step.name) for step in config.passes]
    build = [
        *([f"mod = relax.transform.{first}()(mod)"] if first else []),
        *target_lines(config),
        *scheduling,
        *in_context(config, [f"executable = relax.build({', '.join(words)})"]),
        *executor.after_build,
        *(entry.before_run for entry in entries if entry.before_run),
        *(executor.machine or virtual_machine_lines(config)),
    ]
    inputs = len(program.params) - len(program.weights)
    other_calls = [entry.call.format(inputs=inputs) for entry in entries if entry.call]
    call = [
        f"args = [{executor.tensor} for array in inputs]",
        *executor.before_call,
        *convention_lines(program, config),
        *(other_calls or executor.invoke),
        *outputs_lines(program),
        *executor.checks,
    ]
    if config.guarded:
        preamble, build, call = preamble + guard.PREAMBLE, build + guard.BUILD, call + guard.CHECK
    checks = [entry.checks for entry in entries if entry.checks]
    # A user's own kernel may be meant to write in place, and an executor has checked already.
    is_own = program.written or any(map(opaque.is_opaque, program.operators))
    if not (is_own or config.executor):
        # A convention puts other arguments in the place of the weights.
        given = f"args[:{inputs}]" if convention_lines(program, config) else "args"
        checks += executors.inputs_unchanged(given)
    return Recipe(build, call, (*executor.preamble, *preamble), checks)


@cache
def passes() -> tuple[str, ...]:
    def is_pass(name: str, member: Any) -> bool:
        if inspect.isclass(member):
            return issubclass(member, tvm.transform.Pass) and not name.endswith("Pass")
        return name[0].isupper() and inspect.isfunction(member)

    members = {**vars(relax.transform), **vars(relax.backend)}
    names = {name for name, member in members.items() if is_pass(name, member)}
    entries = catalogue.PASSES["relax"].values()
    names |= {entry.name for entry in entries if entry.code}
    lacking = {entry.name for entry in entries if entry.requires and not _has(entry.requires)}
    return tuple(sorted(names - lacking))


def _has(name: str) -> bool:
    with suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(f"tvm.{name}") is not None
    return False


def lacking_operators() -> tuple[str, ...]:
    own = (op for op in OPERATORS.values() if not (op.construct or op.composite))
    return tuple(op.name for op in own if not op.only_in_relay and keywords_of(op.name) is None)
