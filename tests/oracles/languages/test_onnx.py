import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from generators.core.bounds import WouldTrap
from generators.core.grammar import Run
from generators.core.tensors import TensorType, type_of
from generators.model import edits, shrink
from generators.model.program import Leaf, Model, Node
from generators.onnx import meaning
from generators.onnx.schemas import newest_opset
from oracles.config import WITNESS, Config
from oracles.judging.bench import Trial
from oracles.languages.trials import bench_for, judge, last_run
from oracles.outcome import IMPORT, POISON, REFUSAL, Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.onnx_support import ONNX, floats, model_trial
from tests.samples import are_one, are_related, recognised
from tests.support import PLUGINS, campaign, fuzzer, shipped

FAULTS = PLUGINS / "onnx_faults.py"
X = np.linspace(-3, 2, 24, dtype="float32").reshape(2, 3, 4)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(FAULTS))) as started:
        yield started


def found(runner, trial):
    return Triage(runner).finding(trial, judge(runner, trial).failure)


@pytest.mark.parametrize(
    "options", [(), ("keep_params_in_input",), ("shape_dict",), ("shape_dict", "exported_names")]
)
def test_a_right_model_is_cleared_by_the_screen_and_by_both_builds(runner, options):
    nodes = ("v0", "Add", "x0 c0"), ("v1", "Softmax", "v0")
    trial = model_trial(runner, {"x0": X, "c0": X[0, 0]}, *nodes, options=options)
    assert ONNX.is_cleared(bench_for(runner, trial), trial.baseline, trial.subject)
    assert judge(runner, trial).is_right and judge(runner, trial, stock=True).is_right


def test_a_spelling_reaches_the_importer_and_is_part_of_the_default_build(runner):
    def dynamic(*options):
        trial = model_trial(runner, {"x0": X}, ("v0", "Relu", "x0"), options=options)
        return replace(trial, program=edits.with_leaf(trial.program, Leaf("x0", dynamic=(0, 1))))

    assert judge(runner, dynamic("distinct_dim_names")).is_right
    # TVM takes all dims without a name for one.
    unnamed = dynamic("unnamed_dims")
    assert all(judge(runner, unnamed, stock).failure.stage == "run" for stock in (False, True))
    assert ONNX.default_build(dynamic("unnamed_dims", "shape_dict").subject) == unnamed.subject


def test_a_dim_that_comes_back_as_a_python_number_keeps_its_dtype(runner):
    nodes = ("v0", "Shape", "x0"), ("v1", "Gather", "v0 c0"), ("v2", "Cast", "v1", {"to": 1})
    assert judge(runner, model_trial(runner, {"x0": X, "c0": np.array(1)}, *nodes)).is_right


def test_a_stated_limit_is_a_refusal(runner):
    trial = model_trial(runner, {"x0": X, "x1": np.array([2])}, ("v0 v1", "TopK", "x0 x1"))
    assert judge(runner, trial).failure.kind == REFUSAL


def test_one_fault_reduces_to_one_trigger_and_two_to_two(faulty):
    alpha = {"alpha": 0.5}
    leaky = ("v0", "Sin", "x0"), ("v1", "LeakyRelu", "v0", alpha), ("v2", "Exp", "v1")
    trials = [
        model_trial(faulty, {"x0": X.astype("float16")}, ("v0", "LeakyRelu", "x0", alpha)),
        model_trial(faulty, {"x0": X}, *leaky, version=9),
        model_trial(faulty, {"c0": X}, ("v0", "LeakyRelu", "c0")),
    ]
    assert not any(ONNX.is_cleared(bench_for(faulty, t), t.baseline, t.subject) for t in trials)
    findings = [found(faulty, trial) for trial in trials]
    triggers = [finding.identity.trigger for finding in findings]
    assert triggers == ["LeakyRelu[alpha]", "LeakyRelu[alpha]", "LeakyRelu[constant]"]
    assert {(one.kind, one.failure.stage) for one in findings} == {("wrong-result", IMPORT)}


def test_an_accidental_error_is_a_finding_whose_script_shows_it(faulty):
    finding = found(
        faulty, model_trial(faulty, {"x0": X}, ("v0", "Abs", "x0"), ("v1", "Floor", "v0"))
    )
    assert (finding.kind, finding.failure.stage, finding.blame) == (
        "internal-error",
        IMPORT,
        "Floor",
    )
    assert script_fault(faulty, finding) == ""


def test_a_node_that_trips_over_a_wrong_type_is_not_blamed(faulty):
    trial = model_trial(faulty, {"x0": X}, ("v0", "Sign", "x0"), ("v1", "Mul", "v0 x0"))
    assert judge(faulty, trial).failure.kind == "internal-error"
    finding = found(faulty, trial)
    assert (finding.kind, finding.blame) == ("wrong-result", "Sign")


def test_a_fault_in_reading_a_constant_is_one_finding_whatever_uses_it(faulty):
    keys = set()
    for results, op in (("v0", "Add"), ("v0", "Max"), ("v0 v1", "Split")):
        args = "c0" if op == "Split" else "x0 c0"
        trial = model_trial(faulty, {"x0": X, "c0": X[0, 0]}, (results, op, args), version=13)
        held = edits.with_leaf(trial.program, Leaf("c0", "value", X[0, 0]))
        keys.add(found(faulty, replace(trial, program=held)).identity.keys[0])
    assert len(keys) == 1


@pytest.mark.parametrize("version", [9, newest_opset()])
def test_a_reproducer_has_an_opset_that_old_releases_of_onnx_have(faulty, version):
    trial = model_trial(faulty, {"x0": X}, ("v0", "Floor", "x0"), version=version)
    assert found(faulty, trial).trial.program.version == 23


def test_nodes_on_a_sequence_stand_only_together(runner):
    nodes = ("v0", "Sin", "x0"), ("v1", "SequenceConstruct", "v0"), ("v2", "SequenceLength", "v1")
    model = model_trial(runner, {"x0": X}, *nodes).program
    kept = [edits.standing(model, each) for each in ({0, 1}, {0, 2}, {1, 2}, {2})]
    assert kept == [{0}, {0}, {1, 2}, set()]


def test_a_fault_of_a_lowering_is_handed_to_relax(faulty):
    trial = model_trial(faulty, {"x0": floats(0.5)}, ("v0", "Cos", "x0"))
    other, failure = ONNX.underlying(faulty, trial, judge(faulty, trial).failure)
    assert (other.subject.ir, other.program.operators) == ("relax", ["cos"])
    assert failure.kind == "wrong-result"


def test_relays_importer_is_tested_where_there_is_one(runner, relay_runner):
    trial = model_trial(runner, {"x0": X}, ("v0", "Softmax", "x0"), options=["relay"])
    assert judge(relay_runner, trial).is_right
    assert judge(runner, trial).failure.kind == REFUSAL


def test_without_its_packages_it_says_how_to_get_them(runner):
    assert ONNX.obstacle(runner.build) is None
    assert "pip install onnx onnxruntime" in ONNX.obstacle(replace(runner.build, packages={}))


def test_a_campaigns_finding_fails_until_the_fault_is_gone(tmp_path):
    scope = "--ir", "onnx", "--ops", "Floor", "--dtypes", "float32", "--programs", 3
    status, summary = campaign(tmp_path, "--plugin", FAULTS, *scope)
    assert (status, summary["invalid"], summary["witness_disagreements"]) == (1, 0, {})
    finding = summary["findings"][0]
    assert (finding["ir"], finding["operators"]) == ("onnx", ["Floor"])
    folder = tmp_path / "crashes" / finding["id"]
    script = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert "KeyError" in script.stderr
    (mended := tmp_path / FAULTS.name).touch()
    assert fuzzer("replay", folder, "--plugin", mended).returncode == 0


def test_memory_that_a_kernel_leaves_unwritten_is_wrong_in_every_run(runner):
    # A box with no area has no samples, so the loop that would clear the sum never runs.
    arrays = {"x0": np.ones((1, 1, 2, 2), "float32"), "x1": np.ones((1, 4), "float32")}
    trial = model_trial(runner, {**arrays, "x2": np.array([0])}, ("v0", "RoiAlign", "x0 x1 x2"))
    hardened = ONNX.hardened(trial, Failure("wrong-result", "", "run"))
    assert not ONNX.misuse(hardened.program, hardened.subject)
    for stock in (False, True):
        assert judge(runner, hardened, stock=stock).observed[0].item() == POISON
    finding = found(runner, hardened)
    assert finding.trial.subject.guarded and script_fault(runner, finding) == ""


def test_a_subgraph_loses_the_nodes_that_its_failure_does_not_need(runner):
    kept = model_trial(runner, {"x0": X}, ("v0", "Exp", "x0"), ("v1", "Sin", "v0")).program
    other = edits.renamed(kept, {"v0": "v2", "v1": "v3"})
    bodies = {
        name: replace(body, leaves=(), types={x: body.types[x] for x in body.types if x != "x0"})
        for name, body in {"then_branch": kept, "else_branch": other}.items()
    }
    types = {"x0": kept.types["x0"], "x1": TensorType((), "bool"), "v4": kept.types["v1"]}
    branch = Node(("v4",), "If", ("x1",), ("cond",), bodies=bodies)
    model = Model((Leaf("x0"), Leaf("x1")), (branch,), ("v4",), types, 18)
    run = Run.of(model, {"x0": X, "x1": np.array(True)}, ONNX.witness(runner))
    smaller = list(shrink.smaller_bodies(ONNX.grammar, run))
    left = [[node.op for node in one.nodes[0].bodies["else_branch"].nodes] for one in smaller]
    assert ["Sin"] in left and ["Exp", "Identity"] in left
    for one in smaller:
        assert judge(
            runner, Trial("reference", one, (run.inputs,), WITNESS, Config("onnx"))
        ).is_right


@pytest.mark.parametrize(("largest", "is_exact"), [(127.5, True), (76.5, False)])
def test_ties_in_a_tensors_own_range_are_judged_only_if_the_quotient_is_exact(
    runner, largest, is_exact
):
    x = floats(*((np.arange(20) + 0.5) * largest / 255), largest)
    case = model_trial(runner, {"x0": x}, ("v0 v1 v2", "DynamicQuantizeLinear", "x0"))
    quantised = bench_for(runner, case).reference(0).outputs[0]
    assert quantised.unknown.tolist() == [not is_exact] * 20 + [False]
    assert not is_exact or quantised.value[:4].tolist() == [0, 2, 2, 4]


def test_a_number_of_groups_goes_with_its_dims_and_an_omitted_result_goes_too(runner):
    arrays = {"x0": np.ones((1, 2, 3), "float32"), "x1": np.ones((2, 1, 1), "float32")}
    grouped = model_trial(runner, arrays, ("v0", "Conv", "x0 x1", {"group": 2}))
    *_, plain = shrink.fewer_attributes(ONNX.grammar, last_run(runner, grouped))
    assert not plain.nodes[0].attrs
    assert [plain.types[name].shape for name in arrays] == [(1, 1, 3), (1, 1, 1)]
    omitting = edits.with_node(plain, 0, replace(plain.nodes[0], results=("v0", "")))
    assert ONNX.grammar.size(plain) < ONNX.grammar.size(omitting)


def test_only_topks_k_is_a_setting():
    def is_setting(op, slots):
        return meaning.is_setting(Node(("v0",), op, ("x0", "x1"), slots), 1)

    assert is_setting("TopK", ("X", "K")) and not is_setting("Attention", ("Q", "K"))


def test_an_int32_is_dequantized_only_with_a_zero_point_of_zero(runner):
    def dequantized(zero):
        arrays = {
            "x0": np.int32([3]),
            "c0": np.array(0.5, "float32"),
            "c1": np.array(zero, "int32"),
        }
        return model_trial(runner, arrays, ("v0", "DequantizeLinear", "x0 c0 c1"))

    assert last_run(runner, dequantized(0)).evaluation.outputs[0].value == 1.5
    with pytest.raises(WouldTrap, match="no zero point"):
        dequantized(1)


def test_a_misstated_result_comes_with_both_types(runner):
    recorded = read_finding(shipped("onnx-invalid-ir-nonmaxsuppression"))
    stated, returned = judge(runner, recorded.trial).failure.detail.split("returned: ")
    assert "stated: R.Tensor((" in stated and returned.startswith("int64[")


@pytest.mark.parametrize(("scale", "unsure"), [(1.3, [6]), (2.0, []), (1 / 3, [])])
def test_only_a_rounded_coordinate_on_a_border_may_take_either_pixel(runner, scale, unsure):
    """At 1.3 the seventh lies at 6.5 / 1.3 - 0.5 = 4.5. A third must keep the size at 3."""
    arrays = {"x0": np.arange(9, dtype="float32").reshape(1, 1, 1, 9), "c0": floats(1, 1, 1, scale)}
    resize = Node(("v0",), "Resize", ("x0", "", "c0"), ("X", "roi", "scales"))
    case = model_trial(runner, arrays, ("v0", "Identity", "x0"))
    model = replace(case.program, nodes=(resize,), types={n: type_of(x) for n, x in arrays.items()})
    (result,) = ONNX.witness(runner)(model, case.inputs[0]).outputs
    assert np.flatnonzero(result.radius > 0.5).tolist() == unsure


@pytest.mark.parametrize(("op", "is_cleared"), [("Softsign", False), ("Tanh", True)])
def test_a_graph_that_is_right_only_in_exact_arithmetic_is_not_cleared(faulty, op, is_cleared):
    case = model_trial(faulty, {"x0": X}, ("v0", op, "x0"))
    assert ONNX.is_cleared(bench_for(faulty, case), WITNESS, case.subject) == is_cleared
    assert judge(faulty, case).is_right == is_cleared


def test_a_pole_is_judged_unless_it_hangs_on_the_sign_of_a_zero(faulty):
    log, reciprocal = (
        model_trial(faulty, {"x0": floats(0, 2)}, ("v0", op, "x0")) for op in ("Log", "Reciprocal")
    )
    assert "where -inf is expected" in judge(faulty, log).failure.message
    assert last_run(faulty, reciprocal).evaluation.outputs[0].unknown.tolist() == [True, False]


def test_wrong_values_are_no_hit_on_a_wrong_shape_of_the_same_node(faulty):
    vector, matrix = (model_trial(faulty, {"x0": x}, ("v0", "Hardmax", "x0")) for x in (X[0, 0], X))
    shape, values = found(faulty, vector), found(faulty, matrix)
    assert "where" in shape.failure.message and values.observed[0].shape == values.expected[0].shape
    assert recognised(faulty, matrix, shape) is None and recognised(faulty, vector, values) is None
    assert recognised(faulty, matrix, shape, values) is values
    assert are_related(shape, values) and not are_one(shape, values)


def test_a_misstated_type_hides_no_wrong_value(runner, faulty):
    finding = read_finding(shipped("onnx-invalid-ir-nonmaxsuppression-21d76367"))
    assert judge(runner, finding.trial).failure.kind == "invalid-ir"
    assert judge(faulty, finding.trial).failure.kind == "wrong-result"
    body = Triage(runner).script(finding.trial, finding.failure, False).body
    assert body.index("check_stated(") < body.index("assert len(outputs)")
