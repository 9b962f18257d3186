"""The reference: what a program gives on some inputs, by NumPy, with error bounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from generators.core.bounds import STRICT, UNKNOWN, Accuracy, Bounded, accuracy
from generators.core.dtypes import finfo, is_float
from generators.core.evaluation import Evaluation
from generators.core.tensors import Array, Inputs
from generators.graph import derivatives, opaque
from generators.graph.opaque import PlainBuild
from generators.graph.operator import OPERATORS
from generators.graph.program import Call, Program
from generators.graph.symbols import sizes_in, specialise


def results_of(
    call: Call, operands: Sequence[Bounded], build: PlainBuild | None
) -> tuple[Bounded, ...]:
    """Only `build` can give those of an opaque call."""
    if opaque.is_opaque(call.op):
        return opaque.meaning(call.op, operands, call.attrs, build)
    result = OPERATORS[call.op].meaning(*operands, **call.attrs)
    return result if isinstance(result, tuple) else (result,)


def evaluate(
    program: Program,
    inputs: Inputs,
    allowance: Accuracy = STRICT,
    known: Mapping[str, Bounded] | None = None,
    build: PlainBuild | None = None,
) -> Evaluation:
    """Evaluate a well-typed program, but for the values that are `known`. Raises `WouldTrap`."""
    if allowance.differentiates:
        return derivatives.derivative(program, inputs, partial(evaluate, program))
    if program.symbols:
        program = specialise(program, sizes_in(program, inputs))
    leaves = program.leaves(inputs)
    regrouped = _reaching_regroupable(program) if allowance.regroups else set()
    undefined = False
    # Values whose unbounded elements may be no number at all, as LLVM's poison is not.
    tainted: set[str] = set()
    noted = build and opaque.Noted(build)
    token = accuracy.set(allowance)
    try:
        with np.errstate(all="ignore"):
            values = dict(known or {})
            values |= {
                name: _leaf(x, allowance, name in regrouped)
                for name, x in leaves.items()
                if name not in values
            }
            for call in (call for call in program.calls if call.results[0] not in values):
                results = results_of(call, [values[arg] for arg in call.args], noted)
                poisoned = any(
                    (arg in tainted or (allowance.finite_only and is_float(values[arg].dtype)))
                    and values[arg].unknown.any()
                    for arg in call.args
                )
                for name, value in zip(call.results, results, strict=True):
                    radius = np.asarray(value.radius)
                    if not value.exact and (marked := np.isnan(radius)).any():
                        tainted.add(name)
                        undefined, radius = True, np.where(marked, UNKNOWN, radius)
                    values[name] = replace(value, value=np.asarray(value.value), radius=radius)
                    if poisoned:
                        tainted.add(name)
                        values[name] = _without_options(values[name])
    finally:
        accuracy.reset(token)
    outputs = tuple(values[name] for name in program.outputs)
    return Evaluation(values, outputs, undefined, witness=noted.witness if noted else "")


def _without_options(x: Bounded) -> Bounded:
    """What is chosen by an undefined value need not be any of the things to choose from."""
    return x.unknown_where(x.has_options) if x.options else x


def _reaching_regroupable(program: Program) -> set[str]:
    """The values that go into a sum or a product, at once or later."""
    names: set[str] = set()
    for call in reversed(program.calls):
        if OPERATORS[call.op].regroupable or not names.isdisjoint(call.results):
            names.update(call.args)
    return names


def _leaf(array: Array, allowance: Accuracy, is_regrouped: bool) -> Bounded:
    leaf = Bounded.nearest(array, array.dtype.name) if allowance.precision else Bounded.of(array)
    if is_regrouped and is_float(leaf.dtype):
        # A few such numbers may overflow in one grouping and not in another.
        leaf = leaf.unknown_where(np.abs(leaf.value) > float(finfo(array.dtype).max) ** 0.25)
    return leaf.unknown_where(~np.isfinite(leaf.value)) if allowance.finite_only else leaf
