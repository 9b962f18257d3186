"""A software device's own faults and limits are not blamed on TVM, and TVM's faults still are."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.second_opinion import devices_own_fault
from fuzzer.triage.triage import NotConfirmed, Triage
from oracles.catalogue.target_kinds import ALTERED
from oracles.config import Config
from oracles.languages.trials import judge
from oracles.outcome import Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.checks.test_targets import EXECUTING, along_rows, config_in_software, config_on
from tests.support import PLUGINS, call, trial

ONES = np.ones(3, "float32")


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "faulty_devices.py"))) as started:
        yield started


@pytest.mark.parametrize(
    ("target", "device", "operator", "kind", "evidence"),
    [
        ("opencl", "pyopencl", "abs", "crash", "only the compiler of pyopencl"),
        ("opencl", "pyopencl", "exp", "wrong-result", "oclgrind runs|harmless"),
        ("webgpu", "wgpu", "exp", "wrong-result", "harmless change"),
        ("webgpu", "wgpu", "sqrt", "invalid-ir", "harmless change"),
        ("cuda", "c++", "exp", "wrong-result", "harmless change"),
    ],
)
def test_a_fault_of_the_device_is_no_finding(faulty, target, device, operator, kind, evidence):
    subject = (config_on if kind == "crash" else config_in_software)(faulty, target, device)
    case = trial({"x0": ONES}, call("v0", operator, "x0"), subject=subject)
    failure = judge(faulty, case).failure
    assert failure.kind == kind
    with pytest.raises(NotConfirmed, match=evidence):
        Triage(faulty, seconds=0).finding(case, failure)


@pytest.mark.parametrize(("target", "device"), EXECUTING)
def test_a_race_of_tvms_survives_the_second_opinion(runner, target, device):
    case = along_rows("cumsum", config_in_software(runner, target, device))
    assert devices_own_fault(runner, case, judge(runner, case).failure) is None


def test_a_kernel_with_a_long_name_runs_on_pocl(runner):
    config_on(runner, "opencl", "pyopencl")
    calls = [call(f"v{at + 1}", "negative", f"v{at}" if at else "x0") for at in range(40)]
    subject = Config(level=4, target="opencl", device="pyopencl")
    verdict = judge(runner, trial({"x0": ONES}, *calls, subject=subject))
    assert (verdict.executed, verdict.failure) == (True, None)


def test_webgpu_has_ten_storage_buffers_as_in_tvms_runtime(runner):
    def joined(count):
        inputs = {f"x{at}": ONES * at for at in range(count)}
        subject = config_on(runner, "webgpu", "wgpu")
        return judge(runner, trial(inputs, call("v0", "concat", *inputs), subject=subject))

    ten, eleven = joined(9), joined(10)
    assert (ten.executed, ten.failure) == (True, None)
    assert eleven.failure.kind == "refusal" and "limits of TVM's runtime" in eleven.failure.message


def test_oclgrind_excuses_no_kernel_that_reads_unwritten_or_misaligned_memory():
    x = {"x0": np.ones((3, 8), "float32")}
    with Runner(Installation(plugin=str(PLUGINS / "opencl_faults.py"))) as spoiled:
        checking, usual = (config_on(spoiled, "opencl", way) for way in ("oclgrind", "pyopencl"))
        load = judge(spoiled, trial(x, call("v0", "abs", "x0"), subject=checking)).failure
        assert load.is_finding and "not aligned" in load.message
        case = trial(x, call("v0", "sum", "x0", axis=(1,)), subject=checking)
        assert judge(spoiled, case).is_right
        altered = replace(checking, device=checking.device + ALTERED)
        with spoiled.fresh():
            seen = judge(spoiled, replace(case, subject=altered), stock=True).failure
        assert "Uninitialized" in seen.message
        wrong = Failure("wrong-result", "", "run")
        assert "oclgrind" not in str(
            devices_own_fault(spoiled, replace(case, subject=usual), wrong)
        )
