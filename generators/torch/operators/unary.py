"""Elementwise functions of one tensor, and activations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from generators.core.tensors import Domain
from generators.torch.call import Call
from generators.torch.rule import ALL, BITS, FLOATS, NUMBERS, rule


def _plain(usual: Domain | None = None, **options: Sequence[Any]) -> Callable[[Call], None]:
    """Outside its `usual` domain a function gives NaN or an infinity, which tests less."""

    def draw(c: Call) -> None:
        c.main(domain=usual if c.chance(0.8) else None)
        c.may(**options)

    return draw


# Integers and booleans are promoted to float32.
rule("sin cos tan sinh cosh tanh asinh atan erf exp sigmoid", family="function")(_plain())
rule("asin acos atanh", family="function")(_plain(Domain(-0.95, 0.95)))
rule("acosh", family="function")(_plain(Domain(1, 9)))
rule("log", family="function")(_plain(Domain(0.1, 9)))
rule("expm1 exp2")(_plain())
rule("log2 log10 log1p sqrt rsqrt reciprocal")(_plain(Domain(0.1, 9)))
rule("isnan isinf isfinite logical_not sign", exact=True)(_plain())
rule("abs neg ceil floor trunc relu relu_ neg_ abs_", NUMBERS, exact=True)(_plain())
rule("square", NUMBERS)(_plain())
rule("bitwise_not", BITS)(_plain())
rule("relu6 relu6_", FLOATS, exact=True)(_plain(Domain(-9, 9)))
rule("selu silu silu_ hardsigmoid hardswish hardswish_ mish sigmoid_ tanh_ exp_", FLOATS)(_plain())
rule("celu", FLOATS)(_plain(alpha=(1.0, 0.5, 2, -1.5)))
rule("elu", FLOATS)(_plain(alpha=(1.0, 0.5, 2, -1.0), scale=(1, 1.5), input_scale=(1, 0.5)))
rule("gelu", FLOATS)(_plain(approximate=("none", "tanh")))
rule("leaky_relu leaky_relu_", FLOATS)(_plain(negative_slope=(0.01, 0.2, 0, 2, -0.5)))
rule("softplus", FLOATS)(_plain(beta=(1, 2, 0.5), threshold=(20, 1, 2.5)))
rule("softshrink hardshrink", FLOATS, steps=True)(_plain(lambd=(0.5, 0, 1, 2.25)))
rule("hardtanh hardtanh_", FLOATS)(_plain(min_val=(-1, -2.5, 0), max_val=(1, 0.5, 3)))


@rule("round", NUMBERS, steps=True)
def _round(c: Call) -> None:
    if c.main().dtype in ("float32", "float64"):
        c.may(decimals=(0, 1, 2, -1))


@rule("clamp clamp_ clamp_min clamp_max", NUMBERS, mixes=True)
def _clamp(c: Call) -> None:
    x = c.main()
    ends = [c.op[-3:]] if c.op[-3:] in ("min", "max") else c.choice([["min"], ["max"], _ENDS])
    tensors = c.chance(0.35)
    for end in ends:
        if tensors:
            c.operand(end, c.broadcast_to(x.shape), c.partner(x.dtype, NUMBERS))
        else:
            c.set(**{end: c.scalar(x.dtype)})


_ENDS = ["min", "max"]


@rule("threshold", FLOATS, steps=True)
def _threshold(c: Call) -> None:
    c.main()
    c.set(threshold=c.choice((0, 1, -0.5)), value=c.scalar("float32"))


@rule("prelu", FLOATS, "self weight")
def _prelu(c: Call) -> None:
    x = c.main(empty=False)
    c.weight("weight", (x.shape[1] if x.rank > 1 and c.chance(0.7) else 1,), x.dtype)


@rule("softmax log_softmax _softmax _log_softmax", FLOATS)
def _softmax(c: Call) -> None:
    c.set(dim=c.dim(c.main().rank))
    if c.op.startswith("_"):
        c.set(half_to_float=False)
    elif c.chance(0.3):
        c.set(dtype=c.dtype(FLOATS))


@rule("dropout", FLOATS, "input", exact=True, view=True)
@rule("dropout_", FLOATS, exact=True)
def _dropout(c: Call) -> None:
    c.main("self" if c.in_place else "input")
    c.set(p=c.choice((0.5, 0.0, 1.0)), train=False)


@rule("native_dropout", FLOATS, "input", several=True, exact=True)
def _native_dropout(c: Call) -> None:
    c.main("input")
    c.set(p=c.choice((0.5, 0.0)), train=False)
    c.results = 2


@rule("to _to_copy", ALL, view=True)
def _cast(c: Call) -> None:
    c.main(domain=Domain(0, 9) if (dtype := c.dtype(ALL, evenly=True)) == "uint8" else None)
    if c.op == "to" or c.chance(0.9):
        c.set(dtype=dtype)
    c.may(0.15, non_blocking=(True,), **({"copy": (True,)} if c.op == "to" else {}))


@rule("type_as", ALL, "self other", view=True, mixes=True)
def _type_as(c: Call) -> None:
    c.main(domain=Domain(0, 9) if (dtype := c.dtype(ALL, evenly=True)) == "uint8" else None)
    c.operand("other", c.shape(), dtype)
