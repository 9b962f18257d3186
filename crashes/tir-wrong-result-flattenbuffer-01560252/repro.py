# FlattenBuffer gives 1 instead of 2 on floormod with a negated term in the dividend.
#
# TVM 0.27.0.post1: the output is 1 where 2 is expected; largest error 1 absolute, 0.5 relative
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y0: T.Buffer((1,), "int32"), B1: T.Buffer((2,), "int32")):
        for i0 in range(3):
            Y0[0] = B1[(1 - i0) % 2]


mod = Module
target = tvm.target.Target("llvm")
built = tvm.tirx.build(mod, target=target)

inputs = [
    np.array([1], "int32"),  # Y0
    np.array([1, 2], "int32"),  # B1
]
args = [tvm.runtime.tensor(x) for x in inputs]
built["main"](*args)
outputs = [args[at].numpy() for at in [0]]

expected = np.array([2], "int32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
