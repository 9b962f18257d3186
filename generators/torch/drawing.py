"""Draws a module of a few calls. The witness says what type each result has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from generators.core.bounds import WouldTrap
from generators.core.choices import Chooser
from generators.core.data import tensor
from generators.core.evaluation import Witness
from generators.core.profile import Profile
from generators.core.tensors import Array, TensorType, require
from generators.model.builder import Value
from generators.model.program import Model
from generators.torch.call import Builder, Call
from generators.torch.operators import RULES
from generators.torch.rule import BRANCHES, COND, FLOATS, REJECTED, Rule

# Most faults of an importer are in one converter, and one fault hides all that come after it.
_CALLS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 4)
# But an export costs as much as five calls in it, and everyday calls seldom fail.
_SIDE_BY_SIDE = 6
# These keep the rank, and no two elements of their results share a place.
_WRITABLE_VIEWS = ("aten.transpose", "aten.permute", "aten.narrow", "aten.alias", "aten.detach")
_OTHER_WRITABLE_VIEWS = ("aten.select", "aten.view", "aten.flatten", "aten.unsqueeze")
_SHAPED_BY_VALUES = ("aten.masked_select", "aten.index")
_TYPING_SETS = 3


def _can_branch(rule: Rule) -> bool:
    return not (rule.in_place or rule.arbitrary or rule.name in _SHAPED_BY_VALUES)


class _Drawing:
    def __init__(self, builder: Builder, witness: Witness, operators: Sequence[str]) -> None:
        """`operators` are those that the importer has."""
        self.builder, self._witness, self._operators = builder, witness, operators
        self.builder.seen_through = self._seen_through
        # What is changed in place, perhaps through a view, and returned afterwards.
        self.changed: list[str] = []

    def add(self, operator: str, subject: Value | None = None) -> list[Value]:
        """Raises `IllTyped` where PyTorch rejects the call: that is a fault of its rule."""
        b, rule = self.builder, RULES[operator]
        rule.draw(call := Call(b, rule, subject))
        if b.dynamic_sizes and b.chance(0.5):
            call.compute_a_number()
        bodies = self._branches() if operator == COND else {}
        count = len(bodies[BRANCHES[0]].outputs) if bodies else call.results
        unknown = [TensorType((), "bool")] * count
        names = [x.name for x in b.add(operator, call.operands, unknown, call.attrs, bodies)]
        del b.values[-len(names) :]
        model = b.finish(names)
        b.types.update(
            self._types(replace(model, types={x.name: b.types[x.name] for x in model.leaves}))
        )
        results = [Value(b.types[name].shape, b.types[name].dtype, name) for name in names]
        if not (call.is_last or rule.arbitrary):
            b.values.extend(results)
        return results

    def _branches(self) -> dict[str, Model]:
        """One has any call, and the other copies or negates tensors of the types that it gives."""
        b, outer = self.builder, list(self.builder.values)
        operators = [name for name in self._operators if _can_branch(RULES[name])]
        start = len(b.nodes)
        results = self.add(b.choice(operators or ["aten.clone"]))
        first = self._body(start, results)
        b.values[:] = outer
        others = []
        for x in results:
            filler = "aten.neg" if x.dtype in FLOATS else "aten.clone"
            others += b.add(filler, [("self", b.operand(x.shape, x.dtype))], [x])
            b.values[:] = outer
        return dict(zip(BRANCHES, b.sample([first, self._body(start, others)], 2), strict=True))

    def _body(self, start: int, outputs: Sequence[Value]) -> Model:
        """Takes out the calls since `start`. Their leaves stay the module's."""
        b = self.builder
        nodes = tuple(b.nodes[start:])
        del b.nodes[start:]
        types = {name: b.types[name] for node in nodes for name in node.results}
        return Model((), nodes, tuple(x.name for x in outputs), types)

    def _types(self, model: Model) -> dict[str, TensorType]:
        for seed in range(_TYPING_SETS):
            rng, inputs = np.random.default_rng(seed), dict[str, Array]()
            for leaf in model.inputs:
                x = model.types[leaf.name]
                drawn = tensor(rng, "ordinary", x.shape, x.dtype, leaf.domain)
                inputs[leaf.name] = drawn if leaf.value is None else leaf.value
            try:
                values = self._witness(model, inputs).values
            except WouldTrap as trap:
                require(not str(trap).startswith(REJECTED), f"{model.nodes[-1]}: {trap}")
                continue
            return {x: TensorType(values[x].shape, values[x].dtype) for x in model.outputs}
        raise WouldTrap("no inputs were found on which it is defined")

    def _seen_through(self, x: Value, ranks: tuple[int, int]) -> Value:
        b = self.builder
        if b.permits("aten.clone") and b.chance(0.6):
            (x,) = self.add("aten.clone", x)
        if b.chance(0.7):
            self.changed.append(x.name)
        views = _WRITABLE_VIEWS + _OTHER_WRITABLE_VIEWS * (ranks[0] == 0)
        if x.rank and x.size and b.chance(0.5) and b.permits(view := b.choice(views)):
            (x,) = self.add(view, x)
        return x

    def _try(self, operator: str) -> None:
        b = self.builder
        mark, changed = b.mark(), len(self.changed)
        try:
            self.add(operator)
        except WouldTrap:
            # Such as an index that came of a tie.
            if not mark[1]:
                raise
            b.undo(mark)
            del self.changed[changed:]

    def chain(self) -> None:
        b = self.builder
        for _ in range(max(1, min(b.choice(_CALLS), b.profile.max_calls))):
            # It is slow to export. Its branches become functions, which must pass on dynamic dims.
            branches = COND in b.profile.operators and b.chance(0.03 * bool(b.dynamic_sizes))
            self._try(COND if branches else b.choice(b.profile.operators))

    def side_by_side(self) -> None:
        """Each call has operands of its own, so that its result is judged as it comes."""
        b, operators = self.builder, self._operators
        operator = b.choice(operators)
        for _ in range(min(_SIDE_BY_SIDE, b.profile.max_calls)):
            b.values.clear()
            self._try(operator)
            # The more arguments an operator has, the more calls it takes to try them.
            arguments = len(b.nodes[-1].attrs)
            if not b.chance(min(0.15 * arguments, 0.6)):
                operator = b.choice(operators)


def draw_model(
    profile: Profile,
    witness: Witness,
    converted: Collection[str],
    integer: Callable[[int, int], int],
) -> Model:
    """`converted` are the operators that the importer has: any other may lose a whole module."""
    operators = [name for name in profile.operators if name in converted]
    everyday = bool(operators) and profile.max_calls > 1 and Chooser(integer).chance(0.45)
    drawing = _Drawing(b := Builder(integer, profile, everyday), witness, operators)
    if everyday:
        drawing.side_by_side()
    else:
        drawing.chain()
    return b.finish(list(dict.fromkeys(b.loose_ends() + drawing.changed)))
