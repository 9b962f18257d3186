from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from fuzzer.triage.script_check import script_fault
from generators.core.bounds import Accuracy
from generators.graph import derivatives, grammar
from generators.graph.evaluate import evaluate
from generators.graph.inference import infer
from oracles import catalogue
from oracles.checks import gradient
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.languages.trials import judge
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.samples import finding_of
from tests.support import PLUGINS, call, examples, profile_of, trial

SUBJECT = Config(level=0, passes=(Step("Gradient"),))


def loss(op, values, **attrs):
    inputs = {"x0": np.float64(0), "x1": np.float64(values)}
    calls = call("v0", "add", "x0", "x1"), call("v1", op, "v0", **attrs), call("v2", "sum", "v1")
    return trial(inputs, *calls, subject=SUBJECT)


def slope(case):
    return evaluate(case.program, case.inputs[0], Accuracy(differentiates=True)).outputs[0]


def test_the_bound_holds_the_true_derivative_closely():
    found = slope(loss("sin", [0.3, 2.0]))
    assert abs(found.value - np.cos([0.3, 2.0]).sum()) <= found.radius < 1e-7


@pytest.mark.parametrize(("op", "values"), [("abs", [0, 1]), ("nn.relu", [0, 1]), ("sqrt", [0, 1])])
def test_nothing_is_judged_at_a_kink_or_a_pole(op, values):
    assert slope(loss(op, values)).unknown.all()
    assert not slope(loss(op, np.add(values, 0.5))).unknown.any()


@pytest.mark.parametrize(
    ("op", "values"),
    [("tanh", [0.5, -1]), ("nn.softmax", [1, 2, 4]), ("variance", np.ones((9, 9)))],
)
def test_a_right_gradient_raises_no_alarm(runner, op, values):
    assert judge(runner, loss(op, values)).is_right


def test_a_gradient_that_forgets_an_attribute_is_found(runner):
    failure = judge(runner, loss("cumsum", [1, 2], axis=0, exclusive=True)).failure
    assert failure.message.startswith("the output is 3.0 where 1.0")


def test_the_neighbours_of_a_users_program_can_be_drawn_in_its_batches(runner):
    biased = gradient.ORACLE.bias(Scope(runner.build), profile_of(), None)
    around = grammar.GraphGrammar("relax").around(profile_of(), biased, [loss("sin", [1]).program])
    assert all(program.calls for program in islice(examples(grammar.programs(around), 1), 30))


def test_drawn_programs_are_losses_and_take_no_other_pass(runner):
    profile = gradient.ORACLE.bias(Scope(runner.build), profile_of(), None)
    programs = list(islice(examples(grammar.programs(profile), 1), 40))
    assert sum(map(derivatives.is_loss, programs)) >= 36
    after = Config(level=0, passes=(Step("ToNonDataflow"), *SUBJECT.passes))
    assert not any(catalogue.is_legal(program, after) for program in programs)


def test_a_result_of_another_dtype_is_left_out_of_the_loss():
    profile = profile_of(operators=("where", "cumsum"), features=frozenset({derivatives.LOSSES}))
    programs = list(islice(examples(grammar.programs(profile), 1), 60))
    assert all(infer(x)[x.outputs[0]].dtype == derivatives.DTYPE for x in programs)


@pytest.mark.filterwarnings("error")
def test_an_overflow_is_unjudged_and_prints_no_warning():
    assert slope(loss("exp", [800, 1])).unknown.all()


@pytest.mark.parametrize("op", ["divide", "power", "nn.conv2d"])
def test_a_second_operand_moves_too(runner, op):
    biased = gradient.ORACLE.bias(Scope(runner.build), profile_of(), None)
    drawn = islice(examples(grammar.programs(replace(biased, operators=(op,))), 1), 10)

    def moves(program):
        moving = {program.params[0].name}
        for each in program.calls:
            moving.update(each.results if moving.intersection(each.args) else ())
        return any(each.op == op and each.args[1] in moving for each in program.calls)

    assert sum(map(moves, drawn)) >= 3


@pytest.fixture(scope="module")
def faulty():
    with Runner(Installation(plugin=str(PLUGINS / "wrong_gradients.py"))) as started:
        yield started


def with_other_operand(other, operation):
    inputs = {"x0": np.float64(0), "x1": np.float64([1, 2, 3]), "x2": other}
    calls = call("v0", "add", "x0", "x1"), operation, call("v2", "sum", "v1")
    return trial(inputs, *calls, subject=SUBJECT, baseline=Config(level=0))


def test_an_adjoint_of_another_shape_is_found_though_a_later_rule_mends_it(runner, faulty):
    case = with_other_operand(np.ones((2, 3)), call("v1", "subtract", "x2", "v0"))
    assert judge(runner, case).is_right
    finding = finding_of(faulty, case)
    assert finding.failure.message.endswith("is float64[2,3] where float64[3] is expected")
    assert (finding.kind, script_fault(faulty, finding)) == ("wrong-result", "")


def test_a_backward_operator_with_no_lowering_is_found(runner, faulty):
    case = with_other_operand(np.int32([1]), call("v1", "take", "v0", "x2", axis=0))
    assert judge(runner, case).is_right
    assert judge(faulty, case).failure.kind == "internal-error"
