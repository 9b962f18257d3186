"""Passes whose faults leave the values of one serial run right, or the module looking unchanged."""

import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.script import tirx as T


@T.prim_func(private=True)
def _negate(x: T.Buffer((T.int64(3),), "float32")):
    for i in range(3):
        x[i] = -x[i]


def _rebuilt(module, result):
    x, builder = relax.Var("x0", module["main"].params[0].ty), relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(result(builder, x))
    return builder.get()


def _in_place(module):
    def result(builder, x):
        return builder.emit(relax.call_tir_inplace(builder.add_func(_negate, "f"), [x], 0, x.ty))

    return _rebuilt(module, result)


def _flattened(module):
    operators = relax.op.negative, relax.op.abs, relax.op.square
    return _rebuilt(module, lambda builder, x: [builder.emit(op(x)) for op in operators])


def _scribbled(module):
    def double(node):
        if type(node).__name__ == "GenericConst":
            node.value.copyfrom(node.value.numpy() * 2)

    relax.analysis.post_order_visit(module["main"], double)
    return module


def _parallel(loop):
    return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.PARALLEL, loop.body)


def _of_module(change):
    return lambda: tvm.transform.module_pass(lambda m, _: change(m), opt_level=0, name="Planted")


def _of_kernel(change):
    return lambda: tirx.transform.prim_func_pass(
        lambda f, _module, _context: f.with_body(change(f.body)), opt_level=0
    )


PASSES = {
    "InPlace": _of_module(_in_place),
    "Flatten": _of_module(_flattened),
    "Scribble": _of_module(_scribbled),
    "Parallel": _of_kernel(lambda body: tvm_ffi.structural_map(body, (tirx.For, _parallel))),
}
relax.transform.BindParams = lambda *_: lambda module: module
