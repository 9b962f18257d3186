# RoiAlign gives 0.0 instead of 1.0 with spatial_scale=0.5 and an old opset.
#
# TVM 0.27.0.post1: the output is 0.0 where 1.0 is expected; largest error 1 absolute, 1 relative
#
# This script fails while the bug is there.

import numpy as np
import tvm
from tvm import relax
from onnx import TensorProto, helper, numpy_helper

def flattened(value):
    """The arrays in a result. A shape counts as a tensor of int64."""
    if hasattr(value, "numpy"):
        return [value.numpy()]
    if isinstance(value, (int, float)):
        return [np.array(value)]
    if "Shape" in type(value).__name__:
        return [np.array(list(value), "int64")]
    return [] if value is None else [array for field in value for array in flattened(field)]


nodes = [helper.make_node("RoiAlign", ["x0", "x1", "x2"], ["v0"], spatial_scale=0.5)]
graph_inputs = [
    helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 1, 1, 1]),
    helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 4]),
    helper.make_tensor_value_info("x2", TensorProto.INT64, [1]),
]
graph_outputs = [helper.make_tensor_value_info("v0", TensorProto.FLOAT, [1, 1, 1, 1])]
graph = helper.make_graph(nodes, "main", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


from tvm.relax.frontend.onnx import from_onnx

mod = from_onnx(model)
weights = []
executable = tvm.compile(mod, tvm.target.Target("llvm"))
vm = relax.VirtualMachine(executable, tvm.cpu())

x0 = np.array([[[[1.0]]]], "float32")
x1 = np.array([[1.0, 2.0, 3.0, 4.0]], "float32")
x2 = np.array([0], "int64")
inputs = [x0, x1, x2]
args = [tvm.runtime.tensor(array) for array in inputs]
outputs = flattened(vm["main"](*args, *weights))

assert len(outputs) == 1
expected = np.array([[[[1.0]]]], "float32")
assert (outputs[0].shape, outputs[0].dtype) == (expected.shape, expected.dtype)

def within(actual, low, high):
    """Between the two ends, or NaN where they are."""
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(low))

# However it is rounded, a right result lies from low to high.
low = np.array([[[[0.49999547]]]], "float32")
high = np.array([[[[1.5000045]]]], "float32")
right = within(outputs[0], low, high)
assert right.all(), f"wrong elements: {outputs[0][~right]}"
