"""Where several answers are right, the judge and a finding's script accept those and no others."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from generators.core.bounds import STRICT, Accuracy, Bounded
from generators.graph.evaluate import evaluate
from oracles.judging.compare import difference
from oracles.judging.graph.screening import lies_within
from tests.judging_support import script_passes
from tests.support import call, trial

NAN, INF, LOWEST = np.nan, np.inf, float(np.finfo("float32").min)
f32, i32, i64 = np.float32, np.int32, np.int64


def reference(operands, *calls, outputs=None, allowed=STRICT):
    """An operand may be `Bounded`, to stand for the result of earlier calls."""
    named = {f"x{at}": x for at, x in enumerate(operands)}
    known = {name: x for name, x in named.items() if isinstance(x, Bounded)}
    inputs = named | {name: x.value.astype(x.dtype) for name, x in known.items()}
    case = trial(inputs, *calls, outputs=outputs)
    return evaluate(case.program, case.inputs[0], allowed, known).outputs


def one_call(op, *operands, results="v0", **attrs):
    return reference(operands, call(results, op, *(f"x{n}" for n in range(len(operands))), **attrs))


def accepts(expected, *outputs):
    arrays = [np.array(a, x.dtype).reshape(x.shape) for a, x in zip(outputs, expected, strict=True)]
    verdict = difference(arrays, expected) is None
    assert script_passes(expected, arrays) == verdict
    return verdict


def blurred(values, radius):
    return Bounded(np.array(values, "float64"), np.full(np.shape(values), radius), "float32")


DOUBT = Bounded.of([True]).unknown_where(True)
WINDOW = {"pool_size": (2,), "strides": (2,)}


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "right", "wrong"),
    [
        ("max", [f32([1, NAN])], {}, [NAN, 1], [123, 0, LOWEST, -INF]),
        ("min", [f32([3, NAN, 1])], {}, [NAN, 1, 3], [2, INF]),
        ("max", [f32([NAN, NAN])], {}, [NAN, -INF, LOWEST], [0, INF]),
        ("max", [f32([[1, 5], [NAN, 2]])], {"axis": (0,)}, [[1, 5], [NAN, 5]], [[5, 5], [1, 2]]),
        ("maximum", [f32([NAN, 1]), f32(4)], {}, [[NAN, 4], [4, 4]], [[1, 4], [4, NAN]]),
        ("nn.relu", [f32([NAN])], {}, [NAN, 0], [1]),
        ("clip", [f32([NAN])], {"min": 1, "max": 3}, [NAN, 1, 3], [2, 0]),
        (
            "nn.max_pool1d",
            [f32([[[1, NAN, 7, 5]]])],
            WINDOW,
            [[1, 7], [NAN, 7]],
            [[7, 7], [LOWEST, 7], [1, 5]],
        ),
        ("argmax", [f32([2, 2, 1])], {}, [0], [1, 2]),
        ("argmax", [blurred([2, 0, 2.01], 0.1)], {}, [0, 2], [1, 3]),
        ("argmin", [f32([[1, NAN], [4, 3]])], {"axis": 1}, [[0, 1], [1, 1]], [[-1, 1], [0, 0]]),
        (
            "argsort",
            [i32([5, 1, 5, 9])],
            {},
            [[1, 0, 2, 3], [1, 2, 0, 3]],
            [[1, 0, 0, 3], [1, 0, 3, 2], [1, 99, -7, 3], [1, -2, 0, 3]],
        ),
        ("argsort", [f32([1, NAN, 0])], {}, [[0, 1, 2], [2, 0, 1]], [[0, 0, 2], [0, 1, 3]]),
        (
            "argsort",
            [blurred([0, 0.15, 0.3], 0.1)],
            {},
            [[1, 0, 2], [0, 2, 1]],
            [[2, 1, 0], [1, 2, 0]],
        ),
        (
            "topk",
            [i32([7, 7, 1, 7])],
            {"k": 2, "ret_type": "indices"},
            [[0, 1], [3, 0]],
            [[99, -7], [0, 0], [0, 2]],
        ),
        (
            "sort",
            [f32([3, NAN, 1])],
            {},
            [[1, 3, NAN], [3, NAN, 1]],
            [[1, 3, 3], [1, NAN, NAN], [1, 2, NAN]],
        ),
        ("bucketize", [blurred([1], 0.1), f32([0, 1, 2])], {}, [1, 2], [0, 3]),
        ("bucketize", [f32([NAN]), f32([0, 1])], {}, [0, 2], [3, -1]),
        ("where", [DOUBT, f32([1]), f32([9])], {}, [1, 9], [5, NAN]),
        ("where", [DOUBT, i64([2**60]), i64([2**60 + 2])], {}, [2**60, 2**60 + 2], [2**60 + 1]),
        ("mean", [i32([-1, -2])], {}, [-1, -2], [0, -3]),
        ("mean", [np.int8([100] + [0] * 199)], {}, [0, 1], [-1]),
        ("take", [f32([1, 2, 3]), i32([-1])], {"mode": "nan"}, [NAN, 3], [1]),
        (
            "scatter_elements",
            [i32([1, 2]), i32([0, 0]), i32([7, 9])],
            {},
            [[7, 2], [9, 2]],
            [[1, 2], [8, 2], [16, 2]],
        ),
        (
            "scatter_elements",
            [f32([0]), i32([0, 0]), f32([4, 8])],
            {"reduction": "mean"},
            [5, 4],
            [12, -1],
        ),
        ("scatter_nd", [f32([1]), i32([[0]]), f32([NAN])], {"reduction": "max"}, [1, NAN], [0]),
        ("index_put", [f32([1]), i32([0, -1]), f32([2, 4])], {}, [2, 4], [1, 3]),
        ("matmul", [f32([NAN, 1]), f32([2, 3])], {}, [NAN], [3]),
        ("matmul", [f32([NAN, 1]), f32([0, 3])], {}, [NAN, 3], []),
        ("sum", [f32([INF, 1])], {}, [INF], [NAN, 1]),
        ("sum", [f32([INF, -INF])], {}, [NAN], [0, INF]),
        ("sum", [f32([-3e38, -3e38, INF])], {}, [INF, NAN], []),
    ],
)
def test_one_output(op, operands, attrs, right, wrong):
    expected = one_call(op, *operands, **attrs)
    assert [answer for answer in right if not accepts(expected, answer)] == []
    assert [answer for answer in wrong if accepts(expected, answer)] == []


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("largest", [True, False])
def test_of_all_indices_just_the_right_ones_pass(axis, largest):
    x = i32([[2, 1, 2], [2, 1, 0], [1, 1, 2]])
    expected = one_call("topk", x, k=2, axis=axis, largest=largest, ret_type="indices")
    (rows, given) = (np.moveaxis(a, axis, -1).copy() for a in (x, expected[0].value))
    for row, pair in itertools.product(range(3), itertools.product(range(-1, 4), repeat=2)):
        tried = given.copy()
        tried[row] = pair
        right = len(set(pair) & {0, 1, 2}) == 2 and (
            rows[row, list(pair)].tolist() == sorted(rows[row], reverse=largest)[:2]
        )
        assert (difference([np.moveaxis(tried, -1, axis)], expected) is None) == right


def test_values_and_indices_belong_together():
    top = one_call("topk", f32([3, NAN, 1]), results="v0 v1", k=2)
    assert accepts(top, [NAN, 3], [1, 0]) and accepts(top, [3, 1], [0, 2])
    assert not accepts(top, [3, 1], [2, 0])
    middle = one_call("median", blurred([1, 1.15, 9], 0.1), results="v0 v1", axis=(0,))
    assert accepts(middle, 1.08, 0) and accepts(middle, 1.2, 1)
    assert not accepts(middle, 1.2, 0) and not accepts(middle, 1.08, 2)


def test_options_follow_their_elements():
    calls = call("v0", "nn.relu", "x0"), call("v1", "concat", "x1", "v0"), call("v2", "flip", "v1")
    expected = reference(
        [f32([NAN, 2]), f32([5])], *calls[:2], replace(calls[2], attrs={"axis": 0})
    )
    assert accepts(expected, [2, 0, 5]) and accepts(expected, [2, NAN, 5])
    assert not accepts(expected, [2, 1, 5])


def test_arithmetic_on_either_of_two_numbers_stays_between_them():
    calls = call("v0", "where", "x0", "x1", "x2"), call("v1", "add", "v0", "v0")
    expected = reference([DOUBT, f32([1]), f32([2])], *calls)
    assert accepts(expected, 2) and accepts(expected, 4) and not accepts(expected, 5)


def test_what_an_undefined_value_chooses_is_not_judged():
    overflow = call("v0", "add", "x0", "x0")
    calls = overflow, call("v1", "less", "v0", "x0"), call("v2", "where", "v1", "x1", "x2")
    assert accepts(reference([i32([2**30]), f32([1]), f32([2])], *calls), 123)


def test_where_nan_need_not_be_honoured_neither_need_its_index():
    argmax, x = call("v0", "argmax", "x0"), f32([1, NAN])
    assert accepts(reference([x], argmax, allowed=Accuracy(finite_only=True)), -1)


def test_an_interpolation_need_not_read_a_nan_of_weight_zero():
    x = f32([[[[1, 2, NAN]]]])
    resized = one_call("image.resize2d", x, size=(1, 9), method="linear")
    low = [1, 1, 4 / 3, 5 / 3]
    assert accepts(resized, [*low, 2, *[NAN] * 4]) and accepts(resized, [*low, *[NAN] * 5])


def test_an_idle_worker_may_give_the_start_of_a_maximum_beside_a_nan():
    padded = Accuracy(pads_reductions=True)
    assert accepts(reference([f32([1, NAN])], call("v0", "max", "x0"), allowed=padded), LOWEST)
    assert not accepts(reference([f32([1, 2])], call("v0", "max", "x0"), allowed=padded), LOWEST)


@pytest.mark.parametrize("op", ["variance", "std"])
def test_a_variance_in_two_passes_is_right_and_one_in_one_pass_is_not(op):
    x, finish = f32([1000, 1000.1, 1000.2, 1000.3]), np.sqrt if op == "std" else np.positive
    expected = one_call(op, x)
    assert accepts(expected, finish(np.mean((x - x.mean()) ** 2)))
    with np.errstate(invalid="ignore"):
        assert not accepts(expected, finish(np.mean(x * x) - x.mean() ** 2))


def test_a_screen_wants_every_option_and_rule_kept():
    def either(x, y):
        return one_call("where", DOUBT, f32([x]), f32([y]))[0]

    assert lies_within(either(1, 9), either(9, 1)) and lies_within(either(1, 1), either(1, 9))
    assert not lies_within(either(1, 5), either(1, 9))
    assert not lies_within(either(1, 9).unknown_where(True), either(1, NAN))
    first, again, other = (
        one_call("argsort", i32(x))[0] for x in ([1, 1, 2, 2],) * 2 + ([2, 2, 1, 1],)
    )
    assert lies_within(again, first) and not lies_within(other, first)


def test_a_message_names_the_right_answers():
    assert difference([np.array(123, "float32")], one_call("max", f32([1, NAN]))) == (
        "the output is 123.0 where 1.0 or nan is expected"
    )


def after_exp(op, **attrs):
    return reference([f32([100, 1, 2])], call("v0", "exp", "x0"), call("v1", op, "v0", **attrs))


@pytest.mark.parametrize(
    ("op", "attrs", "right", "wrong"),
    [
        ("clip", {"min": 0.0, "max": 2.0}, [2, 2, 2], [[INF, 2, 2], [0, 2, 2]]),
        ("nn.relu", {}, [INF, np.e, np.e**2], [[0, np.e, np.e**2]]),
        ("min", {}, np.e, [INF, np.e**2]),
        ("max", {}, INF, [np.e**2]),
        ("argmax", {}, 0, [1, 2]),
        ("argmin", {}, 1, [0, 2]),
    ],
)
def test_what_overflows_keeps_its_place_in_the_order(op, attrs, right, wrong):
    expected = after_exp(op, **attrs)
    assert accepts(expected, right) and not any(accepts(expected, each) for each in wrong)


@pytest.mark.parametrize(
    ("op", "operands", "right"),
    [("power", [100, 100], [INF]), ("power", [0, -1], [INF, -INF]), ("rsqrt", [0], [INF, -INF])],
)
def test_a_power_that_is_infinite_is_judged(op, operands, right):
    expected = one_call(op, *(f32([x]) for x in operands))
    assert [x for x in (INF, -INF, -1, 0, NAN) if accepts(expected, [x])] == right


def test_a_long_softmax_of_halves_is_not_zero():
    expected = one_call("nn.softmax", np.zeros(512, "float16"))
    assert accepts(expected, np.full(512, 1 / 512)) and not accepts(expected, np.zeros(512))


def test_a_tied_index_keeps_its_rank_when_it_is_moved():
    calls = call("v0", "argsort", "x0"), call("v1", "reshape", "v0", shape=(2, 2))
    expected = reference([f32([5, 1, 5, 1])], *calls)
    assert accepts(expected, [1, 3, 0, 2]) and accepts(expected, [3, 1, 2, 0])
    assert not accepts(expected, [0, 0, 0, 0])
