"""Spoils generated CUDA alone: the absolute value of a float is its negative."""

import tvm_ffi


@tvm_ffi.register_global_func("tvm_callback_cuda_postproc")
def spoil(source, _target):
    return source.replace("fabsf(", "-(")
