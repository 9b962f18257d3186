"""A reduction must not trade a new bug for a known one, nor a user's bug for any other."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage import triage
from fuzzer.triage.known import Known
from fuzzer.triage.reducer.driver import Reducer
from fuzzer.triage.triage import OutOfTime, Repeats, Triage
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.onnx_support import model_trial
from tests.support import PLUGINS, call, trial

X = {"x0": np.float32([-1, 2, -3])}


def folded(inputs, *calls):
    subject = Config(level=0, passes=(Step("Fold"),))
    return replace(trial(inputs, *calls, subject=subject), baseline=Config(level=0))


def difference_after(operator):
    calls = call("v0", operator, "x0"), call("v1", "subtract", "v0", "x1")
    return folded({**X, "x1": np.float32([4, 5, 6])}, *calls)


FLATTENED = folded(X, call("v0", "cumsum", "x0", axis=None))
EXCLUSIVE = folded(X, call("v0", "cumsum", "x0", axis=0, exclusive=True))


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "bugs_side_by_side.py"))) as runner:
        yield runner


def found(runner, case, **options):
    return Triage(runner, **options).finding(case, judge(runner, case).failure)


def found_beside(runner, stored, case):
    known = Known(runner, lambda *_: None)
    known.learn([found(runner, stored)])
    return found(runner, case, twin_of=known.twin_of, takes_any_bug=True)


def test_a_filler_beside_another_call_does_not_make_a_new_bug_known(faulty):
    finding = found_beside(faulty, difference_after("negative"), difference_after("abs"))
    assert finding.trial.program.operators == ["abs", "subtract"]


def test_a_lost_attribute_does_not_make_a_new_bug_known(faulty):
    (only,) = found_beside(faulty, FLATTENED, EXCLUSIVE).trial.program.calls
    assert (only.attrs["exclusive"], only.attrs["axis"]) == (True, 0)


def test_an_attribute_that_the_known_bug_does_not_need_makes_no_new_one(faulty):
    both = folded(X, call("v0", "cumsum", "x0", axis=None, exclusive=True))
    with pytest.raises(Repeats):
        found_beside(faulty, FLATTENED, both)


def test_a_paused_reduction_hands_on_the_bug_that_it_was_given(faulty, monkeypatch):
    class CutShort(Reducer):
        def run(self):
            reduced, self.is_cut_short = super().run(), True
            return reduced

    monkeypatch.setattr(triage, "Reducer", CutShort)
    with pytest.raises(OutOfTime) as pause:
        found(faulty, difference_after("abs"), pauses=True, takes_any_bug=True)
    assert pause.value.args[0].program.operators == ["abs", "subtract"]


def test_a_users_resize_keeps_the_attribute_that_makes_it_wrong(runner):
    """On a smaller image the scale gives a fractional size, which is another bug of TVM 0.27."""
    image = np.random.default_rng(0).normal(size=(1, 2, 16, 16)).astype("float32")
    arrays = {"x0": image, "c0": np.float32([]), "c1": np.float32([1, 1, 0.5, 0.5])}
    resize = "v0", "Resize", "x0 c0 c1", {"mode": "linear", "antialias": 1}
    (node,) = found(runner, model_trial(runner, arrays, resize)).trial.program.nodes
    assert node.attrs["antialias"] == 1
