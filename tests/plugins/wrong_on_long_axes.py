"""`subtract` adds where the last axis is longer than 8."""

from tvm import topi
from tvm.ir import register_op_attr


@register_op_attr("relax.subtract", "FLegalize", level=20)
def _subtract(builder, call):
    def compute(x, y):
        right = topi.subtract(x, y)
        long = right.shape and getattr(right.shape[-1], "value", 0) > 8
        return topi.add(x, y) if long else right

    return builder.call_te(compute, *call.args)
