"""The one sum of Gaussian kernels, in log space so that far rows keep their order."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.detectors.affine import DENSE, TILE, affine, padded, to_panels
from askance.detectors.base import Detector, rescale
from askance.errors import require
from askance.kernels.arrays import Array, Floats, require_shape
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import (
    highest,
    load,
    maximum,
    multiply_add,
    power_of_two,
    splat,
    store,
    total,
)

# Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LN2 = math.log(2)


@dataclass(frozen=True, eq=False)
class KernelSum(Detector):
    """Scores -log sum(weight * exp(-gamma * squared distance to a reference)).

    `explain` divides the score's excess over its lower bound by each feature's squared distance to
    the references, weighted by their share of that sum.
    """

    references: Floats
    log_weights: Floats
    gamma: float

    def explained(self, scores: Floats) -> Floats:
        """The score less its lower bound, -log of the sum of the weights."""
        return scores - self._tables[-1]

    def _validate(self) -> None:
        require(len(self.references) and 0 < self.gamma < np.inf, "the kernel is empty")
        require_shape(self.references, len(self.references), self.features)
        require_shape(self.log_weights, len(self.references))

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _log_sums(rows, scores, evidence, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, float, float]:
        centre = np.median(self.references, axis=0)
        centred = self.references - centre
        filler = -len(centred) % 8
        weights = np.pad(2 * self.gamma * centred.T, ((0, 0), (0, filler)))
        bias = self.log_weights - self.gamma * (centred**2).sum(axis=1)
        panels = to_panels(weights, np.pad(bias, (0, filler), constant_values=-np.inf))
        floor = -float(np.logaddexp.reduce(self.log_weights))
        return padded(centred), centre, panels, self.gamma, floor


@kernel
def _log_sums(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    references: Floats,
    centre: Floats,
    panels: Floats,
    gamma: float,
    floor: float,
) -> None:
    tile, width = min(TILE, len(rows)), references.shape[1]
    points, squares = np.zeros((tile, width)), np.empty(width)
    terms = np.empty((tile, len(panels) * 8))
    for first in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - first)
        for lane in range(count):
            for feature in range(len(centre)):
                points[lane, feature] = rows[first + lane, feature] - centre[feature]
        affine(points, count, panels, terms, DENSE)
        for lane in range(count):
            row, norm = first + lane, 0.0
            for feature in range(len(centre)):
                norm += points[lane, feature] ** 2
            scores[row] = gamma * norm - _log_sum_exp(terms[lane])
            if len(evidence):
                _weighted_squares(points[lane], references, terms[lane], squares)
                for feature in range(len(centre)):
                    evidence[row, feature] = squares[feature]
                rescale(evidence, row, scores[row] - floor)


@step
def _log_sum_exp(terms: Floats) -> float:
    """Leaves each term's exponential, relative to the largest, in its place."""
    peaks = splat(-np.inf)
    for at in range(0, len(terms), 8):
        peaks = maximum(load(terms, at), peaks)
    peak, summed = highest(peaks), splat(0.0)
    for at in range(0, len(terms), 8):
        weights = _exp(load(terms, at) - splat(peak))
        store(terms, at, weights)
        summed = summed + weights
    return float(peak + np.log(total(summed)))


@step
def _exp(powers: Array) -> Array:
    """exp of lanes that are at most 0, to about 1e-14."""
    powers = maximum(powers, splat(-300.0))
    biased = multiply_add(powers, splat(1 / _LN2), splat(_ROUNDER))
    rest = multiply_add(biased - splat(_ROUNDER), splat(-_LN2), powers)
    series: Array = splat(0.0)
    for coefficient in _TAYLOR:
        series = multiply_add(series, rest, splat(coefficient))
    doublings: Array = power_of_two(biased)
    return series * doublings


@step
def _weighted_squares(point: Floats, references: Floats, weights: Floats, squares: Floats) -> None:
    for at in range(0, len(point), 8):
        summed = splat(0.0)
        for reference in range(len(references)):
            gap = load(point, at) - load(references, reference * len(point) + at)
            summed = multiply_add(gap * gap, splat(weights[reference]), summed)
        store(squares, at, summed)
