"""The journal's payments and labels as arrays, to train on."""

from typing import NamedTuple

import numpy as np

from askance.errors import require
from askance.features.batch import Batch
from askance.features.schema import Schema
from askance.journal import blocks, labels
from askance.journal.database import Journal
from askance.journal.entries import Entries
from askance.kernels.arrays import Array, Bools, Floats
from askance.model.decision import Outcome


class Payments(NamedTuple):
    """In the order that they were recorded."""

    batch: Batch  # a payment that came without a time has that of its decision
    keys: Array  # int64: `blocks.id_number` of each one's id key
    declined: Bools
    labels: Floats  # 1, 0, or NaN for none
    known_at: Floats  # NaN if not given
    received_at: Floats  # when the label came


def latest_schema(journal: Journal) -> Schema:
    """That of the model that recorded last."""
    found = blocks.following(journal, blocks.end_position(journal) - 1)
    require(found, f"the journal in {journal.where} holds no payments")
    return found[-1].form.schema


def read_payments(journal: Journal, schema: Schema) -> Payments:
    """With the fields of `schema`. Those that the model of the day did not have are missing."""
    parts: list[Payments] = []
    for run in filter(None, blocks.everything(journal)):
        with journal.reading() as connection:
            standing = labels.between(connection, run[0].position, run[-1].position)
        given = iter([standing.get(one.position) for one in run])
        parts += [
            _payments(part, schema, [next(given) for _ in part.rows])
            for part in blocks.by_form(run)
        ]
    require(parts, f"the journal in {journal.where} holds no payments")
    batches, *columns = zip(*parts, strict=True)
    whole = Payments(Batch.join(batches), *map(np.concatenate, columns))
    # A payment that was backfilled and then sent has two entries, and one of them its label.
    identities = whole.keys ^ whole.batch.times.view(np.int64)  # an id may have been used again
    order = np.argsort(np.isnan(whole.labels), kind="stable")
    kept = np.sort(order[np.unique(identities[order], return_index=True)[1]])
    return Payments._make([whole.batch.take(kept), *(column[kept] for column in whole[1:])])


def _payments(part: Entries, schema: Schema, given: list[labels.Label | None]) -> Payments:
    judged = [label if label and label.fraud is not None else None for label in given]
    outcomes = part.decision().outcomes if part.form.heading else np.zeros(len(part.rows))
    return Payments(
        part.batch(schema)._replace(times=part.times()),
        np.array(blocks.id_numbers(part.rows)),
        outcomes == Outcome.DECLINE,
        np.array([bool(label.fraud) if label else np.nan for label in judged], float),
        np.array([label and label.known_at for label in judged], float),
        np.array([label and label.received_at for label in judged], float),
    )
