"""How a Relay module is loaded, built and called."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

from tvm import relay

from generators.program import Program
from oracles.backends.recipe import Namespace, Recipe, in_context
from oracles.backends.relay_source import relay_source
from oracles.backends.source import ModuleSource, Unsupported
from oracles.backends.targets import target_lines
from oracles.config import Config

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
ASSERT_WELL_FORMED = "mod = relay.transform.InferType()(mod)"

source = relay_source


def load(source: ModuleSource, namespace: Namespace) -> Any:
    exec(source.text, scope := namespace | source.arrays)
    return relay.transform.InferType()(scope["Module"])


def lacks_rejected(_program: Program) -> bool:
    return False


def result_types(module: Any) -> list[tuple[str, tuple[int | None, ...] | None]]:
    result = module["main"].checked_type.ret_type
    return [
        (leaf.dtype, tuple(getattr(dim, "value", None) for dim in leaf.shape))
        for leaf in getattr(result, "fields", [result])
    ]


def recipe(program: Program, config: Config, stock: bool) -> Recipe:
    if config.executor or config.schedule or "if" in program.operators:
        raise Unsupported(f"cannot run {config}")
    build = [
        *target_lines(config),
        *in_context(config, ["library = relay.build(mod, target)"]),
        'executor = graph_executor.GraphModule(library["default"](device))',
    ]
    names = [param.name for param in program.params]
    call = [
        f"executor.run(**dict(zip({names}, inputs)))",
        f"outputs = [executor.get_output(i).numpy() for i in range({len(program.outputs)})]",
    ]
    return Recipe(build, call)


@cache
def passes() -> tuple[str, ...]:
    members = vars(relay.transform).items()
    return tuple(sorted(n for n, m in members if n[0].isupper() and inspect.isfunction(m)))


def lacking_operators() -> tuple[str, ...]:
    return ()
