"""Gives TVM a device that it has no runtime for. Its pipeline, host code and VM stay as they are:
tensors live in host memory, and each kernel becomes a Python function that launches its source."""

import ctypes
import functools
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tvm

# Takes a kernel's name, its arguments (a buffer is an array of bytes), the grid and the block.
# The size of its dynamic shared memory, if it has any, is one more argument.
Launch = Callable[[str, list[Any], list[int], list[int]], None]

# PoCL names files after kernels, and aborts where that makes a file's name too long.
LONGEST_NAME = 100
# TVM may launch a kernel for each element, and here each launch copies its buffers and waits.
MANY_LAUNCHES, PATIENCE_SECONDS = 200, 10.0
TIR = getattr(tvm, "tirx", None) or tvm.tir

tensor_sizes: dict[int, int] = {}


class SoftwareDevice(Protocol):
    name: str
    is_hardware: bool

    def compile(self, source: str) -> Launch: ...


class Complaint(RuntimeError):
    """Who is at fault is in the text, since only the text survives the way out through TVM."""

    def __init__(self, what: str, message: str) -> None:
        super().__init__(f"[{what}] {message}")


def kernels_in(source: str) -> dict[str, str]:
    """Each kernel's own source, by name."""
    parts = re.split(r"^// Function: (\w+)\n", source, flags=re.M)
    kernels = dict.fromkeys(parts[1::2], "")
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        kernels[name] += text
    return kernels


def guard_for(nth_buffer: int, size: int) -> Any:
    """Each buffer has its own, or a copy that runs past two ends would leave both as they were."""
    return np.full(size, 91 + nth_buffer % 32, np.uint8)


def with_dirty_locals(source: str) -> str:
    """A thread's own arrays start with anything on a GPU. On a stack that is often a lucky zero."""
    declaration = (
        r"(?m)^(?!.*(?:__shared__|__local|return)) +(?:alignas\(\d+\))?[\w ]+ (\w+)\[\d+\];$"
    )
    filling = r" for (int byte_ = 0; byte_ < sizeof \1; byte_++) ((char*)\1)[byte_] = 91;"
    return re.sub(declaration, r"\g<0>" + filling, source)


def register(name: str, function: Any) -> None:
    ffi = sys.modules.get("tvm_ffi") or tvm._ffi
    (getattr(ffi, "register_global_func", None) or ffi.register_func)(name, function, override=True)


def has_real_device(kind: str) -> bool:
    return not tvm.get_global_func(f"stock.build.{kind}", True) and tvm.device(kind, 0).exist


def address_of(tensor: Any) -> int:
    """Every release has DLPack, whose record starts with the address."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = tensor.__dlpack__()
    record = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_size_t.from_address(record).value


def note_sizes(_function: Any, _name: str, before: bool, _result: Any, *args: Any) -> int:
    """An instrument for the VM. A kernel is given bare pointers, and malloc rounds sizes up."""
    tensor_sizes.clear()
    for tensor in (arg for arg in args if before and hasattr(arg, "copyfrom")):
        at = address_of(tensor)
        size = int(np.prod(tensor.shape)) * np.dtype(str(tensor.dtype)).itemsize
        tensor_sizes[at] = max(size, tensor_sizes.get(at, 0))
    return 0


def bytes_at(address: int) -> Any:
    measure = ctypes.CDLL(None)["malloc_size" if sys.platform == "darwin" else "malloc_usable_size"]
    measure.restype = ctypes.c_size_t
    size = tensor_sizes.get(address) or measure(ctypes.c_void_p(address))
    return np.asarray((ctypes.c_uint8 * size).from_address(address))


def on_the_device(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except Complaint:
        raise
    except Exception as error:
        raise Complaint("device failed", f"{type(error).__name__}: {error}") from error


def call_kernel(launch: Launch, kernel: Any, *given: Any) -> None:
    """The host code passes the kernel's arguments, and then the extent of each launch tag."""
    tags = next((tags for key, tags in kernel.attrs.items() if key.endswith("launch_params")), ())
    extents = dict(zip(map(str, tags), given[len(kernel.params) :], strict=False))
    grid, block = (
        [max(1, extents.get(f"{level}.{axis}", 1)) for axis in "xyz"]
        for level in ("blockIdx", "threadIdx")
    )
    buffers = functools.cache(bytes_at)
    args = [
        buffers(arg.value)
        if isinstance(arg, ctypes.c_void_p)
        else np.array(arg, str(getattr(param, "ty", param).dtype))[()]
        for param, arg in zip(kernel.params, given, strict=False)
    ]
    args += [np.int64(size) for tag, size in extents.items() if tag.endswith("dyn_shared_memory")]
    launch(str(kernel.attrs["global_symbol"]), args, grid, block)


def compiled(device: SoftwareDevice, source: str, renamed: list[str]) -> Launch:
    short = {name: f"renamed{at}_kernel" for at, name in enumerate(renamed)}
    launch = device.compile(re.sub(r"\w+", lambda word: short.get(word[0], word[0]), source))
    return lambda name, args, grid, block: launch(short.get(name, name), args, grid, block)


def paced(launch: Launch) -> Launch:
    """Gives up before our own slowness could pass for a hang."""
    counts, spent = Counter[str](), 0.0

    def timed(name: str, *rest: Any) -> None:
        nonlocal spent
        counts[name] += 1
        if counts[name] > MANY_LAUNCHES and spent > PATIENCE_SECONDS:
            raise Complaint("device lacks", "the speed for so many launches")
        began = time.monotonic()
        launch(name, *rest)
        spent += time.monotonic() - began

    return timed


def started(make: Callable[[], SoftwareDevice]) -> SoftwareDevice:
    try:
        return make()
    except Exception as error:
        raise Complaint("no device", f"{make.__name__} does not start: {error}") from error


def die_on_the_host(name: str) -> None:
    raise Complaint("host access", name)


def accesses_from_host(function: Any) -> bool:
    if TIR.analysis.verify_memory(function):
        return False
    # A loop with no steps accesses nothing.
    pruned = TIR.transform.RemoveNoOp()(tvm.IRModule({"main": function}))["main"]
    return not TIR.analysis.verify_memory(pruned)


def trap_host_accesses() -> None:
    """A block that no thread runs dies on a real device, and here it would be right. TVM's
    VerifyMemory sees none in flattened buffers since 0.26, so it is asked before that pass."""
    flatten = TIR.transform.FlattenBuffer

    def trapped(function: Any, *_: Any) -> Any:
        if not accesses_from_host(function):
            return function
        name = str(function.attrs.get("global_symbol", "a private function"))
        trap = TIR.Evaluate(TIR.call_packed("die_on_the_host", name))
        return function.with_body(TIR.stmt_seq(trap, function.body))

    trap = TIR.transform.prim_func_pass(trapped, opt_level=0, name="TrapHostAccesses")
    TIR.transform.FlattenBuffer = lambda: tvm.transform.Sequential([trap, flatten()])
    register("die_on_the_host", die_on_the_host)


def emulate(kind: str, device: SoftwareDevice, longest_name: int = LONGEST_NAME) -> None:
    """From now on, code for this kind of target runs on `device`."""
    if not tvm.get_global_func("die_on_the_host", True):
        trap_host_accesses()
    if not (generate := tvm.get_global_func(f"stock.build.{kind}", True)):
        register(f"stock.build.{kind}", generate := tvm.get_global_func(f"target.build.{kind}"))

    def build(kernels: Any, target: Any) -> Any:
        os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"  # source only, whatever drivers there are
        try:
            module = generate(kernels, target)
        finally:
            del os.environ["TVM_COMPILE_FORCE_FALLBACK"]
        is_old = not hasattr(module, "inspect_source")
        source = module.get_source() if is_old else module.inspect_source()
        named = {str(one.attrs["global_symbol"]): one for one in kernels.functions.values()}
        launch = on_the_device(
            compiled, device, source, [x for x in named if len(x) > longest_name]
        )
        # CUDA's launches are quick, so there host code that never ends is still a hang.
        launch = launch if kind == "cuda" else paced(launch)
        # Host code that finds no kernel in its imports looks among the global functions.
        for name, kernel in named.items():
            register(name, functools.partial(on_the_device, call_kernel, launch, kernel))
        empty = tvm.get_global_func("runtime.CSourceModuleCreate", True)
        return empty("// No code.", "c", [], []) if is_old else None

    register(f"target.build.{kind}", build)
    register(f"device_api.{kind}", tvm.get_global_func("device_api.cpu"))
