"""The native stack at a C++ throw. TVM's own traceback has one frame if its library is stripped."""

from __future__ import annotations

import ctypes
import mmap
import threading
from collections.abc import Callable
from functools import partial

from oracles.backends.tracing import native

# Every `throw` calls it first, and unlike the throw it returns, so Python may stand in between.
_ALLOCATE = "__cxa_allocate_exception"
_Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
_PROCESS = ctypes.CDLL(None)
_MOST_FRAMES = 2048
# A function that catches an error and throws it again does so within this many calls.
_RETHROWN_WITHIN = 3


class Throws(threading.local):
    # Where this thread's latest error was first thrown, the innermost first.
    stack: tuple[int, ...] = ()

    def _allocate(self, usual: Callable[[int], int], size: int) -> int:
        frames = (ctypes.c_void_p * _MOST_FRAMES)()
        count = _PROCESS.backtrace(frames, _MOST_FRAMES)
        stack = tuple(at for at in frames[:count] if at and native.is_code(at))
        outer = stack[_RETHROWN_WITHIN:]
        if not (outer and len(stack) < len(self.stack) and self.stack[-len(outer) :] == outer):
            self.stack = stack
        return usual(size)

    def watch(self) -> None:
        self._hooks = []
        for library, slot in native.slots_of(_ALLOCATE.encode()):
            usual = _Allocate((_ALLOCATE, ctypes.CDLL(library)))
            self._hooks.append(hook := _Allocate(partial(self._allocate, usual)))
            page = ctypes.c_void_p(slot - slot % mmap.PAGESIZE)
            if not _PROCESS.mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE):
                ctypes.memmove(slot, ctypes.addressof(hook), ctypes.sizeof(hook))
