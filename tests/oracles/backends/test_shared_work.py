"""What one program's configurations share, and what a campaign spares itself."""

import random
from dataclasses import replace

import numpy as np
import pytest
import tvm
from tvm import relax

from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.messages import Plan
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.program import Constant
from generators.graph.symbols import generalise
from oracles.backends.common import versions
from oracles.backends.common.stock import Stock
from oracles.backends.fast.kernel_arguments import fits, signature_of
from oracles.backends.fast.lowerings import SharedLowerings
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import is_cleared
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, profile_of, trial

PLAIN = Config(level=0)
X = np.arange(6, dtype="float32").reshape(2, 3)


def after(*names):
    return replace(PLAIN, passes=tuple(map(Step, names)))


def module_of(program):
    return Stock(program, "relax", {}).module()


def test_remembered_lowerings_give_the_module_that_tvm_gives():
    operators = ("add", "multiply", "concat", "sum", "reshape", "split", "nn.pad", "clip", "if")
    features = frozenset({"constants", "symbolic", "functions", "dead-code", "regions"})
    profile = profile_of(
        operators=operators, features=features, min_calls=3, max_calls=8, max_size=64
    )
    legalise, transform = relax.transform.LegalizeOps(), relax.transform
    reused = 0
    for seed in range(25):
        given = module_of(draw_program(Builder(random.Random(seed).randint, profile)))
        others = (transform.DeadCodeElimination(), transform.EliminateCommonSubexpr())
        shared = SharedLowerings(operators)
        with shared.in_use():
            legalise(given)
        first = len(shared.memo)
        for module in (given, *(other(given) for other in others)):
            with shared.in_use():
                ours = legalise(module)
            assert versions.structural_equal(ours, legalise(module)), seed
        reused += 0 < first == len(shared.memo)
    assert reused >= 10


def test_a_call_is_lowered_once_and_each_constant_gets_its_own_kernel(monkeypatch):
    constants = [Constant(f"c{at}", np.float32(at + 2)[...]) for at in range(2)]
    calls = call("v0", "add", "x0", "c0"), call("v1", "add", "x0", "c1")
    given = module_of(trial({"x0": X}, *calls, outputs=("v0", "v1"), constants=constants).program)
    lowered, call_te = [], relax.BlockBuilder.call_te
    monkeypatch.setattr(
        relax.BlockBuilder, "call_te", lambda *a, **k: lowered.append(a) or call_te(*a, **k)
    )
    with SharedLowerings(["add"]).in_use():
        results = [relax.transform.LegalizeOps()(given) for _ in range(3)]
    assert len(lowered) == 2
    assert [len(result.functions) for result in results] == [3, 3, 3]


@pytest.mark.parametrize(
    ("shapes", "dtype", "fit"),
    [
        ([(5, 3), (5,)], "float32", True),
        ([(5, 3), (4,)], "float32", False),
        ([(5, 2), (5,)], "float32", False),
        ([(5, 3), (5, 1)], "float32", False),
        ([(5, 3)], "float32", False),
        ([(0, 3), (0,)], "float32", False),
        ([(5, 3), (5,)], "int32", False),
    ],
)
def test_python_holds_a_symbol_to_one_size(shapes, dtype, fit):
    x = tvm.te.placeholder((n := versions.Symbol("n", "int64"), 3))
    kernel = tvm.te.create_prim_func([x, tvm.te.compute((n,), lambda i: x[i, 0])])
    assert fits([np.zeros(shape, dtype) for shape in shapes], signature_of(kernel)) is fit


def test_a_dim_that_is_computed_is_left_to_tvms_asserts():
    x = tvm.te.placeholder((n := versions.Symbol("n", "int64"),))
    kernel = tvm.te.create_prim_func([x, tvm.te.compute((n - 1,), lambda i: x[i])])
    assert signature_of(kernel) is None


def test_the_same_code_is_vacuous_in_a_process_that_never_built_the_baseline(runner):
    case = trial({"x0": X}, call("v0", "negative", "x0"))
    bench = GraphBench(runner, case.program, case.inputs)
    assert bench.verdict(PLAIN).executed
    runner.recycle()
    assert bench.verdict(after("LegalizeOps"), PLAIN).vacuous
    assert bench.verdict(Config(level=4), PLAIN).executed


def test_a_known_failure_of_a_pass_costs_no_build(runner):
    vector = {"x0": X[0], "x1": X.T, "x2": X.T}
    calls = call("v0", "matmul", "x0", "x1"), call("v1", "matmul", "x0", "x2")
    case = trial(vector, *calls, outputs=("v0", "v1"))
    plan = Plan(1, Scope(runner.build), profile_of(), ("passes",))
    examiner, built = Examiner(runner, plan, lambda _event: None), []
    for _ in range(2):
        bench = GraphBench(runner, case.program, case.inputs)
        pair = (PLAIN, after("CombineParallelMatmul"))
        examiner.examine("passes", bench, [pair], random.Random(0))
        built.append(bench.has_built)
    assert built == [True, False]
    assert examiner.tally.hits.total() == 1


def test_an_llvm_that_dies_of_quick_codegen_builds_without_it():
    class Dying(Runner):
        def _call(self, module, function, *args):
            fatal = function == "has_quick_codegen"
            return super()._call(module, "abort" if fatal else function, *args)

    case = trial({"x0": X}, call("v0", "negative", "x0"))
    with Dying(Installation()) as runner:
        verdict = GraphBench(runner, case.program, case.inputs, optimised=False).verdict(PLAIN)
    assert (verdict.executed, verdict.failure) == (True, None)
    assert "kernel-cache" in runner.last_used and "quick-codegen" not in runner.last_used


def test_a_pass_that_is_right_at_the_drawn_size_alone_is_not_cleared():
    case = trial({"x0": np.ones((7, 2), "float32")}, call("v0", "reshape", "x0", shape=(2, 7)))
    program = generalise(case.program, "n", 7)
    drawn, other = case.inputs[0], {"x0": np.ones((3, 2), "float32")}
    with Runner(Installation(plugin=str(PLUGINS / "fixed_size.py"))) as runner:
        assert is_cleared(GraphBench(runner, program, [drawn, drawn]), PLAIN, after("FixSize"))
        assert not is_cleared(
            GraphBench(runner, program, [drawn, drawn, other]), PLAIN, after("FixSize")
        )


def test_a_lowering_that_asks_for_its_setting_is_not_shared_between_levels():
    with Runner(Installation(plugin=str(PLUGINS / "wrong_at_level_4.py"))) as runner:
        for op in ("negative", "exp"):
            case = trial({"x0": X}, call("v0", op, "x0"))
            bench = GraphBench(runner, case.program, case.inputs, optimised=False)
            assert bench.verdict(PLAIN).failure is None
            assert bench.verdict(Config(level=4), PLAIN).failure.kind == "wrong-result"
