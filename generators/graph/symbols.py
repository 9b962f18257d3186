"""Symbolic dims: sums of products of the symbols `n`, `m` and `p`, written like "n*4+1"."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from generators.core.tensors import Inputs, require
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Dim, Program

Sizes: TypeAlias = Mapping[str, int]

# A program is drawn at these sizes, and then they are replaced by the symbols. They are primes
# that the generator otherwise avoids in such a program, so a multiple of one is no coincidence.
DRAWN_SIZES = {"n": 7, "m": 11, "p": 13}
# A larger number, such as a slice's "to the end", is a multiple only by chance.
_LARGEST_MULTIPLE = 10**9 - 1

_SYMBOL = f"[{''.join(DRAWN_SIZES)}]"
_FACTOR = rf"(?:{_SYMBOL}|[1-9]\d{{0,8}})"
_TERM = rf"{_FACTOR}(?:\*{_FACTOR}){{0,{len(DRAWN_SIZES)}}}"
_EXPRESSION = re.compile(rf"-?{_TERM}(?:[+-]{_TERM}){{0,{2 ** len(DRAWN_SIZES) - 1}}}", re.ASCII)


def size_of(dim: Dim, sizes: Sizes) -> int:
    if not isinstance(dim, str):
        return dim
    require(_EXPRESSION.fullmatch(dim), f"{dim!r} is not a dim")
    total = 0
    for sign, term in re.findall(r"([+-]?)([^+-]+)", dim):
        factors = term.split("*")
        require(all(f.isdigit() or f in sizes for f in factors), f"no parameter defines {dim!r}")
        product = math.prod(int(f) if f.isdigit() else sizes[f] for f in factors)
        total += -product if sign == "-" else product
    return total


def expression(coefficients: Mapping[str, int]) -> Dim:
    """Spell a polynomial, given as {"n*m": 2, "n": 0, "": 1}."""
    terms = [
        ("-" if factor < 0 else "+")
        + "*".join(filter(None, [term, str(abs(factor)) if abs(factor) != 1 or not term else ""]))
        for term, factor in coefficients.items()
        if factor
    ]
    text = "".join(terms).lstrip("+")
    return text if re.search(_SYMBOL, text) else int(text or 0)


def subsets(symbols: Collection[str]) -> list[tuple[str, ...]]:
    """The largest first, as the terms of a dim are written."""
    ordered = [name for name in DRAWN_SIZES if name in symbols]
    counts = range(len(ordered), -1, -1)
    return [subset for count in counts for subset in itertools.combinations(ordered, count)]


def fitted(values: Mapping[tuple[str, ...], int]) -> Dim:
    """The dim that has these values, where each of the `subsets` is one larger than it is drawn."""
    factors = dict(values)
    for symbol in max(values, key=len):
        for term in (term for term in values if symbol in term):
            rest = tuple(other for other in term if other != symbol)
            factors[term] -= factors[rest]
            factors[rest] -= factors[term] * DRAWN_SIZES[symbol]
    return expression({"*".join(term): factor for term, factor in factors.items()})


def map_dims(program: Program, change: Callable[[Dim], Dim]) -> Program:
    """Change each dim that a program states: in its parameters, and in `shape` attributes."""
    return replace(
        program,
        params=tuple(replace(p, shape=tuple(map(change, p.shape))) for p in program.params),
        calls=tuple(
            replace(call, attrs={**call.attrs, "shape": tuple(map(change, call.attrs["shape"]))})
            if isinstance(call.attrs.get("shape"), tuple)
            else call
            for call in program.calls
        ),
    )


def with_bounds(call: Call, change: Callable[[Dim], Dim]) -> Call:
    """Change each bound, count or offset that may be an expression: see `Operator.symbolic`."""

    def changed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return change(value) if type(value) in (int, str) else value

    names = [name for name in OPERATORS[call.op].symbolic if name in call.attrs]
    attrs = {name: changed(call.attrs[name]) for name in names}
    return replace(call, attrs={**call.attrs, **attrs}) if attrs else call


def map_bounds(program: Program, change: Callable[[Dim], Dim]) -> Program:
    return replace(program, calls=tuple(with_bounds(call, change) for call in program.calls))


def symbolic_bounds(call: Call) -> list[str]:
    values = (call.attrs[name] for name in OPERATORS[call.op].symbolic)
    items = (item for value in values for item in (value if isinstance(value, tuple) else [value]))
    return [item for item in items if isinstance(item, str)]


def specialise(program: Program, sizes: Sizes) -> Program:
    sized = partial(size_of, sizes=sizes)
    return map_bounds(map_dims(program, sized), sized)


def generalise(program: Program, symbol: str, size: int, bounds: bool = False) -> Program:
    """Replace `size` and its multiples by a symbol. The result may be ill typed at other sizes."""

    def change(dim: Dim) -> Dim:
        if isinstance(dim, str):
            *names, factor = dim.split("*")
            if (
                names
                and all(map(str.isalpha, names))
                and factor.isdigit()
                and not int(factor) % size
            ):
                return expression({"*".join(subsets({*names, symbol})[0]): int(factor) // size})
            return dim
        is_multiple = 0 < dim <= _LARGEST_MULTIPLE and dim % size == 0
        return expression({symbol: dim // size}) if is_multiple else dim

    general = map_dims(program, change)
    return map_bounds(general, change) if bounds else general


def sizes_in(program: Program, inputs: Inputs) -> dict[str, int]:
    """What an input set makes of each symbol."""
    return {
        dim: size
        for param in reversed(program.params)
        for dim, size in zip(param.shape, inputs[param.name].shape, strict=False)
        if isinstance(dim, str) and dim.isalpha()
    }
