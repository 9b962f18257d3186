"""Findings in a plugin's passes are credited by their blame."""

import json
from dataclasses import replace

import pytest

from benchmarks.detection.plugin_passes import SUITES
from fuzzer.store.finding import read_finding
from fuzzer.store.store import Store
from oracles.sandbox.installation import SetupError
from tests.support import ROOT

FUSIONS = SUITES["fusions"]
FINDING = read_finding(next(ROOT.glob("crashes/internal-error-sign-*")))


@pytest.mark.parametrize(
    ("blame", "credited"),
    [
        ("Fusion03", ["Fusion03"]),
        ("FoldConstant + Fusion03", ["Fusion03"]),
        ("Fusion03 + Fusion04", []),
        ("SoundFusion1", []),
        ("FuseOps", []),
    ],
)
def test_credit_goes_to_the_one_unsound_pass_that_is_blamed(blame, credited):
    assert FUSIONS.credit(replace(FINDING, blame=blame)) == credited


def test_a_finished_campaign_shows_misses_and_alarms_on_sound_passes(tmp_path):
    store = Store(tmp_path)
    store.add(replace(FINDING, blame="SoundFusion2"))
    tables = ("oracles", "operators", "targets", "findings", "left_out")
    record = {"format": 1, "state": "finished", "tvm": "0.27.0", "ir": "relax"}
    record |= dict.fromkeys(("seconds", "seed", "programs", "verdicts"), 100)
    record |= {name: {} for name in tables} | {"passes": {"Fusion07": [9, 2]}}
    (path := store.work / "history" / "1.json").parent.mkdir()
    path.write_text(json.dumps(record | {"started": "2030-01-01T00:00:00+00:00"}))

    (score := FUSIONS.finished(store)).update()
    assert score.missed == ["Fusion07"]
    first, *_, last = FUSIONS.remarks(score)
    assert "Fusion07 changed 2 of 9" in first
    assert FINDING.id in last
    with pytest.raises(SetupError, match="did not test"):
        SUITES["kernels"].finished(store)
