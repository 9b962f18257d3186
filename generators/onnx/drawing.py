"""Draws a whole model: its opset, its nodes and its outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from generators.core.choices import Chooser
from generators.core.evaluation import Witness
from generators.core.profile import Profile
from generators.core.tensors import IllTyped, require
from generators.model.program import Model
from generators.onnx.builder import Builder
from generators.onnx.growing import ATTEMPTS, draw_operator, grow, grow_on_dims, try_adding
from generators.onnx.mutation import add_neighbour
from generators.onnx.operators import OPERATORS, takes
from generators.onnx.schemas import history, newest_opset

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# How often a batch has each. The rare ones meet many shallow bugs, which would hide the deep ones.
FEATURE_RATES = {
    "constants": 0.85,
    "empty": 0.12,
    "long": 0.15,
    "symbolic": 0.2,
    "shape-arithmetic": 0.25,
    "extremes": 0.25,
    # Neighbours of the `onnx` package's node tests.
    "seeds": 0.05,
}
FEATURES = tuple(FEATURE_RATES)
# Of 1, 2, 3... operators. An importer converts each node on its own, and stops at its first error.
_LENGTH_WEIGHTS = (50, 22, 12, 6, 4, 2, 1.5, 1, 1, 0.5)
# onnxruntime promises nothing before this opset, and few models are older.
_OLDEST_USUAL = 7


def profile(operators: tuple[str, ...], dtypes: tuple[str, ...]) -> Profile:
    return Profile("onnx", operators, dtypes, frozenset(operators), frozenset(FEATURES))


def vary(profile: Profile, choose: Chooser) -> Profile:
    """A random narrowing, for one batch."""
    dtypes, names = profile.dtypes, profile.operators
    if choose.chance(0.3):
        few = choose.sample(dtypes, min(len(dtypes), choose.integer(1, 3)))
        if fitting := tuple(name for name in names if takes(name, few)):
            dtypes, names = tuple(dtype for dtype in dtypes if dtype in few), fitting
    if choose.chance(0.4):
        names = tuple(sorted(choose.sample(names, min(len(names), choose.choice((8, 16, 32))))))
    features = [x for x in sorted(profile.features) if choose.chance(FEATURE_RATES.get(x, 0.5))]
    # Exporters compute on shapes mostly where those are dynamic.
    if "shape-arithmetic" in features and "symbolic" in profile.features and choose.chance(0.25):
        features.append("symbolic")
    return replace(profile, operators=names, dtypes=dtypes, features=frozenset(features))


def _draw_version(g: Builder, op: str) -> int:
    """Each form that the operator has had is about as likely, at any opset that has it."""
    starts = [known.since for known in history(op)]
    spans, weights = [], []
    seen = None
    for known, end in zip(history(op), [*starts[1:], newest_opset() + 1], strict=True):
        span = [version for version in range(known.since, end) if version in OPERATORS[op].opsets]
        if known.deprecated or not span:
            continue
        form = [x.name for x in known.inputs + known.outputs], known.defaults
        # Most changes only admit more dtypes.
        weight = (1.0 if form != seen else 0.4) * (0.15 if end <= _OLDEST_USUAL else 1)
        weights.append(weight if takes(op, g.profile.dtypes, span[0]) else 1e-6)
        spans.append([version for version in span if version >= _OLDEST_USUAL] or span)
        seen = form
    require(spans, f"the installed onnx has no {op}")
    versions = g.weighted(spans, weights)
    return versions[0] if g.chance(0.4) else g.choice(versions)


def _draw_outputs(g: Builder) -> list[str]:
    outputs = g.loose_ends()
    several = [x for node in g.nodes if node.results[1:] for x in node.results if x in outputs]
    if several and outputs[1:] and g.chance(0.25):
        outputs.remove(g.choice(several))
    used = [x for node in g.nodes for x in node.results if x in g.types and x not in outputs]
    if used and g.chance(0.12):
        outputs.insert(g.integer(0, len(outputs)), g.choice(used))
    return outputs


def _from_node_test(g: Builder, witness: Witness) -> Model | None:
    try:
        add_neighbour(g, draw_operator(g, _installed(g.profile.operators)), witness)
    except IllTyped:
        return None
    grow(g, max(g.profile.min_calls - 1, g.choice((0, 0, 1))))
    return g.finish(_draw_outputs(g))


def draw_model(
    integer: Callable[[int, int], int], profile: Profile, witness: Witness | None = None
) -> Model:
    """Valid by construction. The witness is asked only about the mutants of node tests."""
    seeded = "seeds" in profile.features and Chooser(integer).chance(0.5)
    if witness and seeded and (model := _from_node_test(Builder(integer, profile), witness)):
        return model
    for _ in range(ATTEMPTS):
        g = Builder(integer, profile)
        # The opset is drawn for one operator, and the others are drawn to suit it.
        op = draw_operator(g, _installed(profile.operators))
        g.version = _draw_version(g, op)
        count = g.weighted(range(1, len(_LENGTH_WEIGHTS) + 1), _LENGTH_WEIGHTS)
        count = max(profile.min_calls, min(count, profile.max_calls), 1)
        if grow_on_dims(g, op):
            grow(g, count - 1)
            return g.finish(_draw_outputs(g))
        if count == 1 and g.has("extremes"):
            g.extremes_for = op
        before = g.integer(0, count - 1)
        grow(g, before)
        if try_adding(g, op):
            grow(g, count - 1 - before)
            return g.finish(_draw_outputs(g))
    raise IllTyped("no model can be drawn of these operators")


@lru_cache(maxsize=16)
def _installed(names: tuple[str, ...]) -> list[str]:
    found = [name for name in names if history(name)]
    require(found, "the installed onnx has none of these operators")
    return found


def programs(profile: Profile, witness: Witness | None = None) -> SearchStrategy[Model]:
    from generators.core.strategies import drawn_by

    return drawn_by(lambda integer: draw_model(integer, profile, witness))
