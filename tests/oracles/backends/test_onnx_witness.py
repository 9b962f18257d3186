import numpy as np
import pytest

from generators.core.bounds import WouldTrap
from oracles.judging.compare import difference
from oracles.languages.trials import last_run
from oracles.outcome import Disagreement
from tests.onnx_support import floats, model_trial


def evaluated(runner, arrays, *nodes, **keywords):
    return last_run(runner, model_trial(runner, arrays, *nodes, **keywords)).evaluation


def test_a_bound_follows_the_model_and_its_inputs(runner):
    def radius(x):
        node = ("v0", "ReduceSum", "x0", {"keepdims": 0})
        return evaluated(runner, {"x0": x}, node).outputs[0].radius

    assert radius(floats(0.5, -0.5)) < 1e-5 < 1e-3 < radius(floats(1e4, -1e4)) < 0.1


def test_a_small_error_is_seen_and_a_rounding_is_not(runner):
    x = floats(0.3, -1.7, 2.2)
    expected = evaluated(runner, {"x0": x}, ("v0", "Sigmoid", "x0")).outputs
    right = 1 / (1 + np.exp(-x))
    assert difference([np.nextafter(right, 2)], expected) is None
    assert difference([right * np.float32(1.0001)], expected)


def test_only_an_element_at_a_step_may_jump(runner):
    x = floats(4.0, 5.0)
    stepped = evaluated(runner, {"x0": x}, ("v0", "Sqrt", "x0"), ("v1", "Floor", "v0"))
    assert stepped.outputs[0].radius.tolist() == [1, 0]
    halves = evaluated(runner, {"x0": floats(0.5, 1.5)}, ("v0", "Round", "x0")).outputs[0]
    assert halves.exact and halves.value.tolist() == [0, 2]


def test_it_says_when_only_one_witness_can_run_a_node(runner):
    x = floats(1, 2)
    assert not evaluated(runner, {"x0": x}, ("v0", "Relu", "x0")).witness
    alone = evaluated(runner, {"x0": x.astype("int16")}, ("v0", "Relu", "x0"))
    assert alone.witness == "ONNX's reference evaluator alone for Relu"


def test_where_the_witnesses_disagree_there_is_no_answer(runner):
    # The specification gives three elements, and onnxruntime two.
    window = {"kernel_shape": (2,), "strides": (2,), "dilations": (2,), "auto_pad": "SAME_LOWER"}
    x = np.arange(5, dtype="float32").reshape(1, 1, 5)
    with pytest.raises(Disagreement):
        evaluated(runner, {"x0": x}, ("v0", "AveragePool", "x0", window), version=19)


@pytest.mark.parametrize(
    ("arrays", "node"),
    [
        ({"x0": np.array([1]), "x1": np.array([0])}, ("v0", "Div", "x0 x1")),
        ({"x0": floats(-1)}, ("v0", "Cast", "x0", {"to": 2})),
        ({"x0": floats(1, 2), "x1": np.array([2])}, ("v0", "Gather", "x0 x1")),
        ({"x0": floats(1, 2), "x1": np.array([1, -1])}, ("v0", "ScatterElements", "x0 x1 x0")),
        ({"x0": floats(1), "x1": np.array([1])}, ("v0", "Add", "x0 x1")),
        ({"x0": floats(np.nan, np.inf)}, ("v0", "ReduceMax", "x0")),
        # Only the reference evaluator runs it at this dtype, and that checks nothing.
        ({"x0": np.ones((1, 1, 1, 1))}, ("v0", "LRN", "x0", {"size": 0})),
    ],
)
def test_what_is_undefined_or_invalid_has_no_meaning(runner, arrays, node):
    with pytest.raises(WouldTrap):
        evaluated(runner, arrays, node)


def test_an_even_window_of_lrn_reaches_further_up_than_down(runner):
    node = "v0", "LRN", "x0", {"size": 2, "alpha": 2.0, "beta": 1.0}
    found = evaluated(runner, {"x0": floats(1, 2).reshape(1, 2, 1, 1)}, node)
    assert np.allclose(found.outputs[0].value.ravel(), [1 / 6, 2 / 5]) and "alone" in found.witness


def test_a_sequence_is_followed_to_its_tensor(runner):
    arrays = {"x0": floats(1), "x1": floats(2, 3), "c0": np.array(-1)}
    nodes = ("v0", "SequenceConstruct", "x0 x1"), ("v1", "SequenceAt", "v0 c0")
    assert evaluated(runner, arrays, *nodes).outputs[0].value.tolist() == [2, 3]


def test_an_index_out_of_range_is_refused_at_an_opset_that_onnxruntime_lacks(runner):
    def aligned(image):
        arrays = {"x0": np.ones((1, 1, 1, 1), "float32"), "x1": np.ones((1, 4), "float32")}
        node = "v0", "RoiAlign", "x0 x1 x2"
        return evaluated(runner, {**arrays, "x2": np.array([image])}, node, version=23)

    assert aligned(0).outputs[0].shape == (1, 1, 1, 1)
    with pytest.raises(WouldTrap, match="onnxruntime"):
        aligned(1)


def test_a_float64_product_that_went_through_float32_is_seen(runner):
    x, y = np.array([[1 / 3, 0.7]]), np.array([[0.1], [1.1]])
    expected = evaluated(runner, {"x0": x, "x1": y}, ("v0", "MatMul", "x0 x1")).outputs
    assert difference([x @ y], expected) is None
    assert difference([(x @ y).astype("float32").astype("float64")], expected)


@pytest.mark.parametrize(
    ("node", "right", "wrong"),
    [
        (("v0", "ThresholdedRelu", "x0", {"alpha": 2.0}), [0, 4], [2, 4]),
        (("v0", "Shrink", "x0", {"lambd": 2.0}), [0, 4], [2, 4]),
        (("v0", "Mod", "x0 x0", {"fmod": 1}), [0, 0], [2, 4]),
    ],
)
def test_the_side_of_an_exact_step_is_judged(runner, node, right, wrong):
    expected = evaluated(runner, {"x0": floats(2, 4)}, node).outputs
    assert difference([floats(*right)], expected) is None and difference([floats(*wrong)], expected)


def test_elements_behind_a_step_may_each_jump_their_own_way(runner):
    arrays = {"x0": floats(4, 4), "c0": floats(1, -1)}
    nodes = ("v0", "Sqrt", "x0"), ("v1", "Floor", "v0"), ("v2", "MatMul", "v1 c0")
    assert evaluated(runner, arrays, *nodes).outputs[0].radius >= 1


def test_a_stand_in_does_not_veto_what_its_dtype_cannot_hold(runner):
    found = evaluated(runner, {"x0": np.array([100.0])}, ("v0", "Cosh", "x0")).outputs[0]
    assert found.value == pytest.approx(np.cosh(100.0))


def test_a_long_float64_sum_may_be_added_in_order(runner):
    x = np.full(4096, 0.1)
    expected = evaluated(runner, {"x0": x}, ("v0", "ReduceSum", "x0")).outputs
    assert difference([np.cumsum(x)[-1:]], expected) is None
