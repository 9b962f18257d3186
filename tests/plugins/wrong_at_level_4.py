"""Lowerings that are wrong at level 4 alone: one asks the context, the other the target."""

import tvm
from tvm import topi
from tvm.ir import register_op_attr


@register_op_attr("relax.negative", "FLegalize", level=20)
def _negative(builder, call):
    optimised = tvm.transform.PassContext.current().opt_level == 4
    return builder.call_te(topi.abs if optimised else topi.negative, *call.args)


@register_op_attr("relax.exp", "FLegalize", level=20)
def _exp(builder, call):
    optimised = tvm.target.Target.current().attrs["opt-level"] > 0
    return builder.call_te(topi.abs if optimised else topi.exp, *call.args)
