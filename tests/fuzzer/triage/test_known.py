"""A new bug is never called known, and a known one is not called new."""

import random
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.campaign.follow_up import Audits
from fuzzer.store.finding import read_finding
from fuzzer.triage.known import Known
from fuzzer.triage.replay import FAILS, UNKNOWN, replay
from fuzzer.triage.triage import Triage
from oracles.config import Config, Step
from oracles.languages.trials import bench_for, judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import are_one, are_related, recognised
from tests.support import call, campaign, contents, fuzzer, shipped, switched, trial, with_shipped

LOW = Config(level=0)
OVERFLOW = "wrong-result-log_add_exp-ed582f20"
IGNORED_CENTER = "wrong-result-nn-layer_norm-75e00598"
THE_PASS = ("--oracles", "passes", "--passes", "Switched", "--dtypes", "float32")


def log_add_exp(*values, dtype="float32"):
    inputs = {"x0": np.array(values, dtype), "x1": np.ones(len(values), dtype)}
    return trial(inputs, call("v0", "log_add_exp", "x0", "x1"), subject=LOW)


def normalised(**attrs):
    inputs = {"x0": np.float32([[1, 2, 4]]), "x1": np.float32([1, 2, 3])}
    return trial(
        inputs,
        call("v0", "exp", "x1"),
        call("v1", "nn.layer_norm", "x0", "v0", "x1", axes=(-1,), **attrs),
        call("v2", "negative", "v1"),
        subject=LOW,
    )


def test_a_stored_bug_is_recognised_among_other_calls_and_values(runner):
    stored = [read_finding(shipped(id_)) for id_ in (OVERFLOW, IGNORED_CENTER)]
    assert recognised(runner, log_add_exp(-3, 95, 2), *stored) is stored[0]
    assert recognised(runner, normalised(scale=False), *stored) is stored[1]


@pytest.mark.parametrize(
    ("fault", "case", "stored_state"),
    [
        # It holds the stored trigger too, but the stored finding now fails in another way.
        ("always", log_add_exp(1, 100), UNKNOWN),
        # The stored finding fails as ever. With its large values taken away, this stays.
        ("negative", log_add_exp(-2, 100), FAILS),
        ("float64", log_add_exp(1, 12, dtype="float64"), FAILS),
    ],
)
def test_another_fault_in_an_operator_with_a_finding_is_new(tmp_path, fault, case, stored_state):
    stored = read_finding(shipped(OVERFLOW))
    with Runner(Installation(plugin=str(switched(tmp_path, fault)))) as runner:
        known = Known(runner, lambda _id, _state: None)
        known.learn([stored])
        rest = known.explain(case, judge(runner, case).failure)
        new = Triage(runner).finding(*rest)
        assert not are_one(new, stored) and are_related(new, stored)
        # Its values are those of `maximum`, which round to the right ones at 100.
        assert (replay(runner, stored).state == FAILS) == (stored_state == FAILS)


def test_a_failure_that_needs_more_than_the_stored_trigger_is_not_a_hit(tmp_path):
    """The stored finding is made to need nothing but its operator, which every failure holds."""
    stored = read_finding(shipped(OVERFLOW))
    vars(stored)["identity"] = replace(
        stored.identity, patterns=(replace(stored.identity.patterns[0], traits=frozenset()),)
    )
    with Runner(Installation(plugin=str(switched(tmp_path, "float64")))) as runner:
        assert recognised(runner, log_add_exp(1, dtype="float64"), stored) is None


def test_three_faults_in_one_pass_are_three_findings(tmp_path):
    plugin = switched(tmp_path, "relax.add", "relax.subtract", "relax.multiply")
    narrowing = (*THE_PASS, "--ops", "add,subtract,multiply", "--programs", 24)
    status, result = campaign(tmp_path, "--plugin", plugin, *narrowing)
    findings = {found["operators"][0]: found for found in result["findings"]}
    assert (status, len(result["findings"]), set(findings)) == (
        1,
        3,
        {"add", "subtract", "multiply"},
    )
    assert set(findings["add"]["related"]) == {
        findings[op]["id"] for op in ("subtract", "multiply")
    }
    assert campaign(tmp_path, "--plugin", plugin, *narrowing, "--seed", 2)[0] == 0


def test_a_second_bug_takes_nothing_from_the_first(tmp_path):
    def run(*faults):
        plugin = ("--plugin", switched(tmp_path, *faults))
        return campaign(tmp_path, *plugin, *THE_PASS, "--ops", "subtract,multiply", "--programs", 8)

    (first,) = run("relax.subtract")[1]["findings"]
    folder = tmp_path / "crashes" / first["id"]
    assert fuzzer("mark", folder, "fixed", "--link", "https://example.org/1").returncode == 0
    before = contents(folder)
    status, result = run("relax.multiply")
    (second,) = result["findings"]
    assert (status, second["operators"], second["status"]) == (1, ["multiply"], "open")
    assert second["id"] != first["id"] and contents(folder) == before

    switched(tmp_path, "relax.subtract:raises")
    done = fuzzer("replay", folder, "--plugin", tmp_path / "switched.py")
    assert done.returncode == 125 and "no rule" in done.stdout

    status, result = run("relax.subtract")
    assert [(f["id"], f["new"], f["returned"]) for f in result["findings"]] == [
        (first["id"], True, True)
    ]
    assert (status, contents(folder)) == (1, before)
    assert "returned on TVM" in fuzzer("show", folder).stdout
    assert run("relax.subtract")[0] == 0


def test_an_error_in_a_plugin_is_the_same_wherever_the_plugin_is_kept(tmp_path):
    subject = replace(LOW, passes=(Step("Switched"),))
    case = trial({"x0": np.float32([1])}, call("v0", "subtract", "x0", "x0"), subject=subject)
    with Runner(Installation(plugin=str(switched(tmp_path / "a", "relax.subtract:raises")))) as one:
        finding = Triage(one).finding(case, judge(one, case).failure)
    with Runner(Installation(plugin=str(switched(tmp_path / "b", "relax.subtract:raises")))) as two:
        assert recognised(two, case, finding) is finding


def test_a_campaign_that_meets_a_shipped_finding_leaves_its_folder_as_it_is(tmp_path):
    folder = with_shipped(tmp_path, IGNORED_CENTER)
    (folder / "notes.md").write_text("mine")
    before = contents(folder)
    narrowing = ("--ops", "layer_norm", "--dtypes", "float32", "--oracles", "reference")
    _, result = campaign(tmp_path, *narrowing, "--programs", 10)
    (met,) = (found for found in result["findings"] if found["id"] == folder.name)
    assert (met["new"], contents(folder)) == (False, before)
    assert not any(
        "center/scale" in found["trigger"] for found in result["findings"] if found["new"]
    )
    assert f"hits: {read_finding(folder).hits + met['hits']}" in fuzzer("show", folder).stdout


def test_steering_avoids_the_trigger_and_not_its_operator(runner):
    known, rng = Known(runner, lambda _id, _state: None), random.Random(0)
    known.learn([read_finding(shipped(IGNORED_CENTER))])
    failing, sound = normalised(center=False), normalised()
    for _ in range(3):
        assert known.explain(failing, judge(runner, failing).failure) == IGNORED_CENTER

    def kept(case):
        programs = [known.steered(case.program, LOW, rng) for _ in range(10)]
        return sum("nn.layer_norm" in program.operators for program in programs)

    assert kept(failing) < 5
    assert kept(sound) == 10


def test_a_known_error_of_a_pass_does_not_hide_its_wrong_results_beside_the_same_trigger(runner):
    def expanded(*shapes):
        inputs = {
            f"x{at}": np.arange(1, 1 + np.prod(shape), dtype="float32").reshape(shape)
            for at, shape in enumerate(shapes)
        }
        calls = call("v0", "add", "x1", "x2"), call("v1", "matmul", "x0", "v0")
        return trial(inputs, *calls, subject=replace(LOW, passes=(Step("ExpandMatmulOfSum"),)))

    noisy, silent = expanded((2, 2), (2, 2), (1, 2)), expanded((3, 3), (3, 3), (3,))
    known, rng = Known(runner, lambda _id, _state: None), random.Random(0)
    known.learn([stored := Triage(runner).finding(noisy, failure := judge(runner, noisy).failure)])
    for _ in range(3):
        assert known.explain(noisy, failure) == stored.id

    def avoided(case):
        held, bench = known.held_by("relax", case.program), bench_for(runner, case)
        assert held
        return sum(known.avoids(held, bench, case.subject, rng) for _ in range(5))

    assert avoided(noisy) > 2
    assert avoided(silent) == 0
    assert judge(runner, silent).failure.kind == "wrong-result"


def test_a_falling_share_of_hits_is_audited_and_a_rare_finding_gets_its_turn():
    audits = Audits()
    due = [(at, id_) for at in range(4000) if audits.is_due(id_ := f"{at % 40 if at % 2 else 0}")]
    first, second = (sum(at // 2000 == half for at, _ in due) for half in (0, 1))
    assert first > 3 * second > 0
    assert len({id_ for _, id_ in due}) > 10
