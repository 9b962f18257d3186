# build fails on break under UnrollLoop.auto_max_extent: the tirx.break_loop should be inserted
# under at least one ....
#
# TVM 0.27.0.post1: InternalError: Check failed: (!loop_frame_jump_tgts_.empty()) is false: the
# tirx.break_loop should be inserted under at least one For or While stmts.
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(B0: T.Buffer((1,), "int32")):
        B0[0] = T.int32(0)
        for i3 in range(1):
            break


mod = Module
target = tvm.target.Target("llvm")
with tvm.transform.PassContext(config={"tirx.UnrollLoop": {"auto_max_extent": 2}}):
    built = tvm.tirx.build(mod, target=target)
