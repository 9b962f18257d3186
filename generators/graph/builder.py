"""Grows a program call by call. An operand that does not exist yet is made, so nothing fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from generators.core import dtypes
from generators.core.choices import Chooser
from generators.core.data import tensor
from generators.core.profile import Profile
from generators.core.source import literal
from generators.core.tensors import Domain, Shape, TensorType, array_of
from generators.graph.inference import infer_call
from generators.graph.operator import OPERATORS, REQUIRED, Need, Use, Value
from generators.graph.program import Call, Constant, Param, Program
from generators.graph.symbols import DRAWN_SIZES

_MAX_DRAWN_RANK = 5
_RANK_WEIGHTS = (1, 4, 6, 3, 2, 1)
_SMALL_DIMS = (2, 3, 4, 2, 3, 4, 1, 1, 5, 6, 8, 9, 16)
_LONG_DIMS = (31, 32, 33, 48, 64, 65)
_HUGE_DIMS = (128, 257, 300, 1024, 1025, 4096)
_DTYPE_WEIGHTS = {"float32": 8, "int32": 3, "int64": 2, "float16": 1.5, "float64": 1.5}
# Constants are written into scripts, and must stay readable there.
MAX_CONSTANT = 1024


class Builder(Chooser):
    def __init__(self, integer: Callable[[int, int], int], profile: Profile) -> None:
        super().__init__(integer)
        self.profile = profile
        self.ir = profile.ir
        self.params: list[Param] = []
        self.constants: list[Constant] = []
        self.calls: list[Call] = []
        # What later calls may use: not the leaves that were made for one operator's domain.
        self.values: list[Value] = []
        self._named: dict[str, Value] = {}
        self._names = 0
        self._leaf_kind = ""
        self.symbols = (
            self.sample(list(DRAWN_SIZES), self.choice((1, 1, 2, 3)))
            if self.has("symbolic")
            else []
        )
        self._dims = [DRAWN_SIZES[symbol] for symbol in self.symbols]

    def has(self, feature: str) -> bool:
        return feature in self.profile.features

    def permits(self, *operators: str) -> bool:
        return self.profile.permitted.issuperset(operators)

    def dtype(self, allowed: Sequence[str] = dtypes.ALL) -> str:
        """One of the profile's dtypes, unless the operator allows none of them."""
        options = [dtype for dtype in allowed if dtype in self.profile.dtypes] or [allowed[0]]
        return self.weighted(options, [_DTYPE_WEIGHTS.get(dtype, 0.7) for dtype in options])

    def dim(self, most: int | None = None, least: int = 1) -> int:
        """Mostly small and often equal to an earlier dim. 0 only if `least` is."""
        most = max(least, 1, self.profile.max_size if most is None else most)
        if least == 0 and self.has("empty") and self.chance(0.12):
            return 0
        if self._dims and self.chance(0.45):
            size = self.choice(self._dims)
        elif self.has("long") and self.chance(self.profile.long_rate):
            size = self.choice((self.choice(_LONG_DIMS), self.integer(31, 70)))
            size = self.choice(_HUGE_DIMS) if self.chance(self.profile.huge_rate) else size
            while any(size % DRAWN_SIZES[symbol] == 0 for symbol in self.symbols):
                size += 1
        else:
            size = self.choice(_SMALL_DIMS)
        if not least <= size <= most:
            size = self.integer(max(least, 1), min(most, max(least, 1) + 3))
        self._dims.append(size)
        return size

    def shape(self, rank: int | None = None, most: int | None = None, least: int = 0) -> Shape:
        """A shape of at most `most` elements, whose dims are at least `least`."""
        if rank is None:
            rank = self.weighted(range(_MAX_DRAWN_RANK + 1), _RANK_WEIGHTS)
        room = self.profile.max_size if most is None else most
        dims = []
        for _ in range(rank):
            dims.append(self.dim(room, least))
            room //= max(dims[-1], 1)
        return tuple(self.sample(dims, rank))

    def room(self, *used: int) -> int:
        """By what factor a tensor with these dims may still grow."""
        return max(1, self.profile.max_size // math.prod(max(dim, 1) for dim in used))

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def value(self, name: str) -> Value:
        return self._named[name]

    def _made(self, shape: Shape, dtype: str, prefix: str) -> Value:
        value = Value(shape, dtype, self._name(prefix))
        self._named[value.name] = value
        return value

    @contextmanager
    def leaves(self, kind: str) -> Iterator[None]:
        """Meanwhile, each operand that is drawn is a new leaf of this kind (see `fresh`)."""
        outer, self._leaf_kind = self._leaf_kind, kind
        try:
            yield
        finally:
            self._leaf_kind = outer

    def mark(self) -> tuple[int, ...]:
        return len(self.params), len(self.constants), len(self.calls), len(self.values)

    def undo(self, mark: tuple[int, ...]) -> None:
        """Forget all that was added since `mark`."""
        del self.params[mark[0] :], self.constants[mark[1] :]
        del self.calls[mark[2] :], self.values[mark[3] :]

    def is_spelled(self, call: Call) -> bool:
        """Whether the profile's IR can express the call."""
        operator = OPERATORS[call.op]
        spelling = operator.relay if self.ir == "relay" else operator.relax or ""
        if not callable(spelling):
            return spelling is not None and (self.ir == "relay" or not operator.only_in_relay)
        types = tuple(TensorType(x.shape, x.dtype) for x in map(self.value, call.args))
        sources = {name: literal(value) for name, value in call.attrs.items()}
        return spelling(Use(call.args, types, call.attrs, sources)) is not None

    def constant(self, values: Any, dtype: str) -> Value:
        """A constant with just these values."""
        array = array_of(values, dtype)
        value = self._made(array.shape, dtype, "c")
        self.constants.append(Constant(value.name, array))
        return value

    def fresh(
        self, shape: Shape, dtype: str, domain: Domain | None = None, kind: str = ""
    ) -> Value:
        """A new leaf. Its `kind` is "input", "weight" or "constant"; by default any of them."""
        shape = tuple(shape)
        fixed = any(dim and dim % DRAWN_SIZES[s] == 0 for s in self.symbols for dim in shape)
        if not kind and self._leaf_kind and not fixed and math.prod(shape) <= MAX_CONSTANT:
            kind = self._leaf_kind
        elif not kind and self.params and not fixed:
            if self.has("constants") and math.prod(shape) <= MAX_CONSTANT and self.chance(0.35):
                kind = "constant"
            elif self.has("weights") and self.chance(0.4):
                kind = "weight"
        if kind == "constant":
            style = self.choice(("whole", "ordinary", "equal", "equal"))
            rng = np.random.default_rng(self.seed())
            # 0 and 1 are what simplifiers look for.
            own = domain or (Domain(0, 1) if style == "equal" and self.chance(0.5) else None)
            style = "ties" if own is not domain and self.chance(0.1) else style
            value = self.constant(tensor(rng, style, shape, dtype, own), dtype)
        else:
            value = self._made(shape, dtype, "w" if kind == "weight" else "x")
            self.params.append(Param(value.name, shape, dtype, domain, kind == "weight"))
        if domain is None:
            self.values.append(value)
        return value

    def existing(self, suits: Callable[[Value], bool], rate: float = 1.0) -> Value | None:
        """With probability `rate`, a value that suits; recent ones first, so that graphs deepen."""
        if not self.values or self._leaf_kind or not self.chance(rate):
            return None
        options = [value for value in self.values if suits(value)]
        if not options:
            return None
        return options[-1] if self.chance(0.5) else self.choice(options)

    def guarded(self, x: Value, domain: Domain | None) -> Value:
        """Something like `x` whose values lie in `domain`."""
        if domain is None or x.dtype == "bool":
            return x
        if not self.permits("clip") or x.dtype not in OPERATORS["clip"].first.dtypes:  # type: ignore[union-attr]
            return self.fresh(x.shape, x.dtype, domain)
        low, high = domain.low, domain.high
        if x.dtype in dtypes.UNSIGNED:
            low = max(low, 0)
        if domain.nonzero and low <= 0 <= high:
            low, high = (min(1, high), high) if high > 0 else (low, max(-1, low))
        if dtypes.is_float(x.dtype):
            return self.call("clip", x, min=float(low), max=float(high))
        limits = np.iinfo(x.dtype)
        low, high = max(math.ceil(low), limits.min), min(math.floor(high), limits.max)
        return self.call("clip", x, min=low, max=max(low, high))

    def pick(self, need: Need) -> Value:
        """An operand that meets `need`: nearly always one that exists."""
        most = min(need.max_size or self.profile.max_size, self.profile.max_size)

        def suits(value: Value) -> bool:
            extent = math.prod(max(dim, 1) for dim in value.shape)
            return need.admits(value) and extent <= most and value.rank <= _MAX_DRAWN_RANK

        if found := self.existing(suits, 0.6 if need.domain else 0.92):
            return self.guarded(found, need.domain)
        ranks = range(need.min_rank, max(need.min_rank, min(need.max_rank, _MAX_DRAWN_RANK)) + 1)
        rank = self.weighted(ranks, [_RANK_WEIGHTS[min(rank, _MAX_DRAWN_RANK)] for rank in ranks])
        shape = self.shape(rank, most, least=int(need.nonempty))
        return self.fresh(shape, self.dtype(need.dtypes), need.domain)

    def operand(self, shape: Sequence[int], dtype: str, domain: Domain | None = None) -> Value:
        """A value of just this type."""
        wanted = tuple(shape)
        found = self.existing(
            lambda v: (v.shape, v.dtype) == (wanted, dtype), 0.3 if domain else 0.6
        )
        return self.guarded(found, domain) if found else self.fresh(wanted, dtype, domain)

    def broadcastable(
        self, shape: Shape, dtype: str, domain: Domain | None = None, grow: bool = True
    ) -> Value:
        """A value that broadcasts with `shape`; without `grow`, to just that shape."""

        def suits(value: Value) -> bool:
            pairs = list(zip(reversed(shape), reversed(value.shape), strict=False))
            if value.dtype != dtype or any(a != b and 1 not in (a, b) for a, b in pairs):
                return False
            both = np.broadcast_shapes(shape, value.shape)
            return both == shape or (grow and self.room(*both) > 1)

        if found := self.existing(suits, 0.3 if domain else 0.6):
            return self.guarded(found, domain)
        dims = list(shape)
        if self.chance(0.5):
            dims = [1 if self.chance(0.3) else d for d in dims[self.integer(0, len(dims)) :]]
        elif grow and len(dims) < _MAX_DRAWN_RANK and self.chance(0.2):
            dims.insert(0, self.dim(self.room(*dims)))
        return self.fresh(tuple(dims), dtype, domain)

    def call_all(self, op: str, *operands: Value, **attrs: Any) -> tuple[Value, ...]:
        """Add a call with just these operands. Attributes that are left out take their defaults."""
        complete = {**OPERATORS[op].attrs, **attrs}
        plain = [TensorType(x.shape, x.dtype) for x in operands]
        results = tuple(
            self._made(result.shape, result.dtype, "v")
            for result in infer_call(op, plain, complete)
        )
        names = tuple(result.name for result in results)
        self.calls.append(Call(names, op, tuple(x.name for x in operands), complete))
        self.values.extend(results)
        return results

    def call(self, op: str, *operands: Value, **attrs: Any) -> Value:
        return self.call_all(op, *operands, **attrs)[0]

    def apply(self, op: str, first: Value | None = None) -> Value:
        """Add a call, drawing all that is not given. Gives its first result."""
        operator = OPERATORS[op]
        if operator.first is None:
            operands, drawn = operator.draw(self)
        else:
            operands, drawn = operator.draw(self, first or self.pick(operator.first))
        attrs = dict(drawn)
        for name, default in operator.attrs.items():
            if name not in attrs and name in operator.choices:
                plain = default is not REQUIRED and self.chance(0.25)
                attrs[name] = default if plain else self.choice(operator.choices[name])
            elif name not in attrs and isinstance(default, bool):
                attrs[name] = default != self.chance(0.4)
        return self.call(op, *operands, **attrs)

    def grow(self) -> Value:
        """Add a call of any of the profile's operators."""
        names = self.profile.operators
        return self.apply(self.weighted(names, [OPERATORS[name].weight for name in names]))

    def finish(self, outputs: Sequence[str]) -> Program:
        params = sorted(self.params, key=lambda param: param.weight)
        return Program(tuple(params), tuple(self.constants), tuple(self.calls), tuple(outputs))
