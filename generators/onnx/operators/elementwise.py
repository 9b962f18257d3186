"""Operators that work on each element alone."""

from __future__ import annotations

import numpy as np

from generators.core import dtypes
from generators.core.tensors import Domain, TensorType
from generators.model.builder import Value
from generators.onnx.operator import Draft, rule
from generators.onnx.schemas import CODES

# Outside these the result is NaN or infinite, which is defined but tells little.
_USUAL = {
    **dict.fromkeys(("Log", "Sqrt", "Reciprocal"), Domain(0.125, 8)),
    **dict.fromkeys(("Acos", "Asin"), Domain(-1, 1)),
    "Atanh": Domain(-0.9, 0.9),
    "Acosh": Domain(1, 8),
    "Tan": Domain(-1.4, 1.4),
}
_DIVISOR = Domain(-9, 9, nonzero=True)


@rule("Not BitwiseNot Exp Asinh Atan Cos Cosh Sin Sinh Tanh Neg Abs Floor Ceil Round", 0.4)
@rule("IsNaN Relu Mish HardSwish Sign Softplus Softsign Sigmoid Erf Identity", 0.4)
@rule("Log Sqrt Reciprocal Acos Asin Atanh Acosh Tan", 0.4)
@rule("IsInf Selu LeakyRelu ThresholdedRelu Elu Gelu HardSigmoid", 0.8)
def _unary(n: Draft) -> None:
    x = n.pick(domain=_USUAL.get(n.op) if n.g.chance(0.7) else None)
    if n.op in ("IsInf", "IsNaN"):
        if n.g.chance(0.6):
            pool = np.array([np.inf, -np.inf, np.nan, 0, 1.5])
            x = n.g.fixed(n.g.rng().choice(pool, x.shape), x.dtype)
        n.emit(x, types=[TensorType(x.shape, "bool")])
    else:
        n.emit(x, shape=x.shape)


@rule("Shrink", 0.7)
def _shrink(n: Draft) -> None:
    x = n.pick()
    exact = dtypes.is_float(x.dtype)
    limit = n.attr("lambd", 0.0, 1.0, 1.5, 2.0)
    # An integer result must be whole, and in range.
    n.attr("bias", *((0.5, 1.0, -1.5) if exact else (float(int(limit)),)))
    n.emit(x)


def _second(n: Draft, x: Value, dtype: str = "", domain: Domain | None = None) -> Value:
    """An operand that broadcasts with `x`, as far as the opset allows."""
    dtype = dtype or x.dtype
    if not n.has("broadcast"):
        return n.g.broadcastable(x.shape, dtype, domain)
    start = n.g.integer(0, x.rank) if n.attr("broadcast", 1) else 0
    return n.g.operand(x.shape[start:], dtype, domain)


def _emit_broadcast(n: Draft, *operands: Value, dtype: str = "") -> None:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    n.emit(*operands, types=[TensorType(shape, dtype or operands[0].dtype)])


@rule("Add Sub Mul", 1.2)
@rule(
    "And Or Xor BitwiseAnd BitwiseOr BitwiseXor Less LessOrEqual Greater GreaterOrEqual Equal", 0.5
)
def _binary(n: Draft) -> None:
    x = n.pick()
    dtype = "bool" if n.signature.outputs[0].dtypes == dtypes.BOOL else ""
    if dtype and x.known is not None and n.g.chance(0.6):
        # Comparisons differ only at ties, which chance seldom gives.
        tied = n.g.rng().random(x.shape) < 0.7
        y = n.g.fixed(np.where(tied, x.known, n.g.data(x.shape, x.dtype)), x.dtype)
    else:
        y = _second(n, x)
    swapped = not n.has("broadcast") and n.g.chance(0.4)
    _emit_broadcast(n, *((y, x) if swapped else (x, y)), dtype=dtype)


@rule("Div Mod", 1.2)
def _divide(n: Draft) -> None:
    x = n.pick()
    if dtypes.is_float(x.dtype):
        if n.op == "Mod":
            n.state("fmod", n.g.integer(0, 1) if n.since >= 28 else 1)
        _emit_broadcast(n, x, _second(n, x, domain=_DIVISOR if n.g.chance(0.7) else None))
        return
    n.attr("fmod", 1)
    divisor = Domain(1, 9)
    if x.dtype in dtypes.SIGNED and n.g.chance(0.6):
        # The least integer over -1 overflows.
        if n.g.chance(0.6):
            x, divisor = n.g.guarded(x, Domain(-100, 100)), _DIVISOR
        else:
            divisor = Domain(-9, -2)
    _emit_broadcast(n, x, _second(n, x, domain=divisor))


@rule("Pow", 1.2, since=7)
def _power(n: Draft) -> None:
    g, x = n.g, n.pick()
    dtype = g.dtype(n.admitted(1)) if n.since >= 12 and g.chance(0.4) else x.dtype
    if not dtypes.is_float(x.dtype):
        # The result must be whole, and in range.
        x = g.guarded(x, Domain(-5, 5))
        shape = x.shape[g.integer(0, x.rank) :]
        y = g.exact(g.data(shape, "int8", Domain(0, 4)), dtype)
    elif g.chance(0.3):
        usual = (2, 3, 1, 0, -1, -2, 0.5, -0.5) if dtypes.is_float(dtype) else (2, 3, 1, 0)
        y = g.exact(g.choice(usual), dtype)
    else:
        if dtypes.is_float(dtype) and g.chance(0.7):
            x = g.guarded(x, Domain(0.25, 4))
        y = _second(n, x, dtype, Domain(-3, 3))
    _emit_broadcast(n, x, y)


@rule("BitShift", 0.7)
def _shift(n: Draft) -> None:
    x = n.pick()
    n.attr("direction", "LEFT", "RIGHT")
    bits = 8 * np.dtype(x.dtype).itemsize
    n.emit(x, _second(n, x, domain=Domain(0, n.g.choice((3, bits - 1)))))


@rule("Sum Min Max Mean", 0.8)
def _variadic(n: Draft) -> None:
    operands = [n.pick()]
    shape, dtype = operands[0].shape, operands[0].dtype
    for _ in range(n.g.choice((1, 1, 2, 2, 3, 0))):
        operands.append((n.g.broadcastable if n.since >= 8 else n.g.operand)(shape, dtype))
        shape = np.broadcast_shapes(shape, operands[-1].shape)
    _emit_broadcast(n, *n.g.sample(operands, len(operands)))


@rule("PRelu", since=7)
def _prelu(n: Draft) -> None:
    x = n.pick()
    n.emit(x, n.g.broadcastable(x.shape, x.dtype, grow=False))


@rule("Where")
def _where(n: Draft) -> None:
    x = n.g.pick(n.admitted(1))
    y = n.g.broadcastable(x.shape, x.dtype)
    n.emit(n.g.broadcastable(np.broadcast_shapes(x.shape, y.shape), "bool"), *n.g.sample((x, y), 2))


@rule("Clip", 1.5, since=6)
def _clip(n: Draft) -> None:
    g, x = n.g, n.pick()
    ends = sorted(g.data((2,), x.dtype, Domain(-3, 3)).tolist())
    # Since opset 13, the specification says that `max` wins.
    crossed = n.since >= 13 and g.chance(0.1)
    for name, end in zip(("min", "max"), ends[::-1] if crossed else ends, strict=True):
        if g.chance(0.7):
            n.fix(name, end, x.dtype)
    n.emit(x, shape=x.shape)


@rule("Cast CastLike", 1.2, since=6)
def _cast(n: Draft) -> None:
    g, x = n.g, n.pick()
    dtype = g.dtype(n.signature.outputs[0].dtypes)
    if dtypes.is_float(x.dtype) and dtype in dtypes.INTEGERS:
        # A float that is out of the integer's range has no defined result.
        most = min(float(np.iinfo(dtype).max), float(np.finfo(x.dtype).max), 2.0**62)
        reach = 0.99 * most if g.is_extreme(x.dtype) else 100
        x = g.guarded(x, Domain(0 if dtype in dtypes.UNSIGNED else -reach, reach))
    n.state("to", CODES[dtype])
    n.emit(x, *([g.pick([dtype])] if n.op == "CastLike" else []))


@rule("FastGelu BiasGelu", 0.5)
def _biased_gelu(n: Draft) -> None:
    x = n.pick(1, least=1)
    biased = n.op == "BiasGelu" or n.g.chance(0.6)
    n.emit(x, n.g.operand(x.shape[-1:], x.dtype) if biased else None, shape=x.shape)
