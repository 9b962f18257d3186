"""Bugs that TVM 0.19 has and 0.27 has not, and what `bisect` says of one."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fuzzer.builds.bisecting import history, recorded
from fuzzer.store.finding import read_finding
from fuzzer.store.store import Store
from fuzzer.triage.replay import FAILS, PASSES, UNKNOWN, Replayed, replay
from fuzzer.triage.triage import Triage
from generators.graph.evaluate import evaluate
from generators.kernel import ir
from oracles.config import Config, Step
from oracles.judging.bench import Trial
from oracles.languages.trials import judge
from tests import support
from tests.support import call, trial

X = np.arange(1, 13, dtype="float32").reshape(3, 4)
A, B = np.array([[1, 2, 3]], "int32"), np.arange(9, dtype="int32").reshape(3, 3)
FIXED = {
    "a cast value that outlives another temporary": (
        trial(
            {"x0": X},
            call("v0", "multiply", "x0", "x0"),
            call("v1", "match_cast", "v0"),
            call("v2", "negative", "x0"),
            call("v3", "subtract", "v1", "v2"),
        ),
        X * X + X,
    ),
    "a product behind a permutation that moves nothing": (
        trial(
            {"x0": A, "x1": B, "x2": B + 1},
            call("v0", "matmul", "x1", "x2"),
            call("v1", "permute_dims", "v0", axes=(0, 1)),
            call("v2", "matmul", "x0", "v1"),
            baseline=Config(),
            subject=Config(passes=(Step("AdjustMatmulOrder"),)),
        ),
        A @ (B @ (B + 1)),
    ),
    "the product of no numbers": (
        trial({"x0": np.ones((5, 0), "float32")}, call("v0", "prod", "x0", axis=(1,))),
        np.ones(5),
    ),
    "two views of one tensor, one overwritten in place": (
        trial(
            {"x0": X},
            call("v0", "add", "x0", "x0"),
            call("v1", "reshape", "v0", shape=(12,)),
            call("v2", "reshape", "v0", shape=(12,)),
            call("v3", "multiply", "v1", "v2"),
            call("v4", "subtract", "v3", "v2"),
            baseline=Config(),
            subject=Config(passes=(Step("DataflowUseInplaceCalls"),)),
        ),
        (4 * X * X - 2 * X).ravel(),
    ),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_fixed_bug_is_flagged_on_the_old_release_alone(runner, relay_runner, name):
    case, right = FIXED[name]
    assert evaluate(case.program, case.inputs[0]).outputs[0].value.tolist() == right.tolist()
    assert Triage(relay_runner).afresh(case).failure.kind == "wrong-result"
    verdict = Triage(runner).afresh(case)
    assert (verdict.executed, verdict.failure) == (True, None)


@pytest.fixture(scope="module")
def finding(relay_runner):
    case, _ = FIXED["a product behind a permutation that moves nothing"]
    return Triage(relay_runner, seconds=0).finding(case, judge(relay_runner, case).failure)


def test_bisect_says_which_release_fixed_it(finding, python_019, tmp_path, monkeypatch):
    (cache := tmp_path / "tvm-differential-fuzzer" / "envs").mkdir(parents=True)
    (cache / "0.19").symlink_to(Path(python_019).parents[1])
    monkeypatch.setitem(support.ENVIRONMENT, "XDG_CACHE_HOME", str(tmp_path))
    store = Store(tmp_path)
    folder = store.folders[store.add(finding)[0]]
    (damaged := store.crashes / "damaged").mkdir()
    (damaged / "finding.json").write_text("{")

    done = support.fuzzer("bisect", store.crashes, "--json")
    (row,) = json.loads(done.stdout)["findings"]
    assert (row["came"], row["went"]) == (None, "0.27")
    assert row["releases"] == read_finding(folder).releases == {"0.19": FAILS, "0.27": PASSES}
    assert "env add 0.25 0.26" in done.stderr
    assert done.returncode == 2 and "damaged or cut short" in done.stderr


def test_a_release_on_which_the_baseline_is_wrong_too_cannot_judge(finding, relay_runner):
    case, _ = FIXED["a cast value that outlives another temporary"]
    hidden = replace(case, baseline=Config(), subject=finding.trial.subject)
    assert (
        replay(relay_runner, replace(finding, trial=hidden), across_releases=True).state == UNKNOWN
    )


def test_a_result_is_not_erased_by_a_replay_that_cannot_judge(finding):
    known = recorded(recorded(finding.releases, "0.26", Replayed(FAILS)), "0.9", Replayed(PASSES))
    for release in known:
        assert list(recorded(known, release, Replayed(UNKNOWN)).items()) == [
            ("0.9", PASSES),
            ("0.26", FAILS),
        ]


def test_a_pass_is_erased_by_a_run_that_is_not_sound():
    known, unsound = {"0.25": PASSES, "0.26": FAILS}, Replayed(UNKNOWN, refutes_a_pass=True)
    assert [recorded(known, name, unsound)[name] for name in known] == [UNKNOWN, FAILS]


@pytest.mark.parametrize(
    ("states", "came", "went", "summary"),
    [
        ("FFFP", None, "0.27", "already in 0.19, fixed in 0.27"),
        ("PPFF", "0.26", None, "came in 0.26, still in 0.27"),
        ("PFPP", "0.25", "0.26", "came after 0.19 and by 0.25, fixed in 0.26"),
        ("?FPF", "0.27", None, "already in 0.25, fixed in 0.26, came back in 0.27"),
        ("?F?P", None, "0.27", "already in 0.25, fixed after 0.25 and by 0.27"),
        ("F???", None, None, "it is in 0.19, and no other release could judge it"),
        ("P?PP", None, None, "no release that was tried has it"),
        ("????", None, None, "no release could judge it"),
    ],
)
def test_the_history_follows_from_the_results(states, came, went, summary):
    words = ({"F": FAILS, "P": PASSES, "?": UNKNOWN}[letter] for letter in states)
    results = list(zip(("0.19", "0.25", "0.26", "0.27"), words, strict=True))
    found = history(dict(reversed(results)))
    assert (found.came, found.went, found.summary) == (came, went, summary)


def test_another_rule_for_the_last_window_of_a_pool_is_no_finding(runner, relay_runner):
    pool = call("v0", "nn.max_pool1d", "x0", strides=(2,), ceil_mode=True)
    case = trial({"x0": X[None]}, pool)
    assert judge(relay_runner, case).failure.kind == "refusal"
    assert judge(runner, case).failure is None


def test_a_region_that_tvm_infers_out_of_scope_is_its_own_fault(runner, relay_runner):
    zero, two = ir.const(0), (ir.const(2),)
    indices, values, result, window = (ir.Buffer(name, two, "int32") for name in "AXYM")
    read = ir.Let("x", ir.Expr("load", "int32", (zero,), "M"))
    write = ir.Store("Y", (ir.var("v"),), ir.Expr("load", "int32", (ir.var("x"),), "X"))
    axis = ir.Axis("v", "spatial", zero, *two, ir.var("i"))
    block = ir.Block("b", (axis,), (read, write), matches=(ir.Match(window, "A", (zero,)),))
    inputs = {name: np.int32([1, 0]) for name in "AXY"}
    kernel = ir.Kernel((indices, values, result), (ir.For("i", zero, *two, (block,)),))
    case = Trial("reference", kernel, [inputs], Config("numpy"), Config("tir"))
    failure = Triage(relay_runner).afresh(case).failure
    assert failure.kind == "invalid-ir" and "undefined variable M" in failure.message
    assert judge(runner, case).failure is None
