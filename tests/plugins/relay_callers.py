"""Faults of Relay that leave every value right, wherever a program still runs."""

import tvm
from tvm import relay

# subtract no longer broadcasts.
tvm.ir.Op.get("subtract").add_type_rel("Identity")


@relay.op.register_alter_op_layout("nn.conv2d", level=101)
def to_a_layout_that_nothing_lowers(attrs, inputs, _tensors, _type):
    return relay.nn.conv2d(*inputs, **{**dict(attrs), "data_layout": "CHWN"})


@relay.transform.function_pass(opt_level=0)
def reorder(function, _module, _context):
    return relay.Function(relay.analysis.free_vars(function.body), function.body)


@relay.transform.function_pass(opt_level=0)
def pin(function, _module, _context):
    swaps = {}
    for param in function.params:
        shape = [1 if isinstance(dim, tvm.tir.Any) else dim for dim in param.checked_type.shape]
        swaps[param] = relay.var(param.name_hint, shape=shape, dtype=param.checked_type.dtype)
    return relay.Function(list(swaps.values()), relay.bind(function.body, swaps))


PASSES = {"Reorder": lambda: reorder, "Pin": lambda: pin}
