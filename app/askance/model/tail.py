"""Turning a raw score into *surprise*: -log of the share of ordinary rows that score as high."""

import numpy as np

from askance.kernels.arrays import Floats
from askance.kernels.compiled import step
from askance.kernels.search import count_below

KNOTS = 256


def fit_tail(scores: Floats) -> Floats:
    """Shape (2, KNOTS): scores, then their surprise. The last knot lies beyond all the scores,
    where an exponential tail leads, and sets the slope for everything further out."""
    ordered, count = np.sort(scores), len(scores)
    from_top = np.concatenate(
        [np.geomspace(1, count, KNOTS // 2), np.linspace(1, count, KNOTS // 2 - 1)]
    )
    knots = ordered[count - np.sort(from_top.round().astype(int))[::-1]]
    surprise = -np.log((count - np.searchsorted(ordered, knots) + 1) / (count + 1))
    top = ordered[-max(count // 100, 10) :]
    width = max(top.mean() - top[0], (knots[-1] - knots[0]) / 100, 1e-6 * (1 + abs(knots[-1])))
    beyond = max(surprise[-1] + 1, np.log(count + 1))
    return np.array([[*knots, knots[-1] + width], [*surprise, beyond]])


@step
def surprise_at(tail: Floats, score: float) -> float:
    above = min(count_below(tail[0], score), KNOTS - 1)
    if above == 0:
        return float(tail[1, 0])
    slope = (tail[1, above] - tail[1, above - 1]) / (tail[0, above] - tail[0, above - 1])
    return float(tail[1, above - 1] + slope * (score - tail[0, above - 1]))
