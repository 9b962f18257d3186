"""What a code generator makes of a kernel is neither cleared unseen nor put down to another."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from generators.core.tensors import type_of
from generators.graph import opaque
from generators.kernel.ir import Axis, Block, Buffer, Expr, For, Kernel, Store, call, const, var
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.languages.kernel.bench import KernelBench
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.oracles.checks.test_targets import config_on
from tests.oracles.languages.kernel.support import AT, PLAIN, TIR, found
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


def one_loop(kind, dtype, subject):
    loop = For("i", const(0), const(2), (Store("Y", (AT,), const(1, dtype)),), kind)
    kernel = Kernel((Buffer("Y", (const(2),), dtype),), (loop,))
    return Trial("reference", kernel, ({"Y": np.zeros(2, dtype)},), PLAIN, subject)


def test_what_builds_must_build_once_it_is_printed_and_parsed(runner):
    step = Step("PrintThenParse", (("after", "NarrowDataType"),))
    failure = judge(runner, one_loop("vthread", "int32", replace(PLAIN, passes=(step,)))).failure
    assert (failure.kind, failure.culprit) == ("internal-error", "PrintThenParse")


def test_llvm_that_dies_writing_code_for_another_processor_is_not_the_emulator(runner):
    config_on(runner, "rvv", "")
    finding = found(runner, one_loop("vectorized", "float16", Config("tir", target="rvv")))
    assert (finding.kind, script_fault(runner, finding)) == ("crash", "")


def test_a_kernel_with_two_results_can_be_called_from_a_graph(runner):
    buffers = tuple(Buffer(each, (const(2),), "float32") for each in "XYZ")
    axis = Axis("v", "spatial", const(0), const(2), AT)
    stores = (Store(name, (var("v"),), Expr("load", "float32", (var("v"),), "X")) for name in "YZ")
    kernel = Kernel(buffers, (For("i", const(0), const(2), (Block("b", (axis,), tuple(stores)),)),))
    x = np.float32([1, 2])
    callee = KernelBench(runner, kernel, [dict.fromkeys("XYZ", x)]).builds.as_callee()
    attrs = opaque.attributes("relax", callee, [type_of(x)], [type_of(x)] * 2, risky=False)
    case = Trial(
        "reference", opaque.alone(opaque.KERNEL, attrs), ({"x0": x},), WITNESS, Config(level=0)
    )
    assert judge(runner, case).is_right
