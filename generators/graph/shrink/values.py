"""Input values: carried over to a changed program, or drawn anew for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from generators.core.tensors import Array, Inputs, array_of
from generators.core.values import fitted
from generators.graph.inputs import input_set
from generators.graph.program import Program
from generators.graph.symbols import Sizes, size_of


def carried_over(
    program: Program, values: Mapping[str, Array], sizes: Sizes, from_end: bool = False
) -> Inputs:
    return {
        p.name: fitted(values[p.name], tuple(size_of(d, sizes) for d in p.shape), p.dtype, from_end)
        for p in program.params
    }


def stand_ins(program: Program, sizes: Sizes) -> Iterator[Inputs]:
    """Ordinary inputs, for when the failing ones do not survive a change. Runs cost little."""
    for seed, style in enumerate(("whole", "ordinary", "equal", "ties")):
        yield input_set(program, np.random.default_rng(seed), style, sizes)


def with_least_indices(program: Program, inputs: Inputs) -> Inputs:
    """-1 or 0 for what may be indices, so that they still fit when their tensor has shrunk."""
    maybe = {p.name for p in program.params if p.domain and p.dtype.startswith("int")}
    return {
        name: array_of(np.clip(array, -1, 0), array.dtype.name) if name in maybe else array
        for name, array in inputs.items()
    }
