"""Training on what the service decided and was told, with any older files beside it."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from askance.addresses import is_url
from askance.engine.labels import read_labels
from askance.engine.live.places import JOURNAL_FILE
from askance.engine.live.retry_keys import RetryKeys
from askance.engine.row_labels import LabelEntries
from askance.errors import require
from askance.features.from_table import TableDecoder
from askance.features.schema import Schema
from askance.features.secret import key_for_training, key_id
from askance.journal.database import Journal
from askance.journal.labels import Label, waiting
from askance.journal.lists import erasures
from askance.journal.payments import Payments, latest_schema, read_payments
from askance.kernels.arrays import Array, Floats
from askance.model.pipeline import ColumnRole
from askance.tables.table import Table
from askance.training.decoding import Decoded, decode_table, one_id_for_each_payment
from askance.training.options import TrainOptions
from askance.training.reading import TrainingData, with_presence
from askance.training.roles.assign import find_columns

_ROLES = {
    "time": ("time",),
    "amount": ("amount",),
    "currency": ("currency",),
    "entity": ("entity",),
    "numeric": ("number", "boolean"),
    "categorical": ("category",),
}


def read_journal(
    table: Table | None, options: TrainOptions, progress: Callable[[float], None]
) -> tuple[TrainingData, tuple[ColumnRole, ...]]:
    """The fields are those of the model that recorded last, less any that are ignored."""
    where, key = os.fspath(options.journal or ""), key_for_training()
    if not is_url(where) and Path(where).is_dir():
        where = str(Path(where, JOURNAL_FILE))
    with closing(Journal(where, key)) as journal:
        require(journal.exists(), f"--journal: there is no journal at {journal.where}")
        recorded = latest_schema(journal)
        schema = _chosen_fields(recorded, options)
        payments = read_payments(journal, schema)
        with journal.reading() as connection:
            erased = np.array(list(erasures(connection)), np.uint64)
            unplaced = waiting(connection)
    rows, keys = _decoded(payments, options), RetryKeys(schema, key)
    notes = [f"The journal held {len(rows.ids):,} payments and {len(rows.labels.rows):,} labels."]

    def hashing(ids: pl.Series) -> Array:
        return np.frombuffer(b"".join([keys.of_id(text)[:8] for text in ids]), "<u8")

    if table is None:
        require(not options.label, "--label names a column, so it needs DATA")
    else:
        label = options.label and find_columns(table, options.label, "label")[0]
        decoder = TableDecoder(schema, key, table)
        decoder.require_columns()
        older = decode_table(table, schema, decoder, label, progress, hashing)
        older = older._replace(ids=one_id_for_each_payment(table, schema, older.batch, older.ids))
        told = _waiting_for(older.ids, unplaced, options)
        older = older._replace(labels=LabelEntries.join(older.labels, told))
        if len(told.rows):
            notes.append(f"{len(told.rows):,} more of its labels are of payments in the files.")
        gone = np.isin(older.batch.tokens, erased).sum(axis=1) > 0
        rows = older.only(~gone).then(rows)
        notes += table.notes
        if gone.any():
            notes.append(f"{gone.sum():,} rows are of entities since erased, and were left out.")
    rows, given = rows.until(options.until, schema, notes), None
    if options.labels is not None:
        given = replace(read_labels(options.labels, schema, options.read), hashing=hashing)
    delay = recorded.risk_delay if options.delay is None else options.delay
    data = TrainingData.of(schema, rows, given, delay, notes)
    schema = with_presence(data.schema, data.batch)
    schema = replace(schema, key_id=key_id(key) if schema.key_id else "")
    return replace(data, schema=schema), _told(recorded, schema)


def _decoded(payments: Payments, options: TrainOptions) -> Decoded:
    known_at = _known_at(payments.known_at, payments.received_at, options)
    labels = LabelEntries(np.arange(len(known_at)), payments.labels, known_at)
    labels = labels.take(~np.isnan(payments.labels))
    return Decoded(payments.batch, payments.keys.view(np.uint64), labels, payments.declined)


def _waiting_for(ids: Array, labels: list[Label], options: TrainOptions) -> LabelEntries:
    """Chargebacks that the service was told of, on payments from before it."""
    by_key, keys = {label.key: label for label in labels}, ids.view(np.int64)
    rows = np.flatnonzero(np.isin(keys, np.array([*by_key], np.int64)))
    found = [by_key[key] for key in keys[rows].tolist()]
    columns = np.array([(one.fraud, one.known_at, one.received_at) for one in found], float)
    frauds, known_at, received_at = columns.reshape(-1, 3).T
    return LabelEntries(rows, frauds, _known_at(known_at, received_at, options))


def _known_at(given: Floats, received_at: Floats, options: TrainOptions) -> Floats:
    """A label without a time of its own was known when it came, unless a delay is given."""
    return np.where(np.isnan(given), received_at, given) if options.delay is None else given


def _chosen_fields(schema: Schema, options: TrainOptions) -> Schema:
    """Keys are hashed by their role, so the journal cannot serve another."""
    advice = "to change the fields, train on the output of `askance export` instead"
    roles = {field.name.casefold(): field.role for field in schema.fields}
    roles |= {f"{f.name}+{f.qualifier}".casefold(): f.role for f in schema.fields if f.qualifier}
    for option, wanted in _ROLES.items():
        given = getattr(options, option)
        for name in [given] if isinstance(given, str) else given or ():
            complaint = f"--{option} {name}: the journal's model has no such {wanted[0]}; {advice}"
            require(roles.get(name.casefold()) in wanted, complaint)
    own_id = "+".join(schema.id_columns).casefold()
    require(
        (options.id or own_id).casefold() == own_id
        and (options.timezone or schema.timezone) == schema.timezone
        and (options.history or not schema.entities),
        f"the journal's model has another id, time zone or history; {advice}",
    )
    ignored = {name.casefold() for name in options.ignore}
    kept = tuple(field for field in schema.fields if field.name.casefold() not in ignored)
    entities = [field for field in kept if field.role == "entity"]
    venues = [schema.entities[at] for at in schema.venues]
    places = tuple(entities.index(field) for field in venues if field in entities)
    return replace(schema, fields=kept, venues=places)


def _told(recorded: Schema, schema: Schema) -> tuple[ColumnRole, ...]:
    why = "as in the journal"
    told = {column: ColumnRole(column, "id", why) for column in schema.id_columns}
    for field in reversed(recorded.fields):
        used = field.name in schema.names
        for column in field.read_from:
            role = (field.role, why) if used else ("ignored", "--ignore")
            told[column] = ColumnRole(column, *role)
    return tuple(told[column] for column in recorded.columns)
