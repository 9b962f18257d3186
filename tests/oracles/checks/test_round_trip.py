import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import REFUSAL
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, campaign, trial

ARGUMENTS = [
    "--ops",
    "sin",
    "--dtypes",
    "float32",
    "--oracles",
    "round-trip",
    "--programs",
    "3",
    "--seed",
    "2",
]


def test_a_module_that_is_parsed_back_as_it_was_is_a_verdict(tmp_path):
    status, summary = campaign(tmp_path, *ARGUMENTS)
    assert status == 0 and summary["comparisons"]["round-trip"]["screened"] >= 3


def test_a_printer_that_changes_the_meaning_is_found(tmp_path):
    status, _ = campaign(tmp_path, *ARGUMENTS, "--plugin", PLUGINS / "printer_fault.py")
    assert status == 1 and list(tmp_path.glob("crashes/wrong-result-printthenparse-*"))


@pytest.fixture(scope="module")
def declining():
    with pytest.MonkeyPatch.context() as patch:
        # Under pytest, TVM shows the errors that it hides from a user.
        patch.delenv("PYTEST_CURRENT_TEST")
        with Runner(Installation(plugin=str(PLUGINS / "declined_text.py"))) as started:
            yield started


def printed(op):
    subject = Config(level=0, passes=(Step("PrintThenParse"),))
    inputs = {"x0": np.float32([1])}
    return trial(inputs, call("v0", op, "x0"), subject=subject, baseline=Config(level=0))


def test_the_printer_may_decline_a_module_but_the_parser_not_its_text(declining):
    assert judge(declining, printed("cos")).failure.kind == REFUSAL
    failure = judge(declining, printed("exp")).failure
    assert failure.kind == "internal-error" and "not implemented" in failure.message


def test_a_script_shows_the_parsers_error(declining):
    assert script_fault(declining, finding_of(declining, printed("exp"))) == ""
