"""Gaussian kernel density."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import LARGEST, SMALLEST, deviations, require_at_least, training_rows
from askance.detectors.kernel_sum import KernelSum
from askance.errors import require


@dataclass(frozen=True, eq=False)
class KernelDensity(KernelSum):
    """Scores -log density, with one Gaussian of width `bandwidth` on each reference row."""

    name = "kde"

    @classmethod
    def fit(
        cls, X: ArrayLike, *, bandwidth: float | None = None, sample_size: int = 1024, seed: int = 0
    ) -> Self:
        """Without `bandwidth`, Scott's rule sets it from the features' mean variance."""
        require_at_least(2, sample_size=sample_size)
        references = training_rows(X, sample_size, seed).copy()
        count, features = references.shape
        if bandwidth is None:
            spread = float(np.sqrt(np.mean(deviations(references) ** 2)))
            bandwidth = (spread or 1.0) * count ** (-1 / (features + 4))
        else:
            require(SMALLEST <= bandwidth <= LARGEST, "bandwidth must be positive and finite")
        log_weight = -np.log(count) - features / 2 * np.log(2 * np.pi * bandwidth**2)
        return cls(features, references, np.full(count, log_weight), 1 / (2 * bandwidth**2))
