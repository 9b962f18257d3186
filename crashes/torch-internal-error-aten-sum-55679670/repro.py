# aten.sum fails with a 0-d tensor: the input axis 0 is out of range.
#
# TVM 0.27.0.post1: ValueError: In relax.sum, the input axis 0 is out of range. The input tensor has
# 0 dimensions, so axis should be in range [0, 0).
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
    return [] if value is None else [array for field in value for array in flattened(field)]


class Net(torch.nn.Module):
    def forward(self, x0):
        v0 = torch.ops.aten.sum(x0, dim=[0])
        return v0


example = (torch.zeros([], dtype=torch.float32),)
exported = torch.export.export(Net(), example)


mod = from_exported_program(exported)
weights = []
executable = tvm.compile(mod, tvm.target.Target("llvm"))
vm = relax.VirtualMachine(executable, tvm.cpu())

x0 = np.array(1.0, "float32")
inputs = [x0]
args = [tvm.runtime.tensor(array) for array in inputs]
outputs = flattened(vm["main"](*args, *weights))

assert len(outputs) == 1
expected = np.array(1.0, "float32")
assert (outputs[0].shape, outputs[0].dtype) == (expected.shape, expected.dtype)

def within(actual, low, high):
    """Between the two ends, or NaN where they are."""
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(low))

# However it is rounded, a right result lies from low to high.
low = np.array(0.9999957, "float32")
high = np.array(1.0000043, "float32")
right = within(outputs[0], low, high)
assert right.all(), f"wrong elements: {outputs[0][~right]}"
