"""A table's own columns with the results beside them, as `askance score` writes them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import polars as pl

from askance.engine.engine import Engine
from askance.engine.replayed_labels import replayed_labels
from askance.engine.table_scoring import Piece, TableScoring
from askance.errors import require
from askance.features.from_table import TableDecoder
from askance.model.decision import OUTCOME_NAMES, Decision
from askance.tables.options import ReadOptions
from askance.tables.table import Chunk, Source, Table

_RESULTS = pl.Schema(
    {"score": pl.Float64, "p_value": pl.Float64, "flagged": pl.Boolean, "reasons": pl.String}
)
_POLICY_RESULTS = pl.Schema({"outcome": pl.String, "rule": pl.String})
_POSITION = "position"


def scored_frames(
    engine: Engine,
    table: Table,
    *,
    top: int | None = None,
    labels: Source | None = None,
    label_delay: str | None = None,
    read: ReadOptions | None = None,
    note: Callable[[str], None] = lambda _: None,
    scored: Callable[[pl.DataFrame], None] = lambda _: None,
) -> Iterable[pl.DataFrame]:
    """In the table's order, or else the `top` highest scores. `scored` is shown every row."""
    require(top is None or top > 0, "--top must be at least 1")
    scoring = TableScoring(
        engine, table, replayed_labels(engine.model, table, labels, label_delay, read, note)
    )
    for text in scoring.notes():
        note(text)
    results: Iterator[pl.DataFrame] = scoring.map(_results)
    if not scoring.ordered:
        results = iter([pl.concat(results).sort(_POSITION)])
    schema = pl.Schema(_RESULTS | (_POLICY_RESULTS if engine.policy else {}))
    frames = _beside_inputs(table, results, schema, scored)
    if top is None:
        return (frame for _, frame in frames)
    decoder = TableDecoder(engine.model.schema, engine.model.key, table)

    def payments(chunk: Chunk, frame: pl.DataFrame) -> pl.Series:
        ids = decoder.id_texts(chunk)  # an inferred one may turn out to name several payments
        return ids + frame["score"].cast(pl.String) if engine.model.schema.id_inferred else ids

    return _strangest(((payments(chunk, frame), frame) for chunk, frame in frames), top)


def _strangest(frames: Iterator[tuple[pl.Series, pl.DataFrame]], top: int) -> list[pl.DataFrame]:
    """Rows of one id are one payment, which is listed once."""
    kept: list[pl.DataFrame] = []
    ids = pl.Series(dtype=pl.String)
    for more_ids, frame in frames:
        frame, ids = pl.concat([*kept, frame]), pl.concat([ids, more_ids])
        best = (
            pl.DataFrame({"id": ids, "score": frame["score"]})
            .with_row_index()
            .sort("score", descending=True, maintain_order=True)
            .filter(pl.col("id").is_null() | pl.col("id").is_first_distinct())
            .head(top)
        )
        kept, ids = [frame[best["index"]]], best["id"]
    return kept


def _results(piece: Piece, decision: Decision) -> pl.DataFrame:
    reasons = pl.Series([""]).new_from_index(0, len(decision))
    if decision.reasons:
        texts = [" | ".join(one["text"] for one in found) for found in decision.reasons.values()]
        reasons = reasons.scatter(list(decision.reasons), texts)
    columns = (decision.scores, decision.p_values, decision.flagged, reasons)
    results = dict(zip(_RESULTS, columns, strict=True))
    if decision.scored and decision.scored.fraud_probabilities is not None:
        results["fraud_probability"] = decision.fraud_probabilities
    if decision.heading.policy:
        results["outcome"] = pl.Series(OUTCOME_NAMES).gather(decision.outcomes)
        results["rule"] = pl.Series([*decision.heading.rules, None]).gather(decision.rules)
    return pl.DataFrame({**results, _POSITION: piece.positions})


def _beside_inputs(
    table: Table,
    results: Iterator[pl.DataFrame],
    schema: pl.Schema,
    scored: Callable[[pl.DataFrame], None],
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """`schema` is that of the results where there are none."""
    parts = chain((part.drop(_POSITION) for part in results), [pl.DataFrame(schema=schema)])
    ready, renamed = next(parts), {}
    for name in set(ready.columns) & set(table.columns):
        renamed[name] = name
        while renamed[name] in table.columns:
            renamed[name] = f"input_{renamed[name]}"
    for chunk in table.chunks():
        while len(ready) < len(chunk):
            ready = pl.concat([ready, next(parts)])
        frame = chunk.frame.rename(renamed).hstack(ready.head(len(chunk)))
        scored(frame)
        yield chunk, frame
        ready = ready.slice(len(chunk))
