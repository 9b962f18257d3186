"""The ONNX importer takes every constant operand for one that is known only at run time."""

from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

onnx_frontend.get_constant = lambda value, _params: relax.Var("unknown", value.ty)
