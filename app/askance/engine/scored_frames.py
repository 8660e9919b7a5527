"""A table's own columns with the results beside them, as `askance score` writes them."""

from collections import Counter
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
POSITION = "position"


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
    results, chunks = scoring.map_beside_table(results_of)
    if not scoring.ordered:
        results = iter([pl.concat(results).sort(POSITION)])
    frames = beside_inputs(engine, chunks, results, scored)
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


def results_of(piece: Piece, decision: Decision) -> pl.DataFrame:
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
    return pl.DataFrame({**results, POSITION: piece.positions})


def counts_of(engine: Engine, frame: pl.DataFrame) -> Counter[str]:
    """Of rows, flags and outcomes."""
    outcomes = dict(frame["outcome"].value_counts().rows()) if engine.policy else {}
    return Counter({"rows": len(frame), "flagged": int(frame["flagged"].sum()), **outcomes})


def beside_inputs(
    engine: Engine,
    chunks: Iterable[Chunk],
    results: Iterator[pl.DataFrame],
    scored: Callable[[pl.DataFrame], None] = lambda _: None,
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """`results` are of the chunks' rows, in their order."""
    none = pl.DataFrame(schema=_RESULTS | (_POLICY_RESULTS if engine.policy else {}))
    parts = chain((part.drop(POSITION) for part in results), [none])
    ready = next(parts)
    for chunk in chunks:
        renamed, columns = {}, set(chunk.frame.columns)
        for name in columns.intersection(ready.columns):
            renamed[name] = name
            while renamed[name] in columns:
                renamed[name] = f"input_{renamed[name]}"
        while len(ready) < len(chunk):
            ready = pl.concat([ready, next(parts)])
        frame = chunk.frame.rename(renamed).hstack(ready.head(len(chunk)))
        scored(frame)
        yield chunk, frame
        ready = ready.slice(len(chunk))
