"""One cause is one finding, however it shows. On bugs that TVM 0.27 has."""

from dataclasses import replace

import numpy as np

from fuzzer.triage.triage import Triage
from generators.graph.program import Constant, Region
from oracles.catalogue import schedules
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.outcome import Culprit, Failure
from tests.samples import are_one, are_related, finding_of, recognised
from tests.support import call, trial

LOW = Config(level=0)


def test_a_wrong_type_behind_a_function_is_blamed_on_its_call(runner):
    down = call("v0", "arange", start=1, end=0, step=-1, dtype="float32")
    case = trial({}, replace(down, region=Region("local", 1)), call("v1", "negative", "v0"))
    failure = judge(runner, case).failure
    finding = Triage(runner, seconds=5).finding(case, failure)
    assert (failure.kind, finding.kind, finding.blame) == ("internal-error", "invalid-ir", "arange")


def folded_batch_norm(runner, shape, channels, axis, weight="float32", **attrs):
    constants = [Constant("c0", np.ones((channels, 1, 1, 1), weight))]
    constants += [Constant(f"c{n}", np.float32([1, 2, 3])) for n in range(1, 5)]
    case = trial(
        {"x0": np.ones(shape, weight)},
        call("v0", "nn.conv2d", "x0", "c0", **attrs),
        call("v1 v2 v3", "nn.batch_norm", "v0", "c1", "c2", "c3", "c4", axis=axis, training=False),
        outputs=("v1",),
        constants=constants,
        baseline=LOW,
        subject=replace(LOW, passes=(Step("FoldBatchnormToConv2D"),)),
    )
    return finding_of(runner, case)


def test_a_pass_that_mistakes_an_axis_is_one_group_whatever_gave_the_shape(runner):
    wrong = folded_batch_norm(runner, (1, 1, 1, 3), 3, axis=3)
    error = folded_batch_norm(runner, (1, 1, 1, 5), 2, axis=3, strides=(1, 2))
    other = folded_batch_norm(runner, (1, 1, 1, 1), 3, 1, "float16", out_dtype="float32")
    assert (wrong.kind, error.kind, other.kind) == ("wrong-result", *["internal-error"] * 2)
    assert are_related(wrong, error)
    assert not are_one(error, other)


def test_a_kernel_that_strays_is_one_group_whether_or_not_it_crashes(runner):
    split = Step("split", (("block", "matmul"), ("loop", "i0"), ("factors", (2, None))))
    rfactor = Step("rfactor", (("block", "matmul"), ("loop", "k"), ("axis", 0)))
    inputs = {"x0": np.ones(1, "float32"), "x1": np.ones((1, 1), "float32")}
    subject = Config(schedule=(split, rfactor), guarded=True)
    wrong = finding_of(runner, trial(inputs, call("v0", "matmul", "x0", "x1"), subject=subject))

    def crash_in(stage, culprit="rfactor"):
        other = trial(inputs, call("v0", "sum", "x0"), subject=subject)
        crash = Failure("crash", "SIGSEGV", stage)
        return replace(wrong, trial=other, failure=crash, culprit=Culprit(culprit, broad=False))

    assert are_related(wrong, crash_in("run"))
    assert not are_related(wrong, crash_in("build"))
    assert not are_related(wrong, crash_in("run", "vectorize"))


def test_a_dtype_that_kindred_operators_lack_is_one_group(runner):
    def on_booleans(op, operands):
        case = trial({"x0": np.ones(1, "bool")}, call("v0", op, *["x0"] * operands))
        return finding_of(runner, case)

    equal, least = on_booleans("equal", 2), on_booleans("min", 1)
    assert are_related(equal, on_booleans("not_equal", 2))
    assert are_related(equal, on_booleans("less", 2))
    assert are_related(least, on_booleans("max", 1))
    assert not are_related(equal, least)


def test_what_made_a_loop_shared_is_not_blamed():
    def blamed(*names):
        return schedules.culprit(Config(schedule=tuple(map(Step, names))))

    assert blamed("compute_at", "decompose_reduction") == "decompose_reduction"
    assert blamed("reverse_compute_at", "decompose_reduction") == "decompose_reduction"
    assert blamed("rfactor", "decompose_reduction") == "decompose_reduction + rfactor"


def combined_products(runner, *shape):
    right = np.ones((1, *shape), "float32")
    inputs = {"x0": np.ones(1, "float32"), "x1": right, "x2": right}
    calls = call("v0", "matmul", "x0", "x1"), call("v1", "matmul", "x0", "x2")
    subject = replace(LOW, passes=(Step("CombineParallelMatmul"),))
    return finding_of(runner, trial(inputs, *calls, outputs=("v0", "v1"), subject=subject))


def test_two_errors_of_one_pass_on_the_same_calls_are_two_findings(runner):
    on_matrices, on_vectors = combined_products(runner, 2), combined_products(runner)
    assert not are_one(on_matrices, on_vectors)


def test_a_relay_bug_that_takes_any_operator_is_one_finding(relay_runner):
    """Relay lacks one of the operators that stand in for a filler."""
    subject = Config("relay", passes=(Step("DynamicToStatic"),))

    def in_a_function(op):
        inner = replace(call("v0", op, "x0"), region=Region("private", 1))
        return trial({"x0": np.ones(2, "float32")}, inner, subject=subject)

    first, second = (
        Triage(relay_runner).finding(case, judge(relay_runner, case).failure)
        for case in map(in_a_function, ("rsqrt", "exp"))
    )
    assert are_one(first, second)
    assert recognised(relay_runner, in_a_function("sign"), first)
