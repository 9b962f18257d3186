from dataclasses import replace

import numpy as np

from oracles.bench import judge
from oracles.config import Config, Step
from oracles.sandbox import watch
from oracles.sandbox.runner import Installation, Runner
from tests.support import PLUGINS, call, trial


def test_a_runaway_allocation_costs_one_program(monkeypatch):
    monkeypatch.setattr(watch, "MAX_MEMORY", 1 << 30)
    case = trial({"x0": np.ones(2, "float32")}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "greedy.py"))) as runner, runner.waiting(100):
        failure = judge(runner, replace(case, subject=Config(passes=(Step("Greedy"),)))).failure
        assert (failure.kind, failure.culprit) == ("crash", "Greedy")
        assert "runaway allocation" in failure.message
        assert judge(runner, case).executed


def test_the_place_of_a_crash_is_read_from_tvms_backtrace():
    output = """!!!!!!! Segfault encountered !!!!!!!
  File "./signal/../sysdeps/unix/sysv/linux/x86_64/libc_sigaction.c", line 0, in 0x00007f63de45b04f
  File "<unknown>", line 0, in tvm::runtime::memory::StorageObj::AllocTensor(long, tvm::ffi::Shape)
  File "Objects/call.c", line 343, in _PyObject_Call
"""
    assert watch.place_of_death(output) == "tvm::runtime::memory::StorageObj::AllocTensor"
