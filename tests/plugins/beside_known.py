"""Second faults, each of which looks like a stored one until an experiment tells them apart."""

import traceback

from tvm import relax, topi
from tvm.ir import register_op_attr
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter


@register_op_attr("relax.nn.pad", "FLegalize", level=20)
def _pad(builder, call):
    widths = list(map(int, call.attrs.pad_width))

    def compute(x):
        return topi.nn.pad(x, widths[::2], widths[1::2], 7.0 * (int(x.shape[-1]) == 0))

    return builder.call_te(compute, *call.args)


@register_op_attr("relax.subtract", "FLegalize", level=20)
def _subtract(builder, call):
    def compute(x, y):
        length = int((1, *topi.subtract(x, y).shape)[-1])
        return (topi.add if length == 7 else topi.multiply if length >= 32 else topi.subtract)(x, y)

    return builder.call_te(compute, *call.args)


@register_op_attr("relax.square", "FLegalize", level=20)
def _square(builder, call):
    """The stock build is wrong on long axes alone, and the fast paths always."""
    is_stock = any(frame.filename.endswith("vm_build.py") for frame in traceback.extract_stack())

    def compute(x):
        return x * x if is_stock and int((1, *x.shape)[-1]) < 32 else topi.identity(x)

    return builder.call_te(compute, *call.args)


@relax.expr_functor.mutator
class _AfterACall(relax.PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        made = self.lookup_binding(call.args[0])
        if not isinstance(made, relax.Call):
            return call
        pair = made.op.name, call.op.name
        is_hit = pair[1] == "relax.exp" or pair == ("relax.exp", "relax.tanh")
        return relax.op.cos(call.args[0]) if is_hit else call


@relax.transform.function_pass(opt_level=0)
def _after_a_call(function, module, _context):
    return _AfterACall(module).visit_expr(function)


PASSES = {"AfterACall": lambda: _after_a_call}
_convert = ONNXGraphImporter._convert_operator


def _converted(self, op, inputs, *rest):
    if op != "Sign":
        return _convert(self, op, inputs, *rest)
    is_wide = "float64" in str(inputs[0].ty)
    return relax.op.sign(inputs[0]).astype("float32") if is_wide else -inputs[0]


ONNXGraphImporter._convert_operator = _converted
