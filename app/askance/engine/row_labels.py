"""The labels of a table's rows, from a column of its own, a file of labels, or both."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from askance.engine.labels import (
    KNOWN_AT,
    Labels,
    in_order_of_standing,
    last_of_each,
    settlement_notes,
)
from askance.engine.settling import settled_truth, usual_wait
from askance.errors import require
from askance.features.from_table import TableDecoder
from askance.features.schema import Schema
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.tables.table import Chunk, Table


class LabelEntries(NamedTuple):
    """Labels of rows. A row may have several."""

    rows: Ints
    values: Floats  # 1 is fraud, 0 is genuine, NaN is withdrawn
    known_at: Floats

    def take(self, which: Array) -> "LabelEntries":
        return LabelEntries(self.rows[which], self.values[which], self.known_at[which])

    @staticmethod
    def join(*parts: "LabelEntries") -> "LabelEntries":
        empty = LabelEntries(np.empty(0, np.int64), np.empty(0), np.empty(0))
        return LabelEntries(*map(np.concatenate, zip(empty, *parts, strict=True)))


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Rows of one id are one payment, and share its label."""

    values: Floats  # the label that stands: 1, 0, or NaN for none
    known_at: Floats  # its own time, or the payment's plus the delay, or NaN
    truth: Floats  # `values`, but 0 where no label means genuine, and NaN where it is too early
    first: Bools  # the row that stands for its payment
    timed: LabelEntries  # every label with a time, by first row and then in order of time
    delay: float | None  # as given, or else as the labels' own times show it
    reading_notes: tuple[str, ...]
    settling_notes: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.reading_notes + self.settling_notes

    def payments(self) -> "RowLabels":
        """Of the first rows alone."""
        first = self.first
        timed = self.timed._replace(rows=(first.cumsum() - 1)[self.timed.rows])
        values, known_at, truth = self.values[first], self.known_at[first], self.truth[first]
        return replace(
            self, values=values, known_at=known_at, truth=truth, first=first[first], timed=timed
        )


def table_labels(
    table: Table,
    schema: Schema,
    key: bytes,
    label: str | None = None,
    labels: Labels | None = None,
    delay: float | None = None,
) -> RowLabels:
    """`label` is a column of the table, beside which a column `known_at` may give its times."""
    decoder = TableDecoder(schema, key, table)
    named = [*schema.id_columns, *(schema.time.read_from if schema.time else ())]
    named += label_columns(table, label)
    columns = [found for name in dict.fromkeys(named) if (found := table.find(name))]
    ids, times, own = [], [], []
    for chunk in table.chunks(columns):
        ids.append(decoder.ids(chunk))
        times.append(decoder.times(chunk))
        own.append(own_labels(chunk, label_columns(table, label), schema))
    return row_labels(
        np.concatenate(ids), np.concatenate(times), LabelEntries.join(*own), labels, delay
    )


def label_columns(table: Table, label: str | None) -> list[str]:
    return [label, *filter(None, [table.find(KNOWN_AT)])] if label else []


def own_labels(chunk: Chunk, columns: list[str], schema: Schema) -> LabelEntries:
    if not columns:
        return LabelEntries.join()
    values = chunk.labels(columns[0])
    known_at = chunk.instants(columns[1:], schema.zone) if columns[1:] else values * np.nan
    rows = chunk.start + np.arange(len(chunk))
    return LabelEntries(rows, values, known_at).take(~np.isnan(values))


def row_labels(
    ids: Array, times: Floats, own: LabelEntries, labels: Labels | None, delay: float | None
) -> RowLabels:
    """`ids` are hashed as the labels' are, and `own` are labels that came with the rows."""
    distinct, firsts, groups = np.unique(ids, return_index=True, return_inverse=True)
    first_row = np.where(ids == 0, np.arange(len(ids)), firsts[groups])
    first = first_row == np.arange(len(ids))
    notes: list[str] = []
    given = own._replace(rows=first_row[own.rows])
    if labels is not None:
        given = LabelEntries.join(given, _joined(labels, distinct, firsts, notes))
    given = given.take(in_order_of_standing(*given))
    notes += settlement_notes(given.rows, given.values)

    stands, stated = last_of_each(given.rows), ~np.isnan(given.known_at)
    as_of = max(np.nanmax(times, initial=-np.inf), given.known_at[stated].max(initial=-np.inf))
    paid = times[given.rows]
    if delay is None:
        frauds = given.take(stands & (given.values == 1) & stated)
        delay = usual_wait(times[frauds.rows], frauds.known_at, np.nanmax(times, initial=-np.inf))
    implied = paid + (np.nan if delay is None else delay)
    given = given._replace(known_at=np.where(stated, np.fmax(given.known_at, paid), implied))

    values, known_at = np.full((2, len(ids)), np.nan)
    values[given.rows[stands]] = given.values[stands]
    known_at[given.rows[stands]] = given.known_at[stands]
    timed = given.take((stated | stands) & ~np.isnan(given.known_at))
    timed = timed.take(last_of_each(timed.rows) | last_of_each(timed.known_at))
    confirmed = np.zeros(len(ids), bool)
    confirmed[given.rows[stated]] = True
    truth = np.full(len(ids), np.nan)
    settling: list[str] = []
    truth[first] = settled_truth(
        values[first], confirmed[first], times[first], as_of, delay, settling
    )
    values, known_at, truth = values[first_row], known_at[first_row], truth[first_row]
    return RowLabels(values, known_at, truth, first, timed, delay, tuple(notes), tuple(settling))


def _joined(labels: Labels, distinct: Array, firsts: Ints, notes: list[str]) -> LabelEntries:
    hashes = labels.hashes
    matched = np.isin(hashes, distinct)
    require(
        matched.any() or not len(labels),
        f"none of the {len(labels):,} labels has the id of any of these payments",
    )
    rows = firsts[distinct.searchsorted(hashes[matched])]
    notes += labels.notes
    if unmatched := int((~matched).sum()):
        notes.append(f"{unmatched:,} of {len(labels):,} labels match no payment here.")
    return LabelEntries(rows, labels.values[matched], labels.known_at[matched])
