# aten.clone + aten.copy gives wrong values on float32[1].
#
# TVM 0.27.0.post1: output 0 is -0.0 where 1.0 is expected; largest error 1 absolute, 1 relative
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
import torch
from tvm.relax.frontend.torch import from_exported_program

def flattened(value):
    """The arrays in a result. A shape counts as a tensor of int64."""
    if hasattr(value, "numpy"):
        return [value.numpy()]
    if isinstance(value, (int, float)):
        return [np.array(value)]
    if "Shape" in type(value).__name__:
        return [np.array(list(value), "int64")]
    return [array for field in value for array in flattened(field)]


class Net(torch.nn.Module):
    def forward(self, x0, x1):
        v0 = torch.ops.aten.clone(x0)
        v1 = torch.ops.aten.copy(v0, x1)
        return v0, v1


example = (torch.zeros([1], dtype=torch.float32), torch.zeros([1], dtype=torch.float32))
exported = torch.export.export(Net(), example)


mod = from_exported_program(exported)
weights = []
executable = tvm.compile(mod, tvm.target.Target("llvm"))
vm = relax.VirtualMachine(executable, tvm.cpu())

x0 = np.array([1.0], "float32")
x1 = np.array([-0.0], "float32")
inputs = [x0, x1]
args = [tvm.runtime.tensor(array) for array in inputs]
outputs = flattened(vm["main"](*args, *weights))

assert len(outputs) == 2
expected = np.array([1.0], "float32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
expected1 = np.array([-0.0], "float32")
assert (outputs[1].shape, outputs[1].dtype) == (expected1.shape, expected1.dtype)

def within(actual, low, high):
    """Between the two ends, or NaN where they are."""
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(low))

# However it is rounded, a right result lies from low to high.
low = np.array([-1.9073486e-06], "float32")
high = np.array([1.9073486e-06], "float32")
right = within(outputs[1], low, high)
assert right.all(), f"wrong elements: {outputs[1][~right]}"
