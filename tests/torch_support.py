"""Ways to state a PyTorch module. A test that runs one needs the marker `torch`."""

from dataclasses import replace

import numpy as np

from generators.core.dtypes import STANDARD
from generators.core.strategies import drawer
from generators.core.tensors import type_of
from generators.model.program import Leaf, Model, Node
from oracles.config import WITNESS, Config, Step
from oracles.judging.bench import Trial
from oracles.languages import LANGUAGES

TORCH = LANGUAGES["torch"]
GRAMMAR = TORCH.grammar


def node(results, op, operands, **attrs):
    """`operands` is such as "self=x0 other=x1"."""
    pairs = [pair.split("=") for pair in operands.split()]
    slots, args = (tuple(pair[at] for pair in pairs) for at in (0, 1))
    return Node(tuple(results.split()), f"aten.{op}", args, slots, attrs)


def cond(result, predicate, like, true, false, **attrs):
    """Each branch is one call, whose result has the type of the array `like`."""
    calls = {"true_fn": true, "false_fn": false}
    bodies = {
        key: Model((), (call,), call.results, dict.fromkeys(call.results, type_of(like)))
        for key, call in calls.items()
    }
    slot = "self" if attrs else "pred"
    return Node((result,), "torch.cond", (predicate,), (slot,), attrs, bodies)


def evaluated(runner, inputs, *nodes, outputs=""):
    """The typed model, its inputs, and what eager PyTorch gives."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    types = {name: type_of(array) for name, array in inputs.items()}
    outputs = tuple(outputs.split()) or nodes[-1].results
    model = Model(tuple(map(Leaf, inputs)), nodes, outputs, types)
    evaluation = TORCH.witness(runner)(model, inputs)
    types = {name: type_of(array) for name, array in evaluation.arrays.items()}
    return replace(model, types=types), inputs, evaluation


def trial(runner, inputs, *nodes, options=(), outputs=""):
    model, inputs, _ = evaluated(runner, inputs, *nodes, outputs=outputs)
    subject = Config("torch", importer=tuple(map(Step, options)))
    return Trial("reference", model, (inputs,), WITNESS, subject)


def models(runner, operators, seed, converted=(), **changes):
    """A function that draws one."""
    profile = replace(GRAMMAR.profile(tuple(operators), STANDARD), **changes)
    return drawer(GRAMMAR.programs(profile, TORCH.witness(runner), converted), seed)
