"""From blended surprise to the score, the p-value and attributions, by rows held out of fitting."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Bools, Floats, Ints, freeze, require_shape
from askance.kernels.compiled import light_kernel, step
from askance.kernels.search import count_below
from askance.model.tail import fit_tail, surprise_at

# The score is d / (d + 1) where p = 10^-d: 0.5 at one in ten, 0.67 at one in a hundred.
_LN10 = math.log(10)
BASELINE = math.log(2) / (math.log(2) + _LN10)
# A row that lacks half of its fields counts as at least as strange as this share of traffic.
_WARY = 0.8


@dataclass(frozen=True, eq=False)
class Calibration:
    held_out: Floats  # the blended surprise of ordinary rows, ascending
    typical_shares: Floats  # each field's mean share of their evidence

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.held_out, len(self.held_out))
        require(len(self.held_out) and (np.diff(self.held_out) >= 0).all(), "no calibration rows")
        require_shape(self.typical_shares, len(self.typical_shares))

    @property
    def smallest_rate(self) -> float:
        return 1 / (len(self.held_out) + 1)

    def bar(self, flag_rate: float) -> float:
        """Blended surprise above this is flagged."""
        rows = len(self.held_out)
        within = int(flag_rate * (rows + 1)) + 1
        while within / (rows + 1) > flag_rate:  # as a p-value is rounded
            within -= 1
        return float(self.held_out[-min(max(within, 1), rows)])

    def achieved_rate(self, flag_rate: float) -> float:
        """The share of held-out rows flagged: below the flag rate when many scores tie."""
        return float((self.held_out > self.bar(flag_rate)).mean())

    def threshold(self, flag_rate: float) -> float:
        """Scores above this are flagged."""
        return _score_at(self._tail, self.bar(flag_rate))

    def apply(
        self, blended: Floats, parts: Floats, missing: Bools, owners: Ints, expected: Bools
    ) -> tuple[Floats, Floats, Floats]:
        """Scores, p-values and, unless `parts` is empty, attributions of shape (rows, fields).

        `owners` gives each feature's field, and `expected` the fields that training always saw.
        """
        scores, p_values = np.empty(len(blended)), np.empty(len(blended))
        attributions = np.zeros((len(parts), len(expected)))
        _calibrate(
            blended, parts, missing, owners, expected, scores, p_values, attributions, *self._tables
        )
        return scores, p_values, attributions

    @cached_property
    def _tail(self) -> Floats:
        return fit_tail(self.held_out)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        return self.held_out.copy(), self._tail, BASELINE * self.typical_shares


@light_kernel
def _score_at(tail: Floats, blended: float) -> float:
    surprise = surprise_at(tail, blended)
    return surprise / (surprise + _LN10) + 0.0  # which turns -0.0 into 0.0


@light_kernel
def _calibrate(
    blended: Floats,
    parts: Floats,
    missing: Bools,
    owners: Ints,
    expected: Bools,
    scores: Floats,
    p_values: Floats,
    attributions: Floats,
    held_out: Floats,
    tail: Floats,
    typical: Floats,
) -> None:
    wary = held_out[int(_WARY * (len(held_out) - 1))]
    for row in range(len(blended)):
        lacking = usual = 0
        for field in range(len(expected)):
            lacking += missing[row, field] & expected[field]
            usual += expected[field]
        # Gaps are filled with ordinary values, which must not be a way to look safe.
        lift = max(wary - blended[row], 0.0) * min(2 * lacking / max(usual, 1), 1.0)
        total = min(blended[row] + lift, max(blended[row], wary))
        scores[row] = _score_at(tail, total)
        p_values[row] = (len(held_out) - count_below(held_out, total) + 1) / (len(held_out) + 1)
        if len(parts):
            shares = attributions[row]
            _fold(parts[row], missing[row], owners, shares)
            from_gaps = lift / total if lift else 0.0
            for field in range(len(expected)):
                share = (1 - from_gaps) * shares[field]
                if missing[row, field] and expected[field]:
                    share += from_gaps / lacking
                shares[field] = scores[row] * share - typical[field]


@step
def _fold(parts: Floats, missing: Bools, owners: Ints, shares: Floats) -> None:
    """Each field's share of the evidence. What was filled in for a missing one is no evidence."""
    summed = 0.0
    for feature in range(len(parts)):
        if not missing[owners[feature]]:
            shares[owners[feature]] += parts[feature]
            summed += parts[feature]
    for field in range(len(shares)):
        shares[field] = shares[field] / summed if summed > 0 else 1 / len(shares)
