"""Runs code for another processor under qemu-user. TVM's pipeline and VM stay as they are: each
kernel is linked to a small driver, and a stand-in of the same name passes it a copy of memory."""

import ctypes
import functools
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from oracles.backends.devices.host import Complaint, address_of, guard_for, register

# By architecture: a processor that has every extension which the targets ask for.
PROCESSORS = {"aarch64": "max", "riscv64": "rv64,v=true,vlen=128,vext_spec=v1.0"}
# Where the driver maps the arguments, so that they can hold pointers.
BASE = 1 << 32
GUARD_BYTES = 256
DRIVER = r"""
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
typedef int Kernel(void*, void*, int, void*);
extern Kernel NAMES;
static Kernel* kernels[] = {NAMES};
static void* take(int type, int id, size_t size, int code, int bits) {
  return aligned_alloc(64, size / 64 * 64 + 64);
}
static int give_back(int type, int id, void* memory) { free(memory); return 0; }
static int launch(int (*task)(int, void*, void*), void* data, int count) {
  struct { void* barrier; int tasks; } team = {0, 1};
  return task(0, &team, data);
}
void TVMFFIErrorSetRaisedFromCStrParts(const char* kind, const char** parts, int count) {
  for (int i = 0; i < count; i++) fputs(parts[i], stdout);
}
void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* text) { fputs(text, stdout); }
void *__TVMBackendAllocWorkspace = take, *__TVMBackendFreeWorkspace = give_back;
void *__TVMBackendParallelLaunch = launch;
int main(int argc, char** argv) {
  int file = open(argv[1], O_RDWR);
  long result[2] = {0};
  void* args = mmap((void*)BASE, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED, file, 0);
  return args == MAP_FAILED ? 4 : kernels[atoi(argv[2])](0, args, atoi(argv[3]), result) ? 3 : 0;
}
"""
STAND_IN = """define i32 @"{name}"(ptr %self, ptr %args, i32 %count, ptr %result) {{
  %status = call i32 @TVMFFIFunctionCall(
    ptr inttoptr (i64 {handle} to ptr), ptr %args, i32 %count, ptr %result)
  ret i32 %status
}}
"""
# The Python functions behind the stand-ins, which hold only their addresses.
stand_ins: list[Any] = []


def lacking_tools(architecture: str) -> list[str]:
    tools = (f"qemu-{architecture}", f"{architecture}-linux-gnu-gcc")
    return [tool for tool in tools if not shutil.which(tool)]


def memory_of(args: Any) -> tuple[bytearray, dict[tuple[int, int], int]]:
    """The arguments as TVM's ABI lays them out, and where each block of data lies among them."""
    memory, places = bytearray(16 * len(args) + 16), {}

    def put(data: bytes) -> int:
        memory.extend(bytes(-len(memory) % 64) + data)
        return len(memory) - len(data)

    for at, arg in enumerate(args):
        if isinstance(arg, (int, float)):
            kind = ("iiq", 2) if isinstance(arg, bool) else ("iiq", 1)
            form, index = ("iid", 3) if isinstance(arg, float) else kind
            struct.pack_into(form, memory, 16 * at, index, 0, arg)
            continue
        type_, rank = tvm.DataType(arg.dtype), len(arg.shape)
        span = 1 + sum((size - 1) * step for size, step in zip(arg.shape, arg.strides, strict=True))
        block = address_of(arg), span * all(arg.shape) * type_.itemsize
        if block not in places:
            places[block] = put(ctypes.string_at(*block) + bytes(guard_for(at, GUARD_BYTES)))
        shape = BASE + put(np.array([*arg.shape, *arg.strides], "int64").tobytes())
        head = BASE + places[block], 1, 0, rank, type_.type_code, type_.bits, type_.lanes
        tensor = put(struct.pack("QiiiBBHQQQ", *head, shape, shape + 8 * rank, 0))
        struct.pack_into("iiQ", memory, 16 * at, 7, 0, BASE + tensor)
    return memory, places


def call_emulated(architecture: str, folder: Any, index: int, *args: Any) -> None:
    memory, places = memory_of(args)
    (file := Path(folder.name, "memory")).write_bytes(memory)
    command = [f"qemu-{architecture}", "-cpu", PROCESSORS[architecture], f"{folder.name}/driver"]
    run = subprocess.run([*command, str(file), str(index), str(len(args))], capture_output=True)
    if run.returncode == 3:
        raise RuntimeError(run.stdout.decode(errors="replace"))
    # An assertion of qemu's own begins with its name, or with GLib's word.
    if run.returncode < 0 and re.search(rb"(?m)^(qemu-\w+|ERROR):", run.stderr):
        raise Complaint("device lacks", f"a qemu-{architecture} that survives this kernel")
    if run.returncode < 0:
        raise Complaint("kernel died", f"of signal {-run.returncode}, on {architecture}")
    if run.returncode:
        raise Complaint("device failed", run.stderr.decode(errors="replace"))
    after = file.read_bytes()
    for (address, size), start in places.items():
        guard = slice(start + size, start + size + GUARD_BYTES)
        if after[guard] != memory[guard]:
            raise Complaint("overrun", "a kernel wrote past the end of a tensor")
        if (data := after[start : start + size]) != memory[start : start + size]:
            ctypes.memmove(address, data, size)


def linked(architecture: str, module: Any, names: list[str]) -> Any:
    """A folder with the driver, which lasts as long as this object."""
    folder = tempfile.TemporaryDirectory(prefix="tvm-qemu-")
    module.write_to_file(f"{folder.name}/kernels.o")
    command = [f"{architecture}-linux-gnu-gcc", "-static", "-w", f"-DBASE={BASE}L", "-odriver"]
    run = subprocess.run(
        [*command, f"-DNAMES={','.join(names)}", "kernels.o", "-xc", "-", "-lm"],
        input=DRIVER,
        cwd=folder.name,
        capture_output=True,
        text=True,
    )
    if missing := re.search(r"undefined reference to `(\w+)", run.stderr):
        # TVM's runtime is absent here, and so may be a function that LLVM chose to call.
        is_named = re.search(rf"^declare .*@{missing[1]}\(", module.inspect_source("ll"), re.M)
        if is_named and not missing[1].startswith(("TVM", "__")):
            raise Complaint("invalid source", f"LLVM IR: no function '{missing[1]}'")
        raise Complaint("device lacks", f"the function {missing[1]}")
    if run.returncode:
        raise Complaint("device failed", run.stderr)
    return folder


def emulate_processor(architecture: str) -> None:
    """From now on, LLVM's code for this architecture runs under qemu."""
    import tvm_ffi

    if lacking := lacking_tools(architecture):
        raise Complaint("no device", f"{lacking[0]} is not installed")
    if tvm.get_global_func(f"stock.build.{architecture}", True):
        return
    register(f"stock.build.{architecture}", generate := tvm.get_global_func("target.build.llvm"))
    empty = generate(tvm.IRModule(), tvm.target.Target("llvm")).inspect_source("ll")
    head = "".join(re.findall(r"^target .*\n", empty, flags=re.M))
    head += "declare i32 @TVMFFIFunctionCall(ptr, ptr, i32, ptr)\n"

    def build(kernels: Any, target: Any) -> Any:
        module = generate(kernels, target)
        if not str(target.attrs.get("mtriple", "")).startswith(architecture):
            return module
        source = module.inspect_source("ll")
        if "TVMFFIFunctionCall" in source.partition("\ndefine ")[2]:
            raise Complaint("device lacks", "TVM's runtime, which this kernel calls")
        if not (names := re.findall(r"^define .*@(__tvm_ffi_\w+)\(", source, flags=re.M)):
            return generate(kernels, tvm.target.Target("llvm"))
        folder, text = linked(architecture, module, names), ""
        # Earlier builds have run by now, and each holds a folder.
        del stand_ins[:-256]
        for index, name in enumerate(names):
            kernel = functools.partial(call_emulated, architecture, folder, index)
            stand_ins.append(function := tvm_ffi.convert(kernel))
            text += STAND_IN.format(name=name, handle=function.__chandle__())
        (file := Path(folder.name, "stand_ins.ll")).write_text(head + text)
        return tvm.runtime.load_module(str(file))

    register("target.build.llvm", build)
