"""CUDA source checked by NVIDIA's own compiler, nvcc or NVRTC. Nothing is run."""

import functools
import importlib
import importlib.util
import re
import shutil
from contextlib import suppress
from unittest import mock

import tvm

from oracles.backends.devices.host import Complaint, Launch


def has_nvrtc() -> bool:
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"))


def find_nvidia_compiler() -> str | None:
    return "nvcc" if shutil.which("nvcc") else "nvrtc" if has_nvrtc() else None


def compile_as_tvm_does(source: str, compiler: str | None) -> None:
    home = "contrib" if importlib.util.find_spec("tvm.contrib.nvcc") else "support"
    compile_cuda = importlib.import_module(f"tvm.{home}.nvcc").compile_cuda
    with tvm.target.Target({"kind": "cuda", "arch": "sm_80"}):
        compile_cuda(source, "cubin", compiler=compiler)


@functools.cache
def asks_for_fast_math() -> bool:
    """By the command that TVM would give nvcc, which need not be installed."""
    with mock.patch("subprocess.Popen", side_effect=OSError) as start, suppress(Exception):
        compile_as_tvm_does("", "nvcc")
    return any("--use_fast_math" in call.args[0] for call in start.call_args_list)


def nvidia_error(source: str) -> str | None:
    try:
        compile_as_tvm_does(source, find_nvidia_compiler())
    except Exception as error:
        found = re.search(r"(?:\(\d+\): (?:catastrophic )?error|ptxas error) *: (.*)", str(error))
        return found[1] if found else ""
    return None


def check_cuda(source: str) -> None:
    """Raises if NVIDIA's compiler works, and rejects the source."""
    if find_nvidia_compiler() and (error := nvidia_error(source)) is not None:
        if not error or nvidia_error("#include <cuda_fp16.h>\n#include <cuda.h>") is not None:
            raise Complaint("device lacks", "a CUDA compiler that works")
        kernels = source[source.find('extern "C" __global__') :]
        raise Complaint("invalid source", f"CUDA: {error}\n{kernels}")


class Nvcc:
    name, is_hardware = find_nvidia_compiler() or "", False

    def __init__(self) -> None:
        if not self.name:
            raise OSError("there is no nvcc or NVRTC")

    def compile(self, source: str) -> Launch:
        check_cuda(source)
        return lambda _name, _args, _grid, _block: None
