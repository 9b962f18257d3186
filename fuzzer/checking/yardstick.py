"""How far the outputs of a deep model may be from a witness's.

A worked-out bound is wider than the values after a few layers. So the witness is run again on
inputs and weights that are a few roundings off, which shows how much this model magnifies rounding.
That only raises a suspicion: a finding needs the worked-out bound of a few nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzer.checking.walk import judged_share, ordinary
from generators.core.bounds import UNKNOWN, Bounded
from generators.core.disturbing import step
from generators.core.tensors import Array
from generators.model.spread import gap
from oracles.judging.compare import difference

_SAMPLES, _SPREADS = 4, 4
# No sound way of summing is so many times worse than another.
_GROSS = 10
# Fewer elements may all be small by chance.
_LEAST_CHANNEL = 16


@dataclass(frozen=True)
class Match:
    # Of each output that differs.
    complaints: tuple[str, ...]
    # Rounding cannot be the reason.
    gross: bool
    largest_error: float
    # The share of the elements, in the output where it is least, that a fault could not hide in.
    judged: float
    # The witness's elements that are NaN, behind which any fault may hide.
    nans: int = 0
    # An infinity or a NaN. Another order of summing may avoid it, but that is no rounding.
    misses_a_non_number: bool = False

    def __str__(self) -> str:
        if self.complaints:
            more = len(self.complaints) - 1
            return self.complaints[0] + f" (and {more} more of the outputs)" * bool(more)
        text = f"largest error {self.largest_error:.2g}" if self.largest_error else "no error"
        text += f", but rounding leaves {1 - self.judged:.0%} unjudged" * (self.judged < 0.75)
        return text + f"; elements that are NaN: {self.nans}" * bool(self.nans)


def match(outputs: Sequence[Array], bounds: Sequence[Bounded], names: Sequence[str]) -> Match:
    if len(outputs) != len(bounds):
        return Match((difference(outputs, bounds) or "",), True, UNKNOWN, 1)
    if len(names) != len(outputs):
        names = [f"output {at}" for at in range(len(outputs))] if outputs[1:] else ["the output"]
    complaints, gross, missed, largest = [], False, False, 0.0
    for name, got, right in zip(names, outputs, bounds, strict=True):
        right = replace(right, rules=())
        if complaint := difference([got], [right]):
            complaints.append(complaint.replace("the output", name, 1))
            finite = np.isfinite(right.value)
            wide = replace(right, radius=_GROSS * right.radius).unknown_where(~finite)
            gross |= bool(difference([got], [wide]))
            missed |= bool(not gross and difference([got], [right.unknown_where(finite)]))
        elif got.dtype.kind == "f":
            with np.errstate(all="ignore"):
                errors = gap(right.value, got)
            largest = max(largest, float(errors.max(where=~right.unknown, initial=0)))
    # The rules tie several outputs together.
    if not complaints and any(x.rules for x in bounds) and (joint := difference(outputs, bounds)):
        complaints, gross = [joint], True
    sized = [x.unknown_where(np.isnan(x.value)) for x in bounds if x.value.size]
    nans = sum(int(np.isnan(x.value).sum()) for x in sized)
    judged = min(map(judged_share, sized), default=1)
    return Match(tuple(complaints), gross, largest, judged, nans, missed and not gross)


def _largest_beside(x: Array) -> Array:
    """For each element, the least of the largest values of its channels, one along each axis.

    One output may hold boxes beside their scores, which must not get the boxes' tolerance.
    """
    found = np.array(np.inf)
    for axis, length in enumerate(x.shape):
        if length > 1 and x.size >= _LEAST_CHANNEL * length:
            others = tuple(at for at in range(x.ndim) if at != axis)
            largest = x.max(others, keepdims=True)
            found = np.minimum(found, np.where(largest > 0, largest, np.inf))
    return found


def _bounded(value: Array, spread: Array | None, roundings: float) -> Bounded:
    x = Bounded.of(value)
    spread = spread if spread is not None and spread.shape == x.shape else np.zeros(x.shape)
    if value.dtype.kind != "f":
        return x.unknown_where(spread > 0)
    size = np.where(finite := np.isfinite(x.value), np.abs(x.value), 0)
    # An element that cancels carries the rounding of its terms.
    typical = float(np.median(size[plain])) if (plain := ordinary(size)).any() else 0.0
    # In a few samples one element may stay still by chance.
    spreads = spread[np.isfinite(spread) & (plain | (size == 0))]
    usual = float(np.quantile(spreads, 0.9)) if spreads.size else 0.0
    radius = _SPREADS * (spread + np.minimum(usual, _largest_beside(spread)))
    radius += roundings * step(value.dtype) * (size + np.minimum(typical, _largest_beside(size)))
    radius = radius + float(np.finfo(value.dtype).tiny)
    is_steady = spread == 0
    return replace(x, radius=np.where(finite, radius, np.where(is_steady, 0, UNKNOWN)))


class Yardstick:
    def __init__(
        self,
        values: Sequence[Array],
        resample: Callable[[int], Sequence[Array] | None] | None = None,
        roundings: float = 1,
    ) -> None:
        """`resample` gives the outputs on disturbed operands, or None if there are none."""
        self.values, self._resample, self._roundings = values, resample, roundings
        self._spreads: list[Array | None] = [None] * len(values)
        self._sampled = 0

    def _take(self, others: Sequence[Array]) -> None:
        if list(map(np.shape, others)) == list(map(np.shape, self.values)):
            for at, (value, other) in enumerate(zip(self.values, others, strict=True)):
                old, new = self._spreads[at], gap(value, other)
                self._spreads[at] = new if old is None else np.maximum(old, new)

    def measure(
        self, outputs: Sequence[Array], names: Sequence[str], right: Sequence[Array] | None = None
    ) -> Match:
        """Against the witness, or against other `right` values. Samples are drawn as needed."""
        right = self.values if right is None else right
        with np.errstate(all="ignore"):
            while True:
                spreads = self._spreads if len(right) == len(self.values) else [None] * len(right)
                pairs = zip(right, spreads, strict=True)
                found = match(outputs, [_bounded(*p, self._roundings) for p in pairs], names)
                if not (found.complaints and self._resample and self._sampled < _SAMPLES):
                    return found
                # Comparing costs about as much as sampling, and most need one sample or all.
                for _ in range(_SAMPLES - 1 if self._sampled else 1):
                    self._sampled += 1
                    self._take(self._resample(self._sampled) or ())
