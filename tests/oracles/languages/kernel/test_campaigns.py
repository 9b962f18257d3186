import random
import subprocess
import sys
from argparse import ArgumentParser
from itertools import islice

import numpy as np
import pytest

from fuzzer.campaign.planning import Request
from fuzzer.cli.commands import run
from fuzzer.feedback.spotting import Seed
from generators.core.choices import Chooser
from generators.core.dtypes import STANDARD
from generators.kernel.grammar import is_worth_running
from oracles.catalogue.tir_passes import LEFT_OUT, PASSES
from oracles.checks.oracle import Scope
from oracles.languages.kernel.bench import SERVICE, KernelBench
from oracles.languages.kernel.lowered import with_int32_indices
from oracles.languages.kernel.oracles import ORACLES
from oracles.sandbox.installation import SetupError
from tests.oracles.languages.kernel.support import AT, FAULTS, TIR, drawn, table
from tests.support import call as graph_call
from tests.support import campaign, examples, fuzzer
from tests.support import trial as graph_trial


def test_every_pass_of_this_tvm_is_tested_or_left_out_for_a_reason(runner):
    assert set(runner.build.tir_passes) <= {*PASSES, *LEFT_OUT}
    assert len(set(runner.build.tir_passes) & set(PASSES)) >= 40


def test_a_plugins_pass_on_kernels_is_tested_as_it_is(tmp_path):
    scope = "--ir", "tir", "--oracles", "passes", "--passes", "MinAsMax", "--ops", "min"
    status, summary = campaign(tmp_path, "--plugin", FAULTS, *scope, "--programs", 30)
    assert (status, summary["invalid"]) == (1, 0)
    finding = summary["findings"][0]
    assert (finding["ir"], finding["blame"]) == ("tir", "MinAsMax")
    assert finding["suspects"][0]["file"] == str(FAULTS)
    folder = tmp_path / "crashes" / finding["id"]
    view = (folder / "report.md").read_text().split("Before `MinAsMax`")[1].split("</details>")[0]
    before, after = view.split("After")
    assert "T.min(" in before and "T.max(" in after
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode
    assert fuzzer("replay", folder, "--plugin", FAULTS).returncode == 1


def plans_of(runner, *arguments):
    run.configure(parser := ArgumentParser())
    return Request(parser.parse_args(arguments)).plans(runner.build)


def test_a_campaign_keeps_kernels_as_seeds(runner):
    (plan,) = plans_of(runner, "--ir", "tir")
    assert plan.admits(Seed("tir", "Mine", table(AT).program))


def test_an_oracle_that_only_another_language_can_run_leaves_kernels_out(runner):
    assert [plan.scope.ir for plan in plans_of(runner, "--oracles", "targets")] == ["relax"]
    with pytest.raises(SetupError, match="no CPU is named"):
        plans_of(runner, "--ir", "tir", "--oracles", "targets")


def test_a_kernels_neighbours_differ_from_it_and_are_defined():
    seeds = tuple(drawn(5))
    profile = TIR.grammar.profile(tuple(TIR.grammar.operators), STANDARD)
    strategy = TIR.grammar.neighbours(TIR.grammar.around(profile, profile, seeds), None)
    neighbours = list(islice(examples(strategy, 1), 40))
    assert len(set(neighbours) - set(seeds)) > 30
    assert all(map(is_worth_running, neighbours))


def test_a_lowered_window_with_int32_indices_takes_a_line_buffer(runner):
    pool = graph_call("v0", "nn.avg_pool1d", "x0", pool_size=(3,))
    graph = graph_trial({"x0": np.ones((1, 1, 8), "float32")}, pool).program
    kernel = with_int32_indices(runner.service(SERVICE).lowered_from(graph, False)[0])
    bench = KernelBench(runner, kernel, [])
    for seed in range(12):
        choose = Chooser(random.Random(seed).randint)
        list(ORACLES["schedule"].propose(Scope(runner.build, ir="tir"), bench, choose))
    assert bench.steps["rolling_buffer", "accepted"]
