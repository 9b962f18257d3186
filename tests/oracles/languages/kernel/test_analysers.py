from dataclasses import replace

import numpy as np
import pytest

from fuzzer.triage.locating.driver import located
from fuzzer.triage.script_check import script_fault
from fuzzer.triage.titles import title
from fuzzer.triage.triage import Triage
from generators.kernel import tables
from generators.kernel.drawing.tables import TABLES
from generators.kernel.ir import call, const
from oracles.catalogue.analysers import ANALYSERS
from oracles.languages.trials import bench_for, judge
from tests.oracles.languages.kernel.support import AT, drawn, found, table, through


@pytest.mark.parametrize("name", ANALYSERS)
def test_each_analyser_answers_and_a_right_answer_passes(runner, name):
    fused = call("add", call("mul", call("floordiv", AT, const(8)), const(8)), AT)
    x = call("lt", fused, const(9)) if not ANALYSERS[name].takes_integers else fused
    plain = call("add", const(3), call("mul", const(2), AT))
    questions = {"detect_linear_equation": plain, "IndexMap.inverse": AT}
    questions["Analyzer.rewrite_simplify"] = call("floordiv", call("mul", AT, const(4)), const(2))
    trial = through(table(questions.get(name, x)), name)
    assert judge(runner, trial).is_right and judge(runner, trial, stock=True).is_right
    assert name == "IndexMap.inverse" or bench_for(runner, trial).changes(trial.subject) == [True]


def test_a_bound_that_is_too_tight_is_found(faulty):
    trial = through(table(call("mul", AT, const(3))), "Analyzer.const_int_bound")
    finding = found(faulty, trial)
    assert (finding.kind, finding.blame) == ("wrong-result", "Analyzer.const_int_bound")
    assert script_fault(faulty, finding) == ""
    assert title(finding).startswith("Analyzer.const_int_bound gives a wrong answer")


def test_a_wrong_answer_is_shown_to_miscompile_a_kernel(runner):
    x = call("mul", call("floormod", call("sub", const(3), AT), const(4)), const(2))
    trial = through(table(x), "iter_map_simplify")
    failure = judge(runner, trial).failure
    assert failure.kind == "wrong-result"
    script = Triage(runner).script(trial, failure, sometimes=False)
    assert "# The default build miscompiles this kernel too." in script.body


def test_most_questions_for_analysers_are_tables():
    assert sum(map(bool, map(tables.table_of, drawn(40, TABLES)))) > 25


def test_the_analyser_beneath_a_pass_is_the_first_suspect(runner):
    index = call("floormod", call("sub", const(3), AT), const(4))
    trial = table(index)
    kernel = tables.as_index(trial.program, index, 0, 3)
    inputs = ({**trial.inputs[0], "source": np.arange(4, dtype="int32")},)
    finding = located(runner, found(runner, replace(trial, program=kernel, inputs=inputs)))
    assert [suspect.function for suspect in finding.diagnosis.suspects[:2]] == [
        "iter_map_simplify",
        "FlattenBuffer",
    ]
