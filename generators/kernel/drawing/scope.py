"""What a kernel that is being drawn has so far, and the range of each integer in it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

from generators.core import dtypes
from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.kernel import inputs, ir, scalars
from generators.kernel.ir import Buffer, Expr, const

T = TypeVar("T")
# The least and the greatest value.
Span: TypeAlias = tuple[int, int]
_WANTED_CHANCE = 0.7


class Unsafe(Exception):
    """An expression may overflow, or trap."""


@dataclass(frozen=True)
class Tensor:
    """A buffer, as far as it has been written."""

    buffer: Buffer
    # Of its values, if they are integers.
    span: Span = (0, 0)
    # If only a stretch of a buffer of one dim has been: where that starts, and its length.
    stretch: tuple[Expr, Expr] | None = None

    @property
    def dims(self) -> tuple[Expr, ...]:
        return self.stretch[1:] if self.stretch else self.buffer.shape

    def places(self, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        return (plus(self.stretch[0], indices[0]),) if self.stretch else tuple(indices)

    def load(self, indices: Sequence[Expr]) -> Expr:
        return Expr("load", self.buffer.dtype, self.places(indices), self.buffer.name)


def binary(op: str, x: Expr, y: Expr | int) -> Expr:
    """Of indices. As in TVM, int32 beside int64 is widened."""
    y = y if isinstance(y, Expr) else const(y, x.dtype)
    dtype = max(x.dtype, y.dtype)
    return ir.call(op, converted(x, dtype), converted(y, dtype))


def converted(x: Expr, dtype: str) -> Expr:
    return (
        const(x.value, dtype) if x.op == "const" and dtype in dtypes.INDICES else ir.cast(x, dtype)
    )


def plus(x: Expr, y: Expr | int) -> Expr:
    if not isinstance(y, int):
        return binary("add", x, y)
    if x.op == "const" or not y:
        return const(x.value + y, x.dtype) if y else x
    return binary("add", x, y) if y > 0 else binary("sub", x, -y)


@dataclass
class Visible:
    """What an expression may use at one point."""

    # Variables, and expressions whose range a condition has narrowed.
    integers: list[Expr] = field(default_factory=list)
    spans: dict[Expr, Span] = field(default_factory=dict)
    # Variables of other dtypes.
    others: list[Expr] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    # Those that lie below the symbolic size.
    below: list[Expr] = field(default_factory=list)
    # Accesses, conditions and values that earlier statements have. Passes look for them again.
    terms: list[Expr] = field(default_factory=list)
    # Integers that a condition has shown not to be zero.
    nonzero: list[Expr] = field(default_factory=list)
    # The kinds of the loops around, and "block".
    inside: frozenset[str] = frozenset()


class Draft:
    def __init__(self, profile: Profile, choose: Chooser) -> None:
        self.profile, self.choose = profile, choose
        self.operators = frozenset(profile.operators)
        self.params: list[Buffer | Expr] = []
        self.temporaries: list[Buffer] = []
        self.seen = Visible()
        self.size: Expr | None = None
        self._counts: Counter[str] = Counter()
        self._values: dict[str, Span] = {}
        wide = "int64" in profile.dtypes
        self._indices = choose.weighted(
            [("int32",), ("int64",), dtypes.INDICES], [6, 2 * wide, wide]
        )
        usable = [name for name in profile.dtypes if name != "bool"] or ["int32"]
        weights = [6 if name in ("int32", "float32") else 1 for name in usable]
        self.dtypes = [choose.weighted(usable, weights) for _ in range(choose.integer(1, 2))]
        # The simplifier's rules wait for constants that divide each other, or nearly do.
        base, other = choose.choice((2, 3, 4, 4, 5, 8, 12)), choose.choice((2, 2, 3, 4))
        self.numbers = (base, base, other, base * other, 1, 2, base - 1, base + 1, 2 * base)
        # How often a constant is a boundary value. Most kernels have none, and keep to those rules.
        self.boundaries = choose.weighted((0.0, 0.1, 0.35), (6, 2, 1))

    def has(self, construct: str, chance: float = 1.0) -> bool:
        # A profile's features name those that its batch is about.
        if construct in self.profile.features:
            chance = max(chance, _WANTED_CHANCE)
        return construct in self.operators and (chance >= 1 or self.choose.chance(chance))

    def among(self, constructs: Sequence[str]) -> str | None:
        usable = [name for name in constructs if name in self.operators or name in ir.PLAIN]
        return self.choose.choice(usable) if usable else None

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def index_dtype(self) -> str:
        return self.choose.choice(self._indices)

    def dtype(self) -> str:
        flags = "bool" in self.profile.dtypes and self.choose.chance(0.03)
        return "bool" if flags else self.choose.choice(self.dtypes)

    def recent(self, options: Sequence[T]) -> T:
        """The later ones more often."""
        last = len(options) - 1
        return options[max(self.choose.integer(0, last), self.choose.integer(0, last))]

    @contextmanager
    def scope(self, *inside: str) -> Iterator[Visible]:
        outer = self.seen
        copies = {k: v.copy() for k, v in vars(outer).items() if k != "inside"}
        self.seen = replace(outer, **copies, inside=outer.inside | set(inside))
        try:
            yield self.seen
        finally:
            self.seen = outer

    def know(self, x: Expr, span: Span) -> Expr:
        self.seen.integers.append(x)
        self.seen.spans[x] = span
        return x

    def earlier(self, fits: Callable[[Expr], bool], chance: float) -> Expr | None:
        """Now and then, one of the terms."""
        found = [x for x in self.seen.terms if fits(x)]
        return self.recent(found) if found and self.choose.chance(chance) else None

    def tensor(self, buffer: Buffer, span: Span | None = None) -> Tensor:
        """With no span, its values are an argument's."""
        real = scalars.is_real(buffer.dtype)
        self._values[buffer.name] = span = span or ((0, 0) if real else inputs.reach(buffer.dtype))
        return Tensor(buffer, span)

    def parameter(self, stem: str, shape: Sequence[Expr], dtype: str) -> Tensor:
        self.params.append(buffer := Buffer(self.name(stem), tuple(shape), dtype))
        return self.tensor(buffer)

    def span(self, x: Expr) -> Span:
        """Of an integer. Raises `Unsafe`."""
        if x.op == "const":
            low = high = x.value
        elif known := self.seen.spans.get(x):
            return known
        elif x.op == "load":
            return self._values[x.value]
        elif x.dtype == "bool":
            for arg in x.args:
                if not scalars.is_real(arg.dtype):
                    self.span(arg)
            return 0, 1
        elif scalars.is_real(x.args[0].dtype):
            return -8, 8
        elif x.op in ir.DIVISIONS and x.args[1] in self.seen.nonzero:
            high = max(abs(end) for arg in x.args for end in self.span(arg))
            low = -high * (x.dtype in dtypes.SIGNED)
        else:
            low, high = _combined(x, [self.span(arg) for arg in x.args])
        least, most = scalars.limits(x.dtype)
        if x.op == "cast" and not least <= low <= high <= most:
            return least, most
        if not least <= low <= high <= most:
            raise Unsafe
        return low, high


def _combined(x: Expr, spans: list[Span]) -> Span:
    op, (low, high), last = x.op, spans[0], spans[-1]
    if op in ("cast", "let"):
        return last
    if op in ("select", "if_then_else"):
        return min(spans[1][0], last[0]), max(spans[1][1], last[1])
    if op in ("popcount", "clz"):
        if op == "clz" and low <= 0:
            raise Unsafe
        return 0, 64
    if op in ir.DIVISIONS and last[0] <= 0 <= last[1]:
        raise Unsafe
    if op in ("floormod", "mod"):
        most = max(map(abs, last)) - 1
        if op == "mod":
            return max(-most, min(low, 0)), min(most, max(high, 0))
        return (-most, 0) if last[0] < 0 else (0, min(most, high) if low >= 0 else most)
    if op in scalars.BITWISE:
        most = (1 << max(abs(end) for end in (low, high, *last)).bit_length()) - 1
        if op == "bitwise_and" and last[0] >= 0:
            return 0, last[1]
        return (0 if min(low, last[0]) >= 0 else -most - 1), most
    function = scalars.function(op, x.dtype, x.dtype, True)
    try:
        corners = [function(*corner) for corner in itertools.product(*spans)]
    except scalars.Undefined:
        raise Unsafe from None
    return min(corners), max(corners)
