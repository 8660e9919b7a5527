"""Distance to the k-th nearest neighbour (Ramaswamy, Rastogi and Shim 2000)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import require_at_least, rescale, training_rows
from askance.detectors.iforest import IsolationForest
from askance.detectors.neighbours import NeighbourDetector
from askance.errors import require
from askance.kernels.arrays import Floats, Ints
from askance.kernels.compiled import kernel


@dataclass(frozen=True, eq=False)
class KNearestNeighbours(NeighbourDetector):
    """Scores the Euclidean distance to the k-th nearest of the reference rows.

    `explain` divides the score by each feature's squared distance to those k rows.
    """

    name = "knn"

    @classmethod
    def fit(
        cls, X: ArrayLike, *, k: int = 5, sample_size: int = 1024, trim: float = 0.0, seed: int = 0
    ) -> Self:
        """`trim` is the share of rows, the strangest to a forest, kept out of the references.

        Anomalies among the references vouch for their like.
        """
        require_at_least(1, k=k, sample_size=sample_size)
        require(0 <= trim <= 0.5, "trim must be between 0 and 0.5")
        if trim:
            rows = training_rows(X, 4 * sample_size, seed)
            strangeness = IsolationForest.fit(rows, seed=seed).score(rows)
            X = rows[strangeness <= np.quantile(strangeness, 1 - trim, method="higher")]
        references = training_rows(X, sample_size, seed).copy()
        return cls(references.shape[1], references, min(k, len(references)))

    def _score_neighbours(
        self, distances: Floats, indices: Ints, scores: Floats, evidence: Floats
    ) -> None:
        _farthest(distances, scores, evidence)


@kernel
def _farthest(distances: Floats, scores: Floats, evidence: Floats) -> None:
    for row in range(len(scores)):
        scores[row] = distances[row, -1]
        if len(evidence):
            rescale(evidence, row, scores[row])
