"""Draws what a pass looks for: one of its patterns, or a guess made of the operators it names."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from generators.core import data, dtypes
from generators.core.interest import ANYTHING, CONSTANT, EITHER, Interest, Sketch
from generators.core.tensors import Domain, IllTyped, Shape, TensorType, require
from generators.graph.builder import MAX_CONSTANT, Builder
from generators.graph.inference import infer_call
from generators.graph.motifs.parts import detour
from generators.graph.operator import OPERATORS, REQUIRED, Value
from generators.graph.program import Attrs, Program

_MOST_CALLS = 8
_ATTEMPTS = 4
_MAX_RANK = 5
_REMOTE_RATE = 0.15


@cache
def _arity(name: str) -> int:
    """How many operands it usually has."""
    operator = OPERATORS[name]
    params = inspect.signature(operator.infer).parameters.values()
    operands = (p for p in params if p.name not in operator.attrs and p.kind != p.VAR_KEYWORD)
    return sum(2 if p.kind == p.VAR_POSITIONAL else p.default is p.empty for p in operands)


def _named(g: Builder, interest: Interest) -> list[str]:
    """In the order of their calls. A matcher mostly names the last call first."""
    names = [
        name
        for group in interest.operators
        for name in (group if g.chance(0.3) else [g.choice(group)])
        if g.permits(name)
    ]
    require(names, "none of its operators is permitted")
    names = list(dict.fromkeys(names)) if g.chance(0.2) else names
    if len(names) > _MOST_CALLS or g.chance(0.3):
        count = g.integer(min(2, len(names)), min(len(names), _MOST_CALLS - 2))
        start = g.integer(0, len(names) - count)
        places = g.choice((range(start, start + count), sorted(g.sample(range(len(names)), count))))
        names = [names[at] for at in places]
    names += [g.choice(names)] * g.chance(0.15)
    return g.weighted((names[::-1], names, g.sample(names, len(names))), (5, 2, 3))


def _guess(g: Builder, interest: Interest) -> Sketch:
    """A chain, whose other operands are constants, earlier values or branches."""
    last = root = Sketch()
    made, branching = [root], g.choice((0, 0, 0.3, 0.5))
    loose: list[Sketch] = []
    names = _named(g, interest)
    for at, name in enumerate(names):
        joins = sum(_arity(later) > 1 for later in names[at + 1 :])
        if last is not root and joins > len(loose) and g.chance(branching):
            loose.append(last)
            last = g.choice((root, root, Sketch(), g.choice(made)))
        operands = [last]
        for _ in range(_arity(name) - 1):
            if len(loose) > joins or (loose and g.chance(0.5)):
                operands.append(loose.pop())
            else:
                others = (Sketch(CONSTANT), Sketch(), root, g.choice(made))
                operands.append(g.weighted(others, (4, 2, 2, 2)))
        # A constant is seldom on the left, and another value as often as not.
        if len(operands) > 1 and g.chance(0.5 if operands[1] in made else 0.2):
            operands = g.sample(operands, len(operands)) if operands[2:] else operands[::-1]
        made.append(last := Sketch(name, tuple(operands)))
    return last


def sketches_of(program: Program) -> list[Sketch]:
    made = {param.name: Sketch() for param in program.params}
    made |= {constant.name: Sketch(CONSTANT) for constant in program.constants}
    for call in program.calls:
        made |= dict.fromkeys(call.results, Sketch(call.op, tuple(made[arg] for arg in call.args)))
    return [
        sketch
        for sketch in dict.fromkeys(map(made.get, program.outputs))
        if sketch and sketch.operands
    ]


def _parts(sketch: Sketch) -> list[Sketch]:
    """Each after its operands."""
    return list(dict.fromkeys([*(part for x in sketch.operands for part in _parts(x)), sketch]))


def _mutant(g: Builder, interest: Interest, sketch: Sketch) -> Sketch:
    """Operands become constants, earlier values or further calls.

    Most often those that are inputs with one use: the pass cannot have asked anything of them yet.
    """
    parts, new = _parts(sketch), dict[Sketch, Sketch]()
    uses = Counter(operand for part in parts for operand in part.operands)
    earlier = list(inputs := [part for part in parts if part.kind == ANYTHING] or [Sketch()])
    added: list[Sketch] = []
    boldness = g.choice((0.3, 0.6, 0.9))
    groups = (each if g.chance(0.4) else [g.choice(each)] for each in interest.operators)
    named = [name for group in groups for name in group if g.permits(name)]
    constants = [part for part in parts if part.kind == CONSTANT] or [Sketch(CONSTANT)]
    unused = list((Counter(named) - Counter(part.kind for part in parts)).elements())

    def simple() -> Sketch:
        shared = g.choice(inputs), g.choice(earlier), g.choice(constants)
        return g.weighted((Sketch(CONSTANT), Sketch(), *shared), (1.5, 1, 3, 1, 1))

    def like_an_earlier_call(name: str) -> Sketch | None:
        """Identities are about calls on the same operands."""
        calls = [x for x in (*earlier, *added) if len(x.operands) == _arity(name) > 1]
        if not (calls and g.chance(0.3)):
            return None
        return Sketch(name, g.choice(calls).operands[:: g.choice((1, -1))])

    def call_on(first: Sketch) -> Sketch:
        name = g.choice(g.choice((unused[:1], unused[:1], unused, named)) or named or ["add"])
        if name in unused:
            unused.remove(name)
        others = [first if g.chance(0.3) else simple() for _ in range(_arity(name) - 1)]
        operands = (*others, first) if g.chance(0.2) else (first, *others)
        added.append(like_an_earlier_call(name) or Sketch(name, operands))
        return added[-1]

    def changed(old: Sketch) -> Sketch:
        free = old.kind == ANYTHING and uses[old] == 1
        if not g.chance(boldness if free else 0.25 if old.kind == CONSTANT else 0.06):
            return new.get(old, old)
        return (
            call_on(g.choice((new.get(old, old), simple())))
            if g.chance(0.6 if unused else 0.15)
            else simple()
        )

    for part in parts:
        if part.operands:
            operands = tuple(map(changed, part.operands))
            alike = like_an_earlier_call(part.kind) if g.chance(0.3) else None
            new[part] = alike or Sketch(part.kind, operands[::-1] if g.chance(0.04) else operands)
            earlier.append(new[part])
    return call_on(new[sketch]) if g.chance(0.1) else new[sketch]


def _fits(name: str, operands: Sequence[TensorType], attrs: Attrs) -> bool:
    with suppress(IllTyped):
        return bool(infer_call(name, [TensorType(x.shape, x.dtype) for x in operands], attrs))
    return False


class _Painter:
    """Gives a sketch shapes, attributes and values."""

    def __init__(self, g: Builder, interest: Interest, sketches: Sequence[Sketch]) -> None:
        self.g, self.interest = g, interest
        self.values: dict[Sketch, Value] = {}
        # Calls of one pattern mostly agree on an axis, say.
        self.attrs: dict[str, object] = {}
        # And two of their constants may have to be equal.
        self.number = 0.0
        needs = [
            n
            for s in sketches
            for x in _parts(s)
            if x.kind in OPERATORS and (n := OPERATORS[x.kind].first)
        ]
        usable = [d for d in g.profile.dtypes if all(d in need.dtypes for need in needs)]
        named = [dtype for dtype in interest.dtypes if dtype in usable]
        usable = named if named and g.chance(0.5) else usable
        self.dtype = g.dtype([d for d in usable if d != "bool"] or usable or dtypes.NUMBERS)
        least = max([need.min_rank for need in needs], default=0)
        most = min([need.max_rank for need in needs], default=_MAX_RANK)
        rank = min(max(least, min(most, g.choice((2, 2, 2, 1, 3, 3, 4)))), _MAX_RANK)
        # Equal dims let more operands fit, and hide a confusion of axes from the type checker.
        self.side = g.integer(2, 4) if g.chance(0.5) else 0
        self.shape = tuple(self.side or g.choice((2, 3, 4, 5, 6, 1)) for _ in range(rank))

    def value(self, sketch: Sketch) -> Value:
        if sketch not in self.values:
            if sketch.kind == EITHER and sketch.operands:
                self.values[sketch] = self.value(self.g.choice(sketch.operands))
            elif sketch.kind in OPERATORS:
                self.values[sketch] = self._call(sketch)
            else:
                self.values[sketch] = self._leaf(sketch, TensorType(self.shape, self.dtype), None)
        return self.values[sketch]

    def _leaf(self, sketch: Sketch, tensor: TensorType, domain: Domain | None) -> Value:
        g, shape, dtype = self.g, tensor.shape, tensor.dtype
        if sketch.kind != CONSTANT:
            return g.fresh(shape, dtype, domain, "" if g.chance(0.2) else "input")
        if tensor.size == 1 and dtype != "bool" and g.chance(0.8):
            usual = (0, 1, 2, 3, -1, -2, 0.5, 4)
            number = g.choice(
                self.interest.numbers if self.interest.numbers and g.chance(0.5) else usual
            )
            number = self.number = self.number if self.number and g.chance(0.25) else number
            whole = number == int(number) and (dtype not in dtypes.UNSIGNED) * -128 <= number < 128
            inside = not domain or (domain.low <= number <= domain.high and number)
            if inside and (whole or dtypes.is_float(dtype)):
                return g.fresh(shape, dtype, Domain(number, number), "constant")
        if g.chance(0.7) and tensor.size <= MAX_CONSTANT:
            # Those of the builder are often all alike, which hides a wrong axis.
            rng = np.random.default_rng(g.seed())
            return g.constant(
                data.tensor(rng, g.choice(("whole", "ordinary")), shape, dtype, domain), dtype
            )
        return g.fresh(shape, dtype, domain, "constant")

    def _shapes(self, sketch: Sketch, drawn: Shape, beside: Shape) -> list[Shape]:
        """To try in turn for a leaf, before the one that its operator drew."""
        g, axis = self.g, self.g.integer(0, max(0, len(beside) - 1))
        along = tuple(dim if at == axis else 1 for at, dim in enumerate(beside))
        forms = ((), g.choice((along, along[axis:])), beside, drawn)
        squared = tuple(self.side if dim > 1 and self.side else dim for dim in drawn)
        return [
            g.weighted(forms, (4, 3, 1, 1) if sketch.kind == CONSTANT else (1, 2, 5, 2)),
            squared,
        ]

    def _siblings(self, values: Iterable[Value]) -> list[Value]:
        """All the results of a call that made one of these and has several."""
        names = {value.name for value in values}
        calls = (c for c in self.g.calls if len(c.results) > 1 and not names.isdisjoint(c.results))
        return next((list(map(self.g.value, call.results)) for call in calls), [])

    def _call(self, sketch: Sketch) -> Value:
        g, name, operator = self.g, sketch.kind, OPERATORS[sketch.kind]
        require(g.permits(name), f"{name} is not permitted")
        given = {at: self.value(x) for at, x in enumerate(sketch.operands) if x.operands}
        # Only now: those calls may have made a leaf that this one shares.
        given |= {at: self.values[x] for at, x in enumerate(sketch.operands) if x in self.values}
        if not given and operator.first and sketch.operands:
            at = next((at for at, x in enumerate(sketch.operands) if x.kind != CONSTANT), 0)
            given[at] = self.value(sketch.operands[at])
        if operator.variadic and (parts := self._siblings(given.values())) and g.chance(0.5):
            given = dict(enumerate(parts if g.chance(0.4) else g.sample(parts, len(parts))))
            sketch = Sketch(name, tuple(Sketch() for _ in parts))
        beside = next(iter(given.values()), None)
        for _ in range(_ATTEMPTS):
            mark = g.mark()
            with suppress(IllTyped):
                return detour(g, self._fitted(sketch, given, beside))
            g.undo(mark)
        raise IllTyped(f"{name} does not take these operands")

    def _fitted(self, sketch: Sketch, given: dict[int, Value], beside: Value | None) -> Value:
        """The operator draws a call of its own, and the sketch's operands are put into that."""
        g, name, need = self.g, sketch.kind, OPERATORS[sketch.kind].first
        known = len(g.calls), len(g.values)
        with g.leaves("input"):
            g.apply(name, beside if beside and need and need.admits(beside) else None)
        call, domains = g.calls[-1], {param.name: param.domain for param in g.params}
        del g.calls[known[0] :], g.values[known[1] :]
        types: list[TensorType] = [g.value(arg) for arg in call.args]
        if OPERATORS[name].variadic and sketch.operands:
            types = [types[at % len(types)] for at in range(len(sketch.operands))]
        types = [given.get(at, tensor) for at, tensor in enumerate(types)]
        attrs = self._attributes(name, types, call.attrs)
        operands: list[Value] = []
        leaves: dict[Sketch, Value] = {}
        for at in range(len(types)):
            own = sketch.operands[at] if at < len(sketch.operands) else Sketch()
            arg = call.args[at % len(call.args)]
            if at in given or own in leaves:
                operands.append(given.get(at) or leaves[own])
            elif arg not in domains and not (beside and arg == beside.name):
                # A constant that the operator made to suit itself.
                require(arg.startswith("c"), "an operand was made by a call")
                operands.append(g.value(arg))
            else:
                for shape in self._shapes(own, types[at].shape, beside.shape if beside else ()):
                    other = [*types[:at], TensorType(shape, types[at].dtype), *types[at + 1 :]]
                    if _fits(name, other, attrs):
                        types = other
                        break
                leaves[own] = self._leaf(own, types[at], domains.get(arg))
                operands.append(leaves[own])
        result = g.choice(g.call_all(name, *operands, **attrs)[: None if g.chance(0.3) else 1])
        self.values |= leaves
        self.attrs |= attrs
        return result

    def _attributes(self, name: str, types: Sequence[TensorType], drawn: Attrs) -> Attrs:
        """Each may give way to an earlier call's, or to its default."""
        attrs, g = dict(drawn), self.g
        for key, default in OPERATORS[name].attrs.items():
            agreed = key in self.attrs and g.chance(0.6)
            if agreed or (default is not REQUIRED and g.chance(0.25)):
                other = {**attrs, key: self.attrs[key] if agreed else default}
                attrs = other if _fits(name, types, other) else attrs
        return attrs


def add_sketched(g: Builder, interest: Interest) -> None:
    """With inputs of its own. Raises `IllTyped`."""
    is_bare = not (interest.sketches or interest.operators)
    if (remote := interest.remote) and (is_bare or g.chance(_REMOTE_RATE)):
        operators = interest.operators + remote.operators
        sketches = remote.sketches * (is_bare or g.chance(0.5))
        interest = replace(interest, sketches=sketches, operators=operators)
    if interest.sketches and not (interest.operators and g.chance(0.1)):
        # Patterns of a whole graph have several ends, which share operands.
        count = g.integer(1, min(3, len(interest.sketches)))
        chosen = g.sample(interest.sketches, count if g.chance(0.4) else 1)
    elif interest.near_misses and g.chance(0.75):
        miss = g.weighted(interest.near_misses, [3**at for at in range(len(interest.near_misses))])
        chosen = [_mutant(g, interest, miss)]
    else:
        chosen = [_guess(g, interest)]
    painter = _Painter(g, interest, chosen)
    for sketch in chosen:
        painter.value(sketch)
