from dataclasses import replace
from functools import partial
from itertools import islice

import pytest

from fuzzer.feedback.depth import deepened
from generators.core.interest import CONSTANT, Interest, Sketch
from generators.graph.grammar import programs
from generators.graph.inference import infer
from generators.graph.operator import OPERATORS
from oracles.checks.oracle import Scope
from oracles.languages import LANGUAGES
from oracles.sandbox.installation import Installation
from oracles.sandbox.runner import Runner
from tests.support import PLUGINS, call, campaign, examples, profile_of, trial

RELAX = LANGUAGES["relax"]


@pytest.fixture(scope="module")
def choosy():
    with Runner(Installation(plugin=str(PLUGINS / "choosy.py"))) as runner:
        yield runner


def shown(sketch):
    operands = ", ".join(map(shown, sketch.operands))
    return f"{sketch.kind}({operands})" if operands else sketch.kind


def drawn(interest, count):
    profile = profile_of(interest=interest, features=frozenset({"constants"}))
    return list(islice(examples(programs(profile), 1), count))


def test_each_pass_gives_away_its_own_pattern_or_operators(choosy):
    found = RELAX.interests(choosy, Scope(choosy.build))
    (pattern,) = found["ByPattern"].sketches
    assert shown(pattern) == "minimum(multiply(either(sin(*), cos(*)), *), constant)"
    wave, x = pattern.operands[0].operands
    assert wave.operands[0].operands[0] is x and found["ByPattern"].dtypes == ("float32",)
    assert found["ByHand"].operators == (("maximum",), ("rsqrt",), ("add",), ("exp",))
    assert not found["ByHand"].sketches


def test_a_pattern_that_only_shares_a_table_with_a_pass_is_not_taken_for_its_own():
    with Runner(Installation(plugin=str(PLUGINS / "shared_table.py"))) as runner:
        found = RELAX.interests(runner, Scope(runner.build))
    assert list(map(shown, found["Waves"].sketches)) == ["sin(cos(*))"]
    assert (found["Other"].sketches, found["Other"].operators) == ((), (("tanh",),))
    assert list(map(shown, found["Other"].remote.sketches)) == ["sin(cos(*))"]


def test_a_pattern_is_drawn_with_its_constants_and_its_shared_operand():
    x = Sketch()
    pattern = Sketch("add", (x, Sketch("matmul", (x, Sketch(CONSTANT)))))
    matches = 0
    for program in drawn(Interest((pattern,)), 30):
        for sketch in RELAX.grammar.sketches(program):
            if shown(sketch) == shown(pattern):
                matches += sketch.operands[0] is sketch.operands[1].operands[0]
    assert matches >= 15


def test_any_operator_that_a_pass_names_gives_well_typed_programs():
    for name in OPERATORS:
        for program in drawn(Interest(operators=((name,), ("add", name))), 2):
            assert program.outputs and infer(program)


def test_the_calls_that_get_further_into_a_pass_are_kept(choosy):
    def program(*calls):
        return trial({"x0": [1.0], "x1": [2.0]}, *calls).program

    path_of = partial(RELAX.path_through, choosy, "ByHand")
    shallow = program(call("v0", "negative", "x1"), call("v1", "maximum", "x0", "v0"))
    deeper = program(
        call("v0", "abs", "x1"), call("v1", "rsqrt", "v0"), call("v2", "maximum", "x0", "v1")
    )
    interest = replace(Interest(), visited=path_of(shallow))
    assert deepened(interest, RELAX.grammar, shallow, path_of) == interest
    (miss,) = deepened(interest, RELAX.grammar, deeper, path_of).near_misses
    assert shown(miss) == "maximum(*, rsqrt(*))"


@pytest.mark.parametrize(("name", "count"), [("ByPattern", 8), ("ByHand", 80)])
def test_a_campaign_with_no_hint_finds_the_bug(tmp_path, name, count):
    options = "--oracles=passes", f"--passes={name}", f"--programs={count}", "--dtypes=float32"
    _, summary = campaign(tmp_path, "--plugin", PLUGINS / "choosy.py", *options)
    assert any(
        name in one["blame"] and one["kind"] == "wrong-result" for one in summary["findings"]
    )
    assert not summary["invalid"]
