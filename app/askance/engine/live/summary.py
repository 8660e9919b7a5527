"""One entity's history in a few figures, under the names that rules use."""

import math
import time
from collections.abc import Container

import numpy as np

from askance.engine.live.stored_records import DamagedRecordsError, StoredRecords
from askance.features.batch import Batch, events_of
from askance.features.schema import Field
from askance.history.guarded import GuardedStore
from askance.history.record import Action
from askance.history.store import NOTHING, Found, Tables, Writes
from askance.model.pipeline import Pipeline

_FACTS = ("lifetime", "counts", "spend", "usual", "age", "distinct", "frauds")


async def history_summary(
    model: Pipeline, field: Field, token: int, store: GuardedStore, erased: Container[int]
) -> dict[str, float | None] | None:
    """As of now; None while the store is unavailable."""
    schema, summary = model.schema, dict[str, float | None]()
    place = schema.entities.index(field)
    batch = Batch(
        np.full((1, len(schema.numeric)), np.nan),
        np.zeros((1, len(schema.hashed)), np.uint64),
        np.array([time.time()]),
    )
    batch.tokens[0, place] = token
    names = [
        name
        for name, feature in model.named_features.items()
        if feature.entity == place
        and feature.definition.fact in _FACTS
        and not (feature.definition.of_amounts and schema.has_currency)  # it has several
    ]
    events = events_of(schema, batch, batch.times, np.array([Action.REREAD], np.uint8))
    records = StoredRecords(model, events, erased)

    def look(found: Found) -> Writes:
        values = model.named_values(names)(batch, records.apply(found.records)[0])[0].tolist()
        for name, value in zip(names, values, strict=True):
            summary[name] = None if math.isnan(value) else value
        return NOTHING

    try:
        return summary if await store.attempt(Tables(records.keys, [], []), look) else None
    except DamagedRecordsError:
        return None
