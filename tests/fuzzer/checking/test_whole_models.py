"""A model is built as it was given, compared with its own witness, and its wrong node is named."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from fuzzer.checking.narrowing import failing_part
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
