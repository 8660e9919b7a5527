"""Features in, verdicts out: scaling, detectors, blend and calibration."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askance.detectors import Detector
from askance.errors import require
from askance.features.scaling import Scaler
from askance.kernels.arrays import Floats, require_shape
from askance.model.blend import Blend
from askance.model.boosting import Boosting
from askance.model.calibration import Calibration
from askance.model.odds import Odds


class Evidence(NamedTuple):
    scaled: Floats  # (rows, features)
    scores: Floats  # (detectors, rows), each on its own scale
    blended: Floats  # (rows,)
    surprises: Floats  # (rows, detectors)
    parts: Floats  # (rows or none, features): what each adds to the evidence


@dataclass(frozen=True, eq=False)
class Scorer:
    scaler: Scaler
    detectors: tuple[Detector, ...]
    blend: Blend
    calibration: Calibration
    boosting: Boosting | None = None
    odds: Odds | None = None  # of the trees' margin, or else of the blended surprise

    def __post_init__(self) -> None:
        features = len(self.scaler.spread)
        fitting = [detector for detector in self.detectors if detector.features == features]
        require(
            len(fitting) == len(self.detectors) == len(self.blend.tails),
            "the detectors do not fit the features",
        )
        if self.boosting:
            require_shape(self.boosting.familiar, features)
        if self.blend.logistic:
            require_shape(self.blend.logistic.weights, features + 1)

    def examine(self, features: Floats, *, explain: bool) -> Evidence:
        scaled = self.scaler.apply(features)
        scores, evidence = run_detectors(self.detectors, scaled, explain=explain)
        return Evidence(scaled, scores, *self.blend.apply(scaled, scores, evidence))

    def detector_bar(self, flag_rate: float) -> float:
        """A detector flags above this surprise. In a vote it is the model's own bar, so that a
        flag means that enough of them agree."""
        return self.calibration.bar(flag_rate) if self.blend.vote > 1 else -math.log(flag_rate)


def run_detectors(
    detectors: tuple[Detector, ...], scaled: Floats, *, explain: bool
) -> tuple[Floats, Floats]:
    rows, features = scaled.shape
    scores = np.empty((len(detectors), rows))
    evidence = np.empty((len(detectors), rows if explain else 0, features))
    for index, detector in enumerate(detectors):
        detector.run(scaled, scores[index], evidence[index])
    return scores, evidence
