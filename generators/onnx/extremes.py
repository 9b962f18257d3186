"""Data far from the usual: masks of infinities, the limits of a dtype, and numbers of many sizes.

They go to models of one node. A later node might overflow an integer, or cancel large products,
and no bound allows for those.
"""

from __future__ import annotations

import numpy as np

from generators.core import dtypes
from generators.core.choices import Chooser
from generators.core.data import tensor
from generators.core.tensors import Array, Shape, array_of
from generators.onnx.meaning import EXACT, named

# Those that move, pick or compare take any number. The least integer has no opposite.
_ON_ANY = EXACT - {"Abs", "Neg"} | named(
    "Cast CastLike Div Mod BitShift BitwiseAnd BitwiseOr BitwiseXor BitwiseNot"
)
_ON_FLOATS = _ON_ANY | named(
    "Abs Neg Add Sub Mul Sum Mean Exp Log Sqrt Reciprocal Sinh Cosh Tanh Asinh Atan Erf Sigmoid"
    " Softplus Softsign Mish Elu Selu Gelu FastGelu BiasGelu LeakyRelu PRelu ThresholdedRelu Shrink"
    " HardSigmoid HardSwish Softmax LogSoftmax ReduceLogSumExp"
)


def takes_extremes(op: str, dtype: str) -> bool:
    return op in (_ON_FLOATS if dtypes.is_float(dtype) else _ON_ANY)


def extreme_data(choose: Chooser, shape: Shape, dtype: str) -> Array:
    """Some elements are ordinary, and none is NaN, which has no place in an order."""
    rng = np.random.default_rng(choose.seed())
    usual = tensor(rng, "ordinary", shape, dtype)
    extreme = tensor(rng, choose.choice(("wide", "edge")), shape, dtype)
    if dtypes.is_float(dtype) and choose.chance(0.25):
        extreme = np.full(shape, -np.inf)
    return array_of(np.where((rng.random(shape) < 0.4) | np.isnan(extreme), usual, extreme), dtype)
