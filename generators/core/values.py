"""What is unusual about the values of a tensor, and plainer values to put in their place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from generators.core.dtypes import is_float
from generators.core.tensors import Array, Inputs, Shape, array_of

# Beyond this size, or this near to zero, a float counts as extreme. So does an integer beyond
# `_EXTREME_INTEGER`, where float32 stops holding whole numbers, or at an end of its type.
_EXTREME_FLOAT = 1e4
_EXTREME_INTEGER = 2.0**24
# Beyond this size, a value that the reducer has left is one that the failure needs.
LARGE = 10
_TINY = 1e-4


def is_extreme(array: Array) -> bool:
    size = np.abs(array.astype(np.float64))
    if not is_float(array.dtype.name):
        ends = () if array.dtype == bool else (np.iinfo(array.dtype).max, np.iinfo(array.dtype).min)
        return bool((size > _EXTREME_INTEGER).any()) or any(end in array for end in ends if end)
    return bool((~(size <= _EXTREME_FLOAT) | ((size > 0) & (size < _EXTREME_FLOAT**-2))).any())


def value_traits(array: Array) -> Iterator[str]:
    if array.dtype == bool or not array.size:
        return
    numbers = array[array == array]
    flags = {
        "nan": numbers.size < array.size,
        "extreme": is_extreme(array),
        "large": (abs(numbers.astype(float)) > LARGE).any(),
        "negative": (numbers < 0).any(),
        # For these it is the end of the range.
        "zero": array.dtype.kind == "u" and not array.all(),
    }
    yield from (trait for trait, present in flags.items() if present)


def fitted(array: Array, shape: Shape, dtype: str, from_end: bool = False) -> Array:
    """As much of `array` as fits the shape and the dtype, from its first element or its last."""
    if from_end:
        return array_of(np.flip(fitted(np.flip(array), shape, dtype)), dtype)
    if array.ndim == len(shape) and all(
        new <= old for new, old in zip(shape, array.shape, strict=True)
    ):
        array = array[tuple(slice(size) for size in shape)]
    else:
        array = np.resize(array, shape) if array.size else np.ones(shape, dtype)
    with np.errstate(all="ignore"):
        if array.dtype.name != dtype and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            wide = np.nan_to_num(array.astype(np.float64))
            array = np.clip(wide, max(limits.min, -(2**53)), min(limits.max, 2**53))
        return array_of(array, dtype)


def is_cropped(inputs: Inputs, sources: Mapping[str, Array]) -> bool:
    """Then the element that fails may be among those that were cut off."""
    return any(name in sources and x.size < sources[name].size for name, x in inputs.items())


def tamed(array: Array) -> Array:
    """With small ordinary numbers in place of those that are large, tiny or no numbers."""
    with np.errstate(all="ignore"):
        size = np.abs(wide := array.astype(np.float64))
        ordinary = (size <= LARGE) & ((size == 0) | (size >= _TINY))
        spread = np.arange(array.size).reshape(array.shape) % 3 + 1
        small = np.where(ordinary, wide, np.where(wide < 0, -spread, spread))
    return array_of(small, array.dtype.name)


def unsigned(array: Array) -> Array:
    return array if array.dtype == bool else array_of(np.abs(array), array.dtype.name)


def plainer_arrays(array: Array) -> Iterator[Array]:
    """From the plainest on."""
    shape, dtype = array.shape, array.dtype.name
    yield np.ones(shape, dtype)
    yield np.zeros(shape, dtype)
    if array.size == 0:
        return
    if array.dtype.kind == "i" or is_float(dtype):
        yield np.full(shape, -1, dtype)
    with np.errstate(all="ignore"):
        counting = np.arange(array.size).reshape(shape)
        for counted in (counting % 9 + 1, counting % 9):
            yield array_of(counted, dtype)
        # So that large or negative values stay only where the failure needs them.
        yield from (unsigned(tamed(array)), tamed(array), unsigned(array))
        yield array_of((counting + 1) % 100, dtype)
        for value in list(np.unique(array))[:: math.ceil(min(array.size, 1000) / 4)][:5]:
            yield np.full(shape, value, dtype)
        if is_float(dtype):
            yield from (array_of(np.round(array, digits), dtype) for digits in (0, 1, 2))


# For each trait of values, what takes it away.
PLAINER: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(("nan", "extreme", "large"), tamed),
    "negative": unsigned,
    "zero": lambda array: array + (array == 0).astype(array.dtype),
}
