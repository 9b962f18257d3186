"""Whether outputs are among those that a correct compiler may give, and if not how far off."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from generators.core.bounds import Bounded
from generators.core.dtypes import finfo, is_float
from generators.core.membership import rules_to_check
from generators.core.predicates import pointed_at, ranked, taken_from, within, within_any
from generators.core.tensors import Array, Inputs, TensorType

_OPTIONS_SHOWN = 4
_COMPLAINTS: dict[object, str] = {
    ranked: "an index that is repeated or points at a value of another rank",
    taken_from: "a value that its row does not hold so often",
    pointed_at: "which is not the value that its index points at",
}


def wrong_elements(observed: Array, expected: Bounded) -> Array:
    """Those that are wrong whatever the others are."""
    with np.errstate(all="ignore"):
        right = expected.unknown | (observed == expected.value)
        if is_float(expected.dtype) and not right.all():
            right |= within(observed, expected.low, expected.high)
        if options := expected.options:
            right &= within_any(observed, options.at, options.low, options.high)
    return np.asarray(~right)


def breaches(
    outputs: Sequence[Array], expected: Sequence[Bounded], index: int
) -> Iterator[tuple[Array, str]]:
    """The wrong elements of one output, with what is wrong with them, once for each check."""
    yield wrong_elements(outputs[index], expected[index]), ""
    for rule, involved in rules_to_check(expected, index):
        given = (outputs[at].ravel()[rule.places] for at in involved)
        wrong = np.zeros(outputs[index].size, bool)
        wrong[rule.places] = ~rule.predicate(*given, **rule.arguments)
        yield wrong.reshape(outputs[index].shape), _COMPLAINTS[rule.predicate]


def looks_like_rounding(
    outputs: Sequence[Array], expected: Sequence[Bounded], inputs: Inputs
) -> bool:
    """Whether some elements are wrong, and each still has half of its digits, or has its first
    and is off by no more than the rounding of an input."""
    floats = (x[np.isfinite(x)] for x in inputs.values() if is_float(x.dtype.name))
    largest = max((float(np.abs(x).max(initial=0)) for x in floats), default=0.0)
    if [(x.shape, x.dtype.name) for x in outputs] != [(x.shape, x.dtype) for x in expected]:
        return False
    slight = []
    for observed, right in zip(outputs, expected, strict=True):
        if (wrong := wrong_elements(observed, right)).any():
            eps = float(finfo(right.dtype).eps) if is_float(right.dtype) else 0
            got, wanted = (x[wrong].astype("float64") for x in (observed, right.value))
            of_inputs = np.fmin(eps * largest, np.abs(wanted) / 10)
            slight.append(eps and np.allclose(got, wanted, rtol=math.sqrt(eps), atol=of_inputs))
    return bool(slight) and all(slight)


def right_answers(expected: Bounded, place: int) -> str | None:
    """The options of the element at a place, in words, if it has any."""
    if not expected.options:
        return None
    own = expected.options.copied(np.array([place]), np.array([0]))
    with np.errstate(all="ignore"):
        ends = zip(*(end.astype(expected.dtype) for end in (own.low, own.high)), strict=True)
    texts = list(dict.fromkeys(" to ".join(dict.fromkeys(map(str, pair))) for pair in ends))
    shown = texts[:_OPTIONS_SHOWN] + ["another"] * (len(texts) > _OPTIONS_SHOWN)
    return " or ".join(shown) or None


def _distance(observed: Array, expected: Bounded, wrong: Array) -> str:
    with np.errstate(all="ignore"):
        got, right = (values[wrong].astype(np.float64) for values in (observed, expected.value))
        error = np.nan_to_num(np.abs(got - right), nan=np.inf, posinf=np.inf)
        relative = np.nan_to_num(error / np.abs(right), nan=np.inf, posinf=np.inf).max()
    return f"largest error {error.max():.3g} absolute, {relative:.3g} relative"


def difference(outputs: Sequence[Array], expected: Sequence[Bounded]) -> str | None:
    """What is wrong with the first wrong output."""
    if len(outputs) != len(expected):
        return f"{len(outputs)} outputs where {len(expected)} are expected"
    names = [f"output {at}" for at in range(len(outputs))] if len(outputs) > 1 else ["the output"]
    for name, observed, right in zip(names, outputs, expected, strict=False):
        got, wanted = (
            TensorType(observed.shape, observed.dtype.name),
            TensorType(right.shape, right.dtype),
        )
        if got != wanted:
            return f"{name} is {got} where {wanted} is expected"
    for index, observed in enumerate(outputs):
        for wrong, complaint in breaches(outputs, expected, index):
            if wrong.any():
                return f"{names[index]} {_described(observed, expected[index], wrong, complaint)}"
    return None


def _described(observed: Array, expected: Bounded, wrong: Array, complaint: str) -> str:
    at = tuple(int(i) for i in np.argwhere(wrong)[0])
    with np.errstate(all="ignore"):
        value = np.asarray(expected.value[at]).astype(expected.dtype)[()]
    right = right_answers(expected, int(wrong.argmax())) or str(value)
    text = f"is {observed[at]!s}" + (
        f", {complaint}" if complaint else f" where {right} is expected"
    )
    if wrong.size > 1:
        text = f"at {list(at)} {text}; {wrong.sum()} of {wrong.size} elements differ"
    # A distance needs one right value to be measured from.
    if (measured := np.asarray(wrong & ~expected.has_options)).any() and not complaint:
        text += f"; {_distance(observed, expected, measured)}"
    return text
