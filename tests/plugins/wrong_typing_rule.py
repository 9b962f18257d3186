"""`abs` has the typing rule of `exp`, which rejects integers."""

import tvm

rule = tvm.ir.Op.get("relax.exp").get_attr("FInferType")
tvm.ir.register_op_attr("relax.abs", "FInferType", rule, level=20)
