"""The detection benchmark: each planted fault is one, and findings are credited rightly."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.detection import known, regressions
from benchmarks.detection.crediting import replayer
from benchmarks.detection.faults import FAULTS, IN_ONE_PASS, REGRESSIONS, SITES, select
from benchmarks.detection.scoring import Score
from fuzzer.store.finding import read_finding
from fuzzer.store.store import Store
from generators.graph.program import Constant, Region
from generators.graph.symbols import generalise
from oracles.checks import targets
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import SetupError
from tests import support
from tests.support import ROOT, call, trial


def ramp(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)).reshape(shape) - 3).astype(dtype)


def one(op, *arrays, subject=None, **attrs):
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    return trial(inputs, call("v0", op, *inputs, **attrs), subject=subject)


def on(x, *calls, c0=None, **keywords):
    constants = () if c0 is None else (Constant("c0", np.asarray(c0, "float32")),)
    return trial({"x0": x}, *calls, constants=constants, **keywords)


MEAN = one("mean", ramp(7) + 5)
CUDA = Config(target="cuda")
WITNESSES = {
    "padding_ends_swapped": one(
        "nn.conv2d", ramp(1, 1, 1, 2), ramp(1, 1, 1, 1), padding=(1, 0, 0, 0)
    ),
    "ceil_mode_counts_padding": one(
        "nn.avg_pool2d", ramp(1, 1, 2, 2), pool_size=(2, 2), padding=(1, 1, 1, 1), ceil_mode=True
    ),
    "wrap_clips": one("take", ramp(3), np.array([3]), axis=0, mode="wrap"),
    "logical_shift": one("right_shift", np.int16([-4]), np.int16([1])),
    "single_precision": one("log", np.float64([3])),
    "narrow_accumulator": one("matmul", np.int8([100]), np.int8([100]), out_dtype="int32"),
    "inverse_permutation": one("permute_dims", ramp(2, 2, 2, 1, 1), axes=(1, 2, 0, 3, 4)),
    "remainder_dropped": one("sum", ramp(65)),
    "last_of_a_tie": one("argmin", np.float32([1, 1])),
    "empty_operand_ends_copy": one("concat", ramp(0), ramp(2), axis=0),
    "unshifted_exponent": one("nn.log_softmax", np.float32([100, 101])),
    "repeats_overrun": one("tile", ramp(2), repeats=(2, 1)),
    "negative_axis_unsorted": one("expand_dims", ramp(2), axis=(0, -1)),
    "division_rounds_down": one("divide", np.int32([-3]), np.int32([2]), subject=Config(level=4)),
    "pad_value_lost": one("nn.pad", ramp(2), pad_width=(1, 0), pad_value=1.0, subject=CUDA),
    "barrier_dropped": one("sort", ramp(2, 40) % 7, subject=CUDA),
    "symbol_counts_as_one": replace(MEAN, program=generalise(MEAN.program, "n", 7)),
    "neutral_operand_broadcasts": on(ramp(1), call("v0", "add", "x0", "c0"), c0=[0, 0]),
    "constants_swap_for_ever": on(ramp(1), call("v0", "multiply", "c0", "c0"), c0=2),
    "permutations_misordered": on(
        ramp(2, 2, 2),
        call("v0", "permute_dims", "x0", axes=(1, 0, 2)),
        call("v1", "permute_dims", "v0", axes=(0, 2, 1)),
    ),
    "narrowing_cast_skipped": on(
        np.float32([1.5]),
        call("v0", "astype", "x0", dtype="int32"),
        call("v1", "astype", "v0", dtype="float32"),
    ),
    "zeros_become_padding": on(
        ramp(1, 1, 1, 1),
        call("v0", "nn.pad", "x0", pad_width=(0, 0, 0, 0, 0, 0, 1, 0)),
        call("v1", "nn.max_pool2d", "v0", pool_size=(1, 2)),
    ),
    "negative_scale_hoisted": on(
        ramp(1), call("v0", "multiply", "x0", "c0"), call("v1", "nn.relu", "v0"), c0=-2
    ),
    "broadcast_summed_once": on(
        ramp(2), call("v0", "add", "x0", "c0"), call("v1", "sum", "v0"), c0=[1]
    ),
    "attributes_not_compared": on(
        ramp(2, 2),
        call("v0", "flip", "x0", axis=0),
        call("v1", "flip", "x0", axis=1),
        outputs=("v0", "v1"),
    ),
    "variable_leaves_block": on(
        ramp(1),
        call("v0", "negative", "x0"),
        call("v1", "negative", "v0"),
        replace(call("v2", "negative", "v1"), region=Region("plain", 1)),
        replace(call("v3", "negative", "x0"), region=Region("dataflow", 2)),
        outputs=("v2", "v3"),
    ),
    "integer_quotients_joined": trial(
        {"x0": np.int32([1]), "x1": np.int32([2])},
        call("v0", "divide", "x0", "x1"),
        call("v1", "divide", "x0", "x1"),
        call("v2", "add", "v0", "v1"),
    ),
    "unlike_permutations_sunk": on(
        ramp(2, 2),
        call("v0", "permute_dims", "x0", axes=(1, 0)),
        call("v1", "permute_dims", "x0", axes=(0, 1)),
        call("v2", "add", "v0", "v1"),
    ),
    "inner_axes_not_compared": on(
        ramp(2, 2),
        call("v0", "mean", "x0", axis=(0,), keepdims=True),
        call("v1", "subtract", "x0", "v0"),
        call("v2", "square", "v1"),
        call("v3", "mean", "v2", axis=(1,)),
    ),
    "unrolled_tail_lost": one("max", ramp(17)),
}
KINDS = {
    "repeats_overrun": "crash",
    "negative_axis_unsorted": "internal-error",
    "neutral_operand_broadcasts": "invalid-ir",
    "variable_leaves_block": "invalid-ir",
    "constants_swap_for_ever": "hang",
}


@pytest.fixture(scope="module")
def tvm():
    with replayer(list(FAULTS)) as started:
        yield started


@pytest.mark.parametrize("name", FAULTS)
def test_a_witness_fails_with_its_fault_and_with_no_other(tvm, name):
    case, site, kind = WITNESSES[name], FAULTS[name].site, KINDS.get(name, "wrong-result")
    if site in tvm.runner.build.plugin_passes:
        case = replace(case, subject=Config(passes=(Step(site),)))
    if case.subject == CUDA and not targets.device_for(tvm.runner, "cuda").executes:
        (pytest.fail if os.environ.get("FUZZER_REQUIRE_ALL") else pytest.skip)("nothing runs CUDA")
    select(tvm.folder, FAULTS.keys() - {name})
    verdict = judge(tvm.runner, case)
    assert (verdict.failure, verdict.executed) == (None, True)
    select(tvm.folder, [name])
    # In a new process, since each keeps what it has made of a program.
    with tvm.runner.fresh(), tvm.runner.waiting(1 if kind == "hang" else 30):
        assert judge(tvm.runner, case).failure.kind == kind


def shipped(prefix):
    return read_finding(support.shipped(prefix))


def through(*calls, arguments=None, **inputs):
    """Its pass is filled in from the fault's site."""
    constants = tuple(Constant(n, inputs.pop(n)) for n in list(inputs) if n[0] == "c")
    used = {arg for each in calls for arg in each.args}
    outputs = tuple(name for each in calls for name in each.results if name not in used)
    subject = Config(passes=(Step("", tuple((arguments or {}).items())),))
    return trial(inputs, *calls, constants=constants, outputs=outputs, subject=subject)


SUM = one("sum", ramp(7))
CONVOLUTION = call("v0", "nn.conv2d", "x0", "x1")
BRANCHES = (call("v0", "matmul", "x0", "x1"), call("v1", "matmul", "x0", "x2"))
# A witness of each, and the shipped finding that it is most like.
SECOND_BUGS = {
    "difference_reversed": (one("log_add_exp", ramp(1), -ramp(1)), "wrong-result-log_add_exp"),
    "scattered_minimum_is_maximum": (
        one("scatter_elements", ramp(1), np.array([0]), -ramp(1), axis=0, reduction="min"),
        "wrong-result-scatter_elements",
    ),
    "epsilon_not_passed": (
        one("nn.layer_norm", ramp(2), ramp(2), ramp(2), axes=(-1,), epsilon=0.1),
        "wrong-result-nn-layer_norm",
    ),
    "gamma_and_beta_swapped": (
        one(
            "nn.group_norm",
            ramp(1, 1, 2),
            ramp(1),
            -ramp(1),
            num_groups=1,
            channel_axis=1,
            axes=(2,),
        ),
        "wrong-result-nn-group_norm",
    ),
    "bytes_compared_as_signed": (one("argmax", np.uint8([1, 200])), "wrong-result-argmax"),
    "count_of_one_axis": (one("mean", ramp(2, 2)), "wrong-result-mean"),
    "symbolic_loop_starts_at_one": (
        replace(SUM, program=generalise(SUM.program, "n", 7)),
        "wrong-result-sum",
    ),
    "sections_start_at_zero": (
        on(ramp(3), call("v0 v1 v2", "split", "x0", indices_or_sections=3, axis=0)),
        "internal-error-split-f2bb0943",
    ),
    "least_positive_for_lowest": (one("max", ramp(2, dtype="float64")), "edge-value-max"),
    "general_repeat_tiles": (
        one("repeat", ramp(1, 1, 1, 2), repeats=2, axis=3),
        "internal-error-repeat",
    ),
    "live_operand_overwritten": (
        through(
            call("v0", "multiply", "x0", "x0"),
            call("v1", "add", "v0", "x0"),
            call("v2", "multiply", "v0", "v1"),
            x0=ramp(2),
        ),
        "wrong-result-dataflowuseinplacecalls-66b80afc",
    ),
    "left_term_repeated": (
        through(
            call("v0", "add", "x0", "x1"),
            call("v1", "matmul", "v0", "x0"),
            x0=ramp(2),
            x1=ramp(2) + 1,
        ),
        "wrong-result-expandmatmulofsum",
    ),
    "vector_left_as_column": (
        through(
            BRANCHES[0], call("v1", "matmul", "v0", "x2"), x0=ramp(2, 2), x1=ramp(2, 2), x2=ramp(2)
        ),
        "invalid-ir-adjustmatmulorder",
    ),
    "branch_offset_lost": (
        through(*BRANCHES, x0=ramp(1, 2), x1=ramp(2, 2), x2=-ramp(2, 2)),
        "internal-error-combineparallelmatmul-11dfd38f",
    ),
    "batch_counted_twice": (
        through(*BRANCHES, x0=ramp(2, 1, 2), x1=ramp(2, 2), x2=-ramp(2, 2)),
        "internal-error-combineparallelmatmul-11dfd38f",
    ),
    "softmax_axis_not_converted": (
        through(
            CONVOLUTION,
            call("v1", "nn.softmax", "v0", axis=1),
            arguments={"layouts": ("NHWC", "OHWI")},
            x0=ramp(1, 1, 1, 1),
            x1=ramp(2, 1, 1, 1),
        ),
        "wrong-result-convertlayout-da9365e8",
    ),
    "square_kernel_transposed": (
        through(
            CONVOLUTION,
            arguments={"layouts": ("NCHW", "HWIO")},
            x0=ramp(1, 1, 2, 2),
            x1=ramp(1, 1, 2, 2),
        ),
        "wrong-result-convertlayout-ed63ffa9",
    ),
    "cast_cached_by_type": (
        through(BRANCHES[0], arguments={"out_dtype": "float32"}, x0=ramp(2), x1=-ramp(2)),
        "wrong-result-tomixedprecision",
    ),
    "folded_remainder_floors": (
        through(call("v0", "mod", "c0", "c1"), c0=np.int32([-3]), c1=np.int32([2])),
        "invalid-ir-foldconstant",
    ),
    "weight_in_tuple_not_replaced": (
        through(call("v0", "concat", "x0", "w0", axis=0), x0=ramp(1), w0=ramp(1)),
        "invalid-ir-bundlemodelparams",
    ),
    "broadcast_swaps_arms": (through(call("v0", "maximum", "x0", "x1"), x0=ramp(), x1=ramp(2)), ""),
    "unsigned_difference_compared": (
        through(call("v0", "minimum", "x0", "x1"), x0=np.uint8([1]), x1=np.uint8([2])),
        "",
    ),
    "constant_minuend_moved": (
        through(call("v0", "subtract", "c0", "x0"), c0=ramp(1), x0=ramp(2)),
        "",
    ),
}
# What these say is also what their shipped findings say.
SHARED_MESSAGES = {
    "sections_start_at_zero": "split_indices must be sorted",
    "vector_left_as_column": "cannot be assigned to a variable of type",
    "batch_counted_twice": "is out of range",
    "weight_in_tuple_not_replaced": "Var w0 is not defined",
}
CURE_THE_SHIPPED_BUG = ("difference_reversed", "bytes_compared_as_signed")


@pytest.fixture(scope="module")
def regressed():
    with replayer([*REGRESSIONS, *IN_ONE_PASS]) as started:
        yield started


def verdict_with(tvm, names, case):
    select(tvm.folder, names)
    with tvm.runner.fresh():
        return judge(tvm.runner, case)


@pytest.mark.parametrize("name", [*REGRESSIONS, *IN_ONE_PASS])
def test_a_regression_is_another_bug_than_the_shipped_one(regressed, name):
    case, neighbour = SECOND_BUGS[name]
    steps = tuple(replace(step, name=SITES[name]) for step in case.subject.passes)
    case = replace(case, subject=Config(passes=steps))
    verdict = verdict_with(regressed, set(regressed.names) - {name}, case)
    assert (verdict.failure, verdict.executed) == (None, True)
    failure = verdict_with(regressed, [name], case).failure
    if name in SHARED_MESSAGES:
        old = shipped(neighbour)
        assert failure.kind == old.failure.kind
        assert all(SHARED_MESSAGES[name] in each.message for each in (failure, old.failure))
    else:
        assert failure.kind == "wrong-result"
    if neighbour:
        old = shipped(neighbour)
        assert SITES[name] in {
            *old.trial.program.operators,
            *(step.name for step in old.trial.subject.passes),
        }
        usual, now = (verdict_with(regressed, on, old.trial).failure for on in ([], [name]))
        assert usual.kind == old.failure.kind
        assert (now and now.message) == (None if name in CURE_THE_SHIPPED_BUG else usual.message)


def test_only_a_finding_that_was_not_shipped_earns_credit(tmp_path):
    score = regressions.beside_shipped(tmp_path, ["fault"], lambda _finding: ["fault"])
    score.update()
    assert score.known == Store(ROOT).findings.keys()
    assert score.missed == ["fault"]
    record = json.loads(next(ROOT.glob("crashes/internal-error-sign-*/finding.json")).read_text())
    (folder := tmp_path / "crashes" / "internal-error-sign-00000000").mkdir()
    (folder / "finding.json").write_text(json.dumps(record | {"id": folder.name}))
    score.update()
    assert score.credited == {folder.name: ["fault"]}


def test_a_miss_is_called_known_only_for_hits_that_need_the_fault():
    assert regressions.explain_miss({"a": 0.1, "b": 0.1}, {"b": 0.1}).state == "called known"
    assert regressions.explain_miss({"b": 0.9}, {"b": 0.1}).state == "called known"
    assert regressions.explain_miss({"b": 0.15}, {"b": 0.1}).state == "missed"
    assert regressions.explain_miss({}, {}).state == "missed"


def test_credit_goes_by_replay_and_not_by_name(tvm):
    real = shipped("internal-error-sign")
    assert tvm.credit(real) == []
    case = WITNESSES["negative_axis_unsorted"]
    failure = verdict_with(tvm, ["negative_axis_unsorted"], case).failure
    planted = replace(real, trial=case, failure=failure)
    assert tvm.credit(planted) == ["negative_axis_unsorted"]
    assert replace(tvm, names=["wrap_clips"]).credit(planted) == []


def test_known_bugs_are_told_from_other_shipped_findings():
    credited = {
        (finding.id.rpartition("-")[0], name)
        for finding in Store(ROOT).findings.values()
        for name in known.credit(finding)
    }
    assert credited >= {
        ("crash-staticplanblockmemory", "an if whose arms allocate crashes"),
        ("wrong-result-expandmatmulofsum", "a product with a broadcast sum is expanded"),
        ("internal-error-combineparallelmatmul", "products of one vector cannot be combined"),
        ("internal-error-sign", "sign of unsigned numbers does not build"),
        ("edge-value-max", "the extreme of infinities is finite"),
    }
    for other in ("crash-convertlayout", "invalid-ir-expandmatmulofsum", "wrong-result-sum"):
        assert known.credit(shipped(other)) == []


def test_times_count_from_the_start_of_a_campaign_in_an_empty_folder(tmp_path):
    store = Store(tmp_path)
    store.add(replace(shipped("internal-error-sign"), found="2030-01-01T00:01:30+00:00"))
    score = Score(store, known.bugs_of("0.27"), known.credit)
    score.update()
    with pytest.raises(SetupError, match="0 campaigns"):
        score.firsts()

    tables = ("oracles", "operators", "passes", "targets", "findings", "left_out")
    record = {"format": 1, "state": "finished", "tvm": "0.27.0", "ir": "relax"}
    record |= dict.fromkeys(("seconds", "seed", "programs", "verdicts"), 100)
    record |= {name: {} for name in tables}
    (path := store.work / "history" / "1.json").parent.mkdir()
    path.write_text(json.dumps(record | {"started": "2030-01-01T00:00:00+00:00"}))
    name = "sign of unsigned numbers does not build"
    assert score.firsts() == {name: (90, *store.findings)}
    assert set(score.missed) == set(score.sought) - {name}

    path.write_text(json.dumps(record | {"started": "2030-01-02T00:00:00+00:00"}))
    with pytest.raises(SetupError, match="older than the campaign"):
        score.firsts()
