import re

import numpy as np

from oracles.backends.common.stock import Stock
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, trial

LOW, HIGH = Config(level=0), Config(level=4)
X = {"x0": np.arange(64, dtype="float32")}
CHAIN = trial(X, call("v0", "add", "x0", "x0"), call("v1", "negative", "v0"))


def code_of(config):
    """The names of the kernels of a stock build, and its LLVM IR."""
    stock = Stock(CHAIN.program, "relax", {})
    stock.build(config, namespace := stock.namespace(config))
    code = namespace["executable"].mod.imports[0].inspect_source()
    return sorted(set(re.findall(r"define [^@]*@(\w+)_compute_\(", code))), code


def test_the_two_levels_are_different_code():
    (low_kernels, low), (high_kernels, high) = map(code_of, (LOW, HIGH))
    assert (low_kernels, high_kernels) == (["add", "tir_negative"], ["fused_add_tir_negative"])
    # Only LLVM's optimiser vectorises these loops.
    assert (" x float>" in low, " x float>" in high) == (False, True)


def test_different_builds_are_both_run(runner):
    bench = GraphBench(runner, CHAIN.program, CHAIN.inputs)
    assert bench.verdict(LOW).executed
    assert bench.verdict(HIGH, rival=LOW).executed


def test_builds_without_a_kernel_are_the_same_code(runner):
    identity = trial(X, outputs=("x0",))
    bench = GraphBench(runner, identity.program, identity.inputs)
    assert bench.verdict(LOW).executed
    verdict = bench.verdict(HIGH, rival=LOW)
    assert (verdict.vacuous, verdict.executed) == (True, False)


def test_a_pass_that_the_build_repeats_anyway_is_vacuous(runner):
    bench = GraphBench(runner, CHAIN.program, CHAIN.inputs)
    subject = Config(level=0, passes=(Step("LegalizeOps"),))
    assert bench.changes(subject) == [True]
    assert bench.verdict(LOW).executed
    assert bench.verdict(subject, rival=LOW).vacuous


def test_a_kernel_that_is_not_fused_is_compiled_again_at_level_4():
    case = trial(X, *CHAIN.program.calls, call("v2", "sin", "x0"), outputs=("v1", "v2"))
    with Runner(Installation(plugin=str(PLUGINS / "gated_kernel_pass.py"))) as faulty:
        bench = GraphBench(faulty, case.program, case.inputs, optimised=False)
        assert bench.verdict(LOW).is_right
        assert bench.verdict(HIGH, LOW).failure.kind == "wrong-result"
