"""Runs a kernel one element at a time. It is the witness of kernels, and shares nothing with TVM.

Each node becomes a closure once, so that a loop does not look at its body again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from generators.core.bounds import Bounded
from generators.core.tensors import Array, require
from generators.kernel import ir, reals, scalars
from generators.kernel.ir import Buffer, Expr, Kernel
from generators.kernel.memory import Access, Independence, Memory, Window, width_of, window
from generators.kernel.scalars import Undefined, Unjudgeable, is_real

Thunk: TypeAlias = Callable[[], Any]

# Rounds of loops. A hundred thousand take about a second.
MAX_ROUNDS = 20_000


class Rules(Enum):
    """What counts as undefined."""

    # Overflow, an index outside its dim, a read of what was never written, a false assumption, and
    # a race in a loop that is not serial.
    WRITTEN = auto()
    # Also a block whose axes leave their domains, or whose spatial instances depend on each other.
    DRAWN = auto()
    # For what a pass has made: only what may trap, leaves its allocation, or races between threads.
    LOWERED = auto()


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


def _settled(value: Any) -> Any:
    if value != value:
        raise Unjudgeable("rounding may decide a branch")
    return value


class _Machine:
    def __init__(self, rules: Rules, rounds: int) -> None:
        self.rules, self.strict, self.rounds = rules, rules is not Rules.LOWERED, rounds
        # Variables and windows, by name.
        self.names: dict[str, Any] = {}
        # While some loop or block wants to know them.
        self.accesses: list[Access] | None = None
        # Of the blocks in the block that is running.
        self.instances: dict[int, Independence] = {}

    def scalar(self, x: Expr) -> Thunk:
        """A pass may leave a vector as a size, a bound or a condition, where it means nothing."""
        require(x.lanes == 1, "a vector stands where only a scalar can")
        return self.expression(x)

    def expression(self, x: Expr) -> Thunk:
        names, op, value = self.names, x.op, x.value
        if op == "var":
            return lambda: names[value]
        if op == "const":
            if is_real(x.dtype):
                value = reals.format_of(x.dtype).constant(float(value))
            return lambda: value
        if op == "load":
            return self._load(x)
        args = [self.expression(arg) for arg in x.args]
        if op in ("ramp", "broadcast", "shuffle", "let", "if_then_else"):
            return self._structural(x, args)
        function = scalars.function(op, x.args[-1].dtype, x.dtype, self.strict)
        if x.lanes > 1:
            pairs = zip(x.args, args, strict=True)
            wide = [f if a.lanes > 1 else _repeated(f, x.lanes) for a, f in pairs]
            return lambda: list(map(function, *[arg() for arg in wide]))
        if len(args) == 2:
            first, second = args
            return lambda: function(first(), second())
        return lambda: function(*[arg() for arg in args])

    def _structural(self, x: Expr, args: list[Thunk]) -> Thunk:
        def ramp() -> Any:
            add = scalars.function("add", x.dtype, x.dtype, self.strict)
            lanes, stride = [args[0]()], args[1]()
            for _ in range(x.lanes - 1):
                lanes.append(add(lanes[-1], stride))
            return lanes

        def shuffle() -> Any:
            parts = (f() if a.lanes > 1 else [f()] for a, f in zip(x.args, args, strict=True))
            lanes = list(chain.from_iterable(parts))
            return [lanes[at] for at in x.value] if x.lanes > 1 else lanes[x.value[0]]

        def let() -> Any:
            self.names[x.value] = args[0]()
            return args[1]()

        def if_then_else() -> Any:
            if (condition := args[0]()) == condition:
                return args[1]() if condition else args[2]()
            args[1](), args[2]()
            return [scalars.unknown(x.dtype)] * x.lanes if x.lanes > 1 else scalars.unknown(x.dtype)

        if x.op in ("ramp", "broadcast") and x.args[0].lanes > 1:
            raise Unjudgeable("a vector of vectors is not interpreted")
        if x.op == "if_then_else" and x.args[0].lanes > 1:
            raise Unjudgeable("a branch on a vector is not interpreted")
        forms = {"ramp": ramp, "shuffle": shuffle, "let": let, "if_then_else": if_then_else}
        return forms.get(x.op) or _repeated(args[0], x.lanes)

    def _places(self, indices: Sequence[Expr]) -> Callable[[Window], list[int]]:
        """The cells of an access, one for each lane."""
        strict, thunks = self.strict, [self.expression(index) for index in indices]
        gathers = bool(indices) and indices[-1].lanes > 1

        def places(own: Window) -> list[int]:
            given = [thunk() for thunk in thunks]
            if gathers:
                found = [own.place([*given[:-1], last], strict) for last in given[-1]]
            else:
                found = [own.place(given, strict)]
            if (lanes := own.buffer.lanes) > 1:
                return [at + lane for at in found for lane in range(lanes)]
            return found

        return places

    def _load(self, x: Expr) -> Thunk:
        names, places, width = self.names, self._places(x.args), width_of(x.dtype)

        def cell(own: Window, at: int) -> Any:
            if self.accesses is not None:
                self.accesses.append((own.memory, at * width, False))
            if (value := own.cells[at]) is not None:
                return value
            if len(own.memory.planes) > 1 and self.strict:
                raise Unjudgeable(f"{x.value} is read as another dtype than was written")
            if self.strict:
                raise Undefined(f"{x.value} is read before it is written")
            return scalars.unknown(x.dtype)

        if x.lanes > 1:
            return lambda: [cell(own, at) for own in [names[x.value]] for at in places(own)]
        return lambda: cell(own := names[x.value], places(own)[0])

    def body(self, statements: ir.Body) -> Thunk:
        thunks = [getattr(self, f"_{type(one).__name__.lower()}")(one) for one in statements]

        def run() -> None:
            for thunk in thunks:
                thunk()

        return thunks[0] if len(thunks) == 1 else run

    def _store(self, node: ir.Store) -> Thunk:
        names, places, value = self.names, self._places(node.indices), self.expression(node.value)
        wide, dtype = node.value.lanes > 1, node.value.dtype
        width = width_of(dtype)

        def run() -> None:
            own, lanes = names[node.buffer], value() if wide else [value()]
            found = places(own)
            if len(found) != len(lanes) or own.buffer.dtype != dtype:
                raise Undefined(f"what is stored in {node.buffer} is of another type")
            if wide and self.strict and len(set(found)) < len(found):
                raise Undefined("two lanes are stored in one place")
            for at, lane in zip(found, lanes, strict=True):
                own.cells[at] = lane
                if len(own.memory.planes) > 1:
                    own.memory.overwrite(dtype, at)
                if self.accesses is not None:
                    self.accesses.append((own.memory, at * width, True))

        return run

    def _let(self, node: ir.Let) -> Thunk:
        value = self.expression(node.value)
        return lambda: self.names.__setitem__(node.name, value())

    def define(self, buffer: Buffer, source: str = "") -> Thunk:
        shape, strides = (list(map(self.scalar, xs)) for xs in (buffer.shape, buffer.strides))
        offset = self.scalar(buffer.offset or ir.const(0))

        def run() -> None:
            memory = self.names[source].memory if source else None
            sizes = [f() for f in shape], [f() for f in strides], offset()
            self.names[buffer.name] = window(buffer, memory, *sizes)

        return run

    def _allocate(self, node: ir.Allocate) -> Thunk:
        return self.define(node.buffer)

    def _view(self, node: ir.View) -> Thunk:
        return self.define(node.buffer, node.source)

    def _match(self, node: ir.Match) -> Thunk:
        starts, shape = (list(map(self.scalar, xs)) for xs in (node.starts, node.buffer.shape))

        def run() -> None:
            whole = self.names[node.source]
            first, sizes = [f() for f in starts], [f() for f in shape]
            skipped = len(first) - len(sizes)
            if self.strict and all(sizes):
                spans = zip(first, [1] * skipped + sizes, strict=True)
                whole.place(first, True), whole.place([a + b - 1 for a, b in spans], True)
            at = whole.offset + sum(a * b for a, b in zip(first, whole.strides, strict=True))
            own = Window(node.buffer, whole.memory, whole.cells, sizes, whole.strides[skipped:], at)
            self.names[node.buffer.name] = own

        return run

    def _assume(self, node: ir.Assume) -> Thunk:
        condition = self.scalar(node.condition)

        def run() -> None:
            if not _settled(condition()):
                raise Undefined("an assumption is false")

        return run

    def _jump(self, node: ir.Jump) -> Thunk:
        def run() -> None:
            raise _Break if node.kind == "break" else _Continue

        return run

    def _if(self, node: ir.If) -> Thunk:
        condition = self.scalar(node.condition)
        body, otherwise = self.body(node.body), self.body(node.otherwise)
        return lambda: body() if _settled(condition()) else otherwise()

    def _round(self, body: Thunk) -> bool:
        """Whether the loop goes on."""
        self.rounds -= 1
        if self.rounds < 0:
            raise Unjudgeable("the kernel runs too long to be interpreted")
        try:
            body()
        except _Break:
            return False
        except _Continue:
            pass
        return True

    def _recorded(self, body: Thunk, others: Independence, round_: Any) -> None:
        outer, self.accesses = self.accesses, []
        try:
            body()
        finally:
            own, self.accesses = self.accesses, outer
        others.add(round_, own)
        if outer is not None:
            outer += own

    def _while(self, node: ir.While) -> Thunk:
        condition, body = self.scalar(node.condition), self.body(node.body)

        def run() -> None:
            while _settled(condition()) and self._round(body):
                pass

        return run

    def _for(self, node: ir.For) -> Thunk:
        start, extent = self.scalar(node.start), self.scalar(node.extent)
        body, names, name = self.body(node.body), self.names, node.name
        reorders = node.kind not in ("serial", "unroll") or ir.PIPELINE in dict(node.annotations)

        def run() -> None:
            first, others = _settled(start()), Independence(f"the loop {name}")
            each = body
            if node.kind == "parallel" or (reorders and self.strict):
                each = lambda: self._recorded(body, others, names[name])  # noqa: E731
            for names[name] in range(first, first + _settled(extent()), node.step):
                if not self._round(each):
                    break

        return run

    def _block(self, node: ir.Block) -> Thunk:
        predicate, names = self.scalar(node.predicate), self.names
        read = self.scalar
        axes = [(a, read(a.value), read(a.start), read(a.extent)) for a in node.axes]
        defining = [*map(self.define, node.buffers), *map(self._match, node.matches)]
        init, body = self.body(node.init), self.body(node.body)
        drawn = self.rules is Rules.DRAWN
        spatial = [axis.name for axis in node.axes if axis.kind == "spatial"]

        def instance() -> None:
            for define in defining:
                define()
            if node.init and all(names[a.name] == s() for a, _, s, _ in axes if a.kind == "reduce"):
                init()
            outer, self.instances = self.instances, {} if axes else self.instances
            try:
                body()
            finally:
                self.instances = outer

        def run() -> None:
            if not _settled(predicate()):
                return
            for axis, value, start, extent in axes:
                names[axis.name] = value()
                if drawn and not 0 <= names[axis.name] - start() < extent():
                    raise Undefined(f"the axis {axis.name} leaves its domain")
            if drawn and spatial:
                others = self.instances.setdefault(id(node), Independence(f"block {node.name}"))
                self._recorded(instance, others, tuple(names[name] for name in spatial))
            else:
                instance()

        return run


def _repeated(thunk: Thunk, lanes: int) -> Thunk:
    return lambda: [thunk()] * lanes


def _cells(given: Array | Bounded, dtype: str) -> list[Any]:
    x = given if isinstance(given, Bounded) else Bounded.of(given, dtype)
    pairs = zip(x.value.ravel().tolist(), x.radius.ravel().tolist(), strict=True)
    if is_real(dtype):
        return [(v, r, abs(v), 0) if r < np.inf else reals.UNKNOWN for v, r in pairs]
    return [scalars.UNSETTLED if radius else int(value) for value, radius in pairs]


def _bounded(cells: list[Any], shape: Sequence[int], dtype: str) -> Bounded:
    cells = [scalars.unknown(dtype) if cell is None else cell for cell in cells]
    if is_real(dtype):
        cells = list(map(reals.stored, cells))
        value, radius = np.array([x[0] for x in cells], float), [x[1] for x in cells]
    else:
        value = np.array([x if x == x else 0 for x in cells], dtype)
        radius = [0.0 if x == x else np.inf for x in cells]
    return Bounded(value.reshape(shape), np.array(radius, float).reshape(shape), dtype)


def interpret(
    kernel: Kernel,
    arguments: Sequence[Array | Bounded],
    rules: Rules = Rules.WRITTEN,
    rounds: int = MAX_ROUNDS,
) -> list[Bounded]:
    """What each argument holds afterwards. Raises `Undefined`, `Unjudgeable` and `IllTyped`."""
    require(len(arguments) == len(kernel.params), f"it takes {len(kernel.params)} arguments")
    machine, pairs = _Machine(rules, rounds), list(zip(kernel.params, arguments, strict=True))
    names = machine.names
    for param, given in pairs:
        require(str(given.dtype) == param.dtype, f"an argument is not {param.dtype}")
        if isinstance(param, Expr):
            require(not given.shape, f"{param.value} is a scalar")
            names[param.value] = _cells(given, param.dtype)[0]
    buffers = [(param, given) for param, given in pairs if isinstance(param, Buffer)]
    for param, given in buffers:
        for dim, size in zip(param.shape, given.shape, strict=False):
            if dim.op == "var":
                names.setdefault(dim.value, size)
    for param, given in buffers:
        require(ir.used_names(param.shape) <= names.keys(), f"{param.name} has an unknown size")
        shape = tuple(machine.expression(dim)() for dim in param.shape)
        require(shape == given.shape, f"{param.name} has the shape {list(shape)}")
        memory = Memory(int(np.prod(shape)) * width_of(param.dtype))
        memory.planes[param.dtype] = _cells(given, param.dtype)
        names[param.name] = window(param, memory, shape, (), 0)
    try:
        machine.body((*map(ir.Allocate, kernel.buffers), *kernel.body))()
    except (_Break, _Continue):
        raise Undefined("a break or continue is outside every loop") from None
    return [
        _bounded(names[name].cells if isinstance(p, Buffer) else [names[name]], x.shape, p.dtype)
        for name, (p, x) in zip(kernel.names, pairs, strict=True)
    ]
