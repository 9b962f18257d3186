"""The reducer and triage, on bugs that TVM 0.27 has, set in programs with much else."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.store.finding import read_finding
from fuzzer.triage.locating.driver import located
from fuzzer.triage.reducer.driver import Reducer, Settings
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.symptom import error_text
from fuzzer.triage.titles import title
from fuzzer.triage.triage import NotConfirmed, Triage
from generators.core.tensors import Domain
from generators.graph.program import Constant, Param, Region
from generators.graph.shrink.order import size_of_program
from generators.graph.shrink.tensors import plainer_attributes
from oracles.catalogue.torch_options import UNDECOMPOSED
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import Failure
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests import torch_support
from tests.samples import are_one, are_related, recognised
from tests.support import PLUGINS, ROOT, call, shipped, trial

LOW = Config(level=0)
UNREDUCED = ROOT / "tests" / "data" / "unreduced"


def buried_sign(dtype="uint16"):
    case = trial(
        {"x0": np.ones((7, 6, 4), dtype), "w0": np.ones((6, 4), dtype)},
        call("v0", "add", "x0", "w0"),
        call("v1", "permute_dims", "v0", axes=(0, 2, 1)),
        replace(call("v2", "sign", "v1"), region=Region("private", 1, ("unused-result",))),
        call("v3", "multiply", "v2", "c0"),
        call("v4", "sum", "v3", axis=(-1,)),
        constants=[Constant("c0", np.full(6, 2, dtype))],
        outputs=("v4", "v0"),
        subject=Config(level=4, passes=(Step("DeadCodeElimination"), Step("FoldConstant"))),
    )
    params = (Param("x0", ("n", 6, 4), dtype), case.program.params[1])
    return replace(case, program=replace(case.program, params=params, nested_outputs=True))


def found(runner, case):
    return Triage(runner).finding(case, judge(runner, case).failure)


@pytest.fixture(scope="module")
def sign(runner):
    return found(runner, buried_sign())


def test_all_that_a_bug_does_not_need_is_taken_away(sign):
    program = sign.trial.program
    assert (sign.kind, sign.blame, sign.trial.subject) == ("internal-error", "sign", Config())
    assert program.calls == (call("v0", "sign", "x0"),)
    assert (program.params, program.constants) == ((Param("x0", (1,), "uint8"),), ())


def test_one_cause_has_one_key_and_is_recognised_unreduced(runner, sign):
    other = buried_sign("uint64")
    assert recognised(runner, other, sign) is sign
    assert are_one(found(runner, other), sign)


def test_a_pass_is_blamed_alone_and_is_another_cause(runner, sign):
    rng = np.random.default_rng(0)
    x, a, b = (rng.uniform(-4, 4, shape).astype("float32") for shape in ((5, 5), (5, 5), 5))
    case = trial(
        {"x0": x, "x1": a, "x2": b},
        call("v0", "negative", "x0"),
        call("v1", "add", "x1", "x2"),
        call("v2", "matmul", "v0", "v1"),
        call("v3", "exp", "x0"),
        call("v4", "add", "v2", "v3"),
        baseline=LOW,
        subject=replace(
            LOW, passes=(Step("Normalize"), Step("ExpandMatmulOfSum"), Step("ToNonDataflow"))
        ),
    )
    finding = found(runner, case)
    assert (finding.blame, finding.trial.program.operators) == (
        "ExpandMatmulOfSum",
        ["add", "matmul"],
    )
    assert finding.trial.subject == Config(passes=(Step("ExpandMatmulOfSum"),))
    assert not are_related(finding, sign)


def test_without_time_the_first_form_is_kept(runner):
    case = buried_sign()
    reduced = Reducer(runner, case, judge(runner, case).failure, Settings(deadline=0)).run()
    assert reduced.program.operators == case.program.operators


def test_what_does_not_fail_again_is_no_finding(runner):
    sound = trial({"x0": np.ones(2, "float32")}, call("v0", "negative", "x0"))
    with pytest.raises(NotConfirmed):
        Triage(runner).finding(sound, Failure("crash", "the process died of SIGKILL"))


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (
            "Check failed: ndim != 0 (0 vs. 0) : Cannot reduce",
            "Check failed: ndim != 0 (3 vs. 3) : Cannot reduce",
            True,
        ),
        ("ValueError: Var w0 is not defined.", "ValueError: Var lv is not defined.", True),
        (
            "Error: no lowering for T.sin(x[i]) of float16",
            "Error: no lowering for T.cos(y) of int8",
            True,
        ),
        (
            "Check failed: (opt) is false: The type of Tuple",
            "Check failed: (opt) is false: A shape is needed",
            False,
        ),
        ("Check failed: a == b (1 vs. 2) :", "Check failed: a < c (1 vs. 2) :", False),
    ],
)
def test_error_texts_lose_their_numbers_and_names(first, second, same):
    assert (error_text(first) == error_text(second)) == same


def test_an_unwritten_result_is_poisoned_so_that_it_fails_every_time(runner):
    case = trial({"x0": np.ones(0, "float32")}, call("v0", "sum", "x0"), subject=LOW)
    case = replace(case, program=replace(case.program, params=(Param("x0", ("n",), "float32"),)))
    finding = Triage(runner).finding(case, Failure("wrong-result", "garbage", "run"))
    assert (finding.blame, finding.trial.subject.guarded) == ("sum", True)
    assert (finding.expected[0], finding.observed[0]) == (0, 91)


def test_a_negative_index_shrinks_with_its_tensor(runner):
    inputs = {"x0": np.arange(1, 8, dtype="float32"), "x1": np.int32([3, -6, 5])}
    case = trial(inputs, call("v0", "index_tensor", "x0", "x1"))
    params = (case.program.params[0], Param("x1", (3,), "int32", Domain(-7, 6)))
    reduced = found(runner, replace(case, program=replace(case.program, params=params))).trial
    assert [array.tolist() for array in reduced.inputs[-1].values()] == [[1], [-1]]


def test_a_pass_that_writes_to_a_constant_does_not_spoil_the_baseline(runner):
    passes = (Step("DecomposeOpsForInference"), Step("DataflowUseInplaceCalls"))
    case = trial(
        {"x0": np.ones((2, 3), "float32")},
        call("v0", "exp", "x0"),
        call("v1 v2 v3", "nn.batch_norm", "v0", "c0", "c1", "c2", "c3", training=False),
        constants=[Constant(f"c{n}", np.full(3, 4, "float32")) for n in range(4)],
        baseline=LOW,
        subject=replace(LOW, passes=passes),
    )
    assert found(runner, case).trial.program.operators == ["nn.batch_norm"]


def test_modes_are_reduced_in_one_order():
    def smaller_modes(mode):
        inputs = {"x0": np.ones(2, "float32"), "x1": np.int32([1])}
        program = trial(inputs, call("v0", "take", "x0", "x1", axis=0, mode=mode)).program
        others = [p for p in plainer_attributes(program) if p.calls[0].attrs["axis"] == 0]
        size = size_of_program(program)
        return {p.calls[0].attrs["mode"] for p in others if size_of_program(p) < size}

    assert ("clip" in smaller_modes("wrap")) != ("wrap" in smaller_modes("clip"))


def test_a_write_to_a_constant_and_one_to_a_view_are_two_findings(relay_runner):
    in_place = {"baseline": LOW, "subject": replace(LOW, passes=(Step("DataflowUseInplaceCalls"),))}
    x, one = {"x0": np.float32([3, 5])}, Constant("c0", np.ones(2, "float32"))
    constant = trial(x, call("v0", "add", "c0", "x0"), constants=[one], **in_place)
    constant = replace(constant, inputs=constant.inputs * 2)
    calls = call("v0", "reshape", "x0", shape=(2,)), call("v1", "add", "x0", "v0")
    view = trial(x, *calls, outputs=("v1", "x0"), **in_place)
    first, second = (found(relay_runner, case) for case in (constant, view))
    assert not are_one(first, second)
    assert recognised(relay_runner, constant, first, second) is first
    assert recognised(relay_runner, view, first, second) is second


def test_a_pass_that_only_misstates_the_result_has_a_script_that_fails():
    case = trial({"x0": np.ones(2, "float32")}, outputs=("x0",))
    case = replace(case, baseline=Config(), subject=Config(passes=(Step("Misstate"),)))
    with Runner(Installation(plugin=str(PLUGINS / "misstated_result.py"))) as runner:
        failure = judge(runner, case).failure
        assert failure.message.startswith("the type of the result changed")
        script = Triage(runner).finding(case, failure).script.text()
        assert "assert states(result_type" in script
        without = script.replace('mod = PASSES["Misstate"]()(mod)', "")
        with runner.waiting(60):
            assert without != script and runner.tvm.run_script(without, 60, None) == "[passed]"


def test_a_mistyped_call_is_not_blamed_on_the_pass_that_trips_over_it(runner):
    counting_down = call("v0", "arange", start=1, end=0, step=-1, dtype="float32")
    inside = replace(counting_down, region=Region("closure", 1))
    case = trial({}, inside, subject=Config(passes=(Step("EliminateCommonSubexpr"),)))
    failure = judge(runner, case).failure
    assert (failure.kind, failure.culprit) == ("invalid-ir", "EliminateCommonSubexpr")
    assert Triage(runner).finding(case, failure).blame == "arange"


def test_a_bug_that_needs_an_unused_result_loses_the_other_calls(runner):
    recorded = read_finding(UNREDUCED / "unused_result.json")
    assert (recorded.calls, found(runner, recorded.trial).calls) == (6, 1)


def test_one_unused_parameter_is_enough_to_define_a_symbol(runner):
    recorded = read_finding(UNREDUCED / "unused_parameters.json")
    assert len(found(runner, recorded.trial).trial.program.params) == 2


def test_only_the_first_candidate_that_hangs_is_waited_for_in_full(runner):
    """Without `keepdims=0`, TVM's importer never ends on this model."""
    finding, waits = read_finding(ROOT / "tests" / "data" / "beside_a_hang.json"), []

    class Watched(Reducer):
        def _verdict(self, bench, candidate):
            verdict = super()._verdict(bench, candidate)
            if verdict.failure and verdict.failure.kind == "hang":
                waits.append(runner.patience)
            return verdict

    with runner.waiting(2):
        reducer = Watched(runner, finding.trial, finding.failure, Settings(float("inf")))
        reducer.run()
        reducer._tried.clear()
        reduced = reducer.run()
    assert reduced.program.operators == finding.trial.program.operators
    assert waits[0] == 2 > max(waits[1:])


def test_an_error_that_only_the_stock_build_raises_is_reduced_there(runner):
    recorded = read_finding(UNREDUCED / "only_by_the_parser.json")
    finding = Triage(runner).finding(recorded.trial, recorded.failure)
    assert recorded.trial.subject.passes and not finding.trial.subject.passes
    assert len(finding.trial.inputs[0]) < len(recorded.trial.inputs[0])


def test_a_wrong_dtype_is_not_reduced_to_the_wrong_values_of_another_bug(runner):
    recorded = read_finding(UNREDUCED / "two_faults_of_one_node.json")
    finding = located(runner, Triage(runner).finding(recorded.trial, recorded.failure))
    assert [x.dtype for x in (*finding.observed, *finding.expected)] == ["float32", "float16"]
    assert not (finding.diagnosis.realistic or finding.diagnosis.ordinary)


@pytest.mark.torch
def test_an_error_that_looks_like_rounding_is_shown_on_inputs_where_it_is_plain(runner):
    recorded = read_finding(UNREDUCED / "a_variance_that_barely_cancels.json")
    assert np.allclose(*recorded.observed, *recorded.expected, rtol=1e-5)
    finding = Triage(runner).finding(recorded.trial, recorded.failure)
    assert not np.allclose(*finding.observed, *finding.expected, rtol=3e-4)


def test_an_error_below_the_rounding_of_an_input_is_shown_where_no_digit_is_right(runner):
    recorded = read_finding(UNREDUCED / "a_remainder_that_barely_cancels.json")
    assert np.allclose(*recorded.observed, *recorded.expected, rtol=0.05)
    finding = Triage(runner).finding(recorded.trial, recorded.failure)
    assert finding.observed[0].size == 1
    assert not np.allclose(*finding.observed, *finding.expected, rtol=0.1, atol=0)


@pytest.mark.parametrize(
    "name",
    [
        "a_shape_that_a_setting_repeats",
        pytest.param("dims_that_attributes_repeat", marks=pytest.mark.torch),
    ],
)
def test_a_models_dims_shrink_together_with_the_numbers_that_repeat_them(runner, name):
    recorded = read_finding(UNREDUCED / f"{name}.json")
    assert all(x.size >= 9 for x in recorded.trial.inputs[-1].values())
    reduced, _ = Triage(runner).reduce(recorded.trial, recorded.failure)
    assert all(x.size == 1 for x in reduced.inputs[-1].values())


@pytest.mark.torch
def test_a_tensor_shrinks_once_the_index_into_it_is_small(runner):
    recorded = read_finding(UNREDUCED / "a_tensor_with_an_index_into_it.json")
    last = {**recorded.trial.inputs[-1], "x1": np.array([8])}
    reduced, _ = Triage(runner).reduce(replace(recorded.trial, inputs=(last,)), recorded.failure)
    assert reduced.inputs[-1]["x0"].size == 2


def test_a_first_call_that_spoils_the_second_is_not_said_to_fail_by_chance(runner):
    stored = read_finding(shipped("wrong-result-dataflowuseinplacecalls-f5801875"))
    finding = Triage(runner).finding(stored.trial, stored.failure)
    assert not finding.is_flaky and len(finding.trial.inputs) == 2
    assert "from the second call on" in title(finding) and "sometimes" not in title(finding)
    assert script_fault(runner, finding) == ""


@pytest.mark.torch
@pytest.mark.parametrize(("view", "write"), [("detach", "relu_"), ("flatten", "hardtanh_")])
def test_any_view_and_any_write_in_place_give_way_to_the_plainest(runner, view, write):
    nodes = (
        torch_support.node(f"v{at}", op, f"self={x}")
        for at, (op, x) in enumerate([(view, "x0"), (write, "v0")])
    )
    inputs = {"x0": np.float32([[1, -2], [-3, 4]])}
    case = torch_support.trial(runner, inputs, *nodes, options=[UNDECOMPOSED], outputs="x0 v1")
    reduced = found(runner, case).trial
    assert list(reduced.program.operators) == ["aten.alias", "aten.zero_"]
    assert reduced.inputs[-1]["x0"].size == 1


@pytest.mark.torch
def test_a_failure_that_any_pytorch_operator_has_is_known_from_one(runner):
    known = read_finding(shipped("torch-internal-error-aten-abs-a28cf2c7"))
    model = known.trial.program
    other = replace(model, nodes=(replace(model.nodes[0], op="aten.sin"),))
    case = replace(known.trial, program=other)
    assert recognised(runner, case, known) is known
    assert list(found(runner, case).trial.program.operators) == ["aten.abs"]


def test_a_tensor_shrinks_to_its_one_wrong_element_wherever_that_is(runner):
    divisors = np.ones((3, 7), "float32")
    divisors[1, 4] = 0.0048591876
    inputs = {"x0": np.full((3, 7), 1000.2566, "float32"), "x1": divisors}
    case = trial(inputs, call("v0", "floor_mod", "x0", "x1"))
    assert [x.size for x in found(runner, case).trial.inputs[-1].values()] == [1, 1]


def test_a_number_that_may_be_anything_does_not_end_as_zero(runner):
    inputs = {"x0": np.ones((1, 2, 1, 2), "float16")}
    case = trial(inputs, call("v0", "nn.attention", "x0", "x0", "x0", scale=0.125), subject=LOW)
    assert found(runner, case).trial.program.calls[0].attrs["scale"] == 1.0
