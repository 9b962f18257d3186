"""What it takes to declare an operator. The declarations are in `generators.graph.operators`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from generators.core import dtypes
from generators.core.bounds import Bounded
from generators.core.source import literal
from generators.core.tensors import Domain, TensorType, require
from generators.graph.program import Attrs

# The default of an attribute that has none.
REQUIRED: Any = "<required>"


@dataclass(frozen=True)
class Value(TensorType):
    name: str


# All the operands, the first included, and the attributes that were drawn.
Drawn: TypeAlias = tuple[Sequence[Value], Attrs]


@dataclass(frozen=True)
class Need:
    """What an operator asks of its first operand."""

    dtypes: tuple[str, ...] = dtypes.ALL
    min_rank: int = 0
    max_rank: int = 8
    nonempty: bool = False
    # These two only guide drawing.
    domain: Domain | None = None
    max_size: int | None = None

    def admits(self, operand: TensorType) -> bool:
        return (
            operand.dtype in self.dtypes
            and self.min_rank <= operand.rank <= self.max_rank
            and not (self.nonempty and operand.size == 0)
        )


@dataclass(frozen=True)
class Use:
    """One call, about to be written as source."""

    args: tuple[str, ...]
    types: tuple[TensorType, ...]
    attrs: Attrs
    # Source for each attribute. Symbolic dims appear as bare expressions.
    sources: Mapping[str, str]

    def format(self, template: str, **more: Any) -> str:
        """Fill in `{0}`, `{1}`, `{args}`, each attribute by name, and `more` as literals."""
        extra = {name: literal(value) for name, value in more.items()}
        fields = {"args": ", ".join(self.args), **self.sources, **extra}
        return template.format(*self.args, **fields)


# A template for `Use.format`, or a function that gives None for what the IR cannot express.
Spelling: TypeAlias = str | Callable[[Use], str | None]


def _only_operand(_builder: object, x: Value) -> Drawn:
    return [x], {}


@dataclass(frozen=True)
class Operator:
    # Its Relax name, without "relax.".
    name: str
    # (*TensorType, **attrs) to the result's type, or a tuple of them. It rejects with `require`
    # all that TVM's documentation rules out: the reducer tries every attribute and shape on it.
    infer: Callable[..., TensorType | tuple[TensorType, ...]]
    # (*Bounded, **attrs) to the result, or a tuple of them.
    meaning: Callable[..., Bounded | tuple[Bounded, ...]]
    # None for an operator that takes no tensor.
    first: Need | None = Need()
    # Given the first operand, if there is one, draws the others and the attributes.
    draw: Callable[..., Drawn] = _only_operand
    # Every attribute, with its plainest value or `REQUIRED`.
    attrs: Attrs = field(default_factory=dict)
    # The values of enumerated attributes. These and booleans are drawn unless `draw` gives them.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # By default `R.name(operands, attribute=value)`.
    relax: Spelling | None = None
    # None if Relay has no such operator.
    relay: Spelling | None = None
    only_in_relay: bool = False
    # The operands go in one tuple.
    variadic: bool = False
    # Or only those from the first of these positions up to the second.
    packs: tuple[int, int | None] = (0, 0)
    # TVM cannot infer the result's shape, so the source states it with `match_cast`.
    dynamic: bool = False
    # Bounds are clamped to a dim. On a symbolic dim TVM gets a shape such as `min(n, 3)`, which it
    # cannot match with any other, so there too the source states the shape.
    clamps: bool = False
    # Attributes beside `shape` whose integers Relax also takes as expressions of symbolic dims.
    symbolic: tuple[str, ...] = ()
    # Operators with one lowering share a family, so that one fault in it is one finding.
    family: str = ""
    # False for a function of one number, or a choice among some: it has no terms to regroup.
    regroupable: bool = True
    # Attributes that the lowering treats as one, likewise.
    twins: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    weight: float = 1.0
    # A construct of the language, such as `if`, that the back ends write themselves.
    construct: bool = False
    # Relax has no operator of this name, so `relax` spells it with others.
    composite: bool = False
    # (operand types, attrs) to attrs that suit operands whose shapes the reducer has changed.
    refit: Callable[[Sequence[TensorType], Attrs], Attrs] | None = None
    # Given a call's attributes, what TVM's documentation says of it, where the meaning follows
    # that and the code might as well be the one that is meant. Reports quote it.
    documented: Callable[[Attrs], str] = lambda _attrs: ""

    def packed(self, args: Sequence[str]) -> Sequence[str]:
        """The operands that go in a tuple."""
        return args if self.variadic else args[slice(*self.packs)]


class Operators(dict[str, Operator]):
    """Lists the grammar's operators. Those of a user's model can be looked up too."""

    unlisted: Callable[[str], Operator | None] = staticmethod(lambda _name: None)

    def __missing__(self, name: str) -> Operator:
        if operator := isinstance(name, str) and self.unlisted(name):
            return operator
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or bool(isinstance(name, str) and self.unlisted(name))


OPERATORS = Operators()
# Relax operators that have a lowering and are not in the grammar, each with the reason.
LEFT_OUT: dict[str, str] = {}


def declare(operator: Operator) -> None:
    if operator.name in OPERATORS:
        raise ValueError(f"operator {operator.name} is declared twice")
    OPERATORS[operator.name] = operator


def leave_out(name: str, reason: str) -> None:
    LEFT_OUT[name] = reason


def axis_of(axis: Any, rank: int) -> int:
    """Check an axis, and count it from the front."""
    require(type(axis) is int and -rank <= axis < rank, f"axis {axis!r} is not one of {rank}")
    return int(axis % rank)


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """Check distinct axes, and count them from the front. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    checked = tuple(axis_of(axis, rank) for axis in axes)
    require(len(set(checked)) == len(checked), "an axis is repeated")
    return checked


def same_dtype(*operands: TensorType) -> str:
    require(len({x.dtype for x in operands}) == 1, "the operands differ in dtype")
    return operands[0].dtype


def broadcast_shape(*operands: TensorType) -> tuple[int, ...]:
    rank = max(x.rank for x in operands)
    shape = []
    for dims in zip(*((1,) * (rank - x.rank) + x.shape for x in operands), strict=True):
        others = set(dims) - {1}
        require(len(others) <= 1, "the operands do not broadcast")
        shape.append(others.pop() if others else 1)
    return tuple(shape)


def same_type(x: TensorType, **_attrs: Any) -> TensorType:
    return x
