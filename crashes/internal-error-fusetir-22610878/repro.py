# FuseTIR fails with a nested tuple: Check failed: (func_info_.global_name != fused).
#
# TVM 0.27.0.post1: InternalError: Check failed: (func_info_.global_name != "fused") is false
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R, tirx as T


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1,), "float32")):
        with R.dataflow():
            t0 = ((x0,),)
            v0 = t0[0][0]
            R.output(v0)
        return v0


x0 = np.array([1.0], "float32")

mod = Module
mod = relax.transform.LegalizeOps()(mod)
mod = relax.transform.AnnotateTIROpPattern()(mod)
mod = relax.transform.FuseOps()(mod)
mod = relax.transform.FuseTIR()(mod)
target = tvm.target.Target("llvm")
device = tvm.cpu()
executable = tvm.compile(mod, target)
vm = relax.VirtualMachine(executable, device)

inputs = [x0]
args = [tvm.runtime.tensor(array, device) for array in inputs]
result = vm["main"](*args)
outputs = [result.numpy()]

expected = np.array([1.0], "float32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
