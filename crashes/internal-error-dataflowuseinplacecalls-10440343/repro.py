# DataflowUseInplaceCalls fails on nn.batch_norm of float32[1] and float32[1,1] after
# DecomposeOpsForTraining: In-place index 0 is out of range (must be between -1 and 0, ....
#
# TVM 0.27.0.post1: ValueError: In-place index 0 is out of range (must be between -1 and 0,
# inclusive, but is 1)
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R, tirx as T


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1,), "float32"), x1: R.Tensor((1, 1), "float32")):
        with R.dataflow():
            t0 = R.nn.batch_norm(x1, x0, x0, x0, x0, axis=1)
            v0 = t0[0]
            v1 = t0[1]
            v2 = t0[2]
            R.output(v0)
        return v0


x0 = np.array([1.0], "float32")
x1 = np.array([[1.0]], "float32")

mod = Module
mod = relax.transform.DecomposeOpsForTraining()(mod)
mod = relax.transform.DataflowUseInplaceCalls()(mod)
target = tvm.target.Target("llvm")
device = tvm.cpu()
executable = tvm.compile(mod, target)
vm = relax.VirtualMachine(executable, device)

inputs = [x0, x1]
args = [tvm.runtime.tensor(array, device) for array in inputs]
result = vm["main"](*args)
outputs = [result.numpy()]

expected = np.array([[1.0]], "float32")
assert (outputs[0].shape, outputs[0].dtype) == (expected.shape, expected.dtype)

def within(actual, low, high):
    """Between the two ends, or NaN where they are."""
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(low))

# However it is rounded, a right result lies from low to high.
low = np.array([[0.9981901]], "float32")
high = np.array([[1.0018098]], "float32")
right = within(outputs[0], low, high)
assert right.all(), f"wrong elements: {outputs[0][~right]}"
