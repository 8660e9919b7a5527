"""A training table as arrays, read once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from askance.engine.labels import Hashing, plain_hashes
from askance.engine.period import Period
from askance.engine.repeated_ids import RepeatedRows, repeated
from askance.engine.row_labels import LabelEntries, label_columns, own_labels
from askance.engine.settling import declined_rows
from askance.errors import require
from askance.features.batch import Batch
from askance.features.from_table import TableDecoder
from askance.features.schema import Schema
from askance.kernels.arrays import Array, Bools
from askance.tables.table import Table
from askance.training.sketch import row_hashes


class Decoded(NamedTuple):
    batch: Batch
    ids: Array  # hashed, with 0 for none
    labels: LabelEntries  # those that came with the rows
    declined: Bools

    def only(self, rows: Bools) -> "Decoded":
        labels = self.labels.take(rows[self.labels.rows])
        labels = labels._replace(rows=(rows.cumsum() - 1)[labels.rows])
        return Decoded(self.batch.take(rows), self.ids[rows], labels, self.declined[rows])

    def until(self, moment: str | None, schema: Schema, notes: list[str]) -> "Decoded":
        kept = Period.of(schema, None, moment).holds(self.batch.times)
        require(kept.any() or moment is None, "no payment lies before --until")
        if kept.all():
            return self
        notes.append(f"{(~kept).sum():,} rows were left out by --until.")
        return self.only(kept)

    def then(self, later: "Decoded") -> "Decoded":
        labels = later.labels._replace(rows=later.labels.rows + len(self.ids))
        return Decoded(
            Batch.join([self.batch, later.batch]),
            np.append(self.ids, later.ids),
            LabelEntries.join(self.labels, labels),
            np.append(self.declined, later.declined),
        )


def decode_table(
    table: Table,
    schema: Schema,
    decoder: TableDecoder,
    label: str | None,
    progress: Callable[[float], None],
    hashing: Hashing = plain_hashes,
) -> Decoded:
    rows = table.rows
    batch = Batch(
        np.empty((rows, len(schema.numeric))),
        np.empty((rows, len(schema.hashed)), np.uint64),
        np.empty(rows),
    )
    ids, own, labelling = np.zeros(rows, np.uint64), [], label_columns(table, label)
    columns = list(dict.fromkeys([*decoder.columns, *labelling]))
    for chunk in table.chunks(columns, max(4_000_000 // len(columns), 1)):
        part = slice(chunk.start, chunk.start + len(chunk))
        for whole, decoded in zip(batch, decoder.decode(chunk), strict=True):
            whole[part] = decoded
        if schema.id_columns:
            texts = decoder.id_texts(chunk)
            ids[part][texts.is_not_null().to_numpy()] = hashing(texts.drop_nulls())
        own.append(own_labels(chunk, labelling, schema))
        progress(part.stop / rows)
    return Decoded(batch, ids, LabelEntries.join(*own), declined_rows(table))


def one_id_for_each_payment(table: Table, schema: Schema, batch: Batch, ids: Array) -> Array:
    """Rows that share an id must be one payment, unless the id was only inferred."""
    rows = RepeatedRows(schema, repeated(ids), table.where)
    others = np.isin(ids, rows.ids)
    others[np.concatenate(rows.sort_out(batch, ids, np.arange(len(ids))))] = False
    ids = ids.copy()
    ids[others] ^= row_hashes(batch.take(others))
    return ids
