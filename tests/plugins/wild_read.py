"""A lowering that reads far outside its operand, on RISC-V alone."""

import tvm
from tvm import te


@tvm.ir.register_op_attr("relax.negative", "FLegalize", level=11)
def _negative(builder, call):
    target = tvm.target.Target.current(allow_none=True)
    far = 1 << 28 if target is not None and "riscv" in target.attrs.get("mtriple", "") else 0

    def negative(x):
        return te.compute(x.shape, lambda i: -x[i + far])

    return builder.call_te(negative, *call.args)
