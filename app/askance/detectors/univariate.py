"""Each feature alone: the z-score, median/MAD or the IQR rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.affine import padded
from askance.detectors.base import (
    SMALLEST,
    Detector,
    require_at_least,
    rescale,
    standardised,
    training_rows,
)
from askance.errors import require
from askance.kernels.arrays import Floats, require_shape
from askance.kernels.compiled import light_kernel
from askance.kernels.simd import highest, load, load_some, maximum, splat, store_some

# These turn a median absolute deviation, and an interquartile range, into a Gaussian's deviation.
_PER_MAD, _PER_IQR = 1.482602218505602, 0.741301109252801
_CUSTOMARY = {"zscore": 3.0, "mad": 3.5, "iqr": 1.5}


@dataclass(frozen=True, eq=False)
class Univariate(Detector):
    """Scores the largest distance of any feature from its usual range, in that feature's unit.

    `explain` divides the score by the squares of those distances.
    """

    name = "univariate"
    low: Floats
    high: Floats
    unit: Floats
    method: str

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        method: Literal["mad", "zscore", "iqr"] = "mad",
        sample_size: int = 65536,
        seed: int = 0,
    ) -> Self:
        """Where over half a feature's values are equal, its deviation stands in for MAD or IQR."""
        require(method in _CUSTOMARY, f"method must be one of {', '.join(_CUSTOMARY)}")
        require_at_least(2, sample_size=sample_size)
        rows = training_rows(X, sample_size, seed)
        _, low, unit = standardised(rows)
        high = low
        if method == "mad":
            low = high = np.median(rows, axis=0)
            mad = np.median(np.abs(rows - low), axis=0)
            unit = np.where(mad > SMALLEST, mad * _PER_MAD, unit)
        elif method == "iqr":
            low, high = np.quantile(rows, [0.25, 0.75], axis=0)
            unit = np.where(high - low > SMALLEST, high - low, unit / _PER_IQR)
        return cls(rows.shape[1], low, high, unit, method)

    def threshold(self) -> float:
        """The method's customary limit: 3 deviations, 3.5 scaled MADs, or 1.5 IQRs."""
        return _CUSTOMARY[self.method]

    def _validate(self) -> None:
        for array in (self.low, self.high, self.unit):
            require_shape(array, self.features)
        require((self.unit > 0).all(), "a unit is not positive")
        require(self.method in _CUSTOMARY, "the method is unknown")

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _largest(rows, scores, evidence, self._table)

    @cached_property
    def _table(self) -> Floats:
        return padded(np.array([self.low, self.high, 1 / self.unit]))


@light_kernel
def _largest(rows: Floats, scores: Floats, evidence: Floats, table: Floats) -> None:
    low, high, scale, features = table[0], table[1], table[2], rows.shape[1]
    for row in range(len(rows)):
        largest = splat(0.0)
        for at in range(0, features, 8):
            values = load_some(rows, row * features + at, features - at)
            outside = maximum(load(low, at) - values, values - load(high, at))
            distances = maximum(outside * load(scale, at), splat(0.0))
            largest = maximum(distances, largest)
            if len(evidence):
                store_some(evidence, row * features + at, features - at, distances * distances)
        scores[row] = highest(largest)
        if len(evidence):
            rescale(evidence, row, scores[row])
