"""Edits that take from a call what a known bug may need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from generators.core import dtypes
from generators.core.tensors import IllTyped, Inputs
from generators.core.values import PLAINER
from generators.graph import edits, traits
from generators.graph.inference import infer
from generators.graph.operator import OPERATORS
from generators.graph.program import OPERAND_FLAGS, REGION_KINDS, Program
from generators.graph.shrink import graph, layout, tensors, values
from generators.graph.shrink.repair import repaired
from generators.graph.symbols import sizes_in, specialise

# A bug that takes all of these in a filler's place takes any operator there.
_STAND_INS = {"negative": ("abs", "square", "nn.relu"), "add": ("maximum", "multiply", "subtract")}
_SHAPES_TRIED = 24
_DTYPE_TRAITS = set(map(dtypes.family, dtypes.ALL))


def _shorter(program: Program, at: int) -> Program:
    """With the call's long axes short, and all else as it was, if one edit does that."""
    wanted, ranks = traits.sites(program)[at].traits - {"long"}, _ranks(program)
    for candidate in islice(tensors.smaller_shapes(program), _SHAPES_TRIED):
        with suppress(IllTyped):
            if _ranks(candidate) == ranks and traits.sites(candidate)[at].traits == wanted:
                return candidate
    return program


def _ranks(program: Program) -> list[int]:
    return list(map(len, tensors.leaf_shapes(program).values()))


def less(program: Program, inputs: Inputs, at: int, trait: str) -> tuple[Program, Inputs]:
    """The call at `at` without the trait, as far as one edit does that. It may be ill typed."""
    call, leaves, sizes = program.calls[at], program.leaves(inputs), sizes_in(program, inputs)
    if plainer := PLAINER.get(trait):
        leaves = {name: plainer(array) for name, array in leaves.items()}
        constants = tuple(replace(c, value=leaves[c.name]) for c in program.constants)
        program = replace(program, constants=constants)
    elif trait in _DTYPE_TRAITS:
        old = infer(program)[(*call.args, *call.results)[call.op == "if"]].dtype
        alike = [name for name, array in leaves.items() if array.dtype.name == old]
        program = tensors.with_dtype(program, old, "float32", alike)
    elif trait == "constant":
        program = layout.as_inputs(program, call.args)
    elif trait == "symbolic":
        program = specialise(program, sizes)
    elif trait == "long":
        program = _shorter(program, at)
    elif trait in (*REGION_KINDS, *OPERAND_FLAGS):
        program = edits.without_regions(program)
    elif names := [name for name, given in traits.attribute_traits(call) if given == trait]:
        attrs = {**call.attrs, **{name: OPERATORS[call.op].attrs[name] for name in names}}
        program = repaired(graph.with_call(program, at, replace(call, attrs=attrs)))
    return program, values.carried_over(program, leaves, sizes)


def with_stand_ins(program: Program, filler: str) -> Iterator[Program]:
    """The program with each of several other operators in the filler's place."""
    for op in _STAND_INS.get(filler, ()):
        calls = (replace(call, op=op) if call.op == filler else call for call in program.calls)
        with suppress(IllTyped):
            infer(other := replace(program, calls=tuple(calls)))
            yield other
