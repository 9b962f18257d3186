"""OpenCL on Oclgrind, an interpreter that reports races and accesses outside a buffer."""

import ctypes
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from oracles.backends.devices.host import Complaint, Launch, kernels_in


def find_oclgrind() -> Path | None:
    prefix = Path(os.path.realpath(program := shutil.which("oclgrind") or "")).parent.parent
    return next(prefix.glob("lib*/**/liboclgrind-rt.*"), None) if program else None


class Oclgrind:
    """Its library is called directly, so that it can share a process with another OpenCL."""

    name, is_hardware = "Oclgrind", False
    # It interprets about a million instructions a second.
    MOST_THREADS = 1 << 15

    def __init__(self) -> None:
        if not find_oclgrind():
            raise OSError("oclgrind is not installed")
        self.log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        os.environ.update(OCLGRIND_DATA_RACES="1", OCLGRIND_NUM_THREADS="1")
        # It stops reporting for good after this many errors.
        os.environ.update(OCLGRIND_LOG=self.log.name, OCLGRIND_MAX_ERRORS=str(2**31 - 1))
        os.environ.update(OCLGRIND_LOCAL_MEM_SIZE=str(1 << 20))
        self.library = ctypes.CDLL(str(find_oclgrind()), getattr(os, "RTLD_DEEPBIND", 0))
        platform, self.device = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("GetPlatformIDs", 1, ctypes.byref(platform), 0)
        self.call("GetDeviceIDs", platform, 0xFFFFFFFF, 1, ctypes.byref(self.device), 0)
        self.context = self.create("Context", 0, 1, ctypes.byref(self.device), 0, 0)
        self.queue = self.create("CommandQueue", self.context, self.device, 0)

    def call(self, name: str, *args: Any, result: Any = ctypes.c_int) -> Any:
        function = self.library[f"cl{name}"]
        function.restype = result
        answer = function(*(ctypes.c_size_t(a) if isinstance(a, int) else a for a in args))
        if bool(answer) == (result is ctypes.c_int):
            raise OSError(f"cl{name} failed ({answer})")
        return answer

    def create(self, name: str, *args: Any) -> Any:
        return ctypes.c_void_p(self.call(f"Create{name}", *args, 0, result=ctypes.c_void_p))

    def compile(self, source: str) -> Launch:
        if "cl_khr_fp16" in source:  # it accepts that, and computes NaN
            raise Complaint("device lacks", "cl_khr_fp16")
        kernels = {name: self.build(name, text) for name, text in kernels_in(source).items()}
        return lambda name, args, grid, block: self.launch(kernels[name], args, grid, block)

    def build(self, name: str, text: str) -> Any:
        texts = (ctypes.c_char_p * 1)(text.encode())
        program = self.create("ProgramWithSource", self.context, 1, texts, 0)
        try:
            # Optimised code reads ahead, which would show races that the source does not have.
            self.call("BuildProgram", program, 0, 0, b"-cl-opt-disable", 0, 0)
        except OSError:
            log = ctypes.create_string_buffer(1 << 20)
            self.call("GetProgramBuildInfo", program, self.device, 0x1183, len(log), log, 0)
            if found := re.search(r"error: (.*)", log.value.decode()):
                raise Complaint("invalid source", f"OpenCL C: {found[1]}\n{text}") from None
            raise
        return self.create("Kernel", program, name.encode())

    def launch(self, kernel: Any, args: list[Any], grid: list[int], block: list[int]) -> None:
        if np.prod(grid) * np.prod(block) > self.MOST_THREADS or np.prod(block) > 1024:
            raise Complaint("device lacks", "the speed for so many threads")
        arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
        copied = 1 << 5  # CL_MEM_COPY_HOST_PTR
        buffers = {
            key: self.create("Buffer", self.context, copied, a.size, a.ctypes.data)
            for key, a in arrays.items()
        }
        for index, arg in enumerate(args):
            value = bytes(buffers[id(arg)]) if id(arg) in buffers else arg.tobytes()
            self.call("SetKernelArg", kernel, index, len(value), value)
        sizes = ((ctypes.c_size_t * 3)(*s) for s in (np.multiply(grid, block).tolist(), block))
        self.call("EnqueueNDRangeKernel", self.queue, kernel, 3, 0, *sizes, 0, 0, 0)
        self.call("Finish", self.queue)
        for key, a in arrays.items():
            where = (0, a.size, a.ctypes.data)
            self.call("EnqueueReadBuffer", self.queue, buffers[key], 1, *where, 0, 0, 0)
            self.call("ReleaseMemObject", buffers[key])
        report = self.log.read(2000).strip()
        self.log.seek(0, os.SEEK_END)
        for what, words in (
            ("data race", "data race|divergence"),
            ("overrun", "Invalid (read|write|memory load|memory store)|exceeds static array"),
            ("device lacks", "."),
        ):
            # Each message starts at the margin, and its details are indented.
            if found := re.search(rf"^(?!\s).*({words})(?s:.*)", report, re.M):
                raise Complaint(what, re.sub(r" address 0x\w+", "", found[0]))
