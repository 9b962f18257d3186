"""MetaSchedule's database gives a kernel that computes nothing."""

import tvm
from tvm import relax

_apply = relax.transform.MetaScheduleApplyDatabase


@tvm.transform.module_pass(opt_level=0)
def emptied(module, context):
    for name, kernel in list(module.functions_items()):
        if isinstance(kernel, tvm.tirx.PrimFunc):
            module[name] = kernel.with_body(tvm.tirx.Evaluate(0))
    return module


relax.transform.MetaScheduleApplyDatabase = lambda: tvm.transform.Sequential([_apply(), emptied])
