"""Mahalanobis distance, from a classical or a robust covariance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors import mcd
from askance.detectors.affine import TILE, padded
from askance.detectors.base import Detector, require_at_least, standardised
from askance.detectors.quadratic import form_panels, form_terms, quadratic_form
from askance.detectors.trimming import trimmed_rows
from askance.errors import require
from askance.kernels.arrays import Floats, require_shape
from askance.kernels.compiled import kernel


@dataclass(frozen=True, eq=False)
class Mahalanobis(Detector):
    """Scores the distance d (not its square) from the centre, in the data's own ellipsoid.

    `explain` gives each feature's term of the quadratic form, over d; rows sum to d.
    """

    name = "mahalanobis"
    centre: Floats
    precision: Floats

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        robust: bool = True,
        support: float = 0.5,
        starts: int = 30,
        ridge: float = 1e-6,
        trim: float = 0.0,
        sample_size: int = 8192,
        seed: int = 0,
    ) -> Self:
        """FastMCD keeps a share `support` of the rows. It sets out from `starts` random subsets
        or, given none, from all rows.

        `ridge` is a share of each variance. `trim` is the share of rows, the strangest to a forest,
        left out beforehand.
        """
        require(0.5 <= support <= 1, "support must be between 0.5 and 1")
        require_at_least(1e-12, ridge=ridge)
        require_at_least(0, starts=starts)
        require_at_least(2, sample_size=sample_size)
        rows, mean, spread = standardised(trimmed_rows(X, sample_size, trim, seed))
        if robust:
            centre, covariance = mcd.robust(
                rows, ridge, support, starts, np.random.default_rng(seed)
            )
        else:
            centre, covariance = mcd.classical(rows, ridge)
        precision = np.linalg.inv(covariance) / np.outer(spread, spread)
        return cls(len(mean), mean + centre * spread, precision)

    def threshold(self, rate: float = 0.025) -> float:
        """The distance that a share `rate` of Gaussian rows exceeds, by the chi-squared law."""
        require(0 < rate < 1, "rate must be between 0 and 1")
        return float(np.sqrt(mcd.chi_squared_quantile(self.features, rate)))

    def _validate(self) -> None:
        require_shape(self.centre, self.features)
        require_shape(self.precision, self.features, self.features)

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _distances(rows, scores, evidence, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        return padded(self.centre), form_panels(self.precision)


@kernel
def _distances(
    rows: Floats, scores: Floats, evidence: Floats, centre: Floats, panels: Floats
) -> None:
    scratch = np.empty((2, min(TILE, len(rows)), len(centre)))
    for first in range(0, len(rows), TILE):
        quadratic_form(rows[first : first + TILE], centre, panels, scratch, scores[first:])
    for row in range(len(rows)):
        scores[row] = np.sqrt(scores[row])
    for first in range(0, len(evidence), TILE):
        form_terms(rows[first : first + TILE], centre, panels, scratch, evidence[first:])
    for row in range(len(evidence)):
        share = 1 / scores[row] if scores[row] else 0.0
        for feature in range(evidence.shape[1]):
            evidence[row, feature] *= share
