"""A few ONNX nodes, made ready to run by onnxruntime or by ONNX's reference evaluator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx.reference.ops
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from generators.core.bounds import WouldTrap
from generators.core.dtypes import STANDARD
from generators.core.tensors import Array, TensorType, array_of
from generators.model.program import Node
from generators.model.spread import Compute
from generators.onnx.proto import node_proto
from generators.onnx.schemas import CODES, MICROSOFT, history, is_contributed
from oracles.backends.witnesses.onnx_mended import mended

onnxruntime.set_default_logger_severity(4)
# So that each child does not have to.
onnx.reference.ops.load_op("", "Abs", 13)
history("Abs")

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads = OPTIONS.inter_op_num_threads = 1
OPTIONS.enable_cpu_mem_arena = OPTIONS.enable_mem_pattern = False
OPTIONS.log_severity_level = 4
_IR_VERSION = 10
# Other ways in which onnxruntime says that it lacks something. The first line's last is float16 at
# old opsets. The second line is `LRN` of an even size, or of a rank other than 4.
_LACKS = re.compile(
    "Dilation not supported|data type is not supported with|Kernel not found|InsertedPrecisionFree"
    r"|LRN.*(size_ % 2 == 1|NumDimensions\(\) == 4) was false"
)


class CannotRun(WouldTrap):
    """It says nothing of the nodes: the runtime lacks something."""


class BadAttribute(WouldTrap):
    """The runtime has a kernel for a node, which rejects it before it has seen any operand."""


def model_of(nodes: Sequence[Node], types: Mapping[str, TensorType], version: int) -> Any:
    """It gives the results of the last node, and states no type for them."""
    inputs = [helper.make_tensor_value_info(n, CODES[t.dtype], t.shape) for n, t in types.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].results if name]
    graph = helper.make_graph([node_proto(x, version) for x in nodes], "nodes", inputs, outputs)
    opsets = [("", version), *[(MICROSOFT, 1)] * is_contributed(nodes[-1].op, version)]
    imports = [helper.make_opsetid(*opset) for opset in opsets]
    return helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)


def _tensors(results: Sequence[Any]) -> list[Array]:
    if not all(isinstance(x, np.ndarray | np.generic) and x.dtype in STANDARD for x in results):
        raise CannotRun("a result is no tensor of ours")
    return list(map(np.asarray, results))


def _trap(error: Exception) -> WouldTrap:
    lacks = isinstance(error, errors.NotImplemented) or _LACKS.search(str(error))
    invalid = BadAttribute if "Exception during initialization" in str(error) else WouldTrap
    return (CannotRun if lacks else invalid)(f"onnxruntime: {str(error)[-200:]}")


def by_onnxruntime(model: Any) -> Compute:
    """Unlike the reference, it checks what it is given. So its errors mean an invalid model."""
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), OPTIONS, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        raise _trap(error) from None

    def compute(arrays: Mapping[str, Array]) -> list[Array]:
        try:
            return _tensors(session.run(None, dict(arrays)))
        except WouldTrap:
            raise
        except Exception as error:
            raise _trap(error) from None

    return compute


def by_reference(model: Any) -> Compute:
    evaluator = None
    with suppress(Exception):
        evaluator = ReferenceEvaluator(model, new_ops=mended(model.opset_import[0].version))

    def compute(arrays: Mapping[str, Array]) -> list[Array]:
        if evaluator is None:
            raise CannotRun("the reference evaluator lacks it")
        try:
            # Some of its operators write to their operands.
            copies = {name: array_of(array, array.dtype.name) for name, array in arrays.items()}
            return _tensors(list(evaluator.run(None, copies)))
        except Exception as error:
            raise CannotRun(f"the reference evaluator: {str(error)[:200]}") from None

    return compute
