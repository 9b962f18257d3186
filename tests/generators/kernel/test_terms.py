import operator
import random

import pytest

from generators.kernel.ir import call, const, var, walk
from generators.kernel.terms import collected

MEANING = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
}


def value(x, given):
    if x.op in MEANING:
        return MEANING[x.op](*(value(arg, given) for arg in x.args))
    return x.value if x.op == "const" else given[x.value]


def expression(rng, depth):
    if not depth:
        return rng.choice([var("i"), var("j"), const(rng.randint(-4, 4))])
    op = rng.choice(list(MEANING))
    right = const(rng.choice([-3, 2, 5])) if op.startswith("floor") else expression(rng, depth - 1)
    return call(op, expression(rng, depth - 1), right)


@pytest.mark.parametrize("seed", range(3))
def test_collecting_keeps_the_value(seed):
    rng = random.Random(seed)
    pairs = [(x, *collected(x)) for x in (expression(rng, 3) for _ in range(200))]
    for before, after in pairs:
        given = {"i": rng.randint(-9, 9), "j": rng.randint(-9, 9)}
        assert value(after, given) == value(before, given)
    assert sum(len(list(walk(y))) < len(list(walk(x))) for x, y in pairs) > 50


def test_like_terms_become_one():
    term = call("add", const(1), var("i"))
    total = call(
        "add", call("add", call("mul", term, const(8)), term), call("mul", term, const(-8))
    )
    assert list(collected(total)) == [call("add", var("i"), const(1))]
