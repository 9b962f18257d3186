import json
from dataclasses import replace

import numpy as np
import pytest

from generators.kernel import ir
from generators.kernel.inputs import literals
from generators.kernel.ir import Buffer, Expr, call, const
from oracles.config import WITNESS, Config
from oracles.languages.trials import bench_for, judge
from tests.oracles.languages.kernel.support import (
    AT,
    PLAIN,
    TIR,
    drawn,
    table,
    through,
)


def test_drawn_kernels_are_stored_whole_and_tvm_parses_them(runner):
    kernels = drawn(60)
    assert len({name for kernel in kernels for name in kernel.operators}) > 40
    for kernel in kernels:
        assert TIR.grammar.from_json(json.loads(json.dumps(TIR.grammar.to_json(kernel)))) == kernel
        inputs, _ = next(TIR.grammar.runs(kernel, 1, TIR.witness(runner)))
        failure = TIR.bench(runner, kernel, [inputs], stock=True).lowered(PLAIN)[1]
        assert not failure or failure.stage != "construct", failure.message


@pytest.mark.parametrize("stock", [False, True])
def test_a_right_kernel_is_cleared_by_the_screen_and_by_both_builds(runner, stock):
    trial = table(call("floordiv", call("sub", AT, const(3)), const(2)))
    assert TIR.is_cleared(bench_for(runner, trial), WITNESS, PLAIN)
    assert judge(runner, trial, stock=stock).is_right


def test_a_kernel_runs_on_the_oldest_release(relay_runner):
    source = Buffer("A", (const(8),), "float32")
    trial = table(call("add", *[Expr("load", "float32", (AT,), "A")] * 2))
    kernel = replace(trial.program, params=(source, *trial.program.params))
    inputs = ({"A": np.arange(8, dtype="float32"), **trial.inputs[0]},)
    assert judge(relay_runner, replace(trial, program=kernel, inputs=inputs)).is_right
    assert judge(relay_runner, through(table(AT), "Analyzer.int_set")).is_right


def test_a_float64_beyond_the_range_of_float32_can_be_written(runner):
    assert judge(runner, table(const(-1e300, "float64"))).is_right


def test_a_guarded_kernel_runs_on_an_emulated_processor_through_the_stock_build(runner):
    if runner.build.devices.get("neon", ("",))[0] != "qemu":
        pytest.skip("it needs qemu-user and gcc-aarch64-linux-gnu")
    case = replace(table(AT), subject=Config("tir", target="neon", guarded=True))
    assert judge(runner, case, stock=True).is_right


def test_an_intrinsic_that_an_older_release_lacks_is_a_refusal(relay_runner):
    case = table(call("fabs", ir.cast(AT, "bfloat16")))
    assert judge(relay_runner, case).failure.kind == "refusal"


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "float16", "float32", "float64"])
def test_every_boundary_value_is_written_as_it_is(runner, dtype):
    numbers = [const(x, dtype) for x in literals(dtype)]
    case = table(numbers[0], len(numbers))
    stores = tuple(ir.Store("Y", (const(at),), x) for at, x in enumerate(numbers))
    case = replace(case, program=replace(case.program, body=stores))
    assert judge(runner, case).is_right and judge(runner, case, stock=True).is_right
