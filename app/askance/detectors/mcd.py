"""Regularised covariance: classical, and by FastMCD (Rousseeuw and Van Driessen 1999).

Rows arrive standardised, so one ridge suits every column. With it, constant, rare and collinear
columns and more columns than rows all have an inverse.
"""

import numpy as np

from askance.kernels.arrays import Floats

_FINALISTS, _START_ROWS, _MOST_STEPS = 3, 512, 30

Estimate = tuple[Floats, Floats]


def chi_squared_quantile(degrees: int, tail: float) -> float:
    from scipy.special import chdtri

    return float(chdtri(degrees, tail))


def classical(rows: Floats, ridge: float) -> Estimate:
    centre = rows.mean(axis=0)
    gaps = rows - centre
    return centre, gaps.T @ gaps / len(rows) + ridge * np.eye(rows.shape[1])


def robust(
    rows: Floats, ridge: float, support: float, starts: int, rng: np.random.Generator
) -> Estimate:
    """The estimate from the tightest share `support` of the rows, then from all rows near it."""
    features = rows.shape[1]
    few = rows[rng.permutation(len(rows))[: max(_START_ROWS, 4 * features)]]
    subsets = [rng.permutation(few)[: features + 1] for _ in range(starts)] or [few]
    estimates = [_concentrate(few, classical(some, ridge), ridge, support, 2) for some in subsets]
    finalists = sorted(estimates, key=_volume)[:_FINALISTS]
    best = min(
        (_concentrate(rows, start, ridge, support, _MOST_STEPS) for start in finalists), key=_volume
    )
    distances = _squared_distances(rows, _consistent(rows, best))
    near = distances <= max(chi_squared_quantile(features, 0.025), np.median(distances))
    centre, covariance = _consistent(rows, classical(rows[near], ridge))
    # A column that is constant among the kept rows (a rare flag, a count that is mostly zero)
    # would weigh without limit. It gets back the variance that it has over all rows.
    flat = np.flatnonzero(np.ptp(rows[near], axis=0) == 0)
    covariance[flat, flat] += rows[:, flat].var(axis=0)
    return centre, covariance


def _concentrate(
    rows: Floats, estimate: Estimate, ridge: float, support: float, steps: int
) -> Estimate:
    size = min(len(rows), max(round(support * len(rows)), (len(rows) + rows.shape[1] + 1) // 2))
    volume = np.inf
    for _ in range(steps):
        nearest = np.argpartition(_squared_distances(rows, estimate), size - 1)[:size]
        estimate = classical(rows[nearest], ridge)
        volume, previous = _volume(estimate), volume
        if volume > previous - 1e-3:
            break
    return estimate


def _consistent(rows: Floats, estimate: Estimate) -> Estimate:
    """Undo the shrinkage that trimming causes, by matching the median distance to chi-squared."""
    centre, covariance = estimate
    median = np.median(_squared_distances(rows, estimate))
    return centre, covariance * max(median / chi_squared_quantile(rows.shape[1], 0.5), 1.0)


def _squared_distances(rows: Floats, estimate: Estimate) -> Floats:
    gaps = rows - estimate[0]
    distances: Floats = np.einsum("ij,ij->i", gaps @ np.linalg.inv(estimate[1]), gaps)
    return distances


def _volume(estimate: Estimate) -> float:
    return float(np.linalg.slogdet(estimate[1])[1])
