"""report.md, titles, and the IR that a finding records."""

import ast
import json
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt

from fuzzer.cli.main import main
from fuzzer.reports.page.findings import section
from fuzzer.store.finding import read_finding
from fuzzer.triage.scripts import repro_script
from fuzzer.triage.titles import title
from fuzzer.triage.values import Output, printed
from fuzzer.triage.wording import of_config
from fuzzer.triage.writeup import report_markdown
from generators.core.bounds import Bounded
from generators.core.membership import between
from generators.core.tensors import TensorType
from generators.graph import opaque
from oracles.catalogue.torch_options import UNDECOMPOSED
from oracles.config import Config, Step
from oracles.languages.graph.pass_view import view_pass
from oracles.outcome import POISON, RUN_CHANGED, Failure
from tests.samples import hostile, stored, swapped, unsigned_sign
from tests.support import call, shipped, trial

HEADINGS = ["Expected behavior", "Actual behavior", "Environment", "Steps to reproduce", "Triage"]


def test_the_report_follows_the_template_and_states_both_results():
    head, *parts = report_markdown(swapped()).split("\n### ")
    assert head == "# [Bug][Relax] SwapSubtract gives wrong values on subtract with int32\n"
    assert [part.split("\n")[0] for part in parts] == HEADINGS
    assert "output: int32[3] = [4, 0, 4]" in parts[0]
    assert "output: int32[3] = [-4, 0, -4]" in parts[1]
    assert f"TVM: {swapped().environment['tvm']}" in parts[2]
    assert repro_script(swapped()) in parts[3]


def test_the_witness_of_a_kernel_is_tvms_own_build_and_not_numpy(tmp_path, capsys):
    def said(name, *calls):
        case = trial(swapped().trial.inputs[0], *calls, subject=Config(level=4))
        (folder,) = stored(tmp_path / name, finding := replace(swapped(), trial=case))
        assert main(["show", str(folder)]) == 0
        shown = capsys.readouterr().out.partition("\nfails")[2].partition("\nhow")[0]
        facts = "".join(section(finding, folder, (), False).find(".//dl").itertext())
        return (folder / "report.md").read_text().split("\n### ")[1], shown, facts

    types = [TensorType((3,), "int32")]
    attrs = opaque.attributes("relax", "", types, types, risky=False)
    kernel = call("v0", opaque.KERNEL, "x0", **attrs)
    for text in (alone := said("alone", kernel)):
        assert "TVM's own unoptimised build of call_tir" in text and "NumPy" not in text
    assert "output: int32[3] = [4, 0, 4]" in alone[0]
    for text in said("mixed", kernel, call("v1", "add", "v0", "x1")):
        assert "call_tir alone, and NumPy for the other calls" in text
    for text in said("plain", call("v0", "add", "x0", "x1")):
        assert "NumPy" in text and "TVM's own" not in text


def test_a_departure_from_the_documentation_may_be_the_fault_of_either():
    def report(**more):
        halves = trial({"x0": np.float32([0.5, 1, 2])}, call("v0", "round", "x0"), **more)
        return report_markdown(replace(swapped(), trial=halves))

    assert "even neighbour. Either the code or the documentation" in report()
    assert "documentation" not in report(baseline=Config(level=0))


def test_titles_say_what_is_wrong():
    assert (
        title(unsigned_sign())
        == "sign fails with uint8 and a zero: cannot make uint from negative value -1"
    )
    lone = replace(swapped(), expected=(np.array(0),), observed=(np.array(-1),), failed_runs=(1, 9))
    assert title(lone) == "SwapSubtract sometimes gives -1 instead of 0 on subtract with int32"
    other_type = replace(swapped(), observed=(np.zeros((3, 1), "int32"),))
    assert "gives int32[3,1] instead of int32[3]" in title(other_type)
    assert "output: int32[3,1]" in report_markdown(other_type)


def test_text_stays_text_in_markdown_and_in_the_script():
    text = report_markdown(hostile())
    page = MarkdownIt().render(text)
    assert not any(markup in page for markup in ("<script", "<img", "<a ", "\x1b"))
    assert page.count("<h3>") == len(HEADINGS)
    # From bytes, so that a comment that names an encoding would take effect.
    scripts = (repro_script(finding).encode() for finding in (hostile(), swapped()))
    assert len({ast.dump(ast.parse(script)) for script in scripts}) == 1
    assert "coding:" not in repro_script(hostile())


def test_a_script_too_long_for_an_issue_is_to_be_attached():
    long = replace(swapped(), script=replace(swapped().script, body="pass\n" * 20_000))
    assert len(text := report_markdown(long)) < 65_536
    assert "attached `repro.py`" in text


def test_an_element_with_no_one_right_value_is_not_stated():
    bounds = between(
        Bounded.of([1, 0, 2]).unknown_where([False, True, False]), [False, False, True], 2, 3
    )
    y = Output("y", bounds.value, bounds, None, None)
    assert printed("y", y.expected, y.right_at) == "y: int64[3] = [1, ?, 2 to 3]"


def test_the_ir_around_the_pass_is_stored_and_may_be_absent(tmp_path):
    (folder,) = stored(tmp_path, swapped())
    view = read_finding(folder).pass_view
    assert "R.subtract(x0, x1)" in view.before and "R.subtract(x1, x0)" in view.after
    data = json.loads((folder / "finding.json").read_text())
    del data["blamed_pass"]
    (folder / "finding.json").write_text(json.dumps(data))
    assert read_finding(folder).pass_view is None


def test_a_pass_of_the_builds_own_pipeline_is_seen_too(runner, relay_runner):
    calls = call("v0", "exp", "x0"), call("v1", "negative", "v0")
    case = trial({"x0": np.ones(2, "float32")}, *calls, subject=Config(level=4))
    view = view_pass(runner, case, "FuseOps")
    assert "fused_" not in view.before and "fused_" in view.after
    assert view_pass(runner, case, "target") is None
    for subject in (Config("relay", level=3), Config("relay", passes=(Step("FuseOps"),))):
        view = view_pass(relay_runner, replace(case, subject=subject), "FuseOps")
        assert "Primitive=1" not in view.before and "Primitive=1" in view.after


def test_two_scalars_that_are_both_missing_have_a_title():
    scalars = np.float32([1]), np.float32([2])
    assert "gives wrong values" in title(replace(swapped(), expected=scalars, observed=()))


def test_an_access_out_of_bounds_is_called_so_and_not_by_the_value_that_it_met():
    finding = swapped()
    guarded = replace(finding.trial, subject=replace(finding.trial.subject, guarded=True))
    behind = np.frombuffer(bytes([POISON]) * 12, "int32")
    assert "out of bounds" not in title(replace(finding, observed=(behind,)))
    assert "reads out of bounds" in title(replace(finding, trial=guarded, observed=(behind,)))
    for what, words in [("memory beside a tensor", "writes out of"), ("an input", "overwrites an")]:
        failure = Failure("wrong-result", f"{RUN_CHANGED} {what}", "run")
        assert words in title(replace(finding, failure=failure, observed=()))


def test_a_gradient_is_not_said_to_be_what_the_default_build_gives():
    report = report_markdown(read_finding(shipped("wrong-result-gradient-ad9f093c")))
    assert "should give this result. The values come from finite differences" in report


def test_a_level_that_both_sides_have_is_said_to_pass_alone():
    subject = replace(swapped().trial.subject, level=0)
    case = replace(swapped().trial, baseline=Config(level=0), subject=subject)
    assert "as it does with opt_level=0 alone." in report_markdown(replace(swapped(), trial=case))


def test_a_pass_is_not_said_to_crash_where_its_kernel_does():
    assert "FlattenBuffer gives code that crashes" in title(
        read_finding(shipped("tir-crash-flatten"))
    )


def test_an_extra_output_is_not_called_a_wrong_value():
    finding = replace(swapped(), observed=swapped().expected * 2)
    assert "gives the wrong number of outputs" in title(finding)


def test_a_report_says_that_its_case_is_not_reduced():
    assert "not been reduced" in report_markdown(replace(swapped(), reduced=False))
    assert "not been reduced" not in report_markdown(swapped())


def test_an_aborts_last_words_stand_before_its_stack():
    said = "terminate called after throwing an instance of 'E'\n  what():  Check failed: a == b"
    failure = Failure("crash", "the process died of SIGABRT", "build", detail=f"{said}\nFatal")
    traced = replace(swapped().diagnosis, error="Stack")
    assert f"{said}\n\nStack" in report_markdown(
        replace(swapped(), failure=failure, measured=traced)
    )


@pytest.mark.parametrize(
    ("prefix", "said", "unsaid"),
    [
        ("tir-internal-error-indexmap-inverse", "With the analyser IndexMap", "while it builds"),
        ("internal-error-local-function", "after the `LambdaLift` that it needs", "With the pass"),
    ],
)
def test_a_report_says_what_the_script_asks_of_tvm(prefix, said, unsaid):
    actual = report_markdown(read_finding(shipped(prefix))).split("\n### ")[2]
    assert said in actual and unsaid not in actual


def test_an_importers_option_is_named_as_its_argument():
    config = Config("torch", importer=(Step(UNDECOMPOSED),))
    assert of_config(config) == "the importer's option run_ep_decomposition=False"


def test_a_way_to_export_is_not_called_an_importers_option():
    config = Config("onnx", importer=(Step("unnamed_dims"), Step("shape_dict")))
    assert of_config(config) == "unnamed dims and the importer's option shape_dict"


def test_a_title_names_an_operator_as_the_script_does():
    inputs = {"x0": np.ones((2, 2), "float32")}
    case = trial(inputs, call("v0", "nn.dense", "x0", "x0"), call("v1", "linear", "v0", "x0"))
    finding = replace(swapped(), trial=case, blame="nn.dense + linear")
    assert title(finding).startswith("linear gives") and "dense" not in title(finding)


def test_the_side_that_is_right_is_said_to_be_on_another_target():
    sides = {"baseline": Config(level=0), "subject": Config(level=0, target="opencl")}
    finding = replace(swapped(), trial=replace(swapped().trial, **sides))
    assert "as it does with opt_level=0 on the target llvm." in report_markdown(finding)


@pytest.mark.parametrize(
    ("prefix", "said", "unsaid"),
    [
        ("onnx-internal-error-onehot-50ebd95d", "OneHot fails", "int64"),
        ("onnx-internal-error-resize-dd3fed02", "mode=tf_crop_and_resize", "Identity"),
        ("onnx-internal-error-if-expand-a143521a", "If + Expand", "Identity"),
        ("torch-wrong-result-aten-convolution-b8b5dfea", "float64", "dilation"),
        ("internal-error-combineparallelmatmul-78dfc8e5", " of float32[", "different sizes"),
        ("internal-error-blockize-09683e81", "after split", "opaque"),
        ("wrong-result-nn-layer_norm-7308de90", "axes=(1,0)", "epsilon"),
    ],
)
def test_a_title_names_what_a_bug_needs_and_not_what_every_call_has(prefix, said, unsaid):
    text = title(read_finding(shipped(prefix)))
    assert said in text and unsaid not in text


@pytest.mark.parametrize(
    ("prefix", "said"),
    [
        ("tir-wrong-result-merge-9fb941f2", "gives a wrong value"),
        ("wrong-result-compute_at-rfactor-8f2c07d5", "gives a wrong value"),
        ("wrong-result-cache_read-150fd969", "gives 2.0 instead of 1.0"),
        ("wrong-result-cuda-c140a1e6", "gives -3.4028235e+38 instead of -1.0"),
    ],
)
def test_a_title_gives_a_dtypes_limit_and_not_what_memory_held(prefix, said):
    assert said in title(read_finding(shipped(prefix)))


@pytest.mark.parametrize(
    ("prefix", "words"),
    [
        (
            "internal-error-compute_at-rolling_buffer-603e62a8",
            "fails while it schedules the kernel",
        ),
        ("tir-internal-error-build-4a491160", "fails while it builds the program"),
        ("tir-internal-error-build-a8e07c67", "fails while it parses the script"),
    ],
)
def test_a_report_says_when_tvm_fails(prefix, words):
    assert words in report_markdown(read_finding(shipped(prefix)))


@pytest.mark.parametrize(
    ("prefix", "words"),
    [
        ("tir-internal-error-compactbufferallocation-2092c012", "on symbolic, vthread and if:"),
        ("tir-wrong-result-unrollloop-9d3c8f07", "on continue"),
        ("tir-internal-error-printthenparse-aab140ce", "module has no attribute 'int32x5'"),
    ],
)
def test_a_kernels_title_names_what_is_rarest_as_it_is_written(prefix, words):
    assert words in title(read_finding(shipped(prefix)))


@pytest.mark.parametrize(
    ("prefix", "ending"),
    [
        ("onnx-wrong-result-upsample-553c15e3", "with opset 8"),
        ("onnx-wrong-result-roialign-40d5361a", "with mode=max"),
        ("tir-wrong-result-indexmap-inverse-4dabc8be", "gives a wrong answer on floormod"),
    ],
)
def test_a_title_names_no_opset_or_value_that_is_only_the_fuzzers(prefix, ending):
    assert title(read_finding(shipped(prefix))).endswith(ending)


def test_a_gradient_is_one_whichever_oracle_met_it_and_its_float64_is_no_condition():
    found = read_finding(shipped("wrong-result-gradient-ad9f093c"))
    found = replace(found, trial=replace(found.trial, oracle="passes"))
    assert "as it does with" not in report_markdown(found) and "with float64" not in title(found)


def test_a_report_claims_no_result_for_passes_that_were_not_built():
    report = report_markdown(read_finding(shipped("internal-error-fusetir-710747e9")))
    assert "should give this result. " in report
