"""Lowering `maximum` of rank 2 or more reads address 0."""

import ctypes

from tvm import topi
from tvm.ir import register_op_attr


@register_op_attr("relax.maximum", "FLegalize", level=20)
def _maximum(builder, call):
    def compute(x, y):
        result = topi.maximum(x, y)
        if len(result.shape) > 1:
            ctypes.string_at(0)
        return result

    return builder.call_te(compute, *call.args)
