"""Applying a run of events to stored records: bytes in, facts and bytes out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from askance.history.counterparts import MEETING
from askance.history.packing import DamagedRecordError, compress, expand, unpack
from askance.history.record import (
    ALL_LABELS,
    BINS,
    CAPACITY,
    FACTS,
    PLACEHOLDER,
    RECORD,
    Action,
    Events,
)
from askance.history.update import Workspace, amount_of, apply_label, apply_payment
from askance.history.windows import find_payment, may_have_left_ring
from askance.kernels.arrays import Array, Bools, Bytes, Floats, Ints
from askance.kernels.compiled import kernel
from askance.kernels.prefetch import prefetch

__all__ = ["Advance", "DamagedRecordError", "held", "unpack"]

_SIZE = RECORD.itemsize


class Advance:
    """One run of events, in order of arrival. `keys` name the records that it needs: its entities',
    its category values' and that of all labels. Each takes 10 kB while it is applied."""

    def __init__(self, events: Events, entities: int) -> None:
        self._events, self._entities = events, entities
        keys, self._places = _group(
            events.tokens, events.times, events.actions, events.delays, len(events.tags)
        )
        self.keys: list[int] = keys.tolist()

    def apply(
        self, stored: Sequence[bytes], wanted: Bools | None = None
    ) -> tuple[Array, list[bytes | None]]:
        """Facts of shape (rows, entities), and the new records, with None for the unchanged.

        `b""` stands for no record. With `wanted`, the facts are of those rows only.
        """
        if wanted is None:
            facts, wanted = np.zeros((len(self._places), self._entities), FACTS), _EVERY_ROW
        else:
            facts = np.zeros((np.count_nonzero(wanted), self._entities), FACTS)
        if not self.keys:
            return facts, []
        packed, ends, changed = _advance(
            *_joined(stored, len(self.keys)), self._places, facts, wanted, *self._events
        )
        if not len(ends):
            raise DamagedRecordError
        whole = packed.tobytes()
        spans = zip(pairwise(ends.tolist()), changed.tolist(), strict=True)
        return facts, [whole[start:end] if new else None for (start, end), new in spans]


_EVERY_ROW = np.zeros(0, np.bool_)


def held(
    events: Events,
    entities: int,
    keys: Sequence[int],
    records: Sequence[bytes],
    *,
    exactly: bool = False,
) -> Bools:
    """Which of these payments all of their entities' records hold already.

    One that has left a ring is told by its time alone: it lies between two others that have, a few
    days apart at most. With `exactly`, such a one is not held. A key not given has no record.
    """
    found = dict(zip(keys, records, strict=True))
    own, places = _group(events.tokens, events.times, events.actions, events.delays, entities)
    stored = [found.get(key, b"") for key in own.tolist()]
    holding, sound = _held(*_joined(stored, len(own)), places, exactly, *events)
    if not sound:
        raise DamagedRecordError
    return holding


def _joined(stored: Sequence[bytes], count: int) -> tuple[Bytes, Ints]:
    return np.frombuffer(b"".join(stored), np.uint8), np.fromiter(map(len, stored), np.int64, count)


@kernel
def _group(
    tokens: Array, times: Floats, actions: Array, delays: Floats, tags: int
) -> tuple[Array, Ints]:
    """The distinct keys, and the place among them of each row's tags, then of all labels."""
    size = 2
    while size < 2 * len(tokens) * (tags + 1):
        size *= 2
    table, keys = np.zeros(size, np.int32), np.empty(size // 2, np.uint64)
    places, found = np.full((len(tokens), tags + 1), -1), 0
    for row in range(len(tokens) if tags else 0):
        labels = actions[row] >= Action.MARK_FRAUD or not np.isnan(delays[row])
        for column in range(0 if np.isnan(times[row]) else tags + labels):
            key = tokens[row, column] if column < tags else np.uint64(ALL_LABELS)
            if key <= PLACEHOLDER:
                continue
            at = np.int64(key) & (size - 1)
            while table[at] and keys[table[at] - 1] != key:
                at = (at + 1) & (size - 1)
            if not table[at]:
                keys[found] = key
                found += 1
                table[at] = found
            places[row, column] = table[at] - 1
    return keys[:found], places


@kernel
def _expand_all(stored: Bytes, lengths: Ints) -> tuple[Array, bool]:
    records, start = np.empty(len(lengths), RECORD), 0
    whole = records.view(np.uint8)
    for place in range(len(lengths)):
        if not expand(stored[start : start + lengths[place]], whole[place * _SIZE :]):
            return records, False
        start += lengths[place]
    return records, True


@kernel
def _advance(
    stored: Bytes, lengths: Ints, places: Ints, facts: Array, wanted: Bools, *columns: Array
) -> tuple[Bytes, Ints, Bools]:
    # Loose arrays reach a kernel in a fraction of the time that a named tuple does.
    events, entities = Events(*columns), facts.shape[1]
    records, sound = _expand_all(stored, lengths)
    changed, ends = np.zeros(len(records), np.bool_), np.zeros(len(records) + 1, np.int64)
    if not sound:
        return np.empty(0, np.uint8), ends[:0], changed
    meetings = np.zeros((entities, len(events.tags)), MEETING)
    work = Workspace(records, changed, places, meetings, np.empty(CAPACITY[BINS]))
    unread, told, whole = np.zeros(entities, FACTS), 0, records.view(np.uint8)
    for row in range(len(places)):
        for entity in range(entities if row + 1 < len(places) else 0):
            if places[row + 1, entity] >= 0:  # a long run's records do not fit the cache
                prefetch(whole[places[row + 1, entity] * _SIZE :][:_SIZE])
        read = not len(wanted) or wanted[row]
        if events.actions[row] >= Action.MARK_FRAUD:
            apply_label(work, events, row)
        elif not np.isnan(events.times[row]):
            apply_payment(work, events, row, facts[told] if read else unread, read)
        told += read
    packed = np.empty(len(records) * _SIZE, np.uint8)
    for place in range(len(records)):
        size = compress(whole[place * _SIZE :], packed[ends[place] :]) if changed[place] else 0
        ends[place + 1] = ends[place] + size
    return packed[: ends[-1]], ends, changed


@kernel
def _held(
    stored: Bytes, lengths: Ints, places: Ints, exactly: bool, *columns: Array
) -> tuple[Bools, bool]:
    events = Events(*columns)
    records, sound = _expand_all(stored, lengths)
    holding = np.zeros(len(places), np.bool_)
    for row in range(len(places) if sound else 0):
        time, holding[row] = events.times[row], not np.isnan(events.times[row])
        for place in places[row, :-1]:
            if place >= 0 and find_payment(records[place], time, amount_of(events, row)) < 0:
                holding[row] &= not exactly and may_have_left_ring(records[place], time)
    return holding, sound
