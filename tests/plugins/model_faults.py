"""Faults that a user's model may meet: in the ONNX importer, in lowerings, and between nodes."""

import tvm
from tvm import relax, topi
from tvm.ir import register_op_attr
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

_convert = ONNXGraphImporter._convert_operator


def _converted(self, op, inputs, *rest):
    if op == "Cos":
        return {}["cos"]
    if op == "Where" and "-inf" in str(inputs[2].value.numpy()):
        inputs[2] = relax.const(0.0)
    value = _convert(self, op, inputs, *rest)
    made = inputs[0] if op == "Sin" else None
    made = self.bb.lookup_binding(made) if isinstance(made, relax.Var) else made
    after_negative = isinstance(made, relax.Call) and made.op.name == "relax.negative"
    return value * relax.const(1.01) if op in ("Erf", "Gather") or after_negative else value


ONNXGraphImporter._convert_operator = _converted
_import = ONNXGraphImporter.from_onnx


def _imported(self, graph, opset):
    self._keep_params_in_input |= graph.name == "weighted"
    return _import(self, graph, opset)


ONNXGraphImporter.from_onnx = _imported


@register_op_attr("relax.sigmoid", "FLegalize", level=20)
def _sigmoid(builder, call):
    right = tvm.transform.PassContext.current().opt_level == 4
    return builder.call_te(topi.sigmoid if right else topi.tanh, *call.args)
