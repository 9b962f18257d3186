"""Source that makes a kernel's threads interleave, however few cores are free."""

from __future__ import annotations

# Left alone, a short task ends before the other thread has woken, or has been given a core.
_IN_TURNS = '''\
import ctypes
import os
import random
import signal
import threading
import time

# TVM's default is half the cores, which may be one.
os.environ.setdefault("TVM_NUM_THREADS", "2")


def run_in_turns(kernel, args):
    """Run for 3 ms, or until two results differ, with a switch of threads every 50 microseconds."""
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGALRM, libc.sched_yield)
    given = [(tensor, tensor.numpy()) for tensor in args if hasattr(tensor, "copyfrom")]
    # On a busy machine the turn goes to other programs as well, so the switching must not last.
    limit = threading.Timer(0.02, signal.setitimer, (signal.ITIMER_REAL, 0))
    limit.start()

    def run():
        for tensor, data in given:
            tensor.copyfrom(data)
        if limit.is_alive():
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 5e-5), 5e-5)
        try:
            kernel(*args)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        return [tensor.numpy().tobytes() for tensor, _ in given]

    end = time.monotonic() + 0.003
    results = [run()]
    while results[-1] == results[0] and time.monotonic() < end:
        results[2:] = [run()]
    # If only the first differs, later runs have found its values left in their temporaries.
    is_first_odd = len(results) == 2 and results[0] != results[1] == run()
    for (tensor, data), odd in zip(given, results[0 if is_first_odd else -1]):
        tensor.copyfrom(np.frombuffer(odd, data.dtype).reshape(data.shape))
    limit.cancel()
'''
PREAMBLE = _IN_TURNS.split("\n")
BUILD = ["guard.run = run_in_turns"]
