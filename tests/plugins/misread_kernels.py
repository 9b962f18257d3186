"""Passes whose kernels read rightly, and build wrongly or not at all."""

import runpy
from pathlib import Path

import tvm
from tvm import tirx

rewriting = runpy.run_path(str(Path(__file__).with_name("kernel_faults.py")))["rewriting"]


def without_suffix(call):
    is_exp = getattr(call.op, "name", "").endswith(".exp")
    return tirx.call_pure_extern("float32", "exp", *call.args) if is_exp else call


def through_a_view(store):
    """Y[i + 1] becomes V[i], where V starts one element into Y."""
    (index,) = store.indices
    if not isinstance(index, tirx.Add):
        return store
    view = tirx.decl_buffer(store.buffer.shape, store.buffer.dtype, "V", elem_offset=index.b)
    declaration = tirx.DeclBuffer(view, data=store.buffer.data)
    return tirx.SeqStmt([declaration, tirx.BufferStore(view, store.value, [index.a])])


def in_parallel(loop):
    return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.PARALLEL, loop.body)


PASSES = {
    "DoubleExp": rewriting(tvm.ir.Call, without_suffix),
    "Offset": rewriting(tirx.BufferStore, through_a_view),
    "AllParallel": rewriting(tirx.For, in_parallel),
}
