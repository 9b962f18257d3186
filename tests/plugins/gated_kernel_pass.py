"""A step of the kernels' build that is wrong, and runs only from level 3 on."""

import tvm

_build = tvm.tirx.build


def _gated(mod, *args, **named):
    if tvm.transform.PassContext.current().opt_level >= 3:
        mod = tvm.script.from_source(mod.script().replace("T.sin(", "T.cos("))
    return _build(mod, *args, **named)


tvm.tirx.build = _gated
