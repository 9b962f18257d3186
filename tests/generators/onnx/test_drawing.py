import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from onnx import checker

from generators.core import dtypes
from generators.core.bounds import WouldTrap
from generators.core.choices import Chooser
from generators.core.strategies import drawer
from generators.core.tensors import IllTyped
from generators.model import inputs
from generators.model.edits import every_node
from generators.model.program import ABSENT, INPUT
from generators.onnx import drawing, forms, proto, spelling
from generators.onnx.grammar import OnnxGrammar
from generators.onnx.operator import exists
from generators.onnx.operators import OPERATORS
from generators.onnx.operators.left_out import LEFT_OUT
from generators.onnx.schemas import history, signature
from oracles.outcome import Disagreement

GRAMMAR = OnnxGrammar()
WHOLE = drawing.profile(tuple(OPERATORS), dtypes.STANDARD)
INSTALLED = [op for op in OPERATORS if history(op)]


def models(count, operators=WHOLE.operators, **changes):
    for seed in range(count):
        integer = random.Random(f"{operators[0]} {seed}").randint
        profile = drawing.vary(replace(WHOLE, operators=operators, **changes), Chooser(integer))
        yield drawing.draw_model(integer, profile)


def verdict(runner, model):
    values = inputs.drawn(GRAMMAR, model, np.random.default_rng(0), "ordinary")
    return runner.service("oracles.backends.witnesses.onnx").evaluate(model, values)


def test_every_operator_is_drawn_in_models_that_the_witnesses_judge(runner):
    assert len(INSTALLED) >= 140
    each, failures = 8, Counter()
    for op in INSTALLED:
        for model in models(each, (op,), max_calls=1):
            assert op in model.operators or op == "Constant"
            if isinstance(found := verdict(runner, model), WouldTrap):
                failures[op, isinstance(found, Disagreement)] += 1
    assert max(failures.values(), default=0) <= 2, failures
    invalid = sum(count for (_, disputed), count in failures.items() if not disputed)
    assert invalid < 0.005 * each * len(INSTALLED), failures


def test_models_of_several_operators_are_valid(runner):
    verdicts = [verdict(runner, model) for model in models(400, min_calls=2)]
    traps = [str(found) for found in verdicts if type(found) is WouldTrap]
    # The others are valid, but rounding leaves a value open.
    assert len([why for why in traps if "not known" not in why]) < 2, traps


def test_all_that_the_importer_has_is_drawn_or_has_a_reason(runner):
    theirs = set(runner.service("oracles.backends.importers.onnx").operators())
    assert theirs - set(OPERATORS) == set(LEFT_OUT)


def test_the_source_builds_the_same_model_and_json_keeps_it():
    for model in models(300):
        names = {}
        exec(proto.source(model), names)
        assert names["model"] == proto.to_proto(model)
        assert proto.to_proto(GRAMMAR.from_json(GRAMMAR.to_json(model))) == names["model"]


@pytest.mark.parametrize("name", ["x=1) or print(", "domain", "lambda", ""])
def test_only_plain_attribute_names_reach_the_source(name):
    model = next(models(1, ("Relu",), max_calls=1))
    with pytest.raises(IllTyped):
        proto.source(replace(model, nodes=(replace(model.nodes[0], attrs={name: 1}),)))


def test_the_grammar_reaches_where_importers_go_wrong():
    drawn = list(models(3000))
    leaves = [leaf for model in drawn for leaf in model.leaves]
    nodes = [node for model in drawn for node in every_node(model)]
    types = [type_ for model in drawn for type_ in model.types.values()]
    assert {leaf.form for leaf in leaves} == {INPUT, *forms.FORMS}
    assert {type_.dtype for type_ in types} == set(dtypes.STANDARD)
    assert {0, 1} <= {type_.size for type_ in types}
    assert any(leaf.dynamic for leaf in leaves)
    assert any(leaf.form == INPUT and leaf.value is not None for leaf in leaves)
    assert any(not model.inputs for model in drawn)
    assert any(node.args[-1:] == (ABSENT,) for node in nodes)
    assert any(ABSENT in node.results for node in nodes)
    assert any(node.bodies for node in nodes)
    assert any({"Shape", "Gather", "Concat", "Reshape"} <= set(x.operators) for x in drawn)


@pytest.mark.parametrize("op", ["Squeeze", "ReduceSum", "Resize", "Pad", "Split", "MaxPool"])
def test_each_form_of_an_operator_is_drawn_with_and_without_each_attribute(op):
    drawn = [(x.version, x.nodes[-1]) for x in models(600, (op,), max_calls=1)]
    wanted = {known.since for known in history(op) if exists(op, known.since)}
    assert {signature(op, version).since for version, _ in drawn} >= wanted
    stated = Counter(name for _, node in drawn for name in node.attrs)
    newest = history(op)[-1]
    assert all(0 < stated[name] < len(drawn) for name in set(newest.defaults) - newest.required)


def with_features(count, operators, *features, **changes):
    profile = replace(WHOLE, operators=operators, features=frozenset(features), **changes)
    return [drawing.draw_model(random.Random(seed).randint, profile) for seed in range(count)]


def test_dims_are_data_to_valid_models(runner):
    drawn = with_features(60, ("Sqrt", "Equal", "Mul"), "constants", "shape-arithmetic")
    assert not any(isinstance(verdict(runner, model), Disagreement) for model in drawn)
    chains = {" ".join(model.operators) for model in drawn}
    for wanted in ("Shape Equal", "Shape Gather Cast Sqrt", "Shape Gather Mul"):
        assert any(chain.startswith(wanted) for chain in chains), wanted


def test_extreme_data_go_only_to_a_lone_node_that_cannot_overflow_an_integer():
    found = set()
    for model in with_features(300, ("Add", "Max", "MatMul"), "extremes"):
        for value in (leaf.value for leaf in model.leaves if leaf.value is not None):
            assert not np.isnan(value).any()
            if (np.abs(value.astype("float64")) > 100).any():
                found.add((*model.operators, "float" if value.dtype.kind == "f" else "integer"))
    assert found == {("Add", "float"), ("Max", "float"), ("Max", "integer")}


def test_a_padded_window_may_be_wider_than_its_image(runner):
    def is_wider(model):
        x, weight = (model.types[name].shape[2:] for name in model.nodes[0].args[:2])
        return any(size > side for size, side in zip(weight, x, strict=True))

    wider = list(filter(is_wider, with_features(200, ("Conv",), max_calls=1)))
    assert wider and not any(isinstance(verdict(runner, model), WouldTrap) for model in wider)


@pytest.mark.parametrize("way", spelling.SPELLINGS)
def test_a_spelling_is_valid_and_its_dims_fit_the_inputs(way):
    changed = 0
    for model in with_features(60, ("Add", "Concat", "If"), "constants", "symbolic"):
        names = {}
        exec(proto.source(model, spellings=[way]), names)
        assert names["model"] == proto.to_proto(model, [way])
        # An `If` whose branches differ in rank is no valid output.
        if all(x.type.tensor_type.HasField("shape") for x in names["model"].graph.output):
            checker.check_model(names["model"], full_check=True)
        changed += names["model"] != proto.to_proto(model)
        for leaf in model.inputs if way == spelling.DERIVED_DIMS else ():
            symbols = {f"n{size}": size for size in range(9)}
            dims = (eval(str(dim), symbols) for dim in spelling.dims(model, leaf, [way]))
            assert tuple(dims) == model.types[leaf.name].shape
    assert changed


def test_a_seed_decides_the_models():
    first, second = (drawer(drawing.programs(WHOLE), 5) for _ in range(2))
    assert all(GRAMMAR.to_json(first()) == GRAMMAR.to_json(second()) for _ in range(20))


def test_the_table_of_operators_does_not_import_onnx():
    code = "import sys, generators.onnx.grammar; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_what_is_declared_of_an_ifs_result_fits_both_branches():
    def dims(value):
        shape = value.type.tensor_type.shape
        return [dim.dim_value if dim.HasField("dim_value") else None for dim in shape.dim]

    differing = 0
    for model in models(400, ("If", "Abs"), max_calls=1):
        graph = proto.to_proto(model).graph
        declared = {value.name: dims(value) for value in graph.output}
        for node in (node for node in graph.node if node.op_type == "If"):
            branches = (map(dims, attribute.g.output) for attribute in node.attribute)
            for name, first, second in zip(node.output, *branches, strict=True):
                differing += first != second
                common = [a if a == b else None for a, b in zip(first, second, strict=False)]
                common *= len(first) == len(second)
                assert declared.get(name, common) == common
    assert differing
