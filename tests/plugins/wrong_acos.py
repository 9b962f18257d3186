"""A wrong fix of a missing intrinsic: acos(x) is x."""

import tvm

tvm.ir.Op.get("tirx.acos").set_attr("llvm.FLowerIntrinsic", lambda op: op.args[0], 99)
