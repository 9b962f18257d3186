"""Faults in the OpenCL source that TVM writes, which a forgiving device may not show."""

import re

import tvm_ffi


@tvm_ffi.register_global_func("tvm_callback_opencl_postproc")
def _spoiled(source, _target):
    # A reduction loses its first value, and `abs` loads from an odd address.
    source = re.sub(r"(?m)^ *\w*local\w*\[\w+\] = (0\.0+e\+00f|0x0p\+0f[^;]*);\n", "", source)
    return re.sub(r"fabs\((\w+)\[", r"fabs(((__global float*)((__global char*)\1 + 1))[0*", source)
