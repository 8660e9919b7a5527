"""A table's own columns with the results beside them, as `askance score` writes them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from askance.engine.table_scoring import Piece, TableScoring
from askance.errors import require
from askance.model.pipeline import Model
from askance.tables.table import Table

_RESULTS = pl.Schema(
    {"score": pl.Float64, "p_value": pl.Float64, "flagged": pl.Boolean, "reasons": pl.String}
)
_POSITION = "position"


def scored_frames(
    model: Model, table: Table, note: Callable[[str], None] = lambda _: None
) -> Iterator[pl.DataFrame]:
    scoring = TableScoring(model, table)
    for text in scoring.notes():
        note(text)
    results: Iterator[pl.DataFrame] = scoring.map(partial(_results, model))
    if not scoring.ordered:
        results = iter([pl.concat(results).sort(_POSITION)])
    return _beside_inputs(table, results)


def strangest(frames: Iterator[pl.DataFrame], top: int | None) -> Iterable[pl.DataFrame]:
    """The `top` highest scores, highest first; or, without it, the frames as they are."""
    if top is None:
        return frames
    require(top > 0, "--top must be at least 1")
    kept: list[pl.DataFrame] = []
    for frame in frames:
        ranked = pl.concat([*kept, frame]).sort("score", descending=True, maintain_order=True)
        kept = [ranked.head(top)]
    return kept


def _results(model: Model, piece: Piece) -> pl.DataFrame:
    verdicts = model.score_batch(piece.batch, piece.batch.times, piece.facts, explain=False)
    # Only flagged rows get reasons, so only they pay for an explanation.
    rows = np.flatnonzero(verdicts.flagged)
    few = piece.take(rows)
    explained = model.score_batch(few.batch, few.batch.times, few.facts)
    reasons = pl.Series([""]).new_from_index(0, len(piece.positions))
    if len(rows):
        texts = [[reason["text"] for reason in explained.reasons(row)] for row in range(len(rows))]
        reasons = reasons.scatter(rows, [" | ".join(sentences) for sentences in texts])
    columns = (verdicts.scores, verdicts.p_values, verdicts.flagged, reasons)
    return pl.DataFrame({**dict(zip(_RESULTS, columns, strict=True)), _POSITION: piece.positions})


def _beside_inputs(table: Table, results: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    renamed = {}
    for name in set(_RESULTS) & set(table.columns):
        renamed[name] = name
        while renamed[name] in table.columns:
            renamed[name] = f"input_{renamed[name]}"
    ready = pl.DataFrame(schema=_RESULTS)
    for chunk in table.chunks():
        while len(ready) < len(chunk):
            ready = pl.concat([ready, next(results).drop(_POSITION)])
        yield chunk.frame.rename(renamed).hstack(ready.head(len(chunk)))
        ready = ready.slice(len(chunk))
