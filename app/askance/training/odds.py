"""Calibrating the chance of fraud on rows that the model did not learn from."""

import numpy as np

from askance.kernels.arrays import Bools, Floats
from askance.model.odds import Odds

_FRAUDS_PER_PIECE, _MOST_PIECES = 200, 5
# A slope's prior, as a normal distribution's precision: it is near 1, and near its neighbours'.
_NEAR_ONE, _NEAR_NEIGHBOURS = 1.0, 20.0
_LEAST_SLOPE = 0.05


def fit_odds(values: Floats, fraud: Bools, weights: Floats) -> Odds:
    """`values` rise with the risk, on about the scale of log odds."""
    from scipy.optimize import minimize
    from scipy.special import expit

    pieces = int(np.clip(fraud.sum() // _FRAUDS_PER_PIECE, 1, _MOST_PIECES))
    bends = np.unique(np.quantile(values[fraud], np.arange(1, pieces) / pieces))
    centre = bends if len(bends) else np.median(values[fraud], keepdims=True)
    knots = np.concatenate([centre[:1] - 1, bends, centre[-1:] + 1])

    def design(points: Floats) -> Floats:
        within = np.clip(points[:, None], [-np.inf, *bends], [*bends, np.inf]) - knots[:-1]
        return np.column_stack([np.ones(len(points)), within])

    terms = design(values)

    def loss(line: Floats) -> tuple[float, Floats]:
        log_odds, excess, turns = terms @ line, line[1:] - 1, np.diff(line[1:])
        value = weights @ (np.logaddexp(0, log_odds) - fraud * log_odds)
        value += (_NEAR_ONE * excess @ excess + _NEAR_NEIGHBOURS * turns @ turns) / 2
        gradient = (weights * (expit(log_odds) - fraud)) @ terms
        gradient[1:] += _NEAR_ONE * excess - _NEAR_NEIGHBOURS * np.diff(turns, prepend=0, append=0)
        return float(value), gradient

    bounds = [(None, None), *[(_LEAST_SLOPE, None)] * (len(knots) - 1)]
    line = minimize(loss, np.ones(len(knots)), jac=True, bounds=bounds).x
    return Odds(knots, design(knots) @ line)
