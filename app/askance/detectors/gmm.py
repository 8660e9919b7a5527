"""Gaussian mixture, with the number of components chosen by BIC."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.affine import TILE, padded
from askance.detectors.base import (
    Detector,
    require_at_least,
    rescale,
    standardised,
    training_rows,
)
from askance.detectors.em import fit_mixture
from askance.detectors.quadratic import form_panels, form_terms, quadratic_form
from askance.errors import require
from askance.kernels.arrays import Floats, require_shape
from askance.kernels.compiled import kernel


@dataclass(frozen=True, eq=False)
class GaussianMixture(Detector):
    """Scores -log density.

    `explain` divides the score's excess over its lower bound by each feature's term in the
    quadratic form of the likeliest component, weighted by how far that feature is from its centre:
    of two features that break a correlation, the one that moved gets the blame.
    """

    name = "gmm"
    centres: Floats
    precisions: Floats
    log_peaks: Floats  # each component's weighted log density at its centre

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        components: int | None = None,
        max_components: int = 8,
        trim: float = 0.0,
        ridge: float = 1e-3,
        sample_size: int = 8192,
        seed: int = 0,
    ) -> Self:
        """Without `components`, BIC picks up to `max_components`.

        `trim` is the share of rows, the least likely, left out of each step of fitting, so that
        anomalies get no component of their own. `ridge` is a share of each feature's variance.
        """
        most = max_components if components is None else components
        require_at_least(1, components=most)
        require_at_least(1e-12, ridge=ridge)
        require_at_least(2, sample_size=sample_size)
        require(0 <= trim <= 0.25, "trim must be between 0 and 0.25")
        rows, mean, spread = standardised(training_rows(X, sample_size, seed))
        best = fit_mixture(rows, most, trim, ridge, by_bic=components is None)
        return cls(
            len(mean),
            mean + best.centres * spread,
            best.precisions / np.outer(spread, spread),
            best.log_peaks - np.log(spread).sum(),
        )

    def explained(self, scores: Floats) -> Floats:
        """The score less its lower bound, -log of the sum of the components' peaks."""
        return scores - self._tables[-1]

    def _validate(self) -> None:
        components = len(self.log_peaks)
        require(components > 0, "the mixture has no component")
        require_shape(self.log_peaks, components)
        require_shape(self.centres, components, self.features)
        require_shape(self.precisions, components, self.features, self.features)

    def run(self, rows: Floats, scores: Floats, evidence: Floats) -> None:
        _mixture(rows, scores, evidence, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, Floats, float]:
        panels = padded(np.array([form_panels(precision) for precision in self.precisions]))
        floor = -float(np.logaddexp.reduce(self.log_peaks))
        # Far is by the narrowest component, unless that one has all but collapsed on a feature.
        variances = np.linalg.inv(self.precisions).diagonal(axis1=1, axis2=2)
        narrowest = np.maximum(variances.min(axis=0), variances.max(axis=0) / 10)
        return padded(self.centres), panels, self.log_peaks.copy(), 1 / np.sqrt(narrowest), floor


@kernel
def _mixture(
    rows: Floats,
    scores: Floats,
    evidence: Floats,
    centres: Floats,
    panels: Floats,
    log_peaks: Floats,
    scale: Floats,
    floor: float,
) -> None:
    components, features, tile = len(centres), rows.shape[1], min(TILE, len(rows))
    scratch, logs = np.empty((2, tile, centres.shape[1])), np.empty((components, tile))
    likeliest, members = np.empty(tile, np.int64), np.empty(tile, np.int64)
    terms = np.empty((tile, features))
    for first in range(0, len(rows), TILE):
        points = rows[first : first + TILE]
        for part in range(components):
            quadratic_form(points, centres[part], panels[part], scratch, logs[part])
        for lane in range(len(points)):
            best = 0
            for part in range(components):
                logs[part, lane] = log_peaks[part] - logs[part, lane] / 2
                best = part if logs[part, lane] > logs[best, lane] else best
            summed = 1.0
            for part in range(components):
                if part != best:
                    summed += np.exp(logs[part, lane] - logs[best, lane])
            scores[first + lane], likeliest[lane] = -logs[best, lane] - np.log(summed), best
        # A component's rows are explained together, so that its matrix is read once for them all.
        for part in range(components if len(evidence) else 0):
            count = 0
            for lane in range(len(points)):
                if likeliest[lane] == part:
                    for feature in range(features):
                        terms[count, feature] = points[lane, feature]
                    members[count], count = first + lane, count + 1
            form_terms(terms[:count], centres[part], panels[part], scratch, terms)
            for member in range(count):
                row = members[member]
                for feature in range(features):
                    far = abs(rows[row, feature] - centres[part, feature]) * scale[feature]
                    evidence[row, feature] = max(terms[member, feature], 0.0) * min(far, 1e6)
                rescale(evidence, row, scores[row] - floor)
