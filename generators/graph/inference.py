"""Checks a program, and gives the type of each of its values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from generators.core import dtypes
from generators.core.tensors import (
    MAX_ELEMENTS,
    MAX_RANK,
    IllTyped,
    TensorType,
    most_elements,
    require,
)
from generators.graph.operator import OPERATORS
from generators.graph.program import (
    MAX_CALLS,
    MAX_TOTAL_ELEMENTS,
    OPERAND_FLAGS,
    REGION_FLAGS,
    REGION_KINDS,
    Attrs,
    Dim,
    Program,
)
from generators.graph.symbols import (
    DRAWN_SIZES,
    Sizes,
    fitted,
    size_of,
    specialise,
    subsets,
    symbolic_bounds,
)

Types: TypeAlias = dict[str, TensorType]
SymbolicShapes: TypeAlias = dict[str, tuple[Dim, ...]]

# Names go into generated source, and must not collide with anything else there.
_NAME = re.compile(r"[xwcv]\d{1,6}", re.ASCII)


def _check_type(tensor: TensorType) -> None:
    require(tensor.dtype in dtypes.ALL, f"unknown dtype {tensor.dtype!r}")
    require(tensor.rank <= MAX_RANK, f"a tensor has more than {MAX_RANK} dims")
    require(
        all(type(dim) is int and dim >= 0 for dim in tensor.shape), f"bad shape {tensor.shape!r}"
    )
    require(
        max((tensor.size, *tensor.shape)) <= most_elements.get(),
        f"a tensor has more than {MAX_ELEMENTS} elements",
    )


def _check_attribute(name: str, value: Any, default: Any, choices: Sequence[Any] | None) -> None:
    if choices is not None:
        require(value in choices, f"{name} cannot be {value!r}")
    elif isinstance(default, bool | float):
        kinds = (bool,) if isinstance(default, bool) else (int, float)
        require(type(value) in kinds, f"{name} cannot be {value!r}")


def infer_call(op: str, operands: Sequence[TensorType], attrs: Attrs) -> tuple[TensorType, ...]:
    require(op in OPERATORS, f"unknown operator {op!r}")
    operator = OPERATORS[op]
    try:
        require(attrs.keys() == operator.attrs.keys(), f"it takes {sorted(operator.attrs)}")
        for name, value in attrs.items():
            _check_attribute(name, value, operator.attrs[name], operator.choices.get(name))
        if operator.first is not None:
            require(operands, "it needs an operand")
            if not operator.first.admits(operands[0]):
                raise IllTyped(f"it does not take {operands[0]}")
        result = operator.infer(*operands, **attrs)
        results = result if isinstance(result, tuple) else (result,)
        for tensor in results:
            _check_type(tensor)
    except (IllTyped, TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        # The others come of operands or attributes of the wrong number or kind.
        raise IllTyped(f"{op}: {error}") from None
    return results


def infer(program: Program, sizes: Sizes | None = None) -> Types:
    """The type of every value, with the symbols at `sizes`. Raises `IllTyped`."""
    return dict(_infer(program, tuple(sizes.items()) if sizes else ()))


# A program is typed many times on its way through a campaign.
@lru_cache(maxsize=32)
def _infer(program: Program, sizes: tuple[tuple[str, int], ...]) -> Types:
    require(len(program.calls) <= MAX_CALLS, f"there are more than {MAX_CALLS} calls")
    if symbols := program.symbols:
        require(set(symbols) <= set(DRAWN_SIZES), f"the symbols are {', '.join(DRAWN_SIZES)}")
        program = specialise(program, dict(sizes) or {name: DRAWN_SIZES[name] for name in symbols})
    types: Types = {}

    def define(name: str, tensor: TensorType) -> None:
        require(_NAME.fullmatch(name), f"{name!r} is not a value's name")
        require(name not in types, f"{name} is defined twice")
        types[name] = tensor

    for param in program.params:
        define(param.name, TensorType(tuple(size_of(d, {}) for d in param.shape), param.dtype))
    for constant in program.constants:
        define(constant.name, constant.type)
    for tensor in types.values():
        _check_type(tensor)
    weights = [param.weight for param in program.params]
    require(weights == sorted(weights), "weights must follow the other parameters")
    for call in program.calls:
        require(all(arg in types for arg in call.args), "an operand is not defined before its use")
        require(call.region.kind in REGION_KINDS, f"unknown region {call.region.kind!r}")
        require(set(call.region.flags) <= {*REGION_FLAGS, *OPERAND_FLAGS}, "unknown region flag")
        results = infer_call(call.op, [types[arg] for arg in call.args], call.attrs)
        require(len(results) == len(call.results), f"{call.op} has {len(results)} results")
        for name, tensor in zip(call.results, results, strict=True):
            define(name, tensor)
    require(program.outputs, "there is no output")
    require(all(name in types for name in program.outputs), "an output is not defined")
    require(
        sum(tensor.size for tensor in types.values()) <= MAX_TOTAL_ELEMENTS,
        f"the tensors have more than {MAX_TOTAL_ELEMENTS} elements in all",
    )
    return types


def symbolic_shapes(program: Program) -> SymbolicShapes:
    """Each value's shape in terms of the symbols, fitted to its shapes at neighbouring sizes.

    Operators therefore infer on plain integers alone. `check_sizes` says where the fit holds.
    """
    symbols = program.symbols
    if not symbols:
        return {name: tensor.shape for name, tensor in infer(program).items()}
    at = {
        larger: infer(program, {name: DRAWN_SIZES[name] + (name in larger) for name in symbols})
        for larger in subsets(symbols)
    }
    shapes = {}
    for name in at[()]:
        samples = [types[name].shape for types in at.values()]
        require(len(set(map(len, samples))) == 1, "a rank depends on a symbol")
        dims = (dict(zip(at, sizes, strict=True)) for sizes in zip(*samples, strict=True))
        shapes[name] = tuple(map(fitted, dims))
    return shapes


def restated(program: Program, shapes: SymbolicShapes) -> set[str]:
    """The results whose shapes the source must state, because TVM cannot work them out."""
    consumed = {arg for call in program.calls for arg in call.args}
    names: set[str] = set()
    for call in program.calls:
        operator = OPERATORS[call.op]
        if operator.dynamic:
            names.update(call.results)
        elif operator.clamps and (
            symbolic_bounds(call) or any(isinstance(dim, str) for dim in shapes[call.args[0]])
        ):
            names.update(consumed.intersection(call.results))
    return names


def check_sizes(program: Program, shapes: SymbolicShapes, sizes: Sizes) -> None:
    """Raise `IllTyped` unless the program means at `sizes` what its source says."""
    types = infer(program, sizes)
    # Only these write the shape of an intermediate value into the source.
    annotated = any(c.region.is_function or OPERATORS[c.op].construct for c in program.calls)
    stated = restated(program, shapes)
    for name, shape in shapes.items():
        require(len(shape) == types[name].rank, "a rank depends on a symbol")
        if annotated or name in stated:
            sized = tuple(size_of(dim, sizes) for dim in shape)
            require(sized == types[name].shape, "a shape is no polynomial of the symbols")
