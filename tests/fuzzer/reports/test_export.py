"""Exported suites, run by a real pytest."""

import ast
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fuzzer.cli import main
from fuzzer.reports.exporting import NotExported, file_name, pytest_source
from fuzzer.reports.plain_test import function_source
from fuzzer.store.finding import read_finding
from oracles.config import Config, Step
from tests.samples import (
    SWAPS,
    finding_of,
    hostile,
    marked,
    stored,
    swapped,
    unsigned_sign,
)
from tests.support import ROOT, call, shipped, trial


def export(out, *words):
    return main.main(list(map(str, ["export", "--out", out, "--pytest", out / "suite", *words])))


def outcomes(suite, *words):
    """By file: how its test ended, and with what message."""
    junit = suite / "results.xml"
    command = [sys.executable, "-m", "pytest", "--junitxml", junit, "-o", "junit_family=xunit1"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([*command, *words], cwd=suite, env=environment, capture_output=True, timeout=600)
    return {
        case.get("file"): next(
            ((end.get("type") or end.tag, f"{end.get('message')} {end.text}") for end in case),
            ("passed", ""),
        )
        for case in ElementTree.parse(junit).iter("testcase")
    }


def test_a_test_fails_while_the_bug_is_there_and_passes_once_it_is_fixed(tmp_path):
    (plugin := tmp_path / "my pass.py").write_text(SWAPS.read_text())
    stored(tmp_path, swapped(), marked(unsigned_sign(), "ignored"))
    assert export(tmp_path, "--plugin", plugin) == 0
    (file,) = (tmp_path / "suite").iterdir()
    assert "def test_swap_subtract_gives_the_right_values():" in file.read_text()
    assert 'expected = np.array([4, 0, 4], "int32")' in file.read_text()
    ((end, message),) = outcomes(file.parent).values()
    assert end == "failure" and "Mismatched elements: 2 / 3" in message
    plugin.write_text(SWAPS.read_text().replace('_swap("relax.subtract")', '_swap("relax.add")'))
    assert outcomes(file.parent) == {file.name: ("passed", "")}


def test_an_expected_failure_that_is_mended_turns_red(tmp_path):
    script = replace(swapped().script, imports="", module="", body="pass")
    (tmp_path / "test_it.py").write_text(pytest_source(swapped(), script, "", True, True))
    end, words = outcomes(tmp_path)["test_it.py"]
    assert end == "failure" and "XPASS(strict)" in words


def test_a_bug_of_an_old_release_passes_on_the_one_that_fixed_it(tmp_path, relay_runner):
    b, c = np.arange(18, dtype="int32").reshape(2, 3, 3)
    case = trial(
        {"x0": b[:1], "x1": b, "x2": c},
        call("v0", "matmul", "x1", "x2"),
        call("v1", "permute_dims", "v0", axes=(0, 1)),
        call("v2", "matmul", "x0", "v1"),
        subject=Config(passes=(Step("AdjustMatmulOrder"),)),
    )
    stored(tmp_path, marked(finding_of(relay_runner, case), "fixed"))
    assert export(tmp_path, "--xfail") == 0
    assert list(outcomes(tmp_path / "suite").values()) == [("passed", "")]


def tampered(finding, witness):
    code = f"open({str(witness)!r}, 'w')"
    return replace(
        finding, script=replace(finding.script, **dict.fromkeys(vars(finding.script), code))
    )


def test_a_stored_script_is_never_run_unread(tmp_path, capsys):
    witness = tmp_path / "witness"
    known = tampered(unsigned_sign(), witness)
    # This TVM has no Relay, so it cannot write the source again.
    foreign = tampered(replace(swapped(), plugin=""), witness)
    in_relay = replace(foreign.trial, baseline=Config("relay", level=0), subject=Config("relay"))
    foreign = replace(foreign, trial=in_relay)
    stored(tmp_path, known, foreign)
    assert export(tmp_path, "--xfail", "--tvm", sys.executable) == 0
    assert "skipped until you have read it" in capsys.readouterr().err
    assert "witness" not in (tmp_path / "suite" / file_name(known)).read_text()
    ends = {name: end for name, (end, _) in outcomes(tmp_path / "suite").items()}
    assert ends == {file_name(known): "pytest.xfail", file_name(foreign): "pytest.skip"}
    assert not witness.exists()


@pytest.mark.parametrize("escape", ["pass\rimport os", "pass\n\x0cimport os", "'''", "\0"])
@pytest.mark.parametrize("part", ["imports", "preamble", "module", "body"])
def test_a_stored_script_cannot_leave_its_block(part, escape):
    script = replace(swapped().script, **{part: escape})
    with pytest.raises(NotExported):
        pytest_source(swapped(), script, "", xfail=False, checked=False)


def test_text_of_a_finding_adds_no_code():
    def statements(finding):
        source = pytest_source(finding, swapped().script, "", xfail=True, checked=True)
        return [type(node) for node in ast.walk(ast.parse(source.encode()))]

    assert statements(hostile()) == statements(swapped())


def test_a_recorded_plugin_is_not_loaded_and_a_users_file_is_not_replaced(tmp_path, capsys):
    stored(tmp_path, swapped(), unsigned_sign())
    (tmp_path / "suite").mkdir()
    (theirs := tmp_path / "suite" / file_name(unsigned_sign())).write_text("# mine")
    assert export(tmp_path) == 2
    complaints = capsys.readouterr().err
    assert "give --plugin" in complaints and "taken over" in complaints
    assert [file.read_text() for file in theirs.parent.iterdir()] == ["# mine"]


def test_a_test_is_not_written_to_only_compile_where_its_target_cannot_run(tmp_path, capsys):
    finding = unsigned_sign()
    case = replace(swapped().trial, subject=Config(target="rocm"))
    stored(tmp_path, replace(finding, trial=case, failure=swapped().failure))
    assert export(tmp_path) == 0
    assert "nothing here runs the target rocm" in " ".join(capsys.readouterr().err.split())
    (file,) = (tmp_path / "suite").iterdir()
    assert "@pytest.mark.skip" in file.read_text()


def test_a_finding_that_needed_repeats_keeps_its_loop(tmp_path):
    body = f"for _ in range(250):\n{textwrap.indent(swapped().script.body, '    ')}"
    stored(tmp_path, replace(swapped(), script=replace(swapped().script, body=body)))
    assert export(tmp_path, "--plugin", SWAPS) == 0
    (file,) = (tmp_path / "suite").iterdir()
    assert "for _ in range(250)" in file.read_text()


def test_a_function_for_a_hang_stops_its_watchdog():
    finding = read_finding(shipped("onnx-hang-splittosequence"))
    (test,) = (
        x
        for x in ast.parse(function_source(finding, finding.script)).body
        if isinstance(x, ast.FunctionDef)
    )
    (guarded,) = test.body
    assert "cancel_dump_traceback_later" in ast.unparse(guarded.body[0])
    assert "dump_traceback_later(60" in ast.unparse(guarded.body[1])


def test_the_tests_of_shipped_findings_use_no_name_that_is_not_set(tmp_path):
    for finding in map(read_finding, (ROOT / "crashes").glob("*/finding.json")):
        source = pytest_source(finding, finding.script, "", xfail=True, checked=True)
        (tmp_path / file_name(finding)).write_text(source)
    words = "check", "--isolated", "--no-cache", "--select=F821,F823", "--output-format=concise"
    command = [sys.executable, "-m", "ruff", *words, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_guarded_kernel_fails_for_its_own_bug(tmp_path):
    assert export(tmp_path, shipped("tir-wrong-result-flattenbuffer-5ce21baa"), "--xfail") == 0
    assert [end for end, _ in outcomes(tmp_path / "suite").values()] == ["pytest.xfail"]
