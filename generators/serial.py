"""The JSON form of programs and arrays. Reading checks everything, and evaluates nothing."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from generators import dtypes
from generators.inference import symbolic_shapes
from generators.operators import OPERATORS
from generators.program import (
    MAX_ELEMENTS,
    MAX_RANK,
    Array,
    Call,
    Constant,
    Domain,
    Param,
    Program,
    Region,
    array_of,
    require,
)

T = TypeVar("T")

_NOT_FINITE = ("inf", "-inf", "nan")
_MAX_NESTING = 4


def expect(value: Any, kind: type[T], what: str) -> T:
    require(type(value) is kind, f"{what} is not a JSON {kind.__name__}")
    return value  # type: ignore[no-any-return]


def member(data: Any, key: str, kind: type[T], default: T | None = None) -> T:
    expect(data, dict, f"what should hold {key!r}")
    require(key in data or default is not None, f"{key!r} is missing")
    return expect(data.get(key, default), kind, repr(key))


def strings(data: Any, key: str, default: list[Any] | None = None) -> tuple[str, ...]:
    return tuple(expect(x, str, f"an item of {key!r}") for x in member(data, key, list, default))


def plain_to_json(value: Any) -> Any:
    """Attribute data. JSON has no infinity, so that becomes {"float": "inf"}."""
    if isinstance(value, tuple | list):
        return [plain_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def plain_from_json(data: Any, depth: int = 0) -> Any:
    require(depth <= _MAX_NESTING, "an attribute is nested too deeply")
    if isinstance(data, list):
        return tuple(plain_from_json(item, depth + 1) for item in data)
    if isinstance(data, dict):
        require(data.get("float") in _NOT_FINITE, "an attribute is a JSON object")
        return float(data["float"])
    return data


def array_to_json(array: Array) -> dict[str, Any]:
    values = [v if math.isfinite(v) else str(v) for v in array.ravel().tolist()]
    head = {"dtype": array.dtype.name, "shape": list(array.shape)}
    uniform = len(values) > 1 and array.tobytes() == array.ravel()[:1].tobytes() * len(values)
    return {**head, "fill": values[0]} if uniform else {**head, "values": values}


def array_from_json(data: Any) -> Array:
    dtype = member(data, "dtype", str)
    require(dtype in dtypes.ALL, f"unknown dtype {dtype!r}")
    shape = [expect(dim, int, "a dim") for dim in member(data, "shape", list)]
    require(len(shape) <= MAX_RANK and min(shape, default=0) >= 0, f"bad shape {shape[:9]}")
    size = math.prod(shape)
    require(max([size, *shape]) <= MAX_ELEMENTS, f"a tensor has more than {MAX_ELEMENTS} elements")
    values = [data["fill"]] if "fill" in data else member(data, "values", list)
    require("fill" in data or len(values) == size, f"{len(values)} values for the shape {shape}")
    if dtypes.is_float(dtype):
        most = float(np.finfo(dtype).max)
        fits = all(v in _NOT_FINITE or (type(v) in (int, float) and abs(v) <= most) for v in values)
    elif dtype == "bool":
        fits = all(type(v) is bool for v in values)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        fits = all(type(v) is int and low <= v <= high for v in values)
    require(fits, f"a value is no {dtype}")
    flat = array_of([float(v) if isinstance(v, str) else v for v in values], dtype)
    return np.full(shape, flat[0]) if "fill" in data else flat.reshape(shape)


def _param_to_json(param: Param) -> dict[str, Any]:
    data: dict[str, Any] = {"name": param.name, "shape": list(param.shape), "dtype": param.dtype}
    if param.domain:
        data["domain"] = asdict(param.domain)
    if param.weight:
        data["weight"] = True
    return data


def _param_from_json(data: Any) -> Param:
    domain = None
    if stated := member(data, "domain", dict, {}):
        ends: list[Any] = [stated.get("low"), stated.get("high")]
        numbers = all(type(end) in (int, float) and abs(end) < 2.0**63 for end in ends)
        require(numbers and stated["low"] <= stated["high"], "a domain is not a range of numbers")
        domain = Domain(stated["low"], stated["high"], member(stated, "nonzero", bool, False))
    shape = tuple(member(data, "shape", list))
    require(all(type(dim) in (int, str) for dim in shape), "a dim is not a size or an expression")
    name, dtype = member(data, "name", str), member(data, "dtype", str)
    return Param(name, shape, dtype, domain, member(data, "weight", bool, False))


def _call_to_json(call: Call) -> dict[str, Any]:
    data: dict[str, Any] = {"results": list(call.results), "op": call.op, "args": list(call.args)}
    if call.attrs:
        data["attrs"] = {name: plain_to_json(value) for name, value in call.attrs.items()}
    if call.region != Region():
        data["region"] = {**asdict(call.region), "flags": list(call.region.flags)}
    return data


def _call_from_json(data: Any) -> Call:
    op = member(data, "op", str)
    require(op in OPERATORS, f"unknown operator {op!r}")
    stated = {k: plain_from_json(v) for k, v in member(data, "attrs", dict, {}).items()}
    place = member(data, "region", dict, {})
    region = Region(
        member(place, "kind", str, "dataflow"),
        member(place, "number", int, 0),
        strings(place, "flags", []),
    )
    # An attribute that an operator gained after the file was written takes its default.
    attrs = {**OPERATORS[op].attrs, **stated}
    return Call(strings(data, "results"), op, strings(data, "args"), attrs, region)


def program_to_json(program: Program) -> dict[str, Any]:
    return {
        "params": [_param_to_json(param) for param in program.params],
        "constants": [{"name": c.name, **array_to_json(c.value)} for c in program.constants],
        "calls": [_call_to_json(call) for call in program.calls],
        "outputs": list(program.outputs),
        **({"nested_outputs": True} if program.nested_outputs else {}),
    }


def program_from_json(data: Any) -> Program:
    """Raises `IllTyped` for anything but a well-typed program within the size limits."""
    program = Program(
        tuple(map(_param_from_json, member(data, "params", list))),
        tuple(
            Constant(member(constant, "name", str), array_from_json(constant))
            for constant in member(data, "constants", list)
        ),
        tuple(map(_call_from_json, member(data, "calls", list))),
        strings(data, "outputs"),
        member(data, "nested_outputs", bool, False),
    )
    symbolic_shapes(program)
    return program


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
