"""Loop nests that fill a buffer, in the forms that schedules leave behind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from generators.core import dtypes
from generators.kernel import ir, scalars
from generators.kernel.drawing.expressions import Expressions
from generators.kernel.drawing.scope import Span, Tensor, binary, converted, plus
from generators.kernel.ir import Buffer, Expr, call, const
from generators.kernel.scalars import is_real
from generators.kernel.validity import is_one_stage

OPERATORS = (
    *("block", "reduce", "where", "match", "temporary", "allocate", "strides", "symbolic"),
    *("parallel", "vectorized", "unroll", "vthread", "loop_start", "loop_step", "if"),
    *dict.fromkeys(ir.ANNOTATIONS.values()),
)
_LENGTHS = (4, 2, 3, 8, 4, 5, 6, 7, 1, 12, 16)


@dataclass
class _Nest:
    # With no bodies yet, from the outermost on.
    loops: list[ir.For] = field(default_factory=list)
    # The place in each dim, and the conditions for being inside.
    places: list[Expr] = field(default_factory=list)
    conditions: list[Expr] = field(default_factory=list)
    # The dims that are reduced, and the names of their loops.
    reduced: Sequence[Expr] = ()
    reducing: set[str] = field(default_factory=set)


def _variable(loop: ir.For) -> Expr:
    return ir.var(loop.name, loop.extent.dtype)


def nested(loops: Sequence[ir.For], body: ir.Body) -> ir.Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


class Stages(Expressions):
    # Only what schedules are documented for: see `is_regular`.
    regular = False

    def dims(self, most: int) -> list[Expr]:
        """Of about this many elements at most."""
        dims: list[Expr] = []
        for _ in range(self.choose.weighted((1, 2, 3), (5, 6, 1))):
            length = min(self.choose.choice((*_LENGTHS, *self.numbers[:4])), max(most, 1))
            symbolic = self.size and self.size not in dims and most > 5 and self.choose.chance(0.4)
            dims.append(self.size if self.size and symbolic else const(length, self.index_dtype()))
            most //= self.span(dims[-1])[1]
        return dims

    def loop(self, extent: Expr, start: Expr | None = None, step: int = 1) -> ir.For:
        """Its variable's range is known from now on, but it is not yet offered to expressions."""
        start = converted(start or const(0), extent.dtype)
        loop = ir.For(self.name("i"), start, extent, (), step=step)
        low, high = self.span(start)
        self.seen.spans[_variable(loop)] = low, max(low, high + self.span(extent)[1] - 1)
        return loop

    def _cover(self, nest: _Nest, dim: Expr, reduces: bool) -> None:
        """Add loops that visit each place of a dim once."""
        choose, form = self.choose, 0 if self.regular else self.choose.integer(0, 9)
        loops, splits = [self.loop(dim)], form in (6, 7, 8) and self.has("floordiv")
        place = _variable(loops[0])
        if form == 3 and self.has("loop_start"):
            start = self.number(dim.dtype, 0.3)
            loops = [self.loop(dim, start)]
            place = plus(_variable(loops[0]), -start.value)
        elif form == 4 and not reduces:
            place = binary("sub", plus(dim, -1), place)
        elif form == 5 and self.has("loop_step", 0.5) and dim.op == "const":
            step = choose.integer(2, 3)
            extent = const(dim.value * step - choose.integer(0, step - 1), dim.dtype)
            loops = [self.loop(extent, None, step)]
            place = binary("floordiv", _variable(loops[0]), step)
        elif splits:
            factor = choose.choice((2, 3, 4, 4, 8))
            count = binary("floordiv", plus(dim, factor - 1), factor)
            count = const(-(-dim.value // factor), dim.dtype) if dim.op == "const" else count
            outer, inner = self.loop(count), self.loop(const(factor, dim.dtype))
            base, ragged = (
                binary("mul", _variable(outer), factor),
                dim.op != "const" or dim.value % factor,
            )
            loops, place = [outer, inner], binary("add", base, _variable(inner))
            if ragged and self.has("min", 0.25):
                loops[1] = replace(
                    inner, extent=binary("min", inner.extent, binary("sub", dim, base))
                )
            elif ragged:
                nest.conditions.append(binary("lt", place, dim))
        nest.loops += loops
        nest.places.append(place)
        nest.reducing |= {loop.name for loop in loops if reduces}

    def _nest(self, dims: Sequence[Expr], reduced: Sequence[Expr]) -> _Nest:
        nest, choose = _Nest(reduced=reduced), self.choose
        fusible = len(dims) > 1 and dims[1].op == "const" and dims[0].dtype == dims[1].dtype
        if fusible and not self.regular and self.has("floordiv") and self.has("floormod", 0.25):
            count = binary("mul", dims[0], dims[1])
            fixed = dims[0].op == "const"
            self._cover(nest, const(self.span(count)[1], count.dtype) if fixed else count, False)
            nest.places = [binary(op, nest.places[0], dims[1]) for op in ("floordiv", "floormod")]
        for dim in dims[len(nest.places) :]:
            self._cover(nest, dim, False)
        for dim in reduced:
            self._cover(nest, dim, True)
        names = {loop.name for loop in nest.loops}
        free = not any(ir.used_names(loop.extent) & names for loop in nest.loops)
        if free and not self.regular and choose.chance(0.3):
            nest.loops = choose.sample(nest.loops, len(nest.loops))
        return nest

    def _kinds(self, nest: _Nest, serial: int) -> None:
        """The first loops, as many as `serial`, must keep their order."""
        inside, copies = set(self.seen.inside), 1
        for at, loop in enumerate(nest.loops):
            fixed = loop.start.op == loop.extent.op == "const"
            free = at >= serial and loop.name not in nest.reducing and "vectorized" not in inside
            last = all(other.name in nest.reducing for other in nest.loops[at + 1 :])
            short = fixed and loop.extent.value * copies <= 16
            kind = "serial"
            if (
                free
                and fixed
                and loop.extent.value <= 32
                and self.has("vectorized", 0.45 if last else 0.05)
            ):
                kind = "vectorized"
            elif free and "parallel" not in inside and not at and self.has("parallel", 0.12):
                kind = "parallel"
            elif (
                free
                and short
                and "vthread" not in inside
                and not any(ir.constructs(loop))
                and self.has("vthread", 0.12)
            ):
                kind = "vthread"
            elif short and self.has("unroll", 0.15):
                kind = "unroll"
            copies *= loop.extent.value if kind in ("unroll", "vthread") else 1
            inside.add(kind)
            nest.loops[at] = replace(loop, kind=kind, annotations=self.hints() * (kind == "serial"))

    def hints(self) -> ir.Annotations:
        if self.has("partition_hint", 0.12):
            return (("pragma_loop_partition_hint", 1),)
        if self.has("auto_unroll", 0.08):
            explicit = ("pragma_unroll_explicit", self.choose.integer(0, 1))
            return ("pragma_auto_unroll_max_step", self.choose.choice((4, 16))), explicit
        return ()

    def local_buffer(self, shape: Sequence[Expr], dtype: str) -> Buffer:
        fixed = all(dim.op == "const" for dim in shape)
        scope = "local" if fixed and self.choose.chance(0.4) else "global"
        buffer = Buffer(self.name("B"), tuple(shape), dtype, scope=scope)
        if not fixed or self.regular or not self.has("strides", 0.15):
            return buffer
        strides = [self.choose.integer(1, 2)]
        for dim in shape[:0:-1]:
            strides.insert(0, strides[0] * (dim.value + self.choose.integer(0, 2)))
        return replace(buffer, strides=tuple(const(x, shape[0].dtype) for x in strides))

    def _producer(self, outer: Sequence[ir.For], shared: bool) -> tuple[ir.Body, Tensor]:
        """A stage inside another's loops. If `shared`, it fills a stretch of a whole temporary."""
        dtype, length = self.dtype(), const(self.choose.integer(1, 5), self.index_dtype())
        if not shared:
            shape = [length] if self.choose.chance(0.7) else self.dims(8)
            return self.fill(Tensor(self.local_buffer(shape, dtype)), 6, nests=False)
        start = binary("mul", _variable(outer[-1]), self.choose.integer(1, length.value + 1))
        start = self.integer(start.dtype, 1) if self.choose.chance(0.3) else start
        start = plus(start, -self.span(start)[0])
        if self.span(start)[1] > 200 or any(x.op == "let" for x in ir.walk(start)):
            start = const(1, start.dtype)
        whole = const(self.span(start)[1] + length.value + self.choose.integer(0, 2), start.dtype)
        self.temporaries.append(buffer := self.local_buffer([whole], dtype))
        return self.fill(Tensor(buffer, stretch=(start, length)), 6, nests=False)

    def _pipelined(self, loop: ir.For, stages: int) -> ir.For:
        later = sorted(self.choose.integer(0, 2) for _ in range(stages - 1))
        numbers = ((ir.PIPELINE, (0, *later)), ("software_pipeline_order", tuple(range(stages))))
        return replace(loop, annotations=numbers)

    def fill(
        self, target: Tensor, most: int, nests: bool = True, needs: Sequence[Tensor] = ()
    ) -> tuple[ir.Body, Tensor]:
        """Statements that write every element, reading `needs` among others, and what they give."""
        choose, dtype = self.choose, target.buffer.dtype
        reduces = dtype != "bool" and self.has("reduce", 0.3 if nests else 0.1)
        with self.scope() as seen:
            nest = self._nest(target.dims, self.dims(most)[:2] if reduces else ())
            holds = nests and not self.regular and nest.loops and choose.chance(0.4)
            depth = choose.integer(1, len(nest.loops)) if holds else 0
            shared = self.has("temporary", 0.4)
            way = "shared" if shared else self.among(("temporary", "allocate"))
            depth *= bool(way) and (way != "allocate" or "block" not in seen.inside)
            if not self.regular:
                self._kinds(nest, depth * shared)
            outer, before = nest.loops[:depth], list[ir.Statement]()
            seen.inside |= {loop.kind for loop in outer} | (
                {"block"} if depth and way == "temporary" else set()
            )
            self._offer(outer)
            made: list[Tensor] = []
            for _ in range(choose.integer(1, 2) if depth else 0):
                body, tensor = self._producer(outer, shared)
                seen.tensors.append(tensor)
                before, made = [*before, *body], [*made, tensor]
            seen.inside |= {loop.kind for loop in nest.loops}
            self._offer(nest.loops[depth:])
            body, span = self._element(target, nest, [*needs, *made])
        body = (*before, *nested(nest.loops[depth:], body))
        if depth and not shared:
            body = self._holding(outer, body, [tensor.buffer for tensor in made], way == "allocate")
        return nested(outer, body), replace(
            self.tensor(target.buffer, span), stretch=target.stretch
        )

    def _holding(
        self, outer: list[ir.For], body: ir.Body, buffers: list[Buffer], plain: bool
    ) -> ir.Body:
        """The body with its own buffers. The last of the loops may become a pipeline."""
        if plain:
            return (*map(ir.Allocate, buffers), *body)
        last = outer[-1]
        steady = last.kind == "serial" and not last.annotations and last.step == 1
        staged = all(map(is_one_stage, body))
        if steady and staged and self.has("pipeline", 0.5):
            outer[-1] = self._pipelined(last, len(body))
        elif steady and isinstance(body[0], ir.For) and self.has("double_buffer", 0.5):
            first = ir.Block(
                self.name("b"), (), body[:1], annotations=(("double_buffer_scope", 0),)
            )
            body = (first, *body[1:])
        return (ir.Block(self.name("b"), (), body, buffers=tuple(buffers)),)

    def _offer(self, loops: Sequence[ir.For]) -> None:
        for loop in loops:
            self.seen.integers.append(x := _variable(loop))
            if loop.extent == self.size and not any(ir.constructs(replace(loop, kind="serial"))):
                self.seen.below.append(x)

    def _axes(
        self, target: Tensor, nest: _Nest, dims: Sequence[Expr]
    ) -> tuple[list[ir.Axis], list[Expr]]:
        """Enter a block, which sees no loop's variable. Gives its axes and the indices to write."""
        seen, axes = self.seen, list[ir.Axis]()

        def hides(x: Expr) -> bool:
            return any(name.startswith("i") for name in ir.used_names(x))

        def axis(kind: str, value: Expr, extent: Expr) -> Expr:
            dtype, name = max(value.dtype, extent.dtype), self.name("v")
            axes.append(
                ir.Axis(name, kind, *(converted(x, dtype) for x in (const(0), extent, value)))
            )
            x = self.know(ir.var(name, dtype), (0, self.span(extent)[1] - 1))
            seen.below += [x] * (extent == self.size)
            return x

        seen.integers[:] = [x for x in seen.integers if not hides(x)]
        seen.below[:] = [x for x in seen.below if not hides(x)]
        for at, tensor in enumerate(seen.tensors):
            if tensor.stretch and hides(start := tensor.stretch[0]):
                x = axis("opaque", start, const(self.span(start)[1] + 1, start.dtype))
                seen.tensors[at] = replace(tensor, stretch=(x, tensor.stretch[1]))
        count = len(target.dims)
        places = zip(target.places(nest.places[:count]), target.buffer.shape, strict=True)
        indices = [axis("spatial", place, dim) for place, dim in places]
        for place, dim in zip(nest.places[count:], dims[count:], strict=True):
            axis("reduce", place, dim)
        return axes, indices

    def _matched(self) -> tuple[ir.Match, ...]:
        """A row of a buffer, as a buffer of the block."""
        rows = [
            tensor
            for tensor in self.seen.tensors
            if tensor.dims and tensor.dims[-1].op == "const" and not tensor.buffer.strides
        ]
        if self.regular or not rows or not self.has("match", 0.3):
            return ()
        whole = self.recent(rows)
        last = whole.dims[-1]
        length = self.choose.integer(1, last.value)
        starts = [self.index(dim) for dim in (*whole.dims[:-1], plus(last, 1 - length))]
        buffer = replace(
            whole.buffer, name=self.name("M"), shape=(const(length, last.dtype),), offset=None
        )
        self.seen.tensors.append(self.tensor(buffer, whole.span))
        return (ir.Match(buffer, whole.buffer.name, whole.places(starts)),)

    def _element(
        self, target: Tensor, nest: _Nest, needs: Sequence[Tensor]
    ) -> tuple[ir.Body, Span]:
        choose, buffer, count = self.choose, target.buffer, len(target.dims)
        dims = [*target.dims, *nest.reduced]
        blocked = self.regular or self.has("block", 0.55 if self.has("if") else 1)
        blocked &= self.regular or not nest.conditions or self.has("where")
        axes, matches = list[ir.Axis](), tuple[ir.Match, ...]()
        if blocked:
            axes, indices = self._axes(target, nest, dims)
            matches = self._matched()
        else:
            indices = list(target.places(nest.places[:count]))
            for place, dim in zip(nest.places, dims, strict=True):
                self.know(place, (0, self.span(dim)[1] - 1))
                self.seen.below += [place] * (dim == self.size)
        lets = self.lets() if not self.regular else ()
        value = self.value(buffer.dtype, choose.integer(0, 3))
        wanted = {tensor.buffer.name for tensor in needs} | {m.buffer.name for m in matches}
        for tensor in list(self.seen.tensors):
            if tensor.buffer.name in wanted - ir.used_names(value):
                value = self.combined(value, self.read(tensor))
        span = (0, 0) if is_real(buffer.dtype) else self.span(value)
        store = ir.Store(buffer.name, tuple(indices), value)
        body: ir.Body = (*lets, store)
        init: ir.Body = ()
        if nest.reduced:
            op = self.among(("add", "add", "add", "max", "min")) or "add"
            terms = (
                1 if op != "add" else reduce(lambda n, dim: n * self.span(dim)[1], nest.reduced, 1)
            )
            if (
                not is_real(buffer.dtype)
                and max(map(abs, span)) * terms > scalars.limits(buffer.dtype)[1]
            ):
                op, terms = "max", 1
            span = min(0, span[0] * terms), max(0, span[1] * terms)
            # Schedules are documented for a reduction that starts from its identity.
            first = 0 if self.regular else choose.choice((0, 0, 1, 2))
            start = const(float(first) if is_real(buffer.dtype) else first, buffer.dtype)
            span, init = (span[0], span[1] + first), (replace(store, value=start),)
            own = Expr("load", buffer.dtype, store.indices, buffer.name)
            body = (*lets, replace(store, value=call(op, own, value)))
        inside = (
            reduce(lambda x, y: call("and", x, y), nest.conditions) if nest.conditions else None
        )
        if blocked:
            block = ir.Block(
                self.name("b"), tuple(axes), body, init, inside or ir.TRUE, (), matches
            )
            return (block,), span
        if init:
            firsts = [binary("eq", place, 0) for place in nest.places[count:]]
            body = (ir.If(reduce(lambda x, y: call("and", x, y), firsts), init), *body)
        if inside:
            body = (ir.If(call("likely", inside) if self.has("likely", 0.5) else inside, body),)
        return body, span

    def lets(self) -> tuple[ir.Let, ...]:
        """Now and then one. What it binds is offered to the rest of the present scope."""
        if not self.has("let", 0.2):
            return ()
        name = self.name("x")
        if is_real(dtype := self.dtype()) and self.choose.chance(0.4):
            value = self.real(dtype, self.choose.integer(0, 1))
            self.seen.others.append(ir.var(name, dtype))
        elif dtype in dtypes.INDICES and self.choose.chance(0.3):
            value = self.load(dtype)
            self.know(ir.var(name, dtype), self.span(value))
        else:
            value = self.integer(self.index_dtype(), self.choose.integer(0, 2), 0.1)
            self.know(ir.var(name, value.dtype), self.span(value))
        return (ir.Let(name, value),)
