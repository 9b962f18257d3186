"""A program: a flat, immutable graph of calls on named tensors.

Functions, dataflow blocks and the arms of an `if` do not change what a graph computes, so they are
marks on the flat graph (see `structure`). Typing, evaluating and reducing never meet nesting.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from generators.core.dtypes import name_of
from generators.core.tensors import Array, Domain, Inputs, TensorType

# A size, or an expression of symbols such as "n*4+1".
Dim: TypeAlias = int | str
# Values are None, booleans, numbers, strings and tuples of those.
Attrs: TypeAlias = Mapping[str, Any]
# The IRs of TVM that a graph can be written in.
IRS = ("relax", "relay")
MAX_TOTAL_ELEMENTS = 1 << 26
MAX_CALLS = 2000

REGION_KINDS = ("dataflow", "plain", "private", "local", "closure")
REGION_FLAGS = ("tuple-argument", "unused-parameter", "unused-result")
# Of any region, in Relax: such operands are bound to a variable before the call that takes them.
OPERAND_FLAGS = ("named-tuples", "named-constants")


@dataclass(frozen=True)
class Param:
    name: str
    shape: tuple[Dim, ...]
    dtype: str
    domain: Domain | None = None
    # Weights follow the other parameters, and have the same values in every input set.
    weight: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    value: Array

    @property
    def type(self) -> TensorType:
        return TensorType(self.value.shape, name_of(self.value.dtype))


@dataclass(frozen=True)
class Region:
    """Where a call is written. Neighbouring calls with equal regions share a block or function."""

    kind: str = "dataflow"
    number: int = 0
    flags: tuple[str, ...] = ()

    @property
    def is_function(self) -> bool:
        return self.kind not in ("dataflow", "plain")


@dataclass(frozen=True)
class Call:
    results: tuple[str, ...]
    op: str
    args: tuple[str, ...]
    # Complete: every attribute that the operator declares.
    attrs: Attrs = field(default_factory=dict)
    region: Region = Region()


@dataclass(frozen=True)
class Written:
    """A user's own module, as TVM printed it."""

    text: str
    # How to index its result to reach each output.
    paths: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Program:
    params: tuple[Param, ...]
    constants: tuple[Constant, ...]
    calls: tuple[Call, ...]
    outputs: tuple[str, ...]
    # Return `(a, (b, c))` where there would be `(a, b, c)`.
    nested_outputs: bool = False
    # What TVM is given in place of the calls, which only say what it means. Any edit drops it.
    written: Written | None = field(default=None, init=False)

    def written_as(self, written: Written) -> Program:
        copy = replace(self)
        object.__setattr__(copy, "written", written)
        return copy

    @property
    def operators(self) -> list[str]:
        return [call.op for call in self.calls]

    def leaves(self, inputs: Inputs) -> Inputs:
        return {**inputs, **{constant.name: constant.value for constant in self.constants}}

    @property
    def weights(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.weight)

    @property
    def symbols(self) -> tuple[str, ...]:
        """The symbolic dims. Each stands alone as a dim of some parameter."""
        dims = {dim for param in self.params for dim in param.shape if isinstance(dim, str)}
        return tuple(sorted(dim for dim in dims if dim.isalpha()))
