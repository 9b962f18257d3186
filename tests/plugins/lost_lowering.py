"""`abs` has no lowering."""

import tvm

tvm.ir.Op.get("relax.abs").reset_attr("FLegalize")
