"""Elements that have several right answers. They are judged by being one of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from generators.core.answers import Options, Rule
from generators.core.bounds import Bounded, accuracy, monotone
from generators.core.dtypes import finfo, is_float
from generators.core.tensors import Array

# Places of a result, a tensor, and beside each of those places one of that tensor's.
Copies: TypeAlias = tuple[Array, Bounded, Array]

# Beyond this many copies of an element's options, judging them costs more than running the program.
_MOST_OPTIONS = 1 << 20


def places_of(x: Bounded) -> Array:
    return np.arange(x.value.size).reshape(x.shape)


def intervals(x: Bounded) -> Options:
    """What each element may be. One that is not judged has no interval."""
    low, high = (end.ravel() for end in x.ends)
    plain = Options(np.arange(low.size), low, high).only(~(x.unknown | x.has_options).ravel())
    return Options.joined([plain, x.options]) if x.options else plain


def extremes(x: Bounded) -> tuple[Array, Array]:
    """The least and the greatest that each float may be: NaN if it may be that, or is not judged.

    An element that overflows has no radius, and yet a place in the order.
    """
    table, ends = intervals(x), []
    has_interval = np.bincount(table.at, minlength=x.value.size) > 0
    for pick, start, values in ((np.minimum, np.inf, table.low), (np.maximum, -np.inf, table.high)):
        pick.at(end := np.where(has_interval, start, np.nan), table.at, values)
        ends.append(end.reshape(x.shape))
    return ends[0], ends[1]


def _narrowed(result: Bounded, low: Array, high: Array) -> Bounded:
    """Without the parts of its options that lie beyond these ends. A NaN is no end."""
    if not (options := result.options):
        return result
    least, most = (np.broadcast_to(end, result.shape).ravel()[options.at] for end in (low, high))
    has_ends = ~np.isnan(least)
    least = np.where(has_ends, np.maximum(least, options.low), options.low)
    most = np.where(has_ends, np.minimum(most, options.high), options.high)
    kept = Options(options.at, least, most).only(~(least > most))
    return replace(result, options=None).among(kept)


def between(result: Bounded, mask: Any, low: Any, high: Any) -> Bounded:
    """Where `mask` holds, anything from `low` to `high` is right."""
    if not np.any(mask):
        return result
    ends = (np.broadcast_to(end, result.shape)[mask] for end in (low, high))
    at = places_of(result)[mask]
    return result.among(Options(at, *(end.astype(result.value.dtype) for end in ends)))


def one_of(result: Bounded, *copies: Copies) -> Bounded:
    """Each element that `copies` names is a copy of any one of those that it is paired with."""
    named, lost = (np.zeros(result.value.size, bool) for _ in range(2))
    parts = []
    for targets, source, places in copies:
        table = intervals(source)
        counts = np.bincount(table.at, minlength=source.value.size)[places]
        affordable = counts.sum() <= _MOST_OPTIONS + len(counts)
        named[targets] = True
        lost[targets[counts == 0] if affordable else targets] = True
        parts += [table.copied(places, targets)] if affordable else []
    result = result.unknown_where(named.reshape(result.shape))
    if not parts:
        return result
    options = Options.joined(parts)
    return result.among(options.only(~lost[options.at]))


def elementwise(mask: Array, x: Bounded) -> Copies:
    """Where `mask` holds, the element of `x` that is broadcast there."""
    return np.flatnonzero(mask), x, np.broadcast_to(places_of(x), mask.shape)[mask]


def chosen(result: Bounded, condition: Bounded, x: Bounded, y: Bounded) -> Bounded:
    """`result` is `x` where the condition holds, or else `y`. In doubt, either is right."""
    if condition.exact and not (x.options or y.options):
        return result
    holds, unsure = (np.broadcast_to(a, result.shape) for a in (condition.value, condition.unknown))
    return one_of(
        result,
        elementwise(np.asarray(unsure | holds & x.has_options), x),
        elementwise(np.asarray(unsure | ~holds & y.has_options), y),
    )


def picked(pick: np.ufunc, x: Bounded, y: Bounded) -> Bounded:
    """The greater or the lesser. TVM promises no order for NaN, so beside one either is right."""
    result = monotone(pick, x, y)
    if result.exact or not (open_ := result.unknown).any():
        return result
    result = one_of(result, elementwise(open_, x), elementwise(open_, y))
    if not is_float(result.dtype):
        return result
    return _narrowed(result, *map(pick, extremes(x), extremes(y)))


def folded(
    pick: Callable[..., Any], result: Bounded, copies: Copies, padded: Any = False
) -> Bounded:
    """A maximum or minimum of many, where `picked` leaves each step open: any one of them.

    The value that the fold starts from survives too if all of them may be NaN, or if it is folded
    in again as padding.
    """
    result = one_of(result, copies)
    if not result.options or not is_float(result.dtype):
        return result
    targets, x, places = copies
    table, size = intervals(x), result.value.size
    may_be_nan = np.bincount(table.at[np.isnan(table.low)], minlength=x.value.size)[places] > 0
    nans, count = (np.bincount(at, minlength=size) for at in (targets[may_be_nan], targets))
    survives = (nans == count) | np.ravel(padded) | accuracy.get().pads_reductions
    at = np.flatnonzero(survives & (nans > 0) & result.has_options.ravel())
    sign, reach = -pick([-1.0, 1.0]), []
    for end in extremes(x):
        np.minimum.at(least := np.full(size, np.inf), targets, sign * end.ravel()[places])
        reach.append(sign * least.reshape(result.shape))
    result = _narrowed(result, *reach)
    # Which number of the last binade it starts from is an implementation's own affair.
    ends = sorted(sign * np.array([float(finfo(result.dtype).max) / 2, np.inf]))
    start = Options(at, *(np.full(at.shape, end) for end in ends))
    return replace(result, options=None).among(
        Options.joined(filter(None, [result.options, start]))
    )


def rules_to_check(expected: Sequence[Bounded], index: int) -> Iterator[tuple[Rule, list[int]]]:
    """Each rule of one output, with the outputs whose elements it is given."""
    for rule in expected[index].rules:
        if not rule.partner:
            yield rule, [index]
        for other, partner in enumerate(expected):
            if rule.partner in partner.rules:
                yield rule, [index, other]
