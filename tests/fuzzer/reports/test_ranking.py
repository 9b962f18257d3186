"""Which findings come first, how they are listed, and what goes upstream. Mostly on crashes/."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from fuzzer.cli.main import main
from fuzzer.reports.plain_test import RUFF_SETTINGS
from fuzzer.store.finding import finding_from_json, finding_to_json
from fuzzer.store.store import Store
from fuzzer.triage.titles import title
from fuzzer.triage.writeup import issue_link, issue_title, report_markdown, search_link
from generators.core.tensors import IllTyped
from tests.support import ROOT, shipped

STORE = Store(ROOT)


def finding(prefix):
    return STORE.findings[shipped(prefix).name]


def listed(capsys, *words):
    assert main(["list", "--out", str(ROOT), "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)["findings"]


def test_unrelated_shipped_findings_differ_in_title_and_all_have_suspects_in_tvm():
    titles = [text for group in STORE.causes() for text in set(map(issue_title, group))]
    assert sorted(titles) == sorted(set(titles))
    for one in (one for one in STORE.findings.values() if one.reduced):
        assert one.measured and one.measured.suspects, one.id
        assert all(re.match("(src|include|python)/", x.file) for x in one.measured.suspects), one.id


def test_harm_goes_by_the_build_the_inputs_and_how_silent_it_is():
    order = (
        "wrong-result-nn-layer_norm",
        "crash-staticplanblockmemory",
        "internal-error-nn-pixel_shuffle",
        "wrong-result-image-resize2d",
        "crash-convertlayout-32d0e0d6",
    )
    harms = [finding(prefix).harm for prefix in order]
    assert harms == sorted(set(harms))
    old = finding("internal-error-nn-pixel_shuffle")
    assert replace(old, releases={"0.25": "passes"}).rank < old.rank


@pytest.mark.parametrize(
    ("releases", "regression"),
    [
        ({}, None),
        ({"0.25": "cannot be judged", "0.27": "fails"}, None),
        ({"0.25": "fails"}, False),
        ({"0.25": "fails", "0.28": "passes"}, False),
        ({"0.9": "passes", "0.26": "fails"}, True),
        ({"0.19": "fails", "0.27": "passes", "0.27.1": "fails"}, True),
        ({"0.27": "passes", "0.27.0.post1 (--tvm)": "fails"}, True),
        ({"0.26": "passes", "0.27": "passes"}, None),
    ],
)
def test_a_regression_needs_an_older_release_that_passed(releases, regression):
    one = replace(finding("wrong-result-nn-layer_norm"), releases=releases, builds={})
    assert one.regression is regression


def test_list_filters_and_names_a_wrong_value(capsys):
    rows = listed(capsys, "--kind=crash,hang", "--exposure=default", "--component=relax passes")
    assert finding("crash-staticplanblockmemory").id in [row["id"] for row in rows]
    assert {(row["kind"], row["exposure"]) for row in rows} == {("crash", "default")}
    assert {row["regression"] for row in listed(capsys, "--regression")} == {True}
    assert listed(capsys, "--status=fixed", "--ir=relax", "--regression=unknown") == []
    assert main(["list", "--out", str(ROOT), "--exposure", "defualt"]) == 2
    assert "did you mean default?" in capsys.readouterr().err


def test_list_shows_titles_with_related_findings_together(capsys):
    assert main(["list", "--out", str(ROOT), "--kind", "wrong-result"]) == 0
    rows = capsys.readouterr().out.splitlines()
    first, *others = (at for at, row in enumerate(rows) if re.search(r"nn\.\w+_norm ignores ", row))
    assert len(others) > 1 and all(row.startswith("+ ") for row in rows[first + 1 : others[-1] + 1])


def test_no_shipped_report_holds_our_frames_poison_or_tolerances():
    ours = r"zygote|sandbox|<script>|rtol = atol|/tmp/"
    ours += r"|\b(guarded(?!\()|witness|oracle|is 91(?!\.\d*[1-9]))\b"
    for one in STORE.findings.values():
        assert not re.search(ours, report_markdown(one).partition("<!--")[0]), one.id


def test_the_links_open_a_filled_in_form_and_a_search():
    one = finding("wrong-result-nn-layer_norm")
    form = parse_qs(urlsplit(issue_link(one)).query)
    assert form["title"] == ["[Bug][Relax] nn.layer_norm ignores center=False"]
    assert "_nn_layer_norm" in form["body"][0] and "center=False)" in form["body"][0]
    assert search_link(one) == "https://github.com/apache/tvm/issues?q=layer_norm+center"
    long = replace(one, script=replace(one.script, body="pass\n" * 5000))
    assert len(issue_link(long)) <= 8000 and "attached" in issue_link(long)


@pytest.mark.parametrize("prefix", ["wrong-result-cuda-6f2d75ef", "wrong-result-rvv-688d704c"])
def test_a_script_is_short_and_has_its_emulator_beside_it(prefix):
    folder = shipped(prefix)
    assert "ctypes" not in (script := (folder / "repro.py").read_text()) and len(script) < 4000
    assert "def emulate(" in (folder / "emulator.py").read_text()


def test_a_diagnosis_is_read_back_whole_and_a_bad_one_refused():
    data = finding_to_json(one := finding("wrong-result-nn-layer_norm"))
    assert finding_from_json(data).measured == one.measured
    assert title(finding_from_json(data)) == title(one)
    for damage in ({"exposure": "rare"}, {"suspects": [{"file": 1}]}, {"passing": []}):
        with pytest.raises(IllTyped):
            finding_from_json(data | {"diagnosis": data["diagnosis"] | damage})


def test_a_plain_function_is_clean_under_tvms_ruff_and_fails_by_its_bug(tmp_path, capsys):
    assert main(["export", "--function", str(shipped("wrong-result-nn-layer_norm"))]) == 0
    source = capsys.readouterr().out
    assert "tests/python/relax/test_transform_legalize_ops_nn.py" in source
    assert len(re.findall("^(def|class) ", source, re.M)) == 1 and "noqa" not in source
    (tmp_path / "ruff.toml").write_text(RUFF_SETTINGS)
    (tmp_path / "test_it.py").write_text(source)

    def run(*words):
        return subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, capture_output=True)

    assert run("ruff", "check").returncode == run("ruff", "format", "--check").returncode == 0
    assert b"AssertionError: wrong elements" in run("pytest", "-p", "no:xdist").stdout


def test_writes_through_any_view_are_one_group_that_blames_no_converter():
    one = finding("torch-wrong-result-aten-alias-aten-relu6_")
    assert finding("torch-wrong-result-aten-select-aten-copy_").id in STORE.related(one.id)
    assert one.diagnosis.suspects[0].function == "from_exported_program"


def test_a_title_names_the_pass_or_option_that_leads_to_a_code_generators_fault():
    assert " after MetaSchedule: " in title(finding("internal-error-nn-conv2d-f7045f74"))
    assert " under UnrollLoop.auto_max_step: " in title(
        finding("tir-internal-error-build-4a491160")
    )


def test_a_title_names_the_right_answer_and_the_function_of_pythons_own_error():
    assert "instead of inf" in title(finding("edge-value-multiply-min-206f6ffe"))
    assert title(finding("torch-internal-error-aten-instance_norm-0ff0626d")).endswith(
        "_batch_norm"
    )
