"""Faults that leave nothing to run, or that only a caller would notice."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from generators.graph.symbols import generalise
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.onnx_support import model_trial
from tests.oracles.checks.test_targets import config_on
from tests.support import PLUGINS, call, campaign, fuzzer, trial

ROWS, ROW = np.ones((7, 3), "float32"), np.ones(3, "float32")


@pytest.fixture(scope="module")
def faulty_relay(python_019):
    with Runner(Installation(python_019, str(PLUGINS / "relay_callers.py"), True)) as runner:
        yield runner


def confirmed(runner, case):
    finding = Triage(runner, seconds=0).finding(case, judge(runner, case).failure)
    assert script_fault(runner, finding) == ""
    return finding


def test_a_typing_rule_that_rejects_a_valid_call_is_a_finding(tmp_path):
    narrowed = "--oracles", "reference", "--ops", "abs", "--dtypes", "int32", "--programs", 2
    status, result = campaign(tmp_path, *narrowed, "--plugin", PLUGINS / "wrong_typing_rule.py")
    (finding,) = result["findings"]
    assert (status, result["invalid"], finding["operators"]) == (1, 0, ["abs"])
    assert "script_fault" not in json.loads(Path(finding["path"], "finding.json").read_text())


def test_an_operator_that_has_lost_its_lowering_is_a_finding(tmp_path):
    narrowed = "--oracles", "reference", "--ops", "abs", "--dtypes", "int32", "--programs", 2
    status, result = campaign(tmp_path, *narrowed, "--plugin", PLUGINS / "lost_lowering.py")
    (finding,) = result["findings"]
    assert (status, finding["kind"], finding["operators"]) == (1, "internal-error", ["abs"])


def test_a_lowering_may_decline_a_call(runner):
    image = np.ones((1, 1, 2), "float32")
    convolution = call("v0", "nn.conv1d", "x0", "x1", out_layout="NWC")
    failure = judge(runner, trial({"x0": image, "x1": image}, convolution)).failure
    assert failure.kind == "refusal" and "cannot emit" in failure.message


def test_a_type_relation_that_rejects_a_valid_call_is_a_finding(faulty_relay):
    case = trial(
        {"x0": ROWS, "x1": ROW}, call("v0", "subtract", "x0", "x1"), subject=Config("relay")
    )
    assert confirmed(faulty_relay, case).kind == "internal-error"


def test_tvm_may_not_refuse_what_its_own_pipeline_has_made(faulty_relay):
    image = np.ones((1, 1, 2, 2), "float32")
    convolution = call("v0", "nn.conv2d", "x0", "x1")
    case = trial({"x0": image, "x1": image}, convolution, subject=Config("relay", level=4))
    finding = confirmed(faulty_relay, case)
    assert finding.kind == "internal-error" and "CHWN" in finding.failure.message


@pytest.mark.parametrize("name", ["Reorder", "Pin"])
def test_a_pass_may_not_change_the_parameters_of_main(faulty_relay, name):
    subject = Config("relay", level=0, passes=(Step(name),))
    case = trial({"x0": ROWS, "x1": ROW}, call("v0", "add", "x1", "x0"), subject=subject)
    case = replace(case, program=generalise(case.program, "n", 7))
    finding = confirmed(faulty_relay, case)
    assert (finding.kind, finding.blame) == ("invalid-ir", name)


def test_tvm_may_not_refuse_a_thread_axis_that_it_has_chosen(runner):
    sorting = call("v0", "sort", "x0")
    case = trial(
        {"x0": np.ones(300, "float32")}, sorting, subject=config_on(runner, "webgpu", "wgpu")
    )
    failure = judge(runner, case).failure
    assert failure.kind == "internal-error" and "blockIdx.z" in failure.message


def test_an_importer_that_asks_for_a_constant_is_believed_only_if_there_is_none():
    def kind(k, *options):
        arrays = {"x0": ROW, k: np.array([2])}
        case = model_trial(runner, arrays, ("v0 v1", "TopK", f"x0 {k}"), options=options)
        return judge(runner, case).failure.kind

    with Runner(Installation(plugin=str(PLUGINS / "overlooked_constant.py"))) as runner:
        kinds = kind("c0"), kind("x1"), kind("c0", "keep_params_in_input")
    assert kinds == ("internal-error", "refusal", "refusal")


def test_the_log_has_one_program_for_each_kind_of_refusal(tmp_path):
    narrowed = "--oracles", "reference", "--ops", "power", "--dtypes", "int32", "--programs", 4
    fuzzer("--out", tmp_path, "--jobs", 1, "--seed", 1, "--no-coverage", *narrowed)
    lines = (tmp_path / "crashes" / ".work" / "campaign.log").read_text().splitlines()
    (at,) = (at for at, line in enumerate(lines) if "power only applies to float" in line)
    assert "power" in [each["op"] for each in json.loads(lines[at + 1])["program"]["calls"]]
