import random
from dataclasses import replace

import numpy as np
import pytest

from generators.core.choices import Chooser
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.graph.inputs import input_sets
from generators.graph.program import Param, Program, Region
from oracles import catalogue
from oracles.catalogue.switches import SWITCHES
from oracles.checks import passes
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from tests.support import call, profile_of, trial

RELAX = catalogue.PASSES["relax"]
LAYER = Program(
    (Param("x0", ("n", 3), "float32"), Param("w0", (3, 2), "float32", weight=True)),
    (),
    (call("v0", "negative", "w0"), call("v1", "matmul", "x0", "v0"), call("v2", "add", "v1", "v1")),
    ("v2",),
)
LOWERED = ("DispatchSortScan", "LegalizeOps", "ToNonDataflow", "RemovePurityChecking")


def config(*names):
    return Config(level=0, passes=tuple(map(Step, names)))


def bench_of(runner, program):
    return GraphBench(
        runner, program, *zip(*input_sets(program, 1, ("whole", "ordinary")), strict=True)
    )


def test_every_pass_of_this_tvm_is_exercised_or_has_a_reason(runner):
    assert set(runner.build.passes["relax"]) <= {*RELAX, *catalogue.LEFT_OUT["relax"]}
    assert set(RELAX).isdisjoint(catalogue.LEFT_OUT["relax"])


@pytest.mark.parametrize(
    ("names", "legal"),
    [
        (LOWERED, True),
        (("DataflowUseInplaceCalls", *LOWERED), True),
        ((*LOWERED, "RemovePurityChecking"), False),
        ((*LOWERED, "EliminateCommonSubexpr"), False),
        ((*LOWERED, "CallTIRRewrite", "LowerAllocTensor", "StaticPlanBlockMemory"), False),
        (("CallTIRRewrite",), False),
        (("DataflowUseInplaceCalls", "TopologicalSort"), False),
        (("BindParams", "LiftTransformParams"), False),
    ],
)
def test_which_sequences_are_legal(names, legal):
    assert catalogue.is_legal(LAYER, config(*names)) == legal


@pytest.mark.parametrize("training", [False, True])
def test_a_batch_norm_is_decomposed_only_for_its_own_mode(training):
    inputs = {"x0": np.ones((2, 3), "float32"), "x1": np.ones(3, "float32")}
    norm = call("v0 v1 v2", "nn.batch_norm", "x0", *["x1"] * 4, training=training)
    program = trial(inputs, norm).program
    assert catalogue.is_legal(program, config("DecomposeOpsForTraining")) == training
    assert catalogue.is_legal(program, config("DecomposeOpsForInference")) != training


@pytest.mark.parametrize(
    "name",
    [n for n, entry in RELAX.items() if entry.convention or entry.order.supersedes]
    + ["BindSymbolicVars"],
)
def test_a_pass_that_changes_the_call_or_lowers_raises_no_alarm(runner, name):
    subject = passes.extended(config(), RELAX[name], Chooser(random.Random(name).randint))
    assert catalogue.is_legal(LAYER, subject)
    verdict = bench_of(runner, LAYER).verdict(subject)
    assert verdict.executed and verdict.failure is None


@pytest.mark.parametrize(
    "name",
    [
        "AdjustMatmulOrder",
        "CombineParallelMatmul",
        "ConvertLayout",
        "DataflowUseInplaceCalls",
        "DecomposeOpsForInference",
        "EliminateCommonSubexpr",
        "ExpandMatmulOfSum",
        "FastMathTransform",
        "FoldBatchnormToConv2D",
        "FuseTransposeMatmul",
        "OptimizeLayoutTransform",
        "RemoveRedundantReshape",
        "ReorderPermuteDimsAfterConcat",
        "ReorderTakeAfterMatmul",
    ],
)
def test_a_named_pass_gets_programs_that_it_changes(runner, name):
    scope, changed = Scope(runner.build, passes=(name,)), 0
    for seed in range(80):
        rng = random.Random(seed)
        plain = profile_of(features=frozenset(), dtypes=("float32",), max_calls=6)
        profile = passes.ORACLE.bias(scope, plain, Chooser(rng.randint))
        program = draw_program(Builder(rng.randint, profile))
        if runs := input_sets(program, seed, ("whole",)):
            bench = GraphBench(runner, program, [runs[0][0]])
            pairs = passes.ORACLE.propose(scope, bench, Chooser(rng.randint))
            changed += any(bench.changes(subject) == [True] for _, subject in pairs)
        if changed == 3:
            break
    assert changed == 3


def test_proposals_are_legal_and_hold_sequences_and_switches(runner):
    scope, bench = Scope(runner.build), bench_of(runner, LAYER)
    choosers = (Chooser(random.Random(seed).randint) for seed in range(100))
    pairs = [pair for choose in choosers for pair in passes.ORACLE.propose(scope, bench, choose)]
    assert all(catalogue.is_legal(LAYER, side) for pair in pairs for side in pair)
    assert any(subject.options for _, subject in pairs)
    runs = [s for baseline, s in pairs if len(s.passes) > 1 and not baseline.passes]
    sequences = [s for s in runs if not any(RELAX[step.name].order.needs for step in s.passes)]
    assert any(bench.changes(s) == [True] * len(s.passes) for s in sequences)


@pytest.mark.parametrize(("dtype", "large"), [("float16", 100), ("float32", 1e30)])
def test_an_overflow_that_comes_of_regrouping_is_no_finding(runner, dtype, large):
    # (a @ b) @ c is 0. The cheaper a @ (b @ c) is 0 times infinity.
    shapes = {"x0": (8, 8), "x1": (8, 8), "x2": (8, 1)}
    inputs = {name: np.full(shape, large * (name != "x0"), dtype) for name, shape in shapes.items()}
    case = trial(inputs, call("v0", "matmul", "x0", "x1"), call("v1", "matmul", "v0", "x2"))
    bench, subject = GraphBench(runner, case.program, case.inputs), config("AdjustMatmulOrder")
    assert bench.changes(subject) == [True]
    verdict = bench.verdict(subject)
    assert verdict.executed and verdict.failure is None


def test_every_switch_keeps_a_right_program_right(runner):
    named = [(switch.name_among(runner.build.options), switch) for switch in SWITCHES]
    options = tuple(Step(name, (("value", s.values[0]),)) for name, s in named if name)
    verdict = bench_of(runner, LAYER).verdict(Config(level=4, options=options))
    assert len(options) >= 8 and verdict.executed and verdict.failure is None


def test_a_prerequisite_that_was_undone_must_run_again():
    undone = ("ToNonDataflow", "ConvertToDataflow")
    rest = ("DispatchSortScan", "LegalizeOps", "RemovePurityChecking", "CallTIRRewrite")
    assert not catalogue.is_legal(LAYER, config(*undone, *rest))
    choose = Chooser(random.Random(0).randint)
    mended = passes.extended(config(*undone), RELAX["CallTIRRewrite"], choose)
    assert catalogue.is_legal(LAYER, mended)


@pytest.mark.parametrize("build", ["runner", "relay_runner"])
@pytest.mark.parametrize(("bias", "block"), [("x0", 0), ("v1", 0), ("x0", 1)])
def test_a_pattern_is_fused_only_where_its_inner_values_stay_inside(request, build, bias, block):
    product, between = call("v0", "multiply", "x0", "x0"), call("v1", "negative", "v0")
    calls = [product, between] if bias == "v1" else [product]
    fusion = Step("FuseOpsByPattern", (("head", "relax.multiply"), ("bind_constants", True)))
    last = replace(call("v2", "add", "v0", bias), region=Region("dataflow", block))
    case = trial({"x0": np.ones(2, "float32")}, *calls, last)
    bench = bench_of(request.getfixturevalue(build), case.program)
    subject = Config(level=0, passes=(fusion,))
    assert bench.changes(subject) == [True]
    verdict = bench.verdict(subject)
    assert verdict.executed and verdict.failure is None


@pytest.mark.parametrize(
    "name",
    [
        *("LazySetOutput", "UpdateParamType", "UpdateVDevice"),
        *("AlterOpImpl", "MergeCompositeFunctions", "RewriteByPattern"),
    ],
)
def test_a_pass_that_its_caller_directs_changes_a_program_and_keeps_it_right(runner, name):
    inputs = {"x0": np.arange(6, dtype="float32").reshape(2, 3)}
    case = trial(inputs, call("v0", "multiply", "x0", "x0"), call("v1", "subtract", "v0", "x0"))
    subject = passes.extended(config(), RELAX[name], Chooser(lambda low, _high: low))
    bench = bench_of(runner, case.program)
    assert catalogue.is_legal(case.program, subject) and bench.changes(subject)[-1]
    assert bench.verdict(subject).is_right


def test_a_dtype_that_a_typing_rule_declines_is_a_refusal(runner):
    case = trial({"x0": np.ones(2, "float8_e5m2")}, call("v0", "tanh", "x0"))
    assert GraphBench(runner, case.program, case.inputs).verdict(config()).failure.kind == "refusal"
