"""Eager PyTorch as a witness: what it settles, and what it leaves open."""

import numpy as np
import pytest

from generators.core.bounds import WouldTrap
from tests.torch_support import cond, evaluated, node

pytestmark = pytest.mark.torch


def test_a_change_through_a_view_shows_in_its_base_with_its_error(runner):
    *_, evaluation = evaluated(
        runner,
        {"x0": np.ones((2, 2), "float32")},
        node("v0", "clone", "self=x0"),
        node("v1", "select", "self=v0", dim=1, index=1),
        node("v2", "exp_", "self=v1"),
        outputs="v0 x0",
    )
    base, untouched = evaluation.outputs
    np.testing.assert_allclose(base.value, [[1, np.e], [1, np.e]], rtol=1e-6)
    assert (base.radius > 0).tolist() == [[False, True]] * 2 and base.radius.max() < 1e-4
    assert untouched.exact and (untouched.value == 1).all()
    # A reducer gives each later call what it was given then.
    assert (evaluation.values["v1"].value == 1).all()


@pytest.mark.parametrize(
    ("call", "unknown"),
    [
        (node("v0 v1", "sort", "self=x0"), [False, True, True]),
        (node("v0", "argsort", "self=x0"), [False, True, True]),
        (node("v0 v1", "sort", "self=x0", stable=True), [False] * 3),
        (node("v0 v1", "topk", "self=x0", k=1), [True]),
        # The first of the largest is documented.
        (node("v0", "argmax", "self=x0"), False),
        (node("v0", "mul", "self=x0", other=2), [True, False, True]),
        (node("v0", "empty_like", "self=x0"), [True] * 3),
    ],
)
def test_ties_overflow_and_fresh_memory_are_not_judged(runner, call, unknown):
    *_, evaluation = evaluated(runner, {"x0": np.int8([100, 1, 100])}, call)
    assert evaluation.outputs[-1].unknown.tolist() == unknown


def test_the_order_of_values_within_each_others_error_is_not_judged(runner):
    calls = node("v0", "tanh", "self=x0"), node("v1", "argmax", "self=v0")
    near, apart = (evaluated(runner, {"x0": np.float32(x)}, *calls)[2] for x in ([8, 9], [0, 1]))
    assert near.outputs[0].unknown and not apart.outputs[0].unknown


@pytest.mark.parametrize("holds", [True, False])
def test_a_branching_gives_the_chosen_branch_with_its_error(runner, holds):
    inputs = {"x0": np.float32([0, 1]), "x1": np.bool_(holds)}
    arms = node("v0", "exp", "self=x0"), node("v1", "neg", "self=x0")
    by_size = cond("v2", "x0", inputs["x0"], *arms, relation="gt", rows=2 - holds)
    for call in (cond("v2", "x1", inputs["x0"], *arms), by_size):
        (result,) = evaluated(runner, inputs, call)[2].outputs
        np.testing.assert_allclose(result.value, [1, np.e] if holds else [0, -1], rtol=1e-6)
        assert result.exact != holds


@pytest.mark.parametrize("other", ["isnan", "neg_"])
def test_even_the_branch_that_is_not_taken_must_be_valid(runner, other):
    inputs = {"x0": np.float32([1]), "x1": np.bool_(True)}
    arms = node("v0", "neg", "self=x0"), node("v1", other, "self=x0")
    with pytest.raises(WouldTrap, match="branch"):
        evaluated(runner, inputs, cond("v2", "x1", inputs["x0"], *arms))


def test_a_float_that_an_integer_cannot_hold_is_not_judged(runner):
    cast = node("v0", "to", "self=x0", dtype="uint8")
    *_, evaluation = evaluated(runner, {"x0": np.float32([-3, 2.5, 300])}, cast)
    assert evaluation.outputs[0].unknown.tolist() == [True, False, True]


def test_mixed_dtypes_that_a_kernel_takes_by_accident_are_invalid(runner):
    image, weight = np.ones((1, 2, 1, 1, 1), "float32"), np.ones((2, 1, 1, 1, 1), "float32")
    call = node("v0", "conv3d", "input=x0 weight=x1 bias=x2", groups=2)
    assert evaluated(runner, {"x0": image, "x1": weight, "x2": np.float32([1, 2])}, call)
    with pytest.raises(WouldTrap, match="mixed dtypes"):
        evaluated(runner, {"x0": image, "x1": weight, "x2": np.int64([1, 2])}, call)


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([node("v0", "scatter", "self=x0 index=x1 src=x0", dim=0)], "written twice"),
        ([node("v0", "index_put", "self=x0 indices=x1 values=x0")], "written twice"),
        ([node("v0", "alias", "self=x0"), node("v1", "add_", "self=v0 other=x0")], "an operand"),
        ([node("v0", "floor_divide", "self=x1 other=x1")], "ZeroDivisionError"),
        ([node("v0", "sum", "self=x0", dim=(3,))], "rejects"),
    ],
)
def test_what_has_no_meaning_is_never_run(runner, calls, reason):
    with pytest.raises(WouldTrap, match=reason):
        evaluated(runner, {"x0": np.float32([1, 2]), "x1": np.int64([0, 0])}, *calls)


@pytest.mark.parametrize(("shape", "size"), [((2, 1), (3, 1)), ((1, 2), (1, 3))])
def test_antialiasing_admits_the_same_values_in_a_column_as_in_a_row(runner, shape, size):
    image = np.float32([1, 2]).reshape(1, 1, *shape)
    resize = node("y", "_upsample_bilinear2d_aa", "input=x", output_size=size, align_corners=False)
    (y,) = evaluated(runner, {"x": image}, resize)[2].outputs
    assert (abs(y.value.ravel() - [1, 1.5, 2]) <= y.radius.ravel()).all()
    assert y.unknown.any() == (size[1] == 1)
