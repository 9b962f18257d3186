# AdjustMatmulOrder fails on linear with float16 and out_dtype=float32: Binary operators must have
# the same datatype for both operands.
#
# TVM 0.27.0.post1: TypeError: Binary operators must have the same datatype for both operands.
# However, R.matmul(lv1, lv2, out_dtype=None) uses datatype T.float16 on the LHS (Type of
# R.Tensor((1, 1), dtype="float16")), and datatype T.float32 on the RHS (Type of R.Tensor((1, 1),
# dtype="float32")).
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R, tirx as T


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1, 2), "float16")):
        with R.dataflow():
            v0 = R.linear(x0, x0, out_dtype="float32")
            v1 = R.linear(v0, v0, out_dtype=None)
            R.output(v1)
        return v1


x0 = np.full((1, 2), 1.0, "float16")

mod = Module
mod = relax.transform.AdjustMatmulOrder()(mod)
target = tvm.target.Target("llvm")
device = tvm.cpu()
executable = tvm.compile(mod, target)
vm = relax.VirtualMachine(executable, device)

inputs = [x0]
args = [tvm.runtime.tensor(array, device) for array in inputs]
result = vm["main"](*args)
outputs = [result.numpy()]

expected = np.array([[4.0]], "float32")
assert (outputs[0].shape, outputs[0].dtype) == (expected.shape, expected.dtype)

def within(actual, low, high):
    """Between the two ends, or NaN where they are."""
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(low))

# However it is rounded, a right result lies from low to high.
low = np.array([[3.9999847]], "float32")
high = np.array([[4.0000153]], "float32")
right = within(outputs[0], low, high)
assert right.all(), f"wrong elements: {outputs[0][~right]}"
