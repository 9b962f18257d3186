"""Schedules that stage a GPU kernel's data are sound, and show the faults of their lowering."""

import random
from dataclasses import replace

import numpy as np
import pytest

from generators.core.choices import Chooser
from generators.kernel.schedules.drawing import Drawer
from generators.kernel.schedules.primitives import GPU_IDIOMS
from oracles.checks.schedule import _Session
from oracles.config import Config, Step
from oracles.languages.trials import bench_for, judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.checks.test_targets import EXECUTING, config_in_software, config_on
from tests.support import PLUGINS, call, trial


def step(name, **args):
    return Step(name, (("block", "matmul"), *args.items()))


GRID = step("bind", loop="i0", thread="blockIdx.x")
THREADS = step("bind", loop="i1", thread="threadIdx.x")
SPLIT = step("split", loop="k", factors=(None, 4))


def padded(factor):
    copy = ("block", "matmul.cooperative_fetch")
    return Step("storage_align", (copy, ("axis", 0), ("factor", factor)))


def fetches(memory, lanes=1):
    return [
        step("cooperative_fetch", index=at, loop="k_0", memory=memory, factor=lanes)
        for at in (0, 1)
    ]


def product(config, *steps):
    rng = np.random.default_rng(0)
    x0, x1 = (rng.normal(size=shape).astype("float32") for shape in ((3, 12), (12, 4)))
    subject = replace(config, gpu_rules="fallback", schedule=steps)
    return trial({"x0": x0, "x1": x1}, call("v0", "matmul", "x0", "x1"), subject=subject)


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "lucky_on_software.py"))) as runner:
        yield runner


@pytest.mark.parametrize(("target", "device"), EXECUTING)
def test_a_staged_matmul_is_right(runner, target, device):
    staged = *fetches("shared.dyn" if target == "cuda" else "shared"), padded(8)
    first = step("decompose_reduction", loop="k_0")
    steps = SPLIT, GRID, THREADS, step("register_tile"), *staged, first
    assert judge(runner, product(config_on(runner, target, device), *steps)).is_right


@pytest.mark.parametrize(
    ("target", "device", "memory", "sign"),
    [
        ("cuda", "c++", "shared", "differ"),
        ("opencl", "oclgrind", "shared", "data race"),
        ("cuda", "c++", "shared.dyn", "past the end of shared memory"),
    ],
)
def test_a_lost_barrier_or_an_overrun_shows(faulty, target, device, memory, sign):
    config = config_in_software(faulty, target, device)
    failure = judge(faulty, product(config, SPLIT, GRID, THREADS, *fetches(memory))).failure
    assert failure.is_finding and sign in failure.message


@pytest.mark.parametrize(
    ("target", "steps"),
    [
        # The fetch would be a launch of its own, whose shared memory is gone when it ends.
        ("cuda", [SPLIT, THREADS, *fetches("shared")]),
        ("cuda", [GRID, step("bind", loop="k", thread="threadIdx.x"), step("register_tile")]),
        ("cuda", [SPLIT, GRID, THREADS, step("software_pipeline", loop="k_0", factor=1)]),
        ("opencl", [SPLIT, GRID, THREADS, *fetches("shared.dyn")]),
        ("cuda", [step("bind", loop="i0", thread="vthread.x")]),
        ("cuda", [SPLIT, GRID, THREADS, *fetches("shared", 2), padded(2)]),
        ("cuda", [SPLIT, GRID, THREADS, *fetches("shared"), padded(1024)]),
        ("llvm", [SPLIT, GRID, THREADS, *fetches("shared")]),
        ("llvm", [step("bind", loop="k", thread="threadIdx.x")]),
    ],
)
def test_what_is_left_of_an_idiom_is_no_finding(runner, target, steps):
    config = Config() if target == "llvm" else config_on(runner, target, "")
    assert judge(runner, product(config, *steps)).failure.kind == "refusal"


def test_a_reduction_that_is_not_innermost_is_refused_in_the_build(runner):
    across = step("bind", loop="k", thread="threadIdx.x")
    steps = step("reorder", loops=("k", "i1")), GRID, across
    failure = judge(runner, product(config_on(runner, "cuda", ""), *steps)).failure
    assert (failure.kind, failure.stage) == ("refusal", "build")


def test_drawn_schedules_reach_every_idiom(runner):
    case = product(config_on(runner, "cuda", ""))
    bench, accepted = bench_for(runner, case), set()
    ((kernel, nest),) = runner.tvm.nests(case.program, None, False).items()
    for seed in range(20):
        session = _Session(bench, case.subject, kernel, nest, False)
        choose = Chooser(random.Random(seed).randint)
        for move in Drawer(choose, lambda at=session: at.nest, False, "cuda").moves():
            session.offer(move)
        assert session.nest.is_bound
        accepted |= {each.name for each in session.config.schedule}
    assert accepted >= {*GPU_IDIOMS, "storage_align"}


@pytest.mark.parametrize("count", [1, 2])
def test_a_misaligned_vector_in_dynamic_shared_memory_shows(faulty, count):
    steps = SPLIT, GRID, THREADS, *fetches("shared.dyn", 2)[:count]
    failure = judge(faulty, product(config_in_software(faulty, "cuda", "c++"), *steps)).failure
    assert "not aligned" in failure.message
