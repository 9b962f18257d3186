"""A model is built as it was given, compared with its own witness, and its wrong node is named."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from fuzzer.checking.files import expected_outputs
from fuzzer.checking.inquiry import lack_of_verdict
from fuzzer.checking.narrowing import failing_part
from fuzzer.checking.progress import Answer
from fuzzer.checking.yardstick import Yardstick
from oracles.model import Node
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.check_support import checked, found
from tests.support import PLUGINS

ONLY = ("--oracles", "reference")
HEAD = '<ir_version: 8, opset_import: ["" : 18]>\n'


def chain(*ops, shape="2,5"):
    """Node `at` gives `t<at + 1>`."""
    nodes = "".join(f"[layer{at}] t{at + 1} = {op}(t{at})\n" for at, op in enumerate(ops))
    return f"{HEAD}net (float[{shape}] t0) => (float[{shape}] t{len(ops)}) {{\n{nodes}}}"


def wrong(summary):
    return [(x["name"], x["op"], x["fault"]) for x in summary["verdicts"][0]["wrong_nodes"]]


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "model_faults.py"))) as started:
        yield started


def test_every_independent_fault_is_named_with_its_stage(faulty, tmp_path):
    model = chain("Tanh", "Erf", "Tanh", "Erf", "Sigmoid", "Abs", shape="batch,5")
    summary = checked(faulty, tmp_path, model, *ONLY)
    (verdict,) = summary["verdicts"]
    assert (verdict["state"], verdict["compared_with"]) == ("differs", ("onnxruntime",))
    assert wrong(summary) == [("layer1", "Erf", "importer"), ("layer4", "Sigmoid", "lowering")]
    stored = {(x["ir"], *x["operators"], x["default_build"]) for x in summary["findings"]}
    assert stored == {("onnx", "Erf", True), ("relax", "sigmoid", True)}


def test_a_setting_is_offered_once_the_whole_is_right_with_it(faulty, tmp_path):
    (verdict,) = checked(faulty, tmp_path, chain("Abs", "Sigmoid"), *ONLY)["verdicts"]
    assert [words[:7] for words in verdict["avoided_by"]] == ["level 4"]


def test_nodes_that_fail_only_together_are_found(faulty, tmp_path):
    summary = checked(faulty, tmp_path, chain("Sin", "Tanh", "Neg", "Sin", "Abs"), *ONLY)
    (node,) = summary["verdicts"][0]["wrong_nodes"]
    assert (node["name"], node["needs"]) == ("layer3", ["layer2"])
    assert [x["operators"] for x in summary["findings"]] == [["Neg", "Sin"]]


def test_an_importers_accident_is_a_finding(faulty, tmp_path):
    summary = checked(faulty, tmp_path, chain("Abs", "Cos"), *ONLY)
    assert (found(summary), wrong(summary)) == (
        [("internal-error", "Cos")],
        [("layer1", "Cos", "importer")],
    )


def test_a_large_table_in_external_data_gives_a_small_finding(faulty, tmp_path):
    text = HEAD + "net (int64[-1,3] ids) => (float rows) { [embed] rows = Gather(table, ids) }"
    model = parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    table = np.random.default_rng(0).random((70_000, 64), "float32")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    onnx.save(model, path := tmp_path / "net.onnx", save_as_external_data=True)
    summary = checked(faulty, tmp_path, path, *ONLY)
    assert wrong(summary) == [("embed", "Gather", "importer")]
    assert path.stat().st_size < 1000
    assert (tmp_path / "crashes" / summary["findings"][0]["id"] / "repro.py").stat().st_size < 5000


def test_expected_outputs_are_compared_and_a_wrong_file_is_not_tvms_fault(runner, tmp_path):
    x = np.linspace(-1, 1, 10).reshape(2, 5)
    np.savez(tmp_path / "in.npz", t0=x)
    given = ("--inputs", tmp_path / "in.npz", "--expect", tmp_path / "out.npz", *ONLY)
    for right, state in ((np.tanh(x), "agrees"), (np.sin(x), "differs")):
        np.savez(tmp_path / "out.npz", t1=right)
        summary = checked(runner, tmp_path, chain("Tanh"), *given)
        (verdict,) = summary["verdicts"]
        assert (verdict["state"], verdict["compared_with"]) == (state, ("onnxruntime", "--expect"))
        assert (found(summary), summary["unstored"]) == ([], state == "differs")
    with pytest.raises(SetupError, match="--inputs lacks t0"):
        checked(runner, tmp_path, chain("Tanh"), *given[2:])


def test_where_the_witnesses_disagree_tvm_is_not_blamed(runner, tmp_path):
    pool = 'AveragePool<kernel_shape=[3], strides=[2], dilations=[2], auto_pad="SAME_UPPER">'
    text = f"{HEAD.replace('18', '19')}net (float[1,2,8] x) => (float[1,2,n] y) {{ y = {pool}(x) }}"
    summary = checked(runner, tmp_path, text, *ONLY)
    assert (found(summary), summary["unstored"]) == ([], False)
    assert "the witnesses disagree on AveragePool" in summary["unchecked"][0]


def test_a_refusal_is_no_finding_and_names_its_node(runner, tmp_path):
    text = HEAD + "net (float[2,2] x) => (float y) { [volume] y = Det(x) }"
    summary = checked(runner, tmp_path, text, *ONLY)
    assert (found(summary), summary["verdicts"][0]["state"]) == ([], "refused")
    assert summary["unchecked"][0].startswith("volume (Det) is refused by TVM")


def test_the_yardstick_widens_only_as_far_as_the_model_magnifies_rounding():
    right = np.linspace(1, 2, 50, dtype="float32")
    off = [right * np.float32(1.001)]
    assert Yardstick([right], lambda _: [right * np.float32(1.000001)]).measure(off, ()).gross
    assert not Yardstick([right], lambda _: [right * np.float32(0.999)]).measure(off, ()).complaints
    masked = np.where(np.arange(50) % 3, right, np.finfo("float32").min)
    assert Yardstick([masked]).measure([np.where(masked > 0, off[0], masked)], ()).complaints


def test_narrowing_takes_few_builds():
    nodes = [Node(str(at), "op", "", "", (at - 1,) * bool(at), "") for at in range(1000)]
    tried = []
    part = failing_part(nodes, lambda part: tried.append(part) or {700, 703} <= set(part))
    assert part == (700, 703)
    assert len(tried) < 30


def masked(filler, *ops):
    """Five of eight columns are masked."""
    nodes = "".join(f"[layer{at}] t{at + 1} = {op}(t{at})\n" for at, op in enumerate(ops))
    held = f"<bool[8] m = {{1,1,1,0,0,0,0,0}}, float f = {{{filler}}}>"
    last = f"[mask] y = Where(m, t{len(ops)}, f)"
    return f"{HEAD}net (float[4,8] t0) => (float[4,8] y) {held} {{\n{nodes}{last}}}"


@pytest.mark.parametrize("filler", [-1e4, -1e9])
def test_a_mask_hides_no_error_in_the_other_elements(faulty, tmp_path, filler):
    summary = checked(faulty, tmp_path, masked(filler, "Neg", "Sin"), *ONLY)
    assert wrong(summary) == [("layer1", "Sin", "importer")]


def test_an_infinity_of_a_large_model_is_compared(faulty, tmp_path):
    summary = checked(faulty, tmp_path, masked("-inf", *["Abs"] * 16), *ONLY)
    assert wrong(summary) == [("mask", "Where", "importer")]


@pytest.mark.parametrize("outputs", [[1, 3e38, np.nan], [1, np.inf, 0]])
def test_a_missing_infinity_or_nan_raises_only_a_suspicion(outputs):
    right = np.float32([1, np.inf, np.nan])
    missed = Yardstick([right]).measure([np.float32(outputs)], ())
    assert missed.complaints and missed.misses_a_non_number and not missed.gross
    assert str(Yardstick([right]).measure([right], ())).endswith("that are NaN: 1")


def test_a_model_that_gives_only_nan_is_not_said_to_agree():
    right = np.float32([np.nan, np.nan])
    assert not Yardstick([right]).measure([right], ()).judged


def test_the_node_that_loses_a_nan_is_named_and_the_model_has_no_verdict(runner, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.float32([np.nan, 1, -2]))
    nodes = "n = Neg(x)\n [limit] y = Clip(n, low, high)"
    text = f"{HEAD}net (float[3] x) => (float[3] y) <float low = {{-5}}, float high = {{5}}>"
    inputs = "--inputs", tmp_path / "inputs.npz"
    summary = checked(runner, tmp_path, f"{text} {{ {nodes} }}", *ONLY, *inputs)
    assert summary["verdicts"][0]["state"] == "disputed" and not summary["findings"]
    assert summary["unchecked"][0].startswith("limit (Clip) has no verdict: it differs")


def test_a_model_that_cannot_be_tried_has_no_verdict(faulty, tmp_path):
    text = HEAD + "weighted (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Sub(x, w) }"
    (verdict,) = checked(faulty, tmp_path, text, *ONLY)["verdicts"]
    answer = Answer("llvm", None, verdict["state"], (), verdict["message"], 0, 0)
    assert "cannot be tried" in lack_of_verdict([answer])


def test_a_doubt_about_one_node_excuses_no_fault_of_others(faulty, tmp_path):
    pool = 'AveragePool<kernel_shape=[3], strides=[2], dilations=[2], auto_pad="SAME_UPPER">'
    nodes = f"p = {pool}(x)\n a = Neg(x)\n [last] y = Sin(a)"
    head = f"{HEAD.replace('18', '19')}net (float[1,2,8] x) => (float[1,2,n] p, float[1,2,8] y)"
    summary = checked(faulty, tmp_path, f"{head} {{ {nodes} }}", *ONLY)
    assert wrong(summary) == [("last", "Sin", "importer")]
    assert "the witnesses disagree on AveragePool" in summary["unchecked"][0]


def test_an_empty_optional_output_is_for_tvm_to_refuse(runner, tmp_path):
    nodes = "y = Relu(x)\n o = Optional<type = float[4]>()"
    text = f"{HEAD}net (float[4] x) => (float[4] y, optional(float[4]) o) {{ {nodes} }}"
    assert checked(runner, tmp_path, text, *ONLY)["verdicts"][0]["state"] == "refused"


def test_an_expected_integer_is_not_wrapped_to_fit_tvms_dtype():
    got = [np.int32([1]), np.int32([1])]
    right = expected_outputs({"a": np.int64([1]), "b": np.int64([2**32 + 1])}, (), got, Path())
    assert [x.dtype.name for x in right] == ["int32", "int64"]


def test_large_values_of_every_size_are_no_masks():
    right = np.random.default_rng(0).normal(0, 1e6, 4000).astype("float32")
    assert not Yardstick([right]).measure([right + np.float32(1)], ()).complaints


def test_an_expected_float_may_overflow_the_models_dtype():
    (right,) = expected_outputs({"y": np.exp([0.0, 100.0])}, (), [np.float32([1, np.inf])], Path())
    assert right.dtype == "float32" and right.tolist() == [1, np.inf]


def test_scores_beside_boxes_are_held_to_their_own_size():
    rng = np.random.default_rng(0)
    right = np.float16(rng.random((1, 8, 64)) * np.array([1280] * 6 + [1] * 2)[:, None])

    def complaints(boxes, scores):
        outputs = right + np.float16([boxes] * 6 + [scores] * 2)[:, None]
        yardstick = Yardstick([right], lambda _: [right * np.float16(1.002)])
        return yardstick.measure([outputs], ()).complaints

    assert complaints(0, 0.1) and not complaints(1, 0.001)


@pytest.mark.parametrize("arms", [("Erf", "Abs"), ("Abs", "Erf")])
def test_a_wrong_node_is_named_in_whichever_branch_it_is(faulty, tmp_path, arms):
    bodies = (f"b () => (float[2,5] r) {{ [in_{op}] r = {op}(t) }}" for op in arms)
    choice = "If<then_branch = {}, else_branch = {}>(flag)".format(*bodies)
    text = f"{HEAD}net (float[2,5] x, bool flag) => (float[2,5] y) {{ t = Tanh(x)  y = {choice} }}"
    summary = checked(faulty, tmp_path, text, *ONLY)
    named = [node["name"] for verdict in summary["verdicts"] for node in verdict["wrong_nodes"]]
    assert (named, found(summary)) == (["in_Erf"], [("wrong-result", "Erf")])


def test_branches_that_share_a_name_are_searched_too(faulty, tmp_path):
    def choice(op, x):
        body = f"b () => (float[1] r) {{ [in_{op}] r = {op}({x}) }}"
        return f"If<then_branch = {body}, else_branch = {body}>(flag)"

    nodes = (
        f"s = Sigmoid(x)  flag = Greater(s, x)  t = {choice('Abs', 'x')}  y = {choice('Erf', 't')}"
    )
    summary = checked(
        faulty, tmp_path, f"{HEAD}net (float[1] x) => (float[1] y) {{ {nodes} }}", *ONLY
    )
    assert [name for name, _, _ in wrong(summary)] == ["s", "in_Erf"]
