"""Fitting a Gaussian mixture by trimmed EM, one more component at a time.

scikit-learn's EM cannot trim, and without trimming a fraud ring becomes a component of the normal.
"""

from typing import NamedTuple

import numpy as np

from askance.kernels.arrays import Floats

_MOST_STEPS, _TRIAL_STEPS, _TRIAL_ROWS = 40, 4, 2048
_TOLERANCE = 2e-3
# When trimming, a component needs this many times the trimmed share of the rows.
_LEAST_WEIGHT = 5


class Mixture(NamedTuple):
    centres: Floats
    precisions: Floats
    log_peaks: Floats
    likelihood: float = -np.inf  # mean log density of the rows kept


def fit_mixture(rows: Floats, most: int, trim: float, ridge: float, *, by_bic: bool) -> Mixture:
    """Split a component while that helps, up to `most` of them. Rows arrive standardised."""
    count, features = rows.shape
    penalty = (features + 1) * (features + 2) / 4 * np.log(count) / count if by_bic else -np.inf
    few = rows[:: -(-count // _TRIAL_ROWS)]
    current = best = _converge(rows, np.ones((1, count)), trim, ridge, _MOST_STEPS)
    # One split may gain little where the next gains much, so look two past the best.
    while len(current.centres) < min(most, len(best.centres) + 2):
        trials = [
            _converge(few, split, trim, ridge, _TRIAL_STEPS) for split in _splits(few, current)
        ]
        grown = [trial for trial in trials if len(trial.centres) > len(current.centres)]
        if not grown:
            break
        start = max(grown, key=lambda trial: trial.likelihood)
        current = _converge(rows, _expect(rows, start, trim)[0], trim, ridge, _MOST_STEPS)
        if len(current.centres) < len(start.centres):
            break
        added = len(current.centres) - len(best.centres)
        if current.likelihood - best.likelihood > penalty * added:
            best = current
    return best


def _splits(rows: Floats, mixture: Mixture) -> list[Floats]:
    """Ways to halve one component: across its longest axis, or into a core and a fringe."""
    weights = _expect(rows, mixture, 0.0)[0]
    splits = []
    for part, (centre, precision) in enumerate(
        zip(mixture.centres, mixture.precisions, strict=True)
    ):
        gaps = rows - centre
        distances = np.einsum("ij,ij->i", gaps @ precision, gaps)
        along = gaps @ np.linalg.eigh(precision)[1][:, 0]
        # Standardising hides a lone two-humped feature from the longest axis; its kurtosis is low.
        second, fourth = weights[part] @ gaps**2, weights[part] @ (gaps**2) ** 2
        humped = gaps[:, np.argmin((fourth + 1e-9) / (second**2 + 1e-18))]
        for side in (
            along > 0,
            humped > 0,
            distances > np.average(distances, weights=weights[part] + 1e-12),
        ):
            halves = [weights[part] * side, weights[part] * ~side]
            splits.append(np.vstack([np.delete(weights, part, axis=0), *halves]))
    return splits


def _converge(rows: Floats, weights: Floats, trim: float, ridge: float, steps: int) -> Mixture:
    previous = -np.inf
    for _ in range(steps):
        mixture = _maximise(rows, weights, trim, ridge)
        weights, likelihood = _expect(rows, mixture, trim)
        if abs(likelihood - previous) < _TOLERANCE:
            break
        previous = likelihood
    return mixture._replace(likelihood=likelihood)


def _maximise(rows: Floats, weights: Floats, trim: float, ridge: float) -> Mixture:
    count, features = rows.shape
    sizes = weights.sum(axis=1)
    kept = sizes >= min(max(_LEAST_WEIGHT * trim * count, features + 1), sizes.max())
    weights, sizes = weights[kept], sizes[kept]
    centres = weights @ rows / sizes[:, None]
    covariances = np.empty((len(sizes), features, features))
    for part, centre in enumerate(centres):
        gaps = (rows - centre) * np.sqrt(weights[part] / sizes[part])[:, None]
        covariances[part] = gaps.T @ gaps + ridge * np.eye(features)
    log_peaks = np.log(sizes / sizes.sum()) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    return Mixture(centres, np.linalg.inv(covariances).astype(np.float64), log_peaks)


def _expect(rows: Floats, mixture: Mixture, trim: float) -> tuple[Floats, float]:
    """Each component's share of each row, none for trimmed rows, and the kept rows' likelihood."""
    logs = np.empty((len(mixture.centres), len(rows)))
    for part, centre in enumerate(mixture.centres):
        gaps = rows - centre
        distances = np.einsum("ij,ij->i", gaps @ mixture.precisions[part], gaps)
        logs[part] = mixture.log_peaks[part] - distances / 2
    peak = logs.max(axis=0)
    weights = np.exp(np.maximum(logs - peak, -100))  # subnormal weights would slow the products
    density = peak + np.log(weights.sum(axis=0))
    kept = density >= np.quantile(density, trim)
    return weights * (kept / weights.sum(axis=0)), float(density[kept].mean())
