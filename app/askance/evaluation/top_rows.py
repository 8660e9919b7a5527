"""The strangest transactions, in a form that is safe to pass around."""

import math
from dataclasses import dataclass
from datetime import datetime

from askance.engine.engine import Engine
from askance.engine.model import Model
from askance.engine.table_scoring import Piece
from askance.features.schema import Schema
from askance.kernels.arrays import Floats, Ints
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


def top_rows(model: Model, table: Table, piece: Piece, labels: Floats) -> list[TopRow]:
    schema, batch = model.schema, piece.batch
    decision = Engine(model).decide(batch, batch.times, piece.facts)
    keys = _masked_keys(schema, table, piece.positions)
    return [
        TopRow(
            row=position + 1,
            time=_time(schema, batch.times[row]),
            amount=_amount(batch.numbers[row, 0]) if schema.has_amount else None,
            keys=keys[position],
            score=float(decision.scores[row]),
            flagged=bool(decision.flagged[row]),
            fraud=None if math.isnan(labels[position]) else bool(labels[position]),
            reasons=[reason["text"] for reason in decision.reasons.get(row, ())],
        )
        for row, position in enumerate(piece.positions.tolist())
    ]


def masked(key: str) -> str:
    """The last third of a key, and never more than four characters."""
    return "••" + key[len(key) - min(len(key) // 3, 4) :]


def _masked_keys(schema: Schema, table: Table, positions: Ints) -> dict[int, dict[str, str | None]]:
    names = [*schema.id_columns, *(name for field in schema.entities for name in field.columns)]
    columns = list(dict.fromkeys(filter(None, map(table.find, names))))
    keys: dict[int, dict[str, str | None]] = {position: {} for position in positions.tolist()}
    for chunk in table.chunks(columns) if columns else ():
        here = positions[(positions >= chunk.start) & (positions < chunk.start + len(chunk))]
        for column in columns if len(here) else ():
            texts = as_text(chunk.frame[column].gather(here - chunk.start)).str.strip_chars(SPACE)
            texts = texts.str.replace(WHOLE_WITH_POINT, "$1")
            for position, text in zip(here.tolist(), texts, strict=True):
                keys[position][column] = masked(text) if text else None
    return keys


def _time(schema: Schema, seconds: float) -> str | None:
    if math.isnan(seconds):
        return None
    moment = datetime.fromtimestamp(seconds, schema.zone)
    return moment.strftime("%Y-%m-%d" if schema.dates_only else "%Y-%m-%d %H:%M:%S")


def _amount(value: float) -> float | None:
    if math.isnan(value):
        return None
    # The largest floats would round up to infinity.
    return float(value if abs(value) < LONG_AMOUNT else f"{min(max(value, -1e308), 1e308):.4g}")
