"""A service of the sandbox: modules go through `torch.export` and `from_exported_program`."""

from __future__ import annotations

import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from tvm.relax.frontend.torch import exported_program_translator, from_exported_program

from generators.core.tensors import Array, Inputs
from generators.model.program import Model
from generators.torch.source import DERIVED, NAMED, export_source, module_source
from oracles.backends.common.errors import message_of
from oracles.backends.common.modules import run_lines
from oracles.backends.common.recipe import Namespace
from oracles.backends.importers import torch_calls, torch_export
from oracles.backends.importers.frontend import Frontend
from oracles.catalogue.torch_options import DECOMPOSE, KEEP_PARAMS, LARGER_EXAMPLE, OPTIONS
from oracles.config import Config, Step
from oracles.outcome import Unsupported

_PARAMETERS = inspect.signature(from_exported_program).parameters


def _arguments(config: Config) -> dict[str, bool]:
    stated = dict(OPTIONS[step.name] for step in config.importer if step.name in OPTIONS)
    # An importer that has no such option never decomposes.
    return {name: value for name, value in stated.items() if name in _PARAMETERS}


def _decomposes(config: Config) -> bool:
    return DECOMPOSE in _PARAMETERS and DECOMPOSE not in _arguments(config)


def _export_source(model: Model, config: Config) -> str:
    naming = next((name for name in (DERIVED, NAMED) if Step(name) in config.importer), "")
    return export_source(model, Step(LARGER_EXAMPLE) in config.importer, naming)


@contextmanager
def _before_tvm() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unsupported(f"torch.export fails, before TVM: {message_of(error)[:120]}") from None


def _export(module: str, export: str) -> Any:
    run_lines([module], namespace := {"np": np, "torch": torch})
    with _before_tvm():
        run_lines([export], namespace)
    return namespace["exported"]


# A model is imported with and without decomposition: to be screened, and again if it is compiled.
_remembered = lru_cache(maxsize=4)(_export)
_quickly_decomposed = lru_cache(maxsize=4)(torch_export.quickly_decomposed)


def _is_as_made(program: Any) -> bool:
    """As when it was first asked about. An importer may edit the graph that it is given."""
    graphs = [str(module.graph) for module in program.graph_module.modules()]
    return bool(vars(program).setdefault("graphs_as_made", graphs) == graphs)


def _exported(model: Model, config: Config, stock: bool) -> tuple[Any, Any]:
    """The exported program, and the one that the importer converts."""
    export = _export if stock else _remembered
    exported = export(module_source(model), _export_source(model, config))
    final = exported
    if _decomposes(config):
        with _before_tvm():
            final = exported.run_decompositions() if stock else _quickly_decomposed(exported)
        # The importer asks for this. Done here, its errors cannot pass for the importer's.
        exported.run_decompositions = lambda: final
    if not (_is_as_made(exported) and _is_as_made(final)):
        _remembered.cache_clear()
        return _exported(model, config, stock)
    return exported, final


class _TorchFrontend(Frontend):
    imports = ("import torch",)

    def source(self, model: Model, config: Config) -> str:
        return f"{module_source(model)}\n\n\n{_export_source(model, config)}"

    def construct(self, model: Model, config: Config, namespace: Namespace, stock: bool) -> None:
        namespace["exported"] = _exported(model, config, stock)[0]

    def importing(self, model: Model, config: Config) -> list[str]:
        arguments = _arguments(config)
        stated = "".join(f", {name}={value}" for name, value in arguments.items())
        # Imported only here, behind a plugin that may replace it.
        lines = ["from tvm.relax.frontend.torch import from_exported_program", ""]
        lines.append(f"mod = from_exported_program(exported{stated})")
        if KEEP_PARAMS not in arguments:
            return [*lines, "weights = []"]
        detach = "mod, params = relax.frontend.detach_params(mod)"
        return [*lines, detach, 'weights = params.get("main", [])']


def _tensors(model: Model, inputs: Inputs) -> list[Any]:
    return [torch.from_numpy(inputs[leaf.name].copy()) for leaf in model.inputs]


def as_exported(model: Model, config: Config, inputs: Inputs) -> list[Array] | None:
    """What PyTorch itself makes of the graph that the importer is given. None if it fails."""
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = _exported(model, config, stock=False)[1].module()(*_tensors(model, inputs))
        return [x.detach().numpy() for x in (results if len(model.outputs) > 1 else [results])]
    return None


def converted_calls(model: Model, config: Config, inputs: Inputs) -> list[tuple[Model, Inputs]]:
    """Each call of the graph that the importer is given, as a model with its inputs."""
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch_calls.calls(_exported(model, config, stock=False)[1], _tensors(model, inputs))
    return []


def graph(model: Model, config: Config, stock: bool) -> str:
    """The code of the graph that the importer is given."""
    return str(_exported(model, config, stock)[1].graph_module.code)


def converters() -> list[str]:
    """The ATen operators that the importer has, by their names without overloads."""
    names = exported_program_translator.ExportedProgramImporter().convert_map
    return sorted({f"aten.{name.partition('.')[0]}" for name in names if "." in name})


_FRONTEND = _TorchFrontend()
read, execute, script = _FRONTEND.read, _FRONTEND.execute, _FRONTEND.script

# A process with threads cannot be forked.
torch.set_num_threads(1)
# Each failure of an export would be logged at length.
logging.getLogger("torch").setLevel(logging.CRITICAL)
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    torch_export.warm_up()
