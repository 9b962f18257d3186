"""Schedules, on the real TVM."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.evidence import starts_with
from fuzzer.triage.triage import Triage
from generators.core.choices import Chooser
from generators.kernel.schedules import shrinking
from oracles.catalogue import schedules
from oracles.checks.oracle import Scope
from oracles.checks.schedule import ORACLE
from oracles.config import Config, Step
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import judge
from oracles.outcome import Failed
from tests.support import call, trial

PLAIN = Config(level=0, guarded=True)


def step(name, block, **args):
    return Step(name, (("block", block), *args.items()))


def scheduled(inputs, *calls, steps, baseline=PLAIN):
    made = trial(inputs, *calls, baseline=baseline, subject=replace(baseline, schedule=steps))
    return replace(made, oracle="schedule")


def matmul(rows, length, *steps, **options):
    inputs = {"x0": np.ones((rows, length), "float32"), "x1": np.ones((length, rows), "float32")}
    return scheduled(inputs, call("v0", "matmul", "x0", "x1"), steps=steps, **options)


def tiled_sum(*more):
    """Space, reduction, space; and the result copied out under the inner tile."""
    steps = (
        step("split", "red", loop="ax0", factors=(None, 2)),
        step("split", "red", loop="ax1", factors=(None, 2)),
        step("reorder", "red", loops=("ax0_0", "ax1_0", "k1", "ax0_1", "ax1_1")),
        step("cache_write", "red", scope="global"),
        step(
            "reverse_compute_at", "red.cache_write", at="red", loop="ax1_1", keep_unit_loops=False
        ),
        *more,
    )
    values = np.arange(96, dtype="float32").reshape(4, 6, 4)
    return scheduled({"x0": values}, call("v0", "sum", "x0", axis=(1,)), steps=steps)


def test_a_parallel_reduction_in_te_is_reduced_to_that_step(relay_runner):
    racing = matmul(
        4,
        1 << 15,
        step("te.split", "matmul", loop="i0", factors=(None, 2)),
        step("te.parallel", "matmul", loop="k"),
    )
    failure = judge(relay_runner, racing).failure
    assert failure.kind == "wrong-result"

    def stop_at_one_step(smaller):
        """Shortening the loops as well would take long, and is the same for every oracle."""
        if len(smaller.subject.schedule) == 1:
            raise TimeoutError

    triage = Triage(relay_runner, seconds=120, on_progress=stop_at_one_step)
    finding = triage.finding(racing, failure)
    assert [one.name for one in finding.trial.subject.schedule] == ["te.parallel"]
    assert finding.blame == "te.parallel"
    assert ".parallel(k)" in finding.script.body + finding.script.preamble
    assert "for _ in range(" in finding.script.body
    assert "guard.run = run_in_turns" in finding.script.body


def test_threads_that_do_not_race_give_the_right_result(runner):
    verdict = judge(runner, matmul(8, 512, step("parallel", "matmul", loop="i0")))
    assert (verdict.failure, verdict.executed) == (None, True)


def test_a_parallel_reduction_that_is_refused_raises_nothing(runner):
    refused = matmul(2, 4096, step("parallel", "matmul", loop="k"))
    assert judge(runner, refused).failure is None
    arguments = refused.program, refused.subject, "matmul", False
    assert runner.tvm.nest_after(*arguments) is None


def test_a_step_that_raises_only_in_another_kernel_is_noticed(runner):
    inputs = {"x0": np.ones(8, "float32"), "x1": np.ones(3, "float32")}
    calls = call("v0", "matmul", "x0", "x0"), call("v1", "matmul", "x1", "x1")
    program = trial(inputs, *calls, call("v2", "add", "v0", "v1")).program

    def is_refused(first_part):
        steps = (step("loop_partition", "matmul", loop="k", factors=(first_part, None)),)
        arguments = program, replace(PLAIN, schedule=steps), "matmul", False
        assert runner.tvm.nest_after(*arguments)
        return runner.tvm.is_refused_elsewhere(*arguments)

    assert (is_refused(2), is_refused(5)) == (False, True)


def test_a_copy_moved_inside_a_reduction_is_flagged_on_019_only(runner, relay_runner):
    assert judge(relay_runner, tiled_sum()).failure.kind == "wrong-result"
    assert judge(runner, tiled_sum()).failure is None


def test_a_known_culprit_is_recognised_only_where_the_failure_starts(relay_runner):
    longer = tiled_sum(step("unroll", "red", loop="ax0_1"))
    failure = judge(relay_runner, longer).failure
    assert starts_with(relay_runner, longer, failure, ["reverse_compute_at"])
    assert not starts_with(relay_runner, longer, failure, ["unroll"])


@pytest.mark.parametrize(
    ("names", "blamed"),
    [
        (["reorder", "cache_write", "reverse_compute_at"], "reverse_compute_at"),
        (["split", "rfactor", "compute_at"], "compute_at + rfactor"),
        (["decompose_reduction", "reindex"], "reindex"),
        (["cache_write", "reverse_compute_at", "reindex"], "reindex"),
        (["loop_partition", "cache_read"], "loop_partition"),
        (["split", "fuse"], "fuse"),
    ],
)
def test_steps_that_only_prepare_are_not_blamed(names, blamed):
    assert schedules.culprit(Config(schedule=tuple(map(Step, names)))) == blamed


def test_a_write_behind_a_buffer_shows(relay_runner):
    # The block that adds up the partial sums loses the predicate of the uneven split.
    overrunning = matmul(
        3,
        2,
        step("split", "matmul", loop="i0", factors=(None, 2)),
        step("rfactor", "matmul", loop="k", axis=0),
    )
    failure = judge(relay_runner, overrunning).failure
    assert (failure.kind, "memory behind" in failure.message) == ("wrong-result", True)


def test_an_unwritten_element_shows(relay_runner):
    # On 0.19, nothing writes a product over no elements.
    empty = trial({"x0": np.ones((5, 0), "float32")}, call("v0", "prod", "x0", axis=(1,)))
    assert judge(relay_runner, replace(empty, subject=PLAIN)).observed[0].tolist() == [91] * 5


@pytest.mark.parametrize(
    "steps",
    [
        [step("parallel", "matmul", loop="gone")],
        [step("parallel", "gone", loop="k")],
        [step("unsafe_set_dtype", "matmul")],
        [step("parallel", "matmul", loop="k); import os #")],
        [step("cache_write", "matmul", scope='"); import os #')],
        [step("split", "matmul", loop="k", factors=(None, "2"))],
        [step("split", "matmul", loop="k", factors=(None, 2), disable_predication=True)],
        [step("transform_layout", "matmul", turn=1, axis=0, factor=1, pad_value=None)],
        [step("te.parallel", "matmul", loop="k")],
    ],
)
def test_a_step_that_does_not_apply_is_no_finding(runner, steps):
    assert judge(runner, matmul(2, 4, *steps)).failure.kind == "refusal"


@pytest.mark.parametrize("fixture", ["runner", "relay_runner"])
def test_most_drawn_steps_are_accepted(fixture, request):
    runner = request.getfixturevalue(fixture)
    inputs = {"x0": np.ones((6, 8), "float32"), "x1": np.ones((8, 5), "float32")}
    made = trial(inputs, call("v0", "matmul", "x0", "x1"), call("v1", "nn.softmax", "v0"))
    bench, scope = (
        GraphBench(runner, made.program, made.inputs),
        Scope(runner.build, targets=("llvm",)),
    )
    for seed in range(5):
        list(ORACLE.propose(scope, bench, Chooser(random.Random(seed).randint)))
    totals = Counter()
    for (_, how), count in bench.steps.items():
        totals[how] += count
    assert totals["accepted"] >= 0.7 * totals["drawn"] > 50
    assert any(name.startswith("te.") for name, _ in bench.steps) == runner.build.has_te_schedules


def test_steps_are_addressed_anew_when_what_made_their_loop_is_dropped():
    split = ("split", {"block": "red", "loop": "k1", "factors": (None, 4)})
    fuse = ("fuse", {"block": "red", "loops": ("ax0", "ax1")})

    def unroll(loop):
        return ("unroll", {"block": "red", "loop": loop})

    assert [unroll("k1")] in shrinking.plainer([split, unroll("k1_1")])
    assert [unroll("ax1_0")] in shrinking.plainer([fuse, unroll("ax0_ax1_fused_0")])
    assert shrinking.without_axis([unroll("ax2_1")], 0) == [unroll("ax1_1")]


@pytest.mark.parametrize("fixture", ["runner", "relay_runner"])
def test_only_an_einsum_is_padded_with_zeros(request, fixture):
    def padded(block, axis, /, *args, **attrs):
        inputs = {"x0": np.full((3, 3), -2, "float32"), "x1": np.full(3, np.inf, "float32")}
        steps = (step("pad_einsum", block, axis=axis, factor=2),)
        case = scheduled(inputs, call("v0", *args, **attrs), steps=steps)
        verdict = judge(request.getfixturevalue(fixture), case)
        return verdict.failure.kind if verdict.failure else verdict.executed

    assert [padded("matmul", axis, "matmul", "x0", "x0") for axis in range(3)] == [True] * 3
    assert padded("red", 1, "sum", "x0", axis=(1,)) is True
    assert padded("T_einsum", 0, "einsum", "x0", "x1", subscripts="ij,i->i") is True
    assert padded("T_einsum", 1, "einsum", "x0", "x1", subscripts="ij,i->i") == "refusal"
    for operator in ("max", "prod"):
        assert padded("red", 1, operator, "x0", axis=(1,)) == "refusal"
    assert padded("T_softmax_maxelem", 1, "nn.softmax", "x0") == "refusal"


SPLIT_OFF = step("decompose_reduction", "matmul", loop="i0")


@pytest.mark.parametrize(
    "steps",
    [
        (
            step("cache_read", "matmul", index=0, scope="global"),
            step("tensorize", "matmul.cache_read", loop="ax1", form="copy"),
        ),
        (step("reorder_block_iter_var", "matmul", turn=1),),
        (step("reindex_cache_read", "matmul", index=1, scope="global", turn=1),),
        (step("reindex_cache_write", "matmul", scope="local", turn=1),),
        (
            step("cache_read", "matmul", index=0, scope="global"),
            step("annotate_buffer_access", "matmul.cache_read", index=0),
        ),
        (step("annotate", "matmul", loop="i0", factor=16),),
        (SPLIT_OFF, step("apply_to_schedule", "matmul", as_json=True)),
        (SPLIT_OFF, step("apply_to_schedule", "matmul", as_json=False)),
    ],
    ids=lambda steps: steps[-1].name,
)
def test_a_sound_step_is_accepted_and_right(runner, steps):
    case = matmul(4, 8, *steps)
    assert runner.tvm.nest_after(case.program, case.subject, "matmul", False)
    assert judge(runner, case).is_right


def test_a_step_that_mixes_index_types_is_kept_and_is_a_finding(runner):
    """A line buffer suits this kernel, and `rolling_buffer` knows only int32."""
    inputs = {"x0": np.ones((1, 1, 12), "float32"), "x1": np.ones((1, 1, 3), "float32")}
    made = trial(inputs, call("v0", "nn.conv1d", "x0", "x1"))
    bench, scope = (
        GraphBench(runner, made.program, made.inputs),
        Scope(runner.build, targets=("llvm",)),
    )
    choosers = (Chooser(random.Random(seed).randint) for seed in range(8))
    subjects = (pair[1] for choose in choosers for pair in ORACLE.propose(scope, bench, choose))
    rolled = next(x for x in subjects if x.schedule and x.schedule[-1].name == "rolling_buffer")
    assert "mismatched types" in bench.verdict(rolled).failure.message


def test_a_step_that_makes_an_invalid_node_is_one_finding_whatever_the_operator(runner):
    """`cache_index` wraps what it has to cache in a sequence, even where that is nothing."""
    keys = set()
    for op, block in (("negative", "compute"), ("sum", "red")):
        steps = (step("cache_index", block, index=0),)
        case = scheduled({"x0": np.ones(3, "float32")}, call("v0", op, "x0"), steps=steps)
        finding = Triage(runner, 1).finding(case, judge(runner, case).failure)
        assert "SeqStmt is prohibited" in finding.failure.message
        keys.add(finding.identity.keys[0])
        with pytest.raises(Failed, match="SeqStmt"):
            runner.tvm.nest_after(case.program, case.subject, kernel_of(runner, case), False)
    assert len(keys) == 1


def test_a_layout_of_floats_is_padded(runner):
    padded = step("transform_layout", "T_softmax_maxelem", turn=0, axis=0, factor=2, pad_value=1)
    values = np.arange(6, dtype="float32").reshape(3, 2)
    case = scheduled({"x0": values}, call("v0", "nn.softmax", "x0"), steps=(padded,))
    assert judge(runner, case).is_right


def kernel_of(runner, case):
    (name,) = runner.tvm.nests(case.program, 0, False)
    return name
