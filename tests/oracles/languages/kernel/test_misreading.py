"""The screen clears no kernel that a code generator treats otherwise than it reads."""

from dataclasses import replace

import numpy as np
import pytest

from generators.kernel.ir import Buffer, Expr, For, Kernel, Store, call, const, var
from oracles.config import Step
from oracles.languages.kernel.bench import KernelBench
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.languages.kernel.support import AT, PLAIN, TIR
from tests.support import PLUGINS

X = Expr("load", "float32", (AT,), "X")
NEXT = call("add", AT, const(1))
INNER = For(
    "j", const(0), const(2), (Store("Y", (call("add", call("mul", AT, const(2)), var("j")),), X),)
)


@pytest.fixture(scope="module")
def misread():
    with Runner(Installation(plugin=str(PLUGINS / "misread_kernels.py"))) as runner:
        yield runner


@pytest.mark.parametrize(
    ("name", "state", "statement"),
    [
        ("DoubleExp", "", Store("Y", (AT,), call("exp", X))),
        ("Offset", "StorageRewrite", Store("Y", (NEXT,), X)),
        ("AllParallel", "", INNER),
    ],
)
def test_it_is_left_to_the_compiler(misread, name, state, statement):
    buffers = tuple(Buffer(each, (const(8),), "float32") for each in "XY")
    kernel = Kernel(buffers, (For("i", const(0), const(4), (statement,)),))
    inputs = {"X": np.arange(8, dtype="float32"), "Y": np.full(8, -1, "float32")}
    bench = KernelBench(misread, kernel, [inputs])
    subject = replace(PLAIN, passes=(Step(name, (("after", state),)),))
    assert bench.verdict(PLAIN).is_right and not TIR.is_cleared(bench, PLAIN, subject)
    assert bench.stock_verdict(subject).failure
