"""Reading the training table once, and settling the schema from what it holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askance.engine.labels import Labels, read_labels
from askance.engine.row_labels import RowLabels, row_labels
from askance.errors import AskanceError, require
from askance.features.batch import Batch, local_times
from askance.features.from_table import TableDecoder
from askance.features.schema import Field, Schema, in_order, words
from askance.features.secret import key_for_training, key_id
from askance.history.record import ABSENT, DAY
from askance.kernels.arrays import Bools
from askance.tables.options import Spelling
from askance.tables.table import Table
from askance.training.decoding import Decoded, decode_table, one_id_for_each_payment
from askance.training.entities import find_venues, set_aside_fillers
from askance.training.options import TrainOptions
from askance.training.roles.leaks import leaking
from askance.training.roles.roles import Roles
from askance.training.roles.trends import following_time

FEWEST_FOR_TREES = 50


@dataclass(frozen=True)
class TrainingData:
    """One row for each payment."""

    schema: Schema
    batch: Batch
    labels: RowLabels
    declined: Bools  # and without a label, which it could never have earned
    notes: list[str]

    @classmethod
    def of(
        cls,
        schema: Schema,
        rows: Decoded,
        given: Labels | None,
        delay: float | None,
        notes: list[str],
    ) -> Self:
        batch, labels = (
            rows.batch,
            row_labels(rows.ids, rows.batch.times, rows.labels, given, delay),
        )
        declined = np.isin(rows.ids, rows.ids[rows.declined & (rows.ids != 0)]) | rows.declined
        if not labels.first.all():
            batch, declined = batch.take(labels.first), declined[labels.first]
            labels = labels.payments()
        notes = [*notes, *labels.notes]
        declined &= np.isnan(labels.values)
        if declined.any():
            labels = replace(labels, truth=np.where(declined, np.nan, labels.truth))
            notes.append(
                f"{declined.sum():,} payments were declined and have no label, "
                "so they are not learned as genuine."
            )
        risk_delay = labels.delay if schema.entities else None
        return cls(replace(schema, risk_delay=risk_delay), batch, labels, declined, notes)


def read_training_data(
    table: Table, roles: Roles, options: TrainOptions, progress: Callable[[float], None]
) -> TrainingData:
    if roles.label or options.labels is not None:
        _use_codes(table, roles)
    schema = Schema(
        in_order(roles.fields), roles.id_columns, roles.timezone, id_inferred=roles.id_inferred
    )
    given = None if options.labels is None else read_labels(options.labels, schema, options.read)
    for column in schema.columns:
        if lacking := table.absent(column):
            raise AskanceError(
                f"{lacking[0]} has no column '{column}', which the other files have; "
                "rename it there, or --ignore it"
            )
    key = key_for_training() if schema.hashed or schema.stateful else b""
    decoder = TableDecoder(schema, key, table)
    rows = decode_table(table, schema, decoder, roles.label, progress)
    batch = rows.batch
    schema = _with_spellings(schema, roles, table, decoder.currency)
    trends = following_time(schema, batch)
    why = "follows the time, so later values would all be new"
    schema, batch = _without(trends, why, schema, batch, roles)
    rows = rows._replace(batch=batch, ids=one_id_for_each_payment(table, schema, batch, rows.ids))
    if not roles.label and given is None:
        rows = rows._replace(declined=np.zeros_like(rows.declined))
    notes = [*table.notes, *roles.notes]
    rows = rows.until(options.until, schema, notes)
    data = TrainingData.of(schema, rows, given, options.delay, notes)
    schema, batch, labels, notes = data.schema, data.batch, data.labels, data.notes
    _require_real_time(schema, batch)
    if (labels.truth == 1).sum() < FEWEST_FOR_TREES:
        why = f"a code, which takes {FEWEST_FOR_TREES} labelled frauds to learn from"
        schema, batch = _without(list(schema.having("code")), why, schema, batch, roles)
    leaks = [field for field in leaking(schema, batch, labels.truth) if roles.guessed(field)]
    why = "predicts the labels almost perfectly, so it is probably known only afterwards"
    notes += [f"{field.name} {why}, and was held out as a leak." for field in leaks]
    schema, batch = _without(leaks, why, schema, batch, roles)
    placeholders = set_aside_fillers(schema, batch, key, notes)
    schema = replace(with_presence(schema, batch), placeholders=placeholders)
    schema = replace(schema, venues=find_venues(schema, batch))
    if schema.entities and schema.has_amount and np.nansum(np.sign(batch.numbers[:, 0])) < 0:
        schema = replace(schema, negative_debits=True)
        notes.append("Most amounts are negative, so those count as spending.")
    if schema.time:
        local = local_times(schema, batch.times)
        schema = replace(schema, dates_only=not (local % DAY > 0).any())
        if untimed := int(np.isnan(local).sum()) * bool(schema.entities):
            notes.append(f"{untimed:,} rows have no time, so they take no part in history.")
    return replace(data, schema=replace(schema, key_id=(key and key_id(key)) or ""), batch=batch)


def _use_codes(table: Table, roles: Roles) -> None:
    """Those that the detectors must ignore, and the parts of a joined key."""
    alone = {field.name for field in roles.fields} | set(roles.id_columns)
    parts = [part for field in roles.fields if field.role == "entity" for part in field.columns]
    for column in dict.fromkeys([*roles.codes, *parts]):
        if column not in alone and not table.absent(column):
            if column in parts and roles.told[column].role == "entity":
                roles.fields.append(Field((column,), "code"))
            elif column in roles.codes:
                roles.use((column,), "code", "too many values for detectors; for boosted trees")


def _with_spellings(schema: Schema, roles: Roles, table: Table, currency: str | None) -> Schema:
    for field in (*schema.numeric, *schema.having("time")):
        spelling = table.spelling(field.columns, field.role == "time", field.spelling or Spelling())
        roles.amend(
            field, **vars(spelling) | {"currency": currency if field.role == "amount" else None}
        )
    return replace(schema, fields=in_order(roles.fields))


def _without(
    fields: list[Field], why: str, schema: Schema, batch: Batch, roles: Roles
) -> tuple[Schema, Batch]:
    """Those of the fields that no option asked for are left out."""
    dropped = [field for field in fields if field.role == "code" or roles.guessed(field)]
    if not dropped:
        return schema, batch
    for field in dropped:
        option = "--numeric" if field in schema.numeric else "--categorical"
        if roles.guessed(field):
            roles.drop(field, f"{why}; {option} overrules")
        else:  # it goes on as a part of a key
            roles.fields.remove(field)
    numeric, hashed = (
        np.array([field not in dropped for field in fields], bool)
        for fields in (schema.numeric, schema.hashed)
    )
    kept = Batch(batch.numbers.compress(numeric, 1), batch.tokens.compress(hashed, 1), batch.times)
    return replace(schema, fields=in_order(roles.fields)), kept


def _require_real_time(schema: Schema, batch: Batch) -> None:
    """A simulation's steps are hours or days as often as seconds."""
    if schema.time and schema.entities and "step" in words(schema.time.name):
        require(
            (batch.times > DAY).any(),
            f"--time {schema.time.name} counts steps of unknown length, and history needs real "
            "time; convert it to dates, or to seconds in a column of another name",
        )


def with_presence(schema: Schema, batch: Batch) -> Schema:
    gaps = [*np.isnan(batch.numbers).sum(axis=0), *(batch.tokens == ABSENT).sum(axis=0)]
    gaps += [np.isnan(batch.times).sum()] if schema.time else []
    for field, count in zip(schema.fields, gaps, strict=True):
        require(count < len(batch.times), f"column '{field.name}' has no values; --ignore it")
    fields = zip(schema.fields, gaps, strict=True)
    return replace(
        schema,
        fields=tuple(replace(f, always_seen=not count and f.role != "code") for f, count in fields),
    )
