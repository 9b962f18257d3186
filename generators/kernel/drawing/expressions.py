"""Expressions, in the shapes that schedules and layouts make and that a simplifier's rules match.

Uniformly random ones find nothing: a rule needs one term twice, and constants that are related.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

from generators.core import dtypes
from generators.kernel import inputs, ir, scalars
from generators.kernel.drawing.scope import Draft, Tensor, Unsafe, binary, plus
from generators.kernel.ir import Expr, call, const
from generators.kernel.memory import width_of
from generators.kernel.scalars import is_real

ROUNDINGS = ("floor", "ceil", "trunc", "round", "nearbyint")
_OF_POSITIVES = ("log", "log2", "log10", "sqrt", "rsqrt")
FUNCTIONS = ("exp", "exp2", "exp10", *_OF_POSITIVES, "tanh", "sigmoid", "erf", "sin", "cos")
OPERATORS = (
    *(*ir.DIVISIONS, "min", "max", "select", "if_then_else", "cast", "let", "likely"),
    *(*scalars.SHIFTS, *scalars.BITWISE, "bitwise_not", "popcount", "clz"),
    *(*ROUNDINGS, *FUNCTIONS, "fabs", "pow", "isnan"),
)
_OPPOSITES: tuple[tuple[str, ...], ...] = (
    ("add", "sub"),
    ("min", "max"),
    scalars.SHIFTS,
    scalars.BITWISE,
)
_OPPOSITES += (("mul", "floordiv"), ("mul", "div"), ("floormod", "floordiv"), ("mod", "div"))
_MOST_ELEMENTS = 400
_MOST_INPUTS = 7
_REALS = (1.0, 2.0, 0.5, 0.0, -1.0, 3.0, 0.25, -2.0, 1.5, 0.1)
_EXPONENTS = (2.0, 2.0, 1.0, 3.0, 4.0, 0.0, -1.0, -2.0, 0.5, -0.5, 1.5)


class Expressions(Draft):
    def number(self, dtype: str, negative: float = 0.15) -> Expr:
        value = self.choose.choice(self.numbers)
        flips = dtype in dtypes.SIGNED and self.choose.chance(negative)
        return const(-value if flips else value, dtype)

    def constant(self, dtype: str, negative: float = 0.15) -> Expr:
        """As an operand: also zero, and the powers of two at which some dtype ends."""
        if not self.choose.chance(self.boundaries):
            return self.number(dtype, negative)
        return const(self.choose.choice(inputs.literals(dtype)), dtype)

    def _atom(self, dtype: str, data: float) -> Expr:
        if self.choose.chance(data):
            other = self.dtype()
            usable = other in dtypes.INTEGERS and self.has("cast")
            return ir.cast(self.load(other if usable else dtype), dtype)
        if not self.seen.integers:
            return self.number(dtype)
        return ir.cast(self.recent(self.seen.integers), dtype)

    def _scaled(self, x: Expr) -> Expr:
        factor = self.constant(x.dtype)
        return call("mul", factor, x) if self.choose.chance(0.15) else call("mul", x, factor)

    def _affine(self, dtype: str, data: float) -> Expr:
        choose, total = self.choose, None
        for _ in range(choose.weighted((1, 2, 3), (5, 4, 1))):
            term = self._atom(dtype, data)
            term = self._scaled(term) if choose.chance(0.45) else term
            total = call("sub" if choose.chance(0.2) else "add", total, term) if total else term
        assert total
        if choose.chance(0.5):
            op, number = choose.choice(("add", "add", "sub", "from")), self.constant(dtype, 0)
            total = call("sub", number, total) if op == "from" else call(op, total, number)
        return total

    def sibling(self, x: Expr) -> Expr:
        """The same shape, with one constant or variable changed."""
        if x.op == "const" and x.dtype in dtypes.INTEGERS:
            return self.number(x.dtype)
        if x.op == "var":
            return self.recent([x, *(y for y in self.seen.integers if y.dtype == x.dtype)])
        if x.op in ("load", "let") or not x.args or x.op in scalars.SHIFTS:
            return x
        at = self.choose.integer(0, len(x.args) - 1)
        return x._replace(args=(*x.args[:at], self.sibling(x.args[at]), *x.args[at + 1 :]))

    def _divisions(self, x: Expr, other: Callable[[], Expr]) -> Expr:
        choose, dtype = self.choose, x.dtype
        op = self.among(("floordiv", "floormod", "floordiv", "floormod", "div", "mod"))
        if not op:
            return x
        quotient, rest = ("div", "mod") if op in ("div", "mod") else ("floordiv", "floormod")
        by = self.constant(dtype, 0.08)
        if tested := [y for y in self.seen.nonzero if y.dtype == dtype]:
            by = tested[-1]
        elif choose.chance(0.12):
            low, high = self.span(by := self._atom(dtype, 0.2))
            negative = dtype in dtypes.SIGNED and choose.chance(0.25)
            by = plus(by, min(0, -1 - high) if negative else max(0, 1 - low))
        form = choose.integer(0, 8) if self.has(quotient) and self.has(rest) else 0
        whole, part, again = call(quotient, x, by), call(rest, x, by), self.number(dtype, 0.05)
        if form == 4:
            # Put together again, as a fused loop's variable is, or in another order.
            scale = by if choose.chance(0.5) else again
            first, second = (whole, part) if choose.chance(0.7) else (part, whole)
            return call("add", call("mul", first, scale), second)
        if form == 5:
            return call(rest, whole, again) if choose.chance(0.5) else call(quotient, part, again)
        if form == 6:
            return call("sub", x, call("mul", whole, by) if choose.chance(0.6) else part)
        if form == 7:
            return call(op, call("add", call("mul", x, again), other()), by)
        if form == 8:
            return call(op, call("add", x, plus(by, -1)), by)
        return call(op, x, by)

    def divisor_test(self, dtype: str) -> Expr:
        """A condition under which the present scope divides by what may otherwise be zero."""
        x = self._atom(dtype, 0.5)
        self.seen.nonzero.append(x)
        return call(self.choose.choice(("ne", "ne", "gt")), x, const(0, dtype))

    def _tested_division(self, x: Expr, other: Callable[[], Expr]) -> Expr:
        with self.scope():
            test, quotient = self.divisor_test(x.dtype), self._divisions(x, other)
            span = self.span(whole := call("if_then_else", test, quotient, self.number(x.dtype)))
        self.seen.spans[whole] = span
        return whole

    def _bits(self, x: Expr, other: Callable[[], Expr]) -> Expr:
        counted = ("popcount", "clz") if x.dtype in ("int32", "int64", "uint32", "uint64") else ()
        op = self.among((*scalars.SHIFTS * 2, *scalars.BITWISE * 2, "bitwise_not", *counted))
        if op in scalars.SHIFTS:
            most = 8 * width_of(x.dtype) - 1 if self.choose.chance(self.boundaries) else 4
            fixed = const(self.choose.choice((self.choose.integer(0, most), most)), x.dtype)
            masked = call("bitwise_and", other(), const(3, x.dtype))
            return call(op, x, masked if self.has("bitwise_and", 0.2) else fixed)
        if op in scalars.BITWISE:
            return call(op, x, other() if self.choose.chance(0.4) else self.constant(x.dtype))
        # TVM gives clz the type int32, whatever its operand's.
        return call(op, x) if op and (op != "clz" or x.dtype == "int32") else x

    def _chained(self, x: Expr) -> Expr:
        """Its last operator once more, or one that may undo it. Rewrites fold such pairs."""
        related = [op for ops in _OPPOSITES if x.op in ops for op in ops]
        if is_real(x.dtype):
            related = [op for op in related if op != "floordiv"]
        if not (op := self.among(related)):
            return x
        return call(op, x, x.args[1] if self.choose.chance(0.5) else self.sibling(x.args[1]))

    def _choice(self, op: str, x: Expr, y: Expr) -> Expr:
        """Between what it compares: `min`, `max` or an absolute value, written out."""
        test = call(self.choose.choice(ir.COMPARISONS), x, y)
        if x.dtype not in dtypes.UNSIGNED and self.choose.chance(0.25):
            zero = const(0.0 if is_real(x.dtype) else 0, x.dtype)
            test, y = test._replace(args=(x, zero)), call("sub", zero, x)
        return call(op, test, *self.choose.sample((x, y), 2))

    def _integer(self, dtype: str, depth: int, data: float) -> Expr:
        if depth <= 0:
            again = self.earlier(lambda x: x.dtype == dtype and bool(data), 0.15)
            return again or self._affine(dtype, data)
        choose, x = self.choose, self._integer(dtype, depth - 1, data)

        def other() -> Expr:
            way = choose.integer(0, 5)
            if way < 2:
                return self.sibling(x)
            if way == 2:
                return choose.choice([y for y in (x, *x.args) if y.dtype == dtype])
            return self.constant(dtype) if way == 3 else self._integer(dtype, depth - 2, data)

        form = choose.weighted(range(9), (10, 5, 4, 2.5, 2, 1.5, 0.5, 0.5, 2.5))
        if form == 0:
            tests = self.has("if_then_else") and choose.chance(0.06)
            return self._tested_division(x, other) if tests else self._divisions(x, other)
        if form == 1:
            way = choose.choice(("add", "sub", "add", "sub", "mul", "scale"))
            return self._scaled(x) if way == "scale" else call(way, x, other())
        if form == 2 and (op := self.among(("min", "max"))):
            return call(op, x, other() if choose.chance(0.6) else self._within(x))
        if form == 3 and (op := self.among(("select", "if_then_else"))):
            if choose.chance(0.35):
                return self._choice(op, x, other())
            return call(op, self._comparison(x, data), x, other())
        if form == 4:
            return self._bits(x, other)
        if form == 5 and self.has("cast"):
            through = choose.choice([t for t in self.profile.dtypes if not is_real(t)] or [dtype])
            if through != "bool" and choose.chance(0.5):
                return ir.cast(self._integer(through, depth - 1, data), dtype)
            return ir.cast(ir.cast(x, through), dtype)
        if form == 6 and self.has("let"):
            name = ir.var(self.name("t"), dtype)
            self.seen.spans[name] = self.span(x)
            used = call("add", self._divisions(name, other), name)
            self.seen.spans[bound := Expr("let", dtype, (x, used), name.value)] = self.span(used)
            return bound
        if form == 7 and self.has("cast"):
            return call("add", x, ir.cast(self._comparison(x, data), dtype))
        return self._chained(x) if form == 8 else x

    def integer(self, dtype: str, depth: int, data: float = 0.0) -> Expr:
        """`data` is how often a leaf is loaded."""
        for attempt in range(4):
            with suppress(Unsafe):
                self.span(x := self._integer(dtype, depth - attempt, data))
                return x
        return self.load(dtype) if data > 0.2 else const(1, dtype)

    def _within(self, x: Expr) -> Expr:
        """A constant that it may reach, often at an end of its range."""
        if self.choose.chance(self.boundaries):
            return self.constant(x.dtype)
        low, high = self.span(x)
        low, high = max(low, -99), min(high, 99)
        ends = self.choose.chance(0.4) or low > high
        return const(
            self.choose.choice((low, high)) if ends else self.choose.integer(low, high), x.dtype
        )

    def _comparison(self, x: Expr, data: float) -> Expr:
        op = self.choose.choice(("lt", "lt", *ir.COMPARISONS))
        way = self.choose.integer(0, 4)
        other = self._within(x) if way < 3 else self.sibling(x) if way == 3 else None
        other = other or self._integer(x.dtype, 0, data)
        return call(op, other, x) if self.choose.chance(0.2) else call(op, x, other)

    def condition(self, depth: int = 1) -> Expr:
        choose = self.choose
        if tested := self.earlier(lambda x: x.dtype == "bool", 0.25):
            return call("not", tested) if choose.chance(0.25) else tested
        if depth and choose.chance(0.3):
            first = self.condition(depth - 1)
            if choose.chance(0.2):
                return call("not", first)
            second = self.sibling(first) if choose.chance(0.5) else self.condition(0)
            with suppress(Unsafe):
                self.span(second)
                return call(choose.choice(("and", "or")), first, second)
            return first
        if (dtype := self.dtype()) == "bool":
            return self.load(dtype)
        if choose.chance(0.3 if is_real(dtype) else 0.15):
            if is_real(dtype) and dtype not in dtypes.NARROW and self.has("isnan", 0.1):
                return Expr("isnan", "bool", (self.load(dtype),))
            return call(choose.choice(ir.COMPARISONS), self.load(dtype), self.leaf(dtype, 0.6))
        data = 0.6 * (not is_real(dtype) and choose.chance(0.25))
        x = self.integer(dtype if data else self.index_dtype(), choose.integer(0, 2), data)
        with suppress(Unsafe):
            self.span(found := self._comparison(x, data))
            return found
        return call("lt", x, const(1, x.dtype))

    def guard(self) -> Expr:
        """A condition that narrows a range in the present scope, so that what follows needs it."""
        x = self.integer(self.index_dtype(), self.choose.integer(-1, 1))
        (low, high), point = self.span(x), self._within(x)
        if not low <= point.value <= high or any(y.op == "let" for y in ir.walk(x)):
            return self.condition()
        op = self.choose.choice(("lt", "le", "gt", "ge", "eq"))
        low = max(low, point.value + (op == "gt")) if op in ("gt", "ge", "eq") else low
        high = min(high, point.value - (op == "lt")) if op in ("lt", "le", "eq") else high
        if low <= high and x.op != "const":
            self.know(x, (low, high))
        return call(op, x, point)

    def fit(self, x: Expr, dim: Expr) -> Expr:
        """Brought into the range of a dim, in one of the ways that kernels do that."""
        low, high = self.span(x)
        if dim.op == "const" and high - low < dim.value:
            return plus(x, max(-low, min(0, dim.value - 1 - high)))
        if (
            self.has("min")
            and self.has("max")
            and (self.choose.chance(0.3) or not self.has("floormod"))
        ):
            return binary("min", binary("max", x, 0) if low < 0 else x, plus(dim, -1))
        return binary("floormod", x, dim) if self.has("floormod") else const(0, dim.dtype)

    def index(self, dim: Expr, plain: float = 0.55) -> Expr:
        seen = self.seen
        fitting = seen.below
        if dim.op == "const":
            spans = ((x, seen.spans[x]) for x in seen.integers)
            fitting = [x for x, (low, high) in spans if 0 <= low < high < dim.value]
        if fitting and self.choose.chance(plain):
            x = self.recent(fitting)
            if dim.op == "const" and self.choose.chance(0.3):
                # A neighbour, where there is room for one.
                low, high = seen.spans[x]
                return plus(x, self.choose.integer(-min(low, 2), min(dim.value - 1 - high, 2)))
            return binary("sub", plus(dim, -1), x) if self.choose.chance(0.1) else x
        data = 0.5 * self.choose.chance(0.04)
        return self.fit(self.integer(self.index_dtype(), self.choose.integer(0, 2), data), dim)

    def _new_input(self, dtype: str) -> Expr:
        """Just large enough for its indices, so that one that is off by one leaves it."""
        indices, shape = [], list[Expr]()
        for _ in range(self.choose.weighted((1, 2, 3, 0), (10, 7, 1, 0.3))):
            x = self._atom(self.index_dtype(), 0)
            if self.choose.chance(0.5):
                x = self.integer(x.dtype, self.choose.integer(0, 2))
            low, high = self.span(x)
            x, length = plus(x, max(0, -low)), high + 1 + max(0, -low)
            room = _MOST_ELEMENTS // math.prod(self.span(dim)[1] for dim in shape)
            dim = const(max(1, min(length, room, 64)), self.index_dtype())
            dim = self.size if self.size and x in self.seen.below else dim
            indices.append(x if length <= self.span(dim)[1] else self.fit(x, dim))
            shape.append(dim)
        self.seen.tensors.append(tensor := self.parameter("A", shape, dtype))
        return tensor.load(indices)

    def read(self, tensor: Tensor) -> Expr:
        indices = [self.index(dim) for dim in tensor.dims]
        if not (indices and self.has("if_then_else", 0.12)):
            return tensor.load(indices)
        # As padding does.
        at, dtype = self.choose.integer(0, len(indices) - 1), tensor.buffer.dtype
        indices[at] = x = plus(self.integer(self.index_dtype(), 0), -self.choose.integer(0, 2))
        inside = call("and", binary("ge", x, 0), binary("lt", x, tensor.dims[at]))
        zero = const(0.0 if is_real(dtype) else 0, dtype)
        return call("if_then_else", inside, tensor.load(indices), zero)

    def load(self, dtype: str) -> Expr:
        if again := self.earlier(lambda x: (x.op, x.dtype) == ("load", dtype), 0.3):
            return again
        alike = [tensor for tensor in self.seen.tensors if tensor.buffer.dtype == dtype]
        full = len(self.params) >= _MOST_INPUTS
        if alike and (full or self.choose.chance(0.7)):
            return self.read(self.recent(alike))
        return self._new_input(dtype)

    def real_number(self, dtype: str) -> Expr:
        unusual = self.choose.chance(self.boundaries)
        return const(self.choose.choice(inputs.literals(dtype) if unusual else _REALS), dtype)

    def leaf(self, dtype: str, constant: float) -> Expr:
        """A constant, with that chance, or a load."""
        if not self.choose.chance(constant):
            return self.load(dtype)
        return self.real_number(dtype) if is_real(dtype) else self.constant(dtype)

    def _function(self, x: Expr) -> Expr:
        op, dtype = self.among(FUNCTIONS), x.dtype
        if op in _OF_POSITIVES:
            x = call("add", call("mul", x, x), const(0.5, dtype))
        if op and self.has("cast", 0.01):
            return ir.cast(call(op, self.fit(self.integer("int32", 0), const(4))), dtype)
        return call(op, x) if op else x

    def real(self, dtype: str, depth: int) -> Expr:
        choose = self.choose
        if depth <= 0:
            named = [x for x in self.seen.others if x.dtype == dtype]
            if named and choose.chance(0.4):
                return choose.choice(named)
            if again := self.earlier(lambda x: x.dtype == dtype, 0.15):
                return again
            if self.has("cast", 0.15):
                return ir.cast(self.integer(self.index_dtype(), choose.integer(0, 2), 0.1), dtype)
            return self.load(dtype)
        x, form = (
            self.real(dtype, depth - 1),
            choose.weighted(range(9), (10, 1.5, 2, 2.5, 1.5, 1.5, 1.5, 0.7, 1)),
        )

        def other() -> Expr:
            way = choose.integer(0, 7)
            if way < 3:
                return self.real_number(dtype)
            again = choose.choice([y for y in (x, *x.args) if y.dtype == dtype])
            return again if way == 3 else self.real(dtype, depth - 2)

        if form == 1 and self.has("div"):
            y = self.load(dtype)
            positive = call("add", call("mul", y, y), const(1.0, dtype))
            return call(
                "div",
                x,
                const(choose.choice((2.0, 3.0, -4.0)), dtype) if choose.chance(0.6) else positive,
            )
        if form == 2 and (op := self.among(("min", "max"))):
            return call(op, x, other())
        if form == 3 and (op := self.among(("select", "if_then_else"))):
            if choose.chance(0.35):
                return self._choice(op, x, other())
            return call(op, self.condition(), x, other())
        if form == 4:
            return self._function(x)
        if form == 5 and (op := self.among((*ROUNDINGS, "fabs"))):
            return call(op, call("add", x, const(0.5, dtype)) if choose.chance(0.3) else x)
        if form == 6 and self.has("cast"):
            through = choose.choice(self.profile.dtypes)
            if through not in dtypes.UNSIGNED and choose.chance(0.35):
                return ir.cast(ir.cast(x, through), dtype)
            return call("add", x, ir.cast(self.value(through, 0), dtype))
        if form == 7 and self.has("pow"):
            return call("pow", x, const(choose.choice(_EXPONENTS), dtype))
        if form == 8:
            return self._chained(x)
        operands = [x, other()][:: -1 if choose.chance(0.3) else 1]
        return call(choose.choice(("add", "add", "sub", "mul")), *operands)

    def value(self, dtype: str, depth: int) -> Expr:
        if dtype == "bool":
            return self.condition()
        if again := self.earlier(lambda x: x.dtype == dtype, 0.15):
            return again
        if self.choose.chance(0.12):
            # Fills and copies are what passes single out.
            return self.leaf(dtype, 0.4)
        if is_real(dtype):
            return self.real(dtype, depth)
        if is_real(other := self.dtype()) and dtype in dtypes.SIGNED and self.has("cast", 0.15):
            return ir.cast(self.real(other, self.choose.integer(0, 1)), dtype)
        indexed = dtype in dtypes.INDICES and self.choose.chance(0.5)
        return self.integer(dtype, depth, 0.05 if indexed else 0.7)

    def combined(self, x: Expr, y: Expr) -> Expr:
        """Something that depends on both, of the dtype of the first."""
        if x.dtype == "bool":
            return call("ne", x, ir.cast(y, "bool"))
        if is_real(y.dtype) and not is_real(x.dtype):
            y = call("gt", y, const(0.0, y.dtype))
        total = call("add", x, y := ir.cast(y, x.dtype))
        try:
            is_real(x.dtype) or self.span(total)
        except Unsafe:
            return call("bitwise_xor", x, y) if self.has("bitwise_xor") else y
        return total
