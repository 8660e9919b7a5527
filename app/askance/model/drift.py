"""Drift: how far a window of recent traffic is from training, for each field and the score.

Values are put in bins cut at training's deciles, with one more bin for missing values. The distance
is the share of the window that would have to change bins to match training (total variation).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askance.kernels.arrays import Array, Floats, freeze, require_shape
from askance.kernels.compiled import kernel, step

WINDOW = 500
_EDGES = 10
BINS = _EDGES + 2
_MISSING = BINS - 1
# The least distance that counts as drift, and the margin over the most seen within training.
_LEAST_LIMIT, _MARGIN, _MOST_LIMIT = 0.35, 0.1, 0.95


@dataclass(frozen=True, eq=False)
class DriftReference:
    """One row per feature of the transaction alone, then one for the p-value."""

    edges: Floats
    shares: Floats
    limits: Floats

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.limits, len(self.limits))
        require_shape(self.edges, len(self.limits), _EDGES)
        require_shape(self.shares, len(self.limits), BINS)

    @classmethod
    def fit(cls, sample: Floats, windows: list[Floats]) -> Self:
        """`windows` are runs of consecutive rows, which show how far ordinary traffic wanders."""
        edges = np.array([_edges(column[~np.isnan(column)]) for column in sample.T])
        shares = _shares(_binned(sample, edges))
        blank = cls(edges, shares, np.zeros(len(edges)))
        wander = [blank.distances(_binned(window, edges)) for window in windows]
        limits = np.max(wander, axis=0) + _MARGIN if wander else blank.limits
        return cls(edges, shares, limits.clip(_LEAST_LIMIT, _MOST_LIMIT))

    def distances(self, bins: Array) -> Floats:
        distances: Floats = np.abs(_shares(bins) - self.shares).sum(axis=1) / 2
        return distances


def _edges(column: Floats) -> Floats:
    """Cuts lie midway between values that occur, so that one a hair off stays in its bin.

    A value that spans several deciles is cut on both sides, and has a bin to itself.
    """
    if not len(column):
        return np.zeros(_EDGES)
    column = column.clip(-1e300, 1e300)
    values, hair = np.unique(column), (1 + np.abs(column).max()) / 100
    cuts = np.concatenate([[values[0] - hair], (values[1:] + values[:-1]) / 2, [values[-1] + hair]])
    deciles = np.quantile(column, np.linspace(0.05, 0.95, _EDGES), method="nearest")
    at = np.searchsorted(values, deciles)
    edges: Floats = cuts[at + (np.diff(at, prepend=-1) == 0)]
    return edges


def _shares(bins: Array) -> Floats:
    return np.array([np.bincount(column, minlength=BINS)[:BINS] for column in bins.T]) / len(bins)


@kernel
def _binned(values: Floats, edges: Floats) -> Array:
    bins = np.empty(values.shape, np.uint8)
    for row in range(len(values)):
        for column in range(len(edges)):
            bins[row, column] = bin_of(values[row, column], edges[column])
    return bins


@step
def bin_of(value: float, edges: Floats) -> int:
    below = 0
    for index in range(_EDGES):
        below += edges[index] <= value
    return _MISSING if np.isnan(value) else below
