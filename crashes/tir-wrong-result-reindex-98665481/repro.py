# reindex gives wrong values on block after reverse_compute_at.
#
# TVM 0.27.0.post1: output 1 is 1 where 0 is expected; largest error 1 absolute, inf relative
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y0: T.Buffer((1,), "int32"), Y1: T.Buffer((1, 1, 1), "int32")):
        for i0 in range(1):
            with T.sblock("b0"):
                v0 = T.axis.spatial(1, i0)
                Y0[v0] = T.int32(0)
        for i1 in range(1):
            for i2 in range(1):
                for i3 in range(1):
                    with T.sblock("b1"):
                        v1 = T.axis.spatial(1, i1)
                        v2 = T.axis.spatial(1, i2)
                        v3 = T.axis.spatial(1, i3)
                        Y1[v1, v2, v3] = Y0[0]


mod = Module
def schedule(kernel):
    sch = tvm.s_tir.Schedule(kernel)
    (i0,) = sch.get_loops("b0")
    sch.reverse_compute_at("b1", i0, preserve_unit_loops=False)
    sch.reindex("b0", ("write", 0))
    return sch.mod["main"].with_attr("tirx.is_scheduled", True)

# To refuse the schedule is no bug.
try:
    mod["main"] = schedule(mod["main"])
except tvm.s_tir.ScheduleError:
    pass
target = tvm.target.Target("llvm")
built = tvm.tirx.build(mod, target=target)

inputs = [
    np.array([1], "int32"),  # Y0
    np.array([[[1]]], "int32"),  # Y1
]
args = [tvm.runtime.tensor(x) for x in inputs]
built["main"](*args)
outputs = [args[at].numpy() for at in [0, 1]]

expected = np.array([0], "int32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
expected1 = np.array([[[0]]], "int32")
np.testing.assert_array_equal(outputs[1], expected1, strict=True)
