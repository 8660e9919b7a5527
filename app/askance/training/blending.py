"""Fitting the blend: each detector's scale and weight, from its scores of held-out rows."""

from collections.abc import Sequence

import numpy as np

from askance.detectors import Detector
from askance.kernels.arrays import Floats
from askance.model.blend import Blend
from askance.model.tail import fit_tail

# Others count 1. The forest leads because it is seldom far wrong, and a detector with little
# weight still decides when it is very sure.
PRIORS = {"iforest": 4.0, "mahalanobis": 2.0, "knn": 3.0}
AGREEMENT_POWER = 4.0
SOFTNESS = 4.0
_TREND_FROM, _TREND_OVER = float(np.log(20)), float(np.log(5))  # from a quarter of rows to 5%
_LEAST_AGREEMENT = 0.3
_COMPARED_ROWS = 8192


def fit_blend(detectors: Sequence[Detector], scores: Floats, vote: int) -> Blend:
    """`scores` has shape (detectors, rows), with the rows in random order."""
    tails = np.array([fit_tail(row) for row in scores])
    priors = np.array([PRIORS.get(detector.name, 1.0) for detector in detectors])
    weights = priors * agreement(tails, scores) ** AGREEMENT_POWER
    return Blend(tails, weights / weights.sum(), SOFTNESS, _TREND_FROM, _TREND_OVER, vote)


def agreement(tails: Floats, scores: Floats) -> Floats:
    """Each detector's mean correlation in surprise with the others. They fail in different ways,
    so the one that strays from the rest is more often wrong than right."""
    surprises = np.array(
        [np.interp(row[:_COMPARED_ROWS], *tail) for tail, row in zip(tails, scores, strict=True)]
    )
    surprises -= surprises.mean(axis=1, keepdims=True)
    surprises /= np.linalg.norm(surprises, axis=1, keepdims=True).clip(1e-9)
    correlations = surprises @ surprises.T
    np.fill_diagonal(correlations, 0)
    means: Floats = correlations.sum(axis=1) / max(len(scores) - 1, 1)
    return means.clip(_LEAST_AGREEMENT)
