"""The strangest transactions, in a form that is safe to pass around."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askance.evaluation.period import time_text
from askance.evaluation.scored_rows import ScoredTable
from askance.features.masking import masked
from askance.features.schema import Schema
from askance.kernels.arrays import Bools, Floats, Ints
from askance.tables.cells import as_text
from askance.tables.table import Table
from askance.tables.values import SPACE, WHOLE_WITH_POINT

# An amount this large may be a phone or card number in the wrong column.
LONG_AMOUNT = 1e8


@dataclass(frozen=True)
class TopRow:
    row: int  # counted from 1 over all the data, without headers
    time: str | None
    amount: float | None
    keys: dict[str, str | None]  # masked
    score: float
    flagged: bool
    fraud: bool | None
    reasons: list[str]


def highest(scores: Floats, count: int, among: Bools | None = None) -> Ints:
    """Ties go to the earlier row, as they do in `askance score --top`."""
    rows = np.arange(len(scores)) if among is None else np.flatnonzero(among)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def top_rows(
    schema: Schema, table: Table, scored: ScoredTable, labels: Floats, chosen: Ints
) -> list[TopRow]:
    rows, positions = scored.rows, scored.rows.positions[chosen]
    names = [*schema.id_columns, *(name for field in schema.entities for name in field.columns)]
    keys = texts_at(table, names, positions)
    return [
        TopRow(
            row=position + 1,
            time=time_text(schema, rows.times[row]),
            amount=_amount(rows.amounts[row]),
            keys={column: key and masked(key) for column, key in keys[position].items()},
            score=float(rows.scores[row]),
            flagged=bool(rows.flagged[row]),
            fraud=None if math.isnan(labels[row]) else bool(labels[row]),
            reasons=[reason["text"] for reason in scored.reasons.get(position, ())],
        )
        for row, position in zip(chosen.tolist(), positions.tolist(), strict=True)
    ]


def texts_at(
    table: Table, names: Sequence[str], positions: Ints
) -> dict[int, dict[str, str | None]]:
    """Some cells, by position and column."""
    columns = list(dict.fromkeys(filter(None, map(table.find, names))))
    keys: dict[int, dict[str, str | None]] = {position: {} for position in positions.tolist()}
    for chunk in table.chunks(columns) if columns else ():
        here = positions[(positions >= chunk.start) & (positions < chunk.start + len(chunk))]
        for column in columns if len(here) else ():
            texts = as_text(chunk.frame[column].gather(here - chunk.start)).str.strip_chars(SPACE)
            texts = texts.str.replace(WHOLE_WITH_POINT, "$1")
            for position, text in zip(here.tolist(), texts, strict=True):
                keys[position][column] = text or None
    return keys


def _amount(value: float) -> float | None:
    if math.isnan(value):
        return None
    # The largest floats would round up to infinity.
    return float(value if abs(value) < LONG_AMOUNT else f"{min(max(value, -1e308), 1e308):.4g}")
