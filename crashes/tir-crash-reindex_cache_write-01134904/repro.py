# reindex_cache_write gives code that crashes (SIGSEGV) on block after split.
#
# TVM 0.27.0.post1: the process died of SIGSEGV
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T

import ctypes
import mmap


def guarded(array, at_end):
    """A tensor among bytes that no kernel may change, at one end of pages that none may leave."""
    page, size = mmap.PAGESIZE, array.nbytes
    pages = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), "uint8")
    room = pages[page:-page]
    start = (len(room) - size) // 64 * 64 if at_end else 0
    room[:] = 91
    room[start : start + size] = np.frombuffer(array.tobytes(), "uint8")
    for fence in (pages, pages[-page:]):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0)
    around.extend([room[:start], room[start + size :]])
    return tvm.runtime.from_dlpack(room[start:])._create_view(array.shape, array.dtype.name)

import sys

print("stage: construct", file=sys.stderr)


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(compute: T.Buffer((4, 2), "int32")):
        for i0 in range(4):
            for i1 in range(2):
                with T.sblock("compute_14"):
                    v_i0 = T.axis.spatial(4, i0)
                    v_i1 = T.axis.spatial(2, i1)
                    compute[v_i0, v_i1] = T.int32(0)


mod = Module
print("stage: build", file=sys.stderr)
def schedule(kernel):
    sch = tvm.s_tir.Schedule(kernel)
    i0, i1 = sch.get_loops("compute_14")
    sch.split(i0, [None, 3])
    i0_0, i0_1, i1 = sch.get_loops("compute_14")
    sch.split(i1, [None, 7])
    sch.reindex_cache_write("compute_14", 0, "global", lambda i0, i1: [i0, i1])
    return sch.mod["main"].with_attr("tirx.is_scheduled", True)

# To refuse the schedule is no bug.
try:
    mod["main"] = schedule(mod["main"])
except tvm.s_tir.ScheduleError:
    pass
target = tvm.target.Target({"kind": "llvm", "opt-level": 0})
built = tvm.tirx.build(mod, target=target)

print("stage: run", file=sys.stderr)
inputs = [
    np.full((4, 2), 1, "int32"),  # compute
]
around = []
for at_end in (False, True):
    args = [guarded(x, at_end) for x in inputs]
    built["main"](*args)
assert all((x == 91).all() for x in around), "the run changed memory beside a tensor"
outputs = [args[at].numpy() for at in [0]]

expected = np.full((4, 2), 0, "int32")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
