"""WebGPU through wgpu: on a GPU if there is one, and otherwise on the CPU (lavapipe)."""

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from oracles.backends.devices.host import Complaint, Launch, kernels_in

# What TVM's web runtime asks of a device (web/src/webgpu.ts). It leaves the size of a workgroup
# along each axis at WebGPU's default. Unasked, wgpu would give all that the adapter has.
LIMITS = {
    "max-storage-buffers-per-shader-stage": 10,
    "max-buffer-size": 1 << 30,
    "max-storage-buffer-binding-size": 1 << 30,
    "max-compute-workgroup-storage-size": 32 << 10,
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
}


def _operand(text: Iterable[str], opening: str, closing: str) -> str:
    """Up to the bracket that closes what was open at its start."""
    depth, taken = 0, ""
    for letter in text:
        if (depth := depth + (letter == opening) - (letter == closing)) < 0:
            break
        taken += letter
    return taken


def without_remainders(source: str) -> str:
    """wgpu leaves `%` to Vulkan, where a negative operand is undefined, and NVIDIA makes use of
    that. A browser divides, as this does. TVM puts each operation in brackets of its own."""
    while " % " in source:
        before, _, after = source.partition(" % ")
        a, b = _operand(reversed(before), ")", "(")[::-1], _operand(after, "(", ")")
        source = f"{before} - {b} * ({a} / {b}){after.removeprefix(b)}"
    return source


class Wgpu:
    def __init__(self) -> None:
        os.environ.update(MESA_SHADER_CACHE_DISABLE="true", LP_NUM_THREADS="1")
        import wgpu

        self.wgpu: Any = wgpu
        adapter = self.wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        self.name = f"wgpu {wgpu.__version__}, {adapter.info['device']}"
        self.is_hardware = "GPU" in adapter.info["adapter_type"]
        features = list({"shader-f16"} & set(adapter.features))
        limits = {name: min(most, adapter.limits[name]) for name, most in LIMITS.items()}
        self.device = adapter.request_device_sync(
            required_features=features, required_limits=limits
        )

    def compile(self, source: str) -> Launch:
        # TVM keeps booleans in arrays of i8, which WGSL does not have.
        if found := re.search(r"\b([iu](8|16|64)|f64|enable subgroups)\b", source):
            raise Complaint("device lacks", found[1])
        if "enable f16" in source and "shader-f16" not in self.device.features:
            raise Complaint("device lacks", "f16")
        source = without_remainders(source) if self.is_hardware else source
        kernels = {name: self.build(name, text) for name, text in kernels_in(source).items()}
        return lambda name, args, grid, _block: self.launch(*kernels[name], args, grid)

    def build(self, name: str, text: str) -> tuple[Any, Any, list[str]]:
        try:
            shader = self.device.create_shader_module(code=text)
        except self.wgpu.GPUError as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            causes = [line[2:] for line in lines if line.startswith("= ")]
            first = next((line.split("error: ")[-1] for line in lines if "error: " in line), "")
            why = causes[-1] if causes and "validation" in str(error) else first or lines[-1]
            raise Complaint("invalid source", f"WGSL: {why}\n{error}") from None
        names = {"read": "read-only-storage", "read_write": "storage"}
        types = [names[mode] for mode in re.findall(r"var<storage, (\w+)>", text)] + ["uniform"]
        entries = [
            {"binding": at, "visibility": self.wgpu.ShaderStage.COMPUTE, "buffer": {"type": type_}}
            for at, type_ in enumerate(types)
        ]
        try:
            layout = self.device.create_bind_group_layout(entries=entries)
            pipeline = self.device.create_compute_pipeline(
                layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": shader, "entry_point": name},
            )
        except self.wgpu.GPUError as error:
            if re.search("limit|Too many|must be less", str(error)):
                room = "room for so many buffers or threads, at the limits of TVM's runtime"
                raise Complaint("device lacks", room) from None
            raise
        return pipeline, layout, types

    def launch(
        self, pipeline: Any, layout: Any, types: list[str], args: list[Any], grid: list[int]
    ) -> None:
        device, usage = self.device, self.wgpu.BufferUsage
        if max(grid) > device.limits["max-compute-workgroups-per-dimension"]:
            raise Complaint("device lacks", "room for so many blocks")
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        # The scalars, narrowed to 32 bits, and then the grid's width share one uniform buffer.
        scalars = [arg for arg in [*args, np.uint32(grid[0])] if isinstance(arg, np.generic)]
        packed = b"".join(x.astype(f"{x.dtype.kind}4").tobytes() for x in scalars)
        buffers = [
            device.create_buffer_with_data(
                data=data + bytes(-len(data) % 16),
                usage=usage.STORAGE | usage.UNIFORM | usage.COPY_SRC,
            )
            for data in [*(array.tobytes() for array in arrays), packed]
        ]
        entries = [{"binding": at, "resource": {"buffer": b}} for at, b in enumerate(buffers)]
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
        work.dispatch_workgroups(*grid)
        work.end()
        device.queue.submit([encoder.finish()])
        for array, buffer, type_ in zip(arrays, buffers, types, strict=False):
            if type_ == "storage":
                array[:] = np.frombuffer(device.queue.read_buffer(buffer), np.uint8, array.size)
