"""bfloat16 and float8, which NumPy itself lacks."""

import json
import operator
import pickle

import numpy as np
import pytest

from generators.core import arithmetic, data
from generators.core.bounds import Accuracy, Bounded, accuracy, working_dtype
from generators.core.dtypes import NARROW
from generators.core.jsondata import array_from_json, array_to_json
from generators.core.source import array_source
from generators.core.tensors import IllTyped
from oracles.judging.compare import wrong_elements
from oracles.languages.graph.upstream import faulty_conversion
from oracles.languages.trials import judge
from oracles.outcome import Failure
from oracles.sandbox.wire import dumps
from tests.support import call, trial


def every_number(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


@pytest.mark.parametrize("dtype", NARROW)
def test_every_number_survives_the_wire_json_and_a_script(dtype):
    array = every_number(dtype)
    for copy in (
        pickle.loads(dumps(array)),
        array_from_json(json.loads(json.dumps(array_to_json(array)))),
        eval(array_source(array)),
    ):
        assert copy.dtype == dtype
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(copy.astype("float32"), array.astype("float32"))
    assert b"_core" not in dumps(array[3]) and pickle.loads(dumps(array[3])) == array[3]


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (arithmetic.add, operator.add),
        (arithmetic.multiply, operator.mul),
        (arithmetic.divide, operator.truediv),
    ],
)
def test_bounds_admit_the_rounded_result_and_not_its_negation(dtype, ours, theirs):
    x, y = np.random.default_rng(0).choice(every_number(dtype), (2, 20000))
    with np.errstate(all="ignore"):
        expected, right = ours(Bounded.of(x), Bounded.of(y)), theirs(x, y)
    assert not wrong_elements(right, expected).any()
    assert wrong_elements(-right, expected).mean() > 0.6


def test_what_overflows_a_float_without_infinity_is_not_judged():
    wide = Bounded.of(np.array([np.inf, 1000, 448, np.nan], "float32"))
    with np.errstate(all="ignore"):
        assert arithmetic.cast(wide, "float8_e4m3fn").unjudged.tolist() == [1, 1, 0, 0]
        assert not arithmetic.cast(wide, "float8_e5m2").unjudged.any()
    with pytest.raises(IllTyped):
        array_from_json({"dtype": "float8_e4m3fn", "shape": [], "values": ["inf"]})


@pytest.mark.parametrize("dtype", NARROW)
def test_only_edge_data_is_not_finite(dtype):
    rng = np.random.default_rng(0)
    for style in set(data.STYLES) - {"edge"}:
        assert np.isfinite(data.tensor(rng, style, (50,), dtype)).all()


def test_mixed_precision_never_makes_a_float_finer():
    token = accuracy.set(Accuracy(precision="float16"))
    try:
        assert list(map(working_dtype, ("float64", *NARROW))) == ["float16", *NARROW]
    finally:
        accuracy.reset(token)


def test_a_wrong_conversion_is_blamed_in_place_of_the_operator_that_meets_it(runner):
    # TVM 0.27 widens float8's zero to a small number.
    zeros = {"x0": np.zeros(2, "float8_e5m2")}
    add = trial(zeros, call("v0", "add", "x0", "x0"))
    cast, _ = faulty_conversion(runner, add, judge(runner, add).failure)
    assert cast.program.operators == ["astype"]
    ones = trial({"x0": np.ones(2, "float8_e5m2")}, call("v0", "add", "x0", "x0"))
    assert faulty_conversion(runner, ones, Failure("wrong-result", "", "run")) is None


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2"])
def test_a_typing_rule_that_knows_no_narrow_float_is_a_refusal(runner, dtype):
    inputs = {"x0": np.ones((2, 2), dtype), "x1": np.ones(2, dtype)}
    case = trial(inputs, call("v0", "nn.prelu", "x0", "x1", axis=1))
    assert judge(runner, case).failure.kind == "refusal"


@pytest.mark.parametrize("dtype", NARROW)
def test_a_layouts_pad_value_is_written_so_that_relax_takes_it(runner, dtype):
    blocked = call("v0", "layout_transform", "x0", axes=(0,), block=(0, 2), pad_value=-0.75)
    failure = judge(runner, trial({"x0": np.ones(3, dtype)}, blocked)).failure
    assert not failure or failure.stage != "construct"


@pytest.mark.parametrize("dtype", ["float8_e5m2", "bfloat16", "float16"])
def test_a_sum_that_only_may_have_overflowed_need_not_be_infinite(dtype):
    uncertain = Bounded(np.array([-28672.0]), np.array([np.inf]), dtype)
    with np.errstate(all="ignore"):
        total = arithmetic.add(uncertain, Bounded.of([-96.0], dtype))
    assert not wrong_elements(np.array([-28672.0]), total).any()
