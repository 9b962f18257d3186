"""Lowering `minimum` never ends."""

import time

from tvm.ir import register_op_attr


@register_op_attr("relax.minimum", "FLegalize", level=20)
def _minimum(_builder, _call):
    while True:
        time.sleep(1)
