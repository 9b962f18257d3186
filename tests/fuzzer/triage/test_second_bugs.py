"""A failure that holds a stored finding's trigger is no hit if it needs something else."""

import time
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage import evidence
from fuzzer.triage.identity import identify
from fuzzer.triage.triage import Triage
from generators.core.triggers import Site
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import Culprit, Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.onnx_support import model_trial
from tests.samples import are_one, recognised
from tests.support import PLUGINS, call, shipped, trial

LOW = Config(level=0)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "beside_known.py"))) as started:
        yield started


def found(runner, case):
    return Triage(runner).finding(case, judge(runner, case).failure)


def subtraction(_runner, length):
    inputs = {"x0": np.full(length, 5, "float32"), "x1": np.full(length, 2, "float32")}
    return trial(inputs, call("v0", "subtract", "x0", "x1"), subject=LOW)


def chain(_runner, operators):
    calls = call("v0", operators[0], "x0"), call("v1", operators[1], "v0")
    subject = replace(LOW, passes=(Step("AfterACall"),))
    return trial({"x0": np.float32([1, 2])}, *calls, subject=subject, baseline=LOW)


def sign(runner, dtype):
    return model_trial(runner, {"x0": np.array([2, -3], dtype)}, ("v0", "Sign", "x0"))


@pytest.mark.parametrize(
    ("case", "first", "second"),
    [(subtraction, 7, 40), (chain, ("sin", "exp"), ("exp", "tanh")), (sign, "float32", "float64")],
    ids=["a long axis", "one neighbour where any would do", "a wrong dtype"],
)
def test_a_second_bug_of_one_operator_is_new(faulty, case, first, second):
    stored = found(faulty, case(faulty, first))
    assert recognised(faulty, stored.trial, stored) is stored
    assert recognised(faulty, case(faulty, second), stored) is None
    assert not are_one(found(faulty, case(faulty, second)), stored)


def test_padding_an_empty_tensor_is_no_empty_reduction(faulty):
    case = trial({"x0": np.float32([])}, call("v0", "nn.pad", "x0", pad_width=(1, 1)), subject=LOW)
    assert recognised(faulty, case, read_finding(shipped("wrong-result-sum-78e6d9e4"))) is None
    assert found(faulty, case).identity.trigger == "nn.pad[empty]"


def test_gpus_share_a_finding_and_each_processor_has_a_related_one():
    def keys(target):
        failure, sites = Failure("wrong-result", "", "run"), [Site("add", "add")]
        return identify(failure, Config(target=target), sites, Culprit(target)).keys

    cuda, opencl, rvv, neon = map(keys, ("cuda", "opencl", "rvv", "neon"))
    assert cuda[0] == opencl[0] and len({cuda[0], rvv[0], neon[0]}) == 3
    assert set(cuda) & set(rvv) & set(neon)


def test_a_primitive_is_not_held_to_answer_for_another_between_its_uses(runner):
    case = read_finding(shipped("tir-wrong-result-merge-9fb941f2")).trial
    steps = case.subject.schedule
    assert [step.name for step in (steps[0], steps[-1])] == ["cache_write", "merge"]
    longer = replace(case, subject=replace(case.subject, schedule=(*steps, steps[0])))
    failure = judge(runner, longer).failure
    assert not evidence.starts_with(runner, longer, failure, ["cache_write"])


def test_a_reduction_that_has_drifted_from_the_stock_build_does_not_wait(faulty):
    def use_up_the_turn(smaller):
        if smaller.inputs[-1]["x0"].size < 32:
            time.sleep(2)

    case = trial({"x0": np.full(40, 3, "float32")}, call("v0", "square", "x0"), subject=LOW)
    triage = Triage(faulty, seconds=2, pauses=True, on_progress=use_up_the_turn)
    finding = triage.finding(case, judge(faulty, case).failure)
    assert finding.reduced and "long" in finding.identity.trigger


def test_wrong_values_are_not_reduced_to_the_same_operators_unwritten_output(runner):
    image = np.random.default_rng(0).uniform(-4, 4, (1, 1, 6, 6)).astype("float32")
    arrays = {"x0": image, "c0": np.float32([[1, 1, 8, 9]]), "x1": np.int64([0])}
    node = "v0", "RoiAlign", "x0 c0 x1", {"spatial_scale": 0.5, "output_height": 2}
    case = model_trial(runner, arrays, node, version=16)
    finding = Triage(runner).finding(case, judge(runner, case).failure)
    assert not finding.has_unwritten_output and "spatial_scale" in finding.identity.trigger
