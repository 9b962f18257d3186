"""Candidates with smaller shapes, plainer dtypes and plainer attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from generators.core.values import fitted
from generators.graph.operator import OPERATORS, REQUIRED
from generators.graph.program import Dim, Program
from generators.graph.shrink.graph import with_call
from generators.graph.shrink.order import PLAIN_DTYPES
from generators.graph.shrink.repair import repaired
from generators.graph.symbols import map_dims

Dims: TypeAlias = tuple[Dim, ...]


def leaf_shapes(program: Program) -> dict[str, Dims]:
    shapes: dict[str, Dims] = {param.name: param.shape for param in program.params}
    return shapes | {constant.name: constant.type.shape for constant in program.constants}


def _reshaped(program: Program, change: Callable[[str, Dims], Dims]) -> Program:
    return replace(
        program,
        params=tuple(replace(p, shape=change(p.name, p.shape)) for p in program.params),
        constants=tuple(
            replace(c, value=fitted(c.value, change(c.name, c.type.shape), c.type.dtype))  # type: ignore[arg-type]
            for c in program.constants
        ),
    )


def _smaller(size: int) -> list[int]:
    steps = (size - (size >> shift) for shift in range(1, size.bit_length()))
    return [2, 1] if size == 0 else [s for s in dict.fromkeys((1, 2, *steps)) if s < size]


def _with_dim(program: Program, old: Dim, new: Dim) -> Program:
    def swap(dim: Dim) -> Dim:
        return new if dim == old else dim

    return _reshaped(map_dims(program, swap), lambda _, shape: tuple(map(swap, shape)))


def with_shapes(program: Program, shapes: dict[str, Dims]) -> Program:
    return repaired(_reshaped(program, lambda name, shape: shapes.get(name, shape)))


def _without(shape: Dims, axis: int) -> Dims:
    if not -len(shape) <= axis < len(shape) or len(shape) == 1:
        return shape
    return tuple(dim for at, dim in enumerate(shape) if at != axis % len(shape))


def smaller_shapes(program: Program) -> Iterator[Program]:
    shapes = leaf_shapes(program)
    rank = max(map(len, shapes.values()), default=0)
    yield with_shapes(program, dict.fromkeys(shapes, (2,)))
    yield with_shapes(program, {name: shape or (2,) for name, shape in shapes.items()})
    # Equal dims are often equal because they must be, so they change together first.
    stated = [*shapes.values(), *(call.attrs.get("shape") or () for call in program.calls)]
    sizes = {dim for shape in stated for dim in shape if isinstance(dim, int) and dim >= 0}
    for size in sorted(sizes, key=lambda size: (size > 0, -size)):
        yield from (repaired(_with_dim(program, size, new)) for new in _smaller(size))
    for symbolic in sorted({dim for shape in stated for dim in shape if isinstance(dim, str)}):
        others: Dims = (1, 2, *program.symbols)
        yield from (repaired(_with_dim(program, symbolic, new)) for new in others)
    for axis in (*range(-rank, 0), *range(rank)):
        yield with_shapes(program, {name: _without(s, axis) for name, s in shapes.items()})
        for end in (0, -1):
            longest = {name: s for name, s in shapes.items() if len(s) == rank + end}
            yield with_shapes(program, {name: _without(s, axis) for name, s in longest.items()})
    for name, shape in shapes.items():
        yield with_shapes(program, {name: shape or (1,)})
        for axis, dim in enumerate(shape):
            yield with_shapes(program, {name: _without(shape, axis)})
            for new in _smaller(dim) if isinstance(dim, int) else ():
                # This leaf alone, then with those that have the dim at the same place.
                alike = [n for n, s in shapes.items() if s[axis : axis + 1] == (dim,)]
                for names in ([name], alike):
                    changed = {n: (*shapes[n][:axis], new, *shapes[n][axis + 1 :]) for n in names}
                    yield with_shapes(program, changed)


def with_dtype(program: Program, old: str, new: str, leaves: list[str]) -> Program:
    def swap(value: Any) -> Any:
        return new if value == old else value

    return repaired(
        replace(
            program,
            params=tuple(replace(p, dtype=new) if p.name in leaves else p for p in program.params),
            constants=tuple(
                replace(c, value=fitted(c.value, c.type.shape, new)) if c.name in leaves else c
                for c in program.constants
            ),
            calls=tuple(
                replace(call, attrs={name: swap(value) for name, value in call.attrs.items()})
                for call in program.calls
            ),
        )
    )


def plainer_dtypes(program: Program) -> Iterator[Program]:
    dtypes = {p.name: p.dtype for p in program.params}
    dtypes |= {c.name: c.type.dtype for c in program.constants}
    stated = [
        value for call in program.calls for key, value in call.attrs.items() if "dtype" in key
    ]
    for old in dict.fromkeys([*dtypes.values(), *filter(None, stated)]):
        leaves = [name for name, dtype in dtypes.items() if dtype == old]
        for new in PLAIN_DTYPES:
            yield with_dtype(program, old, new, leaves)
            yield with_dtype(program, "", new, leaves)
            # Data and its indices may share a dtype that only the data can leave.
            yield from (with_dtype(program, "", new, [leaf]) for leaf in leaves)


def _plainer_values(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for at, item in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ((*value[:at], other, *value[at + 1 :]) for other in _plainer_values(item))
    elif type(value) is int:
        yield from dict.fromkeys((0, 1, 2, 3, int(value / 2), value - (value > 0)))
    elif type(value) is float:
        yield from (1.0, 2.0, 0.0)


def plainer_attributes(program: Program) -> Iterator[Program]:
    for index, call in enumerate(program.calls):
        operator = OPERATORS[call.op]
        options = [operator.attrs]

        for name, value in call.attrs.items():
            if value != operator.attrs[name]:
                choices = operator.choices.get(name, ())
                earlier = choices[: choices.index(value)] if value in choices else ()
                others = (operator.attrs[name], *earlier, *_plainer_values(value))
                options += [{name: other} for other in others]
        # Lists of one length, such as bounds and their axes, lose an item together.
        lengths = {len(v) for v in call.attrs.values() if isinstance(v, tuple)}
        for length in lengths:
            parallel = {
                k: v for k, v in call.attrs.items() if isinstance(v, tuple) and len(v) == length
            }
            options += [
                {k: v[:at] + v[at + 1 :] for k, v in parallel.items()} for at in range(length)
            ]
        for option in options:
            yield repaired(with_call(program, index, replace(call, attrs={**call.attrs, **option})))
        # Padding and a kernel's size may each keep the other from shrinking.
        defaults = {name: value for name, value in operator.attrs.items() if value is not REQUIRED}
        plain = with_call(program, index, replace(call, attrs={**call.attrs, **defaults}))
        yield repaired(_reshaped(plain, lambda _, shape: (1,) * len(shape)))
