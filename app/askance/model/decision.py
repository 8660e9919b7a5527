"""What was decided about a batch. JSON, tensors, frames and the journal are views of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from askance.answer import Answer, Reason
from askance.kernels.arrays import Bools, Floats
from askance.model.scores import Scores


@dataclass(frozen=True)
class Heading:
    """What a decision's columns stand for."""

    model: str
    baseline: float
    fields: tuple[str, ...]
    detectors: tuple[str, ...]


@dataclass(slots=True)
class Decision:
    heading: Heading
    scores: Floats
    p_values: Floats
    attributions: Floats  # (rows, fields)
    detector_scores: Floats  # (rows, detectors)
    flagged: Bools
    degraded: Bools
    missing: Bools  # (rows, fields)
    detector_flags: Bools  # (rows, detectors)
    reasons: dict[int, list[Reason]]  # by row, for the flagged
    scored: Scores | None = None  # the working behind it, which is not stored

    def __len__(self) -> int:
        return len(self.scores)

    def answers(self, ids: Sequence[object]) -> list[Answer]:
        heading, reasons = self.heading, self.reasons
        fields, any_missing = heading.fields, 1 in self.missing.tobytes()
        rows = zip(
            ids,
            self.scores.tolist(),
            self.p_values.tolist(),
            self.flagged.tolist(),
            self.attributions.tolist(),
            self.detector_scores.tolist(),
            self.detector_flags.tolist(),
            self.degraded.tolist(),
            strict=True,
        )
        return [
            {
                "id": id_,
                "score": score,
                "p_value": p_value,
                "flagged": flagged,
                "baseline": heading.baseline,
                "attributions": dict(zip(fields, parts, strict=False)),
                "reasons": reasons.get(row, []),
                "detectors": {
                    name: {"score": value, "flagged": flag}
                    for name, value, flag in zip(heading.detectors, values, flags, strict=False)
                },
                "missing": [*compress(fields, self.missing[row].tolist())] if any_missing else [],
                "degraded": degraded,
                "model": heading.model,
            }
            for row, (id_, score, p_value, flagged, parts, values, flags, degraded) in enumerate(
                rows
            )
        ]
