import json
import random
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from fuzzer.campaign.planning import Request
from fuzzer.cli.commands import run
from fuzzer.feedback.spotting import Seed
from fuzzer.store.finding import read_finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.replay import FAILS, rerun
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from generators.core.choices import Chooser
from generators.core.dtypes import STANDARD
from generators.core.profile import Profile
from generators.graph import opaque
from generators.kernel import ir, tables
from generators.kernel.drawing.tables import TABLES
from generators.kernel.grammar import is_worth_running
from generators.kernel.inputs import literals
from generators.kernel.ir import Buffer, Expr, Kernel, call, const, var
from generators.kernel.memory import Memory, Window
from generators.kernel.scalars import Unjudgeable
from oracles.catalogue.analysers import ANALYSERS
from oracles.catalogue.tir_passes import LEFT_OUT, PASSES
from oracles.checks.oracle import Scope
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.judging.compare import wrong_elements
from oracles.languages import LANGUAGES
from oracles.languages.kernel.bench import SERVICE, KernelBench
from oracles.languages.kernel.lowered import with_int32_indices
from oracles.languages.kernel.oracles import ORACLES
from oracles.languages.trials import bench_for, judge
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, ROOT, campaign, examples, fuzzer, profile_of, shipped
from tests.support import call as graph_call
from tests.support import trial as graph_trial

TIR = LANGUAGES["tir"]
PLAIN = Config("tir", level=0, guarded=True)
FAULTS = PLUGINS / "kernel_faults.py"
AT = var("i")


def table(x, count=8):
    store = ir.Store("Y", (AT,), x)
    kernel = Kernel(
        (Buffer("Y", (const(count),), x.dtype),), (ir.For("i", const(0), const(count), (store,)),)
    )
    return Trial("reference", kernel, ({"Y": np.zeros(count, x.dtype)},), WITNESS, PLAIN)


def through(trial, name):
    return replace(trial, baseline=PLAIN, subject=replace(PLAIN, passes=(Step(name),)))


def found(runner, trial):
    return Triage(runner).finding(trial, judge(runner, trial).failure)


def drawn(count, *features):
    operators = tuple(TIR.grammar.operators)
    profile = Profile("tir", operators, STANDARD, frozenset(operators), frozenset(features))
    return list(islice(examples(TIR.grammar.programs(profile, None), 1), count))


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(FAULTS))) as started:
        yield started


def test_drawn_kernels_are_stored_whole_and_tvm_parses_them(runner):
    kernels = drawn(60)
    assert len({name for kernel in kernels for name in kernel.operators}) > 40
    for kernel in kernels:
        assert TIR.grammar.from_json(json.loads(json.dumps(TIR.grammar.to_json(kernel)))) == kernel
        inputs, _ = next(TIR.grammar.runs(kernel, 1, TIR.witness(runner)))
        failure = TIR.bench(runner, kernel, [inputs], stock=True).lowered(PLAIN)[1]
        assert not failure or failure.stage != "construct", failure.message


def test_an_error_as_tvm_completes_a_valid_kernel_is_a_finding(runner):
    flag = ir.cast(ir.cast(var("x"), "bool"), "int32")
    store = ir.Store("Y", (flag,), const(1))
    block = ir.Block("b", (), (ir.Let("x", const(24)), store))
    trial = table(AT)
    finding = found(runner, replace(trial, program=replace(trial.program, body=(block,))))
    assert finding.kind == "internal-error" and script_fault(runner, finding) == ""


def test_every_pass_of_this_tvm_is_tested_or_left_out_for_a_reason(runner):
    assert set(runner.build.tir_passes) <= {*PASSES, *LEFT_OUT}
    assert len(set(runner.build.tir_passes) & set(PASSES)) >= 40


@pytest.mark.parametrize("stock", [False, True])
def test_a_right_kernel_is_cleared_by_the_screen_and_by_both_builds(runner, stock):
    trial = table(call("floordiv", call("sub", AT, const(3)), const(2)))
    assert TIR.is_cleared(bench_for(runner, trial), WITNESS, PLAIN)
    assert judge(runner, trial, stock=stock).is_right


@pytest.mark.parametrize("name", ANALYSERS)
def test_each_analyser_answers_and_a_right_answer_passes(runner, name):
    fused = call("add", call("mul", call("floordiv", AT, const(8)), const(8)), AT)
    x = call("lt", fused, const(9)) if not ANALYSERS[name].takes_integers else fused
    plain = call("add", const(3), call("mul", const(2), AT))
    questions = {"detect_linear_equation": plain, "IndexMap.inverse": AT}
    questions["Analyzer.rewrite_simplify"] = call("floordiv", call("mul", AT, const(4)), const(2))
    trial = through(table(questions.get(name, x)), name)
    assert judge(runner, trial).is_right and judge(runner, trial, stock=True).is_right
    assert name == "IndexMap.inverse" or bench_for(runner, trial).changes(trial.subject) == [True]


def test_a_bound_that_is_too_tight_is_found(faulty):
    trial = through(table(call("mul", AT, const(3))), "Analyzer.const_int_bound")
    finding = found(faulty, trial)
    assert (finding.kind, finding.blame) == ("wrong-result", "Analyzer.const_int_bound")
    assert script_fault(faulty, finding) == ""


def test_a_wrong_answer_is_shown_to_miscompile_a_kernel(runner):
    x = call("mul", call("floormod", call("sub", const(3), AT), const(4)), const(2))
    trial = through(table(x), "iter_map_simplify")
    failure = judge(runner, trial).failure
    assert failure.kind == "wrong-result"
    script = Triage(runner).script(trial, failure, sometimes=False)
    assert "# The default build miscompiles this kernel too." in script.body


def test_most_questions_for_analysers_are_tables():
    assert sum(map(bool, map(tables.table_of, drawn(40, TABLES)))) > 25


def test_divisions_of_different_forms_are_different_triggers():
    halved = call("floordiv", AT, const(2))
    forms = halved, call("floordiv", halved, const(2)), call("floordiv", AT, const(-2))
    assert len({tuple(TIR.grammar.sites(table(x).program)) for x in forms}) == 3


def test_a_write_past_a_buffer_is_found_though_the_output_is_right(faulty):
    finding = found(faulty, through(table(AT), "OneRoundMore"))
    assert finding.blame == "OneRoundMore" and script_fault(faulty, finding) == ""


def test_a_plugins_pass_on_kernels_is_tested_as_it_is(tmp_path):
    scope = "--ir", "tir", "--oracles", "passes", "--passes", "MinAsMax", "--ops", "min"
    status, summary = campaign(tmp_path, "--plugin", FAULTS, *scope, "--programs", 30)
    assert (status, summary["invalid"]) == (1, 0)
    finding = summary["findings"][0]
    assert (finding["ir"], finding["blame"]) == ("tir", "MinAsMax")
    assert finding["suspects"][0]["file"] == str(FAULTS)
    folder = tmp_path / "crashes" / finding["id"]
    view = (folder / "report.md").read_text().split("Before `MinAsMax`")[1].split("</details>")[0]
    before, after = view.split("After")
    assert "T.min(" in before and "T.max(" in after
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode
    assert fuzzer("replay", folder, "--plugin", FAULTS).returncode == 1


def test_a_kernel_runs_on_the_oldest_release(relay_runner):
    source = Buffer("A", (const(8),), "float32")
    trial = table(call("add", *[Expr("load", "float32", (AT,), "A")] * 2))
    kernel = replace(trial.program, params=(source, *trial.program.params))
    inputs = ({"A": np.arange(8, dtype="float32"), **trial.inputs[0]},)
    assert judge(relay_runner, replace(trial, program=kernel, inputs=inputs)).is_right
    assert judge(relay_runner, through(table(AT), "Analyzer.int_set")).is_right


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


def test_the_analyser_beneath_a_pass_is_the_first_suspect(runner):
    index = call("floormod", call("sub", const(3), AT), const(4))
    trial = table(index)
    kernel = tables.as_index(trial.program, index, 0, 3)
    inputs = ({**trial.inputs[0], "source": np.arange(4, dtype="int32")},)
    finding = located(runner, found(runner, replace(trial, program=kernel, inputs=inputs)))
    assert [suspect.function for suspect in finding.diagnosis.suspects[:2]] == [
        "iter_map_simplify",
        "FlattenBuffer",
    ]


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


def plans_of(runner, *arguments):
    run.configure(parser := ArgumentParser())
    return Request(parser.parse_args(arguments)).plans(runner.build)


def test_a_campaign_keeps_kernels_as_seeds(runner):
    (plan,) = plans_of(runner, "--ir", "tir")
    assert plan.admits(Seed("tir", "Mine", table(AT).program))


def test_an_oracle_that_only_another_language_can_run_leaves_kernels_out(runner):
    assert [plan.scope.ir for plan in plans_of(runner, "--oracles", "targets")] == ["relax"]
    with pytest.raises(SetupError, match="names no CPU"):
        plans_of(runner, "--ir", "tir", "--oracles", "targets")


def test_a_stored_finding_replays(runner):
    finding = read_finding(ROOT / "tests" / "data" / "formats" / "finding-tir.json")
    assert rerun(runner, finding).state == FAILS


def test_a_kernels_neighbours_differ_from_it_and_are_defined():
    seeds = tuple(drawn(5))
    profile = TIR.grammar.profile(tuple(TIR.grammar.operators), STANDARD)
    strategy = TIR.grammar.neighbours(TIR.grammar.around(profile, profile, seeds), None)
    neighbours = list(islice(examples(strategy, 1), 40))
    assert len(set(neighbours) - set(seeds)) > 30
    assert all(map(is_worth_running, neighbours))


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


def test_a_buffer_that_a_pass_has_left_with_too_few_strides_is_not_judged():
    buffer, memory = Buffer("B", (const(2), const(2)), "int32"), Memory(16)
    with pytest.raises(Unjudgeable):
        Window(buffer, memory, memory.cells("int32"), (2, 2), (1,), 0).place((0, 0), strict=False)


def test_a_stray_access_keeps_its_guard_though_it_crashes_without_one_too(runner):
    trial = read_finding(shipped("tir-crash-cache_read-fe71f730")).trial
    assert found(runner, TIR.guarded(trial)).trial.subject.guarded


def test_the_ir_before_a_schedule_is_not_called_the_input_of_its_last_step(runner):
    finding = read_finding(shipped("tir-crash-cache_read-fe71f730"))
    steps = [step.name for step in finding.trial.subject.schedule]
    assert len(steps) > 1
    assert TIR.view_pass(runner, finding.trial, steps[-1]).name == ", ".join(steps)


def test_a_lowered_window_with_int32_indices_takes_a_line_buffer(runner):
    pool = graph_call("v0", "nn.avg_pool1d", "x0", pool_size=(3,))
    graph = graph_trial({"x0": np.ones((1, 1, 8), "float32")}, pool).program
    kernel = with_int32_indices(runner.service(SERVICE).lowered_from(graph, False)[0])
    bench = KernelBench(runner, kernel, [])
    for seed in range(12):
        choose = Chooser(random.Random(seed).randint)
        list(ORACLES["schedule"].propose(Scope(runner.build, ir="tir"), bench, choose))
    assert bench.steps["rolling_buffer", "accepted"]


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


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "float16", "float32", "float64"])
def test_every_boundary_value_is_written_as_it_is(runner, dtype):
    numbers = [const(x, dtype) for x in literals(dtype)]
    case = table(numbers[0], len(numbers))
    stores = tuple(ir.Store("Y", (const(at),), x) for at, x in enumerate(numbers))
    case = replace(case, program=replace(case.program, body=stores))
    assert judge(runner, case).is_right and judge(runner, case, stock=True).is_right


def test_indices_are_not_narrowed_where_a_constant_would_not_fit():
    wide = call("min", ir.cast(AT, "int64"), const(2**40, "int64"))
    case = through(table(ir.cast(wide, "int32")), "ForceNarrowIndexToInt32")
    assert TIR.misuse(case.program, case.subject)


@pytest.mark.parametrize(("strides", "overlaps"), [((1, 0), True), ((1, 1), True), ((5, 2), False)])
def test_a_buffer_may_not_overlap_itself(strides, overlaps):
    buffer = Buffer("B", (const(2), const(2)), "int32", tuple(map(const, strides)))
    assert bool(TIR.misuse(replace(table(AT).program, buffers=(buffer,)), PLAIN)) == overlaps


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
