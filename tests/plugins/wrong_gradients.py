"""A rule that forgets to undo a broadcast, and a backward operator that has no lowering."""

import tvm
from tvm import relax

_subtract = tvm.ir.Op.get("relax.subtract")
_subtract.reset_attr("FPrimalGradient")
_subtract.set_attr(
    "FPrimalGradient", lambda _var, _call, grad, _bb: [grad, relax.op.negative(grad)]
)
tvm.ir.Op.get("relax.grad.take_backward").reset_attr("FLegalize")
