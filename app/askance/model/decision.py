"""What was decided about a batch. JSON, tensors, frames and the journal are views of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress, pairwise, repeat, starmap
from typing import Self, get_args

import msgspec
import numpy as np

from askance.answer import (
    Answer,
    OutcomeName,
    Printable,
    Reason,
    object_with,
    printable,
    printable_opinion,
)
from askance.kernels.arrays import Array, Bools, Bytes, Floats
from askance.model.scores import Scores

OUTCOME_NAMES: tuple[OutcomeName, ...] = get_args(OutcomeName)
NO_RULE = -1
_NO_REASONS: list[Reason] = []


class Outcome(IntEnum):
    APPROVE = 0
    REVIEW = 1
    DECLINE = 2


@dataclass(frozen=True)
class Heading:
    """What a decision's columns stand for."""

    model: str
    baseline: float
    fields: tuple[str, ...]
    detectors: tuple[str, ...]
    policy: str | None = None  # its version
    rules: tuple[str, ...] = ()  # the names of all that can decide: rules and lists


@dataclass(slots=True)
class Decision:
    heading: Heading
    scores: Floats
    p_values: Floats
    fraud_probabilities: Floats  # NaN unless the model has learned from labels
    attributions: Floats  # (rows, fields)
    detector_scores: Floats  # (rows, detectors)
    outcomes: Bytes
    rules: Array  # int16: the place in `heading.rules` of what decided, or NO_RULE
    flagged: Bools
    degraded: Bools
    missing: Bools  # (rows, fields)
    detector_flags: Bools  # (rows, detectors)
    hits: Bools  # (rows, rules): each that held, whether or not it decided
    reasons: dict[int, list[Reason]]  # by row, for the flagged
    # The working behind it, which is not stored.
    scored: Scores | None = None
    undecided: Bools | None = None  # (rows, rules): each that met an unknown value

    def __len__(self) -> int:
        return len(self.scores)

    def answers(
        self, ids: Sequence[object], decision_ids: Sequence[str | None] | None = None
    ) -> list[Answer]:
        answers: list[Answer] = msgspec.to_builtins(
            self.printable([None] * len(self), decision_ids)
        )
        for answer, id_ in zip(answers, ids, strict=True):
            answer["id"] = id_  # of whatever type it is
        return answers

    def printable(
        self, ids: Sequence[object], decision_ids: Sequence[str | None] | None = None
    ) -> list[Printable]:
        """Made a column at a time, in the order of `Answer`'s fields."""
        heading, rows = self.heading, range(len(self))
        values, flags = self.detector_scores.ravel().tolist(), self.detector_flags.ravel().tolist()
        # Each row takes its own run from these.
        opinions = [map(printable_opinion, values, flags)] * len(heading.detectors)
        missing: Iterable[list[str]] = repeat([])
        if 1 in self.missing.tobytes():
            missing = [[*compress(heading.fields, own)] for own in self.missing.tolist()]
        return [
            *map(
                printable,
                ids,
                decision_ids or repeat(None),
                self.scores.tolist(),
                self.p_values.tolist(),
                self.flagged.tolist(),
                [chance if chance >= 0 else None for chance in self.fraud_probabilities.tolist()],
                map(OUTCOME_NAMES.__getitem__, self.outcomes.tolist()),
                map((*heading.rules, None).__getitem__, self.rules.tolist()),
                repeat(heading.baseline),
                starmap(object_with(heading.fields), self.attributions.tolist()),
                map(self.reasons.get, rows, repeat(_NO_REASONS)),
                map(object_with(heading.detectors), *opinions),
                missing,
                self.degraded.tolist(),
                repeat(heading.model),
            )
        ]

    def packed(self) -> Bytes:
        """All but the reasons, as one row of bytes for each payment. This is a stored format."""
        column = np.newaxis
        numbers = (
            self.scores[:, column],
            self.p_values[:, column],
            self.fraud_probabilities[:, column],
            self.attributions,
            self.detector_scores,
        )
        bits = (
            self.flagged[:, column],
            self.degraded[:, column],
            self.missing,
            self.detector_flags,
            self.hits,
        )
        parts = (
            np.ascontiguousarray(np.concatenate(numbers, 1)).view(np.uint8),
            self.rules.view(np.uint8).reshape(-1, 2),
            self.outcomes[:, column],
            np.packbits(np.concatenate(bits, 1), 1),
        )
        return np.ascontiguousarray(np.concatenate(parts, 1))

    @classmethod
    def unpacked(cls, heading: Heading, packed: Bytes, reasons: dict[int, list[Reason]]) -> Self:
        fields, detectors = len(heading.fields), len(heading.detectors)
        floats, rules, outcomes, bits = _split(packed, 8 * (3 + fields + detectors), 2, 1)
        numbers, attributions, detector_scores = _split(floats.copy().view(np.float64), 3, fields)
        marks, missing, detector_flags, hits, _ = _split(
            np.unpackbits(bits, 1).view(np.bool_), 2, fields, detectors, len(heading.rules)
        )
        return cls(
            heading,
            numbers[:, 0],
            numbers[:, 1],
            numbers[:, 2],
            attributions,
            detector_scores,
            outcomes[:, 0],
            rules.copy().view(np.int16)[:, 0],
            marks[:, 0],
            marks[:, 1],
            missing,
            detector_flags,
            hits,
            reasons,
        )


def _split(matrix: Array, *widths: int) -> list[Array]:
    """Runs of columns of these widths, and then the rest."""
    edges = [sum(widths[:at]) for at in range(len(widths) + 1)]
    return [matrix[:, start:end] for start, end in pairwise([*edges, matrix.shape[1]])]
