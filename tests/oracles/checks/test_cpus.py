"""This machine's processor, three emulated ones, and C."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from oracles.backends.devices.faults import device_failure
from oracles.catalogue.target_kinds import CPUS, GENERATE, advice_for
from oracles.checks import targets
from oracles.config import Config
from oracles.languages.trials import judge
from oracles.outcome import KERNEL_DIED, Build, Failure
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.support import ENVIRONMENT, PLUGINS, call, campaign, shipped, trial

ROWS = (np.arange(900).reshape(3, 300) % 7).astype("float32")
VECTOR_ADDITIONS = {"neon": r"fadd\s+v\d+\.4s", "sve": r"fadd\s+z\d+\.s", "rvv": r"vfadd\.vv"}


def config_on(runner, target):
    if runner.build.devices[target] == (GENERATE,):
        (pytest.fail if os.environ.get("FUZZER_REQUIRE_ALL") else pytest.skip)(advice_for(target))
    return Config(target=target)


@pytest.mark.parametrize("target", CPUS)
def test_kernels_with_temporaries_and_library_calls_run_rightly(runner, target):
    calls = call("v0", "add", "x0", "x0"), call("v1", "nn.softmax", "v0", axis=1)
    verdict = judge(runner, trial({"x0": ROWS}, *calls, subject=config_on(runner, target)))
    assert (verdict.executed, verdict.failure) == (True, None)


@pytest.mark.parametrize("target", VECTOR_ADDITIONS)
def test_each_emulated_processor_is_given_its_vector_instructions(target):
    import tvm

    x = tvm.te.placeholder((4096,))
    double = tvm.te.create_prim_func([x, tvm.te.compute(x.shape, lambda i: x[i] + x[i])])
    module = tvm.compile(double, tvm.target.Target(CPUS[target])).mod
    assert re.search(VECTOR_ADDITIONS[target], module.inspect_source("asm"))


def test_a_kernel_that_calls_tvms_runtime_is_refused_under_qemu(runner):
    sort = trial({"x0": ROWS}, call("v0", "sort", "x0"), subject=config_on(runner, "neon"))
    assert judge(runner, sort).failure.kind == "refusal"


def test_a_fault_of_one_processor_is_found_and_its_script_shows_it(runner, tmp_path):
    config_on(runner, "sve")
    arguments = [
        "--ops",
        "subtract",
        "--dtypes",
        "float32",
        "--oracles",
        "targets",
        "--programs",
        "2",
        "--seed",
        "1",
    ]
    plugin = PLUGINS / "sve_fault.py"
    status, summary = campaign(tmp_path, *arguments, "--plugin", plugin, "--targets", "neon,sve")
    assert status == 1 and summary["targets"]["neon"]["executed"]
    (script,) = tmp_path.glob("crashes/wrong-result-sve-*/repro.py")
    alone = {name: value for name, value in ENVIRONMENT.items() if name != "PYTHONPATH"}
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, env=alone)
    assert "AssertionError" in run.stderr


def test_a_bug_of_one_processor_is_laid_to_the_code_generator(runner):
    config_on(runner, "rvv")
    finding = replace(read_finding(shipped("wrong-result-rvv-2e232eb6")), measured=None)
    located(runner, finding)
    # As in a campaign, the emulator has by then taken the generator's name in this process.
    assert judge(runner, finding.trial).failure
    assert located(runner, finding).diagnosis.suspects[0].file == "src/target/llvm/codegen_llvm.cc"


def test_the_script_of_a_kernel_that_dies_under_qemu_fails_as_recorded(runner):
    case = trial({"x0": ROWS[0]}, call("v0", "negative", "x0"), subject=config_on(runner, "rvv"))
    with Runner(Installation(plugin=str(PLUGINS / "wild_read.py"))) as faulty:
        finding = Triage(faulty, seconds=0).finding(case, judge(faulty, case).failure)
        assert finding.failure.message == f"{KERNEL_DIED} of signal 11, on riscv64"
        assert script_fault(faulty, finding) == ""


def test_a_named_processor_that_cannot_run_says_what_to_install():
    build = Build({}, {}, {}, (), (), devices={"rvv": (GENERATE,)})
    with pytest.raises(SetupError, match="qemu-user and gcc-riscv64-linux-gnu"):
        targets.resolve_targets(["RVV"], build)


def test_a_finding_of_another_processor_is_not_called_fixed(runner):
    native, failure = Config(target="native"), Failure("wrong-result", "", "run")
    here = targets.environment(runner, native)["device"]
    assert targets.why_unseen(runner, native, failure, here) is None
    assert "another processor" in targets.why_unseen(runner, native, failure, "real: the CPU (z80)")


def test_c_that_does_not_compile_is_the_generators_fault():
    failure = device_failure(RuntimeError("/tmp/x/lib0.c:4:9: error: no half\n 4 |"), "build")
    assert (failure.kind, failure.place) == ("invalid-ir", "C generator")
