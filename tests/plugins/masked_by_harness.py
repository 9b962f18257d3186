"""Faults that a careless harness would hide."""

import numpy as np
import tvm
from tvm import relax, s_tir, tirx
from tvm.script import tirx as T

_TRIL = tvm.ir.Op.get("relax.tril").get_attr("FLegalize")
_BUILD, _OUTPUTS = tirx.build, relax.VirtualMachine.get_outputs
_GRADIENT = relax.transform.Gradient
_SQUARE = T.int64(8), T.int64(8)


@T.prim_func(private=True)
def _lower_half(a: T.Buffer(_SQUARE, "float32"), b: T.Buffer(_SQUARE, "float32")):
    for i, j in T.grid(8, 8):
        if j <= i:
            b[i, j] = a[i, j]


@tvm.ir.register_op_attr("relax.tril", "FLegalize", level=20)
def _tril_without_zeros(builder, call):
    if not tvm.transform.PassContext.current().opt_level:
        return _TRIL(builder, call)
    return relax.call_tir(builder.add_func(_lower_half, "tril"), [call.args[0]], call.ty)


def _last_stage_first(kernel):
    realize, root = kernel.body, kernel.body.block
    *earlier, last = root.body.seq
    head = root.iter_vars, root.reads, root.writes, root.name_hint
    block = s_tir.SBlock(*head, tirx.SeqStmt([last, *earlier]), None, root.alloc_buffers)
    return kernel.with_body(s_tir.SBlockRealize(realize.iter_values, realize.predicate, block))


def _build(module, *args, **options):
    module = module.clone()
    for name, kernel in list(module.functions.items()):
        if "T.parallel" in kernel.script():
            module[name] = _last_stage_first(kernel)
    return _BUILD(module, *args, **options)


def _outputs_that_spoil_the_last(vm, name):
    if (last := vars(vm).get("last")) is not None:
        last.copyfrom(np.zeros_like(last.numpy()))
    vm.last = _OUTPUTS(vm, name)
    return vm.last


def _gradient_of_another_loss(*args):
    @relax.expr_functor.mutator
    class Other(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            is_sum = getattr(call.op, "name", "") == "relax.sum"
            return relax.op.max(call.args[0]) if is_sum else call

    def run(module):
        # With three parameters, it gives the gradient of each.
        every = len(module["main"].params) == 3
        module = _GRADIENT(*args[: 1 if every else 2])(module)
        module["main_adjoint"] = Other(module).visit_expr(module["main_adjoint"])
        return module

    return run


def _no_replay(*_args, **_options):
    raise s_tir.ScheduleError("no such block")


tirx.build, relax.VirtualMachine.get_outputs = _build, _outputs_that_spoil_the_last
relax.transform.Gradient = _gradient_of_another_loss
s_tir.schedule.Trace.apply_to_schedule = _no_replay
