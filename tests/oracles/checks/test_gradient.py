from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from generators.core.bounds import Accuracy
from generators.graph import derivatives, grammar
from generators.graph.evaluate import evaluate
from generators.graph.inference import infer
from oracles import catalogue
from oracles.checks import gradient
from oracles.checks.oracle import Scope
from oracles.config import Config, Step
from oracles.languages.trials import judge
from tests.support import call, examples, profile_of, trial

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
