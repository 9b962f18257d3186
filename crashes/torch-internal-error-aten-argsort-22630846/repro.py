# aten.argsort fails with a 0-d tensor under run_ep_decomposition=False: Axis out of boundary for
# input ndim 0.
#
# TVM 0.27.0.post1: InternalError: Check failed: axis < input->ndim (0 vs. 0) : Axis out of boundary
# for input ndim 0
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
        v0 = torch.ops.aten.argsort(x0, dim=0)
        return v0


example = (torch.zeros([], dtype=torch.float32),)
exported = torch.export.export(Net(), example)


mod = from_exported_program(exported, run_ep_decomposition=False)
weights = []
executable = tvm.compile(mod, tvm.target.Target("llvm"))
vm = relax.VirtualMachine(executable, tvm.cpu())

x0 = np.array(1.0, "float32")
inputs = [x0]
args = [tvm.runtime.tensor(array) for array in inputs]
outputs = flattened(vm["main"](*args, *weights))

assert len(outputs) == 1
expected = np.array(0, "int64")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
