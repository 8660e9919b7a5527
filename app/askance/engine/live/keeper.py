"""Keeping a store equal to the model's history plus the journal's payments and labels.

Everything here is safe to do twice, and beside workers or other keepers that do the same.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

import numpy as np

from askance.engine.live.entering import (
    KNOWN_AT,
    LEASE_SECONDS,
    ROWS_AT_ONCE,
    Entering,
    Replaying,
    current,
    mark_key,
    twice,
)
from askance.engine.live.stored_records import StoredRecords, only, taught
from askance.history import store as stores
from askance.history.receipts import PROGRESS, Progress, encoded, progress_of
from askance.history.record import Action, Events
from askance.history.seed import Replay
from askance.history.store import DAMAGED, NOTHING, Found, Store, Tables, Writes
from askance.journal import blocks, labels
from askance.journal.blocks import Recorded
from askance.journal.database import Journal
from askance.journal.entries import REREAD
from askance.journal.labels import Label
from askance.model.pipeline import Pipeline

log = logging.getLogger("askance")

_LABELS_AT_ONCE, _BLOCKS_AT_ONCE = 20_000, 16
_GENUINE_SHARE = 1 / 8  # of the time that a fraud holds the store for
_UNKNOWN_JOURNAL = "?"


class Keeper:
    def __init__(
        self, model: Pipeline, store: Store, journal: Journal | None, erased: Mapping[int, float]
    ) -> None:
        self.entering, self._journal = Entering(model, store, erased, self._repair), journal
        self.losses = self.repairs = 0
        self._epoch, self._position = b"", 0  # what the store is known to have held
        self.doubt()

    def doubt(self) -> None:
        """From now until the journal vouches for it, the store may lack what workers did enter."""
        self._doubted_since: float | None = time.time()

    @property
    def sure(self) -> bool:
        """Whether receipts may expire. Until then they tell a replay what the store holds."""
        return not self._journal or self._doubted_since is None

    async def progress(self) -> Progress:
        """Where the store stands. One that is empty, or has gone back, is to be rebuilt."""
        epoch, position, seen = self._epoch, self._position, list[Progress]()

        def check(found: Found) -> Writes:
            (note,) = found.notes
            seen.append(progress := progress_of(note) if note else Progress(os.urandom(8)))
            if note is DAMAGED:  # the records are there, so replaying all would count it twice
                progress.journal = _UNKNOWN_JOURNAL
            elif note and progress.position >= position:
                return NOTHING
            elif self._journal:
                progress.rebuilding_until = time.time() + LEASE_SECONDS
            return Tables({}, {}, {PROGRESS: encoded(progress)})

        await self.entering.transact(Tables([], [], [PROGRESS]), check)
        progress = seen[-1]
        if (epoch, position) == (self._epoch, self._position) and (
            progress.epoch != epoch or progress.position < position
        ):
            self._epoch = progress.epoch
            self._position = min(position, progress.position) if epoch else progress.position
            self.doubt()
            if epoch:
                self.losses += 1
                cure = (
                    "is rebuilt from the journal" if self._journal else "restarts from the model's"
                )
                log.error(f"The history store was emptied or has gone back in time, and {cure}")
        return progress

    async def follow(self, settled: Callable[[float], bool]) -> None:
        """Bring in what the journal has and the store lacks. `settled` tells whether everything
        decided on this machine before a time has reached the journal."""
        assert self._journal
        journal, stored = self._journal, await self.progress()
        doubted = self._doubted_since
        vouched = doubted is None or settled(doubted)
        name, end, change = await asyncio.to_thread(_state_of, journal)
        if stored.journal != name or stored.position > end or stored.change > change:
            # A store that has followed no journal lacks all of this one. Any other may hold its
            # payments already, so it gets only those recent enough to have receipts.
            position = self._position = 0
            if stored.journal:
                horizon = time.time() - stores.RECEIPT_SECONDS
                position, self._position = (
                    end,
                    await asyncio.to_thread(blocks.position_at, journal, horizon),
                )
                self.doubt()
                doubted, vouched = self._doubted_since, False
            stored = await self._amend(stored, journal=name, position=position, change=0)
        if stored.rebuilding_until and end > stored.position:
            log.warning("Rebuilding history from the journal")
        if doubted is not None:
            await self._replay(stored, end)
        await self._apply_labels(stored, change)
        if self._doubted_since == doubted:
            if vouched and stored.rebuilding_until:
                await self._amend(stored, reached=end, rebuilding_until=0.0)
            elif stored.position < end:
                await self._amend(stored, reached=end)
            self._position = end
            self._doubted_since = None if vouched else doubted

    async def do_without_journal(self) -> None:
        """Let workers use a store that cannot be rebuilt yet: some history is better than none."""
        if (stored := await self.progress()).rebuilding_until:
            await self._amend(stored, rebuilding_until=0.0)

    async def _replay(self, stored: Progress, end: int) -> None:
        assert self._journal
        runs = blocks.everything(self._journal, min(stored.position, self._position), end)
        while (run := await asyncio.to_thread(next, runs, None)) is not None:
            recorded = [one for one in run if one.entry.origin != REREAD]
            for start in range(0, len(recorded), ROWS_AT_ONCE):
                positions = (one.position for one in recorded[start:])
                for part in blocks.by_form(recorded[start : start + ROWS_AT_ONCE]):
                    replaying = Replaying(stored.epoch, [next(positions) for _ in part.rows])
                    await self.entering.some_payments(part, replaying)

    async def _apply_labels(self, stored: Progress, last: int) -> None:
        assert self._journal
        change = stored.change
        while change < last:
            joined, change = await asyncio.to_thread(_labels_after, self._journal, change, last)
            work = np.cumsum([1 if label.fraud else _GENUINE_SHARE for label, _ in joined])
            starts = np.unique(work // ROWS_AT_ONCE, return_index=True)[1].tolist()
            for start, end in pairwise([*starts, len(joined)]):
                some = joined[start:end]
                await self.entering.labels(some, stored.epoch, some[-1][0].change)
        if stored.change < last:
            await self._amend(stored, change=last)

    async def _amend(self, stored: Progress, reached: int = 0, **changes: object) -> Progress:
        amended: list[Progress] = []

        def change(found: Found) -> Writes:
            amended.append(progress := current(found, stored.epoch))
            for name, value in changes.items():
                setattr(progress, name, value)
            progress.position = max(progress.position, reached)
            return Tables({}, {}, {PROGRESS: encoded(progress)})

        await self.entering.transact(Tables([], [], [PROGRESS]), change)
        return amended[-1]

    async def _repair(self, entering: Entering, key: bytes) -> None:
        """Make one record again, from the model's and from its entity's payments in the journal."""
        token, model = int.from_bytes(key), entering.model
        assert model.history
        seed = None if token in entering.erased else model.history.seed
        replay = Replay(len(model.schema.entities), seed)
        if self._journal:
            await asyncio.sleep(1)  # for its last payments to leave the outbox
            runs = _payments_of(self._journal, token)
            while run := await asyncio.to_thread(next, runs, None):
                replay.observe(await _as_entered(entering, *run))
        record = replay.records.get(token) or (seed.get(token) if seed else b"")

        def change(found: Found) -> Writes:
            return Tables({key: record}, {}, {}) if found.records[0] is DAMAGED else NOTHING

        await entering.transact(Tables([key], [], []), change)
        self.repairs += 1
        source = "the journal" if self._journal else "the model"
        log.error(f"A record in the history store was damaged, and made again from {source}")


async def _as_entered(
    entering: Entering, recorded: list[Recorded], given: dict[int, Label]
) -> Events:
    """These payments and their labels, as far as the store has been given them."""
    keys = [key for one in recorded for key in (one.entry.key, mark_key(one.entry))]
    found = (await stores.read(entering.store, Tables([], keys, []))).receipts
    events = twice(entering.events([*blocks.by_form(recorded)]), Action.ADD)
    in_training = StoredRecords(entering.model, events, ()).in_training()
    known, horizon = taught(entering.model, events), time.time() - stores.RECEIPT_SECONDS
    known_at, rows = np.zeros(len(keys)), []
    for row, (position, _, entry) in zip(range(0, len(keys), 2), recorded, strict=True):
        entered = found[row] is not None or entry.decided_at < horizon
        if entered and entry.origin != REREAD and not in_training[row]:
            rows.append(row)
        label, mark = given.get(position), found[row + 1]
        if label and mark and not known[row]:
            rows.append(row + 1)
            (known_at[row + 1],) = KNOWN_AT.unpack(mark)
    return only(events._replace(known_at=known_at), rows)


def _state_of(journal: Journal) -> tuple[str, int, int]:
    # The change first: each label up to it is then of a payment before the end.
    with journal.reading() as connection:
        change = labels.last_change(connection)
    return journal.name, blocks.end_position(journal), change


def _labels_after(
    journal: Journal, change: int, last: int
) -> tuple[list[tuple[Label, Recorded]], int]:
    """Some changed labels whose payments are recorded, and the change that they reach."""
    with journal.reading() as connection:
        found = labels.changed_between(connection, change, last, _LABELS_AT_ONCE)
        placed = [label for label in found if label.position is not None]
        recorded = blocks.at(journal, connection, [label.position or 0 for label in placed])
    joined = [(one, recorded[one.position]) for one in placed if one.position in recorded]
    return joined, found[-1].change if len(found) == _LABELS_AT_ONCE else last


def _payments_of(journal: Journal, token: int) -> Iterator[tuple[list[Recorded], dict[int, Label]]]:
    with journal.reading() as connection:
        numbers = blocks.blocks_of_entity(journal, connection, token)
    for start in range(0, len(numbers), _BLOCKS_AT_ONCE):
        with journal.reading() as connection:
            some = blocks.numbered(journal, connection, numbers[start : start + _BLOCKS_AT_ONCE])
            own = [one for block in some for one in block.recorded() if token in one.entry.tokens]
            given = labels.at(journal, connection, [one.position for one in own])
        if own:
            yield own, given
