from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.replay import FAILS, rerun
from fuzzer.triage.script_check import script_fault
from generators.kernel import ir, tables
from generators.kernel.ir import Buffer, Expr, Kernel, call, const, var
from oracles.config import Config
from oracles.languages.kernel.bench import KernelBench
from oracles.languages.trials import bench_for, judge
from tests.oracles.languages.kernel.support import AT, PLAIN, TIR, found, table, through
from tests.support import ROOT, shipped


def test_an_error_as_tvm_completes_a_valid_kernel_is_a_finding(runner):
    flag = ir.cast(ir.cast(var("x"), "bool"), "int32")
    store = ir.Store("Y", (flag,), const(1))
    block = ir.Block("b", (), (ir.Let("x", const(24)), store))
    trial = table(AT)
    finding = found(runner, replace(trial, program=replace(trial.program, body=(block,))))
    assert finding.kind == "internal-error" and script_fault(runner, finding) == ""


def test_divisions_of_different_forms_are_different_triggers():
    halved = call("floordiv", AT, const(2))
    forms = halved, call("floordiv", halved, const(2)), call("floordiv", AT, const(-2))
    assert len({tuple(TIR.grammar.sites(table(x).program)) for x in forms}) == 3


def test_a_write_past_a_buffer_is_found_though_the_output_is_right(faulty):
    finding = found(faulty, through(table(AT), "OneRoundMore"))
    assert finding.blame == "OneRoundMore" and script_fault(faulty, finding) == ""


def test_a_temporary_that_is_read_too_early_is_not_right_by_an_earlier_call(faulty):
    trial = table(Expr("load", "int32", (AT,), "B"), 512)
    (read,) = trial.program.body
    write = ir.For("j", read.start, read.extent, (ir.Store("B", (var("j"),), var("j")),))
    temporary = ir.Allocate(Buffer("B", (read.extent,), "int32"))
    trial = replace(trial, program=replace(trial.program, body=(temporary, write, read)))
    with faulty.fresh():
        assert judge(faulty, through(trial, "SwapsLastTwo")).failure.kind == "wrong-result"
    assert judge(faulty, trial).is_right


def test_a_variable_out_of_scope_is_blamed_on_the_pass_that_moved_it(runner):
    limit = ir.Let("x", Expr("load", "int32", (const(0),), "Y"))
    chosen = call("if_then_else", call("gt", AT, var("x")), const(1), const(2))
    trial = table(chosen)
    (loop,) = trial.program.body
    hinted = replace(
        loop, body=(limit, *loop.body), annotations=(("pragma_loop_partition_hint", 1),)
    )
    finding = found(runner, replace(trial, program=replace(trial.program, body=(hinted,))))
    assert (finding.failure.culprit, finding.blame) == ("MakePackedAPI", "LoopPartition")
    assert finding.pass_view.after


def test_a_stored_finding_replays(runner):
    finding = read_finding(ROOT / "tests" / "data" / "formats" / "finding-tir.json")
    assert rerun(runner, finding).state == FAILS


def test_a_stray_access_keeps_its_guard_though_it_crashes_without_one_too(runner):
    trial = read_finding(shipped("tir-crash-cache_read-fe71f730")).trial
    assert found(runner, TIR.guarded(trial)).trial.subject.guarded


def test_the_ir_before_a_schedule_is_not_called_the_input_of_its_last_step(runner):
    finding = read_finding(shipped("tir-crash-cache_read-fe71f730"))
    steps = [step.name for step in finding.trial.subject.schedule]
    assert len(steps) > 1
    assert TIR.view_pass(runner, finding.trial, steps[-1]).name == ", ".join(steps)


def test_an_error_in_simplifying_a_slice_is_tvms(runner):
    def wide(n):
        return const(n, "int64")

    v = var("v", "int64")
    scaled = call("sub", call("add", call("mul", v, wide(2**63 - 1)), v), wide(2))
    start = call("add", call("floordiv", scaled, wide(5)), wide(1))
    window = ir.Match(Buffer("m", (wide(1),), "int32"), "b", (start,))
    axis = ir.Axis("v", "spatial", wide(0), wide(1), var("i", "int64"))
    block = ir.Block("b0", (axis,), (ir.Store("m", (wide(0),), const(1)),), matches=(window,))
    loop = ir.For("i", wide(0), wide(1), (block,), "serial")
    kernel = Kernel((Buffer("b", (wide(2),), "int32"),), (loop,))
    bench = KernelBench(runner, kernel, [{"b": np.zeros(2, "int32")}])
    failure = bench.verdict(Config("tir", level=0)).failure
    assert failure.kind == "internal-error" and "exceeds range" in failure.message


def test_a_stray_read_that_a_new_process_lacks_is_found_as_its_index(runner):
    wrapped = Expr("cast", "int32", (Expr("cast", "uint16", (call("sub", const(2), AT),)),))
    read = Expr("load", "int32", (call("floormod", wrapped, const(64)),), "a", 1)
    # Whatever lies there is hardly ever this.
    trial = table(Expr("cast", "int32", (call("eq", read, const(123456789)),)), 4)
    kernel = replace(
        trial.program, params=(*trial.program.params, Buffer("a", (const(64),), "int32"))
    )
    trial = replace(
        trial, program=kernel, inputs=({**trial.inputs[0], "a": np.zeros(64, "int32")},)
    )
    seen = bench_for(runner, trial).screened(PLAIN).failure
    assert "outside the shape" in seen.message
    steadier, failure = TIR.steadier(runner, trial)
    assert tables.table_of(steadier.program) and failure.culprit == seen.culprit
    assert judge(runner, steadier, stock=True).failure.kind == "wrong-result"


@pytest.mark.parametrize(
    ("name", "kind"), [("DropsWhere", "wrong-result"), ("StrayVariable", "invalid-ir")]
)
def test_a_plugins_pass_is_judged_on_a_kernel_with_blocks(faulty, name, kind):
    trial = table(const(1))
    (loop,) = trial.program.body
    axis = ir.Axis("v", "spatial", const(0), const(8), AT)
    store = ir.Store("Y", (var("v"),), const(1))
    block = ir.Block("b", (axis,), (store,), predicate=call("lt", AT, const(4)))
    kernel = replace(trial.program, body=(replace(loop, body=(block,)),))
    finding = found(faulty, through(replace(trial, program=kernel), name))
    assert (finding.kind, finding.blame) == (kind, name)
    assert script_fault(faulty, finding) == ""
