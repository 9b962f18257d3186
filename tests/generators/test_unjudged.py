"""The count of output elements that are left unjudged."""

import json
from xml.etree.ElementTree import tostring

import numpy as np

from fuzzer.reports.page.campaigns import section
from fuzzer.store.history import read_history
from generators.graph.evaluate import evaluate
from generators.graph.unjudged import count_elements
from tests.support import call, trial

RECORD = {
    **{"format": 1, "started": "2030-01-01T00:00:00+00:00", "state": "finished"},
    **{"tvm": "0.27", "ir": "relax", "seed": 1, "seconds": 9, "programs": 2, "verdicts": 2},
    **{key: {} for key in ("oracles", "operators", "passes", "targets", "findings", "left_out")},
}


def test_an_element_counts_for_the_operator_that_first_left_it_unjudged():
    calls = call("v0", "add", "x0", "x0"), call("v1", "abs", "v0"), call("v2", "argsort", "x0")
    case = trial({"x0": np.int32([2**30, 1, 1])}, *calls, outputs=("v1", "v2"))
    assert count_elements(case.program, evaluate(case.program, case.inputs[0])) == {
        ("add", "elements"): 1,
        ("add", "unjudged"): 1,
        ("abs", "elements"): 2,
        ("argsort", "elements"): 3,
    }


def test_a_bound_that_is_wider_than_every_value_counts_as_none():
    terms = np.random.default_rng(0).uniform(-4, 4, (2, 1024))
    for dtype, unjudged in (("float16", 2), ("float32", 0)):
        case = trial({"x0": terms.astype(dtype)}, call("v0", "sum", "x0", axis=(1,)))
        counts = count_elements(case.program, evaluate(case.program, case.inputs[0]))
        assert counts["sum", "unjudged"] == unjudged


def test_the_page_shows_the_shares_and_a_record_without_them_still_opens(tmp_path):
    (tmp_path / "history").mkdir()
    counts = {"add": [300, 0], "nn.softmax": [100, 50], "abs": [0, 0]}
    for name, record in (("1", RECORD), ("2", {**RECORD, "unjudged": counts})):
        (tmp_path / "history" / f"{name}.json").write_text(json.dumps(record))
    records, damaged = read_history(tmp_path)
    without, with_counts = (tostring(section(record, True), "unicode") for record in records)
    assert not damaged and "Unjudged" not in without
    assert "12.5% of 400 output elements" in with_counts and "50.0%" in with_counts
