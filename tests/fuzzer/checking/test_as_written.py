"""A module of TVM's is built as it was written, and what fails only so is a finding."""

import json
import textwrap
import time

import pytest

from fuzzer.checking.checker import Checker
from fuzzer.checking.progress import Answer, CheckProgress
from fuzzer.store.finding import read_finding
from fuzzer.store.log import Log
from fuzzer.store.store import Store
from generators.graph.program import Call, Param, Program, Written
from oracles.config import Config
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import judge
from oracles.sandbox.installation import SetupError
from tests.check_support import checked, found, function
from tests.support import fuzzer

ONLY = ("--oracles", "reference")
X = 'x: R.Tensor((2, 3), "float32")'


def states(summary):
    return [verdict["state"] for verdict in summary["verdicts"]]


@pytest.mark.parametrize(
    "model",
    [
        function(X, "y = (R.abs(x),)"),
        function(f'p: R.Tuple({X[3:]}, {X[3:]}), s: R.Shape(["k"])', "y = R.subtract(p[1], p[0])"),
        function('x: R.Tensor(("a", "b", "c", "d", "e"), "float32")', "y = R.exp(x)"),
        function('x: R.Tensor((2100, 2100), "float32")', "y = R.max(R.abs(x), axis=[1])"),
    ],
    ids=["a tuple of one", "a tuple and a shape", "five symbols", "a large tensor"],
)
def test_a_right_module_agrees_as_a_whole(runner, tmp_path, model):
    summary = checked(runner, tmp_path, model, *ONLY)
    assert (states(summary), found(summary)) == (["agrees"], [])


def test_a_module_inside_a_test_is_checked(runner, tmp_path):
    def test(name, op):
        module = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({X}):\n"
        body = f"{module}        return R.{op}(x)\nassert False\n"
        return f"def {name}(\n    target,\n):\n{textwrap.indent(body, '    ')}"

    text = "class TestAll:\n" + textwrap.indent(test("one", "abs") + test("two", "exp"), "    ")
    assert checked(runner, tmp_path, text, "--entry", "two", *ONLY)["operators"] == {"exp": 1}
    with pytest.raises(SetupError, match=r"\(one, two\); choose one with --entry"):
        checked(runner, tmp_path, text, *ONLY)


def test_two_wrong_calls_are_two_findings_under_the_users_names(runner, tmp_path):
    params = (
        'a: R.Tensor((4,), "uint8"), b: R.Tensor((2, 4), "float32"), g: R.Tensor((4,), "float32")'
    )
    lines = "s = R.sign(a)", "n = R.nn.layer_norm(b, g, g, [-1], scale=False)", "y = (s, n)"
    summary = checked(runner, tmp_path, function(params, *lines), *ONLY)
    assert [node["name"] for node in summary["verdicts"][0]["wrong_nodes"]] == ["s", "n"]
    assert sorted(blame for _, blame in found(summary)) == ["nn.layer_norm", "sign"]


NESTED = function(
    X,
    "a = R.exp(x)",
    "b = R.add(x, R.const([1.0, 2.0, 3.0], 'float32'))",
    "t = ((a, b), x)",
    "inner = t[0]",
    "y = inner[1]",
)


def test_what_fails_only_as_written_is_stored_and_replays(runner, tmp_path):
    summary = checked(runner, tmp_path, NESTED, "--oracles", "opt-level")
    assert states(summary) == ["agrees", "fails"]
    (finding,) = summary["findings"]
    stored = read_finding(tmp_path / "crashes" / finding["id"] / "finding.json")
    assert "(a, b), x" in stored.script.module and not finding["default_build"]
    assert judge(runner, stored.trial).failure.message == finding["message"]


@pytest.mark.parametrize(
    "planted",
    [
        'open("{mark}", "w")',
        'R.call_pure_packed("runtime.GetDeviceAttr", x)',
        'R.call_tir("system", (x,), R.Tensor((2,), "int8"))',
        "R.abs.__globals__",
        "R.Tensor((\"open('{mark}', 'w')\",))",
    ],
)
def test_a_stored_module_cannot_run_code(runner, tmp_path, planted):
    line = planted.format(mark=tmp_path / "ran")
    text = f"class Module:\n    @R.function\n    def main({X}):\n        return {line}"
    program = Program(
        (Param("x0", (2, 3), "float32"),), (), (Call(("v0",), "abs", ("x0",)),), ("v0",)
    )
    failure = GraphBench(runner, program.written_as(Written(text, ("",))), [{}]).changes(Config())
    assert "a stored program may not hold" in failure.message
    assert not (tmp_path / "ran").exists()


def test_a_view_by_the_vms_own_reshape_is_compared(runner, tmp_path):
    flat = 'R.shape([6]), ty_args=R.Tensor((6,), "float32")'
    view = f'R.call_pure_packed("vm.builtin.reshape", x, {flat})'
    summary = checked(runner, tmp_path, function(X, f"v = {view}", "y = R.exp(v)"), *ONLY)
    assert (states(summary), summary["operators"]["opaque:call_pure_packed"]) == (["agrees"], 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_passes_arguments_suit_the_model(runner, tmp_path, seed):
    model = function(X, "y = R.nn.relu(R.multiply(x, x))")
    options = "--oracles", "passes", "--passes", "FuseOpsByPattern", "--seed", seed
    assert checked(runner, tmp_path, model, *options)["passes"]["FuseOpsByPattern"]["changed"] == 2


def test_the_first_verdict_outlasts_the_budget_and_nothing_else_does(tmp_path):
    (path := tmp_path / "model.py").write_text(function(X, "y = R.nn.softmax(R.exp(x))"))
    done = fuzzer("check", path, "--out", tmp_path, "--json", "--minutes", "0.001")
    summary = json.loads(done.stdout)
    assert (done.returncode, states(summary)[0]) == (0, "agrees")
    assert summary["unchecked"][-1].startswith("The time ran out")
    assert "Default build, llvm: the whole model agrees with NumPy" in done.stderr


def test_what_abandoned_work_writes_is_no_part_of_the_result(runner, tmp_path):
    progress = CheckProgress(store := Store(tmp_path), time.monotonic(), 0)
    progress.answers.append(answer := Answer("llvm", None, "agrees", (), "agrees", 0, 0))
    final = Checker(runner, progress, Log(store.work / "campaign.log"), jobs=1).close()
    progress.unchecked.append("the process died of SIGKILL")
    answer.state = "fails"
    assert ([one.state for one in final.answers], final.unchecked) == (["agrees"], [])
