"""The targets oracle, with TVM's real GPU pipeline on software devices."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from generators.graph.evaluate import evaluate
from oracles.backends.devices.faults import device_failure
from oracles.backends.devices.webgpu import without_remainders
from oracles.catalogue.target_kinds import GENERATE, canonical_target
from oracles.checks import targets
from oracles.config import Config
from oracles.judging.compare import wrong_elements
from oracles.judging.graph.allowance import allowance
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.samples import are_related, finding_of
from tests.support import PLUGINS, call, campaign, trial

ROWS = (np.arange(900).reshape(3, 300) % 7).astype("float32")
EXECUTING = [("opencl", "pyopencl"), ("webgpu", "wgpu"), ("cuda", "c++"), ("opencl", "oclgrind")]


def config_on(runner, target, device):
    if isinstance(reason := targets.device_for(runner, target, device), str):
        # With a real GPU the software devices are out of use, and CI cannot ask for them.
        real = runner.build.devices[target] == ("native",)
        (pytest.fail if os.environ.get("FUZZER_REQUIRE_ALL") and not real else pytest.skip)(reason)
    return Config(target=target, device=device)


def config_in_software(runner, target, device):
    config = config_on(runner, target, device)
    if not targets.device_for(runner, target, device).is_software:
        pytest.skip("here it drives a GPU")
    return config


def along_rows(operator, config, rows=ROWS):
    return trial({"x0": rows}, call("v0", operator, "x0", axis=1), subject=config)


@pytest.mark.parametrize(("target", "device"), EXECUTING)
def test_a_reduction_across_threads_is_right_on_each_device(runner, target, device):
    verdict = judge(runner, along_rows("nn.softmax", config_on(runner, target, device)))
    assert (verdict.executed, verdict.failure) == (True, None)


@pytest.mark.parametrize(("target", "device"), EXECUTING)
def test_the_race_in_cumsum_is_flagged_on_each_device(runner, target, device):
    config = config_in_software(runner, target, device)
    failure = judge(runner, along_rows("cumsum", config)).failure
    assert failure.kind == ("data-race" if device == "oclgrind" else "wrong-result")


def test_a_dtype_that_the_device_lacks_is_not_blamed_on_tvm(runner):
    for target, device, dtype in [("opencl", "oclgrind", "float16"), ("webgpu", "wgpu", "int8")]:
        inputs, config = {"x0": np.ones(3, dtype)}, config_on(runner, target, device)
        failure = judge(runner, trial(inputs, call("v0", "negative", "x0"), subject=config)).failure
        assert (failure.kind, failure.message[:16]) == ("refusal", "the device lacks")


@pytest.mark.parametrize("target", ["metal", "rocm", "llvm -mtriple=riscv64-linux-gnu"])
def test_code_that_nothing_can_run_is_only_compiled(runner, target):
    if targets.device_for(runner, target).executes:
        pytest.skip("this machine runs it")
    verdict = judge(runner, along_rows("nn.softmax", Config(target=target)))
    assert (verdict.executed, verdict.failure) == (False, None)


def test_a_fault_in_gpu_code_alone_is_blamed_on_the_target(runner, tmp_path):
    config_on(runner, "cuda", "c++")
    status, summary = campaign(
        tmp_path,
        *("--oracles", "targets", "--targets", "cuda", "--programs", 2),
        *("--ops", "abs", "--dtypes", "float32", "--plugin", PLUGINS / "wrong_on_gpus.py"),
    )
    (finding,) = summary["findings"]
    assert (status, finding["blame"], finding["operators"]) == (1, "cuda", ["abs"])
    assert summary["targets"]["cuda"]["executed"] > 0
    folder = Path(finding["path"])
    device = json.loads((folder / "finding.json").read_text())["environment"]["device"]
    assert device.startswith(("software", "real"))
    # Without the plugin's fault the script passes, and it needs nothing of ours.
    (harmless := tmp_path / "harmless.py").write_text("")
    script = [sys.executable, "-I", folder / "repro.py", harmless]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("webgpu", "pip install wgpu"),
        ("vulkan", "USE_VULKAN"),
        ("tpu", "not one of"),
        ('{"kind": "llvm"', "Expecting"),
        ('{"kind": "llvm", "mcpu": "a b"}', "must be a number, a word"),
    ],
)
def test_a_named_target_that_cannot_run_is_an_error(runner, name, advice):
    build = replace(runner.build, devices={"webgpu": (GENERATE,), "vulkan": ()})
    with pytest.raises(SetupError, match=advice):
        targets.resolve_targets([name], build)


def test_a_target_has_one_spelling():
    assert canonical_target("CUDA") == canonical_target('{"kind": "cuda"}') == "cuda"
    assert canonical_target("llvm -mcpu=haswell") == '{"kind": "llvm", "mcpu": "haswell"}'


@pytest.mark.parametrize(
    "config",
    [
        Config(target="llvm -mcpu=abacus"),
        Config(target="opencl", device="abacus"),
        Config(target="opencl", device=GENERATE, gpu_rules="abacus"),
    ],
)
def test_a_configuration_that_cannot_run_here_is_not_judged(runner, config):
    failure = judge(runner, along_rows("nn.softmax", config)).failure
    assert failure.kind == "refusal" and "abacus" in failure.message


def test_a_shading_language_promises_nothing_of_a_large_angle():
    sine = trial({"x0": np.float32([1, 100])}, call("v0", "sin", "x0"))
    unknown = {}
    for target in ("opencl", "webgpu"):
        allowed = allowance(sine.program, Config(target=target))
        unknown[target] = (
            evaluate(sine.program, sine.inputs[0], allowed).outputs[0].unknown.tolist()
        )
    assert unknown == {"opencl": [False, False], "webgpu": [False, True]}


def test_a_power_on_cuda_is_as_an_h100_gives_it(runner, monkeypatch):
    """With --use_fast_math it has no value for a negative base."""

    def squared(on, base):
        inputs = {"x0": np.float32([base]), "x1": np.float32([2])}
        subject = config_on(on, "cuda", "c++")
        return judge(on, trial(inputs, call("v0", "power", "x0", "x1"), subject=subject))

    assert squared(runner, 3).is_right
    assert "nan where 9.0 is expected" in squared(runner, -3).failure.message
    monkeypatch.setenv("TVM_CUDA_NVCC_NO_FAST_MATH", "1")
    with Runner(Installation()) as exact:
        assert squared(exact, -3).is_right


def test_a_division_by_zero_that_stops_no_gpu_is_no_crash(runner):
    config = replace(config_on(runner, "cuda", "c++"), level=4)
    empty = {"x0": np.empty((0, 0, 0), "float32")}
    case = trial(empty, call("v0", "matmul", "x0", "x0"), subject=config)
    (param,) = case.program.params
    program = replace(case.program, params=(replace(param, shape=("p", "p", "p")),))
    failure = judge(runner, replace(case, program=program)).failure
    assert (failure.kind, "division by zero" in failure.message) == ("refusal", True)


def test_a_width_that_a_generator_declines_is_a_refusal(runner):
    halves = {"x0": np.ones(2, "float16")}
    config = Config(target="cuda", device=GENERATE)
    failure = judge(runner, trial(halves, call("v0", "mod", "x0", "x0"), subject=config)).failure
    assert (failure.kind, "32 or 64 bits" in failure.message) == ("refusal", True)


def test_a_remainder_is_spelt_with_a_division_for_a_gpu_under_wgpu(tmp_path):
    assert without_remainders("((x[(i % 2i)] + 1i) % f(n))") == (
        "((x[(i - 2i * (i / 2i))] + 1i) - f(n) * ((x[(i - 2i * (i / 2i))] + 1i) / f(n)))"
    )
    (plugin := tmp_path / "as_on_a_gpu.py").write_text(
        "from oracles.backends.devices.webgpu import Wgpu\n"
        "Wgpu.is_hardware = property(lambda _: True, lambda *_: None)\n"
    )
    inputs = {"x0": np.int32([-1, 17, -35, 5]), "x1": np.int32([16, -5, -8, 3])}
    with Runner(Installation(plugin=str(plugin))) as runner:
        config = config_on(runner, "webgpu", "wgpu")
        for operator in ("mod", "floor_mod"):
            case = trial(inputs, call("v0", operator, "x0", "x1"), subject=config)
            assert judge(runner, case).is_right


def test_a_reduction_that_relies_on_a_warps_lockstep_is_right_on_cuda(runner):
    config = config_on(runner, "cuda", "c++")
    case = trial({"x0": np.ones(4, "uint8")}, call("v0", "sum", "x0"), subject=config)
    verdict = judge(runner, case)
    assert (verdict.executed, verdict.failure) == (True, None)


def test_an_error_inside_one_of_opencls_macros_is_invalid_source(runner):
    inputs = {"x0": np.ones(3, "int8"), "x1": np.ones(3, "int8")}
    config = config_on(runner, "opencl", "pyopencl")
    failure = judge(
        runner, trial(inputs, call("v0", "floor_mod", "x0", "x1"), subject=config)
    ).failure
    assert (failure.kind, "select" in failure.message) == ("invalid-ir", True)


def test_bad_kernels_of_one_dlight_rule_are_related(runner):
    config = config_on(runner, "cuda", "c++")
    matrices = {"x0": np.ones((2, 2), "float32"), "x1": np.ones((1, 2), "float32")}
    dense = finding_of(runner, trial(matrices, call("v0", "nn.dense", "x0", "x1"), subject=config))
    assert dense.blame == "dlight.gpu.GEMV"
    convolution = call("v0", "nn.conv1d", "x0", "x0", padding=(0, 1))
    alike = trial({"x0": np.ones((1, 1, 2), "float32")}, convolution, subject=config)
    other = trial({"x0": np.ones(0, "float32")}, call("v0", "negative", "x0"), subject=config)
    assert are_related(dense, finding_of(runner, alike))
    assert not are_related(dense, finding_of(runner, other))


def test_a_fault_in_fusing_a_sum_is_one_group_whatever_sums(runner):
    config = replace(config_on(runner, "cuda", "c++"), level=4)
    ones = {"x0": np.ones((1, 1), "float32"), "x1": np.ones(1, "float32")}
    added = call("v1", "add", "v0", "x1")
    first, second, alone = (
        finding_of(runner, trial(ones, *calls, subject=config))
        for calls in (
            [call("v0", "matmul", "x0", "x0"), added],
            [call("v0", "einsum", "x0", "x1", subscripts="...o,...j->...j"), added],
            [call("v0", "nn.rms_norm", "x0", "x1", axes=(-1,))],
        )
    )
    assert are_related(first, second) and not are_related(first, alone)


@pytest.mark.parametrize(
    ("operator", "x", "seen", "wrong"),
    [("tanh", 1, 0.761601, 0.763), ("tan", 1.5, 14.10143, 14.2), ("sin", 3, 0.1411199, 0.1412)],
)
def test_cuda_is_allowed_its_fast_maths_and_no_more(operator, x, seen, wrong):
    case = trial({"x0": np.float32([x, x])}, call("v0", operator, "x0"))
    allowed = allowance(case.program, Config(target="cuda"))
    (right,) = evaluate(case.program, case.inputs[0], allowed).outputs
    assert wrong_elements(np.float32([seen, wrong]), right).tolist() == [False, True]


def test_source_that_nvrtc_rejects_is_told_by_its_words():
    log = 'a.hpp(1461): warning #1444-D: old\nk.cu(9): error: identifier "hfoo" is undefined\n'
    failure = device_failure(RuntimeError(f"NVRTC compilation failed:\n{log}"), "build")
    assert failure.kind == "invalid-ir"
    assert failure.message == 'identifier "hfoo" is undefined (in the generated CUDA)'
