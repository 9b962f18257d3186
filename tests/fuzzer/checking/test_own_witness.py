"""`check` neither takes TVM's word for a script, nor checks another one than the user's."""

import numpy as np
import pytest

from oracles.sandbox.installation import SetupError
from tests.check_support import checked, found, function

ONLY = "--oracles", "reference"
CALLER = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True, private=True)
    def kernel(A: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
{body}
    @R.function
    def main(x: R.Tensor((4,), "float32")):
        cls = Module
        y = R.call_tir(cls.kernel, (x,), R.Tensor((4,), "float32"))
        return y
"""
# TVM 0.27 runs such a loop from the wrong start.
MISCOMPILED = "for i in range(1, {stop}):", "    for j in range(i, i + 1):"


def calling(*lines):
    return CALLER.format(body="".join(f"        {line}\n" for line in lines))


def state(summary):
    return summary["verdicts"][0]["state"]


def test_a_result_that_is_written_through_a_match_is_compared(runner, tmp_path):
    text = """
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "int32"), B: T.Buffer((2, 4), "int32"), C: T.Buffer((4,), "int32")):
        for r in range(2):
            with T.sblock("row"):
                vr = T.axis.spatial(2, r)
                Row = T.match_buffer(B[vr, 0:4], (4,), "int32", offset_factor=1)
                Row[0] = 0
                for i in range(1, 4):
                    for j in range(i, i + 1):
                        Row[i] = j
        for k in range(4):
            C[k] = A[k]
    """
    assert state(checked(runner, tmp_path, text, *ONLY)) == "differs"


def test_a_call_that_tvm_mistypes_stays_in_the_grammar(runner, tmp_path):
    lines = 'r = R.arange(5, 0, -1, dtype="int64")', "y = R.add(r, x)"
    summary = checked(runner, tmp_path, function('x: R.Tensor((1,), "int64")', *lines), *ONLY)
    assert {kind for kind, _ in found(summary)} == {"invalid-ir"}


def test_a_store_that_tvm_loses_is_not_blamed_on_the_kernel(runner, tmp_path):
    loops = (line.format(stop=4) for line in MISCOMPILED)
    text = calling("Y[0] = A[0]", *loops, "        Y[j] = A[j] + T.float32(1)")
    np.savez(inputs := tmp_path / "inputs.npz", x=np.arange(4, dtype="float32"))
    assert state(checked(runner, tmp_path, text, "--inputs", inputs, *ONLY)) == "differs"


def test_a_loop_with_a_step_is_checked(runner, tmp_path):
    text = calling("for i in range(0, 4, 2):", "    Y[i] = A[i + 1]", "    Y[i + 1] = A[i]")
    assert state(checked(runner, tmp_path, text, *ONLY)) == "agrees"


def test_expect_does_not_clear_tvm_on_its_own_word(runner, tmp_path):
    loops = (line.format(stop=200_000) for line in MISCOMPILED)
    last = '        Y[0] = T.max(Y[0], T.Cast("float32", j % 100_000 + j // 199_999 * 200_000))'
    text = calling("for i in range(4):", "    Y[i] = A[i]", *loops, last)
    np.savez(inputs := tmp_path / "inputs.npz", x=np.zeros(4, "float32"))
    np.savez(right := tmp_path / "right.npz", np.float32([299_999, 0, 0, 0]))
    summary = checked(runner, tmp_path, text, "--inputs", inputs, "--expect", right, *ONLY)
    assert "its own witness for call_tir" in summary["verdicts"][0]["message"]


def test_both_arms_of_an_if_are_run(runner, tmp_path):
    text = """
    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Tensor((4,), "float32")):
        if c:
            y = R.exp(x)
        else:
            y = R.abs(x)
        return y
    """
    first, second = checked(runner, tmp_path, text, *ONLY)["verdicts"]
    assert (first["state"], second["state"]) == ("agrees", "agrees") and "(with c=" in second[
        "message"
    ]


def test_a_drawn_size_keeps_to_its_declared_bound(runner, tmp_path):
    lines = "a = R.exp(x)", "b = R.nn.softmax(a)", "c = R.add(a, b)", "y = R.nn.softmax(c)"
    head = 'R.func_attr({"tir_var_upper_bound": {"n": 4}})'
    text = function('x: R.Tensor(("n", 4096), "float32")', *lines, head=head)
    assert state(checked(runner, tmp_path, text, *ONLY)) == "agrees"
    with pytest.raises(SetupError, match="n=9 is beyond"):
        checked(runner, tmp_path, text, "--dims", "n=9", *ONLY)


def test_a_kernel_with_a_helper_is_declined(runner, tmp_path):
    text = """
    @I.ir_module
    class Module:
        @T.prim_func(private=True, s_tir=True)
        def clear(b: T.handle("float32")):
            B = T.decl_buffer((8,), "float32", data=b)
            B[1] = T.float32(0)

        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            Module.clear(B.data)
            B[0] = A[0]
    """
    with pytest.raises(SetupError, match="no other function"):
        checked(runner, tmp_path, text, *ONLY)


def test_an_opaque_relay_call_keeps_the_digits_of_its_attributes(relay_runner, tmp_path):
    (file := tmp_path / "model.relay").write_text(
        "def @main(%x: Tensor[(1, 4, 3, 3), float64]) {\n"
        "  nn.lrn(%x, size=3, bias=1.2345674f, alpha=0.00001f, beta=0.6666664f)\n}\n"
    )
    assert state(checked(relay_runner, tmp_path, file, *ONLY)) == "agrees"


def test_a_flag_is_not_flipped_into_a_division_by_zero(runner, tmp_path):
    lines = 'd = R.astype(mask, "int32")', "y = R.divide(x, d)"
    text = function('mask: R.Tensor((), "bool"), x: R.Tensor((4,), "int32")', *lines)
    runs = (checked(runner, tmp_path, text, "--seed", seed, *ONLY) for seed in range(4))
    states = {verdict["state"] for summary in runs for verdict in summary["verdicts"]}
    assert "agrees" in states and "fails" not in states
