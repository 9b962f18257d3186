import itertools

import numpy as np
import pytest

from generators.core.tensors import IllTyped
from generators.kernel import reals
from generators.kernel.interpreter import Rules, interpret
from generators.kernel.ir import (
    COMPARISONS,
    Allocate,
    Axis,
    Block,
    Buffer,
    Expr,
    For,
    Jump,
    Kernel,
    Store,
    View,
    While,
    call,
    const,
    var,
)
from generators.kernel.scalars import OutOfBounds, Undefined, Unjudgeable, function

X, Y = (Buffer(name, (const(4),), "int32") for name in "XY")
DATA = np.array([-7, -1, 2, 7], "int32")
i = var("i")


def at(name, index):
    return Expr("load", "int32", (index,), name)


def loop(*body, kind="serial"):
    return For("i", const(0), const(4), body, kind)


def run(*body, rules=Rules.DRAWN):
    return interpret(Kernel((X, Y), body), [DATA, np.zeros(4, "int32")], rules)[1]


@pytest.mark.parametrize(
    ("op", "operand", "right"),
    [
        ("floordiv", 2, [-4, -1, 1, 3]),
        ("floormod", -3, [-1, -1, -1, -2]),
        ("div", 2, [-3, 0, 1, 3]),
        ("mod", 3, [-1, -1, 2, 1]),
        ("shift_right", 1, [-4, -1, 1, 3]),
    ],
)
def test_each_division_rounds_its_own_way(op, operand, right):
    assert run(loop(Store("Y", (i,), call(op, at("X", i), const(operand))))).value.tolist() == right


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ([loop(Store("Y", (call("add", i, const(1)),), i))], "outside"),
        ([loop(Store("Y", (i,), call("mul", at("X", i), const(1 << 30))))], "overflows"),
        ([loop(Store("Y", (i,), call("floordiv", const(1), i)))], "trap"),
        ([Allocate(Buffer("T", X.shape, "int32")), loop(Store("Y", (i,), at("T", i)))], "before"),
        ([loop(Store("Y", (const(0),), i), kind="parallel")], "depend"),
        ([loop(Store("Y", (i,), at("Y", const(3))), kind="vectorized")], "depend"),
    ],
)
def test_undefined_behaviour_is_refused(body, complaint):
    with pytest.raises(Undefined, match=complaint):
        run(*body)


def test_select_evaluates_both_sides_and_if_then_else_one():
    operands = call("lt", i, const(3)), at("X", call("add", i, const(1))), const(0)
    assert run(loop(Store("Y", (i,), call("if_then_else", *operands)))).value[0] == -1
    with pytest.raises(OutOfBounds):
        run(loop(Store("Y", (i,), call("select", *operands))))


def test_only_a_reducing_axis_may_revisit_an_element():
    def total(kind):
        added = Store("Y", (const(0),), call("add", at("Y", const(0)), at("X", var("k"))))
        axes = (Axis("k", kind, const(0), const(4), i),)
        return run(loop(Block("b", axes, (added,), (Store("Y", (const(0),), const(10)),))))

    assert total("reduce").value[0] == 11
    with pytest.raises(Undefined, match="depend"):
        total("spatial")


def test_a_view_shares_its_memory():
    odd = View(Buffer("V", (const(2),), "int32", (const(2),), const(1)), "Y")
    assert run(odd, Store("V", (const(1),), const(5))).value.tolist() == [0, 0, 0, 5]


def test_an_endless_loop_ends():
    with pytest.raises(Unjudgeable, match="too long"):
        run(While(const(1, "bool"), ()))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_sums_bound_holds_in_every_order_and_stays_narrow(dtype):
    terms = np.array([0.4, 0.45, 0.3, 0.35, 0.42, 1100.0], dtype)
    form, total = reals.format_of(dtype), reals.exactly(0.0)
    for term in terms:
        total = form.add(total, reals.exactly(float(term)))
    for order in itertools.permutations(terms):
        assert abs(float(sum(order[1:], order[0])) - total[0]) <= total[1]
    assert total[1] < 8 * np.finfo(dtype).eps * total[0]


@pytest.mark.parametrize("kind", ["break", "continue"])
def test_a_jump_that_a_pass_has_left_outside_its_loop_is_undefined(kind):
    with pytest.raises(Undefined, match="outside every loop"):
        run(Jump(kind), rules=Rules.LOWERED)


def test_a_nan_is_unordered_with_a_number_and_unjudged_beside_another():
    nan, one = reals.exactly(np.nan), reals.exactly(1.0)
    compare = {op: function(op, "float32", "bool", True) for op in COMPARISONS}
    assert [op for op, holds in compare.items() if holds(nan, one)] == ["ne"]
    assert np.isnan(compare["eq"](nan, nan)) and np.isnan(compare["lt"](nan, reals.UNKNOWN))


def test_an_infinity_cast_to_float8_may_saturate():
    assert reals.format_of("float8_e4m3fn").cast(reals.exactly(np.inf)) == reals.UNKNOWN


def test_a_cast_that_overflows_is_infinite_only_in_a_result():
    half = reals.format_of("float16")
    overflowed = half.cast(reals.exactly(-80000.0))
    assert reals.stored(overflowed) == reals.exactly(-np.inf)
    assert reals.stored(reals.format_of("float32").cast(overflowed)) == reals.UNKNOWN
    assert reals.stored(half.cast(reals.exactly(65510.0))) == reals.UNKNOWN


def test_a_function_has_its_limit_and_a_power_of_zero_is_zero():
    single = reals.format_of("float32")
    assert single.unary("exp", reals.exactly(np.inf)) == reals.exactly(np.inf)
    zeros = single.unary("exp", reals.exactly(-np.inf)), single.pow(*map(reals.exactly, (0.0, 2.5)))
    assert all(value == 0 and radius < 1e-30 for value, radius, *_ in zeros)


PAIR = Expr("broadcast", "int32", (const(1),), None, 2)


@pytest.mark.parametrize(
    "node",
    [
        Allocate(Buffer("B", (PAIR,), "int32")),
        For("i", const(0), PAIR, ()),
        While(call("lt", PAIR, PAIR), ()),
    ],
)
def test_a_vector_as_a_size_or_a_condition_has_no_meaning(node):
    with pytest.raises(IllTyped, match="only a scalar"):
        run(node, rules=Rules.LOWERED)
