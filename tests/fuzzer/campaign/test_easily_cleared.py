"""A plugin's faulty pass never ends as "nothing found"."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import REFUSAL
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, campaign, fuzzer, trial

PLUGIN = PLUGINS / "easily_cleared.py"
LOW = Config(level=0)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGIN))) as started:
        yield started


def after(name, operator, x):
    subject = replace(LOW, passes=(Step(name),))
    return trial({"x0": x}, call("v0", operator, "x0"), subject=subject, baseline=LOW)


def test_a_large_half_is_judged_where_nothing_can_be_regrouped(faulty):
    assert not judge(faulty, after("Cap", "nn.relu", np.float16([1, 17]))).failure
    assert judge(faulty, after("Cap", "nn.relu", np.float16([1, 30]))).failure


def test_what_builds_only_without_the_pass_is_its_finding(faulty):
    finding = finding_of(faulty, after("Power", "square", np.int32([1, 2])))
    assert (finding.kind, finding.blame) == ("internal-error", "Power")
    assert script_fault(faulty, finding) == ""
    assert judge(faulty, after("Decline", "square", np.int32([1, 2]))).failure.kind == REFUSAL


def test_a_pass_that_deletes_its_kernel_is_blamed(tmp_path):
    narrowing = ("--ir", "tir", "--oracles", "passes", "--passes", "NoReturn", "--programs", 3)
    status, result = campaign(tmp_path, "--plugin", PLUGIN, *narrowing)
    assert (status, result["invalid"], result["comparisons"]["passes"]["screened"]) == (1, 0, 0)
    assert {finding["blame"] for finding in result["findings"]} == {"NoReturn"}


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("Misspelt", "nothing was tested of Misspelt"),
        ("Decline", "nothing was tested of Decline"),
        ("Remember", "keep state"),
    ],
)
def test_a_pass_that_cannot_be_vouched_for_gives_status_2(tmp_path, name, complaint):
    narrowing = ("--oracles", "reference,passes", "--passes", name, "--programs", 6)
    narrowing += ("--ops", "square,relu,negative", "--dtypes", "float32", "--no-coverage")
    done = fuzzer("--plugin", PLUGIN, "--jobs", 1, "--seed", 1, *narrowing, cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert "Nothing found" not in done.stdout
