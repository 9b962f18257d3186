# StorageRewrite fails on block after vectorize and loop_partition: VectorizeLoop before
# LiftStorageAlloc.
#
# TVM 0.27.0.post1: InternalError: Check failed: (op->kind != ForKind::kVectorized) is false:
# VectorizeLoop before LiftStorageAlloc
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y0: T.Buffer((2, 3), "int32")):
        for i0 in range(2):
            for i1 in range(3):
                with T.sblock("b0"):
                    v0 = T.axis.spatial(2, i0)
                    v1 = T.axis.spatial(3, i1)
                    Y0[v0, v1] = T.int32(0)


mod = Module
def schedule(kernel):
    sch = tvm.s_tir.Schedule(kernel)
    i0, i1 = sch.get_loops("b0")
    sch.vectorize(i0)
    sch.loop_partition(i1, [1, None])
    (i11,) = sch.get_loops("b0_i11")
    sch.vectorize(i11)
    return sch.mod["main"].with_attr("tirx.is_scheduled", True)

# To refuse the schedule is no bug.
try:
    mod["main"] = schedule(mod["main"])
except tvm.s_tir.ScheduleError:
    pass
target = tvm.target.Target("llvm")
built = tvm.tirx.build(mod, target=target)
