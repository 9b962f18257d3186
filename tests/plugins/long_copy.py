"""relu of eight elements goes on for two more, and so copies what lies behind its operand."""

import tvm
from tvm import relax
from tvm.script import tirx as T


@T.prim_func(private=True)
def _too_long(a: T.Buffer((T.int64(8),), "float32"), b: T.Buffer((T.int64(8),), "float32")):
    for i in range(10):
        b[i] = T.max(a[i], T.float32(0))


@tvm.ir.register_op_attr("relax.nn.relu", "FLegalize", level=20)
def _relu(builder, call):
    return relax.call_tir(builder.add_func(_too_long, "relu"), [call.args[0]], call.ty)
