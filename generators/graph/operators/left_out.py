"""Operators with a lowering that belong to no family of the grammar, each with the reason."""

from generators.graph.operator import leave_out

_REASONS = {
    "needs several workers in a distributed session": (
        "ccl.allgather",
        "ccl.allreduce",
        "ccl.broadcast_from_worker0",
        "ccl.scatter_from_worker0",
        "dist.redistribute_replica_to_shard",
    ),
    "is emitted by the Gradient pass, and has no documented meaning of its own": (
        "grad.avg_pool2d_backward",
        "grad.max_pool2d_backward",
        "grad.nll_loss_backward",
        "grad.take_backward",
    ),
    "is a marker for the Gradient pass, and computes nothing": (
        "grad.end_checkpoint",
        "grad.no_grad",
        "grad.start_checkpoint",
    ),
    "gives a scalar that describes a tensor's storage, and the grammar has only tensors": (
        "inspect.tensor_byte_offset",
        "inspect.tensor_dtype_bits",
        "inspect.tensor_dtype_code",
        "inspect.tensor_dtype_lanes",
        "inspect.tensor_elem_offset",
        "inspect.tensor_ndim",
        "inspect.tensor_shape_i",
        "inspect.tensor_stride_i",
    ),
    "gives a result whose shape depends on the data": ("vision.all_class_non_max_suppression",),
}

for _reason, _names in _REASONS.items():
    for _name in _names:
        leave_out(_name, _reason)
