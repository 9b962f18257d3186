"""Two spellings of one graph, on the real TVM."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.triage import Triage
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import as_written, judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import are_one
from tests.support import PLUGINS, call, shipped, trial

VALUES = np.arange(6, dtype="int32").reshape(2, 3)
REWRITES = {
    "transpose": {"operand": 0, "axis": 0},
    "reshape": {"operand": 0, "axis": 0},
    "split": {"operand": 0, "axis": 0},
    "identity": {"operand": 0, "law": "x - x + x"},
    "constant": {"operand": 0},
    "symbolic": {"operand": 0, "axis": 1},
    "output": {},
    "function": {"kind": "private"},
}


def step(name, op):
    return Step(name, (("op", op), *REWRITES[name].items()))


def spelled(*steps, ir="relax"):
    baseline = Config(ir, level=0)
    calls = call("v0", "negative", "x0"), call("v1", "add", "v0", "x1")
    subject = replace(baseline, rewrites=steps)
    made = trial({"x0": VALUES, "x1": VALUES * 3}, *calls, baseline=baseline, subject=subject)
    return replace(made, oracle="equivalence")


@pytest.mark.parametrize(("ir", "fixture"), [("relax", "runner"), ("relay", "relay_runner")])
def test_every_rewrite_runs_and_agrees(ir, fixture, request):
    for name in REWRITES:
        made = spelled(step(name, "negative"), ir=ir)
        assert as_written(made).program is not made.program
        verdict = judge(request.getfixturevalue(fixture), made)
        assert (verdict.failure, verdict.executed) == (None, True), name


def test_a_constant_is_judged_only_on_the_inputs_that_it_was_made_of(runner):
    made = spelled(step("constant", "negative"))
    other = {"x0": VALUES + 1, "x1": VALUES}
    verdict = GraphBench(runner, made.program, [*made.inputs, other]).verdict(made.subject)
    assert (verdict.failure, verdict.executed) == (None, True)


def test_a_bug_is_reduced_as_a_pair_and_signed_as_the_reference_oracle_signs_it():
    pair = spelled(step("output", "negative"), step("transpose", "negative"))
    alone = trial({"x0": VALUES.astype("float32")}, call("v0", "permute_dims", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "wrong_transpose.py"))) as runner:
        found, direct = (Triage(runner).finding(t, judge(runner, t).failure) for t in (pair, alone))
        assert judge(runner, replace(found.trial, subject=found.trial.baseline)).failure is None

    assert found.trial.oracle == "equivalence"
    assert found.trial.program.operators == ["negative"]
    assert [step.name for step in found.trial.subject.rewrites] == ["transpose"]
    assert "R.permute_dims" in found.script.text()
    assert found.blame == "permute_dims"
    assert are_one(direct, found)


@pytest.mark.parametrize(("size", "holds"), [(2, False), (7, True)])
def test_a_function_is_not_run_at_a_size_where_its_stated_shape_is_wrong(runner, size, holds):
    inputs = {"x0": np.ones((1, 1, 1, size), "float32"), "x1": np.ones((1, 1, 1, 1), "float32")}
    halved = call("v0", "nn.conv2d", "x0", "x1", strides=(1, 2))
    symbolic = Step("symbolic", (("op", "nn.conv2d"), ("operand", 0), ("axis", 0)))
    function = Step("function", (("op", "negative"), ("kind", "private")))
    subject = Config(level=0, rewrites=(symbolic, function))
    verdict = judge(runner, trial(inputs, halved, call("v1", "negative", "v0"), subject=subject))
    assert (verdict.executed, verdict.failure) == (holds, None)


def test_an_error_is_stored_in_the_one_spelling_that_its_report_shows(runner):
    recorded = read_finding(shipped("internal-error-closure-72604bce"))
    found = Triage(runner).finding(recorded.trial, recorded.failure)
    assert recorded.trial.subject.rewrites and not (found.trial.subject.rewrites or found.essence)
    assert are_one(recorded, found)
