"""Faults of a device's code that a software device could survive by luck, one for each operator."""

import re

import tvm
import tvm_ffi
from tvm import te


def longer_by(count):
    return lambda source: re.sub(
        r"\) < (\d+)\) \{", lambda m: f") < {int(m[1]) + count}) {{", source
    )


def spoil_staging(source):
    """Dynamic shared memory is used from further on, and static loses its barriers."""
    if re.search(r"\*\(float2\*\).*dyn", source):
        return re.sub(r"(?m)^( *\*\(float2\*\).*? \+ )", r"\g<1>1 + ", source)
    if dynamic := re.search(r"extern __shared__ .* (\w+)\[\];", source):
        return re.sub(rf"\b{dynamic[1]}\b(?!\[\];)", f"({dynamic[1]} + 16)", source)
    return re.sub(r"__syncthreads\(\);|barrier\(CLK_LOCAL_MEM_FENCE\);", "", source)


FAULTS = {
    "matmul": spoil_staging,
    "log_softmax": lambda source: re.sub(r"(__shared__ .*)\[\d+\];", r"\1[1];", source),
    "softmax": lambda source: "".join(source.rsplit("__syncthreads();", 1)),
    "relu": longer_by(200),
    "negative": longer_by(1),
    "exp": lambda source: re.sub(r"__launch_bounds__\(\d+\)", "__launch_bounds__(1)", source),
    "sum": lambda source: re.sub(
        r"(?m)^ *\w+\[0\] = (0\.0+e\+00f|0x0p\+0f.*);$", "", source, count=1
    ),
    "floor": lambda source: re.sub(r"(__kernel void \w+\([^)]*)\)", r"\1, int extra)", source),
}


def spoil(source, _target):
    name = re.search(r"[a-z]\w*_kernel\b", source)[0]
    return next((fault(source) for word, fault in FAULTS.items() if word in name), source)


for kind in ("cuda", "opencl"):
    tvm_ffi.register_global_func(f"tvm_callback_{kind}_postproc", spoil, override=True)


def lowered(compute):
    return lambda builder, call: builder.call_te(compute, call.args[0])


def misspelt(x):
    return te.compute(x.shape, lambda i: tvm.tirx.call_pure_extern("float32", "fabs_f32", x[i]))


tvm.ir.register_op_attr("relax.abs", "FLegalize", lowered(misspelt), level=20)
