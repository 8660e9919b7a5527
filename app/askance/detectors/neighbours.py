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
    choose,
    count_bits,
    highest,
    load,
    load_some,
    lowest,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
    store_some,
    total,
)

# References are scanned in groups of four float32 vectors.
_GROUP, _LAST_BIT = 64, -(2**63)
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
        panels = to_panels(weights, norms, np.float32)
        return padded(self.references), padded(centre), panels, scale, shrink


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
    features, k, tile = rows.shape[1], distances.shape[1], min(TILE, len(rows))
    scaled = np.empty((tile, features), np.float32)
    bounds = np.empty((tile, len(panels) * panels.shape[2]), np.float32)
    candidates, exact = np.empty(bounds.shape[1] + _GROUP, np.int64), np.empty(bounds.shape[1] + 8)
    norms, limits = np.empty(tile), np.empty(tile)
    for first in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - first)
        for lane in range(count):
            norms[lane] = _centred(rows[first + lane], centre, scale, scaled[lane])
        affine(scaled, count, panels, bounds, DENSE)
        # A loop of its own, so that the processor overlaps the rows' bisections.
        for lane in range(count):
            limit = np.inf
            if norms[lane] < 1e30:  # else float32 may have overflowed, and all are measured
                limit = _limit_holding(bounds[lane], k)
            limits[lane] = limit + (1 - shrink) * 8 * (norms[lane] + abs(limit))
        for lane in range(count):
            row, limit = first + lane, limits[lane]
            while True:
                found = _within(bounds[lane], limit, len(references), candidates)
                _measure(rows[row], references, candidates, found, exact)
                _keep_nearest(exact, candidates, found, distances[row], indices[row])
                needed = distances[row, k - 1] * scale * scale - shrink * norms[lane] + 1e-30
                if needed <= limit or limit == np.inf:
                    break
                limit = needed
            if len(evidence):
                _squared_gaps(rows[row], references, indices[row], evidence[row])
    flat = distances.reshape(distances.size)
    for at in range(len(flat)):
        flat[at] = np.sqrt(flat[at])


@step
def _centred(point: Floats, centre: Floats, scale: float, scaled: Array) -> float:
    """Fills `scaled`, and returns its squared norm."""
    for feature in range(len(point)):
        scaled[feature] = (point[feature] - centre[feature]) * scale
    squares = splat(0.0)
    for at in range(0, len(point), 8):
        gap = (load_some(point, at, len(point) - at) - load(centre, at)) * splat(scale)
        squares = multiply_add(gap, gap, squares)
    return float(total(squares))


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
        low, high = choose(enough, low, limit), choose(enough, limit, high)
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
        if references - at < _GROUP:
            bits &= (1 << references - at) - 1
        end = found + count_bits(bits)
        # Four at a time, wanted or not: a loop of uneven length is mispredicted at every end.
        while True:
            for ahead in range(4):
                candidates[np.uint64(found + ahead)] = at + lowest_bit(bits | _LAST_BIT)
                bits &= bits - 1
            found += 4
            if not bits:
                break
        found = end
    return found


@step
def _measure(
    point: Floats, references: Floats, candidates: Ints, found: int, exact: Floats
) -> None:
    for index in range(found):
        squares, start = splat(0.0), candidates[index] * references.shape[1]
        for at in range(0, len(point), 8):
            gap = load_some(point, at, len(point) - at) - load(references, start + at)
            squares = multiply_add(gap, gap, squares)
        exact[index] = total(squares)


@step
def _keep_nearest(exact: Floats, candidates: Ints, found: int, nearest: Floats, at: Ints) -> None:
    """Sort into k places. Ties go to the earlier reference."""
    k = len(nearest)
    if k <= found <= 8:  # each one's rank is the count of those before it, with no branches
        values, all_found = load(exact, 0), (1 << found) - 1
        for index in range(found):
            own = splat(exact[index])
            nearer = ~bits_not_above(own, values) | bits_not_above(values, own) & (1 << index) - 1
            rank = count_bits(nearer & all_found)
            if rank < k:
                nearest[rank], at[rank] = exact[index], candidates[index]
        return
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
        values, summed = load_some(point, at, len(point) - at), splat(0.0)
        for reference in nearest:
            gap = values - load(references, reference * references.shape[1] + at)
            summed = multiply_add(gap, gap, summed)
        store_some(squares, at, len(point) - at, summed)
