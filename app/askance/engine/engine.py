"""Deciding a batch: the one path for the service, files, replay and Python."""

import numpy as np

from askance.features.batch import Batch
from askance.kernels.arrays import Array, Floats
from askance.model.calibration import BASELINE
from askance.model.decision import NO_RULE, Decision, Heading
from askance.model.explanation import reasons
from askance.model.pipeline import Pipeline


class Engine:
    def __init__(self, model: Pipeline) -> None:
        self.model = model
        detectors = tuple(detector.name for detector in model.scorer.detectors)
        self.heading = Heading(model.version, BASELINE, model.schema.names, detectors)

    def decide(
        self, batch: Batch, times: Floats, facts: Array | None, *, explain: bool = True
    ) -> Decision:
        """`facts` are what each row saw of history; without them it is left out.

        Unless asked to `explain`, only flagged rows pay for attributions, and others' are zero.
        """
        model = self.model
        scored = explained = model.score_batch(batch, times, facts, explain=explain)
        (rows,) = (places,) = scored.flagged.nonzero()
        attributions = scored.attributions
        if not explain:
            few = None if facts is None else facts[rows]
            explained, places = (
                model.score_batch(batch.take(rows), times[rows], few),
                np.arange(len(rows)),
            )
            attributions = np.zeros(scored.missing.shape)
            attributions[rows] = explained.attributions
        count, chances = len(times), scored.fraud_probabilities
        return Decision(
            self.heading,
            scored.scores,
            scored.p_values,
            np.full(count, np.nan) if chances is None else chances,
            attributions,
            scored.evidence.scores.T,
            scored.flagged.astype(np.uint8),
            np.full(count, NO_RULE, np.int16),
            scored.flagged,
            np.full(count, scored.degraded),
            scored.missing,
            scored.detector_flags,
            np.zeros((count, 0), np.bool_),
            {
                row: reasons(model, explained, place)
                for row, place in zip(rows.tolist(), places.tolist(), strict=True)
            },
            scored,
        )
