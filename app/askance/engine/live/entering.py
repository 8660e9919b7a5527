"""Entering recorded payments and labels into a store, each once however often it is offered."""

import asyncio
import math
import struct
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from askance.engine.live.receipts import all_keys, heading_note, own_keys, receipts_for, receipts_in
from askance.engine.live.stored_records import DamagedRecordsError, StoredRecords, only, taught
from askance.engine.retries import sort_out
from askance.features.batch import Batch, events_of
from askance.history import store as stores
from askance.history.receipts import PROGRESS, Progress, encoded, progress_of
from askance.history.record import Action, Events
from askance.history.store import (
    NOTHING,
    Change,
    Found,
    Keys,
    Store,
    StoreUnavailableError,
    Tables,
    Writes,
)
from askance.journal import blocks, lists
from askance.journal.blocks import Recorded
from askance.journal.entries import MISSED, Entries, Entry
from askance.journal.labels import Label
from askance.model.pipeline import Pipeline

# In one transaction, during which workers wait: a few milliseconds.
ROWS_AT_ONCE = 256
PATIENCE = LEASE_SECONDS = 5.0
# A fraud's receipt holds when it became known, so that a later label can undo exactly that.
KNOWN_AT = struct.Struct("<d")


class Replaying(NamedTuple):
    epoch: bytes
    positions: list[int]


class Entering:
    """`repair` is given the key of each damaged record that is met."""

    def __init__(
        self,
        model: Pipeline,
        store: Store,
        erased: Mapping[int, float],
        repair: Callable[["Entering", bytes], Awaitable[None]],
    ) -> None:
        self.model, self.store, self.erased, self._repair = model, store, erased, repair
        self.added, self.added_at = 0, 0.0

    async def payments(self, entries: Entries, lifetime: float | None = None) -> list[Entry]:
        """Add those that history lacks. Returns those that no request has entered."""
        rows, unanswered = entries.rows, []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = Entries(entries.form, rows[start : start + ROWS_AT_ONCE])
            unanswered += await self.some_payments(some, None, lifetime)
        return unanswered

    async def some_payments(
        self, entries: Entries, replaying: Replaying | None, lifetime: float | None = None
    ) -> list[Entry]:
        rows, records = entries.rows, StoredRecords(self.model, self.events([entries]), self.erased)
        heading = dict([heading_note(entries.form.heading)] if entries.form.heading else [])
        heading_key, horizon = next(iter(heading), b""), time.time() - stores.RECEIPT_SECONDS
        # An old payment gets no receipt. Its id may be another's by now, or its receipt long gone.
        row_keys = [own_keys(e) if not replaying or e.decided_at > horizon else () for e in rows]
        keys = all_keys(rows)
        in_training, unanswered, adding = records.in_training().tolist(), list[Entry](), list[int]()

        def change(found: Found) -> Writes:
            known, notes, written = receipts_in(keys, found.receipts), dict(heading), {}
            fingerprints = {key: receipt.fingerprint for key, receipt in known.items()}
            fresh, repeats, _ = sort_out(row_keys, [e.fingerprint for e in rows], fingerprints)
            if self.erased:
                fresh = [row for row in fresh if not lists.is_erased(rows[row], self.erased)]
            if replaying:
                progress, positions = current(found, replaying.epoch), replaying.positions
                fresh = [
                    row
                    for row in fresh
                    if row_keys[row]
                    or (
                        positions[row] >= progress.position
                        and fingerprints.get(rows[row].key) != rows[row].fingerprint
                    )
                ]
                progress.position = max(progress.position, positions[-1] + 1)
                notes[PROGRESS] = renewed(progress)
            unanswered[:] = [rows[row] for row in fresh]
            for row in fresh:
                if row_keys[row]:
                    written.update(receipts_for(rows[row], heading_key))
            for row in repeats:
                entry, first = rows[row], known.get(rows[row].key)
                if first and not first.decision:
                    unanswered.append(entry)
                # The store took it but its reply was lost, so the answer given was another.
                if first and entry.origin == MISSED and first.decided_at == entry.decided_at:
                    written.update(receipts_for(entry, heading_key))
            adding[:] = [row for row in fresh if not in_training[row]]
            events = None if len(adding) == len(rows) else only(records.events, adding)
            return Tables(records.apply(found.records, events, read=False)[1], written, notes)

        notes = [*heading, *([PROGRESS] if replaying else [])]
        await self.transact(Tables(records.keys, keys, notes), change, lifetime)
        if adding:
            self.added, self.added_at = self.added + len(adding), time.time()
        return unanswered

    async def labels(
        self, changes: Sequence[tuple[Label, Recorded]], epoch: bytes, last: int
    ) -> None:
        """Mark and unmark frauds, and note that the store has every change up to `last`."""
        events = self.events([*blocks.by_form([one for _, one in changes])])
        keys, known = (
            [mark_key(one.entry) for _, one in changes],
            taught(self.model, events).tolist(),
        )
        # Most say that a payment never marked is genuine, and so need none of its records.
        moving = [at for at, (label, _) in enumerate(changes) if label.fraud or known[at]]
        marked: list[int] = []

        def change(found: Found) -> Writes:
            progress, known_at = current(found, epoch), np.zeros(2 * len(moving))
            marked[:] = {at for at, old in enumerate(found.receipts) if old} - {*moving}
            if marked:
                return NOTHING
            rows, written = [], {}
            for place, at in enumerate(moving):
                label = changes[at][0]
                old, new = found.receipts[at], _mark(label)
                if old is None and known[at]:
                    old = new or KNOWN_AT.pack(label.received_at)
                if label.change > progress.change and (old or b"") != new:
                    written[keys[at]] = new
                    for row, mark in enumerate((old, new), 2 * place):
                        if mark:
                            rows.append(row)
                            (known_at[row],) = KNOWN_AT.unpack(mark)
            progress.change = max(progress.change, last)
            marking = only(records.events._replace(known_at=known_at), rows)
            changed = records.apply(found.records, marking, read=False)[1]
            return Tables(changed, written, {PROGRESS: renewed(progress)})

        while True:
            pairs = twice(events.take(np.array(moving, np.int64)), Action.UNMARK_FRAUD)
            records, lifetime = StoredRecords(self.model, pairs, self.erased), stores.RECORD_SECONDS
            await self.transact(Tables(records.keys, keys, [PROGRESS]), change, lifetime)
            if not marked:
                return
            moving = sorted(moving + marked)

    def events(self, parts: Sequence[Entries]) -> Events:
        schema = self.model.schema
        batch = Batch.join([part.batch(schema) for part in parts])
        return events_of(schema, batch, np.concatenate([part.times() for part in parts]))

    async def transact(self, keys: Keys, change: Change, lifetime: float | None = None) -> None:
        while True:
            try:
                async with asyncio.timeout(PATIENCE):
                    await self.store.transact(keys, change, lifetime)
            except TimeoutError:
                raise StoreUnavailableError("no answer in time") from None
            except DamagedRecordsError as error:
                for key in error.keys:
                    await self._repair(self, key)
            else:
                if keys.records and not self.store.remote:
                    time.sleep(1e-4)  # longer than workers sleep between tries for the lock
                return await asyncio.sleep(0)


def twice(events: Events, first: Action) -> Events:
    """Each payment with that action, and then as a fraud."""
    count = len(events.times)
    actions = np.array([first, Action.MARK_FRAUD] * count, np.uint8)
    return events.take(np.arange(count).repeat(2))._replace(actions=actions)


def mark_key(entry: Entry) -> bytes:
    """With its time, since an id may be used again once its receipt has expired."""
    return b"L" + entry.key + KNOWN_AT.pack(0.0 if math.isnan(entry.time) else entry.time)


def current(found: Found, epoch: bytes) -> Progress:
    """The last note found, which must still be of the store that the caller began with."""
    if not found.notes[-1] or (progress := progress_of(found.notes[-1])).epoch != epoch:
        raise StoreUnavailableError("it has lost its data")
    return progress


def renewed(progress: Progress) -> bytes:
    if progress.rebuilding_until:
        progress.rebuilding_until = time.time() + LEASE_SECONDS
    return encoded(progress)


def _mark(label: Label) -> bytes:
    """A label that does not say when it became known is seen by every payment from now on."""
    if not label.fraud:
        return b""
    return KNOWN_AT.pack(-math.inf if label.known_at is None else label.known_at)
