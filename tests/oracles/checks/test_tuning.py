from dataclasses import replace

import numpy as np
import pytest

from oracles import catalogue
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from tests.support import PLUGINS, call, campaign, fuzzer, trial

LAYER = trial(
    {"x0": np.ones((8, 16), "float32"), "w0": np.arange(64, dtype="float32").reshape(16, 4)},
    call("v0", "matmul", "x0", "w0"),
    call("v1", "nn.relu", "v0"),
)


def tuned(target, **args):
    step = Step("MetaSchedule", (("target", target), *args.items()))
    return Config(level=4, target=target, passes=(step,))


@pytest.mark.parametrize(
    "config",
    [
        tuned("llvm"),
        tuned("llvm", strategy="evolutionary", equality="anchor-block", prepack=True),
        tuned("opencl", strategy="replay-func", seed=5),
    ],
    ids=str,
)
def test_a_tuned_layer_is_scheduled_and_right(runner, config):
    bench = GraphBench(runner, LAYER.program, LAYER.inputs)
    assert "is_scheduled" in bench.builder.text_after(config)
    assert bench.verdict(config).is_right


def test_one_seed_gives_one_schedule(runner):
    texts = []
    for seed in (7, 7, 8):
        with runner.fresh():
            builder = GraphBench(runner, LAYER.program, LAYER.inputs).builder
            texts.append(builder.text_after(tuned("llvm", strategy="evolutionary", seed=seed)))
    assert texts[0] == texts[1] != texts[2]


def test_kernels_are_built_only_for_the_target_that_they_were_tuned_for():
    assert not catalogue.is_legal(LAYER.program, replace(tuned("cuda"), target="llvm"))


def test_a_wrong_schedule_is_blamed_on_the_tuner(tmp_path):
    narrowed = ("--oracles", "tuning", "--ops", "exp", "--dtypes", "float32", "--programs", 2)
    status, result = campaign(tmp_path, *narrowed, "--plugin", PLUGINS / "tuning_fault.py")
    assert status == 1 and {one["blame"] for one in result["findings"]} == {"MetaSchedule"}


def test_a_target_that_cannot_be_tuned_is_not_replaced_by_llvm(tmp_path):
    done = fuzzer("--out", tmp_path, "--oracles", "tuning", "--targets", "native", "--programs", 1)
    assert done.returncode == 2 and "tunes only for" in done.stderr
