"""Suspects, exposure and neighbours, from experiments on the real TVM."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.locating.fixed import BUGS
from fuzzer.cli.main import main
from fuzzer.store.finding import read_finding
from fuzzer.store.store import Store
from fuzzer.triage.locating.driver import located
from fuzzer.triage.locating.neighbours import Neighbour, is_telling, smaller, without_a_trait
from fuzzer.triage.replay import FAILS, replay
from fuzzer.triage.titles import title
from fuzzer.triage.triage import Triage
from fuzzer.triage.wording import gist
from fuzzer.triage.writeup import report_markdown
from generators.graph.program import Constant
from oracles.catalogue.torch_options import UNDECOMPOSED
from oracles.config import Config
from oracles.languages.trials import judge, last_run
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests import torch_support
from tests.onnx_support import floats, model_trial
from tests.oracles.checks.test_targets import config_on
from tests.samples import finding_of
from tests.support import PLUGINS, ROOT, call, contents, shipped, trial

FORMAT_1 = ROOT / "tests" / "data" / "formats" / "finding-1.json"
LOWERINGS = "python/tvm/relax/transform/legalize_ops/nn.py"


def anew(runner, prefix):
    return located(runner, replace(read_finding(shipped(prefix)), measured=None))


def places(finding):
    return [(one.file.rpartition("/")[2], one.function) for one in finding.diagnosis.suspects]


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "to_locate.py"))) as started:
        yield started


def test_locate_adds_to_a_record_of_format_1_and_keeps_the_users_files(tmp_path, capsys):
    old = json.loads(FORMAT_1.read_text())
    (folder := tmp_path / "crashes" / old["id"]).mkdir(parents=True)
    (folder / "finding.json").write_text(json.dumps(old))
    (folder / "report.md").write_text("my words")
    assert main(["locate", "--out", str(tmp_path), "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["findings"]
    assert (row["id"], row["title"]) == (old["id"], "nn.layer_norm ignores scale=False")
    assert (row["exposure"], row["ordinary"], row["located"]) == ("default", True, True)
    first, beneath = row["suspects"][:2]
    assert (first["file"], first["function"]) == (LOWERINGS, "_nn_layer_norm")
    assert "never reads scale" in first["why"] and beneath["file"].endswith("topi/nn/layer_norm.h")
    assert (folder / "report.md").read_text() == "my words"
    report = (folder / "report.new.md").read_text()
    assert "A realistic case" in report and "the same without scale=False" in report
    assert "tvm.compile(" in report and "rtol" not in report
    before = contents(folder)
    assert main(["locate", "--out", str(tmp_path)]) == 0
    assert contents(folder) == before and Store(tmp_path).findings[old["id"]].measured


def test_a_signal_is_put_down_to_the_hook_that_was_running(runner):
    finding = anew(runner, "crash-convertlayout-32d0e0d6")
    assert title(finding) == "ConvertLayout crashes (SIGFPE) on stack with a 0-d tensor"
    assert places(finding)[0] == ("manipulate.cc", "")
    assert "FRelaxInferLayout of relax.stack" in finding.diagnosis.suspects[0].why
    assert ("convert_layout.cc", "ConvertLayout") in places(finding)[:3]
    assert (finding.diagnosis.exposure, finding.diagnosis.ordinary) == ("opt-in", False)
    assert not any(ours in report_markdown(finding) for ours in ("zygote", "<script>", "sandbox"))


def test_the_checker_that_noticed_is_no_suspect(runner):
    finding = anew(runner, "invalid-ir-bundlemodelparams")
    assert "well_formed.cc" in finding.failure.place
    assert places(finding)[0] == ("bundle_model_params.cc", "BundleModelParams")
    assert not any(file == "well_formed.cc" for file, _ in places(finding))


def test_a_mandatory_tir_pass_is_named_by_the_meaning_that_it_changes(faulty):
    case = trial({"x0": np.float32([1, 2])}, call("v0", "sinh", "x0"))
    finding = located(faulty, finding_of(faulty, case))
    why = next(x.why for x in finding.diagnosis.suspects if x.function == "FlattenBuffer")
    assert "first pass after which the kernel means something else" in why
    assert "T.cosh(" in finding.diagnosis.code


def test_a_bug_that_needs_a_level_is_opt_in_and_one_that_only_had_it_is_not(faulty):
    def exposure(op):
        case = trial({"x0": np.float32([1, 2])}, call("v0", op, "x0"), subject=Config(level=4))
        finding = located(faulty, replace(finding_of(faulty, case), trial=case))
        return finding.diagnosis.exposure, places(finding)[0][1]

    assert exposure("tanh") == ("opt-in", "wrong_when_optimised")
    assert exposure("erf") == ("default", "always_wrong")


def test_an_importers_converter_is_the_first_suspect(faulty):
    case = model_trial(faulty, {"x0": floats(-1, -2)}, ("v0", "LeakyRelu", "x0", {"alpha": 0.5}))
    finding = located(faulty, finding_of(faulty, case))
    assert title(finding) == "LeakyRelu ignores alpha=0.5"
    assert places(finding)[0] == ("to_locate.py", "leaky_relu")
    assert "leakyrelu" in finding.diagnosis.code


def test_a_fix_that_closes_one_of_three_related_findings_says_so(tmp_path, capsys):
    ids = [shipped(f"wrong-result-nn-{op}_norm").name for op in ("layer", "group", "instance")]
    assert set(ids[1:]) <= set(Store(ROOT).related(ids[0]))
    for id_ in ids:
        (folder := tmp_path / "crashes" / id_).mkdir(parents=True)
        (folder / "finding.json").write_bytes((shipped(id_) / "finding.json").read_bytes())
    (fix := tmp_path / "fix.py").write_text(
        "from tvm import relax, topi\n"
        "from tvm.ir import register_op_attr\n"
        "def lower(builder, call):\n"
        "    x, gamma, beta = call.args\n"
        "    beta = beta if call.attrs.center else builder.emit(relax.op.zeros_like(beta))\n"
        "    return builder.call_te(topi.nn.layer_norm, x, gamma, beta, call.attrs.axes)\n"
        'register_op_attr("relax.nn.layer_norm", "FLegalize", lower, 20)\n'
    )
    assert main(["replay", str(tmp_path), "--plugin", str(fix), "--jobs", "1", "--json"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["closed"] == ids[:1]
    closed, _, left = err.partition("closes 1 finding:")[2].partition("still failing:")
    assert ids[0] in closed and all(id_ in left for id_ in ids[1:])


def test_an_older_release_that_infers_the_same_wrong_shape_does_not_pass(relay_runner):
    finding = read_finding(shipped("invalid-ir-arange"))
    assert replay(relay_runner, finding, across_releases=True).state == FAILS


def test_a_schedule_primitive_and_a_pass_are_found_in_the_stripped_library(runner):
    tvm = runner.service("oracles.backends.tracing.service")
    assert tvm.place_of_primitive("rfactor").file == "src/s_tir/schedule/primitive/reduction.cc"
    files = {
        "DataflowUseInplaceCalls": "src/relax/transform/dataflow_inplace.cc",
        "DeadCodeElimination": "src/relax/transform/dead_code_elimination.cc",
        "tirx.StorageRewrite": "src/tirx/transform/storage_rewrite.cc",
        # No check of their own cites these.
        "ExpandTupleArguments": "src/relax/transform/expand_tuple_arguments.cc",
        "ConvertToDataflow": "src/relax/transform/convert_dataflow.cc",
        "LowerInitBlock": "src/s_tir/transform/lower_init_block.cc",
        "BindTarget": "src/tirx/transform/bind_target.cc",
    }
    assert {name: tvm.place_of_pass(name, "relax").file for name in files} == files
    assert tvm.place_of_pass("NoSuchPass", "relax") is None


@pytest.mark.parametrize(
    ("prefix", "first"),
    [
        ("onnx-internal-error-onehot-50ebd95d", ("onnx_frontend.py", "OneHot._impl_v11")),
        ("internal-error-gradient-333ff934", ("_op_gradient.py", "concat_grad")),
        ("tir-wrong-result-build-44104a04", ("canonicalize_loop.cc", "CanonicalizeLoop")),
        ("tir-internal-error-build-4a491160", ("unroll_loop.cc", "UnrollLoop")),
        ("onnx-crash-size-if-0a5639d5", ("static_plan_block_memory.cc", "StaticPlanBlockMemory")),
        ("data-race-opencl-fab1c15e", ("scan.py", "cumprod")),
        (
            "tir-internal-error-compactbufferallocation-040837c0",
            ("iter_affine_map.cc", "iter_map_simplify"),
        ),
        (
            "tir-wrong-result-s_tir-stmtsimplify-55c42505",
            ("const_int_bound.cc", "Analyzer.const_int_bound"),
        ),
        ("tir-internal-error-vectorizeloop-c6181dc0", ("vectorize_loop.cc", "VectorizeLoop")),
        ("tir-crash-canonicalizeloop-83d3a1f0", ("canonicalize_loop.cc", "CanonicalizeLoop")),
        (
            "onnx-internal-error-if-abs-73576d95",
            ("onnx_frontend.py", "ONNXGraphImporter._convert_subgraph"),
        ),
        (
            "onnx-internal-error-constantofshape-argmin-0f439b45",
            ("onnx_frontend.py", "ConstantOfShape._impl_v9"),
        ),
        ("internal-error-opencl-d6f202c1", ("intrin_rule_opencl.cc", "")),
        pytest.param(
            "torch-wrong-result-aten-sub-8a545541",
            ("base_fx_graph_translator.py", "BaseFXGraphImporter._binary_op"),
            marks=pytest.mark.torch,
        ),
    ],
)
def test_the_code_at_fault_comes_before_what_calls_or_checks_it(runner, prefix, first):
    assert places(anew(runner, prefix))[0] == first


def test_the_first_kernel_of_a_new_sandbox_is_traced():
    with Runner(Installation()) as new:
        finding = anew(new, "tir-internal-error-build-1487b08b")
    assert "codegen_build" in finding.diagnosis.error
    assert "llvm_module.cc" in dict(places(finding))


@pytest.mark.parametrize(
    ("prefix", "file"),
    [
        ("tir-internal-error-build-1487b08b", "int_set.cc"),
        ("tir-internal-error-flattenbuffer-74c17954", "iter_affine_map.cc"),
        ("internal-error-metaschedule-501f081f", "unsupported_dtype_legalize.cc"),
    ],
)
def test_a_shared_checkers_caller_is_found_on_the_stack_of_the_throw(runner, prefix, file):
    finding = anew(runner, prefix)
    assert file not in finding.diagnosis.error and places(finding)[0][0] == file


def test_an_operators_constructor_is_not_taken_for_its_rule(runner):
    first = anew(runner, "wrong-result-expandmatmulofsum-5acdbd34").diagnosis.suspects[0]
    assert first.file == "src/relax/transform/expand_matmul_of_sum.cc"


def test_tracing_a_relay_build_shows_tvms_error_and_raises_none_of_its_own(relay_runner):
    calls = call("v0", "triu", "x0"), call("v1", "negative", "v0")
    case = trial({"x0": np.ones((1, 1), "float32")}, *calls, subject=Config("relay"))
    finding = Triage(relay_runner, seconds=0).finding(case, judge(relay_runner, case).failure)
    error = located(relay_runner, finding).diagnosis.error
    assert "tvmgen_default_fused_trilu_negative" in error and "SEqualReduce" not in error


def test_tracing_an_old_release_does_not_break_a_hook_that_takes_a_dtype(relay_runner):
    finding = read_finding(ROOT / "tests" / "data" / "mixed_precision_of_vectors.json")
    assert "must have the same datatype" in located(relay_runner, finding).diagnosis.error


def test_a_case_that_cannot_grow_is_ordinary_but_is_not_shown_twice(runner):
    arrays = {"x0": np.ones((1, 2, 5), "float32"), "x1": np.ones((2, 1, 2), "float32")}
    case = model_trial(runner, arrays, ("v0", "ConvTranspose", "x0 x1", {"output_shape": (5,)}))
    diagnosis = located(runner, finding_of(runner, case)).diagnosis
    assert diagnosis.ordinary and diagnosis.realistic is None


def test_the_code_that_raises_is_named_where_nothing_else_is_suspect(runner):
    case = trial({}, constants=[Constant("c0", np.ones((1, 0), "float32"))], outputs=("c0",))
    finding = Triage(runner, seconds=0).finding(case, judge(runner, case, stock=True).failure)
    assert places(located(runner, finding))[0][0] == "tensor.h"


@pytest.mark.torch
def test_a_lambda_in_the_table_of_converters_is_a_converter(runner):
    ones = torch_support.node("v0", "ones_like", "self=x0", dtype="int16")
    case = torch_support.trial(runner, {"x0": floats(1)}, ones, options=("no_decomposition",))
    file, _ = places(located(runner, finding_of(runner, case)))[0]
    assert file == "exported_program_translator.py"


def test_the_case_that_passes_is_shown_as_what_differs(runner):
    report = report_markdown(anew(runner, "wrong-result-nn-layer_norm"))
    diff = report.partition("```diff\n")[2].partition("```")[0].splitlines()
    (gone,), (new,) = ([x for x in diff if x.startswith(mark)] for mark in "-+")
    assert "=False" in gone and "=False" not in new and " class Module:" in diff


def test_a_neighbour_shows_the_inputs_in_which_it_differs(faulty):
    case = trial({"x0": np.float32([1, 2])}, call("v0", "erf", "x0"))
    realistic = located(faulty, finding_of(faulty, case)).diagnosis.realistic
    assert re.search(r"^# x0: float32\[\d+\] =", realistic.source, re.M)


def test_a_neighbour_with_none_of_the_calls_that_matter_is_not_shown():
    inputs = {"x0": np.float32([1, 2])}
    case = trial(inputs, call("v0", "erf", "x0"), call("v1", "sinh", "v0"))
    telling = {
        op: is_telling(case, Neighbour("", trial(inputs, call("v0", op, "x0"))))
        for op in ("erf", "negative")
    }
    assert telling == {"erf": True, "negative": False}


def test_an_attribute_that_changes_the_kernels_is_not_said_to_be_ignored(runner):
    """Its wrong output is what the default rounding gives, by chance."""
    path = ROOT / "tests" / "data" / "coincidences" / "resize_that_matches_its_default.json"
    finding = located(runner, read_finding(path))
    assert finding.diagnosis.passing.change == "without nearest_mode=floor"
    assert not finding.diagnosis.ignored


@pytest.mark.torch
def test_a_neighbour_whose_values_are_not_judged_is_not_shown_as_passing(runner):
    """The deviation of one element is NaN, and TVM gives 0."""
    std = torch_support.node("v0", "std", "self=x0", keepdim=False)
    inputs = {"x0": np.array([1, 2], "float32")}
    case = torch_support.trial(runner, inputs, std, options=[UNDECOMPOSED])
    passing = located(
        runner, Triage(runner).finding(case, judge(runner, case).failure)
    ).diagnosis.passing
    assert not passing or "float32[1]" not in passing.change


def test_the_converter_of_a_node_in_a_branch_is_not_said_to_import_the_branch(runner):
    finding = anew(runner, "onnx-internal-error-if-abs-73576d95")
    whys = [one.why for one in finding.diagnosis.suspects if "._impl_" in one.function]
    assert whys and all("a node of the subgraph" in why for why in whys)


def test_the_code_that_throws_an_old_releases_error_is_no_suspect(relay_runner):
    fixed = BUGS["transposes behind a concat on a negative axis"]
    finding = located(relay_runner, finding_of(relay_runner, fixed.case))
    assert finding.diagnosis.suspects[0].file in fixed.files


def test_a_virtual_thread_is_not_taken_for_a_variable_out_of_its_scope(runner):
    stored = read_finding(shipped("tir-internal-error-looppartition-aadf1959"))
    assert stored.language.culprit(runner, stored.trial, stored.failure).name == "LoopPartition"


def test_code_that_every_pass_walks_its_tree_by_is_no_suspect(runner):
    finding = anew(runner, "tir-internal-error-compactbufferallocation-a0d77070")
    assert places(finding) and not any(
        "Visitor::" in name or "Mutator::" in name for _, name in places(finding)
    )


def test_a_neighbour_is_described_by_all_that_it_differs_in(runner):
    inputs = {"x0": np.uint8([1, 2]), "x1": np.uint8([3, 4])}
    case = trial(
        inputs, call("v0", "add", "x0", "x1"), call("v1", "sign", "v0"), outputs=("v0", "v1")
    )
    run = last_run(runner, case)
    changes = {one.change for one in (*smaller(case, run), *without_a_trait(case, run))}
    assert "without sign, with fewer outputs" in changes
    assert any(x.startswith("without unsigned integers, on ") for x in changes)


def test_a_library_that_is_installed_on_the_path_is_not_taken_for_the_plugin(tmp_path, monkeypatch):
    (libraries := tmp_path / "libraries").mkdir()
    (libraries / "helper-1.0.dist-info").mkdir()
    (libraries / "helper.py").write_text("def same(text):\n    return text\n")
    faulty = (PLUGINS / "wrong_on_gpus.py").read_text()
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import helper\n" + faulty.replace("return source", "return helper.same(source)")
    )
    monkeypatch.setenv("PYTHONPATH", str(libraries), prepend=os.pathsep)
    with Runner(Installation(plugin=str(plugin))) as runner:
        config = config_on(runner, "cuda", "c++")
        case = trial({"x0": np.ones(3, "float32")}, call("v0", "abs", "x0"), subject=config)
        files = [file for file, _ in places(located(runner, finding_of(runner, case)))]
    assert "plugin.py" in files and "helper.py" not in files


def test_a_relay_finding_suspects_no_registry_and_is_titled_in_relays_words(relay_runner):
    operands = {"x0": np.float32([1e10]), "x1": np.float32([3])}
    case = trial(operands, call("v0", "floor_mod", "x0", "x1"), subject=Config("relay"))
    finding = located(relay_runner, finding_of(relay_runner, case))
    assert not any(x.file.endswith("/op/op.py") for x in finding.diagnosis.suspects)
    assert not list(finding.language.grammar.documented(finding.trial.program))
    assert finding.language.name_in_script("permute_dims") == "transpose"


def test_a_title_quotes_no_printed_module():
    message = 'InternalError: Check failed: (WellFormed(e)) is false: #[version = "0.0.5"] fn (%x0'
    assert gist(message) == "Check failed: (WellFormed(e))"


@pytest.mark.parametrize(
    ("prefix", "shared"),
    [
        ("tir-wrong-result-estimate_region_upper_bound-b794214e", "iter_affine_map.cc"),
        ("tir-wrong-result-build-03c2c28e", "dtype_conversion.cc"),
        ("tir-invalid-ir-c-29c1c545", "codegen_c.cc"),
    ],
)
def test_the_shared_code_beneath_a_suspect_follows_it(runner, prefix, shared):
    files = [file for file, _ in places(anew(runner, prefix))]
    assert shared in files[1:3]
