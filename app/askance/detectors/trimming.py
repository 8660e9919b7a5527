"""Leaving the strangest rows out of a fit, since anomalies in it would vouch for their like."""

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import training_rows
from askance.detectors.iforest import IsolationForest
from askance.errors import require
from askance.kernels.arrays import Floats

# The forest ranks at least this many rows, so that a small sample is trimmed at a steady cut.
_RANKED = 2048


def trimmed_rows(X: ArrayLike, most: int, trim: float, seed: int) -> Floats:
    """Up to `most` rows of `X`, none among the share `trim` that a forest finds strangest."""
    require(0 <= trim <= 0.5, "trim must be between 0 and 0.5")
    if trim:
        rows = training_rows(X, max(2 * most, _RANKED), seed)
        strangeness = IsolationForest.fit(rows, seed=seed).score(rows)
        X = rows[strangeness <= np.quantile(strangeness, 1 - trim, method="higher")]
    return training_rows(X, most, seed)
