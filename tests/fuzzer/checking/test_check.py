"""`check` gives the right verdict on models, whatever they hold."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from fuzzer.checking.cases import cases
from fuzzer.checking.files import model_file
from fuzzer.store.finding import read_finding
from generators.graph import opaque
from oracles.config import Config
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import judge
from oracles.model import PYTHON, ModelFile
from oracles.sandbox.installation import Installation, SetupError
from oracles.sandbox.runner import Runner
from tests.check_support import checked, found, function
from tests.support import PLUGINS, fuzzer

LEVELS = ("--oracles", "opt-level")
KERNEL = """
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def mine(a: T.Buffer((n, T.int64(4)), "float32"), b: T.Buffer((n, T.int64(4)), "float32")):
        for i, j in T.grid(n, T.int64(4)):
            with T.sblock("b"):
                vi, vj = T.axis.remap("SS", [i, j])
                b[vi, vj] = T.sin(a[vi, vj]) * T.float32(2)

    @R.function
    def main(x: R.Tensor((n, 4), "float32"), i: R.Tensor((3,), "int64")):
        cls = Module
        with R.dataflow():
            y = R.call_tir(cls.mine, (R.multiply(x, x),), R.Tensor((n, 4), "float32"))
            z = R.take(y, i, axis=1)
            u = R.unique(R.flatten(R.sign(x)))
            R.output(z, u)
        return (z, u)
"""


def read(runner, text, **more):
    return runner.tvm.read_model(ModelFile("model.py", PYTHON, "relax", text, **more))


def test_a_finding_is_stored_and_still_counts_when_known(tmp_path):
    path = tmp_path / "mon modèle.PY"
    path.write_text(function('x: R.Tensor((2,), "uint8")', "y = R.sign(R.add(x, x))"))
    for new in (True, False):
        done = fuzzer("check", path, "--out", tmp_path, "--json", "--oracles", "reference")
        (finding,) = json.loads(done.stdout)["findings"]
        assert (done.returncode, finding["new"], finding["operators"]) == (1, new, ["sign"])


def test_lifted_parameters_are_no_finding(runner, tmp_path):
    model = function(
        'a: R.Tensor((16,), "int32"), b: R.Tensor((16,), "int32")',
        "y = R.multiply(R.add(a, R.const(1)), R.add(b, R.const(1)))",
        head='R.func_attr({"num_input": 1})',
    )
    summary = checked(
        runner, tmp_path, model, "--passes", "LiftTransformParams", "--oracles", "passes"
    )
    assert summary["passes"]["LiftTransformParams"]["changed"] == 1
    assert found(summary) == []


def test_reading_keeps_structure_and_symbols(runner):
    text = """
@I.ir_module
class Module:
    @R.function(private=True)
    def inner(a: R.Tensor(("k", 2), "float32")):
        return R.abs(a)

    @R.function
    def main(x: R.Tensor(("batch", 2), "float32"), c: R.Tensor((), "bool"), w: R.Tensor((2,), "float32")):
        batch = T.int64()
        R.func_attr({"num_input": 2})
        with R.dataflow():
            y = R.add(x, w)
            R.output(y)
        z = R.match_cast(Module.inner(y), R.Tensor((batch, 2), "float32"))
        if c:
            r = R.negative(z)
        else:
            r = z
        return r
"""  # noqa: E501
    model = read(runner, text, sizes={"batch": 5})
    assert [(call.op, call.region.kind) for call in model.symbolic.calls] == [
        ("add", "dataflow"),
        ("abs", "private"),
        ("match_cast", "plain"),
        ("negative", "plain"),
        ("if", "plain"),
    ]
    assert [(p.shape, p.weight) for p in model.symbolic.params] == [
        (("n", 2), False),
        ((), False),
        ((2,), True),
    ]
    assert (model.program.params[0].shape, model.notes) == ((5, 2), ())


def test_what_the_grammar_lacks_is_compared_and_named(runner, tmp_path):
    summary = checked(runner, tmp_path, KERNEL, *LEVELS)
    assert found(summary) == []
    assert summary["comparisons"]["opt-level"]["compiled"] >= 1
    assert summary["operators"]["opaque:call_tir"] == 1
    notes = " ".join(summary["unchecked"])
    # The kernel has the interpreter.
    assert "not with NumPy: unique" in notes
    assert "left out" not in notes


def test_a_pass_that_breaks_a_kernel_is_found_and_replays(tmp_path):
    with Runner(Installation(plugin=str(PLUGINS / "kernel_spoiler.py"))) as runner:
        summary = checked(runner, tmp_path, KERNEL, "--oracles", "passes", "--passes", "Spoil")
        assert found(summary) == [("wrong-result", "Spoil")]
        assert summary["findings"][0]["operators"] == ["opaque:call_tir"]
        stored = read_finding(next((tmp_path / "crashes").glob("*/finding.json")))
        assert judge(runner, stored.trial).failure.kind == "wrong-result"


@pytest.mark.parametrize(
    "planted",
    [
        'open("{mark}", "w")',
        'T.call_extern("float32", "system", "x")',
        'T.float32.__globals__["__builtins__"]',
        "T.float32(tvm)",
        "T.Buffer((\"open('{mark}', 'w')\",))",
    ],
)
def test_a_stored_callee_cannot_run_code(runner, tmp_path, planted):
    call = next(c for c in read(runner, KERNEL).program.calls if c.op == opaque.KERNEL)
    text = call.attrs["callee"].replace(
        "T.sin(", f"{planted.format(mark=tmp_path / 'ran')} + T.sin("
    )
    program = opaque.alone(call.op, {**call.attrs, "callee": text})
    failure = GraphBench(runner, program, [{}]).changes(Config())
    assert "a stored program may not hold" in failure.message
    assert not (tmp_path / "ran").exists()


GATHER = """
@T.prim_func
def pick(a: T.Buffer((4,), "float32"), at: T.Buffer((2,), "int32"), b: T.Buffer((2,), "float32")):
    for j in range(2):
        b[j] = a[at[j]]
"""


def test_a_kernel_that_indexes_by_data_runs_only_on_given_indices(runner, tmp_path):
    with pytest.raises(SetupError, match="give real ones with --inputs"):
        checked(runner, tmp_path, GATHER, *LEVELS)
    np.savez(tmp_path / "in.npz", at=[3, 0])
    assert found(checked(runner, tmp_path, GATHER, *LEVELS, "--inputs", tmp_path / "in.npz")) == []


def test_a_kernel_that_reads_its_result_first_is_not_judged(runner):
    text = GATHER.replace("a[at[j]]", "b[j] + a[j]")
    assert "reads its result before writing it" in read(runner, text)


def test_drawn_divisors_and_variances_are_made_safe(runner):
    text = function(
        'a: R.Tensor((64,), "int32"), b: R.Tensor((64,), "int32"), v: R.Tensor((64,), "float32")',
        'y = R.astype(R.divide(a, b), "float32") * R.sqrt(v)',
    )
    (case,), notes = cases(read(runner, text), {}, 0, False, runner.plain_build)
    first = case.inputs[0]
    assert first["x1"].all() and (first["x2"] > 0).all() and (first["x0"] < 0).any()
    assert notes == []


def test_one_fault_deep_in_a_hundred_calls_is_cut_out(tmp_path):
    layers = [f"x{i + 1} = R.{'exp' if i == 30 else 'sin'}(R.matmul(x{i}, w))" for i in range(50)]
    params = 'x0: R.Tensor((2, 16), "float32"), w: R.Tensor((16, 16), "float32")'
    with Runner(Installation(plugin=str(PLUGINS / "slightly_off.py"))) as runner:
        summary = checked(
            runner, tmp_path, function(params, *layers, "y = x50"), "--oracles", "reference"
        )
    assert [finding["operators"] for finding in summary["findings"]] == [["exp"]]
    assert any("also checked in" in note for note in summary["unchecked"])


def classifier(path):
    rng = np.random.default_rng(0)
    shapes = {"k": (4, 1, 3, 3), "b": (4,), "w": (10, 64), "c": (10,)}
    weights = [
        numpy_helper.from_array(rng.normal(0, 0.3, s).astype("f"), n) for n, s in shapes.items()
    ]
    nodes = [
        helper.make_node("Conv", ["image", "k", "b"], ["v0"], pads=[1] * 4, kernel_shape=[3, 3]),
        helper.make_node("Relu", ["v0"], ["v1"]),
        helper.make_node("MaxPool", ["v1"], ["v2"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["v2"], ["v3"]),
        helper.make_node("Gemm", ["v3", "w", "c"], ["v4"], transB=1),
        helper.make_node("Softmax", ["v4"], ["scores"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("image", (1, 1, 8, 8)), ("scores", (1, 10)))
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "classifier", *ends, weights)), path)
    return path


def test_an_onnx_classifier_is_clean(runner, tmp_path):
    summary = checked(runner, tmp_path, classifier(tmp_path / "net.onnx"), *LEVELS)
    assert (found(summary), summary["unchecked"]) == ([], [])
    assert summary["operators"]["nn.conv2d"] == 1


def test_the_importers_failure_is_named(runner, tmp_path):
    model = onnx.load(path := classifier(tmp_path / "net.onnx"))
    model.graph.node[1].domain = "mine"
    model.graph.node[1].op_type = "Unheard"
    model.opset_import.append(helper.make_opsetid("mine", 1))
    onnx.save(model, path)
    assert "importer failed" in runner.tvm.read_model(model_file(path, None))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(SetupError, match="not a valid ONNX model"):
        model_file(path, None)


def test_an_error_in_tvmscript_names_its_line(runner):
    assert "line 5" in read(runner, function('x: R.Tensor((2,), "int8")', "y = R.nothing(x)"))
    assert "line 2: NameError" in read(runner, "\nmissing()\n" + GATHER)


def test_relay_text_gets_its_verdict(relay_runner, tmp_path):
    text = "def @main(%x: Tensor[(32), int64]) {\n  %0 = negative(%x);\n  argmin(%0)\n}"
    summary = checked(relay_runner, tmp_path, text, *LEVELS)
    assert [finding["kind"] for finding in summary["findings"]] == ["wrong-result"]
    assert "argmin" in summary["findings"][0]["operators"]


def test_relay_outside_the_grammar_is_compared(relay_runner, tmp_path):
    text = "fn (%x: Tensor[(2, 4, 3, 3), float32]) { let %y = nn.lrn(%x, size=3); add(%y, %x) }"
    summary = checked(relay_runner, tmp_path, text, *LEVELS)
    assert (found(summary), summary["operators"]) == ([], {"add": 1, "opaque:nn.lrn": 1})
    with pytest.raises(SetupError, match="line 2"):
        checked(relay_runner, tmp_path, "def @main(%x: Tensor[(2), int8]) {\n  add(%x, %z)\n}")
