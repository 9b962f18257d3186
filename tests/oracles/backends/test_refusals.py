"""What TVM declines on purpose is no finding, and nothing else passes for that."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from generators.graph.program import Region
from oracles.backends.common.refusals import is_refusal
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import ROOT, call, trial


@pytest.mark.parametrize("fixture", ["runner", "relay_runner"])
@pytest.mark.parametrize("operator", ["argmax", "argmin"])
def test_a_lowering_that_declines_a_kind_of_operand_has_refused(request, fixture, operator):
    case = trial({"x0": np.float32(1)}, call("v0", operator, "x0"))
    failure = judge(request.getfixturevalue(fixture), case).failure
    assert (failure.kind, failure.stage) == ("refusal", "build")


def test_the_same_words_from_elsewhere_or_of_given_values_are_an_error():
    declines = "InternalError: Check failed: ndim_d >= 1 (0 vs. 1) : Cannot gather from a scalar."
    assert is_refusal(declines, "topi/transform.h")
    assert not is_refusal(declines, "ir/op.cc in topi/transform.py:gather")
    assert not is_refusal(declines, "relax/transform/fuse_ops.cc")
    assert not is_refusal("ValueError: Cannot broadcast a shape: [1, n]", "topi/index_put.py:f")


def test_no_other_shipped_finding_reads_as_a_refusal():
    findings = [read_finding(path) for path in (ROOT / "crashes").glob("*/finding.json")]
    # An importer's words are weighed apart.
    later = [f for f in findings if f.failure.stage != "import"]
    refused = [f.id for f in later if is_refusal(f.failure.message, f.failure.place)]
    # In the second, TVM declines a thread axis that it has chosen itself.
    assert sorted(refused) == ["internal-error-argmax-090a381d", "internal-error-webgpu-d05440c5"]


@pytest.mark.parametrize(
    "accident",
    ["'a' < 1", "1 + None", "x = (1,); x[0] = 2", "f'{None:d}'", "np.isnan(None)"],
)
def test_pythons_own_complaints_are_no_refusals(accident):
    with pytest.raises(TypeError) as caught:
        exec(accident)
    assert "support" in str(caught.value)
    assert not is_refusal(f"TypeError: {caught.value}", "topi/nn/pad.py:pad")


def test_a_lowering_that_mishandles_an_operand_has_not_refused(runner):
    inputs = {"x0": np.float32([1, 2]), "x1": np.int64([0]), "x2": np.float32([3])}
    put = replace(call("v0", "index_put", *inputs), region=Region(flags=("named-tuples",)))
    failure = judge(runner, trial(inputs, put)).failure
    assert failure.kind == "internal-error" and "not supported type" in failure.message


def test_a_refusal_may_be_contracted():
    assert is_refusal("ValueError: this target doesn't support float64", "")


def test_a_full_disk_is_no_fault_of_tvms(tmp_path):
    fault = "def lower(*_): raise OSError(28, os.strerror(28))"
    register = "tvm.ir.register_op_attr('relax.abs', 'FLegalize', lower, 20)"
    (plugin := tmp_path / "full.py").write_text(f"import os, tvm\n{fault}\n{register}")
    with Runner(Installation(plugin=str(plugin))) as runner:
        failure = judge(runner, trial({"x0": np.float32([1])}, call("v0", "abs", "x0"))).failure
    assert "No space left" in failure.message and not failure.is_finding
