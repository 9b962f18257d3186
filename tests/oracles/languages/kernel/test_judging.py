from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from generators.graph import opaque
from generators.kernel import ir
from generators.kernel.ir import Buffer, Expr, Kernel, call, const, var
from generators.kernel.memory import Memory, Window
from generators.kernel.scalars import Unjudgeable
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.judging.compare import wrong_elements
from oracles.languages import LANGUAGES
from oracles.languages.trials import bench_for, judge
from tests.oracles.languages.kernel.support import AT, PLAIN, TIR, table, through
from tests.support import examples, profile_of, shipped


def test_graphs_call_drawn_kernels_and_the_interpreter_judges_them(runner):
    relax = LANGUAGES["relax"]
    profile = profile_of(operators=("add", "tanh"), max_calls=3, features=frozenset())
    programs = islice(examples(relax.programs(runner, profile), 1), 400)
    program, inputs, seen = next(
        (program, inputs, seen)
        for program in programs
        if opaque.KERNEL in program.operators
        for inputs, seen in relax.grammar.runs(program, 1, relax.witness(runner))
        if not any(x.unknown.any() for x in seen.outputs)
    )
    assert seen.witness.startswith("an interpreter of TIR")
    assert judge(runner, Trial("reference", program, (inputs,), WITNESS, Config(level=0))).is_right


def test_a_buffer_that_a_pass_has_left_with_too_few_strides_is_not_judged():
    buffer, memory = Buffer("B", (const(2), const(2)), "int32"), Memory(16)
    with pytest.raises(Unjudgeable):
        Window(buffer, memory, memory.cells("int32"), (2, 2), (1,), 0).place((0, 0), strict=False)


def elementwise(make, values, dtype):
    x = Expr("load", values.dtype.name, (AT,), "A")
    shape, store = (const(values.size),), ir.Store("Y", (AT,), make(x))
    params = Buffer("A", shape, x.dtype), Buffer("Y", shape, dtype)
    kernel = Kernel(params, (ir.For("i", const(0), shape[0], (store,)),))
    given = {"A": values, "Y": np.zeros(values.size, dtype)}
    return Trial("reference", kernel, (given,), WITNESS, PLAIN)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_cast_must_go_to_the_nearest(runner, dtype):
    values = np.random.default_rng(0).uniform(0.004, 4, 200).astype("float32")
    case = elementwise(lambda x: ir.cast(x, dtype), values, dtype)
    (right,), nearest = bench_for(runner, case).reference(0).outputs, values.astype(dtype)
    bits = nearest.view(f"uint{8 * nearest.itemsize}")
    truncated = (bits - (nearest > values).astype(bits.dtype)).view(dtype)
    assert not wrong_elements(nearest, right).any()
    assert np.array_equal(wrong_elements(truncated, right), truncated != nearest)


def test_a_function_of_float8_may_not_give_zero(runner):
    values = np.array([0.5, 1, 3], "float8_e5m2")
    case = elementwise(lambda x: call("sqrt", x), values, "float8_e5m2")
    assert judge(runner, case).is_right
    assert wrong_elements(
        np.zeros_like(values), bench_for(runner, case).reference(0).outputs[0]
    ).all()


def test_the_screen_reads_llvms_intrinsics_and_calls_of_libm(runner):
    def screened(op, dtype):
        case = elementwise(lambda x: call(op, x), np.ones(3, dtype), dtype)
        return bench_for(runner, case).screened(PLAIN)

    assert all(screened(op, "float32").failure is None for op in ("exp", "erf", "floor"))
    assert screened("clz", "int32").failure is None


def test_an_unrelated_idle_division_excuses_no_divide_by_zero(runner):
    case = read_finding(shipped("tir-internal-error-compactbufferallocation-040837c0")).trial
    z, first = var("z"), (const(0),)
    divide = ir.Store("Q", first, call("floordiv", Expr("load", "int32", first, "Q"), z))
    kernel = replace(
        case.program,
        params=(*case.program.params, Buffer("Q", (const(1),), "int32"), z),
        body=(*case.program.body, ir.If(call("gt", z, const(100)), (divide,))),
    )
    given = {**case.inputs[0], "Q": np.int32([1]), "z": np.array(1, "int32")}
    assert (
        judge(runner, replace(case, program=kernel, inputs=(given,))).failure.kind
        == "internal-error"
    )


def test_a_divisor_that_folds_to_zero_where_it_never_runs_is_a_refusal(runner):
    quotient = call("floordiv", const(1), call("sub", const(2), const(2)))
    case = table(call("if_then_else", call("lt", AT, const(0)), quotient, AT))
    assert judge(runner, case).failure.kind == "refusal"
    assert bench_for(runner, case).screened(PLAIN).failure.kind == "refusal"


def test_indices_are_not_narrowed_where_a_constant_would_not_fit():
    wide = call("min", ir.cast(AT, "int64"), const(2**40, "int64"))
    case = through(table(ir.cast(wide, "int32")), "ForceNarrowIndexToInt32")
    assert TIR.misuse(case.program, case.subject)


@pytest.mark.parametrize(("strides", "overlaps"), [((1, 0), True), ((1, 1), True), ((5, 2), False)])
def test_a_buffer_may_not_overlap_itself(strides, overlaps):
    buffer = Buffer("B", (const(2), const(2)), "int32", tuple(map(const, strides)))
    assert bool(TIR.misuse(replace(table(AT).program, buffers=(buffer,)), PLAIN)) == overlaps
