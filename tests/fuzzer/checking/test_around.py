import math
from itertools import islice

import numpy as np
import pytest

from fuzzer.checking.around import Harvest, files_in
from generators.graph.inference import infer
from generators.graph.program import Constant
from oracles.languages import LANGUAGES
from oracles.sandbox.installation import SetupError
from tests.support import PLUGINS, call, campaign, examples, fuzzer, profile_of, trial

TESTS = """
import a_package_that_is_missing
from tvm.script import ir as I, relax as R

SHAPE = (2, 3)
raise SystemExit("the file's own driver must not run")


@a_package_that_is_missing.mark
def test_one(unknown):
    @I.ir_module
    class Before:
        @R.function
        def main(x: R.Tensor(SHAPE, "float32")):
            return R.abs(R.negative(x))

    @I.ir_module
    class Expected:
        @R.function
        def main(x: R.Tensor(unknown, "float32")):
            return x


class TestTwo:
    def test_two(self):
        dtype = "int32"

        @I.ir_module
        class Before:
            @R.function
            def first(x: R.Tensor((4,), dtype)):
                return R.add(x, x)

            @R.function
            def second(x: R.Tensor((4,), dtype)):
                return R.sum(x)
"""
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
model (float[2, 3] x) => (float[2, 3] z) {
    y = Relu(x)
    z = Softmax<axis = 0>(y)
}
"""


def test_each_module_of_a_folder_of_tests_is_a_seed_and_nothing_else_is_run(runner, tmp_path):
    (tmp_path / "test_pass.py").write_text(TESTS)
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "train.py").write_text(
        f"import tvm, tensorflow as tf\nmodel = open({str(tmp_path / 'ran')!r}, 'w')\n"
        "@tf.function\ndef step(x):\n    return model(x)\n"
    )
    (tmp_path / "broken.onnx").write_bytes(b"\x08 not a model")
    (found := Harvest(runner, math.inf, math.inf, [tmp_path])).read(files_in([tmp_path]), 1)
    seeds = sorted(seed.program.operators for seed in found.seeds.values())
    assert seeds == [["add"], ["negative", "abs"], ["sum"]]
    assert len(found.skipped) == 2 and not (tmp_path / "ran").exists()


def test_reading_stops_at_the_campaigns_end_even_without_a_seed(runner, tmp_path):
    (tmp_path / "test_pass.py").write_text(TESTS)
    (late := Harvest(runner, 0, 0, [])).read(files_in([tmp_path]), 1)
    (first := Harvest(runner, 0, math.inf, [])).read(files_in([tmp_path]), 1)
    assert late.is_cut_short and not late.seeds and len(first.seeds) == 1


def test_a_model_is_fuzzed_in_its_own_language_and_as_what_it_is_imported_as(tmp_path):
    (model := tmp_path / "model.onnxtxt").write_text(MODEL)
    _, summary = campaign(tmp_path, "--around", model, "--oracles=reference", "--programs=12")
    assert {ir for ir, row in summary["languages"].items() if row["verdicts"]} == {"relax", "onnx"}
    assert {"Relu", "Softmax", "nn.relu", "nn.softmax"} <= summary["operators"].keys()
    assert not summary["invalid"]


def test_the_neighbours_of_a_large_layer_are_small():
    weight, grammar = Constant("c0", np.ones((512, 256), "float32")), LANGUAGES["relax"].grammar
    calls = call("v0", "matmul", "x0", "c0"), call("v1", "nn.relu", "v0")
    layer = trial({"x0": np.ones((64, 512), "float32")}, *calls, constants=[weight]).program
    profile = profile_of(around=(seed := grammar.as_seed(layer),))
    assert not seed.constants
    near = list(islice(examples(grammar.neighbours(profile, None), 1), 20))
    assert max(tensor.size for one in near for tensor in infer(one).values()) <= profile.max_size
    assert sum("matmul" in one.operators for one in near) > 15


def test_a_missing_file_or_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(SetupError, match="no file there ends in"):
        files_in([tmp_path])
    done = fuzzer("--around", tmp_path / "absent.py", "--out", tmp_path)
    assert done.returncode == 2 and "no such file" in done.stderr


PARAMETRISED = """
import pytest, tvm.testing

size = tvm.testing.parameter(4, 8)


@pytest.mark.parametrize(("dtype", "unused"), [("int32", 0), ("float32", 1)])
def test_one(size, dtype, unused):
    @I.ir_module
    class Before:
# A comment at the margin.
        @R.function
        def first(x: R.Tensor((size,), dtype)):
            return R.abs(x)

        @R.function
        def second(x: R.Object):
            return x
"""


def test_a_test_is_read_with_its_first_parameters_and_no_function_is_dropped_in_silence(
    runner, tmp_path
):
    (tmp_path / "test_pass.py").write_text(PARAMETRISED)
    (found := Harvest(runner, math.inf, math.inf, [tmp_path])).read(files_in([tmp_path]), 1)
    ((seed,), (skipped,)) = found.seeds.values(), found.skipped
    assert seed.program.params[0].dtype == "int32" and "second: no input" in skipped


def test_a_pass_on_kernels_is_not_cleared_by_seeds_that_are_graphs(tmp_path):
    (tmp_path / "test_pass.py").write_text(PARAMETRISED)
    plugin = PLUGINS / "kernel_faults.py"
    done = fuzzer("--out", tmp_path, "--around", tmp_path, "--plugin", plugin, "--programs", 1)
    assert done.returncode == 2 and "none of its programs is in the language of" in done.stderr
