"""A pass has changed a program only if it did more than TVM's clean-up."""

import random
from collections import Counter

import numpy as np
import pytest

from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.outcome import Effect
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, campaign, profile_of, trial

PLUGIN = PLUGINS / "cleaning.py"
DEAD = call("v0", "exp", "x0"), call("v1", "negative", "x0")
TWICE = call("v0", "negative", "x0"), call("v1", "negative", "v0"), call("v2", "exp", "v1")


@pytest.fixture(scope="module")
def cleaning():
    with Runner(Installation(plugin=str(PLUGIN))) as runner:
        yield runner


def effect(bench, name):
    effects = bench.effects(Config(level=0, passes=(Step(name),)))
    return effects[0] if isinstance(effects, list) else None


def test_clean_up_is_never_taken_for_a_rewrite(cleaning):
    operators = ("add", "exp", "split", "tuple", "if", "match_cast", "sum", "broadcast_to")
    names = ("Unmatched", "UnmatchedTwice", "ThenCleaned", "CallingTvms", "AdjustMatmulOrder")
    seen = Counter()
    for seed in range(80):
        program = draw_program(
            Builder(random.Random(seed).randint, profile_of(operators=operators))
        )
        weights = {weight.name: np.zeros(1) for weight in program.weights}
        bench = GraphBench(cleaning, program, [weights])
        if not {"negative", "matmul"} & set(program.operators):
            seen.update((name, effect(bench, name)) for name in names)
    assert [name for name in names if seen[name, Effect.REWRITE]] == []
    assert all(seen[name, Effect.CLEANUP] >= 5 for name in names)


@pytest.mark.parametrize(
    ("name", "calls", "expected"),
    [
        ("DropNegations", TWICE, Effect.REWRITE),
        ("DropNegations", DEAD, Effect.NONE),
        ("ExpandTupleArguments", DEAD, Effect.CLEANUP),
        ("FoldConstant", DEAD, Effect.CLEANUP),
        ("DeadCodeElimination", DEAD, Effect.REWRITE),
        ("TvmsDeadCode", DEAD, Effect.REWRITE),
        ("OwnDeadCode", DEAD, Effect.REWRITE),
        ("ToNonDataflow", DEAD, Effect.REWRITE),
    ],
)
def test_a_rewrite_counts_and_so_does_a_clean_up_that_is_the_job(cleaning, name, calls, expected):
    case = trial({"x0": np.ones(2, "float32")}, *calls)
    assert effect(GraphBench(cleaning, case.program, case.inputs), name) is expected


def test_a_campaign_on_a_pass_that_never_matches_has_tested_nothing(tmp_path):
    narrowed = ("--oracles", "passes", "--passes", "Unmatched", "--ops", "add,exp,split,tuple")
    status, summary = campaign(tmp_path, "--plugin", PLUGIN, *narrowed, "--programs", 40)
    assert (status, summary["passes"]["Unmatched"]["changed"]) == (2, 0)
    assert summary["passes"]["Unmatched"]["applied"] > 30
    assert not list(tmp_path.glob("corpus/**/*.json"))
