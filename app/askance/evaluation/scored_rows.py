"""One pass over a table that keeps what an evaluation needs of each row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askance.engine.table_scoring import Piece, TableScoring
from askance.features.batch import Batch
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.decision import Decision
from askance.training.sketch import row_hashes

_STRANGEST = 20


class Rows(NamedTuple):
    scores: Floats
    p_values: Floats
    flagged: Bools
    detector_scores: Floats  # (rows, detectors)
    detector_flags: Bools  # (rows, detectors)
    leading: Ints  # the field with the largest attribution, or -1 where not flagged
    times: Floats
    hashes: Array


@dataclass(frozen=True)
class ScoredTable:
    rows: Rows  # in the table's order
    strangest: Piece  # strangest first


def score_table(scoring: TableScoring, count: int) -> ScoredTable:
    rows: Rows | None = None
    best: list[Piece] = []
    for positions, part, candidates in scoring.map(_kept):
        rows = rows or Rows._make(np.empty((count, *one.shape[1:]), one.dtype) for one in part)
        for whole, values in zip(rows, part, strict=True):
            whole[positions] = values
        joined = _joined([*best, candidates])
        best = [_strangest(joined, rows.scores[joined.positions])]
    assert rows
    return ScoredTable(rows, best[0])


def _kept(piece: Piece, decision: Decision) -> tuple[Ints, Rows, Piece]:
    flagged, leading = decision.flagged, np.full(len(decision), -1)
    leading[flagged] = decision.attributions[flagged].argmax(1)
    rows = Rows(
        decision.scores,
        decision.p_values,
        flagged,
        decision.detector_scores,
        decision.detector_flags,
        leading,
        piece.batch.times,
        row_hashes(piece.batch),
    )
    return piece.positions, rows, _strangest(piece, decision.scores)


def _strangest(piece: Piece, scores: Floats) -> Piece:
    """Ties go to the earlier row, as they do in `askance score --top`."""
    high = np.flatnonzero(scores >= np.sort(scores)[-_STRANGEST:][0])
    return piece.take(high[np.lexsort((piece.positions[high], -scores[high]))[:_STRANGEST]])


def _joined(pieces: list[Piece]) -> Piece:
    facts = [piece.facts for piece in pieces if piece.facts is not None]
    return Piece(
        np.concatenate([piece.positions for piece in pieces]),
        Batch.join([piece.batch for piece in pieces]),
        np.concatenate(facts) if facts else None,
    )
