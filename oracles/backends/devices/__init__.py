"""Runs TVM's GPU kernels where TVM has no runtime or no device for them.

`host` and each device's file are copied into `repro.py`, without their imports of one another. So
they use only the standard library, NumPy, TVM and the device's own library.
"""
