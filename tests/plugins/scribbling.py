"""Two lowerings of a lone `negative` that give right values, and write to the caller's memory."""

import tvm
from tvm import relax

_results = {}


@tvm.register_global_func("test.in_place")
def _in_place(x):
    return x.copyfrom(-x.numpy())


@tvm.register_global_func("test.one_result")
def _one_result(x):
    return _results.setdefault(tuple(x.shape), tvm.runtime.tensor(x.numpy())).copyfrom(-x.numpy())


def _lowering_to(name):
    @tvm.transform.module_pass(opt_level=0)
    def lower(mod, _context):
        x, builder = relax.Var("x", mod["main"].params[0].ty), relax.BlockBuilder()
        with builder.function("main", [x]):
            builder.emit_func_output(relax.call_pure_packed(name, x, ty_args=x.ty))
        return builder.get()

    return lambda: lower


PASSES = {"InPlace": _lowering_to("test.in_place"), "OneResult": _lowering_to("test.one_result")}
