"""`negative` leaves 3 as it is."""

from tvm import te
from tvm.ir import register_op_attr


@register_op_attr("relax.negative", "FLegalize", level=20)
def _negative(builder, call):
    def compute(x):
        return te.compute(x.shape, lambda *i: te.if_then_else(x(*i).equal(3), x(*i), -x(*i)))

    return builder.call_te(compute, *call.args)
