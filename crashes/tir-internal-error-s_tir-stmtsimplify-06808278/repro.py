# s_tir.StmtSimplify fails on loop_step, partition_hint and symbolic with a variable divisor:
# mismatched types.
#
# TVM 0.27.0.post1: TypeError: Check failed: (a_ty->dtype == b_ty->dtype) is false: mismatched
# types. int32 vs. int64
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A0_handle: T.handle, B1: T.Buffer((T.int64(1),), "int32")):
        n = T.int64()
        A0 = T.match_buffer(A0_handle, (n,), "int32")
        for i5 in T.serial(T.int64(0), T.int64(4), step=3, annotations={"pragma_loop_partition_hint": 1}):
            B1[T.int64(0)] = A0[T.if_then_else(i5 > T.int64(0), i5, T.int64(0)) % n]


mod = Module
target = tvm.target.Target("llvm")
built = tvm.tirx.build(mod, target=target)
