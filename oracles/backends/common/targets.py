"""Source for a configuration's target and device."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from functools import cache
from types import ModuleType

from generators.core.source import literal
from generators.graph.program import Program
from oracles import catalogue
from oracles.backends.common import versions
from oracles.backends.common.recipe import Recipe, backend
from oracles.backends.devices import host, nvcc, qemu, sharing, survey
from oracles.catalogue.target_kinds import (
    ALTERED,
    GENERATE,
    GPU_KINDS,
    GPU_RULES,
    KINDS,
    NATIVE,
    QEMU,
    architecture_of,
    is_invalid_source,
    kind_of,
)
from oracles.config import Config, Step
from oracles.outcome import EMULATOR_BEGINS, EMULATOR_ENDS, Failure, Unsupported

# By `Config.gpu_rules`.
_RULES = {"": GPU_RULES, "fallback": ()}
_WITHOUT_ROCM = (
    "# Without ROCm's libraries and linker, stop at the object file.",
    f'{versions.REGISTER}("tvm_callback_rocm_bitcode_path", lambda: [], override=True)',
    f'{versions.REGISTER}("tvm_callback_rocm_link", lambda code: code, override=True)',
)
# TVM's default is NVRTC.
_WITH_NVCC = ("import os", "", 'os.environ.setdefault("TVM_CUDA_COMPILE_MODE", "nvcc")')


def is_gpu(config: Config) -> bool:
    return kind_of(config.target) in GPU_KINDS


def target_lines(config: Config) -> list[str]:
    """Define `target` and `device`."""
    level = {} if config.level is None else {"opt-level": min(config.level, 3)}
    if config.target == "llvm":
        description = {"kind": "llvm", **level} if level else "llvm"
        return [f"target = tvm.target.Target({literal(description)})", "device = tvm.cpu()"]
    device = survey.device_for(config.target, config.device)
    given = survey.description_of(config.target)
    if (kind := given["kind"]) not in GPU_KINDS:
        full = given | level | given if kind == "llvm" else given
        return [f"target = tvm.target.Target({literal(full)})", "device = tvm.cpu()"]
    # The host code only launches kernels, so optimising it would be time lost.
    cpu = literal({"kind": "llvm", "opt-level": 0} if level else "llvm")
    place = f"tvm.device({literal(kind)}, 0)" if device.executes else "tvm.cpu()"
    if device.way == NATIVE and len(given) == 1 and kind != "opencl":
        target = f"tvm.target.Target(tvm.target.Target.from_device(device), host={cpu})"
    else:
        full = {**given, **KINDS[kind].defaults, **given}
        target = f"tvm.target.Target({literal(full if len(full) > 1 else kind)}, host={cpu})"
    return [f"device = {place}", f"target = {target}"]


def gpu_pipeline(config: Config) -> str:
    """Source for the Relax pipeline of a GPU target."""
    if config.gpu_rules not in _RULES:
        raise Unsupported(f"there are no GPU rules called {config.gpu_rules!r}")
    if catalogue.is_scheduled(config):
        # Scheduled kernels have been fused already, and dlight leaves them alone.
        rest = (
            "relax.backend.DispatchSortScan(), dlight.ApplyDefaultSchedule(dlight.gpu.Fallback())"
        )
        return f'tvm.transform.Sequential([{rest}, relax.get_pipeline("default_build")])'
    kept = tuple(rule for rule in _RULES[config.gpu_rules] if Step(rule) not in config.disabled)
    if versions.HAS_TARGET_PIPELINES and kept == GPU_RULES:
        return "relax.get_default_pipeline(target)"
    rules = ", ".join(f"{rule}()" for rule in (*kept, "dlight.gpu.Fallback"))
    return (
        'tvm.transform.Sequential([relax.backend.DispatchSortScan(), relax.get_pipeline("zero"), '
        f'dlight.ApplyDefaultSchedule({rules}), relax.get_pipeline("default_build")])'
    )


def virtual_machine_lines(config: Config) -> list[str]:
    """Define `vm`. On a GPU, a pool would hold on to memory and would round sizes up."""
    if not is_gpu(config):
        return ["vm = relax.VirtualMachine(executable, device)"]
    lines = ['vm = relax.VirtualMachine(executable, device, memory_cfg="naive")']
    sees_overruns = survey.device_for(config.target, config.device).way in ("oclgrind", "c++")
    return lines + ["vm.set_instrument(note_sizes)"] * sees_overruns


@cache
def _copied(module: ModuleType) -> str:
    text = inspect.getsource(module)
    docstring, _, rest = text[3:].partition('"""\n')
    heading = "".join(f"# {line}\n" for line in docstring.splitlines())
    return heading + re.sub(
        r"^(from oracles\b.*|import numpy as np|import tvm)\n", "", rest, flags=re.M
    )


def _software_lines(way: str, stock: bool, altered: bool) -> list[str]:
    if not stock:
        return [
            "from oracles.backends.devices.host import note_sizes",
            "from oracles.backends.devices.survey import take_over",
            f"take_over({literal(way)})",
        ]
    software = survey.SOFTWARE[way]
    kind = literal(software.kind)
    emulate = f"emulate({kind}, started({software.make.__name__}){', longest_name=0' * altered})"
    # Asking a runtime that has no device would keep ours from taking its place.
    if way != "oclgrind" and software.executes and software.kind not in survey.runtimes():
        emulate = f"if not has_real_device({kind}):\n    {emulate}"
    if way == "oclgrind" and altered:
        # Its fresh memory is zero, so a kernel that has lost its first value would be right.
        emulate = f'os.environ["OCLGRIND_UNINITIALIZED"] = "1"\n{emulate}'
    copies = (f"{_copied(module)}\n" for module in (host, *software.modules))
    return [EMULATOR_BEGINS, *copies, emulate, EMULATOR_ENDS]


def _emulator_lines(architecture: str, stock: bool) -> list[str]:
    copies = [f"{_copied(module)}\n" for module in (host, qemu)]
    definitions = copies if stock else [f"from {qemu.__name__} import emulate_processor"]
    emulate = f"emulate_processor({literal(architecture)})"
    return [EMULATOR_BEGINS, *definitions, emulate, EMULATOR_ENDS]


def recipe_for(program: Program, config: Config, stock: bool) -> Recipe:
    return on_device(backend(config.ir).recipe(program, config), config, stock)


def on_device(recipe: Recipe, config: Config, stock: bool) -> Recipe:
    """With what the device needs. It has no call if nothing can run it."""
    if config.target == "llvm":
        return recipe
    device, kind = survey.device_for(config.target, config.device), kind_of(config.target)
    preamble = list(recipe.preamble)
    if any("dlight." in line for line in recipe.build):
        preamble.append(versions.IMPORT_DLIGHT)
    if device.way in survey.SOFTWARE:
        preamble += _software_lines(device.way, stock, config.device.endswith(ALTERED))
    elif device.way == QEMU:
        preamble += _emulator_lines(architecture_of(config.target), stock)
    elif device.way == GENERATE and kind == "rocm":
        preamble += _WITHOUT_ROCM
    elif device.way == NATIVE and kind in GPU_KINDS:
        preamble += _WITH_NVCC if kind == "cuda" and not nvcc.has_nvrtc() else ()
        absent = literal(f"[no device] TVM finds no {kind} device")
        preamble.append(f"assert tvm.device({literal(kind)}, 0).exist, {absent}")
        if not stock:
            sharing.take_seat(kind, survey.real_devices()[kind][1])
    if device.executes:
        return replace(recipe, preamble=tuple(preamble))
    # Loading code for another processor is no part of compiling it.
    loads = (at for at, line in enumerate(recipe.build) if re.match(r"(vm|executor) =", line))
    return Recipe(recipe.build[: next(loads, None)], [], tuple(preamble))


def for_script(config: Config, failure: Failure) -> Config:
    """A fault inside TVM's compiler needs no device to show, and its script is far shorter so."""
    loading = failure.place.startswith("runtime/")
    inside = failure.stage != "run" and not (loading or is_invalid_source(failure))
    elsewhere = inside and config.target != "llvm"
    # LLVM may die as it writes machine code, which only the emulator asks of it.
    kept = (NATIVE, QEMU) if failure.kind in ("crash", "hang") else (NATIVE,)
    if elsewhere and survey.device_for(config.target, config.device).way not in kept:
        return replace(config, device=GENERATE)
    return config
