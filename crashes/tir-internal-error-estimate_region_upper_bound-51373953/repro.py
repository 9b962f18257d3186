# estimate_region_upper_bound fails on if: Divide by zero.
#
# TVM 0.27.0.post1: InternalError: Check failed: pb->value != 0 (0 vs. 0) : Divide by zero
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T

from functools import reduce

from tvm import sym


def answer(x, loops, constraints, stored):
    """It equals x, if estimate_region_upper_bound is right."""
    ranges = {v: tvm.ir.Range(start, end) for v, start, end in loops}
    predicate = reduce(T.And, constraints) if constraints else True
    region = [tvm.ir.Range(x, x + 1)]
    (found,) = sym.estimate_region_upper_bound(region, ranges, predicate)
    if found is None or found.is_nothing():
        return stored if found is None else stored + 1
    if not found.min_value.same_as(sym.int_set.neg_inf()):
        stored = T.max(stored, found.min_value)
    if not found.max_value.same_as(sym.int_set.pos_inf()):
        stored = T.min(stored, found.max_value)
    return stored


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y0: T.Buffer((1,), "int32")):
        for i0 in range(2):
            if i0 - i0 >= 0:
                Y0[0] = i0
                Y0[0] = answer(i0, [(i0, T.int32(0), T.int32(2))], [i0 - i0 >= 0], Y0[0])


mod = Module
target = tvm.target.Target("llvm")
built = tvm.tirx.build(mod, target=target)
