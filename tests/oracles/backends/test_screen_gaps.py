"""No short cut clears what the stock build would show."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from generators.graph.program import Constant
from generators.graph.symbols import generalise
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import is_cleared
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, trial

LOW = Config(level=0)
ROWS = np.arange(80, dtype="float32").reshape(40, 2)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "unseen_by_screens.py"))) as runner:
        yield runner


def after(name):
    return replace(LOW, passes=(Step(name),))


def test_code_that_is_to_be_called_otherwise_is_not_the_same(faulty):
    case = trial({"x0": ROWS, "w0": ROWS}, call("v0", "add", "x0", "w0"))
    bench = GraphBench(faulty, case.program, case.inputs)
    assert bench.verdict(LOW).is_right and bench.verdict(after("BundleModelParams"), LOW).failure


@pytest.mark.parametrize("name", ["Cap", "Bound"])
def test_a_pass_that_is_wrong_only_at_the_largest_size_is_not_cleared(faulty, name):
    calls = call("v0", "reshape", "x0", shape=(2, 7)), call("v1", "sum", "v0")
    program = generalise(trial({"x0": ROWS[:7]}, *calls).program, "n", 7)
    bench = GraphBench(faulty, program, [{"x0": ROWS[:size]} for size in (7, 3, 40)])
    assert not is_cleared(bench, LOW, after(name))


def test_a_constant_is_read_again_once_a_pass_has_written_to_it(faulty):
    calls = call("v0", "add", "x0", "x1"), call("v1", "subtract", "v0", "c0")
    case = trial({"x0": ROWS, "x1": ROWS + 1}, *calls, constants=[Constant("c0", ROWS + 2)])
    bench = GraphBench(faulty, case.program, case.inputs)
    assert [is_cleared(bench, LOW, after(name)) for name in ("Swap", "Double")] == [True, False]


def test_a_pass_may_not_make_main_private(faulty):
    case = trial({"x0": ROWS}, call("v0", "abs", "x0"), subject=after("Private"), baseline=LOW)
    finding = finding_of(faulty, case)
    assert (finding.kind, finding.blame, script_fault(faulty, finding)) == (
        "invalid-ir",
        "Private",
        "",
    )


def test_a_tiny_change_to_a_float_is_a_change_on_the_oldest_release(python_019):
    calls = call("v0", "clip", "x0", min=1e-10, max=9.0), call("v1", "log", "v0")
    case = trial({"x0": ROWS}, *calls)
    with Runner(Installation(python_019, str(PLUGINS / "flushing.py"), isolated=True)) as runner:
        bench = GraphBench(runner, case.program, case.inputs)
        assert bench.verdict(LOW).is_right and bench.verdict(after("Flush"), LOW).failure
