"""The operators of object detectors, and those that move blocks, on cases worked out on paper."""

import numpy as np
import pytest

from generators.core.bounds import WouldTrap
from generators.graph.inference import symbolic_shapes
from generators.graph.program import Param, Program
from tests.generators.test_meaning_movement import run
from tests.support import call

# Its value is 4y + x, and so is that of any point between its elements.
RAMP = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)
BOXES = np.array(
    [[[0, 0.5, 0, 0, 2, 2], [0, 0.9, 0, 0, 2, 3], [1, 0.7, 0, 0, 2, 2], [-1] * 6]], "float32"
)


def region(*corners):
    return np.array([[0, *corners]], "float32")


@pytest.mark.parametrize(("mode", "right"), [("avg", [5.0, 6.0]), ("max", [7.25, 8.25])])
def test_roi_align_samples_each_bin_evenly(mode, right):
    attrs = {"pooled_size": (1, 2), "spatial_scale": 0.5, "sample_ratio": 2, "mode": mode}
    result = run("vision.roi_align", RAMP, region(1, 0, 5, 4), **attrs)
    np.testing.assert_allclose(result.value.ravel(), right)
    assert result.radius.max() < 1e-3


def test_roi_pool_includes_both_corners_and_gives_0_outside_the_image():
    pooled = run("vision.roi_pool", RAMP, region(0, 0, 7, 1), pooled_size=(1, 2))
    assert pooled.value.ravel().tolist() == [7, 0] and pooled.exact


def test_a_region_of_no_image_is_not_run():
    with pytest.raises(WouldTrap):
        run("vision.roi_pool", RAMP, np.array([[1, 0, 0, 1, 1]], "float32"), pooled_size=(1, 1))


def test_offsets_move_and_scale_their_anchor():
    offsets = np.array([[1, 0, 0, np.log(2)]], "float32")
    anchor, scores = np.array([[[0, 0, 2, 4]]], "float32"), np.zeros((1, 2, 1), "float32")
    boxes, kept = run(
        "vision.multibox_transform_loc", scores, offsets, anchor, keep_background=False
    )
    np.testing.assert_allclose(boxes.value.ravel(), [-2, 2, 6, 4], atol=1e-6)
    assert kept.value.ravel().tolist() == [0, 0.5]


def test_valid_boxes_move_to_the_top_and_the_rest_is_not_judged():
    count, _, indices = run("vision.get_valid_counts", BOXES, score_threshold=0.0)
    assert count.value.tolist() == [3] and indices.unknown.tolist() == [[False] * 3 + [True]]


@pytest.mark.parametrize(("force", "kept"), [(False, [11, 12]), (True, [11])])
def test_a_box_suppresses_those_that_overlap_it_and_score_less(force, kept):
    valid, indices = np.array([3], "int32"), np.array([[10, 11, 12, -1]], "int32")
    found, count = run("vision.non_max_suppression", BOXES, valid, indices, force_suppress=force)
    assert found.value[~found.unknown].tolist() == kept and count.value.item() == len(kept)


def test_blocks_go_into_the_batch_and_come_back():
    image, attrs = RAMP.reshape(1, 4, 4, 1), {"block": (2, 3), "widths": (0, 0, 1, 1)}
    batch = run("nn.space_to_batch_nd", image, **attrs)
    assert batch.value[1, ..., 0].tolist() == [[0, 3], [8, 11]]
    assert (run("nn.batch_to_space_nd", batch, **attrs).value == image).all()


def test_a_dim_may_be_a_polynomial_of_three_symbols():
    params = Param("x0", ("n", "m", "p"), "int32"), Param("x1", ("p",), "int32")
    calls = call("v0", "flatten", "x0"), call("v1", "concat", "v0", "x1", axis=0)
    assert symbolic_shapes(Program(params, (), calls, ("v1",)))["v1"] == ("n*m*p+p",)
