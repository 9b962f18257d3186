"""OpenCL through pyopencl: on a GPU if there is one, and otherwise on the CPU (PoCL)."""

import os
import re
import tempfile
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from oracles.backends.devices.host import Complaint, Launch, kernels_in, with_dirty_locals


class PyOpenCL:
    # In PoCL's words, or NVIDIA's.
    REJECTED = re.compile(r"(?:error: \S+:\d+:\d+(?: <Spelling=[^>]*>)?: |:\d+:\d+: error: )(.*)")
    UNLINKED = re.compile(r"(?:Cannot find symbol |Unresolved extern function ')(\w+)")

    def __init__(self) -> None:
        # No kernel comes twice, so caches would only fill the disk.
        os.environ.update(PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0", POCL_MAX_PTHREAD_COUNT="1")
        os.environ["POCL_CACHE_DIR"] = tempfile.gettempdir()
        import pyopencl

        self.cl: Any = pyopencl
        warnings.simplefilter("ignore", pyopencl.CompilerWarning)
        found = [one for platform in pyopencl.get_platforms() for one in platform.get_devices()]
        for device in sorted(found, key=lambda one: not one.type & pyopencl.device_type.GPU):
            # An old PoCL lists a CPU that its compiler does not know, and can build nothing.
            with suppress(pyopencl.Error):
                return self.open(device)
        raise OSError("no device compiles an empty kernel; install the system's pocl-opencl-icd")

    def open(self, device: Any) -> None:
        self.device, self.is_hardware = device, bool(device.type & self.cl.device_type.GPU)
        self.name = f"{device.platform.name} {device.driver_version}, {device.name}"
        self.context = self.cl.Context([device])
        self.queue = self.cl.CommandQueue(self.context)
        self.build("__kernel void empty() {}")

    def compile(self, source: str) -> Launch:
        for extension in ("cl_khr_fp16", "cl_khr_fp64"):
            if extension in source and extension not in self.device.extensions:
                raise Complaint("device lacks", extension)
        texts = kernels_in(source)
        try:
            programs = dict.fromkeys(texts, self.build(source))
        except Complaint:
            # Slower, but it is what TVM's runtime does, and TVM repeats helpers for each kernel.
            programs = {name: self.build(text) for name, text in texts.items()}
        kernels = {name: self.cl.Kernel(program, name) for name, program in programs.items()}
        return lambda name, args, grid, block: self.launch(kernels[name], args, grid, block)

    def build(self, text: str) -> Any:
        try:
            # PoCL's optimiser takes longer than any kernel, and is not what is being tested.
            options = [] if self.is_hardware else ["-cl-opt-disable"]
            built = text if self.is_hardware else with_dirty_locals(text)
            return self.cl.Program(self.context, built).build(options)
        except self.cl.RuntimeError as error:
            if found := self.REJECTED.search(str(error)):
                raise Complaint("invalid source", f"OpenCL C: {found[1]}\n{text}") from None
            if found := self.UNLINKED.search(str(error)):
                raise Complaint("invalid source", f"OpenCL C: no function '{found[1]}'") from None
            raise

    def launch(self, kernel: Any, args: list[Any], grid: list[int], block: list[int]) -> None:
        cl, info = self.cl, self.cl.kernel_work_group_info
        if len(args) != kernel.num_args:
            raise Complaint(
                "invalid launch", "the host gives a kernel other arguments than it takes"
            )
        if np.prod(block) > kernel.get_work_group_info(info.WORK_GROUP_SIZE, self.device):
            raise Complaint("device lacks", "room for so many threads in a block")
        if (
            kernel.get_work_group_info(info.LOCAL_MEM_SIZE, self.device)
            > self.device.local_mem_size
        ):
            raise Complaint("device lacks", "so much local memory")
        arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = {key: cl.Buffer(self.context, flags, hostbuf=a) for key, a in arrays.items()}
        kernel.set_args(*(buffers.get(id(arg), arg) for arg in args))
        cl.enqueue_nd_range_kernel(self.queue, kernel, np.multiply(grid, block).tolist(), block)
        try:
            for key, array in arrays.items():
                cl.enqueue_copy(self.queue, array, buffers[key])
        except cl.RuntimeError as error:
            # So NVIDIA's driver reports a stray access, by a kernel that it had room to launch.
            if error.code == cl.status_code.OUT_OF_RESOURCES:
                raise Complaint("kernel died", "of a fault on the GPU") from None
            raise
