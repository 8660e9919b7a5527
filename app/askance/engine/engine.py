"""Deciding a batch: the one path for the service, files, replay and Python."""

import time

import numpy as np

from askance.features.batch import Batch, local_times
from askance.kernels.arrays import Array, Bools, Floats
from askance.model.calibration import BASELINE
from askance.model.decision import Decision, Heading
from askance.model.explanation import reasons
from askance.model.pipeline import Pipeline
from askance.model.scores import Scores
from askance.policy.lists import Lists
from askance.policy.program import LIST_NAMES, NO_RULES, Payments, run
from askance.policy.rules import Policy

_NO_HISTORY = np.empty((0, 0))


class Engine:
    def __init__(
        self, model: Pipeline, policy: Policy | None = None, lists: Lists | None = None
    ) -> None:
        """The policy must have been loaded for this model. The lists may go on changing."""
        self.model, self.policy = model, policy
        self.lists = Lists() if lists is None else lists
        self._program = policy.program if policy else NO_RULES
        self._entities, self._reads_clock = len(model.schema.entities), self._program.reads_clock
        detectors = tuple(detector.name for detector in model.scorer.detectors)
        self.heading = Heading(
            model.version,
            BASELINE,
            model.schema.names,
            detectors,
            policy.version if policy else None,
            (*(policy.names if policy else ()), *LIST_NAMES),
        )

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
        chances = np.full(count, np.nan) if chances is None else chances
        outcomes, rules, hits, undecided = self._apply_policy(scored, chances)
        return Decision(
            self.heading,
            scored.scores,
            scored.p_values,
            chances,
            attributions,
            scored.evidence.scores.T,
            outcomes,
            rules,
            scored.flagged,
            np.full(count, scored.degraded),
            scored.missing,
            scored.detector_flags,
            hits,
            {
                row: reasons(model, explained, place)
                for row, place in zip(rows.tolist(), places.tolist(), strict=True)
            },
            scored,
            undecided,
        )

    def _apply_policy(self, scored: Scores, chances: Floats) -> tuple[Array, Array, Bools, Bools]:
        times, history = scored.times, self.policy.history if self.policy else None
        payments = Payments(
            scored.batch.numbers,
            scored.batch.tokens,
            scored.missing,
            times,
            local_times(self.model.schema, times) if self._reads_clock else times,
            history(scored.batch, scored.facts) if history else _NO_HISTORY,
            scored.scores,
            scored.p_values,
            chances,
            scored.flagged,
            scored.degraded,
            self._entities,
        )
        return run(self._program, payments, self.lists.slots, time.time())
