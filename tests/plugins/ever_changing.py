"""`negative` is always wrong, with other values in each build, as stray memory is."""

import numpy as np
import tvm
from tvm import relax, topi


@tvm.ir.register_op_attr("relax.negative", "FLegalize", level=20)
def _negative(builder, call):
    (x,) = call.args
    noise = np.random.default_rng().uniform(100, 1000, [int(dim) for dim in x.ty.shape.values])
    return builder.call_te(topi.add, x, relax.const(noise, str(x.ty.dtype)))
