"""An integer expression with its like terms collected and its constants folded."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import floordiv, mod
from typing import Any

from generators.kernel import ir
from generators.kernel.ir import Expr, Kernel, const
from generators.kernel.scalars import wrapped

_DIVISIONS = {"floordiv": floordiv, "floormod": mod}


def _factors(x: Expr) -> dict[Expr | None, int]:
    """Of each term. The constant term is None."""
    if x.op == "const":
        return {None: x.value}
    if x.op not in ("add", "sub", "mul", *_DIVISIONS):
        return {x: 1}
    left, right = map(_factors, x.args)
    if x.op in ("add", "sub"):
        sign = 1 if x.op == "add" else -1
        return {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
    if x.op == "mul":
        for number, other in ((left, right), (right, left)):
            if set(number) == {None}:
                return {term: factor * number[None] for term, factor in other.items()}
    elif set(left) == set(right) == {None} and right[None]:
        return {None: _DIVISIONS[x.op](left[None], right[None])}
    return {x: 1}


def collected(node: Any) -> Iterator[Expr]:
    if not (isinstance(node, Expr) and "int" in node.dtype and node.lanes == 1):
        return
    parts = []
    for term, factor in sorted(_factors(node).items(), key=lambda pair: pair[0] is None):
        number = const(factor, node.dtype)
        if factor:
            parts.append(
                number if term is None else term if factor == 1 else ir.call("mul", term, number)
            )
    yield reduce(lambda x, y: ir.call("add", x, y), parts) if parts else const(0, node.dtype)


def folded(kernel: Kernel) -> Kernel:
    """Everywhere at once, since a loop, an axis and a buffer must state one length alike."""

    def fold(node: Any) -> Any:
        if isinstance(node, Expr) and all(arg.op == "const" for arg in node.args):
            for x in collected(node):
                if x.op == "const" and wrapped(x.value, x.dtype) == x.value:
                    return x
        return node

    return ir.rewritten(kernel, fold)
