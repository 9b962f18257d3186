"""Faults of the VM that leave each tensor of a first call right."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from fuzzer.triage.scripts import repro_script
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import RUN_CHANGED, WRONG_TUPLE
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, trial

LOW = Config(level=0)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "faulty_vm.py"))) as started:
        yield started


def nested(way):
    calls = (call(f"v{at}", op, "x0") for at, op in enumerate(("abs", "negative", "square")))
    subject = replace(LOW, executor="invoke_stateful")
    case = trial({"x0": np.float32([way])}, *calls, outputs=("v0", "v1", "v2"), subject=subject)
    return replace(case, baseline=LOW, program=replace(case.program, nested_outputs=True))


@pytest.mark.parametrize("way", range(4), ids=["short", "long", "flat", "a tensor"])
def test_other_tuples_are_a_wrong_result(faulty, way):
    failure = judge(faulty, nested(way)).failure
    assert (failure.kind, failure.message) == ("wrong-result", f"{WRONG_TUPLE} 2")


def test_a_script_sees_one_output_too_many(faulty):
    assert script_fault(faulty, finding_of(faulty, nested(1))) == ""


def test_a_later_save_may_not_change_a_saved_function(faulty):
    subject = replace(LOW, executor="save_function")
    case = trial({"x0": np.float32([2])}, call("v0", "square", "x0"), subject=subject)
    assert judge(faulty, case).failure.message.startswith("the output is 0.0 where 4.0")


@pytest.mark.parametrize("passes", [(), (Step("BindParams"),)])
def test_no_build_may_overwrite_an_input(faulty, passes):
    inputs = {"x0": np.float32([7]), "w0": np.float32([1])}
    case = trial(inputs, call("v0", "add", "x0", "w0"), subject=replace(LOW, passes=passes))
    assert judge(faulty, case).failure.message == f"{RUN_CHANGED} an input"


def test_the_script_of_another_fault_checks_neither_inputs_nor_tuples(runner):
    attrs = {"axes": (0,), "epsilon": 1e-5, "center": False, "scale": True}
    case = trial({"x0": np.float32([1])}, call("v0", "nn.layer_norm", "x0", "x0", "x0", **attrs))
    script = repro_script(finding_of(runner, case), whole=True)
    assert RUN_CHANGED not in script and WRONG_TUPLE not in script
