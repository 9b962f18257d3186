"""Finds out what this TVM is, what it has, and whether it works at all."""

from __future__ import annotations

import importlib.util
import inspect
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np
import tvm

from generators.graph.program import Call, Param, Program
from oracles.backends import provenance
from oracles.backends.api import FAST_PATHS, STOCK
from oracles.backends.common import modules, plugin, versions
from oracles.backends.common.errors import SCRIPT_NAME, message_of
from oracles.backends.common.recipe import PRESENT_IRS, backend
from oracles.backends.common.stock import Stock
from oracles.backends.devices import survey
from oracles.backends.fast import builds
from oracles.backends.importers import onnx_survey
from oracles.backends.tir import recipe, source
from oracles.catalogue.target_kinds import GPU_KINDS, NATIVE, Device
from oracles.config import Config
from oracles.outcome import Build, Unsupported

_SUM = Program((Param("x0", (2,), "float32"),), (), (Call(("v0",), "add", ("x0", "x0")),), ("v0",))


def index_modules() -> None:
    """TVMScript's decorators call `inspect.stack()`, which searches all modules for each frame of
    a file that it has not seen. Importing TVM's tensor intrinsics would pass for a hang."""
    for name in ("importlib._bootstrap", "importlib._bootstrap_external", "runpy"):
        inspect.modulesbyfile[f"<frozen {name}>"] = name
    inspect.modulesbyfile |= dict.fromkeys((SCRIPT_NAME, "<ast>"), modules.__name__)
    # One search that finds nothing, so that no child has to resolve the path of each module.
    inspect.getmodule(compile("", "<no file>", "exec"))


def preload() -> None:
    """Import what TVM imports on first use, so that no child has to."""
    survey.real_devices()
    exec(versions.IMPORT_DLIGHT, {})
    index_modules()
    for ir in PRESENT_IRS:
        # The self-test says what is wrong.
        with suppress(Exception):
            for paths in (STOCK, frozenset(FAST_PATHS)):
                builds.build(_SUM, {}, paths, "effects", Config(ir))


def self_test() -> None:
    inputs = {"x0": np.array([1, 2], "float32")}
    outcome = Stock(_SUM, Config().ir, {}).run(Config(level=0), [inputs])
    if outcome.failure:
        raise RuntimeError(outcome.failure.message)
    if (result := outcome.outputs[0][0].tolist()) != [2, 4]:
        raise RuntimeError(f"[1, 2] added to itself gave {result}")


def examine_device(target: str, wanted: str) -> Device | str:
    """What runs a target's code, or why nothing can."""
    try:
        device = survey.device_for(target, wanted)
    except Unsupported as reason:
        return str(reason)
    # A driver without its compiler would make a finding of every program.
    if device.way == NATIVE:
        config, inputs = Config(target=target), {"x0": np.array([1, 2], "float32")}
        failure = builds.build(
            _SUM, {}, frozenset({"loader"}), "execute", config, [inputs], None
        ).failure
        if failure and failure.is_finding:
            return f"it cannot build and run a tiny program: {failure.message}"
    return device


def abort() -> None:
    """Die, to show that a crash would be seen."""
    os.abort()


def _frameworks() -> Iterator[tuple[str, str]]:
    for name in ("onnx", "onnxruntime", "torch"):
        if importlib.util.find_spec(name):
            yield name, "present"
            # A variant, such as onnxruntime-gpu, is installed under another name.
            with suppress(metadata.PackageNotFoundError):
                yield name, metadata.version(name)


def _on_kernels(made: Any) -> Iterator[bool]:
    """For each pass that it consists of, whether that is one on PrimFuncs."""
    if isinstance(made, tvm.transform.Sequential):
        for part in made.passes:
            yield from _on_kernels(part)
    else:
        yield isinstance(made, getattr(tvm, versions.TIR).transform.PrimFuncPass)


def describe() -> Build:
    codegen = tvm.target.codegen
    try:
        llvm, cpu = str(codegen.llvm_version_major()), str(codegen.llvm_get_system_cpu())
    except Exception as error:
        llvm = cpu = f"unknown ({message_of(error)})"
    environment = {
        "tvm": tvm.__version__,
        "llvm": llvm,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "cpu": f"{platform.machine()} {cpu}",
        "system": platform.system(),
    }
    leaves = {name: list(_on_kernels(make())) or [False] for name, make in plugin.PASSES.items()}
    return Build(
        environment,
        {ir: backend(ir).passes() for ir in PRESENT_IRS},
        {ir: backend(ir).lacking_operators() for ir in PRESENT_IRS}
        | {"onnx": onnx_survey.lacking_operators(), "tir": source.LACKING},
        tuple(map(str, tvm.transform.PassContext.list_configs())),
        tuple(name for name, parts in leaves.items() if not all(parts)),
        has_te_schedules=versions.HAS_TE_SCHEDULES,
        has_narrow_floats=versions.HAS_NARROW_FLOATS,
        devices={kind: survey.ways(kind) for kind in GPU_KINDS} | survey.cpu_ways(),
        packages=dict(_frameworks()),
        tir_passes=recipe.passes(),
        kernel_plugin_passes=tuple(name for name, parts in leaves.items() if any(parts)),
        sources=provenance.sources_digest(),
    )
