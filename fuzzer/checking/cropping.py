"""A real layer is too large to reduce or store. Most faults also show on a corner of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from generators.core.tensors import Array, Inputs, array_of, type_of
from generators.model.dialect import Dialect
from generators.model.program import Model

_SMALL = 1 << 12
# Each is (divisor, cap). Dividing keeps products and quotients of sizes true, as a reshape needs.
_SCALES = ((1, 8), (32, 16), (8, 16), (1, 24), (1, 130))
_LONGEST_PERIOD = 20


def is_small(model: Model) -> bool:
    return all(type_.size <= _SMALL for type_ in model.types.values())


def _mapped(value: Any, change: Callable[[int], int]) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_mapped(item, change) for item in value)
    return change(value) if type(value) is int else value


def _cropped(
    dialect: Dialect, model: Model, inputs: Inputs, divisor: int, cap: int, period: int = 1
) -> tuple[Model, Inputs]:
    def divides(size: int) -> bool:
        return 1 < divisor <= size and not size % divisor

    dims = {dim for type_ in model.types.values() for dim in type_.shape}
    capped = {dim: min(dim, cap + (dim - cap) % period) for dim in dims}
    sizes = {dim: dim // divisor if divides(dim) else capped[dim] for dim in dims}
    least = min((new for old, new in sizes.items() if new < old), default=cap)
    settings = dialect.settings(model)

    def number(old: int) -> int:
        return sizes.get(old, old // divisor if divides(old) else old)

    def corner(name: str, array: Array) -> Array:
        if name in settings and array.dtype.kind == "i":
            return array_of(_mapped(array.tolist(), number), array.dtype.name)
        if name not in settings:
            array = array[tuple(slice(sizes[dim]) for dim in array.shape)]
        # These may be indices.
        wide = array.dtype.name in ("int32", "int64")
        return array_of(np.fmod(array, least) if wide else array, array.dtype.name)

    fed = {name: corner(name, array) for name, array in inputs.items()}
    leaves = [
        x if x.value is None else replace(x, value=corner(x.name, x.value)) for x in model.leaves
    ]
    values = fed | {leaf.name: leaf.value for leaf in leaves if leaf.value is not None}
    nodes = (
        replace(node, attrs={key: _mapped(value, number) for key, value in node.attrs.items()})
        for node in model.nodes
    )
    types = {**model.types, **{name: type_of(array) for name, array in values.items()}}
    return replace(model, leaves=tuple(leaves), nodes=tuple(nodes), types=types), fed


def crops(dialect: Dialect, model: Model, inputs: Inputs) -> Iterator[tuple[Model, Inputs]]:
    """The model itself comes last. The types of their results are stale, and any may be invalid."""
    for divisor, cap in _SCALES:
        yield _cropped(dialect, model, inputs, divisor, cap)
    yield model, inputs


def _period(dialect: Dialect, model: Model) -> int:
    """Sizes that differ by this are alike in what they leave after each stride and scale."""
    settings = dialect.settings(model)
    given = [x.value for x in model.leaves if x.name in settings and x.value is not None]
    given += [np.asarray(x) for node in model.nodes for x in node.attrs.values()]
    period = 1
    for x in (x for array in given if array.dtype.kind in "if" for x in array.flat):
        fraction = Fraction(float(x) if np.isfinite(x) else 0).limit_denominator(_LONGEST_PERIOD)
        step = fraction.denominator if isinstance(x, np.floating) else max(int(x), 1)
        period = longer if (longer := math.lcm(period, step)) <= _LONGEST_PERIOD else period
    return period


def likenesses(dialect: Dialect, model: Model, inputs: Inputs) -> Iterator[tuple[Model, Inputs]]:
    """A crop whose sizes divide as the model's do, and then the model, which may be too large."""
    yield _cropped(dialect, model, inputs, *_SCALES[0], _period(dialect, model))
    yield model, inputs
