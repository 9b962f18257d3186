"""Recorded findings that were no bugs of TVM's. None may be a finding again."""

import json

import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.replay import UNKNOWN, replay
from fuzzer.triage.triage import NotConfirmed, Triage
from oracles.languages.trials import bench_for, judge
from tests.support import ROOT


def case(path):
    ir = json.loads(path.read_text())["subject"].get("ir")
    return pytest.param(path, id=path.stem, marks=[pytest.mark.torch] * (ir == "torch"))


@pytest.mark.parametrize("path", list(map(case, sorted(ROOT.glob("tests/data/false_alarms/*")))))
def test_a_false_alarm_is_not_confirmed(runner, path):
    recorded = read_finding(path)
    with pytest.raises(NotConfirmed):
        Triage(runner).finding(recorded.trial, recorded.failure)


def test_relay_is_not_judged_under_an_option_that_is_only_for_analysis(relay_runner):
    result = replay(relay_runner, read_finding(ROOT / "tests" / "data" / "kept_trivial_loop.json"))
    assert (result.state, "option" in result.why) == (UNKNOWN, True)


def test_a_sort_beside_a_bound_kernel_gets_threads_too(relay_runner):
    """Older releases make its kernel, with transposes, only as they dispatch it."""
    recorded = read_finding(ROOT / "tests" / "data" / "sort_beside_a_bound_kernel.json")
    assert judge(relay_runner, recorded.trial, stock=True).failure is None


def test_an_intrinsic_with_no_vector_form_is_not_judged_on_a_vector(runner):
    result = replay(runner, read_finding(ROOT / "tests" / "data" / "erf_of_a_vector.json"))
    assert (result.state, "no vector form" in result.why) == (UNKNOWN, True)


def test_a_step_that_a_visitors_check_refuses_is_dropped_from_the_schedule(runner):
    case = read_finding(ROOT / "tests" / "data" / "an_inline_refused_by_a_bare_check.json").trial
    assert bench_for(runner, case).builds.nest_after(case.subject) is None
