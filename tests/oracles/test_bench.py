"""Which failure stands for a configuration whose input sets fail in different ways."""

import numpy as np
import pytest

from oracles.judging.graph.bench import GraphBench
from tests.support import call, trial


class LastRunRaises(GraphBench):
    """TVM rejects an argument of another length."""

    def execute(self, config, inputs, rival):
        return super().execute(config, [*inputs[:-1], {"x0": np.float32([1, 2])}], rival)


@pytest.mark.parametrize(("first", "is_wrong"), [(1, True), (0, False)])
def test_a_later_error_does_not_hide_wrong_values(runner, first, is_wrong):
    inputs = [{"x0": np.float32([value])} for value in (first, 0)]
    attrs = {"axes": (0,), "epsilon": 1e-5, "center": False, "scale": True}
    case = trial(inputs[0], call("v0", "nn.layer_norm", "x0", "x0", "x0", **attrs))
    verdict = LastRunRaises(runner, case.program, inputs).verdict(case.subject)
    assert (verdict.failure.kind == "wrong-result", verdict.index) == (is_wrong, int(not is_wrong))
