"""What a model makes of a batch, as arrays."""

from dataclasses import dataclass

from askance.features.batch import Batch
from askance.kernels.arrays import Array, Bools, Floats
from askance.model.scorer import Evidence, Scorer


@dataclass(slots=True)
class Scores:
    scorer: Scorer
    batch: Batch
    times: Floats
    facts: Array | None
    features: Floats
    missing: Bools  # (rows, fields)
    evidence: Evidence
    scores: Floats
    p_values: Floats
    attributions: Floats  # (rows or none, fields)
    flagged: Bools
    detector_flags: Bools  # (rows, detectors)
    degraded: bool
    fraud_probabilities: Floats | None = None

    def overwrite(self, rows: Bools, other: "Scores") -> None:
        """Take these rows' results from another scorer with the same detectors."""
        for name in ("scores", "p_values", "flagged", "detector_flags", "fraud_probabilities"):
            getattr(self, name)[rows] = getattr(other, name)
        self.evidence.blended[rows] = other.evidence.blended
        if len(self.attributions):
            self.attributions[rows], self.evidence.parts[rows] = other.attributions, 0
            self.evidence.parts[rows, : other.evidence.parts.shape[1]] = other.evidence.parts
