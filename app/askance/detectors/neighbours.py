"""The one neighbour search. It is exact: float32 only rules rows out, with a margin for error."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.detectors.affine import DENSE, TILE, affine, padded, to_panels
from askance.detectors.base import NO_EVIDENCE, Detector
from askance.errors import require
from askance.kernels.arrays import Array, Floats, Ints, require_shape
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import (
    bits_not_above,
    count_bits,
    highest,
    load,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)

# References are scanned in groups of four float32 vectors.
_GROUP = 64
# Bounds the memory that lists of neighbours take.
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class NeighbourDetector(Detector):
    """Evidence is each feature's squared distance to the k nearest references."""

    references: Floats
    k: int

    def _validate(self) -> None:
        require_shape(self.references, len(self.references), self.features)
        require(1 <= self.k <= len(self.references), "k must be between 1 and the reference rows")

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        if len(rows) <= _ROWS_AT_ONCE:
            self._score_neighbours(*self.nearest(rows, evidence), scores, evidence)
        else:
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                part = slice(first, first + _ROWS_AT_ONCE)
                self.run(rows[part], scores[part], evidence[part])

    @abstractmethod
    def _score_neighbours(
        self, distances: Floats, indices: Ints, scores: Floats, evidence: Floats
    ) -> None:
        """Fill `scores`, and rescale the evidence, if any, to sum to them."""

    def nearest(self, rows: Floats, evidence: Floats = NO_EVIDENCE) -> tuple[Floats, Ints]:
        """Distances to the k nearest references, nearest first, and their indices.

        As for `run`, the rows must be checked already.
        """
        distances, indices = np.empty((len(rows), self.k)), np.empty((len(rows), self.k), np.int64)
        _search(rows, distances, indices, evidence, *self._index)
        return distances, indices

    @cached_property
    def _index(self) -> tuple[Floats, Floats, Array, float, float]:
        centre = np.median(self.references, axis=0)
        scale = 1 / max(np.abs(self.references - centre).max(), 1e-100)
        scaled = (self.references - centre) * scale
        # Shrinking the norms by a bound on float32's error turns |x|² - 2x·r + |r|² into a
        # lower bound on the squared distance.
        shrink = 1 - 4 * (self.features + 4) * float(np.finfo(np.float32).eps)
        filler = -len(scaled) % _GROUP
        weights = np.pad(-2 * scaled.T, ((0, 0), (0, filler)))
        norms = np.pad(shrink * (scaled**2).sum(axis=1), (0, filler), constant_values=np.inf)
        return padded(self.references), centre, to_panels(weights, norms, np.float32), scale, shrink


@kernel
def _search(
    rows: Floats,
    distances: Floats,
    indices: Ints,
    evidence: Floats,
    references: Floats,
    centre: Floats,
    panels: Array,
    scale: float,
    shrink: float,
) -> None:
    features, k = rows.shape[1], distances.shape[1]
    tile = min(TILE, len(rows))
    scaled = np.empty((tile, features), np.float32)
    bounds = np.empty((tile, len(panels) * panels.shape[2]), np.float32)
    point, squares = np.zeros(references.shape[1]), np.zeros(references.shape[1])
    candidates, exact = np.empty(bounds.shape[1], np.int64), np.empty(bounds.shape[1])
    for first in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - first)
        for lane in range(count):
            for feature in range(features):
                scaled[lane, feature] = (rows[first + lane, feature] - centre[feature]) * scale
        affine(scaled, count, panels, bounds, DENSE)
        for lane in range(count):
            row = first + lane
            norm = 0.0
            for feature in range(features):
                point[feature] = rows[row, feature]
                norm += np.float64(scaled[lane, feature]) ** 2
            limit = np.inf
            if norm < 1e30:  # else float32 may have overflowed, and every reference is measured
                limit = _limit_holding(bounds[lane], k)
                limit += (1 - shrink) * 8 * (norm + abs(limit))
            while True:
                found = _within(bounds[lane], limit, len(references), candidates)
                _measure(point, references, candidates, found, exact)
                _keep_nearest(exact, candidates, found, distances[row], indices[row])
                needed = distances[row, k - 1] * scale * scale - shrink * norm + 1e-30
                if needed <= limit or limit == np.inf:
                    break
                limit = needed
            for rank in range(k):
                distances[row, rank] = np.sqrt(distances[row, rank])
            if len(evidence):
                _squared_gaps(point, references, indices[row], squares)
                for feature in range(features):
                    evidence[row, feature] = squares[feature]


@step
def _limit_holding(bounds: Array, k: int) -> float:
    """A limit with k or slightly more bounds within it, by bisecting the 64 lanes' minima."""
    if k > _GROUP:
        return np.inf
    a = b = c = d = splat(np.float32(np.inf))
    for at in range(0, len(bounds), _GROUP):
        a, b = minimum(load(bounds, at), a), minimum(load(bounds, at + 16), b)
        c, d = minimum(load(bounds, at + 32), c), minimum(load(bounds, at + 48), d)
    low = lowest(minimum(minimum(a, b), minimum(c, d)))
    high = highest(maximum(maximum(a, b), maximum(c, d)))
    for _ in range(7):
        limit = (low + high) * np.float32(0.5)
        enough = count_bits(_group_bits(a, b, c, d, limit)) >= k
        high = limit if enough else high
        low = low if enough else limit
    return float(high)


@step
def _group_bits(a: Array, b: Array, c: Array, d: Array, limit: float) -> int:
    edge = splat(np.float32(limit))
    low = bits_not_above(a, edge) | bits_not_above(b, edge) << 16
    return int(low | bits_not_above(c, edge) << 32 | bits_not_above(d, edge) << 48)


@step
def _within(bounds: Array, limit: float, references: int, candidates: Ints) -> int:
    found = 0
    for at in range(0, len(bounds), _GROUP):
        a, b = load(bounds, at), load(bounds, at + 16)
        bits = _group_bits(a, b, load(bounds, at + 32), load(bounds, at + 48), limit)
        while bits:
            candidates[found] = at + lowest_bit(bits)
            found += candidates[found] < references
            bits &= bits - 1
    return found


@step
def _measure(
    point: Floats, references: Floats, candidates: Ints, found: int, exact: Floats
) -> None:
    for index in range(found):
        squares = splat(0.0)
        for at in range(0, len(point), 8):
            gap = load(point, at) - load(references, candidates[index] * len(point) + at)
            squares = multiply_add(gap, gap, squares)
        exact[index] = total(squares)


@step
def _keep_nearest(exact: Floats, candidates: Ints, found: int, nearest: Floats, at: Ints) -> None:
    """Insertion sort into k places. Ties go to the earlier reference."""
    k = len(nearest)
    for rank in range(k):
        nearest[rank] = np.inf
    for index in range(found):
        if exact[index] < nearest[k - 1]:
            rank = min(index, k - 1)
            while rank > 0 and nearest[rank - 1] > exact[index]:
                nearest[rank], at[rank] = nearest[rank - 1], at[rank - 1]
                rank -= 1
            nearest[rank], at[rank] = exact[index], candidates[index]


@step
def _squared_gaps(point: Floats, references: Floats, nearest: Ints, squares: Floats) -> None:
    for at in range(0, len(point), 8):
        summed = splat(0.0)
        for reference in nearest:
            gap = load(point, at) - load(references, reference * len(point) + at)
            summed = multiply_add(gap, gap, summed)
        store(squares, at, summed)
