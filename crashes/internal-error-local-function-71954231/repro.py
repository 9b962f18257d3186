# local function fails with a symbolic dim: Argument 0 type mismatch: expected R.Tensor((m, 6), ....
#
# TVM 0.27.0.post1: ValueError: Argument 0 type mismatch: expected R.Tensor((m, 6),
# dtype="float32"), given R.Any
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R, tirx as T


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor(("m",), "float32"), x1: R.Tensor(("m*6",), "float32")):
        m = T.int64()
        @R.function
        def f0(x1: R.Tensor((m * 6,), "float32")) -> R.Tensor((m, 6), "float32"):
            with R.dataflow():
                v0 = R.reshape(x1, [-1, 6])
                R.output(v0)
            return v0
        v0 = f0(x1)
        @R.function
        def f1(v0: R.Tensor((m, 6), "float32")) -> R.Tensor((m, 6), "float32"):
            with R.dataflow():
                v1 = R.negative(v0)
                R.output(v1)
            return v1
        v1 = f1(v0)
        return v1


x0 = np.full((2,), 1.0, "float32")
x1 = np.full((12,), 1.0, "float32")

mod = Module
mod = relax.transform.LambdaLift()(mod)
target = tvm.target.Target("llvm")
device = tvm.cpu()
executable = tvm.compile(mod, target)
vm = relax.VirtualMachine(executable, device)

inputs = [x0, x1]
args = [tvm.runtime.tensor(array, device) for array in inputs]
result = vm["main"](*args)
outputs = [result.numpy()]

expected = np.full((2, 6), -1.0, "float32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
