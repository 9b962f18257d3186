"""Finds the ways in which each target can run here. Only `opened` starts a driver."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import tvm

from oracles.backends.devices import cuda, host, nvcc, oclgrind, opencl, qemu, webgpu
from oracles.catalogue.target_kinds import (
    ALTERED,
    CPUS,
    GENERATE,
    GPU_KINDS,
    KINDS,
    NATIVE,
    QEMU,
    Device,
    describe_target,
)
from oracles.outcome import Unsupported


@dataclass(frozen=True)
class Software:
    kind: str
    # The device's class, and the modules that `repro.py` must hold for it.
    make: Callable[[], host.SoftwareDevice]
    modules: tuple[ModuleType, ...]
    is_installed: Callable[[], object]
    executes: bool = True


def _has(package: str) -> Callable[[], object]:
    return lambda: importlib.util.find_spec(package)


# By `Config.device`. For each kind the best comes first.
SOFTWARE = {
    "pyopencl": Software("opencl", opencl.PyOpenCL, (opencl,), _has("pyopencl")),
    "oclgrind": Software("opencl", oclgrind.Oclgrind, (oclgrind,), oclgrind.find_oclgrind),
    "wgpu": Software("webgpu", webgpu.Wgpu, (webgpu,), _has("wgpu")),
    "c++": Software("cuda", cuda.CudaOnCpu, (nvcc, cuda), cuda.find_cpp_compiler),
    "nvcc": Software("cuda", nvcc.Nvcc, (nvcc,), nvcc.find_nvidia_compiler, executes=False),
}
# What an altered device starts with. Its kernels are renamed, too. None of these changes the order
# of threads or what undefined behaviour does, so a fault of the kernel still shows.
_ALTERATIONS = {
    "pyopencl": {"POCL_WORK_GROUP_METHOD": "loops"},
    "wgpu": {"GALLIVM_PERF": "nopt"},
    # A CUDA thread may have half of this.
    "c++": {"CUDA_ON_CPU_FLAGS": f"-DSTACK_BYTES={1 << 20}"},
    # One instruction at a time. The name changed in qemu 8.1.
    QEMU: {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"},
}
# The features of a CPU that code can depend on. The others only tune it.
_INSTRUCTIONS = re.compile(
    r"s?sse|avx|amx|fma|f16c|bmi|xop|tbm|lzcnt|movbe|popcnt|gfni|egpr|ndd|sve|sme|dotprod|i8mm"
    r"|bf16|fullfp16|fp16fml|lse|rcpc"
)


def _real_devices() -> dict[str, tuple[str, int]]:
    found = {}
    for kind in GPU_KINDS:
        if (device := tvm.device(kind, 0)).exist:
            found[kind] = (str(device.device_name), int(device.total_global_memory or 0))
    return found


@cache
def runtimes() -> frozenset[str]:
    return frozenset(k for k in GPU_KINDS if tvm.get_global_func(f"device_api.{k}", True))


@cache
def real_devices() -> dict[str, tuple[str, int]]:
    """The name and memory of each device that TVM's own runtimes find. The zygote asks first.

    A process of its own finds out, since one that has started a driver must not fork.
    """
    if not runtimes():
        return {}
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            os.write(writing, json.dumps(_real_devices()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = json.loads(pipe.read() or "{}")
    os.waitpid(pid, 0)
    return {kind: (name, memory) for kind, (name, memory) in answer.items()}


@cache
def ways(kind: str) -> tuple[str, ...]:
    """Values for `Config.device`, the best first, going by what is installed."""
    if not tvm.get_global_func(f"target.build.{kind}", True):
        return ()
    if kind == "rocm" and "amdgcn" not in tvm.target.codegen.llvm_get_targets():
        return ()
    if kind in real_devices():
        # TVM keeps the first device API that it uses, so ours cannot share a process with its own.
        return (NATIVE,)
    software = (name for name, one in SOFTWARE.items() if one.kind == kind and one.is_installed())
    return (*software, GENERATE)


@cache
def opened(way: str) -> host.SoftwareDevice | str:
    """The device, or why it does not start."""
    try:
        return SOFTWARE[way].make()
    except Exception as error:
        return textwrap.shorten(f"{way} is installed, but does not start: {error}", 300)


def description_of(target: str) -> dict[str, Any]:
    """As TVM takes it."""
    if (description := describe_target(target)).get("mcpu") == "native":
        return description | {"mcpu": str(tvm.target.codegen.llvm_get_system_cpu())}
    return description


def _foreign_cpu(architecture: str) -> Device:
    # The driver speaks the ABI of tvm-ffi.
    is_known = architecture in qemu.PROCESSORS and importlib.util.find_spec("tvm_ffi")
    if is_known and not qemu.lacking_tools(architecture):
        return Device(QEMU, f"software: qemu-{architecture}", executes=True)
    return Device(GENERATE, "compiled only: it is another architecture")


def _c_compiler() -> Device:
    # Older releases cannot load C source into the VM.
    if not hasattr(tvm, "compile"):
        raise ValueError("this TVM cannot run it")
    if not cuda.find_cpp_compiler():
        return Device(GENERATE, "code generation only")
    return Device(NATIVE, "real: the CPU, through the C++ compiler", executes=True)


def cpu_ways() -> dict[str, tuple[str, ...]]:
    """As `ways`, for each processor that has a name and that this TVM can compile for."""
    found: dict[str, tuple[str, ...]] = {}
    for name in CPUS:
        with suppress(Unsupported):
            found[name] = (device_for(name).way,)
    return found


def _cpu(description: dict[str, Any]) -> Device:
    codegen, target = tvm.target.codegen, tvm.target.Target(description)
    triple, mcpu = str(codegen.llvm_get_system_triple()), str(codegen.llvm_get_system_cpu())
    architecture = description.get("mtriple", triple).split("-")[0]
    is_foreign = architecture != triple.split("-")[0]
    # Older releases die of any other question about one that their LLVM lacks.
    if is_foreign and not architecture.startswith(tuple(map(str, codegen.llvm_get_targets()))):
        raise ValueError(f"this LLVM cannot compile for {architecture}")
    if (named := description.get("mcpu")) and named not in codegen.llvm_get_cpu_archlist(target):
        raise ValueError(f"this LLVM has no CPU called {named}")
    ours = codegen.llvm_get_cpu_features(tvm.target.Target({"kind": "llvm", "mcpu": mcpu}))
    missing = set(map(str, codegen.llvm_get_cpu_features(target))) - set(map(str, ours))
    if is_foreign:
        return _foreign_cpu(architecture)
    if needed := sorted(filter(_INSTRUCTIONS.match, missing)):
        return Device(GENERATE, f"compiled only: this CPU has no {needed[0]}")
    return Device(NATIVE, f"real: the CPU ({mcpu})", executes=True)


@cache
def device_for(target: str, wanted: str = "") -> Device:
    """What runs a configuration here. Raises `Unsupported`.

    An altered device needs a process of its own, which has started no driver yet.
    """
    if wanted.endswith(ALTERED):
        wanted = wanted.removesuffix(ALTERED)
        os.environ.update(_ALTERATIONS.get(wanted, {}))
    try:
        description = description_of(target)
        if (kind := description["kind"]) not in GPU_KINDS:
            cpu = _cpu(description) if kind == "llvm" else _c_compiler()
            return Device(GENERATE, "compiled only") if wanted == GENERATE else cpu
        tvm.target.Target({**KINDS[kind].defaults, **description})
    except Exception as error:
        raise Unsupported(f"bad target: {str(error).strip().splitlines()[-1][:200]}") from None
    if not ways(kind):
        raise Unsupported(f"this TVM has no code generator for {kind}")
    if wanted and wanted not in (*ways(kind), GENERATE):
        raise Unsupported(f"it needs {wanted} for {kind}, which cannot be used here")
    troubles: list[str] = []
    for way in [wanted] if wanted else ways(kind):
        if way == NATIVE:
            return Device(way, f"real: {real_devices()[kind][0]}", executes=True)
        if way == GENERATE:
            return Device(way, "; ".join(["code generation only", *troubles]))
        if isinstance(device := opened(way), str):
            troubles.append(device)
        elif not SOFTWARE[way].executes:
            return Device(way, f"compiled only, by {device.name}")
        else:
            nature = "real, through our launcher" if device.is_hardware else "software"
            return Device(way, f"{nature}: {device.name}", executes=True)
    raise Unsupported(troubles[0])


def take_over(way: str) -> None:
    device = opened(way)
    assert not isinstance(device, str)
    host.emulate(SOFTWARE[way].kind, device)
