"""Operators that make a tensor from a shape and a few numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from generators.core import arithmetic, dtypes
from generators.core.bounds import Bounded, epsilon, moved, rounded
from generators.core.source import literal
from generators.core.tensors import Domain, Shape, TensorType, require
from generators.graph.builder import Builder
from generators.graph.operator import REQUIRED, Drawn, Need, Operator, Use, Value, axis_of, declare
from generators.graph.operators.indexing import index_dtype
from generators.graph.operators.numbers import check_number, draw_number

_DTYPE = {"dtype": dtypes.ALL}
_OPTIONAL_DTYPE = {"dtype": (None, *dtypes.ALL)}


def _check_integers(*numbers: Any) -> None:
    require(all(type(n) is int and abs(n) < 2**24 for n in numbers), "a size or offset is bad")


def _draw_other_dtype(g: Builder) -> str | None:
    return g.dtype() if g.ir == "relax" and g.chance(0.3) else None


def _uniform(name: str, number: int) -> None:
    def relay_like(use: Use) -> str | None:
        return None if use.attrs["dtype"] else f"relay.{name}_like({use.args[0]})"

    declare(
        Operator(
            name,
            TensorType,
            lambda shape, dtype: Bounded.of(np.full(shape, number), dtype),
            None,
            lambda g: ([], {"shape": _draw_shape(g), "dtype": g.dtype()}),
            {"shape": REQUIRED, "dtype": "float32"},
            _DTYPE,
            relay=f"relay.{name}({{shape}}, {{dtype}})",
            family="full",
            weight=0.4,
        )
    )
    declare(
        Operator(
            f"{name}_like",
            lambda x, dtype: TensorType(x.shape, dtype or x.dtype),
            lambda x, dtype: Bounded.of(np.full(x.shape, number), dtype or x.dtype),
            draw=lambda g, x: ([x], {"dtype": _draw_other_dtype(g)}),
            attrs={"dtype": None},
            choices=_OPTIONAL_DTYPE,
            relay=relay_like,
            family="full",
            weight=0.4,
        )
    )


def _draw_shape(g: Builder) -> Shape:
    """Often the shape of another value, so that the two can meet."""
    other = g.existing(lambda _value: True, 0.6)
    return other.shape if other else g.shape()


_uniform("zeros", 0)
_uniform("ones", 1)


def _draw_fill(g: Builder, dtype: str) -> Value:
    """A scalar to fill a tensor of `dtype` with. Relax converts one of another dtype."""
    if g.ir == "relax" and g.chance(0.2):
        return g.operand((), g.dtype(), Domain(0, 100))
    return g.operand((), dtype)


def _draw_full(g: Builder) -> Drawn:
    dtype = g.dtype()
    fill = _draw_fill(g, dtype)
    implied = fill.dtype == dtype and g.chance(0.4)
    return [fill], {"shape": _draw_shape(g), "dtype": None if implied else dtype}


def _infer_full(fill: TensorType, shape: Shape, dtype: str | None) -> TensorType:
    require(fill.rank == 0, "the fill is no scalar")
    return TensorType(shape, dtype or fill.dtype)


def _full(fill: Bounded, shape: Shape, dtype: str | None) -> Bounded:
    return moved(lambda a: np.full(shape, a), arithmetic.cast(fill, dtype or fill.dtype))


def _draw_full_like(g: Builder, x: Value) -> Drawn:
    dtype = _draw_other_dtype(g)
    return [x, _draw_fill(g, dtype or x.dtype)], {"dtype": dtype}


declare(
    Operator(
        "full",
        _infer_full,
        _full,
        None,
        _draw_full,
        {"shape": REQUIRED, "dtype": None},
        _OPTIONAL_DTYPE,
        relax="R.full({shape}, {0}, {dtype})",
        relay=lambda use: use.format(
            "relay.full({0}, {shape}, {stated})", stated=use.attrs["dtype"] or ""
        ),
        family="full",
        weight=0.6,
    )
)
declare(
    Operator(
        "full_like",
        lambda x, fill, dtype: _infer_full(fill, x.shape, dtype or x.dtype),
        lambda x, fill, dtype: _full(fill, x.shape, dtype or x.dtype),
        draw=_draw_full_like,
        attrs={"dtype": None},
        choices=_OPTIONAL_DTYPE,
        relay=lambda use: None if use.attrs["dtype"] else use.format("relay.full_like({args})"),
        family="full",
        weight=0.5,
    )
)


def _draw_diagonal(g: Builder, rows: int, columns: int) -> int:
    return g.integer(-rows - 1, columns + 1) if g.chance(0.3) else g.choice((0, 0, 1, -1))


def _draw_eye(g: Builder) -> Drawn:
    n, m = g.shape(2)
    square = n * n <= g.profile.max_size and g.chance(0.3)
    return [], {
        "n": n,
        "m": None if square else m,
        "k": _draw_diagonal(g, n, m),
        "dtype": g.dtype(),
    }


def _infer_eye(n: int, m: int | None, k: int, dtype: str) -> TensorType:
    _check_integers(k)
    return TensorType((n, n if m is None else m), dtype)


declare(
    Operator(
        "eye",
        _infer_eye,
        lambda n, m, k, dtype: Bounded.of(np.eye(n, m, k), dtype),
        None,
        _draw_eye,
        {"n": 1, "m": None, "k": 0, "dtype": "float32"},
        _DTYPE,
        symbolic=("n", "m", "k"),
        family="eye",
        weight=0.3,
    )
)
declare(
    Operator(
        "eye_like",
        lambda x, k, dtype: _infer_eye(x.shape[0], x.shape[1], k, dtype or x.dtype),
        lambda x, k, dtype: Bounded.of(np.eye(x.shape[0], x.shape[1], k), dtype or x.dtype),
        Need(min_rank=2, max_rank=2),
        lambda g, x: ([x], {"k": _draw_diagonal(g, *x.shape), "dtype": _draw_other_dtype(g)}),
        {"k": 0, "dtype": None},
        _OPTIONAL_DTYPE,
        symbolic=("k",),
        family="eye",
        weight=0.3,
    )
)


def _triangle(name: str, upper: bool) -> None:
    def infer(x: TensorType, k: int) -> TensorType:
        _check_integers(k)
        return x

    declare(
        Operator(
            name,
            infer,
            lambda x, k: moved(lambda a: np.triu(a, k) if upper else np.tril(a, k), x),
            Need(min_rank=2),
            lambda g, x: ([x], {"k": _draw_diagonal(g, *x.shape[-2:])}),
            {"k": 0},
            relay=f"relay.trilu({{0}}, {{k}}, upper={upper})",
            symbolic=("k",),
            family="tril/triu",
            weight=0.7,
        )
    )


_triangle("tril", upper=False)
_triangle("triu", upper=True)


def _draw_fine_range(g: Builder, dtype: str) -> Drawn:
    """Of numbers that must be rounded. It ends between two of them, so its length is sure."""
    start, step = g.choice((0.0, -1.0, 0.3, 10.0, 200.0)), g.choice((0.1, 0.01, 1 / 3, 1.7, -0.1))
    end = start + (g.dim(100) - 0.5) * step
    return [], {"start": start, "end": end, "step": step, "dtype": dtype}


def _draw_arange(g: Builder) -> Drawn:
    dtype = g.dtype(dtypes.NUMBERS)
    if g.ir == "relax" and dtype in ("float16", "float32", "float64") and g.chance(0.25):
        return _draw_fine_range(g, dtype)
    step = g.choice((1, 1, 1, 2, 3))
    count = g.dim(100 // step, least=0)
    start = g.integer(0 if dtype in dtypes.UNSIGNED else -5, 5) if g.chance(0.5) else 0
    end = start + max(0, count * step - g.integer(0, step - 1))
    if dtype not in dtypes.UNSIGNED and g.chance(0.15):
        start, end, step = end, start, -step
    numbers = {"start": start, "end": end, "step": step}
    if dtypes.is_float(dtype) and g.chance(0.6):
        unit = g.choice((1.0, 0.5, 0.25))
        return [], {**{name: number * unit for name, number in numbers.items()}, "dtype": dtype}
    return [], {**numbers, "dtype": dtype}


def _are_small_quarters(*numbers: float) -> bool:
    return all(4 * number % 1 == 0 and abs(number) <= 256 for number in numbers)


def _infer_arange(start: float, end: float, step: float, dtype: str) -> TensorType:
    for number in (start, end, step):
        check_number(number, dtype)
        require(dtypes.is_float(dtype) or type(number) is int, "a bound is no integer")
        require(abs(number) <= 512, "a bound is too large")
    require(step != 0 and (end - start) * step >= 0, "the steps do not lead to the end")
    steps = (end - start) / step
    is_sure = _are_small_quarters(start, end, step) or (0.25 <= steps % 1 <= 0.75 and steps < 256)
    require(is_sure, "the length depends on rounding")
    return TensorType((math.ceil(steps),), dtype)


def _arange(start: float, end: float, step: float, dtype: str) -> Bounded:
    values = np.arange(start, end, step)
    if _are_small_quarters(start, end, step) or not dtypes.is_float(dtype):
        return Bounded.nearest(values, dtype)
    offsets = arithmetic.multiply(Bounded.nearest(np.arange(values.size), dtype), step)
    result = arithmetic.add(offsets, start)
    # NumPy takes the difference of the first two elements for the step, which cancels.
    drift = np.arange(values.size) * 2 * epsilon(dtype) * (abs(start) + abs(step))
    error = arithmetic.cancellation(drift, abs(start) + np.abs(offsets.value), dtype)
    return rounded(result.value, result.radius, dtype, error=error)


def _relay_arange(use: Use) -> str | None:
    bounds = ", ".join(f"relay.const({{{name}}}, {{dtype}})" for name in ("start", "end", "step"))
    # Relay rejects a range without elements.
    empty = use.attrs["start"] == use.attrs["end"]
    # Its bounds have the result's dtype, in which they must be exact.
    exact = _are_small_quarters(*(use.attrs[name] for name in ("start", "end", "step")))
    return None if empty or not exact else use.format(f"relay.arange({bounds}, {{dtype}})")


declare(
    Operator(
        "arange",
        _infer_arange,
        _arange,
        None,
        _draw_arange,
        {"start": 0, "end": 1, "step": 1, "dtype": "float32"},
        {"dtype": dtypes.NUMBERS},
        relay=_relay_arange,
        symbolic=("start", "end"),
        weight=0.6,
    )
)


def _draw_hamming_window(g: Builder) -> Drawn:
    alpha, beta = g.choice(((0.54, 0.46), (0.54, 0.46), (0.5, 0.5), (1.0, 0.25)))
    size, dtype = g.dim(1024), g.dtype(dtypes.FLOATS)
    return [], {"window_size": size, "alpha": alpha, "beta": beta, "dtype": dtype}


def _infer_hamming_window(
    window_size: int, periodic: bool, alpha: float, beta: float, dtype: str
) -> TensorType:
    require(1 <= window_size <= 1024, "the window is empty or too long")
    require(all(type(c) is float and abs(c) <= 8 for c in (alpha, beta)), "a coefficient is bad")
    return TensorType((window_size,), dtype)


def _hamming_window(
    window_size: int, periodic: bool, alpha: float, beta: float, dtype: str
) -> Bounded:
    """As in PyTorch, where a window of one element is 1."""
    if window_size == 1:
        return Bounded.of([1], dtype)
    turns = arithmetic.multiply(Bounded.nearest(np.arange(window_size), dtype), 2 * math.pi)
    angle = arithmetic.divide(turns, window_size if periodic else window_size - 1)
    # A cosine moves no further than its angle.
    at_angle = arithmetic.elementary(np.cos, Bounded.of(angle.value, dtype), floor=1.0)
    cosine = rounded(at_angle.value, at_angle.radius + angle.radius, dtype)
    return arithmetic.add(arithmetic.multiply(cosine, -beta), alpha)


declare(
    Operator(
        "hamming_window",
        _infer_hamming_window,
        _hamming_window,
        None,
        _draw_hamming_window,
        {"window_size": 2, "periodic": False, "alpha": 0.54, "beta": 0.46, "dtype": "float32"},
        {"dtype": dtypes.FLOATS},
        symbolic=("window_size",),
        weight=0.2,
    )
)


def _draw_one_hot(g: Builder) -> Drawn:
    shape = g.shape(g.choice((1, 1, 2, 0, 3)), max(1, g.profile.max_size // 4))
    depth, dtype = g.dim(g.room(*shape)), g.dtype(dtypes.NUMBERS)
    at = g.operand(shape, index_dtype(g), Domain(0, depth if g.chance(0.3) else depth - 1))
    on, off = (draw_number(g, dtype), draw_number(g, dtype)) if g.chance(0.5) else (1, 0)
    axis = g.axis(at.rank + 1) if g.ir == "relax" else g.integer(-1, at.rank)
    return [at], {"on_value": on, "off_value": off, "depth": depth, "axis": axis, "dtype": dtype}


def _infer_one_hot(
    at: TensorType, on_value: float, off_value: float, depth: int, axis: int, dtype: str
) -> TensorType:
    require(at.dtype in dtypes.INTEGERS, "the indices are no integers")
    require(depth >= 1, "the depth is not positive")
    check_number(on_value, dtype)
    check_number(off_value, dtype)
    shape = list(at.shape)
    shape.insert(axis_of(axis, at.rank + 1), depth)
    return TensorType(tuple(shape), dtype)


def _one_hot(
    at: Bounded, on_value: float, off_value: float, depth: int, axis: int, dtype: str
) -> Bounded:
    place = at.value.astype(np.float64)[..., None]
    hot = place == np.arange(depth)
    # ONNX counts a negative index from the back, and TensorFlow does not.
    unsure = at.unknown[..., None] | (place + depth == np.arange(depth)) & (place < 0)
    on, off = Bounded.nearest(on_value, dtype), Bounded.nearest(off_value, dtype)
    result = arithmetic.select(Bounded.of(hot).unknown_where(unsure), on, off)
    return moved(lambda a: np.moveaxis(a, -1, axis), result)


def _relax_one_hot(use: Use) -> str:
    dtype = use.attrs["dtype"]
    plain = float if dtypes.is_float(dtype) else int
    on, off = (
        f"R.prim_value(T.{dtype}({literal(plain(use.attrs[name]))}))"
        for name in ("on_value", "off_value")
    )
    return use.format(f"R.one_hot({{0}}, {on}, {off}, depth={{depth}}, axis={{axis}})")


def _relay_one_hot(use: Use) -> str | None:
    values = "relay.const({on_value}, {dtype}), relay.const({off_value}, {dtype})"
    template = f"relay.one_hot({{0}}, {values}, {{depth}}, {{axis}}, {{dtype}})"
    # Of the axes that count from the back, Relay knows only the last.
    return use.format(template) if use.attrs["axis"] >= -1 else None


declare(
    Operator(
        "one_hot",
        _infer_one_hot,
        _one_hot,
        None,
        _draw_one_hot,
        {"on_value": 1, "off_value": 0, "depth": 1, "axis": -1, "dtype": "float32"},
        {"dtype": dtypes.NUMBERS},
        relax=_relax_one_hot,
        relay=_relay_one_hot,
        weight=0.6,
    )
)
