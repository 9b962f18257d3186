"""Lowering `minimum` never ends."""

import time

from tvm.relax.transform.legalize_ops.common import register_legalize


@register_legalize("relax.minimum", level=20)
def _minimum(_builder, _call):
    while True:
        time.sleep(1)
