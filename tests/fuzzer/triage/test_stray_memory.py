"""A live bug is not said to pass because its stray access was harmless this time."""

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.replay import FAILS, PASSES, UNKNOWN, replay, shows_as_recorded
from fuzzer.triage.stray_memory import in_other_layouts, stray_in_lowered_code, with_memory_guarded
from oracles.config import Config, Step
from oracles.languages.trials import judge, language_of
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, ROOT, call, shipped, switched, trial

STRAY = ROOT / "tests" / "data" / "stray"


@pytest.mark.parametrize(
    ("name", "shows"),
    [("past_an_output", with_memory_guarded), ("past_a_temporary", stray_in_lowered_code)],
)
def test_an_overrun_shows_though_the_process_may_survive_it(runner, name, shows):
    finding = read_finding(STRAY / f"{name}.json")
    assert shows(runner, finding.trial)
    assert replay(runner, finding).state != PASSES


def test_the_interpreter_shows_an_overrun_that_guards_are_not_asked_about(runner):
    case = read_finding(STRAY / "past_a_temporary.json").trial
    assert "in the lowered code" in stray_in_lowered_code(runner, language_of(case).guarded(case))


def test_a_temporary_that_is_read_unwritten_fails_in_every_load(runner):
    """It sorts two stale words, so a plain run is right in half of all loads."""
    finding = read_finding(shipped("wrong-result-cache_read-150fd969"))
    for load in range(3):
        verdict = with_memory_guarded(runner.sibling(load), finding.trial)
        assert shows_as_recorded(runner, finding, verdict)
    runner.tidy()


def test_other_layouts_fail_a_wrong_program_and_no_right_one(runner):
    wrong = read_finding(shipped("wrong-result-nn-layer_norm-75e00598")).trial
    right = trial({"x0": np.ones(4, "float32")}, call("v0", "exp", "x0"))
    assert in_other_layouts(runner, wrong).failure.kind == "wrong-result"
    assert in_other_layouts(runner, right) is None
    assert with_memory_guarded(runner, right) is None
    assert stray_in_lowered_code(runner, right) == ""
    runner.tidy()


def test_other_wrong_values_are_the_same_failure_if_another_load_gives_the_recorded_ones(tmp_path):
    finding = read_finding(shipped("wrong-result-log_add_exp-ed582f20"))
    with Runner(Installation(plugin=str(switched(tmp_path, "always")))) as runner:
        assert replay(runner, finding).state == UNKNOWN
        runner.tidy()
        # Only a TVM that is loaded from now on reads this.
        switched(tmp_path)
        assert replay(runner, finding).state == FAILS


def test_a_load_that_cannot_run_a_trial_shows_no_failure_of_it(tmp_path):
    subject = Config(passes=(Step("Switched"),))
    case = trial({"x0": np.ones(4, "float32")}, call("v0", "exp", "x0"), subject=subject)
    with Runner(Installation(plugin=str(plugin := switched(tmp_path)))) as runner:
        plugin.write_text("PASSES = {}")
        assert in_other_layouts(runner, case) is None


def test_a_tensor_of_negative_length_is_left_for_tvm_to_fail_on(runner):
    case = read_finding(STRAY / "a_negative_length.json").trial
    assert case.subject.guarded
    assert judge(runner, case, stock=True).failure.place == "runtime/_tensor.py:numpy"


def test_a_crash_that_shows_otherwise_in_one_load_is_tried_in_others(tmp_path):
    """Every fork of the first load raises, as if its wild pointer had led somewhere else."""
    source = (PLUGINS / "segfault.py").read_text()
    (plugin := tmp_path / "wild.py").write_text(source)
    case = trial({"x0": np.ones((2, 2), "float32")}, call("v0", "maximum", "x0", "x0"))
    with Runner(Installation(plugin=str(plugin))) as runner:
        finding = finding_of(runner, case)
    plugin.write_text(source.replace("ctypes.string_at(0)", "[][0]"))
    with Runner(Installation(plugin=str(plugin))) as runner:
        assert judge(runner, case).failure.kind == "internal-error"
        plugin.write_text(source)
        assert (finding.kind, replay(runner, finding).state) == ("crash", FAILS)
