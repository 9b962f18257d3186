"""How many output elements the reference leaves unjudged, and which operators make them so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from generators.core.bounds import Bounded
from generators.core.evaluation import Evaluation
from generators.core.tensors import Array
from generators.graph.program import Call, Program


def _origin(name: str, makers: Mapping[str, Call], evaluation: Evaluation) -> str:
    """The first operator with unbounded results, going back along the operands with the most."""
    while True:
        call = makers[name]
        shares = {
            arg: unknown.mean()
            for arg in call.args
            if arg in makers and (unknown := evaluation.values[arg].unknown).any()
        }
        if not shares:
            return call.op
        name = max(shares, key=shares.__getitem__)


def _is_loose(x: Bounded) -> Array:
    """A bound that is wider than the tensor's largest value lets all but garbage pass."""
    sizes = np.abs(x.value[np.isfinite(x.value)].astype(float))
    return np.asarray((x.radius > (sizes.max(initial=0) or 1)) & ~x.has_options)


def count_elements(program: Program, evaluation: Evaluation) -> Counter[tuple[str, str]]:
    """By (operator, "elements" or "unjudged"). Each element of a call's output counts once.

    A judged element counts for the operator that gives it, and an unjudged one for its origin.
    """
    makers = {name: call for call in program.calls for name in call.results}
    counts: Counter[tuple[str, str]] = Counter()
    for name, output in zip(program.outputs, evaluation.outputs, strict=True):
        if name in makers:
            unjudged = int((output.unjudged | _is_loose(output)).sum())
            counts[makers[name].op, "elements"] += output.value.size - unjudged
            if unjudged:
                origin = _origin(name, makers, evaluation)
                counts.update({(origin, "elements"): unjudged, (origin, "unjudged"): unjudged})
    return counts
