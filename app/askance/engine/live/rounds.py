"""Deciding live payments: each enters history once, and a retry gets its first answer."""

import time
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from askance.answer import Printable
from askance.engine.engine import Engine
from askance.engine.live.entry_maker import EntryMaker, Payment
from askance.engine.live.receipts import (
    all_keys,
    as_first,
    heading_note,
    own_keys,
    receipts_for,
    receipts_in,
)
from askance.engine.live.stored_records import DamagedRecordsError, StoredRecords, only
from askance.engine.retries import Sorting, sort_out
from askance.features.batch import Batch, events_of
from askance.features.from_json import now_where_absent
from askance.history.guarded import GuardedStore
from askance.history.receipts import PROGRESS, Receipt, encoded, progress_of, receipt_of
from askance.history.record import Action
from askance.history.store import NOTHING, Found, StoreUnavailableError, Tables, Writes
from askance.journal import entries as origins
from askance.journal.entries import Entries, Entry, Form, merged
from askance.journal.outbox import Outbox
from askance.kernels.arrays import Array, Floats
from askance.model.decision import Decision, Heading

# While the store is down, up to this many receipts are kept in memory instead.
_MOST_UNSTORED = 200_000

# What a dry run would have written so far. Only its own later rows see it.
Draft = dict[bytes, bytes]


class Decided(NamedTuple):
    decision: Decision  # of every row as though it were new
    answers: list[Printable]  # a retry's is its first
    retries: list[int]
    conflicts: list[int]  # rows that reuse a key with other values, and have no true answer


@dataclass
class Recording:
    """Where a worker's decisions go. It outlives models."""

    store: GuardedStore | None
    outbox: Outbox | None
    journaled: bool
    erased: Container[int]
    headings: dict[bytes, Heading] = field(default_factory=dict)
    unstored: dict[bytes, bytes] = field(default_factory=dict)
    unstored_at: float = 0.0

    def forget_old(self) -> None:
        """Receipts kept in memory are needless once the store has long had them."""
        if self.store and self.store.up and time.monotonic() > self.unstored_at + 5:
            self.unstored.clear()


class LiveEngine:
    def __init__(self, engine: Engine, key: bytes, recording: Recording) -> None:
        self.engine, self.recording = engine, recording
        self.maker = EntryMaker(engine.model.schema, key, headers=bool(recording.store))
        self.form = Form(engine.model.schema, engine.heading)
        self.heading_key, self.heading_note = heading_note(engine.heading)
        recording.headings[self.heading_key] = engine.heading

    async def decide(self, payments: Sequence[Payment], draft: Draft | None = None) -> Decided:
        """Unless it is a dry run, with a `draft`, what is returned has been recorded."""
        recording, model = self.recording, self.engine.model
        rows, now = [payment.row for payment in payments], time.time()
        batch = model.decoder.batch(rows)
        times = now_where_absent(batch, now)
        shown = [row.shown_id for row in rows]
        if not (recording.store or recording.journaled):
            decision = self.engine.decide(batch, times, None)
            return Decided(decision, decision.printable(shown), [], [])

        entries, names = self.maker.entries(payments, now)
        run = _Round(self, entries, batch, times, draft)
        stored = not recording.store or await run.attempt(recording.store)
        if not stored or not recording.store:
            run.without_store()
        named = names if recording.journaled and draft is None else [None] * len(rows)
        answers = run.decision.printable(shown, named)
        parts = [Entries(self.form, [entries[row] for row in run.decided])]
        for row, receipt in run.repeats.items():
            if heading := await self._heading(receipt.heading):
                form = self.form if heading is self.form.heading else Form(model.schema, heading)
                parts.append(copy := Entries(form, [as_first(entries[row], receipt)]))
                (answers[row],) = copy.decision().printable([shown[row]], [named[row]])
        if recording.outbox and draft is None and (recording.journaled or not stored):
            for part in merged(parts) if run.repeats else parts:
                if part.rows:
                    recording.outbox.append(part, missed=not stored)
        return Decided(run.decision, answers, [*run.sorting.repeats], run.sorting.conflicts)

    async def refusal(self, payments: Sequence[Payment]) -> tuple[bool, list[int]]:
        """Without recording anything: whether their header came with a batch of another length,
        and which of them reuse a key with other values."""
        entries, _ = self.maker.entries(payments, 0.0)
        keys = all_keys(entries)
        known = receipts_in(keys, [*map(self.recording.unstored.get, keys)])

        def keep(found: Found) -> Writes:
            known.update(receipts_in(keys, found.receipts))
            return NOTHING

        if self.recording.store:
            await self.recording.store.attempt(Tables([], keys, []), keep)
        lengths = {known[e.header_key].batch_rows for e in entries if e.header_key in known}
        return bool(lengths - {0, payments[0].batch_rows}), _sorted_out(entries, known).conflicts

    async def _heading(self, key: bytes) -> Heading | None:
        headings, store = self.recording.headings, self.recording.store

        def keep(found: Found) -> Writes:
            if note := found.notes[0]:
                headings[key] = msgspec.msgpack.decode(note, type=Heading)
            return NOTHING

        if key not in headings and store:
            await store.attempt(Tables([], [], [key]), keep)
        return headings.get(key)


def _sorted_out(entries: list[Entry], known: dict[bytes, Receipt]) -> Sorting[bytes]:
    fingerprints = {key: receipt.fingerprint for key, receipt in known.items()}
    return sort_out([*map(own_keys, entries)], [e.fingerprint for e in entries], fingerprints)


class _Round:
    """Some payments in order of arrival. Scoring is part of the store's transaction, so that a
    payment is never in history without the answer that its retries must get."""

    decision: Decision
    sorting: Sorting[bytes]
    decided: Sequence[int]  # the rows whose answer is made now
    repeats: dict[int, Receipt]  # the rows whose answer was made before

    def __init__(
        self,
        live: LiveEngine,
        entries: list[Entry],
        batch: Batch,
        times: Floats,
        draft: Draft | None,
    ) -> None:
        self._live, self._entries, self._draft = live, entries, draft
        self._model, self._batch, self._times = live.engine.model, batch, times
        self._keys = all_keys(entries)

    async def attempt(self, store: GuardedStore) -> bool:
        events = events_of(self._model.schema, self._batch, self._times)
        self._records = StoredRecords(self._model, events, self._live.recording.erased)
        keys = Tables(self._records.keys, self._keys, [PROGRESS, self._live.heading_key])
        try:
            return await store.attempt(keys, self._change)
        except DamagedRecordsError:  # entering these payments from the outbox will mend them
            return False

    def without_store(self) -> None:
        recording = self._live.recording
        unstored = recording.unstored
        receipts = self._sort_out([unstored.get(key) for key in self._keys])
        self._decide(None, origins.MISSED if recording.store else origins.ANSWERED)
        if recording.store and self._draft is None:
            unstored |= self._receipts(receipts)
            if len(unstored) > _MOST_UNSTORED:  # the newer half stays
                recording.unstored = dict(islice(unstored.items(), len(unstored) // 2, None))
            recording.unstored_at = time.monotonic()

    def _change(self, found: Found) -> Writes:
        live, records, draft = self._live, self._records, self._draft
        progress, heading = found.notes
        if not progress or progress_of(progress).rebuilding_until > time.time():
            raise StoreUnavailableError("it is being rebuilt")
        stored, kept = found.records, found.receipts
        if draft:
            stored = [
                draft.get(key, value) for key, value in zip(records.keys, stored, strict=True)
            ]
        if overlay := draft or live.recording.unstored:
            kept = [
                overlay.get(key) if value is None else value
                for key, value in zip(self._keys, kept, strict=True)
            ]
        receipts = self._sort_out(kept)

        # Those that history holds, from training or from before, are judged without themselves.
        again = records.in_training()
        if self.sorting.repeats:
            again[list(self.sorting.repeats)] = True
        events = None
        if (rereading := np.count_nonzero(again)) or len(self.decided) < len(again):
            actions = np.where(again, np.uint8(Action.REREAD), records.events.actions)
            events = only(records.events._replace(actions=actions), list(self.decided))
        facts, changed = records.apply(stored, events)
        self._decide(facts if self._model.history else None, origins.ANSWERED)
        for row in np.flatnonzero(again).tolist() if rereading else ():
            self._entries[row].origin = origins.REREAD

        written = self._receipts(receipts)
        if draft is not None:
            draft |= changed | written
            return NOTHING
        return Tables(changed, written, {} if heading else {live.heading_key: live.heading_note})

    def _sort_out(self, found: list[bytes | None]) -> dict[bytes, Receipt]:
        entries, self.repeats = self._entries, {}
        keys = sum([2 if entry.header_key else 1 for entry in entries])
        if found.count(None) == keys:  # as nearly always: each key is new, and comes once
            self.decided = range(len(entries))
            self.sorting = Sorting(list(self.decided), {}, [])
            return {}
        receipts = receipts_in(self._keys, found)
        self.sorting = _sorted_out(entries, receipts)
        answered = {key for key, receipt in receipts.items() if receipt.decision}
        self.decided = decided = []
        for row in sorted([*self.sorting.fresh, *self.sorting.repeats]):
            if entries[row].key not in answered:
                answered.add(entries[row].key)
                decided.append(row)
        return receipts

    def _decide(self, facts: Array | None, origin: int) -> None:
        self.decision = self._live.engine.decide(self._batch, self._times, facts)
        self._live.maker.add_decision(
            self._entries, self.decision, origin, self._live.engine.model.population
        )

    def _receipts(self, known: dict[bytes, Receipt]) -> dict[bytes, bytes]:
        """Those to write. It also finds the retries' first answers."""
        entries, written = self._entries, dict[bytes, bytes]()
        for row in self.decided:
            written |= receipts_for(entries[row], self._live.heading_key)
        for row in self.sorting.repeats.keys() - self.decided if self.sorting.repeats else ():
            entry = entries[row]
            first = receipt_of(written[entry.key]) if entry.key in written else known[entry.key]
            self.repeats[row] = first
            if entry.header_key and entry.header_key not in known:
                head = Receipt(first.fingerprint, first.decided_at, entry.batch_rows)
                written[entry.header_key] = encoded(head)
        return written
