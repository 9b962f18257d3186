"""Without the reference oracle, no failure that the plain build has too is reported."""

import random
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.campaign.examine import Examiner
from fuzzer.campaign.messages import Plan
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, campaign, profile_of, trial

PLUGIN = PLUGINS / "others_faults.py"
PLAIN = Config(level=0)
X = {"x0": np.int32([1, -2, 3])}


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGIN))) as runner:
        yield runner


@pytest.mark.parametrize(
    ("first", "other"),
    # A wrong value; a wrong type that is stated; and one for which TVM rejects the next call.
    [("negative", "v0"), ("abs", "v0"), ("abs", "x0")],
)
def test_a_failure_of_the_plain_build_is_blocked_and_not_even_reduced(faulty, first, other):
    case = trial(X, call("v0", first, "x0"), call("v1", "add", "v0", other))
    events = []
    examiner = Examiner(
        faulty, Plan(1, Scope(faulty.build), profile_of(), ("passes",)), events.append
    )
    pair = PLAIN, replace(PLAIN, passes=(Step("LegalizeOps"),))
    examiner.examine(
        "passes", GraphBench(faulty, case.program, case.inputs), [pair], random.Random(0)
    )
    assert (examiner.tally.events, events) == ({"programs": 1, "blocked": 1}, [])


def test_a_campaign_on_a_sound_pass_reports_none_of_tvms_other_faults(tmp_path):
    narrowed = ("--oracles", "passes", "--passes", "AddBySubtracting", "--dtypes", "int32")
    status, summary = campaign(
        tmp_path, "--plugin", PLUGIN, *narrowed, "--ops", "add,abs,negative", "--programs", 60
    )
    assert (status, summary["findings"], summary["invalid"]) == (0, [], 0)
    assert summary["passes"]["AddBySubtracting"]["changed"] > 5
    assert summary["blocked"] > 5
