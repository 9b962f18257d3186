"""Draws tables, whose expressions are questions for TVM's analysers."""

from __future__ import annotations

from dataclasses import replace

from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.kernel.drawing.scope import binary, plus
from generators.kernel.drawing.stages import Stages
from generators.kernel.ir import Expr, Kernel, const
from generators.kernel.tables import tabulating

# The feature of a profile that asks for them.
TABLES = "tables"
_MOST_POINTS = 96


class _Tables(Stages):
    def _iterator_map(self, variables: list[Expr]) -> Expr:
        """The variables split, reversed, shifted and fused, as loops and layouts are."""
        choose, parts = self.choose, list(variables)
        for _ in range(choose.integer(1, 4)):
            x = parts.pop(choose.integer(0, len(parts) - 1))
            (low, high), form = self.span(x), choose.weighted(range(4), (5, 1.5, 1.5, 3))
            if form == 0 and self.has("floordiv") and self.has("floormod"):
                by = self.number(x.dtype, 0.04)
                halves = [binary(op, x, by) for op in ("floordiv", "floormod")]
                parts += choose.sample(halves, choose.choice((1, 2, 2)))
            elif form == 1:
                end = high if choose.chance(0.6) else self.number(x.dtype).value
                parts.append(binary("sub", const(end, x.dtype), x))
            elif form == 2 or not parts:
                parts.append(plus(x, -low if low else self.number(x.dtype, 0.3).value))
            else:
                parts.append(self._fused(parts.pop(choose.integer(0, len(parts) - 1)), x))
        x, *others = choose.sample(parts, len(parts))
        for inner in others:
            x = self._fused(x, inner)
        return binary("mul", x, self.number(x.dtype)) if choose.chance(0.25) else x

    def _fused(self, outer: Expr, inner: Expr) -> Expr:
        low, high = self.span(inner)
        scale = high - low + 1 if self.choose.chance(0.7) else self.number(outer.dtype).value
        return binary("add", binary("mul", outer, scale), inner)

    def kernel(self) -> Kernel:
        choose, dtype, room = self.choose, self.index_dtype(), _MOST_POINTS
        self._indices, self.dtypes, loops = (dtype,), [dtype], []
        # An answer is stored in the table's dtype, which a sound but wide bound would overflow.
        self.boundaries = 0.0
        for _ in range(choose.weighted((1, 2, 3), (4, 5, 1))):
            extent = min(choose.choice((*self.numbers, 6, 7, 16, 24)), room)
            start = self.number(dtype, 0.4) if self.has("loop_start", 0.25) else None
            loops.append(self.loop(const(extent, dtype), start))
            room //= extent
        self._offer(loops)
        variables = list(self.seen.integers)
        guards = [self.guard() for _ in range(2) if self.has("if", 0.2)]
        if choose.chance(0.45):
            x = self._iterator_map(variables)
        else:
            x = self.integer(dtype, choose.integer(1, 3))
        if choose.chance(0.25):
            x = self._comparison(x, 0) if choose.chance(0.7) else self.condition()
        table = tabulating(loops, x, guards)
        return replace(table, params=(*table.params, *self.params))


def draw(profile: Profile, choose: Chooser) -> Kernel:
    """Raises `Unsafe`. A condition may read memory, and it is then no table."""
    return _Tables(profile, choose).kernel()
