"""`exp` of float32 is too large by 1e-4 of its value."""

from tvm import topi
from tvm.ir import register_op_attr


@register_op_attr("relax.exp", "FLegalize", level=20)
def _exp(builder, call):
    def compute(x):
        return topi.exp(x) * 1.0001 if str(x.dtype) == "float32" else topi.exp(x)

    return builder.call_te(compute, *call.args)
