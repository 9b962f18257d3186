"""One call of an ATen operator while it is drawn: its operands, and its other arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from generators.core.choices import Chooser
from generators.core.data import tensor
from generators.core.profile import Profile
from generators.core.tensors import Array, Domain, Shape
from generators.model.builder import MAX_DRAWN_RANK, ModelBuilder, Value
from generators.model.program import INPUT
from generators.torch import sizes
from generators.torch.rule import ALL, FLOATS, SIZED, Rule

# The ways in which a module holds a tensor. A literal is written inside `forward`.
FORMS = ("parameter", "buffer", "attribute", "literal")
_WHOLE = (2, 1, 3, 0, -1, -2, 5)
_FRACTIONS = (0.5, 2.0, -1.5, 0.1, 2.5, 0.0, 1.0)


class Builder(ModelBuilder):
    # Gives what an operator is to change in place: this tensor, or a view of it.
    seen_through: Callable[[Value, tuple[int, int]], Value]

    def __init__(
        self, integer: Callable[[int, int], int], profile: Profile, everyday: bool = False
    ) -> None:
        """`everyday` tensors are mostly float32, and have unequal dims and elements, so that a
        wrong axis or argument shows in the result."""
        super().__init__(integer, profile)
        self.everyday = everyday
        # An export with dynamic dims is slow, and their faults hide others.
        if everyday or not self.chance(0.45):
            self.dynamic_sizes = []

    def dtype(self, allowed: Sequence[str] = ALL) -> str:
        usual = "float32" in allowed and "float32" in self.profile.dtypes
        return "float32" if usual and self.everyday and self.chance(0.8) else super().dtype(allowed)

    def rank(self, least: int = 0, most: int = MAX_DRAWN_RANK) -> int:
        return super().rank(max(least, min(2, most)) if self.everyday else least, most)

    def shape(self, rank: int | None = None, most: int | None = None, least: int = 0) -> Shape:
        if not self.everyday or rank is None or rank > 4:
            return super().shape(rank, most, max(least, int(self.everyday)))
        return tuple(self.sample(range(2, 6 + (rank < 3)), rank))

    def data(self, shape: Shape, dtype: str, domain: Domain | None = None) -> Array:
        if self.everyday:
            return tensor(self.rng(), "ordinary", shape, dtype, domain)
        return super().data(shape, dtype, domain)

    def constant_form(self, array: Array) -> str:
        # Nested lists cannot say the shape of an empty tensor.
        return self.choice(FORMS if 0 < array.size <= 24 else FORMS[:3])


def _category(dtype: str) -> int:
    """Promotion never goes to a lower one."""
    return 2 if dtype in FLOATS else int(dtype != "bool")


class Call(Chooser):
    def __init__(self, builder: Builder, rule: Rule, subject: Value | None = None) -> None:
        """`subject` must be the main operand."""
        super().__init__(builder.integer)
        self._builder, self.rule, self._subject = builder, rule, subject
        self.op, self.in_place = rule.name.removeprefix("aten."), rule.in_place
        self.operands: list[tuple[str, Value | None]] = []
        self.attrs: dict[str, Any] = {}
        self.results, self.everyday = 1, builder.everyday
        # The shape of its result depends on values, and few operators can be exported after that.
        self.is_last = False

    # Arguments that are not tensors.

    def set(self, /, **attrs: Any) -> None:
        self.attrs.update(attrs)

    def may(self, chance: float = 0.5, /, **options: Sequence[Any]) -> None:
        """Each of these is stated or left out."""
        if self.everyday:
            chance = 1 - (1 - chance) ** 2
        for name, values in options.items():
            if self.chance(chance):
                self.attrs[name] = self.choice(values)

    def dim(self, rank: int) -> int:
        """A scalar counts as having one."""
        return self.axis(max(rank, 1))

    def size_of(self, axis: int) -> str:
        """In a list of sizes, `operand.shape[axis]`, which stays dynamic."""
        return f"size{axis}"

    def compute_a_number(self) -> None:
        """Has one of the numbers that are stated depend on a dynamic dim, if any can."""
        b, names = self._builder, sizes.open_arguments(self.attrs)
        if not (b.dynamic_sizes and names):
            return
        x = self.operands[0][1] if self.operands else None
        axes = [at for at, dim in enumerate(x.shape if x else ()) if dim in b.dynamic_sizes]
        if not (x and axes):
            # A size that the rule has read is one of the first operand's.
            if any(sizes.reads_a_size(value) for value in self.attrs.values()):
                return
            axes, x = [0], self._take(SIZED, b.fresh([self.choice(b.dynamic_sizes)], "float32"))
        name, axis = self.choice(names), self.choice(axes)
        self.attrs[name] = sizes.computed(self, name, self.attrs[name], axis, x.shape[axis])

    def scalar(
        self, dtype: str, dtypes: Sequence[str] = ALL, domain: Domain | None = None
    ) -> float:
        """A Python number to go with a tensor of this dtype. It may promote it."""
        if dtype == "bool" and (self.in_place or self.chance(0.5)):
            return self.chance(0.5)
        promotes = not self.in_place and "float32" in dtypes and self.chance(0.3)
        pool = _FRACTIONS if promotes or (dtype in FLOATS and self.chance(0.6)) else _WHOLE
        nonzero = bool(domain and domain.nonzero)
        return self.choice([n for n in pool if (n >= 0 or dtype != "uint8") and (n or not nonzero)])

    def filling(self, dtype: str) -> float:
        """A Python number that a tensor of this dtype can hold."""
        if dtype in FLOATS and self.chance(0.1):
            return self.choice((-math.inf, math.inf))
        if dtype in ("int64", "float64") and self.chance(0.1):
            return (1 << 40) + 1
        return self.scalar(dtype, (dtype,))

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed())

    # Types.

    def allows(self, dtypes: Sequence[str]) -> bool:
        return any(dtype in self._builder.profile.dtypes for dtype in dtypes)

    def dtype(self, allowed: Sequence[str], evenly: bool = False) -> str:
        options = [dtype for dtype in allowed if dtype in self._builder.profile.dtypes]
        return self.choice(options) if evenly and options else self._builder.dtype(allowed)

    def partner(self, dtype: str, allowed: Sequence[str]) -> str:
        """For a further operand. What is changed in place cannot rise to a higher category."""
        if self.in_place:
            allowed = [other for other in allowed if _category(other) <= _category(dtype)]
        mixes = self.chance(0.05 if self.everyday else 0.25)
        return self.dtype(allowed, evenly=True) if mixes else dtype

    def shape(self, ranks: tuple[int, int] = (0, 3), empty: bool = True) -> Shape:
        return self._builder.shape(self._builder.rank(*ranks), 24, least=int(not empty))

    def broadcast_to(self, shape: Shape) -> Shape:
        if self.chance(0.55):
            return shape
        return tuple(1 if self.chance(0.3) else n for n in shape[self.integer(0, len(shape)) :])

    def broadcast_with(self, shape: Shape) -> Shape:
        if self.in_place or len(shape) > 3 or self.chance(0.8):
            return self.broadcast_to(shape)
        return (*self.shape((0, 1))[:1], *(self.integer(1, 3) if n == 1 else n for n in shape))

    # Tensors.

    def _take(self, slot: str, value: Value) -> Value:
        self.operands.append((slot, value))
        return value

    def main(
        self,
        slot: str = "self",
        *,
        dtypes: Sequence[str] = (),
        ranks: tuple[int, int] = (0, 4),
        shape: Shape | None = None,
        domain: Domain | None = None,
        empty: bool = True,
        least: int = 0,
        fresh: bool = False,
    ) -> Value:
        """The operand that the others are fitted to. A `fresh` one is contiguous, and no view."""
        b, dtypes, least = self._builder, dtypes or self.rule.dtypes, max(least, int(not empty))
        if self._subject:
            return self._take(slot, self._subject)
        if shape is None and not (fresh or self.in_place):
            return self._take(slot, b.pick(dtypes, *ranks, domain=domain, least=least, most=120))
        shape = b.shape(b.rank(*ranks), 60, least) if shape is None else shape
        dtype = b.dtype(dtypes)
        if not self.in_place:
            return self._take(slot, (b.fresh if fresh else b.operand)(shape, dtype, domain))
        # Only an input: a module that changed its own tensors would differ from run to run.
        target = b.fresh(shape, dtype, domain, INPUT)
        return self._take(slot, target if fresh or b.everyday else b.seen_through(target, ranks))

    def operand(self, slot: str, shape: Shape, dtype: str, domain: Domain | None = None) -> Value:
        # What an operator reads must not overlap what it writes.
        make = self._builder.fresh if self.in_place else self._builder.operand
        return self._take(slot, make(shape, dtype, domain))

    def weight(self, slot: str, shape: Shape, dtype: str, domain: Domain | None = None) -> Value:
        """An operand that a module would usually hold."""
        form = self.choice(FORMS[:2]) if self._builder.constant_rate and self.chance(0.6) else ""
        return self._take(slot, self._builder.fresh(shape, dtype, domain, form))

    def exactly(self, slot: str, values: Any, dtype: str) -> Value:
        return self._take(slot, self._builder.exact(values, dtype))

    def omit(self, slot: str) -> None:
        """None, in a list of tensors."""
        self.operands.append((slot, None))
