"""What an earlier run has left behind, or the harness has thrown away, clears no fault."""

from dataclasses import replace

import numpy as np
import pytest

from oracles.config import Config, Step
from oracles.languages.trials import bench_for, judge
from oracles.outcome import RUN_CHANGED
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, trial

LOW, GUARDED = Config(level=0), Config(level=0, guarded=True)
X = np.random.default_rng(0).normal(size=(512, 8)).astype("float32")


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "masked_by_harness.py"))) as started:
        yield started


def scheduled_mean(*steps):
    subject = replace(GUARDED, schedule=steps)
    return trial({"x0": X}, call("v0", "mean", "x0", axis=(1,)), subject=subject)


@pytest.mark.parametrize("stock", [False, True])
def test_an_unwritten_element_does_not_keep_its_baselines_value(faulty, stock):
    bench = bench_for(faulty, trial({"x0": X[:8]}, call("v0", "tril", "x0")), stock)
    assert bench.verdict(LOW).is_right and bench.verdict(Config(level=4)).failure


def test_a_parallel_kernel_is_not_right_by_its_own_earlier_run(runner, faulty):
    case = scheduled_mean(Step("parallel", (("block", "T_divide"), ("loop", "ax0"))))
    assert judge(runner, case).is_right
    assert judge(faulty, case).failure.kind == "wrong-result"


def test_a_trace_that_cannot_be_replayed_is_no_refusal(faulty):
    split = Step("split", (("block", "T_divide"), ("loop", "ax0"), ("factors", (None, 2))))
    replay = Step("apply_to_schedule", (("block", "T_divide"), ("as_json", False)))
    assert judge(faulty, scheduled_mean(split)).is_right
    assert judge(faulty, scheduled_mean(split, replay)).failure.kind == "internal-error"


def test_every_executor_must_keep_earlier_results(faulty):
    subject = replace(LOW, executor="invoke_stateful")
    case = trial({"x0": X}, call("v0", "negative", "x0"), subject=subject)
    failure = judge(faulty, replace(case, inputs=case.inputs * 2)).failure
    assert failure.message == f"{RUN_CHANGED} an old result"


def test_the_loss_that_comes_with_a_gradient_is_judged(faulty):
    inputs = {"x0": np.float64(0), "x1": np.float64([1, 2])}
    subject = replace(LOW, passes=(Step("Gradient"),))
    case = trial(inputs, call("v0", "add", "x0", "x1"), call("v1", "sum", "v0"), subject=subject)
    assert judge(faulty, case).failure.message == f"{RUN_CHANGED} the loss"


def test_more_gradients_than_were_asked_for_are_a_finding(faulty):
    inputs = {"x0": np.float64(0), "x1": np.float64(1), "x2": np.float64(2)}
    calls = call("v0", "add", "x0", "x1"), call("v1", "add", "v0", "x2")
    case = trial(inputs, *calls, subject=replace(LOW, passes=(Step("Gradient"),)))
    assert judge(faulty, case).failure.message == "a result is no tuple of 1"


def test_an_overrun_that_copies_one_guard_onto_another_is_seen():
    case = trial({"x0": X[0]}, call("v0", "nn.relu", "x0"), subject=GUARDED)
    with Runner(Installation(plugin=str(PLUGINS / "long_copy.py"))) as runner:
        assert judge(runner, case).failure.message.startswith(RUN_CHANGED)
