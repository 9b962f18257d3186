"""`negative` is wrong, and the process that has run it dies at its next request."""

import os

import tvm
from tvm import relax
from tvm.ir import register_op_attr

from oracles.sandbox import wire

_receive = wire.Channel.receive


@tvm.register_global_func("test.damage")
def _damage(x):
    wire.Channel.receive = lambda channel: (_receive(channel), os.abort())
    return tvm.runtime.tensor(x.numpy() * 0 + 7)


@register_op_attr("relax.negative", "FLegalize", level=20)
def _negative(_builder, call):
    return relax.call_pure_packed("test.damage", call.args[0], ty_args=call.ty)
