"""The store, and what the commands make of good, oddly saved and damaged findings."""

import errno
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.cli import main
from fuzzer.store.finding import FORMAT, finding_to_json, read_finding
from fuzzer.store.store import Store
from fuzzer.triage.triage import Triage
from oracles.config import Config, Step
from oracles.languages.trials import judge
from tests.support import call, contents, fuzzer, trial


@pytest.fixture(scope="module")
def forms(runner):
    """One bug as it was met, and reduced."""
    case = trial(
        {"x0": np.ones((3, 4), "uint8")}, call("v0", "add", "x0", "x0"), call("v1", "sign", "v0")
    )
    failure = judge(runner, case).failure
    return [Triage(runner, seconds=seconds).finding(case, failure) for seconds in (0, 60)]


@pytest.fixture
def folder(forms, tmp_path):
    store = Store(tmp_path / "my résultats")
    return store.folders[store.add(forms[1])[0]]


def test_a_finding_reads_back_whole(forms, folder):
    assert finding_to_json(read_finding(folder)) == finding_to_json(forms[1])


def test_two_stores_in_one_folder_keep_one_finding(forms, tmp_path):
    first, second = Store(tmp_path), Store(tmp_path)
    added = [first.add(forms[1]), second.add(replace(forms[1], id="again"))]
    assert added == [(forms[1].id, True), (forms[1].id, False)]
    assert list(Store(tmp_path).findings) == [forms[1].id]


def test_a_full_disk_damages_nothing(forms, tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = Store(tmp_path)
    store.add(forms[0])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "fsync", full)
    other = replace(forms[1], id="other", trial=replace(forms[1].trial, subject=Config("relay")))
    for write in (lambda: store.add(other), lambda: store.record(forms[0].id, "0.27", hits=1)):
        with pytest.raises(OSError, match="No space"):
            write()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_reduce_shrinks_a_finding_in_place(forms, tmp_path):
    store = Store(tmp_path)
    folder = store.folders[store.add(forms[0])[0]]
    assert fuzzer("reduce", folder).returncode == 0
    assert read_finding(folder).trial.program.operators == ["sign"]
    assert "R.add" not in (folder / "repro.py").read_text()
    assert not (folder / "finding.earlier1.json").exists()


def test_reduce_on_another_tvm_leaves_the_reproducer_of_the_one_that_it_was_found_on(
    forms, tmp_path
):
    store = Store(tmp_path)
    older = replace(forms[0], environment={**forms[0].environment, "tvm": "0.24.0"})
    folder = store.folders[store.add(older)[0]]
    before = contents(folder)
    assert fuzzer("reduce", folder).returncode == 0
    assert before.items() < contents(folder).items()
    smaller = read_finding(folder / "finding.smaller1.json")
    assert smaller.trial.program.operators == ["sign"]
    assert smaller.environment["tvm"] == forms[0].environment["tvm"]


def test_reduce_on_another_machine_keeps_the_old_record(forms, tmp_path):
    store = Store(tmp_path)
    foreign = replace(
        forms[0], environment={**forms[0].environment, "cpu": "another"}, reduced=False
    )
    folder = store.folders[store.add(foreign)[0]]
    before = contents(folder)["finding.json"]
    assert fuzzer("reduce", folder).returncode == 0
    assert contents(folder)["finding.earlier1.json"] == before and read_finding(folder).calls == 1


def test_a_finding_with_a_bom_and_crlf_replays_beside_a_damaged_one(folder):
    file = folder / "finding.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert fuzzer("replay", file).returncode == 1
    shutil.copytree(folder, damaged := folder.with_name("a-damaged-one"))
    (damaged / "finding.json").write_bytes(file.read_bytes()[:500])
    done = fuzzer("replay", folder.parent)
    assert done.returncode == 2
    assert "cut short" in done.stderr and "fails" in done.stdout


def edited(path, value):
    def edit(data):
        *parents, last = path
        for key in parents:
            data = data[key]
        data[last] = value

    return edit


CODE = '__import__("os").abort()'
DAMAGE = {
    "newer": (edited(["format"], FORMAT + 1), "newer"),
    "unversioned": (lambda data: data.pop("format"), "no format version"),
    "incomplete": (lambda data: data.pop("program"), "'program' is missing"),
    "ill-typed": (edited(["program", "calls", 0, "args"], ["x0", "x0"]), "sign"),
    "undefined": (edited(["program", "outputs"], ["v9"]), "not defined"),
    "oversized": (edited(["program", "params", 0, "shape"], [1 << 40]), "more than"),
    "other input": (edited(["inputs", 0, "x0", "dtype"], "int8"), "input x0"),
    "code as a name": (edited(["program", "calls", 0, "results"], [CODE]), "not a value's name"),
    "code as a dim": (edited(["program", "params", 0, "shape"], [CODE]), "not a dim"),
    "code as an operator": (edited(["program", "calls", 0, "op"], CODE), "unknown operator"),
    "code as a level": (edited(["subject", "level"], CODE), "level"),
    "a path as its id": (edited(["id"], "../../elsewhere"), "id"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("command", ["replay", "reduce", "show"])
def test_a_damaged_finding_gets_one_clear_line(folder, damage, command, capsys):
    edit, cause = DAMAGE[damage]
    edit(data := json.loads((folder / "finding.json").read_text()))
    (folder / "finding.json").write_text(json.dumps(data))
    assert main.main([command, str(folder)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line.partition("finding.json")[2]


@pytest.mark.parametrize("field", ["passes", "options", "target", "executor"])
def test_code_in_a_configuration_is_never_run(runner, forms, field):
    value = (Step(CODE),) if isinstance(getattr(Config(), field), tuple) else CODE
    case = replace(forms[1].trial, subject=Config(**{field: value}))
    assert judge(runner, case).failure.kind == "refusal"


def test_list_and_show_print_a_findings_text_as_text(forms, tmp_path, capsys):
    hostile = replace(forms[1].failure, message="[bold]x[/] \x1b]0;title\x07")
    Store(tmp_path).add(replace(forms[1], failure=hostile))
    assert main.main(["list", "--out", str(tmp_path)]) == 0
    assert main.main(["show", "sign", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert forms[1].id in printed and "R.sign(x0)" in printed
    assert "[bold]x[/] \\x1b]0;title\\x07" in printed


def test_a_passs_errors_and_wrong_values_on_the_same_calls_are_all_kept_and_linked(
    runner, tmp_path
):
    store, news = Store(tmp_path), []
    for left, right, addend in [((3, 2), (2, 1), (1,)), ((2,), (2,), ()), ((2,), (2, 2), (2,))]:
        shapes = {"x0": left, "x1": right, "x2": addend}
        case = trial(
            {n: np.arange(np.prod(s), dtype="float32").reshape(s) for n, s in shapes.items()},
            call("v0", "add", "x1", "x2"),
            call("v1", "matmul", "x0", "v0"),
            subject=Config(passes=(Step("ExpandMatmulOfSum"),)),
        )
        finding = Triage(runner).finding(case, judge(runner, case).failure)
        news.append(store.add(finding)[0])
    kinds = [Store(tmp_path).findings[id_].kind for id_ in news]
    assert kinds == ["internal-error", "internal-error", "wrong-result"]
    assert set(store.related(news[-1])) == set(news[:-1])


def test_reduce_keeps_a_reduced_record_whose_calls_it_changes(forms, tmp_path):
    calls = call("v0", "bitwise_not", "x0"), call("v1", "sign", "v0")
    longer = trial(forms[1].trial.inputs[0], *calls)
    store, old = Store(tmp_path), replace(forms[1], trial=longer)
    folder = store.folders[store.add(old)[0]]
    assert fuzzer("reduce", folder).returncode == 0
    earlier = read_finding(folder / "finding.earlier1.json")
    assert earlier.calls == old.calls > read_finding(folder).calls
