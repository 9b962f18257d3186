"""`permute_dims` also reverses the first axis of its result."""

from tvm import topi
from tvm.relax.transform.legalize_ops.common import register_legalize


@register_legalize("relax.permute_dims", level=20)
def _permute_dims(builder, call):
    def compute(x):
        return topi.flip(topi.transpose(x, call.attrs.axes), 0)

    return builder.call_te(compute, *call.args)
