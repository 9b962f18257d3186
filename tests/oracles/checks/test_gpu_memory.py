"""Accesses that kill a kernel on a GPU are seen on a software device too, and blamed rightly."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tvm.script

from fuzzer.triage.locating.driver import located
from fuzzer.triage.titles import title
from oracles.backends.devices import host
from oracles.backends.devices.faults import device_failure
from oracles.backends.devices.opencl import PyOpenCL
from oracles.catalogue.target_kinds import NATIVE, Device
from oracles.checks import targets
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import HOST_ACCESS, Failure
from tests.oracles.checks.test_targets import EXECUTING, config_in_software, config_on
from tests.samples import are_related, finding_of, stored
from tests.support import call, trial


def pooled(config):
    """No rule of dlight binds its blocks. On an H100 it dies of SIGSEGV."""
    pool = call("v0", "nn.adaptive_avg_pool3d", "x0", output_size=(1, 1, 2))
    return trial({"x0": np.ones((1,) * 5, "float32")}, pool, subject=replace(config, level=4))


@pytest.mark.parametrize(("target", "device"), [x for x in EXECUTING if x[0] != "webgpu"])
def test_a_block_that_no_thread_runs_is_a_crash(runner, target, device):
    failure = judge(runner, pooled(config_on(runner, target, device))).failure
    assert (failure.kind, failure.stage) == ("crash", "run")
    assert failure.message == f"The function adaptive_avg_pool3d {HOST_ACCESS}"


def test_its_report_says_so_and_suspects_dlight(runner, tmp_path):
    finding = located(runner, finding_of(runner, pooled(config_on(runner, "cuda", "c++"))))
    assert HOST_ACCESS in title(finding) and not finding.script_fault
    assert finding.diagnosis.suspects[0].file.endswith("/dlight/gpu/fallback.py")
    (folder,) = stored(tmp_path, finding)
    done = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert "[host access] adaptive_avg_pool3d" in done.stderr


def test_a_schedule_of_ours_that_binds_no_thread_is_no_finding(runner):
    def summed(*steps):
        config = replace(config_on(runner, "cuda", ""), gpu_rules="fallback", schedule=steps)
        rows = {"x0": np.ones((4, 4), "float32")}
        return judge(runner, trial(rows, call("v0", "sum", "x0", axis=(1,)), subject=config))

    rows = (("block", "red"), ("loop", "ax0"))
    bind = Step("bind", (*rows, ("thread", "threadIdx.x")))
    assert summed(bind).is_right
    # Twice over, it makes two blocks of one name, which no step can name.
    factor = Step("rfactor", (("block", "red"), ("loop", "k1"), ("axis", 0)))
    for steps in [(Step("unroll", rows),), (factor, factor, bind)]:
        unbound = summed(*steps).failure
        assert (unbound.kind, "no thread" in unbound.message) == ("refusal", True)


def test_unbound_kernels_of_two_operators_are_related(runner):
    config = config_on(runner, "cuda", "c++")
    pool = call("v0", "nn.adaptive_avg_pool1d", "x0", output_size=(2,))
    other = trial({"x0": np.ones((1, 1, 1), "float32")}, pool, subject=replace(config, level=0))
    assert are_related(finding_of(runner, pooled(config)), finding_of(runner, other))


def test_a_launch_for_each_element_on_a_slow_device_is_no_hang(monkeypatch):
    clock = itertools.count(step=0.1)
    monkeypatch.setattr(host.time, "monotonic", lambda: next(clock))
    launch = host.paced(lambda *_: None)
    for at in range(2 * host.MANY_LAUNCHES):
        launch(f"kernel{at}", [], [], [])
    with pytest.raises(host.Complaint) as raised:
        for _ in range(2 * host.MANY_LAUNCHES):
            launch("kernel", [], [], [])
    assert device_failure(raised.value, "run").kind == "refusal"


def test_a_vector_at_an_odd_address_is_a_crash(runner):
    """Two bools are stored as a `ushort2`. An H100 says "misaligned address"."""
    config = replace(config_on(runner, "cuda", "c++"), level=4)
    square = {"x0": np.ones((2, 2), "float32")}
    product = call("v0", "nn.dense", "x0", "x0")
    failure = judge(
        runner, trial(square, product, call("v1", "less", "v0", "x0"), subject=config)
    ).failure
    assert (failure.kind, "not aligned" in failure.message) == ("crash", True)
    aligned = trial(square, product, call("v1", "multiply", "v0", "x0"), subject=config)
    assert judge(runner, aligned).is_right


def test_a_gpu_that_hides_what_software_saw_does_not_clear_it(runner, monkeypatch):
    config = config_in_software(runner, "cuda", "c++")
    overrun = Failure("crash", "Invalid write past a buffer's end", "run")
    software = targets.environment(runner, config)["device"]
    assert targets.why_unseen(runner, config, overrun, software) is None
    gpu = Device(NATIVE, "real: a GPU", executes=True)
    monkeypatch.setattr(targets, "device_for", lambda *_: gpu)
    assert "may hide" in targets.why_unseen(runner, Config(target="cuda"), overrun, software)
    assert targets.why_unseen(runner, Config(target="cuda"), overrun, gpu.description) is None


def test_nvidias_opencl_linker_names_the_function_that_is_lacking():
    assert (
        PyOpenCL.UNLINKED.search("ptxas fatal   : Unresolved extern function 'tanf'")[1] == "tanf"
    )


@pytest.mark.parametrize("steps", [0, 2])
def test_an_unbound_loop_accesses_memory_only_if_it_has_steps(steps):
    function = tvm.script.from_source(f"""
@T.prim_func(s_tir=True)
def main(a: T.Buffer((2,), "float32")):
    T.func_attr({{"target": T.target("opencl")}})
    for i in range({steps}):
        a[i] = T.float32(1)
""")
    assert host.accesses_from_host(function) == bool(steps)
