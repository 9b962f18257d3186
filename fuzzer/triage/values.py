"""A finding's expected outputs beside the observed ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fuzzer.triage.finding import Finding
from generators.core.bounds import Bounded
from generators.core.tensors import Array, TensorType, type_of
from oracles.judging.compare import breaches, right_answers, wrong_elements

_MOST_PRINTED = 64


@dataclass(frozen=True, eq=False)
class Output:
    name: str
    expected: Array
    bounds: Bounded
    # None if the program did not get that far.
    observed: Array | None
    # None also if the two are of different types.
    wrong: Array | None

    def right_at(self, place: int, unjudged: str = "?") -> str:
        if answers := right_answers(self.bounds, place):
            return answers
        judged = np.isfinite(self.bounds.radius.flat[place])
        return str(self.expected.flat[place]) if judged else unjudged


def _bounds(finding: Finding) -> list[Bounded]:
    outputs = finding.language.bounds(finding.trial) or ()
    if [TensorType(x.shape, x.dtype) for x in outputs] == list(map(type_of, finding.expected)):
        return list(outputs)
    exact = list(map(Bounded.of, finding.expected))
    return [replace(x, radius=r) for x, r in zip(exact, finding.radii, strict=False)] or exact


def outputs_of(finding: Finding) -> list[Output]:
    found, all_bounds = [], _bounds(finding)
    # A rule may span two outputs.
    alike = list(map(type_of, finding.observed)) == list(map(type_of, finding.expected))
    for index, (expected, bounds) in enumerate(zip(finding.expected, all_bounds, strict=True)):
        observed = finding.observed[index] if index < len(finding.observed) else None
        wrong = None
        if alike:
            masks = [mask for mask, _ in breaches(finding.observed, all_bounds, index)]
            wrong = np.asarray(np.any(masks, axis=0))
        elif observed is not None and type_of(observed) == type_of(expected):
            wrong = wrong_elements(observed, bounds)
        name = f"output {index}" if len(finding.expected) > 1 else "output"
        found.append(Output(name, expected, bounds, observed, wrong))
    return found


def printed(name: str, array: Array, text_at: Callable[[int], str] | None = None) -> str:
    """Large arrays are cut short. `text_at` words the element at a place."""
    values = np.array2string(
        np.arange(array.size).reshape(array.shape),
        formatter={"int": lambda i: text_at(int(i)) if text_at else str(array.flat[int(i)])},
        separator=", ",
        threshold=_MOST_PRINTED,
        # Three at each end of five axes would still be a thousand rows.
        edgeitems=3 if array.ndim <= 2 else 1,
        max_line_width=96,
    )
    head = f"{name}: {type_of(array)} ="
    return f"{head}\n{values}" if "\n" in values or len(values) > 60 else f"{head} {values}"
