"""No fix of anything: a softmax of one axis, with another name for the block of its sum."""

import tvm
from tvm import relax, te  # noqa: F401


def softmax(x):
    k, j = (te.reduce_axis((0, x.shape[0]), "k") for _ in range(2))
    most = te.compute((), lambda: te.max(x[k], axis=k), "T_softmax_maxelem")
    exp = te.compute(x.shape, lambda i0: te.exp(x[i0] - most()), "T_softmax_exp")
    total = te.compute((), lambda: te.sum(exp[j], axis=j), "T_softmax_sum")
    return te.compute(x.shape, lambda i0: exp[i0] / total(), "T_softmax_norm")


tvm.ir.register_op_attr(
    "relax.nn.softmax", "FLegalize", lambda bb, call: bb.call_te(softmax, call.args[0]), level=99
)
