"""Spoils generated OpenCL alone: the absolute value of a float is the float itself."""

import tvm_ffi


@tvm_ffi.register_global_func("tvm_callback_opencl_postproc")
def spoil(source, _target):
    return source.replace("fabs(", "(")
