"""Faults on the way in: in some of the ONNX importer's converters, and in one lowering."""

from tvm import relax, topi
from tvm.ir import register_op_attr
from tvm.relax.frontend.onnx import onnx_frontend


def leaky_relu(_cls, _builder, inputs, attr, _params):
    if isinstance(inputs[0], relax.Var):
        return relax.op.nn.leakyrelu(inputs[0], 0.01)
    return relax.op.nn.leakyrelu(relax.op.negative(inputs[0]), attr.get("alpha", 0.01))


def floor(_cls, _builder, inputs, attr, _params):
    return attr["no such attribute"]


def sign(_cls, _builder, inputs, _attr, _params):
    return relax.op.astype(relax.op.sign(inputs[0]), "int32")


def constant(_cls, _builder, _inputs, attr, _params):
    value = onnx_frontend.get_numpy(attr["value"])
    return relax.const(value + 1, value.dtype.name)


def softsign(_cls, _builder, inputs, _attr, _params):
    x = relax.op.subtract(relax.op.add(inputs[0], relax.const(1e6)), relax.const(1e6))
    return relax.op.divide(x, relax.op.add(relax.op.abs(x), relax.const(1.0)))


def log(_cls, _builder, inputs, _attr, _params):
    return relax.op.log(relax.op.maximum(inputs[0], relax.const(1e-30)))


def hardmax(_cls, _builder, inputs, _attr, _params):
    """Two faults: one of the shape, for a vector, and one of the values."""
    x = inputs[0]
    return relax.op.expand_dims(x, 0) if x.ty.ndim == 1 else relax.op.zeros_like(x)


FAULTS = {"LeakyRelu": leaky_relu, "Floor": floor, "Sign": sign, "Constant": constant}
FAULTS |= {"Softsign": softsign, "Log": log, "Hardmax": hardmax}
for op, fault in FAULTS.items():
    converter = getattr(onnx_frontend, op)
    for name in [name for name in vars(converter) if name.startswith("_impl_v")]:
        setattr(converter, name, classmethod(fault))


@register_op_attr("relax.cos", "FLegalize", level=20)
def cos(builder, call):
    return builder.call_te(topi.sin, call.args[0])


def _off_by_seven(convert):
    return classmethod(
        lambda _cls, builder, *rest: relax.op.add(
            builder.normalize(convert(builder, *rest)), relax.const(7, "int64")
        )
    )


_NMS = onnx_frontend.NonMaxSuppression
_NMS._impl_v10 = _off_by_seven(_NMS._impl_v10)
