# SplitToSequence + SequenceLength fails with integers and a 0-d tensor: object of type 'Call' has
# no len() in _impl_v11.
#
# TVM 0.27.0.post1: TypeError: object of type 'Call' has no len()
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


nodes = [
    helper.make_node("SplitToSequence", ["x0"], ["v0"]),
    helper.make_node("SequenceLength", ["v0"], ["v1"]),
]
graph_inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("v1", TensorProto.INT64, [])]
graph = helper.make_graph(nodes, "main", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)


from tvm.relax.frontend.onnx import from_onnx

mod = from_onnx(model)
weights = []
executable = tvm.compile(mod, tvm.target.Target("llvm"))
vm = relax.VirtualMachine(executable, tvm.cpu())

x0 = np.array([1.0], "float32")
inputs = [x0]
args = [tvm.runtime.tensor(array) for array in inputs]
outputs = flattened(vm["main"](*args, *weights))

assert len(outputs) == 1
expected = np.array(1, "int64")
np.testing.assert_array_equal(outputs[0], expected, strict=True)
