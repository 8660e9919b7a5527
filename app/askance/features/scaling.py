"""Bringing features to one scale, and filling gaps so that they look neither strange nor safe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Floats, freeze, require_shape
from askance.kernels.compiled import light_kernel, step
from askance.kernels.search import count_below

# A quantity is linear for this many interquartile ranges, and logarithmic beyond. Raw tails would
# drown everything else, and clipped ones would make 1e9 no stranger than 1e4.
_KNEE = 2.0
_QUANTILES = 201
_DITHER = 0.35
_LN2, _ROOT_HALF = np.log(2), np.sqrt(0.5).view(np.int64)


@dataclass(frozen=True, eq=False)
class Scaler:
    """The first `quantities` features are scaled robustly; the rest are evidence, in its own unit,
    and count only above their median."""

    quantities: int
    spread: Floats
    quantiles: Floats  # (features, _QUANTILES), unscaled, evenly spaced
    mean: Floats  # of the scaled features, as is their precision
    precision: Floats

    def __post_init__(self) -> None:
        freeze(self)
        features = len(self.spread)
        require_shape(self.spread, features)
        require_shape(self.quantiles, features, _QUANTILES)
        require_shape(self.mean, features)
        require_shape(self.precision, features, features)
        positive = (self.spread > 0).all() and (self.precision.diagonal() > 0).all()
        require(positive and 0 <= self.quantities <= features, "the scaling is malformed")

    @classmethod
    def fit(cls, features: Floats, quantities: int) -> Self:
        columns = [column[~np.isnan(column)] for column in features.T]
        columns = [column if len(column) else np.zeros(1) for column in columns]
        levels = np.linspace(0, 1, _QUANTILES)
        quantiles = np.array([np.quantile(column, levels, method="nearest") for column in columns])
        spread = np.ones(len(columns))
        spread[:quantities] = [_spread(column) for column in columns[:quantities]]
        # With no correlations, a gap is filled with the median.
        blank = cls(quantities, spread, quantiles, np.zeros(len(spread)), np.eye(len(spread)))
        scaled = blank.apply(features)
        covariance = np.atleast_2d(np.cov(scaled, rowvar=False))
        covariance += np.diag(1e-3 * covariance.diagonal() + 1e-6)
        precision = np.linalg.inv(covariance).astype(np.float64)
        return cls(quantities, spread, quantiles, scaled.mean(axis=0), precision)

    def apply(self, features: Floats) -> Floats:
        scaled = np.empty(features.shape)
        _scale(features, scaled, *self._tables)
        return scaled

    def quantile(self, feature: int, level: float) -> float:
        return self.quantiles.item(feature, round(level * (_QUANTILES - 1)))

    def dither(self, scaled: Floats) -> Floats:
        """Per feature, noise to fit with, so that no detector takes one step of a count or a flag
        for an enormous leap."""
        noise = np.full(len(self.spread), _DITHER)
        for feature in range(self.quantities):
            steps = np.diff(np.unique(scaled[:, feature]))
            if not len(steps):
                noise[feature] = 0.0
            elif self.quantile(feature, 0.25) < self.quantile(feature, 0.75):
                noise[feature] *= min(np.median(steps), 1.0)
        return noise

    @cached_property
    def _tables(self) -> tuple[int, Floats, Floats, Floats]:
        vectors = np.array([self.quantiles[:, _QUANTILES // 2], self.spread, self.mean])
        landmarks, precision = np.empty((_QUANTILES, len(self.spread))), self.precision.copy()
        _scale(self.quantiles.T.copy(), landmarks, self.quantities, vectors, landmarks, precision)
        return self.quantities, vectors, landmarks.T.copy(), precision


def _spread(column: Floats) -> float:
    """The interquartile range; failing that the typical departure; failing that, a hair."""
    low, median, high = np.quantile(column, [0.25, 0.5, 0.75], method="nearest")
    departures = np.abs(column[column != median] - median)
    spread = high - low or (np.median(departures) if len(departures) else abs(median) / 100 or 0.01)
    return float(np.clip(spread, 1e-100, 1e300))


@light_kernel
def _scale(
    features: Floats,
    scaled: Floats,
    quantities: int,
    vectors: Floats,
    landmarks: Floats,
    precision: Floats,
) -> None:
    median, spread, mean = vectors[0], vectors[1], vectors[2]
    for row in range(len(features)):
        for feature in range(len(median)):
            scaled[row, feature] = (features[row, feature] - median[feature]) / spread[feature]
    # All in one loop, since a row's last few features would miss the vector code.
    cells = scaled.reshape(scaled.size)
    for at in range(len(cells)):
        cells[at] = _KNEE * _asinh(cells[at] / _KNEE)
    for row in range(len(features)):
        given, result, gaps = features[row], scaled[row], 0
        for feature in range(quantities, len(median)):
            distance = (given[feature] - median[feature]) / spread[feature]
            result[feature] = min(max(distance, 0.0), 1e4)
        for feature in range(len(median)):
            gaps += np.isnan(given[feature])
        if gaps:
            _fill_gaps(result, given, mean, precision, landmarks)


@step
def _asinh(value: float) -> float:
    """In plain arithmetic, so that loops over it become vector code. Its error is under 1e-15,
    absolute near zero and relative elsewhere."""
    size = min(abs(value), 1e307)
    grown = size + (np.sqrt(size * size + 1) if size < 1e8 else size)
    # Its logarithm: a power of two, and a series for the rest, which is near 1.
    bits = np.float64(grown).view(np.int64)
    doublings = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for term in range(19, 0, -2):
        series = series * (ratio * ratio) + 2 / term
    return float(np.copysign(np.int32(doublings) * _LN2 + series * ratio, value))


@step
def _fill_gaps(
    row: Floats, given: Floats, mean: Floats, precision: Floats, landmarks: Floats
) -> None:
    """The value that the other features predict, moved to the nearest that training really saw."""
    for feature in range(len(row)):
        row[feature] = mean[feature] if np.isnan(given[feature]) else row[feature]
    for _ in range(4):
        for feature in range(len(row)):
            if np.isnan(given[feature]):
                pull = 0.0
                for other in range(len(row)):
                    pull += precision[feature, other] * (row[other] - mean[other])
                row[feature] -= pull / precision[feature, feature]
    for feature in range(len(row)):
        if np.isnan(given[feature]):
            seen = landmarks[feature]
            above = min(max(count_below(seen, row[feature]), 1), len(seen) - 1)
            nearer_below = row[feature] - seen[above - 1] < seen[above] - row[feature]
            row[feature] = seen[above - nearer_below]
