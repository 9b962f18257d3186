"""The order of a row. Tied elements may come in any order, and a NaN upsets the whole row's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from generators.core import dtypes, membership, predicates
from generators.core.answers import Options, Rule
from generators.core.bounds import Bounded, monotone, moved
from generators.core.tensors import Array

# Beyond this many, an index is only held to its row, and by the rules.
_MOST_TIED_PAIRS = 1 << 12


def ranked(
    x: Bounded, descending: bool, ranks: slice, dtype: str, arrange: Callable[[Array], Array]
) -> tuple[Bounded, Bounded]:
    """These ranks of each row of a matrix, and where they came from, as `arrange` lays them out."""

    def cut(array: Array) -> Array:
        return (array[:, ::-1] if descending else array)[:, ranks]

    lost = np.broadcast_to(x.unordered.any(-1, keepdims=True), x.shape)
    values = moved(cut, monotone(np.sort, x.unknown_where(lost)))
    order = np.argsort(x.value)
    low, high = (np.take_along_axis(end, order, -1) for end in x.ends)
    # Between two neighbours: whether anything before may reach anything after.
    before = np.maximum.accumulate(high, -1)[..., :-1]
    after = np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1][..., 1:]
    unsure = lost.copy()
    unsure[..., 1:] |= before >= after
    unsure[..., :-1] |= before >= after
    indices, unsure = Bounded.of(cut(order), dtype), cut(unsure)
    if not unsure.any():
        return moved(arrange, values), moved(arrange, indices)
    indices = membership.between(indices, unsure, 0, x.shape[1] - 1)
    # Runs of neighbours that may change places, numbered through all rows.
    runs = np.cumsum(np.pad(before < after, ((0, 0), (1, 0)), constant_values=True)).reshape(
        x.shape
    )
    at = np.flatnonzero(unsure & ~cut(lost))
    if np.bincount(runs.ravel())[tied := cut(runs).ravel()[at]].sum() <= _MOST_TIED_PAIRS:
        members = order.astype(dtype).ravel()
        indices = indices.among(Options(runs.ravel(), members, members).copied(tied, at))
    # Where each element of a row goes to.
    places = np.argsort(arrange(membership.places_of(indices)), axis=None).reshape(indices.shape)
    of_values, of_indices = _rules(x, values, places, np.asarray(unsure.any(-1)))
    return (
        replace(moved(arrange, _beside_nan(values, x)), rules=of_values),
        replace(moved(arrange, indices), rules=of_indices),
    )


def _rows_with_nan(x: Bounded) -> Array:
    """Those whose elements are all known."""
    return np.asarray(np.isnan(x.value).any(-1) & ~x.unknown.any(-1))


def _beside_nan(values: Bounded, x: Bounded) -> Bounded:
    """A NaN upsets the order, but not the range. The rules say more, but only of an output."""
    if not (rows := _rows_with_nan(x)).any():
        return values
    at, count = membership.places_of(values)[rows].ravel(), values.shape[1]
    low, high = np.fmin.reduce(x.low[rows], -1), np.fmax.reduce(x.high[rows], -1)
    numbers = Options(at, np.repeat(low, count), np.repeat(high, count))
    nans = np.full(at.shape, np.nan)
    return values.among(Options.joined([numbers, Options(at, nans, nans)]))


def _rules(
    x: Bounded, values: Bounded, places: Array, rows: Array
) -> tuple[tuple[Rule, ...], tuple[Rule, ...]]:
    """For the values and for the indices, in the `rows` that have several right orders."""

    def data(chosen: Array) -> dict[str, Array]:
        return {"low": x.ends[0][chosen], "high": x.ends[1][chosen]}

    limits = (-np.inf, np.inf)
    if not dtypes.is_float(x.dtype):
        limits = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    least, most = (
        np.where(values.unknown, np.array(limit, end.dtype), end)[rows]
        for limit, end in zip(limits, values.ends, strict=True)
    )
    order = Rule(predicates.ranked, places[rows], {**data(rows), "least": least, "most": most})
    rules = []
    if (nan := _rows_with_nan(x)).any():
        rules.append(Rule(predicates.taken_from, places[nan], data(nan)))
    # Among exact ties it follows from the others.
    if (blurred := nan | rows & x.radius.any(-1) & ~x.unknown.any(-1)).any():
        rules.append(Rule(predicates.pointed_at, places[blurred], data(blurred), order))
    return tuple(rules), (order,)
