"""Runs a model in the reference call by call, and cuts it where the error bounds grow wide.

A bound allows for the worst rounding at every call, so behind a few convolutions it is wider than
the values. A piece starts from exact inputs again: the model's own values at that point.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from generators.core.bounds import Bounded, WouldTrap
from generators.core.data import tensor
from generators.core.dtypes import is_float
from generators.core.tensors import Array, Inputs, array_of, type_of
from generators.graph import opaque
from generators.graph.evaluate import results_of
from generators.graph.inference import infer_call
from generators.graph.opaque import PlainBuild
from generators.graph.program import Call, Param, Program

# An element counts as judged while its bound is within this share of its tensor's typical size.
_WIDEST = 0.02
_JUDGED_ENOUGH = 0.75
# Attention is masked with -1e4 or less, which may be added to the scores.
_LEAST_MASK, _MASK_GAP = 9e3, 30
MAX_PIECE_CALLS = 16
_MAX_PIECE_ELEMENTS = 1 << 21
# Neighbouring pieces share calls, so that a pattern across the cut is whole in one of them.
_OVERLAP = 3
UNBUILT = "built by itself it fails, or gives no finite value"


def ordinary(size: Array) -> Array:
    """Where these magnitudes tell a tensor's scale. Zeros do not, nor masks, far above the rest."""
    unmasked = (size > 0) & (size < _LEAST_MASK)
    least_large = size.min(where=size >= _LEAST_MASK, initial=np.inf)
    is_apart = 0 < _MASK_GAP * size.max(where=unmasked, initial=0) < least_large
    return unmasked if is_apart else size > 0


def judged_share(x: Bounded) -> float:
    known = ~x.unknown
    if not known.any() or x.exact:
        return float(x.exact)
    with np.errstate(all="ignore"):
        size = np.abs(np.where(known & np.isfinite(x.value), x.value, 0).astype(np.float64))
        scale = max(float(size.mean(where=ordinary(size))), 1e-3) if size.any() else 1e-3
        # Half precision is coarse in a single call.
        widest = _WIDEST * (5 if x.dtype == "float16" else 1)
        return float(np.mean(x.radius <= widest * np.maximum(size, scale)))


def is_sharp(values: Collection[Bounded]) -> bool:
    return all(judged_share(x) >= _JUDGED_ENOUGH for x in values)


@dataclass
class Walk:
    # Each risky opaque call is vouched for, if its operands are the user's own.
    calls: list[Call]
    values: dict[str, Array]
    build: PlainBuild
    pieces: list[list[int]] = field(default_factory=list)
    # Calls that cannot be run on these inputs, each with the reason.
    left_out: dict[int, str] = field(default_factory=dict)
    # Calls most of whose result is not judged even from exact operands.
    blunt: set[int] = field(default_factory=set)
    # For each call, the share of its results that are undefined, infinite or NaN.
    wild: dict[int, float] = field(default_factory=dict)
    # Opaque calls whose witness is the interpreter, and not a build by TVM.
    interpreted: set[int] = field(default_factory=set)

    @property
    def unwitnessed(self) -> list[int]:
        """The calls that can only be compared between builds."""
        outside = (at for at, call in enumerate(self.calls) if opaque.is_opaque(call.op))
        return [at for at in outside if at not in self.left_out and at not in self.interpreted]


def walk(program: Program, inputs: Inputs, given: Collection[str], build: PlainBuild) -> Walk:
    """`given` names the parameters whose values came from the user."""
    constants = {constant.name: constant.value for constant in program.constants}
    found = Walk(list(program.calls), {**inputs, **constants}, build)
    trusted = {*given, *constants}
    for call in program.calls:
        if trusted.issuperset(call.args):
            trusted.update(call.results)
    start = 0
    with np.errstate(all="ignore"):
        while start < len(found.calls):
            piece, end = _grow(found, start, trusted)
            if piece and not (found.pieces and set(piece) <= set(found.pieces[-1])):
                found.pieces.append(piece)
            overlap = min(_OVERLAP, (end - start) // 3) if end < len(found.calls) else 0
            start = end - overlap
    return found


def _grow(found: Walk, start: int, trusted: set[str]) -> tuple[list[int], int]:
    """The longest run of calls from `start` that stays sharp, and the index after it."""
    bounded: dict[str, Bounded] = {}
    for at in range(start, len(found.calls)):
        call, piece = found.calls[at], list(range(start, at))
        bounded |= {arg: Bounded.of(found.values[arg]) for arg in call.args if arg not in bounded}
        full = sum(x.value.size for x in bounded.values()) > _MAX_PIECE_ELEMENTS
        if piece and (full or len(piece) == MAX_PIECE_CALLS or _is_risky(call)):
            return piece, at
        try:
            results = _results(found, at, [bounded[arg] for arg in call.args], trusted)
        except WouldTrap as reason:
            if not piece:
                _leave_out(found, at, str(reason), trusted)
            return piece, at + (not piece)
        sharp = is_sharp(results)
        if piece and not sharp:
            return piece, at
        wild = [x.unknown | ~np.isfinite(x.value) for x in results]
        found.wild[at] = max(float(mask.mean()) if mask.size else 0.0 for mask in wild)
        for name, x, mask in zip(call.results, results, wild, strict=True):
            bounded[name] = replace(x, radius=np.where(np.isnan(x.radius), np.inf, x.radius))
            # An integer that is unknown is still one that the operator may give.
            tame = np.where(mask, 1, x.value) if is_float(x.dtype) else x.value
            found.values.setdefault(name, array_of(tame, x.dtype))
        if not sharp:
            found.blunt.add(at)
            return [at], at + 1
    return list(range(start, len(found.calls))), len(found.calls)


def _is_risky(call: Call) -> bool:
    return opaque.is_opaque(call.op) and not call.attrs["only_for"]


def _results(found: Walk, at: int, operands: list[Bounded], trusted: set[str]) -> list[Bounded]:
    call = found.calls[at]
    if _is_risky(call):
        places = opaque.risky_places([x.dtype for x in operands])
        if not all(call.args[place] in trusted for place in places):
            raise WouldTrap("it may index or divide by drawn values; give real ones with --inputs")
        call = replace(call, attrs={**call.attrs, "only_for": opaque.fingerprint(operands)})
        found.calls[at] = call

    def noting(*arguments: Any) -> Any:
        if isinstance(answer := found.build(*arguments), tuple):
            found.interpreted.add(at)
        return answer

    results = results_of(call, operands, noting)
    # An error in one of TVM's own lowerings is for the oracles to report. This may be the user's.
    own = (
        opaque.KERNEL in call.op
        or "+" in call.op
        or call.attrs.get("only_for") != opaque.ANY_VALUES
    )
    if opaque.is_opaque(call.op) and own and all(x.unknown.all() and x.value.size for x in results):
        raise WouldTrap(UNBUILT)
    return [Bounded(np.asarray(x.value), np.asarray(x.radius), x.dtype) for x in results]


def _leave_out(found: Walk, at: int, reason: str, trusted: set[str]) -> None:
    call, rng = found.calls[at], np.random.default_rng(at)
    found.left_out[at] = reason
    operands = [type_of(found.values[arg]) for arg in call.args]
    for name, type_ in zip(call.results, infer_call(call.op, operands, call.attrs), strict=True):
        found.values[name] = tensor(rng, "ordinary", type_.shape, type_.dtype)
    drawn = set(call.results)
    for later in found.calls[at:]:
        drawn.update(later.results if drawn.intersection(later.args) else ())
    trusted -= drawn


def part(program: Program, indices: Sequence[int], values: Mapping[str, Array]) -> Program:
    """These calls alone. What they take from the others becomes a parameter."""
    calls = tuple(program.calls[at] for at in indices)
    defined = [name for call in calls for name in call.results]
    used = dict.fromkeys(arg for call in calls for arg in call.args)
    others = set(range(len(program.calls))) - set(indices)
    needed = {*program.outputs, *(arg for at in others for arg in program.calls[at].args)}
    theirs = {name for at in others for name in program.calls[at].results}
    params = [
        Param(name, values[name].shape, values[name].dtype.name) for name in used if name in theirs
    ]
    return Program(
        (*params, *(param for param in program.params if param.name in used)),
        tuple(constant for constant in program.constants if constant.name in used),
        calls,
        tuple(name for name in defined if name in needed or name not in used),
    )
