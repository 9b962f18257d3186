"""A pass is not cleared, nor called idle, of a fault that its outputs do not show."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from generators.graph.program import Constant
from generators.kernel import ir
from oracles.config import Config, Step
from oracles.languages import LANGUAGES
from oracles.languages.kernel.bench import KernelBench
from oracles.languages.trials import bench_for, judge
from oracles.outcome import RUN_CHANGED
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, trial

X = {"x0": np.float32([1, -2, 3])}
LOW, KERNEL = Config(level=0), Config("tir", level=0)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "unseen_by_values.py"))) as started:
        yield started


def after(name, inputs, *calls, **more):
    return trial(inputs, *calls, subject=replace(LOW, passes=(Step(name),)), baseline=LOW, **more)


def test_a_pass_may_not_overwrite_an_input(faulty):
    finding = finding_of(faulty, after("InPlace", X, call("v0", "negative", "x0")))
    assert finding.failure.message == f"{RUN_CHANGED} an input"
    assert script_fault(faulty, finding) == ""


def test_a_pass_may_not_regroup_the_results(faulty):
    calls = (call(f"v{at}", op, "x0") for at, op in enumerate(("negative", "abs", "square")))
    case = after("Flatten", X, *calls, outputs=("v0", "v1", "v2"))
    assert not judge(faulty, case).failure
    finding = finding_of(faulty, replace(case, program=replace(case.program, nested_outputs=True)))
    assert (finding.kind, script_fault(faulty, finding)) == ("invalid-ir", "")


def test_a_pass_that_changes_a_constant_in_place_is_judged_and_spoils_no_baseline(faulty):
    constants = [Constant("c0", np.float32([5, 6, 7]))]
    case = after("Scribble", X, call("v0", "add", "x0", "c0"), constants=constants)
    bench = bench_for(faulty, case)
    assert bench.changes(case.subject) == [True]
    assert bench.verdict(case.subject).failure and bench.verdict(LOW).is_right


def test_a_pass_that_should_change_the_signature_is_not_idle_if_it_does_nothing(faulty):
    case = after("BindParams", {**X, "w0": X["x0"]}, call("v0", "add", "x0", "w0"))
    assert bench_for(faulty, case).changes(case.subject) == [True]
    assert "expects 2 arguments" in judge(faulty, case).failure.message


@pytest.mark.parametrize(
    ("step", "shift", "is_cleared"),
    [(Step("Parallel"), 0, True), (Step("Parallel"), 1, False), (Step("SkipAssert"), 0, False)],
    ids=["independent rounds", "a race", "a pass whose result cannot be read"],
)
def test_a_kernel_is_cleared_only_by_what_the_interpreter_can_tell(faulty, step, shift, is_cleared):
    def number(n):
        return ir.const(n, "int32")

    i = ir.var("i", "int32")
    more = ir.call("add", ir.Expr("load", "int32", (i,), "b", 1), number(1))
    store = ir.Store("b", (ir.call("add", i, number(shift)),), more)
    loop = ir.For("i", number(0), number(8), (store,), "serial")
    kernel = ir.Kernel((ir.Buffer("b", (number(9),), "int32"),), (loop,))
    bench = KernelBench(faulty, kernel, [{"b": np.zeros(9, "int32")}])
    subject = replace(KERNEL, passes=(step,))
    assert LANGUAGES["tir"].is_cleared(bench, KERNEL, subject) == is_cleared
    assert bench.is_threaded(subject) == bool(shift)
