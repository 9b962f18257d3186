"""Both sides of a comparison run in one process, whose VMs share a pool of memory."""

from __future__ import annotations

import ctypes

import tvm

from oracles.outcome import POISON

# Of glibc, which then fills what is freed with the byte that it is given.
_M_PERTURB = -6
_MALLOPT = getattr(ctypes.CDLL(None), "mallopt", lambda _option, _value: 0)


def scrub_pool() -> None:
    """Or else what a kernel leaves unwritten would hold the right values of its baseline."""
    _MALLOPT(_M_PERTURB, POISON)
    try:
        tvm.get_global_func("vm.builtin.memory_manager.clear")()
    finally:
        _MALLOPT(_M_PERTURB, 0)
