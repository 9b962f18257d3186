"""Elementwise functions of several operands, with broadcasting, promotion and Python scalars."""

from __future__ import annotations

from functools import partial

from generators.core.tensors import Domain, TensorType
from generators.torch.call import Call
from generators.torch.rule import ALL, BITS, FLOATS, INTEGERS, NUMBERS, rule

_rule = partial(rule, mixes=True)
_PAIR = "self other"
_DIVISOR = Domain(-5, 5, nonzero=True)


def _other(
    c: Call,
    x: TensorType,
    dtypes: tuple[str, ...] = (),
    scalars: float = 0.35,
    domain: Domain | None = None,
    slot: str = "other",
) -> bool:
    """The second operand. Says whether the result is a float."""
    dtypes = dtypes or c.rule.dtypes
    if c.chance(scalars):
        value = c.scalar(x.dtype, dtypes, domain)
        c.set(**{slot: value})
        return x.dtype in FLOATS or isinstance(value, float)
    dtype = c.partner(x.dtype, dtypes)
    c.operand(slot, c.broadcast_with(x.shape), dtype, domain)
    return x.dtype in FLOATS or dtype in FLOATS


def _scalar_overload(c: Call) -> None:
    """PyTorch wraps the number in a tensor, unless this overload is asked for by name."""
    if "other" in c.attrs and c.chance(0.25):
        c.set(overload="Scalar")


@_rule("add add_", ALL, _PAIR, family="sum of two")
@_rule("sub sub_", NUMBERS, _PAIR, family="sum of two")
@_rule("rsub", NUMBERS, _PAIR)
def _add(c: Call) -> None:
    x = c.main()
    floats = _other(c, x)
    if x.dtype != "bool" and c.chance(0.3):
        c.set(alpha=c.choice((2, 1, 3, 0, *((0.5, -1.5) if floats else ()))))
    _scalar_overload(c)


@_rule("mul mul_", ALL, _PAIR)
def _multiply(c: Call) -> None:
    _other(c, c.main())
    _scalar_overload(c)


@_rule("div true_divide", NUMBERS, _PAIR, family="aten.div", steps=True)
@_rule("div_", FLOATS, _PAIR, steps=True)
def _divide(c: Call) -> None:
    _other(c, c.main(), domain=_DIVISOR)
    if c.op != "true_divide" and c.chance(0.5):
        c.set(rounding_mode=c.choice(("floor", "trunc", "floor", "trunc", None)))
    else:
        _scalar_overload(c)


@_rule("floor_divide remainder fmod", NUMBERS, _PAIR, steps=True)
def _remainder(c: Call) -> None:
    _other(c, c.main(), domain=_DIVISOR)


@_rule("eq ne lt le gt ge", ALL, _PAIR, exact=True, family="comparison")
@_rule("bitwise_and bitwise_or bitwise_xor bitwise_or_", BITS, _PAIR, family="bitwise")
@_rule("__and__ __or__ __xor__", BITS, _PAIR, family="bitwise")
def _with_tensor_or_scalar(c: Call) -> None:
    _other(c, c.main())


@_rule("maximum minimum logical_and logical_or logical_xor", ALL, _PAIR, exact=True)
@_rule("atan2", NUMBERS, _PAIR)
@_rule("logaddexp", FLOATS, _PAIR)
def _with_tensor(c: Call) -> None:
    _other(c, c.main(), scalars=0)


@_rule("pow", NUMBERS, "self exponent")
def _power(c: Call) -> None:
    if c.chance(0.2):
        c.main("exponent", domain=Domain(0, 4))
        c.set(self=c.choice((2, 3, 0.5, 1, 2.0)))
        return
    x = c.main(domain=Domain(0.1, 3) if c.chance(0.5) else None)
    if c.chance(0.6):
        negative = (-1, -2) if x.dtype in FLOATS else ()
        c.set(exponent=c.choice((2, 3, 0, 1, 0.5, 2.0, -0.5, 1.5, *negative)))
    else:
        _other(c, x, scalars=0, domain=Domain(0, 3), slot="exponent")


@_rule("where", ALL, "condition self other", exact=True)
def _where(c: Call) -> None:
    x = c.main("condition", dtypes=("bool",))
    shape, dtype = c.broadcast_with(x.shape), c.dtype(ALL)
    for slot in ("self", "other"):
        if c.chance(0.25):
            c.set(**{slot: c.scalar("uint8" if dtype in ("uint8", "bool") else dtype)})
        else:
            c.operand(slot, c.broadcast_to(shape), dtype if slot == "self" else _signed(c, dtype))


def _signed(c: Call, dtype: str) -> str:
    """A partner that can hold any scalar that was drawn for `dtype`."""
    other = c.partner(dtype, ALL)
    return dtype if other == "uint8" else other


@_rule("masked_fill masked_fill_", ALL, "self mask value", exact=True)
def _masked_fill(c: Call) -> None:
    x = c.main()
    c.operand("mask", c.broadcast_to(x.shape), "bool")
    c.set(value=c.filling(x.dtype))


@_rule("isin", NUMBERS, "elements test_elements", exact=True)
def _isin(c: Call) -> None:
    x = c.main("elements")
    c.operand("test_elements", c.shape((0, 2)), c.partner(x.dtype, NUMBERS))
    c.may(invert=(True, False))


@_rule("lerp", FLOATS, "self end weight")
def _lerp(c: Call) -> None:
    x = c.main()
    c.operand("end", c.broadcast_to(x.shape), x.dtype)
    if c.chance(0.5):
        c.set(weight=c.choice((0.25, 0.75, 1, -0.5)))
    else:
        c.operand("weight", c.broadcast_to(x.shape), x.dtype)


@_rule("addcmul", FLOATS + INTEGERS[:2], "self tensor1 tensor2")
@_rule("addcdiv", FLOATS, "self tensor1 tensor2")
def _add_product(c: Call) -> None:
    x = c.main()
    c.operand("tensor1", c.broadcast_to(x.shape), x.dtype)
    c.operand("tensor2", c.broadcast_to(x.shape), x.dtype, _DIVISOR)
    c.may(value=(2, -1, 0.5) if x.dtype in FLOATS else (2, -1))


@_rule("copy copy_", ALL, "self src")
def _copy(c: Call) -> None:
    x = c.main()
    dtype = c.dtype(ALL) if c.chance(0.3) else x.dtype
    c.operand("src", c.broadcast_to(x.shape), dtype, Domain(0, 9) if x.dtype == "uint8" else None)
    c.may(0.1, non_blocking=(True,))
