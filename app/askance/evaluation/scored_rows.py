"""One pass over a table that keeps what an evaluation needs of each row."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from askance.engine.table_scoring import Piece, TableScoring
from askance.features.batch import Batch
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.pipeline import Model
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


def score_table(model: Model, scoring: TableScoring, count: int) -> ScoredTable:
    rows: Rows | None = None
    best: list[Piece] = []
    for positions, part, candidates in scoring.map(partial(_judged, model)):
        rows = rows or Rows._make(np.empty((count, *one.shape[1:]), one.dtype) for one in part)
        for whole, values in zip(rows, part, strict=True):
            whole[positions] = values
        joined = _joined([*best, candidates])
        best = [_strangest(joined, rows.scores[joined.positions])]
    assert rows
    return ScoredTable(rows, best[0])


def _judged(model: Model, piece: Piece) -> tuple[Ints, Rows, Piece]:
    verdicts = model.score_batch(piece.batch, piece.batch.times, piece.facts, explain=False)
    flagged, findings = verdicts.flagged, verdicts.findings
    # Only flagged rows pay for an explanation.
    few, leading = piece.take(flagged), np.full(len(flagged), -1)
    leading[flagged] = model.score_batch(few.batch, few.batch.times, few.facts).attributions.argmax(
        1
    )
    rows = Rows(
        verdicts.scores,
        verdicts.p_values,
        flagged,
        findings.scores.T,
        findings.surprises > verdicts.detector_bar,
        leading,
        piece.batch.times,
        row_hashes(piece.batch),
    )
    return piece.positions, rows, _strangest(piece, verdicts.scores)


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
