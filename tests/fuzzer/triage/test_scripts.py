"""`repro.py` and exported tests fail for the stated reason, and pass once the fault is mended."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from fuzzer.reports.exporting import pytest_source
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.triage import Triage
from oracles.backends.common.endings import STAGE
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.fuzzer.reports.test_export import outcomes
from tests.oracles.checks.test_targets import ROWS, config_on
from tests.samples import finding_of, swapped, unsigned_sign
from tests.support import PLUGINS, call, campaign, trial

PLUGIN = PLUGINS / "every_kind.py"
ODD = 'Odd """ name\\'
KINDS = {
    "Wrong": "wrong-result",
    ODD: "internal-error",
    "Crash": "crash",
    "Hang": "hang",
    "Unbound": "invalid-ir",
    "Retype": "invalid-ir",
    "Race": "data-race",
}


@pytest.fixture(scope="module")
def planted():
    """Gives the finding of a planted fault, as it is met."""
    with Runner(Installation(plugin=str(PLUGIN))) as runner:

        @cache
        def finding(name):
            usual = config_on(runner, "opencl", "oclgrind") if name == "Race" else Config()
            subject = replace(usual, passes=(Step(name),))
            case = trial({"x0": ROWS}, call("v0", "negative", "x0"), subject=subject)
            with runner.waiting(0.5 if name == "Hang" else runner.patience):
                failure = judge(runner, case).failure
            assert failure.kind == KINDS[name]
            script = Triage(runner).script(case, failure, sometimes=False)
            about = {"trial": case, "failure": failure, "blame": name, "plugin": str(PLUGIN)}
            return replace(swapped(), script=script, **about)

        yield finding


@pytest.mark.parametrize("name", KINDS)
def test_a_script_shows_its_fault_and_passes_once_that_is_mended(runner, planted, name, tmp_path):
    finding = planted(name)
    assert script_fault(runner, finding) == ""
    (mended := tmp_path / 'mended """.py').write_text(
        PLUGIN.read_text().replace("MENDED = False", "MENDED = True")
    )
    assert script_fault(runner, replace(finding, plugin=str(mended))) == "it passes"


# One pytest runs all that need no device.
@pytest.mark.parametrize("names", [list(KINDS)[:-1], ["Race"]], ids=["cpu", "race"])
def test_an_exported_test_expects_its_own_fault(planted, names, tmp_path):
    for at, finding in enumerate(map(planted, names)):
        source = pytest_source(finding, finding.script, str(PLUGIN), xfail=True, checked=True)
        impatient = source.replace("later(60", "later(6")
        (tmp_path / f"test_{at}.py").write_text(impatient, encoding="utf-8")
    assert [end for end, _ in outcomes(tmp_path).values()] == ["pytest.xfail"] * len(names)


OTHER_FAILURES = {
    "syntax": "x = = 1",
    "package": "import a_package_that_is_missing",
    "error": "raise RuntimeError('say something else')",
    "assertion of a library": "import unittest\nunittest.TestCase().fail()",
    "crash": "import ctypes\nctypes.string_at(0)",
}


@pytest.mark.parametrize("name", ["Wrong", ODD, "Crash", "Hang", "Unbound"])
def test_a_script_that_fails_otherwise_is_a_fault_of_ours(runner, planted, name):
    finding = planted(name)
    for line in OTHER_FAILURES.values():
        script = replace(finding.script, body=f"{line}\n{finding.script.body}")
        assert "fails in another way" in script_fault(runner, replace(finding, script=script)), line


def test_a_script_that_shows_its_fault_may_die_as_python_shuts_down(runner, planted):
    finding = planted("Wrong")
    dying = "import atexit, ctypes\natexit.register(ctypes.string_at, 0)"
    script = replace(finding.script, body=f"{dying}\n{finding.script.body}")
    assert script_fault(runner, replace(finding, script=script)) == ""


def test_the_same_type_of_error_in_other_words_is_another_error(runner):
    finding = unsigned_sign()
    assert script_fault(runner, finding) == ""
    other = replace(finding.failure, message="InternalError: Check failed: (x) is false: no block")
    assert "fails in another way" in script_fault(runner, replace(finding, failure=other))


def test_a_type_error_that_relay_only_prints_is_recognised(python_019, tmp_path):
    (plugin := tmp_path / "mistyping.py").write_text(
        "import tvm\nfrom tvm import relay\n"
        "total = relay.var('x', shape=[2]) + relay.var('y', shape=[3])\n"
        "mistype = lambda _: relay.transform.InferType()(tvm.IRModule.from_expr(total))\n"
        "PASSES = {'Mistype': lambda: mistype}\n"
    )
    subject = Config("relay", passes=(Step("Mistype"),))
    case = trial({"x0": ROWS[0, :2]}, call("v0", "negative", "x0"), subject=subject)
    with Runner(Installation(python_019, str(plugin), isolated=True)) as runner:
        finding = finding_of(runner, case)
        assert script_fault(runner, finding) == ""
    assert "Incompatible broadcast" in finding.failure.message


def test_another_failure_is_not_the_expected_one(planted, tmp_path):
    lines = [line for what, line in OTHER_FAILURES.items() if what != "syntax"]
    for at, name in enumerate(["Wrong", ODD, "Crash", "Hang", "Unbound"]):
        finding = planted(name)
        for other, line in enumerate(lines):
            script = replace(finding.script, imports="", module="", body=line)
            source = pytest_source(finding, script, "", xfail=True, checked=True)
            (tmp_path / f"test_{at}_{other}.py").write_text(source, encoding="utf-8")
    ends = outcomes(tmp_path).values()
    assert len(ends) == 5 * len(lines)
    assert all(end == "failure" and "not this test's bug" in words for end, words in ends)


def test_an_exported_test_is_skipped_where_its_device_is_missing(runner, tmp_path):
    subject = config_on(runner, "opencl", "pyopencl")
    case = trial({"x0": ROWS}, call("v0", "cumsum", "x0", axis=1), subject=subject)
    script = Triage(runner).script(case, swapped().failure, sometimes=False)
    source = pytest_source(swapped(), script, "", xfail=True, checked=True)
    (tmp_path / "test_it.py").write_text(source.replace("import pyopencl", "import not_installed"))
    end, words = outcomes(tmp_path)["test_it.py"]
    assert end == "pytest.skip" and "No module named 'not_installed'" in words


def test_a_bug_whose_script_is_broken_is_stored_and_the_fault_counted(tmp_path):
    # Only a script loads the plugin under this name.
    spoiler = 'assert __name__ != "<run_path>", "not in a script"\n'
    (plugin := tmp_path / "plugin.py").write_text(spoiler + PLUGIN.read_text())
    narrowing = ("--oracles", "passes", "--passes", ODD, "--ops", "negative", "--programs", 1)
    status, summary = campaign(tmp_path, "--plugin", plugin, *narrowing)
    assert (status, summary["invalid"], len(summary["findings"])) == (1, 1, 1)
    folder = Path(summary["findings"][0]["path"])
    assert "not in a script" in json.loads((folder / "finding.json").read_text())["script_fault"]
    assert "does not show the bug" in (folder / "report.md").read_text()
    logs = "".join(path.read_text() for path in tmp_path.rglob("*.log"))
    assert re.search("invalid: the script of .*not in a script", logs)


def test_a_script_that_dies_only_as_python_shuts_down_shows_its_crash(runner):
    finding = swapped()
    at_exit = f"import atexit, os\natexit.register(os.abort)\nprint('{STAGE}run', file=sys.stderr)"
    script = replace(finding.script, imports="import sys", preamble="", module="", body=at_exit)
    crash = Failure("crash", "the process died of SIGABRT", "run")
    assert script_fault(runner, replace(finding, script=script, failure=crash)) == ""


@pytest.mark.parametrize(("stage", "shows_it"), [("pass", True), ("run", False)])
def test_a_script_that_dies_in_the_stage_that_hung_shows_the_bug(runner, stage, shows_it):
    finding = swapped()
    body = f"print('{STAGE}{stage}', file=sys.stderr, flush=True)\nos.abort()"
    script = replace(finding.script, imports="import os, sys", preamble="", module="", body=body)
    hang = Failure("hang", "no end after 20 s", "pass")
    assert (not script_fault(runner, replace(finding, script=script, failure=hang))) == shows_it
