"""Whole kernels: stages that fill buffers, and statements that change them in place."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

from generators.core import dtypes
from generators.core.choices import Chooser
from generators.core.profile import Profile
from generators.kernel import inputs, ir
from generators.kernel.drawing import expressions, stages
from generators.kernel.drawing.scope import Tensor, Unsafe, binary, plus
from generators.kernel.drawing.stages import Stages
from generators.kernel.ir import Buffer, Expr, Kernel, call, const
from generators.kernel.scalars import is_real

OPERATORS = (
    *expressions.OPERATORS,
    *stages.OPERATORS,
    *("while", "break", "continue", "assume", "view", "ramp", "broadcast", "shuffle"),
)
# The feature of a profile that asks for kernels that can be scheduled.
REGULAR = "regular"


def _widened(x: Expr, lane: Expr, ramp: Expr) -> Expr:
    """With a ramp in place of the variable `lane`. Raises `Unsafe` if no vector can say that."""

    def wide(y: Expr) -> Expr:
        y = _widened(y, lane, ramp)
        return y if y.lanes > 1 else Expr("broadcast", y.dtype, (y,), None, ramp.lanes)

    if lane.value not in ir.used_names(x):
        return x
    if x == lane:
        return ramp
    fixed = x.args[:-1] if x.op == "load" else x.args[:1] if x.op == "if_then_else" else ()
    if x.op == "let" or x.op in ir.SCALAR_ONLY or lane.value in ir.used_names(fixed):
        raise Unsafe
    return x._replace(args=(*fixed, *map(wide, x.args[len(fixed) :])), lanes=ramp.lanes)


class _Kernels(Stages):
    def _place(self, target: Tensor) -> Expr:
        """As a load. Often one that an earlier statement touches."""
        again = self.earlier(lambda x: (x.op, x.value) == ("load", target.buffer.name), 0.5)
        return again or target.load([self.index(dim, 0.7) for dim in target.dims])

    def _store(self, target: Tensor) -> ir.Body:
        choose, place = self.choose, self._place(target)
        value = self.value(place.dtype, choose.integer(0, 2))
        self.seen.terms += [value, place]
        if choose.chance(0.5):
            # Every round then leaves its mark, and not only the last. It may build on another's.
            old = place if choose.chance(0.65) else self.read(target)
            value = self._updated(old, value)
        return (ir.Store(target.buffer.name, place.args, value),)

    def _updated(self, old: Expr, value: Expr) -> Expr:
        op = self.among(("add", "add", "add", "sub", "mul", "min", "max"))
        x, y = (old, value) if self.choose.chance(0.6) else (value, old)
        if op and op != "add" and old.dtype != "bool":
            with suppress(Unsafe):
                is_real(old.dtype) or self.span(call(op, x, y))
                return call(op, x, y)
        return self.combined(x, y)

    def _scalar(self) -> tuple[ir.Body, Tensor]:
        """A variable that can be assigned, as an accumulator is."""
        cell = self.tensor(Buffer(self.name("B"), (const(1),), self.dtype(), scope="local"))
        first = ir.Store(cell.buffer.name, (const(0),), self.value(cell.buffer.dtype, 0))
        self.seen.tensors.append(cell)
        self.seen.terms.append(cell.load(first.indices))
        return (ir.Allocate(cell.buffer), first), cell

    def _vector_store(self, target: Tensor) -> ir.Body:
        choose, last = self.choose, target.dims[-1]
        lanes, stride = choose.choice((4, 2, 4, 8, 3, 16)), choose.choice((1, 1, 1, 2, -1))
        width = (lanes - 1) * abs(stride)
        if last.op != "const" or width >= last.value or not self.has("broadcast"):
            return self._store(target)
        first = plus(self.index(plus(last, -width)), width * (stride < 0))
        ramp = Expr("ramp", first.dtype, (first, const(stride, first.dtype)), None, lanes)
        indices = (*map(self.index, target.dims[:-1]), ramp)
        with self.scope(), suppress(Unsafe):
            lane = self.know(ir.var(self.name("lane"), first.dtype), (0, last.value - 1))
            value = _widened(self.value(target.buffer.dtype, choose.integer(0, 2)), lane, ramp)
            if value.lanes == 1:
                value = Expr("broadcast", value.dtype, (value,), None, lanes)
            if self.has("shuffle", 0.25):
                both = (value, target.load(indices)._replace(lanes=lanes))
                picks = tuple(choose.integer(0, 2 * lanes - 1) for _ in range(lanes))
                value = Expr("shuffle", value.dtype, both, picks, lanes)
            return (ir.Store(target.buffer.name, indices, value),)
        return self._store(target)

    def _range(self, target: Tensor) -> ir.For:
        choose, dtype = self.choose, self.index_dtype()
        extent = choose.choice([*target.dims, const(choose.integer(1, 6), dtype)])
        if extent.op == "const" and extent.value > 3 and choose.chance(0.35):
            # The inside of a dim, as a stencil visits.
            first = const(int(self.has("loop_start", 0.5)))
            return self.loop(plus(extent, -choose.integer(1, 2)), first)
        if choose.chance(0.25 if self.seen.integers else 0.1):
            data = 0.1 if self.seen.integers else 1
            extent = self.fit(self.integer(dtype, choose.integer(0, 1), data), const(7, dtype))
            # Its end may lie before its start.
            extent = plus(extent, -2) if choose.chance(0.2) else extent
        start = None
        if self.has("loop_start", 0.3):
            start = plus(self.fit(self.integer(extent.dtype, 0), const(6, extent.dtype)), -2)
        return self.loop(extent, start, choose.integer(2, 3) if self.has("loop_step", 0.1) else 1)

    def _loop(self, target: Tensor, depth: int, like: ir.For | None = None) -> ir.Body:
        choose = self.choose
        loop = self.loop(like.extent, like.start, like.step) if like else self._range(target)
        extent = loop.extent
        short = loop.start.op == extent.op == "const" and 0 < extent.value <= 6
        kind = "unroll" if short and self.has("unroll", 0.2) else "serial"
        hints = self.hints() * (kind == "serial")
        with self.scope(kind) as seen:
            seen.integers.append(x := ir.var(loop.name, extent.dtype))
            seen.below += [x] * (extent == self.size and loop.start == const(0, x.dtype))
            body = self._statements(target, depth - 1)
            jump = next((x for x in ("break", "continue") if self.has(x, 0.1)), None)
            if jump and seen.inside <= {"serial"} and not hints:
                leaving = ir.If(self.condition(), (ir.Jump(jump),))
                body = (leaving, *body) if choose.chance(0.6) else (*body, leaving)
        return (replace(loop, body=body, kind=kind, annotations=hints),)

    def _while(self, target: Tensor, depth: int) -> ir.Body:
        dtype = self.index_dtype()
        counter = Buffer(self.name("B"), (const(1),), dtype, scope="local")
        count, limit = self.tensor(counter, (0, 6)).load([const(0)]), self.index(const(7, dtype))
        with self.scope():
            self.know(count, (0, 6))
            body = self._statements(target, depth - 1)
        step = ir.Store(counter.name, count.args, plus(count, self.choose.integer(1, 2)))
        loop = ir.While(binary("le", count, limit), (*body, step))
        return ir.Allocate(counter), replace(step, value=const(0, dtype)), loop

    def _branch(self, target: Tensor, depth: int, like: ir.If | None = None) -> ir.Body:
        choose, dtype = self.choose, target.buffer.dtype
        # For the condition and both branches to share.
        self.seen.terms.append(place := self._place(target))
        with self.scope() as seen:
            if like:
                condition = like.condition
                condition = condition.args[0] if condition.op == "likely" else condition
            elif dtype != "bool" and choose.chance(0.3):
                # The body may make it false.
                condition = call(choose.choice(ir.COMPARISONS), place, self.leaf(dtype, 0.5))
            elif dtype in dtypes.INTEGERS and choose.chance(0.15):
                condition = self.divisor_test(dtype)
            else:
                condition = self.guard() if choose.chance(0.5) else self.condition()
            seen.terms.append(condition)
            body = self._statements(target, depth - 1)
        self.seen.terms.append(condition)
        otherwise = self._statements(target, depth - 1) if choose.chance(0.35) else ()
        likely = self.has("likely", 0.25)
        return (ir.If(call("likely", condition) if likely else condition, body, otherwise),)

    def _assumption(self) -> ir.Body:
        x = self.integer(self.index_dtype(), 1, 0.3)
        low, high = self.span(x)
        return (
            ir.Assume(binary("le", x, high) if self.choose.chance(0.5) else binary("ge", x, low)),
        )

    def _statements(self, target: Tensor, depth: int) -> ir.Body:
        choose, body = self.choose, list[ir.Statement]()
        with self.scope():
            targets = [target]
            if depth and self.has("allocate", 0.08):
                defining, cell = self._scalar()
                body, targets = [*defining], [cell, target]
            for at in range(choose.weighted((1, 2, 3), (6, 3.5, 1)) + len(targets) - 1):
                target = targets[min(at, len(targets) - 1)]
                if at and choose.chance(0.25):
                    target = self.recent(self._written())
                # Neighbours with one range or one condition are what passes merge.
                last = body[-1] if body and choose.chance(0.5) else None
                if isinstance(last, ir.For):
                    body += self._loop(target, depth, last)
                    continue
                if isinstance(last, ir.If):
                    body += self._branch(target, depth, last)
                    continue
                body += self.lets()
                body += self._assumption() if self.has("assume", 0.06) else ()
                form = choose.weighted(range(4), (1.5, 4 if depth > 1 else 1, 3, 0.5)) * (depth > 0)
                if form == 1 or depth >= 3:
                    body += self._loop(target, depth)
                elif form == 2 and self.has("if"):
                    body += self._branch(target, depth)
                elif form == 3 and self.has("while") and self.has("allocate"):
                    body += self._while(target, depth)
                elif target.dims and self.has("ramp", 0.3):
                    body += self._vector_store(target)
                else:
                    body += self._store(target)
        return tuple(body)

    def _view(self, whole: Tensor) -> tuple[ir.Body, Tensor]:
        """Flat, from an offset, with a stride, or in rows of another length."""
        choose, dtype = self.choose, self.index_dtype()
        size = math.prod(dim.value for dim in whole.dims)
        offset = choose.integer(0, size // 2) * choose.chance(0.5)
        stride = choose.integer(1, 3) if self.has("strides", 0.4) else 1
        count = (size - offset - 1) // stride + 1
        row = choose.integer(1, min(count, 4))
        shape, strides = (
            ((count // row, row), (row * stride, stride)) if row > 1 else ((count,), (stride,))
        )
        buffer = replace(
            whole.buffer,
            name=self.name("V"),
            shape=tuple(const(x, dtype) for x in shape),
            strides=tuple(const(x, dtype) for x in strides) * (stride > 1),
            offset=const(offset, dtype) if offset else None,
        )
        return (ir.View(buffer, whole.buffer.name),), self.tensor(buffer, whole.span)

    def _written(self) -> list[Tensor]:
        return [t for t in self.seen.tensors if t.buffer.name[0] in "YB" and t.dims]

    def _in_place(self) -> ir.Body:
        written = self._written()
        fresh = not written or self.choose.chance(0.4)
        target = self.parameter("Y", self.dims(40), self.dtype()) if fresh else self.recent(written)
        self.seen.tensors += [target] * fresh
        body: ir.Body = ()
        fixed = all(dim.op == "const" for dim in target.dims) and not target.buffer.strides
        through = target
        if fixed and target.buffer not in self.temporaries and self.has("view", 0.4):
            body, view = self._view(target)
            self.seen.tensors.append(view)
            through = self.choose.choice((target, view, view))
        return (*body, *self._statements(through, 3))

    def kernel(self) -> Kernel:
        choose, body, unread = self.choose, list[ir.Statement](), list[Tensor]()
        self.regular = REGULAR in self.profile.features
        if self.has("symbolic", 0.35):
            self.size = ir.var("n", self.index_dtype())
            self.know(self.size, inputs.SIZES)
            self.seen.tensors.append(self.parameter("A", [self.size], self.dtype()))
        if not self.regular and choose.chance(0.2):
            self.params.append(scalar := ir.var("s", self.index_dtype()))
            self.know(scalar, inputs.reach(scalar.dtype))
        count = choose.weighted((1, 2, 3, 4), (3, 4, 2, 0.7) if self.regular else (5, 4, 1.5, 0.5))
        for left in reversed(range(count)):
            if not self.regular and (left or not unread) and choose.chance(0.35):
                body += self._in_place()
                continue
            dims, way = (
                self.dims(48),
                "temporary" if self.regular else self.among(("temporary", "allocate")),
            )
            if (written := self._written()) and choose.chance(0.35):
                # Most stages of a real kernel have the shape of the one before.
                dims = list(written[-1].dims)
            if left and way and choose.chance(0.8):
                target = Tensor(self.local_buffer(dims, self.dtype()))
                if way == "allocate":
                    body.append(ir.Allocate(target.buffer))
                else:
                    self.temporaries.append(target.buffer)
            else:
                target = self.parameter("Y", dims, self.dtype())
            needs = [tensor for tensor in unread if not left or choose.chance(0.7)]
            statements, tensor = self.fill(target, 8, needs=needs)
            body += statements
            self.seen.tensors.append(tensor)
            unread = [t for t in unread if t not in needs] + [tensor] * (
                tensor.buffer.name[0] == "B"
            )
        return self._with_own_lets(Kernel(tuple(self.params), tuple(body), tuple(self.temporaries)))

    def _with_own_lets(self, kernel: Kernel) -> Kernel:
        """An index that is used twice may hold a let."""

        def renamed(x: object) -> object:
            if not isinstance(x, Expr) or x.op != "let":
                return x
            name = ir.var(self.name("t"), x.args[0].dtype)
            used = ir.substituted(x.args[1], {x.value: name})
            return x._replace(args=(x.args[0], used), value=name.value)

        return ir.rewritten(kernel, renamed) if self._counts["t"] else kernel


def draw(profile: Profile, choose: Chooser) -> Kernel:
    """Raises `Unsafe`. What it gives may still have undefined behaviour."""
    return _Kernels(profile, choose).kernel()
