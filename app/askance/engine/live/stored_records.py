"""Taking events through the records that a store holds, or the model's where it has none."""

from collections.abc import Container
from typing import cast

import numpy as np

from askance.features.batch import Batch, events_of, payment_keys
from askance.history.advance import Advance, held
from askance.history.record import PLACEHOLDER, Events
from askance.history.store import DAMAGED, KEY_BYTES
from askance.kernels.arrays import Array, Bools, is_among
from askance.model.pipeline import Pipeline


class DamagedRecordsError(Exception):
    def __init__(self, keys: list[bytes]) -> None:
        self.keys = keys


class StoredRecords:
    """`keys` are those to read for these events. `erased` entities get nothing from the model."""

    def __init__(self, model: Pipeline, events: Events, erased: Container[int]) -> None:
        self._model, self.events, self._erased = model, events, erased
        self._advance = Advance(events, len(model.schema.entities))
        self.keys = [key.to_bytes(KEY_BYTES) for key in self._advance.keys]

    def in_training(self) -> Bools:
        """Which of the payments the model's own history holds."""
        model, events = self._model, self.events
        old = events.times <= (model.provenance.last_time or -np.inf)
        if not (model.history and np.count_nonzero(old)):
            return np.zeros(len(old), bool)
        old[old] = model.history.seed.holds(events.take(old), len(model.schema.entities))
        return old

    def in_store(self, found: list[bytes | None]) -> Bools:
        """Which of them have the time and amount of a recent one in the store's own records."""
        records = [new if old else b"" for old, new in zip(found, self.current(found), strict=True)]
        entities = len(self._model.schema.entities)
        nobody = (self.events.tokens[:, :entities] <= PLACEHOLDER).all(axis=1)
        return held(self.events, entities, self._advance.keys, records, exactly=True) & ~nobody

    def current(self, found: list[bytes | None]) -> list[bytes]:
        if not self._model.history:
            return []
        if DAMAGED in found and (
            bad := [key for key, value in zip(self.keys, found, strict=True) if value is DAMAGED]
        ):
            raise DamagedRecordsError(bad)
        records = cast(list[bytes], found.copy())
        if absent := [at for at, value in enumerate(found) if value is None]:
            tokens = [self._advance.keys[at] for at in absent]
            seeded = self._model.history.seed.beneath(tokens, [None] * len(tokens))
            for at, token, record in zip(absent, tokens, seeded, strict=True):
                records[at] = b"" if token in self._erased else record
        return records

    def apply(
        self, found: list[bytes | None], events: Events | None = None, *, read: bool = True
    ) -> tuple[Array, dict[bytes, bytes]]:
        """The facts that each event saw, if they will be `read`, and the records to write.

        `events` take the place of the first ones, with other actions or with some left out.
        """
        advance, keys, records = self._advance, self.keys, self.current(found)
        if events is not None:
            by_token = dict(zip(advance.keys, records, strict=True))
            advance = Advance(events, len(self._model.schema.entities))
            keys = [token.to_bytes(KEY_BYTES) for token in advance.keys]
            records = [by_token[token] for token in advance.keys]
        facts, changed = advance.apply(
            records, None if read else np.zeros(len(self.events.times), bool)
        )
        return facts, {key: new for key, new in zip(keys, changed, strict=True) if new is not None}


def taught(model: Pipeline, events: Events) -> Bools:
    """Which of these payments the model's own history holds as frauds."""
    if not model.history:
        return np.zeros(len(events.times), bool)
    return is_among(payment_keys(events, len(model.schema.entities)), np.sort(model.history.frauds))


def rehearsed_facts(model: Pipeline, batch: Batch) -> Array:
    """Load history's kernels now, so that nobody does it while holding a store."""
    records = StoredRecords(model, events_of(model.schema, batch, np.zeros(len(batch.times))), ())
    nothing: list[bytes | None] = [None] * len(records.keys)
    records.in_training()
    records.in_store(nothing)
    return records.apply(nothing)[0]


def only(events: Events, rows: list[int] | Array) -> Events:
    """The other rows keep their places, but take no part in history."""
    times = np.full(len(events.times), np.nan)
    times[rows] = events.times[rows]
    return events._replace(times=times)
