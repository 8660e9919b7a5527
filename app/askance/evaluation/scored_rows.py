"""One pass over a table that keeps what an evaluation needs of each row."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from askance.answer import Reason
from askance.engine.table_scoring import Piece, TableScoring
from askance.features.schema import Schema
from askance.kernels.arrays import Array, Bools, Bytes, Floats, Ints
from askance.model.decision import Decision
from askance.training.sketch import row_hashes


class Rows(NamedTuple):
    positions: Ints  # in the table
    scores: Floats
    p_values: Floats
    fraud_probabilities: Floats
    flagged: Bools
    detector_scores: Floats  # (rows, detectors)
    detector_flags: Bools  # (rows, detectors)
    leading: Ints  # the field with the largest attribution, or -1 where not flagged
    outcomes: Bytes
    rules: Array
    hits: Bytes  # (rows, rules / 8): a bit for each rule
    undecided: Bytes  # likewise
    times: Floats
    amounts: Floats
    entities: Array  # (rows, entities): tokens
    currencies: Array  # (rows, 1 or none): tokens
    hashes: Array


@dataclass(frozen=True)
class ScoredTable:
    rows: Rows  # in the table's order
    reasons: dict[int, list[Reason]]  # by position, for the flagged

    def take(self, which: Bools) -> "ScoredTable":
        if which.all():
            return self
        return ScoredTable(Rows._make(column[which] for column in self.rows), self.reasons)


def score_table(scoring: TableScoring, schema: Schema, count: int) -> ScoredTable:
    rows: Rows | None = None
    reasons = {}
    for part, found in scoring.map(partial(_kept, schema)):
        rows = rows or Rows._make(np.empty((count, *one.shape[1:]), one.dtype) for one in part)
        columns: tuple[Any, ...] = rows
        for whole, values in zip(columns, part, strict=True):
            whole[part.positions] = values
        reasons.update({int(part.positions[row]): texts for row, texts in found.items()})
    assert rows
    return ScoredTable(rows, reasons)


def bit(packed: Bytes, rule: int) -> Bools:
    return (packed[:, rule // 8] & (128 >> rule % 8)).astype(bool)


def _kept(schema: Schema, piece: Piece, decision: Decision) -> tuple[Rows, dict[int, list[Reason]]]:
    flagged, leading = decision.flagged, np.full(len(decision), -1)
    leading[flagged] = decision.attributions[flagged].argmax(1)
    batch, entities = piece.batch, len(schema.entities)
    assert decision.undecided is not None
    rows = Rows(
        piece.positions,
        decision.scores,
        decision.p_values,
        decision.fraud_probabilities,
        flagged,
        decision.detector_scores,
        decision.detector_flags,
        leading,
        decision.outcomes,
        decision.rules,
        np.packbits(decision.hits, axis=1),
        np.packbits(decision.undecided, axis=1),
        batch.times,
        batch.numbers[:, 0] if schema.has_amount else np.full(len(decision), np.nan),
        batch.tokens[:, :entities],
        batch.tokens[:, entities : entities + schema.has_currency],
        row_hashes(batch),
    )
    return rows, decision.reasons
