"""Distance to the k-th nearest neighbour (Ramaswamy, Rastogi and Shim 2000)."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from askance.detectors.base import require_at_least, rescale
from askance.detectors.neighbours import NeighbourDetector
from askance.detectors.trimming import trimmed_rows
from askance.kernels.arrays import Floats, Ints
from askance.kernels.compiled import light_kernel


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
        """`trim` is the share of rows, the strangest to a forest, kept out of the references."""
        require_at_least(1, k=k, sample_size=sample_size)
        references = trimmed_rows(X, sample_size, trim, seed).copy()
        return cls(references.shape[1], references, min(k, len(references)))

    def _score_neighbours(
        self, distances: Floats, indices: Ints, scores: Floats, evidence: Floats
    ) -> None:
        _farthest(distances, scores, evidence)


@light_kernel
def _farthest(distances: Floats, scores: Floats, evidence: Floats) -> None:
    for row in range(len(scores)):
        scores[row] = distances[row, -1]
        if len(evidence):
            rescale(evidence, row, scores[row])
