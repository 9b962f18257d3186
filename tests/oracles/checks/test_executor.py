"""Every way of calling a program gives the right values, and the faulty ones are flagged."""

import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from fuzzer.triage.triage import Triage
from generators.core import dtypes
from generators.core.choices import Chooser
from generators.graph import grammar
from generators.graph.inputs import input_sets
from generators.graph.operator import OPERATORS
from generators.graph.profile import usable, vary
from oracles.backends.traits import traits
from oracles.checks.executor import ORACLE
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.judging.bench import Trial
from oracles.judging.graph.bench import GraphBench
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import are_related
from tests.support import PLUGINS, call, examples, profile_of, trial

X = np.arange(6, dtype="float32").reshape(2, 3)


def twice(case):
    """With a second run, on other inputs."""
    first = case.inputs[0]
    return replace(case, inputs=(first, {name: array + 1 for name, array in first.items()}))


SOUND = twice(
    trial(
        {"x0": X, "w0": X[0]},
        call("v0", "multiply", "x0", "w0"),
        call("v1", "negative", "v0"),
        outputs=("v1", "v0"),
    )
)
# Weights are the same on every run.
SOUND.inputs[1]["w0"] = X[0]


@pytest.mark.parametrize(
    ("fixture", "ir", "name"),
    [
        (fixture, ir, name)
        for fixture, ir in (
            ("runner", "relax"),
            ("relay_runner", "relax"),
            ("relay_runner", "relay"),
        )
        for name in traits(ir).executors(trial({"x0": 1.0}, outputs=("x0",)).program)
        if (fixture, name) != ("relay_runner", "tensor_cache")
    ],
)
def test_a_sound_program_is_right_twice(request, fixture, ir, name):
    bench = GraphBench(request.getfixturevalue(fixture), SOUND.program, SOUND.inputs)
    usual = Config(ir, level=0)
    assert bench.verdict(usual).failure is None
    # It is the same code as the usual way's, and must be run all the same.
    verdict = bench.verdict(replace(usual, executor=name), rival=usual)
    assert (verdict.executed, verdict.failure) == (True, None)


def test_an_executor_of_the_other_ir_is_refused(runner):
    case = replace(SOUND, subject=Config(executor="interpreter"))
    assert judge(runner, case).failure.kind == "refusal"


def test_writing_to_the_callers_memory_is_a_finding():
    negation = twice(trial({"x0": X}, call("v0", "negative", "x0")))
    with Runner(Installation(plugin=str(PLUGINS / "scribbling.py"))) as runner:
        for name, what in (("InPlace", "an input"), ("OneResult", "an old result")):
            usual = Config(passes=(Step(name),))
            # Inputs are checked after any pass.
            is_seen = bool(judge(runner, replace(negation, subject=usual)).failure)
            assert is_seen == (name == "InPlace")
            case = replace(negation, subject=replace(usual, executor="rerun"))
            finding = Triage(runner, seconds=0).finding(case, judge(runner, case).failure)
            assert (finding.kind, finding.failure.message) == (
                "wrong-result",
                f"the run changed {what}",
            )


def drawn_programs(scope, choose):
    """As a campaign on all of Relay's operators draws them."""
    everything = profile_of("relay", tuple(n for n in OPERATORS if usable(n, "relay", dtypes.ALL)))
    for _ in range(500):
        profile = ORACLE.bias(scope, vary(everything, choose), choose)
        if profile.max_calls == 1:
            yield from islice(examples(grammar.programs(profile), choose.seed()), 6)


def test_the_grammar_reaches_two_faults_of_zero_copy_binding(relay_runner):
    scope, findings = Scope(relay_runner.build, "relay"), []
    for name, operators in (("set_input_zero_copy", []), ("set_output_zero_copy", ["reshape"])):
        program = next(
            program
            for program in drawn_programs(scope, Chooser(random.Random(1).randint))
            if program.operators == operators
            and not program.constants
            and all(0 not in param.shape for param in program.params)
            and name in traits("relay").executors(program)
        )
        inputs = (input_sets(program, 1)[0][0],)
        case = Trial("executor", program, inputs, scope.plain, replace(scope.plain, executor=name))
        assert judge(relay_runner, replace(case, subject=case.baseline)).failure is None
        failure = judge(relay_runner, case).failure
        findings.append(Triage(relay_runner, seconds=0).finding(case, failure))
    assert [(finding.kind, finding.blame) for finding in findings] == [
        ("wrong-result", "set_input_zero_copy"),
        ("internal-error", "set_output_zero_copy"),
    ]
    assert not are_related(findings[0], findings[1])


@pytest.mark.parametrize("shape", [(2, 0), (0, 2), (2, 0, 3), (), (2, 1, 3)])
def test_memory_shared_by_dlpack_is_compact_even_when_empty(runner, shape):
    inputs, subject = {"x0": np.ones(shape, "float32")}, Config(executor="dlpack")
    verdict = judge(runner, trial(inputs, call("v0", "negative", "x0"), subject=subject), True)
    assert (verdict.executed, verdict.failure) == (True, None)
