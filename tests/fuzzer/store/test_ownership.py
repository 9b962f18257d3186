"""A stored finding belongs to the user, and its status is for a range of builds."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.cli import main
from fuzzer.store.finding import read_finding
from fuzzer.store.fixes import has_fix, likely_fix
from fuzzer.store.folder import amend, load
from fuzzer.store.store import Store
from fuzzer.triage.finding import Mark
from tests.samples import SWAPS, stored, swapped, unsigned_sign
from tests.support import ENVIRONMENT, ROOT, call, campaign, contents, fuzzer, trial, with_shipped

SIGN = ("--ops", "sign", "--dtypes", "uint8", "--oracles", "reference", "--programs", 3)


def run(*words):
    return main.main(list(map(str, words)))


def test_mark_touches_only_its_own_fields(tmp_path):
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    (folder / "repro.py").write_text("# my edit")
    record = json.loads((folder / "finding.json").read_text()) | {"owner": "me"}
    (folder / "finding.json").write_text(json.dumps(record))
    before = contents(folder)
    assert run("mark", folder, "ignored", "--reason", "by design") == 0
    after = contents(folder)
    marked = json.loads(after.pop("finding.json"))
    assert marked | {"generated": record["generated"]} == record | {
        "status": "ignored",
        "reason": "by design",
    }
    assert "by design" in (folder / "report.md").read_text()
    assert {name for name in after if after[name] != before[name]} == {"report.md"}
    assert run("mark", folder, "open") == 0
    assert json.loads((folder / "finding.json").read_text()) == record


@pytest.mark.parametrize("edited", [False, True])
def test_a_generated_file_follows_the_record_unless_it_was_edited(tmp_path, edited):
    (folder,) = stored(tmp_path, swapped())
    if edited:
        (folder / "report.md").write_text("my words")
    left = amend(folder, lambda _finding: {"releases": {"0.25": "passes"}})
    assert ("On 0.25: passes" in (folder / "report.md").read_text()) != edited
    assert list(left) == [folder / "report.md"] * edited


@pytest.mark.parametrize(
    ("found", "results", "plugin", "fixed_on"),
    [
        ("0.25.0.post1", {"0.25": "fails", "0.26": "passes", "0.27": "passes"}, "", "0.26"),
        ("0.27.0.post1", {"0.25": "passes", "0.27.0.post1": "passes"}, "", "0.27.0.post1"),
        ("0.25.0.post1", {}, "mine.py", "0.25.0.post1"),
        ("0.99.dev3", {"0.26": "passes"}, "", "0.99.dev3"),
    ],
)
def test_a_fix_is_dated_by_where_the_finding_has_passed(found, results, plugin, fixed_on):
    finding = replace(swapped(), environment={"tvm": found}, releases=results, plugin=plugin)
    assert likely_fix(finding) == fixed_on


def test_only_the_fixed_build_and_later_ones_have_the_fix():
    fixed = replace(swapped(), mark=Mark("fixed", fixed_on="0.26"))
    builds = ("0.19.0", "0.25.0.post1", "0.26.0", "0.27.0.post1", "0.28.dev7", "my own")
    assert [has_fix(tvm, fixed) for tvm in builds] == [False, False, True, True, True, True]


def test_the_source_of_a_release_has_the_fixes_of_its_wheel():
    assert has_fix("0.27.0", replace(swapped(), mark=Mark("fixed", fixed_on="0.27.0.post1")))


def test_a_pass_on_a_local_build_shows_no_regression():
    finding = replace(swapped(), environment={"tvm": "0.27.0"}, releases={"0.26": "fails"})
    assert replace(finding, builds={"0.26.0 (local)": "passes"}).regression is False


def test_replay_reopens_a_fixed_finding_that_fails(tmp_path):
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    assert run("mark", folder, "fixed") == 0
    before = contents(folder)
    assert run("replay", folder) == 1
    assert (load(folder).status, load(folder).regression, contents(folder)) == (
        "open",
        True,
        before,
    )


def test_a_release_that_lacks_a_local_patch_does_not_reopen_a_finding(tmp_path, runner):
    if not runner.tvm.is_published_wheel():
        pytest.skip("this TVM is no release")
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    assert run("mark", folder, "fixed") == 0
    amend(folder, lambda finding: {"fixed_on": f"{finding.mark.fixed_on} (local)"})
    assert (run("replay", folder), load(folder).status) == (1, "fixed")
    status, result = campaign(tmp_path, *SIGN)
    assert (status, [found["status"] for found in result["findings"]]) == (0, ["fixed"])


def test_an_older_build_does_not_reopen_a_finding_and_the_fixed_one_does(tmp_path):
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    assert run("mark", folder, "fixed") == 0
    amend(folder, lambda _finding: {"fixed_on": "0.99"})
    before = contents(folder)
    status, result = campaign(tmp_path, *SIGN)
    assert (status, [found["status"] for found in result["findings"]]) == (0, ["fixed"])
    assert contents(folder) == before

    assert run("mark", folder, "fixed", "--tvm", "0.26") == 0
    before = contents(folder)
    done = fuzzer("--out", tmp_path, "--jobs", 1, "--seed", 1, *SIGN)
    assert done.returncode == 1 and "Regression" in done.stdout
    assert (load(folder).status, contents(folder)) == ("open", before)
    assert run("mark", folder, "fixed") == 0
    assert load(folder).status == "fixed"


def test_an_unreduced_finding_that_turns_out_to_be_a_fixed_one_reopens_it(tmp_path):
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    sign = load(folder)
    longer = trial({"x0": np.ones(2, "uint8")}, call("v0", "abs", "x0"), call("v1", "sign", "v0"))
    stored(tmp_path, replace(sign, id="a-longer-one", trial=longer, reduced=False))
    assert run("mark", folder, "fixed") == 0
    status, _ = campaign(
        tmp_path, "--oracles", "reference", "--ops", "exp", "--dtypes", "float32", "--programs", 2
    )
    assert (status, load(folder).status) == (1, "open")


def test_an_unreduced_finding_is_finished_beside_its_folder_and_adopted_by_reduce(tmp_path):
    (folder,) = stored(tmp_path, replace(unsigned_sign(), reduced=False))
    before = contents(folder)
    status, result = campaign(tmp_path, *SIGN)
    assert (status, [found["id"] for found in result["findings"]]) == (0, [folder.name])
    assert contents(folder) == before and " reduce " in fuzzer("show", folder).stdout

    (folder / "report.md").write_text("my words")
    (folder / "report.new.md").write_text("more words")
    assert run("reduce", folder, "--plugin", SWAPS) == 0
    finding = read_finding(folder)
    assert (finding.plugin, (folder / "report.new.md").read_text()) == ("", "more words")
    assert (finding.id, finding.reduced, finding.trial.inputs[0]["x0"].size) == (
        folder.name,
        True,
        1,
    )
    assert (folder / "report.md").read_text() == "my words"
    assert "uint8[1]" in (folder / "report.new2.md").read_text()


def test_a_finding_that_no_longer_fails_is_no_twin(tmp_path):
    store = Store(tmp_path)
    store.add(swapped())
    assert store.add(replace(swapped(), id="later"), {swapped().id: False}) == ("later", True)
    assert store.related("later") == [swapped().id]


def test_a_damaged_ledger_is_named_and_left_alone(tmp_path, capsys):
    (folder,) = stored(tmp_path, swapped())
    (entry := folder.parent / ".work" / "ledger" / f"{folder.name}.json").parent.mkdir()
    entry.write_text('{"format": 99}')
    (store := Store(tmp_path)).record(folder.name, "0.27", hits=1)
    assert (list(store.findings), entry.read_text()) == ([folder.name], '{"format": 99}')
    assert run("list", "--out", tmp_path) == 2
    assert "format 99 is newer" in capsys.readouterr().err


def test_git_sees_only_new_folders_after_a_campaign(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    for words in (["init"], ["add", "."], ["commit", "-m", "known"]):
        git(*words)
    narrowing = (
        "--ops",
        "sign,pixel_shuffle",
        "--dtypes",
        "uint8,float32",
        "--oracles",
        "reference,passes",
    )
    findings = campaign(tmp_path, *narrowing, "--passes", "FoldConstant", "--programs", 12)[1][
        "findings"
    ]
    assert {found["new"] for found in findings} == {False, True}
    new = [f"?? crashes/{found['id']}/" for found in findings if found["new"]]
    assert git("status", "--porcelain").splitlines() == sorted(new)


@pytest.mark.parametrize(
    ("finding", "tvm", "status"),
    [
        ("sign", "ours", 1),
        ("sign", "broken", 125),
        ("mistyped", "ours", 255),
        ("sign", "absent", 255),
    ],
)
def test_the_manuals_bisection_step_skips_a_broken_tvm_and_aborts_on_a_typo(
    tmp_path, finding, tvm, status
):
    pages = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    script = re.search(r"```sh\n(#!/bin/sh\n.*?)```", pages, re.S)[1]
    (broken := tmp_path / "python").write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    settings = {
        "fuzzer": f'"{sys.executable} -m fuzzer"',
        "finding": with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
        if finding == "sign"
        else "typo",
        "tvm": {"ours": sys.executable, "broken": broken, "absent": tmp_path / "absent"}[tvm],
    }
    for name, value in settings.items():
        script = re.sub(rf"^{name}=.*", f"{name}={value}", script, flags=re.M)
    script = re.sub(r"^git submodule .*", "", script, flags=re.M)
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, env=ENVIRONMENT).returncode == status


def test_the_report_of_an_ignored_finding_says_so_while_it_is(tmp_path):
    folder = with_shipped(tmp_path, "internal-error-sign-9a0ed0bd")
    before = (folder / "report.md").read_text()
    assert fuzzer("mark", folder, "ignored", "--reason", "It is *meant*.").returncode == 0
    assert "Do not file it.** It is \\*meant\\*." in (folder / "report.md").read_text()
    assert fuzzer("mark", folder, "open").returncode == 0
    assert (folder / "report.md").read_text() == before


def test_a_finding_that_has_returned_stays_a_regression_when_it_is_reported(tmp_path):
    (folder,) = stored(tmp_path, finding := unsigned_sign())
    assert run("mark", folder, "fixed", "--tvm", "0.27") == 0
    Store(tmp_path).reopen(finding.id, finding.environment["tvm"])
    assert run("mark", folder, "reported") == 0
    assert (load(folder).status, load(folder).regression) == ("reported", True)


def test_bisect_records_nothing_that_a_plugin_of_no_finding_may_have_caused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder,) = stored(tmp_path, unsigned_sign())
    assert run("bisect", folder, "--plugin", SWAPS) == 0
    assert not read_finding(folder).releases
    assert run("bisect", folder) == 0
    assert list(read_finding(folder).releases.values()) == ["fails"]


def test_bisect_does_not_record_a_tvm_with_other_libraries_as_the_release(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TVM_LIBRARY_PATH", str(tmp_path))
    (folder,) = stored(tmp_path, unsigned_sign())
    assert run("bisect", folder) == 0
    (name,) = read_finding(folder).releases
    assert name.endswith(" (local)")


def test_a_copy_of_its_folder_hides_no_mark(tmp_path):
    (folder,) = stored(tmp_path, unsigned_sign())
    for name in ("a-copy", f"{folder.name}.bak"):
        shutil.copytree(folder, folder.with_name(name))
    assert run("mark", folder.name, "ignored", "--out", tmp_path) == 0
    assert [one.status for one in Store(tmp_path).findings.values()] == ["ignored"]


def test_an_unreduced_finding_swallows_no_other_failure_of_its_program(tmp_path):
    other = replace(unsigned_sign().failure, kind="crash", message="the process died of SIGSEGV")
    (folder,) = stored(tmp_path, replace(unsigned_sign(), id="old", reduced=False, failure=other))
    status, result = campaign(tmp_path, *SIGN)
    assert status == 1 and folder.name not in [found["id"] for found in result["findings"]]
