"""Source that runs each kernel on poisoned outputs, with guard bytes behind every buffer."""

from __future__ import annotations

from textwrap import indent

from oracles.backends.common import versions
from oracles.outcome import POISON, RUN_CHANGED

_FILL = f"""\
if name == "vm.builtin.alloc_tensor" and not before and min((0, *result.shape)) == 0:
    result.copyfrom(np.full(tuple(result.shape), {POISON}).astype(str(result.dtype)))"""
# The VM calls an instrument before and after each call that it makes.
_GUARD = f'''
import ctypes
import random


class StackNoise(ctypes.Structure):
    """Passed by value, it covers the stack where the next kernel keeps its temporaries."""

    _fields_ = [("bytes", ctypes.c_char * 16384)]


def guard(vm, mod):
    """Poison new tensors, and run each kernel on copies that have guard bytes behind them."""
    graphs = {{var.name_hint for var, f in mod.functions.items() if isinstance(f, relax.Function)}}
    overruns, noise, libc = [], random.Random(0), ctypes.CDLL(None)

    def instrument(function, name, before, result, *args):
{indent(_FILL, " " * 8)}
        if not before or "." in name or name in graphs:
            return relax.VMInstrumentReturnKind.NO_OP
        copies, buffers = list(args), []
        for at, tensor in enumerate(args):
            if hasattr(tensor, "copyfrom"):
                data = tensor.numpy()
                # A result, still poison, has another byte: a stray read may be copied there.
                byte = {POISON} + bool((data == np.array({POISON}).astype(data.dtype)).all())
                padded = np.frombuffer(data.tobytes() + bytes([byte]) * 4096, "uint8")
                buffer = {versions.TENSOR}(padded, tensor.device)
                copies[at] = buffer._create_view(data.shape, data.dtype.name)
                buffers.append((at, data, buffer, byte))
        libc.getpid(StackNoise.from_buffer_copy(noise.randbytes(ctypes.sizeof(StackNoise))))
        guard.run(function, copies)
        for at, data, buffer, byte in buffers:
            if (buffer.numpy()[data.nbytes :] != byte).any():
                overruns.append(f"{RUN_CHANGED} memory behind argument {{at}} of a kernel")
            if (written := copies[at].numpy()).tobytes() != data.tobytes():
                args[at].copyfrom(written)
        return relax.VMInstrumentReturnKind.SKIP_RUN

    vm.set_instrument(instrument)
    return overruns


guard.run = lambda kernel, args: kernel(*args)
'''
PREAMBLE = [_GUARD.rstrip()]
BUILD = ["overruns = guard(vm, mod)"]
CHECK = ["assert not overruns, overruns[0]"]

# For a module whose calls are not all kernels, as an importer's.
POISONING = f'''\
def poison(function, name, before, result, *args):
    """Fill each new tensor, so that an element that no kernel writes is not right by chance."""
{indent(_FILL, " " * 4)}
    return relax.VMInstrumentReturnKind.NO_OP'''
START_POISONING = "vm.set_instrument(poison)"
