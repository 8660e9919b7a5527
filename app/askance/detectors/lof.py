"""Local Outlier Factor (Breunig, Kriegel, Ng and Sander 2000), for new rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import require_at_least, rescale
from askance.detectors.knn import KNearestNeighbours
from askance.detectors.neighbours import NeighbourDetector
from askance.detectors.trimming import trimmed_rows
from askance.errors import require
from askance.kernels.arrays import Floats, Ints, require_shape
from askance.kernels.compiled import light_kernel

# Keeps the density of more than k identical rows finite.
_TINY = 1e-10


@dataclass(frozen=True, eq=False)
class LocalOutlierFactor(NeighbourDetector):
    """Scores the density around a row's k neighbours over the density around the row; 1 is usual.

    `explain` divides the score by each feature's squared distance to those neighbours.
    """

    name = "lof"
    radius: Floats
    density: Floats

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        k: int = 20,
        sample_size: int = 1024,
        least_radius: float = 0.0,
        trim: float = 0.0,
        seed: int = 0,
    ) -> Self:
        """`least_radius` is a floor under each reference's k-distance, as a share of the mean one.

        Above 0 it departs from the paper, so that a row beside a pile of duplicates stays ordinary.
        `trim` is the share of rows, the strangest to a forest, kept out of the references.
        """
        require_at_least(1, k=k)
        require_at_least(2, sample_size=sample_size)
        require_at_least(0, least_radius=least_radius)
        references = trimmed_rows(X, sample_size, trim, seed).copy()
        k = min(k, len(references) - 1)
        # A reference's nearest row is itself, or a duplicate that serves as well.
        search = KNearestNeighbours(references.shape[1], references, k + 1)
        distances, indices = (found[:, 1:] for found in search.nearest(references))
        radius = np.maximum(distances[:, -1], least_radius * distances[:, -1].mean())
        density = 1 / (np.maximum(distances, radius[indices]).mean(axis=1) + _TINY)
        return cls(references.shape[1], references, k, radius, density)

    def _validate(self) -> None:
        super()._validate()
        require_shape(self.radius, len(self.references))
        require_shape(self.density, len(self.references))
        require((self.density > 0).all(), "a density is not positive")

    def _score_neighbours(
        self, distances: Floats, indices: Ints, scores: Floats, evidence: Floats
    ) -> None:
        _outlier_factor(distances, indices, scores, evidence, self.radius, self.density)


@light_kernel
def _outlier_factor(
    distances: Floats,
    indices: Ints,
    scores: Floats,
    evidence: Floats,
    radius: Floats,
    density: Floats,
) -> None:
    k = distances.shape[1]
    for row in range(len(scores)):
        reach = around = 0.0
        for rank in range(k):
            reach += max(distances[row, rank], radius[indices[row, rank]])
            around += density[indices[row, rank]]
        scores[row] = around / k * (reach / k + _TINY)
        if len(evidence):
            rescale(evidence, row, scores[row])
