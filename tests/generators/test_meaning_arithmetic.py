"""Hand-worked values for elementwise operators, reductions, scans, sorting and products."""

import math

import numpy as np
import pytest

from generators.core.bounds import Bounded, WouldTrap, accuracy
from generators.core.tensors import IllTyped, TensorType
from generators.graph.inference import infer_call
from generators.graph.operator import OPERATORS
from oracles.config import Config
from oracles.judging.compare import wrong_elements
from oracles.judging.graph.allowance import allowance
from tests.support import call, trial

# Expected in place of an element that must not be judged.
OPEN = None


def of(values, dtype="float32"):
    return Bounded.of(np.array(values, dtype))


def blurred(values, radius):
    return Bounded(np.array(values, "float64"), np.full(np.shape(values), radius), "float32")


def run(op, *operands, **attrs):
    attrs = {**OPERATORS[op].attrs, **attrs}
    types = infer_call(op, [TensorType(x.shape, x.dtype) for x in operands], attrs)
    with np.errstate(all="ignore"):
        result = OPERATORS[op].meaning(*operands, **attrs)
    results = result if isinstance(result, tuple) else (result,)
    assert tuple(TensorType(x.shape, x.dtype) for x in results) == types
    return result


def judged(result):
    return np.where(result.unknown, OPEN, result.value).tolist()


def i32(values):
    return of(values, "int32")


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize(
    ("op", "right"),
    [
        ("floor_divide", [3, -4, -4, 3, 2]),
        ("floor_mod", [1, 1, -1, -1, 0]),
        ("mod", [1, -1, 1, -1, 0]),
    ],
)
def test_signs_of_quotients_and_remainders(op, right, dtype):
    result = run(op, of([7, -7, 7, -7, 6], dtype), of([2, 2, -2, -2, 3], dtype))
    assert result.exact
    assert result.value.tolist() == right


@pytest.mark.parametrize("op", ["floor_divide", "floor_mod", "mod"])
def test_integer_division_by_zero_is_never_run(op):
    with pytest.raises(WouldTrap):
        run(op, i32([1]), i32([0]))


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "right"),
    [
        ("round", [of([0.5, 1.5, -2.5, -3.5, 2.25])], {}, [0, 2, -2, -4, 2]),
        ("astype", [blurred([2.0, 2.5], 0.01)], {"dtype": "int32"}, [OPEN, 2]),
        ("astype", [i32([-1, 300])], {"dtype": "uint8"}, [255, 44]),
        ("astype", [of([-1, 300])], {"dtype": "uint8"}, [OPEN, OPEN]),
        ("floor_divide", [of([math.inf, 1]), of([2, 0])], {}, [math.inf, OPEN]),
        ("mod", [blurred([0.0, 3.0], 0.01), of(3)], {}, [0, OPEN]),
        ("log", [of([0])], {}, [-math.inf]),
        ("atanh", [of([1, -1])], {}, [math.inf, -math.inf]),
        ("power", [of(0), blurred([2.0, 0.0], 0.01)], {}, [0, OPEN]),
        ("one_hot", [i32(-4)], {"depth": 3}, [0, 0, 0]),
        ("left_shift", [of([129], "uint8"), of([1], "uint8")], {}, [2]),
        ("less", [blurred([1.0, 2.0], 0.01), of(2)], {}, [True, OPEN]),
        ("left_shift", [of([3, 64, 0], "int8"), of([2, 1, 8], "int8")], {}, [12, OPEN, OPEN]),
        ("right_shift", [i32([-7, 7, 7]), i32([1, 1, 32])], {}, [-4, 3, OPEN]),
        ("power", [i32([-2, 2, 2]), i32([3, 31, -1])], {}, [-8, OPEN, OPEN]),
        ("atan2", [of([0, 0]), of([0, 1])], {}, [OPEN, 0]),
        ("tan", [blurred([1.57], 0.01)], {}, [OPEN]),
        ("acos", [blurred([1.5], 3.0)], {}, [OPEN]),
        ("nn.prelu", [of([[-2, 3], [-4, 5]]), of([2, 3])], {"axis": 0}, [[-4, 3], [-12, 5]]),
        ("mean", [i32([[1, 3], [1, 2]])], {"axis": (1,)}, [2, OPEN]),
        ("prod", [of(np.zeros((2, 0)))], {"axis": (1,)}, [1, 1]),
        ("prod", [of([1e30, 1e30, 1e-30])], {}, OPEN),
        ("prod", [of([100, 100, 0], "int8")], {}, OPEN),
        ("cumsum", [i32([[1, 2], [3, 4]])], {"exclusive": True}, [0, 1, 3, 6]),
        ("cumsum", [of([100, 100], "int8")], {}, [100, OPEN]),
        ("cumsum", [of([100, 100], "int8")], {"dtype": "int32"}, [100, 200]),
        ("cumprod", [of([[2, 3], [4, 5]])], {"axis": 0, "exclusive": True}, [[1, 1], [2, 3]]),
        ("sort", [of([[1, 2], [0, math.nan]])], {"descending": True}, [[2, 1], [OPEN, OPEN]]),
        ("argsort", [i32([5, 1, 5, 9])], {}, [1, OPEN, OPEN, 3]),
        ("argsort", [blurred([1.0, 1.1, 0.0], 0.1)], {}, [2, OPEN, OPEN]),
        ("topk", [i32([4, 9, 1, 7])], {"k": 2, "ret_type": "indices"}, [1, 3]),
        ("topk", [i32([4, 9, 1])], {"k": 0, "ret_type": "values", "largest": False}, [1, 4, 9]),
        ("median", [of([[4, 1], [3, 2]])], {"keepdims": True}, [[2]]),
        ("bucketize", [of([0, 1, 3, 4]), of([1, 3])], {}, [0, 0, 1, 2]),
        ("bucketize", [of([0, 1, 3, 4]), of([1, 3])], {"right": True}, [0, 1, 2, 2]),
        ("bucketize", [of([0]), of([1, 1])], {}, [OPEN]),
        ("linear", [i32([1, 2]), i32([[1, 0], [3, 4]]), i32([10, 20])], {}, [11, 31]),
        ("einsum", [i32([[1, 2], [3, 4]])], {"subscripts": "ii"}, 5),
        ("matmul", [of([1, 2]), of([[1, math.inf], [3, 4]])], {}, [7, OPEN]),
        ("einsum", [i32([[1, 2]])], {"subscripts": "ba"}, [[1], [2]]),
        ("einsum", [i32([[1, 2], [3, 4]]), i32([1, 2])], {"subscripts": "...i,i->..."}, [5, 11]),
    ],
)
def test_what_is_judged(op, operands, attrs, right):
    assert judged(run(op, *operands, **attrs)) == right


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "right"),
    [
        ("nn.gelu", [1], {}, 0.8413447461),
        ("nn.gelu_tanh", [1], {}, 0.8411919906),
        ("nn.silu", [1], {}, 0.7310585786),
        ("nn.selu", [-1], {}, -1.1113307378),
        ("nn.softplus", [1], {"beta": 2.0}, 1.0634640055),
        ("nn.softplus", [1], {"beta": 2.0, "threshold": 1.5}, 1),
        ("log_add_exp", [100, 100], {}, 100.6931471806),
        ("power", [-2, -3], {}, -0.125),
        ("variance", [[1, 2, 3, 4]], {}, 1.25),
        ("std", [[1, 2, 3, 4]], {}, 1.1180339887),
    ],
)
def test_bounds_are_tight_around_the_right_value(op, operands, attrs, right):
    result = run(op, *map(of, operands), **attrs)
    assert result.value == pytest.approx(right, rel=1e-9)
    assert result.radius < 1e-5 * abs(right)


def admits(result, number):
    return not wrong_elements(np.full(result.shape, number, result.dtype), result).any()


def run_with(config, op, *numbers):
    """The bound of one call, with what `config` is allowed."""
    inputs = {f"x{at}": np.float32(number) for at, number in enumerate(numbers)}
    token = accuracy.set(allowance(trial(inputs, call("y", op, *inputs)).program, config))
    try:
        return run(op, *map(of, numbers))
    finally:
        accuracy.reset(token)


@pytest.mark.parametrize(
    ("op", "operands", "right", "wrong"),
    [
        ("floor_mod", [1e10, 3], 1, [0, 1.0001]),
        ("floor_mod", [-1e10, 3], 2, [0, -1]),
        ("mod", [-1e10, 3], -1, [0, 2]),
        ("floor_mod", [1e10, 0.75], 0.25, [0, 0.251]),
        ("floor_mod", [1, 0.3], 0.099999964, [0]),
        ("mod", [1, 0], math.nan, [0, 1]),
        ("round", [2.5], 2, [3]),
        ("tanh", [1e-9], 1e-9, [0]),
        ("atanh", [1e-9], 1e-9, [0]),
        ("sin", [1e-9], 1e-9, [0]),
        ("sinh", [89], 2.2448064e38, [math.inf]),
        ("nn.selu", [math.nan], math.nan, [0]),
        ("exp", [100], math.inf, [3.4e38, -math.inf, math.nan]),
        ("exp", [np.finfo("float32").min], 0, [math.nan, 1e-30]),
        ("sigmoid", [np.finfo("float32").max], 1, [math.nan, 0]),
        ("exp", [1000], math.inf, [3.4e38, 0]),
        ("multiply", [-3e38, 2], -math.inf, [-3.4e38, math.inf]),
        ("nn.leakyrelu", [math.nan], math.nan, [0]),
    ],
)
def test_a_formula_that_fails_is_not_excused(op, operands, right, wrong):
    result = run(op, *map(of, operands))
    assert admits(result, right)
    assert not any(admits(result, number) for number in wrong)


@pytest.mark.parametrize(
    ("config", "op", "operands", "allowed"),
    [
        (Config(ir="relay"), "round", [2.5], 3),
        (Config(target="webgpu"), "mod", [1e10, 3], 0),
        (Config(target="cuda"), "sin", [1e-9], 0),
    ],
)
def test_only_its_own_documentation_excuses_a_configuration(config, op, operands, allowed):
    assert admits(run_with(config, op, *operands), allowed)
    assert not admits(run_with(Config(), op, *operands), allowed)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "right", "wrong"),
    [
        ("floor", [blurred(2.0, 0.01)], {}, [1, 2], [0, 3, math.nan]),
        ("astype", [blurred(2.0, 0.01)], {"dtype": "int32"}, [1, 2], [0, 3]),
        ("astype", [of(1e5)], {"dtype": "float16"}, [math.inf], [65504]),
        ("divide", [of(1), of(0)], {}, [math.inf, -math.inf], [0, math.nan]),
        ("divide", [of(0), of(0)], {}, [math.nan, 0], [1, math.inf]),
        ("multiply", [of(0), of(math.inf)], {}, [math.nan, 0], [math.inf]),
        ("sign", [of(math.nan)], {}, [math.nan, 0], [1, -1]),
        ("atan2", [of(0), of(-1)], {}, [math.pi, -math.pi], [0]),
        ("one_hot", [i32(-1)], {"depth": 1, "on_value": 5}, [0, 5], [1]),
        ("quantize", [of(7.5), of(3), i32(10)], {}, [12, 13], [11, 14]),
        ("image.resize2d", [of([[[[0, 1, 5, 9]]]])], {"size": (1, 1)}, [1, 5], [0, 3, 9]),
        (
            "image.grid_sample",
            [of([[[[0, 1, 5, 9], [10, 11, 15, 19]]]]), of([[[[0]], [[0]]]])],
            {"method": "nearest"},
            [1, 5, 11, 15],
            [0, 3, 9, 10],
        ),
        (
            "nn.avg_pool1d",
            [of([[[7]]])],
            {"pool_size": (2,), "dilation": (2,), "padding": (1, 1), "count_include_pad": True},
            [0],
            [7, math.nan],
        ),
    ],
)
def test_the_answer_is_one_of_the_right_ones(op, operands, attrs, right, wrong):
    result = run(op, *operands, **attrs)
    assert all(admits(result, number) for number in right)
    assert not any(admits(result, number) for number in wrong)


def test_a_bound_covers_a_turning_point():
    assert run("sin", blurred(1.5, 0.2)).high >= 1
    assert run("cosh", blurred(0.1, 0.5)).low <= 1


def test_the_deviation_of_equal_values_is_judged():
    assert run("std", of([0.3, 0.3, 0.3])).high < 1e-5


@pytest.mark.parametrize("subscripts", ["ij->k", "ii", "i", "ij->ii", "...j->j", "ij,j", "i j"])
def test_ill_formed_subscripts_are_rejected(subscripts):
    with pytest.raises(IllTyped):
        infer_call("einsum", [TensorType((2, 3), "float32")], {"subscripts": subscripts})


@pytest.mark.parametrize(
    ("op", "x", "y", "open_"),
    [
        ("subtract", [math.inf, math.nan, math.inf], [math.inf, 1, -math.inf], [1, 0, 0]),
        ("multiply", [0, math.nan, 0], [math.inf, 2, 3], [1, 0, 0]),
        ("divide", [0, 1, math.inf], [math.nan, math.nan, math.inf], [1, 0, 0]),
    ],
)
def test_only_a_nan_that_may_cancel_is_left_open(op, x, y, open_):
    assert run(op, of(x), of(y)).unknown.tolist() == open_


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_minus_infinity_to_the_power_of_a_half_is_infinity(shape):
    x, y = np.full((2, 2), -np.inf, "float32"), np.full(shape, 0.5, "float32")
    with np.errstate(all="ignore"):
        result = OPERATORS["power"].meaning(Bounded.of(x), Bounded.of(y))
    assert result.exact and (result.value == np.inf).all()


def test_a_floor_mod_whose_quotient_rounds_onto_a_step_may_fall_on_either_side():
    result = run("floor_mod", of([1]), of([0.1]))
    assert admits(result, 0.099999987) and admits(result, 0)


def test_an_infinity_that_a_reflected_sample_may_read_with_no_weight_is_not_judged():
    """Which pixels have the weight 0 depends on whether the coordinate or each tap is reflected."""
    image = of([[[[-math.inf, 1, 1]], [[0, 1, 1]]]])
    attrs = {"method": "bilinear", "layout": "NCHW", "align_corners": False}
    result = run(
        "image.grid_sample", image, of([[[[1]], [[0]]]]), padding_mode="reflection", **attrs
    )
    assert result.unjudged.ravel().tolist() == [True, False]


@pytest.mark.parametrize(
    ("value", "source", "dtype", "right", "wrong"),
    [
        (2**24 + 1, "int32", "float32", 2**24, 2**24 + 2),
        (2049, "int16", "float16", 2048, 2049),
        (1.0009, "float32", "float16", 1 + 2**-10, 1),
    ],
)
def test_an_explicit_cast_rounds_to_the_nearest(value, source, dtype, right, wrong):
    back = run("astype", run("astype", of([value] * 2, source), dtype=dtype), dtype="float64")
    assert wrong_elements(np.float64([right, wrong]), back).tolist() == [False, True]


def test_a_cast_that_may_round_twice_admits_both_results():
    halves = run("astype", of([1 + 2**-11 + 2**-40] * 2, "float64"), dtype="float16")
    assert not wrong_elements(np.float16([1, 1 + 2**-10]), halves).any()


def test_an_integer_sum_is_judged_if_no_order_of_it_overflows():
    rows = of([[100, -100, 20, -20], [100, -100, 30, -30]], "int8")
    assert judged(run("sum", rows, axis=(1,))) == [0, OPEN]
