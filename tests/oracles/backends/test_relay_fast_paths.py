"""Relay's screens and short cuts give the answers that its stock build gives."""

import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from generators.core.choices import Chooser
from generators.graph.program import Constant
from generators.graph.symbols import generalise
from oracles.checks import passes
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.judging.graph.screening import is_cleared
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import ENVIRONMENT, PLUGINS, ROOT, call, trial

PLAIN = Config("relay", level=0)
X = np.arange(14, dtype="float32").reshape(7, 2) / 4


def after(*names):
    return replace(PLAIN, passes=tuple(map(Step, names)))


@pytest.fixture(scope="module")
def swapping(python_019):
    plugin = str(PLUGINS / "relay_operand_swaps.py")
    with Runner(Installation(python_019, plugin, isolated=True)) as runner:
        yield runner


def test_quick_codegen_works_on_every_release_that_is_tested(runner, relay_runner):
    assert runner.tvm.has_quick_codegen() and relay_runner.tvm.has_quick_codegen()


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_screen_clears_a_sound_pass_and_not_an_unsound_one(swapping, symbolic):
    calls = call("v0", "add", "x0", "c0"), call("v1", "subtract", "v0", "x1")
    program = trial({"x0": X, "x1": X}, *calls, constants=[Constant("c0", X[1])]).program
    inputs = [{"x0": X, "x1": -X}]
    if symbolic:
        program = generalise(program, "n", 7)
        inputs.append({"x0": X[:3], "x1": -X[:3]})
    bench = GraphBench(swapping, program, inputs)
    assert bench.changes(after("SwapAdd")) == [True]
    assert is_cleared(bench, PLAIN, after("SwapAdd"))
    assert not is_cleared(bench, PLAIN, after("SwapSubtract"))
    # A pass is not to blame for what it was given.
    assert is_cleared(bench, after("SwapSubtract"), after("SwapSubtract", "ToANormalForm"))
    assert not bench.has_built


def test_a_pass_is_screened_on_forms_that_only_another_writes(swapping):
    case = trial({"x0": X, "x1": -X}, call("v0", "subtract", "x0", "x1"))
    scope = Scope(swapping.build, "relay", ("ToANormalForm", "SwapUnderLet"), focus="SwapUnderLet")
    bench = GraphBench(swapping, case.program, case.inputs)
    pairs = {
        pair
        for seed in range(4)
        for pair in passes.ORACLE.propose(scope, bench, Chooser(random.Random(seed).randint))
    }
    step = (after("ToANormalForm"), after("ToANormalForm", "SwapUnderLet"))
    assert bench.changes(after("SwapUnderLet")) == [False]
    assert step in pairs and not is_cleared(bench, *step)


@pytest.mark.parametrize(
    ("op", "data", "weight", "attrs"),
    [
        ("nn.conv2d", (1, 8, 3, 3), (16, 8, 2, 2), {}),
        ("nn.conv2d", (1, 8, 3, 3), (8, 1, 2, 2), {"groups": 8}),
        ("nn.dense", (2, 4), (16, 4), {}),
    ],
)
def test_a_screen_reads_the_blocked_layouts_of_level_3(relay_runner, op, data, weight, attrs):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, shape).astype("float32") for shape in (data, weight))
    case = trial({"x0": x, "w0": w}, call("v0", op, "x0", "w0", **attrs))
    bench, whole = GraphBench(relay_runner, case.program, case.inputs), Config("relay", level=3)
    without = replace(whole, disabled=(Step("AlterOpLayout"),))
    assert bench.is_changed_by_disabling(whole, without)
    assert is_cleared(bench, without, whole)


def test_a_deviation_of_zero_is_read_back_as_known(swapping):
    calls = call("v0", "add", "x0", "x1"), call("v1", "std", "v0", axis=(0,))
    case = trial({"x0": np.float32([0.1, 0.1]), "x1": np.float32([0.7, 0.7])}, *calls)
    assert is_cleared(GraphBench(swapping, case.program, case.inputs), PLAIN, after("SwapAdd"))


_CACHED_TYPING = """
import random
import tvm
from tvm import relay
from generators.graph import motifs
from generators.graph.builder import Builder
from generators.graph.drawing import draw_program
from generators.core.profile import Profile
from generators.graph.operator import OPERATORS
from generators.graph.profile import usable
from oracles.backends.common.stock import Stock
from oracles.backends.fast.relay_instruments import CachedTyping

@tvm.instrument.pass_instrument
class Count:
    typings = 0
    def run_before_pass(self, _module, info):
        self.typings += info.name == "InferType"

def simplified(module, instruments):
    with tvm.transform.PassContext(instruments=instruments):
        return relay.transform.SimplifyExpr()(module)

names = tuple(name for name in OPERATORS if usable(name, "relay", ("float32",)))
features, feeding = frozenset({"motifs", "constants"}), motifs.feeding("SimplifyExpr")
every = frozenset(OPERATORS)
profile = Profile("relay", names, ("float32",), every, features, 0, 8, 64, motifs=feeding)
usual, spared, changed = Count(), Count(), 0
for seed in range(20):
    program = draw_program(Builder(random.Random(seed).randint, profile))
    given = relay.transform.SimplifyInference()(Stock(program, "relay", {}).module())
    theirs, ours = (
        simplified(given, instruments)
        for instruments in ([usual], [CachedTyping(), spared])
    )
    assert tvm.ir.structural_equal(ours, theirs), seed
    changed += not tvm.ir.structural_equal(given, theirs)
print(changed, usual.typings, spared.typings)
"""


def test_cached_typing_gives_the_same_graphs_with_a_fraction_of_the_inference(python_019):
    command = [python_019, "-c", _CACHED_TYPING]
    done = subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    changed, usual, spared = map(int, done.stdout.split())
    assert changed >= 10 and spared < usual / 4
