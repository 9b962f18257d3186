"""What is declared of an ATen operator: how a valid call is drawn, and how one is written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

# PyTorch has few kernels for the wider unsigned types.
FLOATS = ("float32", "float64", "float16")
# For operators whose CPU kernels lack half precision, or sum in it.
WIDE = ("float32", "float64")
SIGNED = ("int64", "int32", "int16", "int8")
INTEGERS = (*SIGNED, "uint8")
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, "bool")
ALL = (*NUMBERS, "bool")

# The operand whose sizes a call reads, where that is not its first. It is no argument.
SIZED = "sized"
# The operands that say where an operator works, and not on what.
PLACES = ("index", "indices", "mask", "condition", "attn_mask", "target", SIZED)
# How a witness starts to say that a call is invalid.
REJECTED = "PyTorch rejects it"

COND, BRANCHES = "torch.cond", ("true_fn", "false_fn")
# Its predicate is a tensor, or one of these between its operand's first size and `rows`.
RELATIONS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}

F = TypeVar("F", bound=Callable[[Any], None])


@dataclass(frozen=True)
class Rule:
    name: str
    # It fills in a `Call`.
    draw: Callable[[Any], None]
    # Of the main operand, or of the result where there is none.
    dtypes: tuple[str, ...]
    # The first parameters of its schema. They are written without their names.
    leading: tuple[str, ...] = ("self",)
    # The parameters that take a list of tensors.
    lists: tuple[str, ...] = ()
    # Operands that are optional and have no default: None stands for one that is left out.
    nones: tuple[str, ...] = ()
    # Shared by operators that differ only in the function which they apply.
    family: str = ""
    # It gives a tuple or a list, even of one tensor.
    several: bool = False
    # Its result shares memory with its operand.
    view: bool = False
    # Its values are random or uninitialised, so only its type can be judged.
    arbitrary: bool = False
    # Its last result holds indices, and PyTorch does not say which of two equal values comes first.
    ties: bool = False
    # Each element of its results is an element of an operand, or a number that was stated.
    exact: bool = False
    # Its result jumps where a comparison or a quotient of its operands says.
    steps: bool = False
    # Its operands may differ in dtype. Some kernels of the others take that, but only by accident.
    mixes: bool = False

    @property
    def in_place(self) -> bool:
        return works_in_place(self.name)


def works_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


RULES: dict[str, Rule] = {}


def rule(
    names: str, dtypes: tuple[str, ...] = ALL, leading: str = "self", **facts: Any
) -> Callable[[F], F]:
    """Declares operators that are drawn alike."""

    def declare(draw: F) -> F:
        for name in (f"aten.{name}" for name in names.split()):
            assert name not in RULES, name
            RULES[name] = Rule(name, draw, dtypes, tuple(leading.split()), **facts)
        return draw

    return declare
