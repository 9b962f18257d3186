import random

import numpy as np

from fuzzer.leads import Leads
from generators import strategies
from generators.choices import Chooser
from generators.profile import Profile
from oracles.bench import Bench
from oracles.config import Config, Step
from oracles.oracle import Scope
from tests.support import call, trial

EXPAND = Config(level=0, passes=(Step("ExpandMatmulOfSum"),))
CASE = trial(
    {"x0": np.ones((2, 2), "float32"), "x1": np.ones((2, 2), "float32")},
    call("v0", "exp", "x1"),
    call("v1", "add", "x1", "v0"),
    call("v2", "matmul", "x0", "v1"),
    call("v3", "negative", "v2"),
)


def followed(runner, misses):
    leads, bench = Leads(), Bench(runner, CASE.program, CASE.inputs)
    for changed in [False] * misses + [True]:
        leads.note(bench, EXPAND, changed)
    choose = Chooser(random.Random(0).randint)
    batches = (leads.follow("passes", Scope(runner.build), Profile(), choose) for _ in range(20))
    return next(filter(None, batches), None)


def test_a_rare_change_is_cut_down_and_mutated(runner):
    scope, profile = followed(runner, misses=30)
    assert scope.focus == "ExpandMatmulOfSum"
    assert [seed.operators for seed in profile.seeds] == [["add", "matmul"]]
    draw = strategies.drawer(strategies.programs(profile), 1)
    assert sum({"add", "matmul"} <= set(draw().operators) for _ in range(30)) >= 10


def test_a_pass_that_changes_many_programs_gives_no_lead(runner):
    assert followed(runner, misses=3) is None


def test_a_lead_has_no_input_named_like_a_result(runner):
    _, profile = followed(runner, misses=30)
    assert [param.name for param in profile.seeds[0].params] == ["x0", "x1", "x2"]
