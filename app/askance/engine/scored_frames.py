"""A table's own columns with the results beside them, as `askance score` writes them."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from askance.engine.engine import Engine
from askance.engine.table_scoring import Piece, TableScoring
from askance.errors import require
from askance.model.decision import Decision
from askance.tables.table import Table

_RESULTS = pl.Schema(
    {"score": pl.Float64, "p_value": pl.Float64, "flagged": pl.Boolean, "reasons": pl.String}
)
_POSITION = "position"


def scored_frames(
    engine: Engine, table: Table, note: Callable[[str], None] = lambda _: None
) -> Iterator[pl.DataFrame]:
    scoring = TableScoring(engine, table)
    for text in scoring.notes():
        note(text)
    results: Iterator[pl.DataFrame] = scoring.map(_results)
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


def _results(piece: Piece, decision: Decision) -> pl.DataFrame:
    reasons = pl.Series([""]).new_from_index(0, len(decision))
    if decision.reasons:
        texts = [" | ".join(one["text"] for one in found) for found in decision.reasons.values()]
        reasons = reasons.scatter(list(decision.reasons), texts)
    columns = (decision.scores, decision.p_values, decision.flagged, reasons)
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
