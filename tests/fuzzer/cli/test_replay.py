"""Replaying a folder of findings, and marking them."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from fuzzer.builds import environments
from fuzzer.cli import main
from fuzzer.reports.junit import Case, junit_xml
from fuzzer.store.finding import read_finding
from fuzzer.store.store import Store
from fuzzer.triage.finding import Mark
from oracles.config import WITNESS, Config
from tests.samples import HOSTILE, stored, swapped, unsigned_sign


def run(*words):
    return main.main(list(map(str, words)))


def test_a_folder_is_replayed_in_parallel_into_a_table_json_and_junit(tmp_path, capsys):
    case = replace(swapped().trial, subject=Config(), baseline=WITNESS)
    mended = replace(swapped(), id="mended", trial=case, plugin="")
    folders = stored(tmp_path, swapped(), unsigned_sign(), mended)
    (tmp_path / "crashes" / "empty").mkdir()
    junit = tmp_path / "new" / "replay.xml"
    assert run("replay", tmp_path, folders[1], "--jobs", 2, "--json", "--junit", junit) == 2
    out, err = capsys.readouterr()
    assert [(row["id"], row["result"]) for row in json.loads(out)["findings"]] == [
        (unsigned_sign().id, "fails"),
        (swapped().id, "cannot be judged"),
        ("mended", "passes"),
    ]
    assert ["mended", "open", "passes"] in [line.split() for line in err.splitlines()]
    assert "1 failing, 1 passing, 1 not judged, 1 unreadable" in err
    suite = ElementTree.parse(junit).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped", "errors")] == list("4111")
    outcomes = [[child.tag for child in case] for case in suite]
    assert outcomes == [["failure"], ["skipped"], [], ["error"]]


def test_a_finding_whose_ir_no_tvm_here_has_is_not_judged(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert environments.with_ir("relay").state != environments.READY
    finding = unsigned_sign()
    stored(tmp_path, replace(finding, trial=replace(finding.trial, subject=Config("relay"))))
    assert run("replay", tmp_path) == 125
    assert "env add" in capsys.readouterr().out


def test_a_bad_call_is_refused_before_any_replay(tmp_path, capsys):
    stored(tmp_path, unsigned_sign())
    assert run("replay", tmp_path, "--junit", tmp_path) == 2
    assert run("replay", tmp_path, "--tvm", tmp_path / "python") == 2
    out, err = capsys.readouterr()
    assert not out and "not a plain file" in err and "--tvm" in err


def test_junit_holds_any_text():
    text = junit_xml("replay", [Case("a", "b", "failure", HOSTILE + "\uffff", "\0]]>")])
    assert "<script>" in ElementTree.fromstring(text.encode()).find(".//failure").get("message")


def test_marks_and_links_last(tmp_path):
    (folder,) = stored(tmp_path, swapped())
    link = "https://example.org/issues/1"
    assert run("mark", "swapsub", "Reported", "--link", link, "--out", tmp_path) == 0
    assert run("mark", folder / "report.md", "ignored", "--reason", "by design") == 0
    assert Store(tmp_path).add(swapped()) == (folder.name, False)
    assert read_finding(folder).mark == Mark("ignored", link, "by design")
    moved = folder.rename(tmp_path / "moved")
    assert run("mark", moved, "fixed", "--link", "") == 0
    assert (read_finding(moved).status, read_finding(moved).link) == ("fixed", "")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["fixd"], "did you mean fixed"),
        (["reported", "--link", "javascript:alert(1)"], "not a web address"),
        (["nothing-like-it", "fixed"], "no such"),
    ],
)
def test_a_bad_mark_changes_nothing(tmp_path, capsys, words, complaint):
    (folder,) = stored(tmp_path, swapped())
    assert run("mark", folder, *words, "--out", tmp_path) == 2
    assert complaint in capsys.readouterr().err
    assert read_finding(folder).status == "open"


@pytest.mark.parametrize(("name", "status"), [("other.py", 125), ("lowerings.py", 0)])
def test_a_finding_passes_only_under_its_own_plugin(tmp_path, name, status):
    case = replace(swapped().trial, subject=Config(), baseline=WITNESS)
    stored(tmp_path, replace(swapped(), trial=case, plugin="/elsewhere/lowerings.py"))
    (plugin := tmp_path / name).write_text("# It changes nothing.")
    assert run("replay", tmp_path, "--plugin", plugin) == status


def test_a_folder_of_loose_records_does_not_pass_unread(tmp_path, capsys):
    (folder,) = stored(tmp_path, unsigned_sign())
    (loose := tmp_path / "loose").mkdir()
    (folder / "finding.json").rename(loose / "sign.json")
    assert run("replay", loose) == 2 and "name them" in capsys.readouterr().err
