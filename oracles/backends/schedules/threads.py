"""Source that makes a kernel's threads interleave, however few cores are free."""

from __future__ import annotations

# Left alone, a short task ends before the other thread has woken, or has been given a core.
_IN_TURNS = '''\
import ctypes
import os
import signal
import threading

# TVM's default is half the cores, which may be one.
os.environ.setdefault("TVM_NUM_THREADS", "2")


def run_in_turns(kernel, args):
    """Have the thread give way every 50 microseconds, so that a race shows on one core too."""
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGALRM, libc.sched_yield)
    # On a busy machine it gives way to other programs as well, so this must not last.
    limit = threading.Timer(0.02, signal.setitimer, (signal.ITIMER_REAL, 0))
    limit.start()
    signal.setitimer(signal.ITIMER_REAL, 5e-5, 5e-5)
    try:
        kernel(*args)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        limit.cancel()
'''
PREAMBLE = _IN_TURNS.split("\n")
BUILD = ["guard.run = run_in_turns"]
