"""Faults that one set of inputs, or one byte for every guard, would hide."""

from dataclasses import replace

import numpy as np

from generators.kernel import ir
from generators.kernel.ir import Buffer, Kernel, const
from oracles.config import Step
from oracles.languages.kernel.bench import KernelBench
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.languages.kernel.support import AT, PLAIN
from tests.support import PLUGINS

X = ir.Expr("load", "int32", (AT,), "X")


def mapping(value):
    buffers = tuple(Buffer(name, (const(5),), "int32") for name in "XY")
    return Kernel(buffers, (ir.For("i", const(0), const(5), (ir.Store("Y", (AT,), value),)),))


def filled(value):
    return {"X": np.full(5, value, "int32"), "Y": np.zeros(5, "int32")}


def test_a_copy_past_both_ends_is_seen(faulty):
    longer = replace(PLAIN, passes=(Step("OneRoundMore"),))
    verdict = KernelBench(faulty, mapping(X), [filled(1)], stock=True).verdict(longer)
    assert "memory beside a tensor" in verdict.failure.message


def test_a_pass_of_the_build_is_judged_on_every_set_of_inputs():
    kernel, named = (
        mapping(ir.call("min", X, const(3))),
        replace(PLAIN, passes=(Step("RemoveNoOp"),)),
    )
    with Runner(Installation(plugin=str(PLUGINS / "wrong_lowering_pass.py"))) as runner:
        assert not KernelBench(runner, kernel, [filled(3)]).own_run(named).failure
        assert KernelBench(runner, kernel, [filled(3), filled(1)]).own_run(named).failure
