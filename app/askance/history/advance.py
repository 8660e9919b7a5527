"""Applying a run of payments to stored records: bytes in, facts and bytes out.

A stored record is a bitmap of its non-zero 8-byte words, then those words. An entity seen once
takes about a tenth of the space of a full one.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np

from askance.history.record import FACTS, PLACEHOLDER, RECORD, Events, observe
from askance.kernels.arrays import Array, Bools, Ints
from askance.kernels.compiled import kernel, step
from askance.kernels.simd import count_bits, lowest_bit

_WORDS = RECORD.itemsize // 8
_BITMAP = -(-_WORDS // 64)
# More entities than any round of the service holds, so requests never meet a thread.
_WORTH_THREADS = 4096


class DamagedRecordError(Exception):
    """Stored bytes are not a record."""


class Advance:
    """One run of payments, in order of arrival. `keys` are the entities whose records it needs."""

    def __init__(self, events: Events, entities: int) -> None:
        self._events, self._entities = events, entities
        keys, self._first, self._following = _group(events.tokens, events.times, entities)
        self.keys: list[int] = keys.tolist()

    def apply(
        self, stored: Sequence[bytes], wanted: Bools | None = None
    ) -> tuple[Array, list[bytes]]:
        """Facts of shape (rows, entities), and the new records. `b""` stands for no record.

        With `wanted`, the facts are of those rows only.
        """
        rows = len(self._events.times) if wanted is None else int(wanted.sum())
        places = np.arange(rows) if wanted is None else np.where(wanted, wanted.cumsum() - 1, -1)
        facts = np.zeros((rows, self._entities), FACTS)
        if len(stored) < _WORTH_THREADS:
            return facts, self._records(stored, self._first, facts, places)
        # Entities are independent, and a long run spends its time waiting for memory.
        size = _WORTH_THREADS // 2

        def part(start: int) -> list[bytes]:
            end = start + size
            return self._records(stored[start:end], self._first[start:end], facts, places)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return facts, [*chain.from_iterable(pool.map(part, range(0, len(stored), size)))]

    def _records(
        self, stored: Sequence[bytes], first: Ints, facts: Array, places: Ints
    ) -> list[bytes]:
        joined = np.frombuffer(b"".join(stored), np.uint8)
        lengths = np.fromiter(map(len, stored), np.int64, len(stored))
        words, ends = _advance(
            joined, lengths, first, self._following, facts, places, *self._events
        )
        if not len(ends):
            raise DamagedRecordError
        packed = words.data
        return [packed[start:end].tobytes() for start, end in pairwise(ends.tolist())]


def unpack(stored: bytes) -> np.void:
    """One stored record, with its fields by name."""
    words = np.zeros(_WORDS, np.uint64)
    if not _unpack(np.frombuffer(stored, np.uint8), words):
        raise DamagedRecordError
    record: np.void = words.view(RECORD)[0]
    return record


@kernel
def _group(tokens: Array, times: Array, entities: int) -> tuple[Array, Ints, Ints]:
    """The distinct keys, and for each a chain through its cells (row * entities + entity)."""
    cells, size = len(tokens) * entities, 2
    while size < 2 * cells:
        size *= 2
    table = np.zeros(size, np.int64)
    keys, first = np.empty(cells, np.uint64), np.empty(cells, np.int64)
    following = np.empty(cells, np.int64)
    found = 0
    for row in range(len(tokens) - 1, -1, -1):
        for entity in range(entities):
            key = tokens[row, entity]
            if key <= PLACEHOLDER or np.isnan(times[row]):
                continue
            at = np.int64(key) & (size - 1)
            while table[at] and keys[table[at] - 1] != key:
                at = (at + 1) & (size - 1)
            if not table[at]:
                keys[found], first[found] = key, -1
                found += 1
                table[at] = found
            cell = row * entities + entity
            following[cell], first[table[at] - 1] = first[table[at] - 1], cell
    return keys[:found], first[:found], following


@kernel
def _advance(
    stored: Array,
    lengths: Ints,
    first: Ints,
    following: Ints,
    facts: Array,
    places: Ints,
    times: Array,
    amounts: Array,
    currencies: Array,
    tokens: Array,
    actions: Array,
    known_at: Array,
    tags: Array,
) -> tuple[Array, Ints]:
    events, entities = (
        Events(times, amounts, currencies, tokens, actions, known_at, tags),
        facts.shape[1],
    )
    records, unread = np.empty(1, RECORD), np.zeros(entities, FACTS)
    words = records.view(np.uint64)
    packed = np.empty(len(first) * (_BITMAP + _WORDS) + 1, np.uint64)
    ends = np.zeros(len(first) + 1, np.int64)
    start = 0
    for group in range(len(first)):
        if not _unpack(stored[start : start + lengths[group]], words):
            return packed, ends[:0]
        start += lengths[group]
        cell = first[group]
        while cell >= 0:
            row, entity = divmod(cell, entities)
            read = places[row] >= 0
            found = facts[places[row], entity] if read else unread[entity]
            observe(records[0], found, events, row, entity, entities, read)
            cell = following[cell]
        ends[group + 1] = ends[group] + _pack(words, packed[ends[group] :])
    return packed, ends


@kernel
def _unpack(stored: Array, words: Array) -> bool:
    for index in range(_WORDS):
        words[index] = 0
    if len(stored) % 8 or len(stored) < 8 * _BITMAP:
        return len(stored) == 0
    packed, at = stored.view(np.int64), _BITMAP
    for part in range(_BITMAP):
        bits = packed[part]
        if at + count_bits(bits) > len(packed):
            return False
        while bits:
            words[min(64 * part + lowest_bit(bits), _WORDS - 1)] = packed[at]
            at += 1
            bits &= bits - 1
    return at == len(packed)


@step
def _pack(words: Array, packed: Array) -> int:
    at = _BITMAP
    for part in range(_BITMAP):
        bits = 0
        for index in range(64 * part, min(64 * part + 64, _WORDS)):
            packed[at] = words[index]
            at += words[index] != 0
            bits |= int(words[index] != 0) << (index % 64)
        packed[part] = bits
    return at
