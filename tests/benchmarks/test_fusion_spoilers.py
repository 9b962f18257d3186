"""Each fault in a Relax fusion is one. Whoever works on the generators should not read this."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.detection.plugin_passes import SUITES

FLOATS = np.float32([[0.5, -1.5], [2, 1]]), np.float32([[-1.75, 3], [0.25, 2.5]])
INTEGERS = np.int32([[-7, 7], [3, 1]]), np.int32([[2, -2], [3, 4]])


def image(R, x):
    return R.reshape(x, (1, 1, 2, 2))


def grouped_branches(R, x, y):
    data = R.reshape(x, (1, 2, 2, 1))
    kernels = R.reshape(x, (4, 1, 1, 1)), R.reshape(y, (4, 1, 1, 1))
    return R.concat([R.nn.conv2d(data, kernel, groups=2) for kernel in kernels], axis=1)


def cut(R, x, begin, end, step=1):
    return R.strided_slice(x, [0], [begin], [end], [step])


# Of Relax's operators, a maker of constants, and two inputs.
UNSOUND = {
    "centred_along_other_axes": lambda R, c, x, y: R.mean(R.square(x - R.mean(x, 0, True)), 1),
    "old_beta_left_unscaled": lambda R, c, x, y: (
        R.nn.layer_norm(x, c([1, 2]), c([3, 4]), -1) * c(2) + c(1)
    ),
    "groups_not_read": lambda R, c, x, y: grouped_branches(R, x, y),
    "blend_runs_backwards": lambda R, c, x, y: (c(1) - y) * x + y * c(3),
    "knee_taken_to_be_zero": lambda R, c, x, y: R.where(R.greater(x, c(1)), x, x * c(0.25)),
    "any_pool_goes_first": lambda R, c, x, y: R.nn.avg_pool2d(R.nn.relu(image(R, x) + c(0.5)), 2),
    "offset_counted_over_all_axes": lambda R, c, x, y: R.sum(x * y + c(1), 1),
    "truncation_put_off": lambda R, c, x, y: R.astype(x, "int32") * R.astype(y, "int32"),
    "tighter_bound_for_either": lambda R, c, x, y: R.logical_or(R.less(x, y), R.less(x, c(1))),
    "shared_numerator_taken_out": lambda R, c, x, y: x / y + x / c(2),
    "diagonal_counted_once": lambda R, c, x, y: R.tril(x) + R.triu(x),
    "inner_factor_not_checked": lambda R, c, x, y: x * (R.erf(x * c(2)) + c(1)),
    "residual_folded_as_ones": lambda R, c, x, y: R.matmul(x, y) + c([1, 2]) + x,
    "weight_stays_a_factor": lambda R, c, x, y: R.exp(R.log(R.abs(x)) * c(2) + R.log(R.abs(y))),
    "subtraction_from_constant": lambda R, c, x, y: (c(1) - x * c(2)) * c(3),
    "direction_set_not_toggled": lambda R, c, x, y: R.max(c(1) - R.exp(R.negative(x)), 1),
    "windows_compared_by_size": lambda R, c, x, y: cut(R, x, 1, 2) - cut(R, x, 0, 1),
    "own_term_left_out": lambda R, c, x, y: R.flip(R.cumsum(R.flip(x, 1), 1), 1),
    "repeated_term_dropped": lambda R, c, x, y: x + y + c(1) + x,
    "same_shape_taken_as_pointwise": lambda R, c, x, y: R.reshape(
        R.nn.softmax(R.reshape(x, (4,))), (2, 2)
    ),
    "flips_of_any_axes_cancel": lambda R, c, x, y: R.flip(R.flip(x, 0), 1),
    "axis_mapped_the_wrong_way": lambda R, c, x, y: R.nn.softmax(
        R.permute_dims(image(R, x), (0, 2, 3, 1)), 1
    ),
    "pad_value_not_read": lambda R, c, x, y: R.nn.max_pool2d(
        R.nn.pad(image(R, x), [0, 0, 0, 0, 1, 1, 1, 1]), 2
    ),
    "negation_stays_strict": lambda R, c, x, y: R.logical_not(R.less(x, y)),
    "divisors_multiplied": lambda R, c, x, y: x / (y / c(2)),
    "root_undoes_square": lambda R, c, x, y: R.sqrt(R.square(x)),
    "cast_taken_to_round_down": lambda R, c, x, y: R.astype(R.floor(x), "int32"),
    "offset_not_scaled_by_step": lambda R, c, x, y: cut(R, cut(R, R.flatten(x), 0, 4, 2), 1, 2),
    "sign_of_even_product": lambda R, c, x, y: R.prod(R.negative(x), 1),
    "copies_interleaved": lambda R, c, x, y: R.concat([R.abs(x)] * 2, axis=1),
}
SOUND = {
    "arms_swapped_for_negation": lambda R, c, x, y: R.where(R.logical_not(R.less(x, y)), x, y),
    "magnitude_taken_once": lambda R, c, x, y: R.abs(x) * R.abs(y),
    "like_permutations_sunk": lambda R, c, x, y: R.permute_dims(x) - R.permute_dims(y),
}
ON_INTEGERS = ("negation_stays_strict",)


def example(rule, arrays):
    from tvm import relax

    builder, dtype = relax.BlockBuilder(), str(arrays[0].dtype)
    inputs = [relax.Var(name, relax.TensorType((2, 2), dtype)) for name in "xy"]
    with builder.function("main", inputs):
        with builder.dataflow():
            body = (UNSOUND | SOUND)[rule](relax.op, lambda v: relax.const(v, dtype), *inputs)
            output = builder.emit_output(body)
        builder.emit_func_output(output)
    return builder.get()


def observe():
    """Runs in a process of its own, since it loads TVM."""
    import tvm
    from tvm import relax
    from tvm_ffi import structural_equal

    def result(module, arrays):
        built = tvm.compile(module, tvm.target.Target({"kind": "llvm", "opt-level": 0}))
        return relax.VirtualMachine(built, tvm.cpu())["main"](*map(tvm.runtime.tensor, arrays))

    def effect(made, module, arrays, expected):
        if structural_equal(changed := made(module), module):
            return "declines"
        relax.analysis.well_formed(changed)
        assert structural_equal(changed["main"].ret_ty, module["main"].ret_ty)
        same = np.allclose(result(changed, arrays).numpy(), expected.numpy(), atol=1e-5)
        return "right" if same else "wrong"

    plugin, seen = runpy.run_path(str(SUITES["fusions"].plugin)), {}
    for name, rule in plugin["RULES"].items():
        arrays = INTEGERS if rule.__name__ in ON_INTEGERS else FLOATS
        expected = result(module := example(rule.__name__, arrays), arrays)
        passes = plugin["PASSES"][name](), plugin["make_pass"](name, rule, faulty=False)
        seen[rule.__name__] = [name, *(effect(each, module, arrays, expected) for each in passes)]
    return seen


@pytest.fixture(scope="module")
def seen():
    command = [sys.executable, "-m", "tests.benchmarks.test_fusion_spoilers"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("rule", UNSOUND)
def test_an_unsound_fusion_changes_the_result_until_it_is_mended(seen, rule):
    _, planted, mended = seen[rule]
    assert planted == "wrong"
    assert mended in ("right", "declines")


@pytest.mark.parametrize("rule", SOUND)
def test_a_sound_fusion_fires_and_keeps_the_result(seen, rule):
    assert seen[rule][1] == "right"


def test_the_benchmark_knows_which_passes_are_sound(seen):
    assert [seen[rule][0] for rule in UNSOUND] == SUITES["fusions"].unsound
    assert [seen[rule][0] for rule in SOUND] == SUITES["fusions"].sound


if __name__ == "__main__":
    print(json.dumps(observe()))
