"""Feeding past payments into live history and the journal, each once."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from askance.engine.live.entering import ROWS_AT_ONCE, Entering
from askance.engine.live.entry_maker import EntryMaker, Payment
from askance.engine.live.stored_records import StoredRecords
from askance.features.batch import Batch, events_of
from askance.features.from_json import Row
from askance.features.from_table import TableDecoder
from askance.history.store import NOTHING, RECORD_SECONDS, Found, Tables, Writes
from askance.journal import blocks, lists, writing
from askance.journal.database import Journal
from askance.journal.entries import BACKFILLED, Entries, Entry, Form
from askance.kernels.arrays import Bools
from askance.tables.table import Chunk, Table

_CHUNK_ROWS = 50_000
# The journal takes no other writes meanwhile.
_RECORDED_AT_ONCE = 10_000


class Backfill:
    """`counts` has what became of the rows: added, held, erased or untimed."""

    def __init__(self, entering: Entering, journal: Journal | None) -> None:
        self._entering, self._journal, self._model = entering, journal, entering.model
        self._maker = EntryMaker(self._model.schema, self._model.key)
        self._form = Form(self._model.schema, None)
        self._met = np.empty(0, np.uint64)  # of rows without an id, sorted
        self.counts = Counter[str]()

    async def run(self, table: Table, progress: Callable[[float], None]) -> None:
        decoder = TableDecoder(self._model.schema, self._model.key, table)
        decoder.require_columns()
        for _ in decoder.batches():  # a bad row near the end must not leave half of a file in
            pass
        for chunk, batch in decoder.batches(_CHUNK_ROWS):
            entries, named = self._entries(decoder, chunk, batch)
            await self._add(entries, batch, named)
            progress((chunk.start + len(chunk)) / table.rows)

    async def _add(self, entries: list[Entry], batch: Batch, named: Bools) -> None:
        journal, counts = self._journal, self.counts
        untimed = np.isnan(batch.times) & bool(self._model.schema.time)
        erased = np.array([lists.is_erased(e, self._entering.erased) for e in entries]) & ~untimed
        wanted = ~(untimed | erased)
        if journal:
            ids, checked_to = blocks.id_numbers(entries), blocks.end_position(journal)
            with journal.reading() as connection:
                known = blocks.positions_of(journal, connection, ids)
            wanted &= np.array([number not in known for number in ids])
        # A payment that the service saw, but knows by no id now, is told by its time and amount.
        unsure = np.flatnonzero(wanted & ~(named & bool(journal)))
        wanted[unsure] = ~await self._in_records(batch.take(unsure))
        rows = np.flatnonzero(wanted)
        rows = rows[np.argsort(batch.times[rows], kind="stable")].tolist()
        before = self._entering.added
        for start in range(0, len(rows), _RECORDED_AT_ONCE):
            some = Entries(
                self._form, [entries[row] for row in rows[start : start + _RECORDED_AT_ONCE]]
            )
            # History first: if this stops in between, its receipts tell the next run what is in.
            unanswered = await self._entering.payments(some, None if journal else RECORD_SECONDS)
            if journal:
                writing.record(journal, [Entries(self._form, unanswered)], checked_to)
        added = self._entering.added - before
        counts.update(added=added, untimed=int(untimed.sum()), erased=int(erased.sum()))
        counts.update(held=int((~(untimed | erased)).sum()) - added)

    def _entries(
        self, decoder: TableDecoder, chunk: Chunk, batch: Batch
    ) -> tuple[list[Entry], Bools]:
        ids = decoder.id_texts(chunk)
        texts = zip(*(keys.to_list() for keys in decoder.key_texts(chunk)), strict=True)
        width = batch.numbers.shape[1]
        numbers = (
            batch.numbers.view(f"V{8 * width}").ravel().tolist() if width else [b""] * len(chunk)
        )
        rows = zip(
            numbers,
            batch.tokens.tolist(),
            texts if batch.tokens.shape[1] else [()] * len(chunk),
            batch.times.tolist(),
            ids.to_list(),
            ids.str.replace_all("\x1f", "+", literal=True).to_list(),
            strict=True,
        )
        entries, _ = self._maker.entries([Payment(Row._make(row)) for row in rows], time.time())
        named = ids.is_not_null().to_numpy()
        nameless = [entries[row] for row in np.flatnonzero(~named).tolist()]
        for entry, earlier in zip(nameless, self._repeats(nameless), strict=True):
            # Identical rows all count, and each gets the same id in every run.
            entry.decision_id = f"{entry.fingerprint[4:].hex()}-{earlier}"
            entry.key = self._maker.keys.of_id(entry.decision_id)
        for entry in entries:
            entry.origin = BACKFILLED
        return entries, named

    def _repeats(self, entries: list[Entry]) -> Iterator[int]:
        """For each, how many identical rows have come before it."""
        own = np.frombuffer(b"".join([entry.fingerprint[-8:] for entry in entries]), np.uint64)
        before = self._met.searchsorted(own, "right") - self._met.searchsorted(own, "left")
        self._met, within = np.sort(np.concatenate([self._met, own]), kind="stable"), Counter[int]()
        for value, count in zip(own.tolist(), before.tolist(), strict=True):
            yield count + within[value]
            within[value] += 1

    async def _in_records(self, batch: Batch) -> Bools:
        holding = np.zeros(len(batch.times), np.bool_)
        for start in range(0, len(holding) * bool(self._model.history), ROWS_AT_ONCE):
            some = batch.take(part := slice(start, start + ROWS_AT_ONCE))
            events = events_of(self._model.schema, some, some.times)
            records = StoredRecords(self._model, events, self._entering.erased)

            def look(found: Found, records: StoredRecords = records, part: slice = part) -> Writes:
                holding[part] = records.in_store(found.records)
                return NOTHING

            await self._entering.transact(Tables(records.keys, [], []), look)
        return holding
