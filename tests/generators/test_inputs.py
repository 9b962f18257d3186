"""The input sets of graphs."""

import numpy as np
import pytest

from generators.core.data import tensor
from generators.core.dtypes import ALL
from generators.core.values import is_extreme
from generators.graph.inputs import input_sets
from tests.support import call, trial


def test_weights_are_the_same_in_each_set_and_not_always_whole():
    ones = np.ones(8, "float32")
    program = trial({"x0": ones, "w0": ones}, call("v0", "add", "x0", "w0")).program
    drawn = [{x["w0"].tobytes() for x, _ in input_sets(program, seed)} for seed in range(4)]
    assert {bool((np.frombuffer(one, "float32") % 1).any()) for (one,) in drawn} == {True, False}


@pytest.mark.parametrize("dtype", [name for name in ALL if name != "bool"])
def test_wide_values_pass_the_usual_limits_of_clips_and_are_finite(dtype):
    rng = np.random.default_rng(0)
    values = np.concatenate([tensor(rng, "wide", (20,), dtype) for _ in range(20)])
    assert values.dtype == dtype and np.isfinite(values).all() and values.max() > 64
    assert dtype.endswith("int8") or not is_extreme(values)
