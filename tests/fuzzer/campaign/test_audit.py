"""The stock build audits the fast paths in both directions, and has the last word."""

import random
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.campaign import audit, examine
from fuzzer.campaign.messages import Plan
from oracles.backends.api import FAST_PATHS
from oracles.checks.oracle import Scope
from oracles.config import WITNESS, Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, campaign, profile_of, trial

PLUGIN = PLUGINS / "seen_by_one_build.py"
PLAIN = Config(level=0)
X = {"x0": np.int32([2, -2, 3])}


class Always(random.Random):
    def random(self):
        return 0.0


@pytest.fixture(scope="module")
def started():
    log = []
    with Runner(Installation(plugin=str(PLUGIN)), log.append) as runner:
        yield runner, log


@pytest.fixture
def bench_of(started):
    runner, log = started
    runner.switch_on(frozenset(FAST_PATHS))
    runner.fast_counts.clear()
    log.clear()
    return lambda *words: GraphBench(runner, trial(X, call("v0", *words)).program, [X])


@pytest.mark.parametrize(
    ("op", "fast", "stock"),
    [
        ("bitwise_not", None, None),
        ("negative", None, "wrong-result"),
        ("abs", "wrong-result", None),
        ("square", "wrong-result", "wrong-result"),
    ],
)
def test_a_disagreement_is_counted_and_logged(started, bench_of, op, fast, stock):
    (runner, log), bench = started, bench_of(op, "x0")
    first = bench.verdict(PLAIN)
    last = audit.audited(bench, PLAIN, first, Always())
    assert [v.failure and v.failure.kind for v in (first, last)] == [fast, stock]
    counts = [runner.fast_counts["kernel-cache", e] for e in ("used", "audited", "disagreed")]
    assert counts == [1, 1, fast != stock]
    assert ("fast path disagreement" in "".join(log)) is (fast != stock)
    assert bench.verdict(PLAIN) is last


def test_a_crash_on_a_fast_path_is_logged_and_built_again(started, bench_of):
    (runner, log), bench = started, bench_of("sign", "x0")
    assert audit.audited(bench, PLAIN, bench.verdict(PLAIN), random.Random(0)).is_right
    assert "fast path: the process died of SIGABRT in the build, with kernel-cache" in "".join(log)
    assert runner.fast_counts["kernel-cache", "fallbacks"] == 1


def examined(runner, monkeypatch, oracles, bench, pair):
    """The findings and the counts, with every verdict audited."""
    for share in ("RIGHT_SHARE", "SCREEN_SHARE"):
        monkeypatch.setattr(audit, share, 1)
    events = []
    plan = Plan(1, Scope(runner.build), profile_of(), oracles)
    examiner = examine.Examiner(runner, plan, events.append)
    examiner.examine(oracles[0], bench, [pair], random.Random(0))
    findings = (getattr(event, "finding", event) for event in events)
    return [finding for finding in findings if hasattr(finding, "blame")]


def test_a_failure_that_only_the_stock_build_shows_is_reduced_to_a_finding(started, monkeypatch):
    runner, calls = started[0], (call("v0", "add", "x0", "x0"), call("v1", "negative", "v0"))
    bench = GraphBench(runner, trial(X, *calls).program, [X])
    found = examined(runner, monkeypatch, ("reference",), bench, (WITNESS, PLAIN))[-1]
    assert (found.kind, found.blame) == ("wrong-result", "negative")
    assert found.trial.program.operators == ["negative"]


def test_a_screen_that_cleared_a_failing_pair_is_overruled(started, bench_of, monkeypatch):
    (runner, log), bench = started, bench_of("multiply", "x0", "x0")
    pair = PLAIN, replace(PLAIN, passes=(Step("ToSquare"),))
    assert examined(runner, monkeypatch, ("passes",), bench, pair)[-1].kind == "wrong-result"
    assert "fast path disagreement: right with screen; wrong-result" in "".join(log)


def test_a_campaign_reports_its_fast_paths_and_can_do_without_them(tmp_path):
    narrowed = ("--oracles", "reference", "--ops", "sign", "--dtypes", "int32", "--programs", 3)
    status, summary = campaign(tmp_path, "--plugin", PLUGIN, *narrowed)
    counts = summary["fast_paths"]["kernel-cache"]
    assert status == 0 and counts["disagreed"] == counts["audited"] == counts["fallbacks"] > 0
    assert "fast path disagreement" in (tmp_path / "crashes/.work/campaign.log").read_text()
    status, summary = campaign(tmp_path, "--plugin", PLUGIN, *narrowed, "--no-fast-paths", "all")
    assert status == 0 and summary["comparisons"]["reference"]["compiled"] == 3
    assert not any(any(counts.values()) for counts in summary["fast_paths"].values())
