"""A software device must not survive what a real one would show."""

import subprocess
import sys

import numpy as np
import pytest

from fuzzer.triage.second_opinion import devices_own_fault
from oracles.backends.devices.host import with_dirty_locals
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.checks.test_targets import config_in_software
from tests.support import PLUGINS, ROOT, call, trial


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "lucky_on_software.py"))) as runner:
        yield runner


@pytest.mark.parametrize(
    ("target", "device", "operator", "shape", "sign"),
    [
        ("cuda", "c++", "nn.softmax", (3, 300), "elements differ"),
        ("cuda", "c++", "nn.softmax", (1, 300), "elements differ"),
        ("cuda", "c++", "nn.log_softmax", (3, 300), "shared memory"),
        ("cuda", "c++", "nn.relu", (1027,), "past a buffer's end"),
        ("cuda", "c++", "negative", (1025,), "past a buffer's end"),
        ("cuda", "c++", "exp", (1027,), "launch bounds"),
        ("cuda", "c++", "sum", (4, 50), "differ"),
        ("opencl", "pyopencl", "sum", (4, 50), "differ"),
        ("opencl", "pyopencl", "floor", (9,), "other arguments"),
        ("neon", "", "abs", (9,), "no function 'fabs_f32'"),
    ],
)
def test_a_fault_of_device_code_is_tvms(faulty, target, device, operator, shape, sign):
    config = config_in_software(faulty, target, device)
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    attrs = {"nn.softmax": {"axis": 1}, "sum": {"axis": (1,)}, "nn.log_softmax": {"axis": 1}}.get(
        operator, {}
    )
    case = trial({"x0": x}, call("v0", operator, "x0", **attrs), subject=config)
    failure = judge(faulty, case).failure
    assert failure.is_finding and sign in failure.message
    assert devices_own_fault(faulty, case, failure) is None


LONG_COPY = """
import numpy as np, tvm
from oracles.backends.devices import qemu
from oracles.catalogue.target_kinds import CPUS
from tvm.script import tirx as T

qemu.emulate_processor("aarch64")
text = '''
@T.prim_func
def main(A: T.Buffer((9,), "float32"), B: T.Buffer((9,), "float32")):
    for i in range(16):
        B[i] = A[i]
'''
built = tvm.tirx.build(tvm.script.from_source(text, {"T": T}), tvm.target.Target(CPUS["neon"]))
built["main"](*(tvm.runtime.tensor(np.ones(9, "float32")) for _ in "AB"))
"""


def test_a_copy_past_both_ends_is_an_overrun_under_qemu(runner):
    config_in_software(runner, "neon", "")
    done = subprocess.run([sys.executable, "-c", LONG_COPY], cwd=ROOT, capture_output=True)
    assert b"[overrun]" in done.stderr


@pytest.mark.parametrize(
    ("line", "dirtied"),
    [
        ("alignas(64) float sum[1];", True),
        ("float sum[1];", True),
        ("__shared__ alignas(64) float sum[8];", False),
        ("__local float sum[8];", False),
    ],
)
def test_only_a_threads_own_arrays_are_filled(line, dirtied):
    assert (with_dirty_locals(f"  {line}") != f"  {line}") == dirtied
