"""PyTorch modules through TVM's importer: who is blamed, and for what."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.replay import FAILS, rerun
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from fuzzer.triage.writeup import report_markdown
from generators.core.choices import Chooser
from generators.model.program import Leaf
from oracles.catalogue.torch_options import LARGER_EXAMPLE, UNDECOMPOSED
from oracles.checks.oracle import REFERENCE, Scope
from oracles.config import Config, Step
from oracles.languages.trials import bench_for, judge
from oracles.outcome import Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, ROOT, shipped
from tests.torch_support import GRAMMAR, TORCH, cond, evaluated, models, node, trial

pytestmark = pytest.mark.torch

X = {"x0": np.float32([[-1, 2, 3], [4, -5, 6]])}


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "torch_faults.py"))) as started:
        yield started


@pytest.mark.parametrize("option", ["", *TORCH.options])
def test_a_right_import_passes_with_each_option(runner, option):
    weight = np.float32([[1, 2, 3]])
    calls = node("v0", "linear", "input=x0 weight=c0"), node("v1", "relu", "self=v0")
    case = trial(runner, {**X, "c0": weight}, *calls, options=[option] * bool(option))
    leaves = Leaf("x0", dynamic=(0,)), Leaf("c0", "parameter", weight)
    case = replace(case, program=replace(case.program, leaves=leaves), inputs=(X,))
    assert judge(runner, case, stock=True).is_right
    assert TORCH.is_cleared(bench_for(runner, case), case.baseline, case.subject)


def test_the_quick_decomposition_gives_the_graph_of_pytorchs_own(runner):
    names = "linear layer_norm upsample_nearest2d scaled_dot_product_attention add_ einsum pad"
    frontend = runner.service(TORCH.bench.service)
    for name in names.split():
        model = models(runner, [f"aten.{name}"], seed=1, max_calls=1)()
        with runner.waiting(60):
            quick, stock = (frontend.graph(model, Config("torch"), way) for way in (False, True))
        assert "torch.ops.aten" in quick and quick == stock


def test_a_fault_is_blamed_on_the_call_that_an_operator_decomposes_into(faulty):
    calls = node("v0", "abs", "self=x0"), node("v1", "mish", "self=v0")
    case = trial(faulty, X, *calls)
    failure = judge(faulty, case).failure
    assert (failure.kind, failure.stage) == ("wrong-result", "import")
    finding = Triage(faulty).finding(*TORCH.underlying(faulty, case, failure))
    assert finding.trial.program.operators == ["aten.tanh"]
    assert "class Net(torch.nn.Module)" in finding.script.module
    assert f"PyTorch: {faulty.build.packages['torch']}" in report_markdown(finding)


def test_a_fault_in_a_branch_is_reduced_to_its_call(faulty):
    arms = node("v0", "tanh", "self=x0"), node("v1", "neg", "self=x0")
    taken, other = (
        trial(faulty, {**X, "x1": np.bool_(holds)}, cond("v2", "x1", X["x0"], *arms))
        for holds in (True, False)
    )
    assert judge(faulty, other).is_right
    finding = Triage(faulty).finding(taken, judge(faulty, taken).failure)
    assert finding.trial.program.operators == ["aten.tanh"]


def test_a_module_that_is_declined_as_it_is_is_always_tried_decomposed(runner):
    bench = bench_for(runner, trial(runner, X, node("v0", "mish", "self=x0")))
    scope, counts = Scope(runner.build, "torch"), set()
    for seed in range(10):
        pairs = TORCH.oracles[REFERENCE].propose(scope, bench, Chooser(random.Random(seed).randint))
        configs = [subject for _, subject in pairs]
        assert Step(UNDECOMPOSED) not in configs[-1].importer
        counts.add(len(configs))
    assert counts == {1, 2}


def dynamic(case, axis=0):
    leaves = Leaf("x0", dynamic=(axis,)), *case.program.leaves[1:]
    return replace(case, program=replace(case.program, leaves=leaves))


def test_a_size_that_the_importer_takes_from_the_example_shows_with_a_larger_one(faulty):
    call = node("v0", "new_ones", "self=x0", size=("size0",))
    assert judge(faulty, dynamic(trial(faulty, X, call))).is_right
    failure = judge(faulty, dynamic(trial(faulty, X, call, options=[LARGER_EXAMPLE]))).failure
    assert "float32[4] where float32[2] is expected" in failure.message


def test_a_size_that_the_export_fixes_is_not_tvms_fault(runner):
    # Its decomposition unrolls the steps of the example.
    ones = {"x0": (2, 1, 1), "x1": (1, 1, 1), "x2": (1, 1)}
    flags = dict.fromkeys(("has_biases", "train", "bidirectional", "batch_first"), False)
    operands = "input=x0 hx=x1 params=x2 params=x2"
    call = node("v0 v1", "rnn_tanh", operands, num_layers=1, dropout=0.0, **flags)
    inputs = {name: np.ones(shape, "float32") for name, shape in ones.items()}
    failure = judge(runner, dynamic(trial(runner, inputs, call, options=[LARGER_EXAMPLE]))).failure
    assert not failure.is_finding and "fixes a size" in failure.message


def test_an_import_failure_is_not_shown_at_a_size_that_the_export_rejects(runner):
    inputs = {"x0": np.ones(3, "float32"), "x1": np.ones((1, 1), "float32")}
    call = node("v0", "adaptive_avg_pool1d", "self=x1 sized=x0", output_size=("size0-2",))
    failure = judge(runner, dynamic(trial(runner, inputs, call, options=[LARGER_EXAMPLE]))).failure
    assert "fixes a size" in failure.message


@pytest.mark.parametrize("operator", ["hardswish", "hardsigmoid"])
def test_a_decomposition_that_fails_or_is_wrong_is_not_tvms_fault(faulty, operator):
    case = trial(faulty, X, node("v0", operator, "self=x0"))
    failure = judge(faulty, case, stock=True).failure
    assert not failure.is_finding and "torch.export" in failure.message


def test_an_accident_that_sounds_like_a_refusal_is_a_finding(runner):
    case = trial(runner, X, node("v0 v1", "chunk", "self=x0", chunks=2, dim=1))
    failure = judge(runner, dynamic(case, 1)).failure
    assert failure.kind == "internal-error" and "unsupported operand" in failure.message


def test_ranks_that_the_importer_says_it_expects_are_a_limit(runner):
    call = node("v0", "scaled_dot_product_attention", "query=x0 key=x0 value=x0")
    case = trial(runner, {"x0": X["x0"][None]}, call, options=["no_decomposition"])
    failure = judge(runner, case).failure
    assert not failure.is_finding and "expects 2D or 4D" in failure.message


def test_a_stored_finding_replays_and_its_script_fails(runner):
    finding = read_finding(ROOT / "tests" / "data" / "formats" / "finding-2-torch.json")
    assert rerun(runner, finding).state == FAILS
    done = subprocess.run([sys.executable, "-c", finding.script.text()], capture_output=True)
    assert b"AssertionError" in done.stderr


def test_without_pytorch_it_says_how_to_get_it(runner):
    assert TORCH.obstacle(runner.build) is None
    assert 'pip install ".[torch]"' in TORCH.obstacle(replace(runner.build, packages={}))


def test_a_sandbox_and_a_plugins_scripts_load_pytorch_only_if_they_ask_for_it(faulty):
    script = "import sys, tvm.relax; assert 'torch' not in sys.modules; import torch"
    with Runner(Installation()) as plain:
        for started in (plain, faulty):
            with started.fresh(), started.waiting(300):
                assert started.tvm.run_script(script, 300, None) == "[passed]"


def test_most_of_what_the_importer_has_is_drawn(runner):
    theirs = set(runner.service(TORCH.bench.service).converters())
    (lacking,) = TORCH.gaps(runner).values()
    assert len(theirs & set(GRAMMAR.operators)) >= 150
    assert "aten._sparse_mm" in lacking and "aten.mean" not in lacking


def test_a_result_that_the_importer_leaves_out_is_a_finding(runner):
    product = node("v0", "addmm", "self=x0 mat1=x0 mat2=x0", alpha=0, beta=0)
    case = trial(runner, {"x0": np.float32([[1]])}, product, options=["no_decomposition"])
    finding = Triage(runner).finding(case, judge(runner, case).failure)
    assert (finding.kind, finding.observed) == ("wrong-result", ())
    assert script_fault(runner, finding) == ""


def test_the_script_of_an_unwritten_truth_value_keeps_its_poison(runner):
    case = trial(runner, {"x0": np.float32([])}, node("v0", "all", "self=x0"))
    finding = Triage(runner).finding(case, Failure("wrong-result", "garbage", "run"))
    assert finding.trial.subject.guarded and script_fault(runner, finding) == ""


def test_the_fast_build_checks_the_strides_of_an_empty_tensor_as_tvm_does(runner):
    case = read_finding(shipped("torch-internal-error-aten-abs-a28cf2c7")).trial
    fast = bench_for(runner, case).verdict(case.subject)
    assert "strides" in fast.failure.message


def only_output(runner, inputs, *nodes):
    return evaluated(runner, inputs, *nodes)[2].outputs[-1]


@pytest.mark.parametrize(
    ("call", "values"),
    [
        (node("v0", "round", "self=x0"), [0.5, 2.5]),
        (node("v0", "threshold", "self=x0", threshold=1, value=5), [1]),
        (node("v0", "remainder", "self=x0", other=2), [4, -4]),
        (node("v0", "floor_divide", "self=x0", other=2), [4, -4]),
    ],
)
def test_an_exact_operand_at_a_step_has_one_right_result(runner, call, values):
    assert only_output(runner, {"x0": np.float32(values)}, call).radius.max() < 1e-4


def test_a_wider_result_is_held_to_its_own_precision(runner):
    halves = {"x0": np.float16([1000, 0.25, 0.25, 0.25])}
    assert only_output(runner, halves, node("v0", "sum", "self=x0", dtype="float32")).radius < 0.01


def test_only_a_tie_within_its_row_leaves_an_index_unjudged(runner):
    rows = {"x0": np.float32([[3, 1, 2], [1, 2, 1]])}
    order = only_output(runner, rows, node("v0", "argsort", "self=x0"))
    assert order.unknown.tolist() == [[False] * 3, [True, True, False]]
    waves = node("v0", "sin", "self=x0"), node("v1", "argmin", "self=v0", dim=1)
    assert only_output(runner, rows, *waves).unknown.tolist() == [False, True]


def test_a_wrong_value_is_not_put_down_to_a_result_that_the_module_never_takes(runner):
    pool = node("v0", "max_pool2d", "self=x0", kernel_size=(2, 2))
    case = trial(runner, {"x0": np.float32(np.arange(16)).reshape(1, 1, 4, 4)}, pool)
    assert not TORCH.underlying(runner, case, Failure("wrong-result", "of a later call", "import"))


def test_an_importer_that_edits_the_exported_graph_is_blamed_and_its_script_fails(faulty):
    case = trial(faulty, X, node("v0", "asinh", "self=x0"), options=[UNDECOMPOSED])
    assert (failure := judge(faulty, case).failure).kind == "wrong-result"
    assert script_fault(faulty, Triage(faulty).finding(case, failure)) == ""
