"""Tensor data, made from a seed and a style: Hypothesis has no room for every element."""

from __future__ import annotations

import math

import numpy as np

from generators.core.dtypes import FLOAT8, TABLE, UNSIGNED, finfo, is_float
from generators.core.tensors import Array, Domain, Shape, array_of

STYLES = ("whole", "ordinary", "wide", "ties", "equal", "offset", "edge")
# The powers of ten between which wide values lie. None of them counts as extreme.
_WIDE = (-3.0, 3.5)


def _edge_values(dtype: str) -> list[float] | list[int]:
    if is_float(dtype):
        limits = finfo(dtype)
        most, least = float(limits.max), float(limits.tiny)
        infinities = [math.inf, -math.inf] * TABLE[dtype].has_infinity
        return [*infinities, math.nan, most, -most, least, 0.0, -0.0, 1.0, 100.0, -100.0]
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return [low, high, high - 1, low + 1, high // 2 + 1, 0, 1]


def _wide(rng: np.random.Generator, shape: Shape, dtype: str) -> Array:
    """Of many sizes and both signs, so that they pass the limits of clips and of narrower types."""
    limits = finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
    least = _WIDE[0] if is_float(dtype) else 0.0
    # Each tensor has a largest size of its own, or most sums and products would overflow.
    most = rng.uniform(1.0, min(_WIDE[1], math.log10(float(limits.max))))
    signs = 1 if dtype in UNSIGNED else rng.choice((-1, 1), shape)
    sizes = 10 ** np.where(
        rng.random(shape) < 0.5, rng.uniform(least, most, shape), most - rng.random(shape)
    )
    return array_of(signs * sizes, dtype)


def tensor(
    rng: np.random.Generator, style: str, shape: Shape, dtype: str, domain: Domain | None = None
) -> Array:
    if dtype == "bool":
        return array_of(
            np.broadcast_to(rng.random(() if style == "equal" else shape) < 0.5, shape), dtype
        )
    if style == "edge" and domain is None:
        # Few distinct values, so that a whole row can be infinite.
        pool = rng.choice(array_of(_edge_values(dtype), dtype), size=int(rng.integers(1, 5)))
        return array_of(rng.choice(pool, size=shape), dtype)
    if style == "wide":
        return tensor(rng, "ordinary", shape, dtype, domain) if domain else _wide(rng, shape, dtype)
    if style == "offset":
        if domain or not is_float(dtype):
            return tensor(rng, "ordinary", shape, dtype, domain)
        # Far from zero and alike in half of their digits, so that a careless formula cancels.
        centre = rng.choice((-1, 1)) * (30 if dtype in ("float16", *FLOAT8) else 1000)
        spread = math.sqrt(finfo(dtype).eps)
        return array_of(centre * (1 + rng.uniform(-spread, spread, shape)), dtype)
    reach = 4 if style != "ordinary" or dtype.endswith("int8") or is_float(dtype) else 30
    domain = domain or Domain(-reach, reach)
    low, high = max(domain.low, 0) if dtype in UNSIGNED else domain.low, domain.high
    if not is_float(dtype):
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    elif dtype in FLOAT8:
        most = float(finfo(dtype).max)
        low, high = max(low, -most), min(high, most)
    count = {"equal": 1, "ties": 2}.get(style, math.prod(shape))
    values: Array
    if is_float(dtype) and (style == "ordinary" or math.ceil(low) >= math.floor(high)):
        values = rng.uniform(low, high, count)
        if rng.random() < 0.2:
            # Quarters: the halves among them are where ways of rounding differ.
            values = np.clip(np.round(values * 4) / 4, low, high)
    else:
        values = rng.integers(math.ceil(low), max(math.floor(high), math.ceil(low)) + 1, count)
    if domain.nonzero:
        values = np.where(values == 0, high or low, values)
    if style in ("equal", "ties"):
        values = rng.choice(values, size=shape)
    return array_of(np.reshape(values, shape), dtype)
