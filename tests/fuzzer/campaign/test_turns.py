"""No one failure, and no one pass, takes a campaign's time."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.campaign import follow_up
from fuzzer.campaign.allowances import Allowances
from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.follow_up import FollowUp
from fuzzer.campaign.messages import Found, Paused, Plan, Reducing
from fuzzer.campaign.tally import Tally
from fuzzer.campaign.turns import SHARE, Turns
from fuzzer.triage.triage import NotConfirmed, Triage
from generators.graph.program import Constant
from oracles.checks.oracle import Scope
from oracles.config import WITNESS, Config, Step
from oracles.languages.trials import bench_for, judge
from oracles.outcome import INVALID, Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.onnx_support import ONNX, model_trial
from tests.support import PLUGINS, call, fuzzer, profile_of, trial

# TVM 0.27 cannot lower the sign of an unsigned number.
FAILING = trial(
    {"x0": np.ones((2, 3), "uint8")},
    call("v0", "add", "x0", "x0"),
    call("v1", "sign", "v0"),
    call("v2", "maximum", "v1", "x0"),
)


@pytest.fixture
def following(runner):
    events = []
    plan = Plan(1, Scope(runner.build), profile_of(), ("reference",))
    return FollowUp(runner, plan, events.append), events


def of_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


def test_a_reduction_that_outlasts_its_turn_is_held_and_then_finished(following, monkeypatch):
    monkeypatch.setattr(follow_up, "TURNS", (0.0, 60.0))
    worker, events = following
    worker.takes_turns = True
    worker.handle(FAILING, judge(worker.runner, FAILING).failure)
    (paused,), (held,) = of_type(Paused, events), of_type(Found, events)
    assert (paused.turns_had, held.key, held.finding.reduced) == (1, paused.key, False)
    assert Reducing(paused.key, None) not in events

    worker.resume(paused)
    found = of_type(Found, events)[-1]
    assert (found.key, found.finding.trial.program.operators) == (paused.key, ["sign"])
    assert found.finding.reduced and events[-1] == Reducing(paused.key, None)


def test_an_inherited_failure_outlives_a_pause_in_a_campaign_that_would_not_report_it(
    runner, monkeypatch
):
    monkeypatch.setattr(follow_up, "TURNS", (0.0, 60.0))
    plan, events = Plan(1, Scope(runner.build), profile_of(), ("passes",)), []
    worker = FollowUp(runner, plan, events.append)
    worker.takes_turns = True
    worker.resume(Paused("key", replace(FAILING, subject=plan.scope.plain)))
    worker.resume(*of_type(Paused, events))
    assert of_type(Found, events)[-1].finding.reduced and not worker.tally.events["blocked"]


def test_an_unreduced_finding_whose_values_have_changed_does_not_stand_for_the_new_failure(
    following,
):
    worker, events = following
    one = {"x0": np.float32([1])}
    case = trial(one, call("v0", "nn.layer_norm", "x0", "x0", "x0", axes=(0,), center=False))
    finding = Triage(worker.runner).finding(case, judge(worker.runner, case).failure)
    for id_, observed in (("other", (np.float32([7]),)), ("same", finding.observed)):
        worker.known.learn([replace(finding, id=id_, reduced=False, observed=observed)])
        worker.resume(Paused(id_, finding.trial))
    first, second = (event.key for event in of_type(Found, events) if not event.is_held)
    assert first != "other" and second == "same"


def test_an_unreduced_finding_whose_values_always_change_is_still_itself():
    case = trial({"x0": np.ones(8, "float32")}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "ever_changing.py"))) as runner:
        plan, events = Plan(1, Scope(runner.build), profile_of(), ("reference",)), []
        finding = Triage(runner, seconds=0).finding(case, judge(runner, case).failure)
        worker = FollowUp(runner, plan, events.append)
        worker.known.learn([replace(finding, id="stored", reduced=False)])
        worker.resume(Paused("stored", case))
    assert of_type(Found, events)[-1].key == "stored"


def test_a_pass_that_has_spent_its_time_holds_back_none_that_needs_it(runner):
    plan = Plan(1, Scope(runner.build), profile_of(), ("passes",))
    examiner = Examiner(runner, plan, lambda _event: None)
    examiner.is_timed = True
    examiner.follow_up.allowances.charge("LegalizeOps", 1e6)
    steps = tuple(map(Step, ("LegalizeOps", "AnnotateTIROpPattern", "FuseOps")))
    assert [examiner._must_wait(Config(passes=x)) for x in (steps[:1], steps)] == [True, False]
    assert not examiner._must_wait(Config("tir", passes=(Step("Simplify"),)))


def test_what_reduces_to_a_stored_finding_is_a_hit_on_it(following):
    worker, events = following
    worker.handle(FAILING, failure := judge(worker.runner, FAILING).failure)
    stored = of_type(Found, events)[-1].finding
    assert worker.known.twin_of(stored.trial, stored.failure) == stored.id
    assert not worker.known.twin_of(stored.trial, replace(failure, message="another error"))
    worker.known.learn([replace(stored, failed_runs=(1, 2))])
    assert not worker.known.twin_of(stored.trial, stored.failure)


def test_waiting_reductions_get_their_share_and_the_least_tried_goes_first():
    turns = Turns([Paused("old", FAILING, turns_had=2), Paused("new", FAILING, turns_had=1)])
    assert turns.take(at_once=False).key == "new"
    turns.charge(10, resumed=True)
    assert turns.take(at_once=False) is None
    turns.charge(10 / SHARE, resumed=False)
    assert turns.take(at_once=False).key == "old"


def test_nothing_is_put_off_that_the_campaign_would_not_finish():
    turns = Turns(Paused(str(key), FAILING) for key in range(10))
    assert turns.has_time(None) and turns.has_time(3600)
    assert Turns([]).has_time(200) and not turns.has_time(200)


def test_an_inherited_reduction_leaves_half_of_a_short_campaign_to_testing():
    turns = Turns([Paused("old", FAILING)])
    assert turns.is_too_early(2, 22) and not turns.is_too_early(13, 11)
    assert not turns.is_too_early(2, 3600) and not turns.is_too_early(2, None)


def test_a_pass_whose_failures_took_long_waits_until_the_campaign_has_caught_up():
    now = [0.0]
    allowances = Allowances(lambda: now[0])
    allowances.charge("Flooding", 30)
    assert allowances.are_spent(["Other", "Flooding"]) and not allowances.are_spent(["Other"])
    now[0] = 3600
    assert not allowances.are_spent(["Flooding"])


def test_what_does_not_hang_is_not_put_off_as_a_hang(runner):
    right = trial({"x0": np.ones(2, "float32")}, call("v0", "exp", "x0"))
    with pytest.raises(NotConfirmed):
        Triage(runner, seconds=0, pauses=True).finding(right, Failure("hang", "no end", "build"))


def test_a_devices_failure_that_a_new_process_lacks_hides_no_bug(following):
    worker, events = following
    worker.handle(FAILING, Failure(INVALID, "the device failed", "run"))
    assert of_type(Found, events)[-1].finding.trial.program.operators == ["sign"]
    counted = sum((one.events for one in (*of_type(Tally, events), worker.tally)), Counter())
    assert (counted["unconfirmed"], counted["invalid"]) == (1, 0)


def test_a_confirmed_failure_that_no_reduction_keeps_is_stored_as_it_is(following, monkeypatch):
    sound = trial({"x0": np.float32([1])}, call("v0", "negative", "x0"))
    monkeypatch.setattr(Triage, "reduce", lambda _self, _trial, failure, *_: (sound, failure))
    worker, events = following
    worker.handle(FAILING, judge(worker.runner, FAILING).failure)
    last = of_type(Found, events)[-1]
    assert (last.is_held, last.finding.reduced, last.finding.calls) == (False, False, 3)
    assert not worker.tally.events["unconfirmed"]


def test_a_fault_of_ours_in_a_later_turn_leaves_the_failure_in_hand(following, monkeypatch):
    worker, events = following
    monkeypatch.setattr(Triage, "finding", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        worker.resume(Paused("key", FAILING))
    assert Reducing("key", FAILING) in events and Reducing("key", None) not in events


def test_an_inherited_failure_that_only_the_stock_build_shows_is_kept():
    case = trial({"x0": np.int32([1, 2])}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "seen_by_one_build.py"))) as runner:
        plan, events = Plan(1, Scope(runner.build), profile_of(), ("reference",)), []
        runner.switch_on(plan.fast_paths)
        assert not judge(runner, case).failure
        FollowUp(runner, plan, events.append).resume(Paused("key", case))
    assert of_type(Found, events)[-1].finding.kind == "wrong-result"


def test_a_failure_is_followed_up_though_its_oracle_then_raises(runner):
    plan, events = Plan(1, Scope(runner.build), profile_of(), ("reference",)), []

    def pairs():
        yield WITNESS, Config(level=0)
        raise ZeroDivisionError

    examiner = Examiner(runner, plan, events.append)
    with pytest.raises(ZeroDivisionError):
        examiner.examine("reference", bench_for(runner, FAILING), pairs(), random.Random(0))
    assert of_type(Found, events)[-1].finding.blame == "sign"


def test_a_wrong_kernel_that_leaves_its_process_to_die_is_still_stored():
    case = trial({"x0": np.float32([1])}, call("v0", "negative", "x0"))
    with Runner(Installation(plugin=str(PLUGINS / "damaged_heap.py"))) as runner:
        plan, events = Plan(1, Scope(runner.build), profile_of(), ("reference",)), []
        FollowUp(runner, plan, events.append).handle(case, judge(runner, case).failure)
    assert of_type(Found, events)[-1].finding.kind == "wrong-result"


def test_a_damaged_process_costs_neither_a_verdict_nor_a_witnesss_answer():
    calls = call("v0", "add", "x0", "c0"), call("v1", "negative", "v0")
    inputs, constant = {"x0": np.float32([1])}, Constant("c0", np.float32([2]))
    with Runner(Installation(plugin=str(PLUGINS / "damaged_heap.py"))) as runner:
        assert (
            judge(runner, trial(inputs, *calls, constants=[constant])).failure.kind
            == "wrong-result"
        )
        relu = model_trial(runner, inputs, ("v0", "Relu", "x0"))
        assert judge(runner, trial(inputs, call("v0", "negative", "x0"))).failure
        assert ONNX.witness(runner)(relu.program, inputs).outputs[0].value == 1


def test_a_language_whose_packages_are_broken_ends_the_campaign_with_the_reason(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('built for another NumPy')")
    (plugin := tmp_path / "plugin.py").write_text(
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})"
    )
    narrowing = ("--ir", "relax,onnx", "--oracles", "reference", "--programs", 6, "--no-coverage")
    done = fuzzer("--out", tmp_path, "--plugin", plugin, "--jobs", 1, *narrowing)
    assert done.returncode == 2 and "another NumPy" in " ".join(done.stderr.split())
