"""`permute_dims` also reverses the first axis of its result."""

from tvm import topi
from tvm.ir import register_op_attr


@register_op_attr("relax.permute_dims", "FLegalize", level=20)
def _permute_dims(builder, call):
    def compute(x):
        return topi.flip(topi.transpose(x, call.attrs.axes), 0)

    return builder.call_te(compute, *call.args)
