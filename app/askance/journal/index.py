"""Which blocks may hold an id or an entity. Callers look in those blocks to be sure.

A row for each key would cost more to write than all the rest of the journal. So each block lists
its own keys, and the last segment's blocks are searched one by one. Once a segment is full, its
keys are sorted into buckets, and a search reads one bucket of it.

A key is known here by its low 32 bits, its *mark*. The top ten choose the bucket, which holds the
other 22 above the block's place in the segment, as little-endian words.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sql

from askance.history.record import PLACEHOLDER
from askance.journal.database import Journal
from askance.journal.tables import SEGMENT_BLOCKS, blocks, buckets
from askance.kernels.arrays import Array, is_among

_BUCKETS, _IN_BUCKET = 2**10, 2**22
_WORD = np.dtype("<u4")
# In `blocks.ids` a key is whole, and its mark is the first of two words.
IDS, ENTITIES = (blocks.c.ids, 2), (blocks.c.entities, 1)
Kind = tuple[Any, int]


def marks_of(ids: bytes, entities: bytes) -> Array:
    """All that a block lists."""
    return np.concatenate([np.frombuffer(ids, _WORD)[::2], np.frombuffer(entities, _WORD)])


def entity_marks(tokens: Array) -> bytes:
    """What a block lists of its entities. Sorted, so as not to tell which paid where."""
    return np.sort(tokens[tokens > PLACEHOLDER].astype(_WORD)).tobytes()


def blocks_with(
    journal: Journal, connection: sql.Connection, kind: Kind, keys: Iterable[int], first: int = 0
) -> list[int]:
    """Oldest first, from the block `first` on."""
    wanted, segments = np.array(sorted([key % 2**32 for key in keys]), _WORD), _segments(connection)
    if not (segments and len(wanted)):
        return []
    full = range(max(segments[0], first // SEGMENT_BLOCKS), segments[-1])
    last = _listed(connection, kind, segments[-1])
    parts = chain([last], _sorted(journal, connection, full, wanted))
    found = [numbers[is_among(marks, wanted)] for marks, numbers in parts]
    return [number for number in np.unique(np.concatenate(found)).tolist() if number >= first]


def sort_segment(connection: sql.Connection, segment: int) -> None:
    """Make its buckets, or make them again, from its blocks as they are now."""
    lists = [_listed(connection, kind, segment) for kind in (IDS, ENTITIES)]
    marks, numbers = map(np.concatenate, zip(*lists, strict=True))
    pairs = np.sort(marks.astype(np.int64) * SEGMENT_BLOCKS + numbers % SEGMENT_BLOCKS)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # np.unique takes tens of times as long
    span = _IN_BUCKET * SEGMENT_BLOCKS
    edges = (_WORD.itemsize * pairs.searchsorted(np.arange(_BUCKETS + 1) * span)).tolist()
    words = (pairs % span).astype(_WORD).tobytes()
    rows = [
        {"bucket": segment * _BUCKETS + at, "words": words[edges[at] : edges[at + 1]]}
        for at in range(_BUCKETS)
    ]
    within = buckets.c.bucket.between(segment * _BUCKETS, (segment + 1) * _BUCKETS - 1)
    connection.execute(buckets.delete().where(within))
    connection.execute(buckets.insert(), rows)


def leads_to(journal: Journal, connection: sql.Connection, number: int, marks: Array) -> bool:
    """Whether each of these marks leads to that block, if its segment has buckets yet."""
    if not is_full(connection, segment := number // SEGMENT_BLOCKS):
        return True
    ((found, numbers),) = _sorted(journal, connection, [segment], marks)
    return bool(is_among(marks, np.sort(found[numbers == number])).all())


def drop(journal: Journal, connection: sql.Connection, number: int, marks: Array) -> None:
    """Let these marks no longer lead to that block."""
    segment = number // SEGMENT_BLOCKS
    query = buckets.select().where(journal.among(buckets.c.bucket, _buckets_of([segment], marks)))
    for bucket, stored in connection.execute(query).all():
        own = marks[marks // _IN_BUCKET == bucket % _BUCKETS]
        words, _ = _joined([(bucket, stored)], 1)
        kept = words[~np.isin(words, own % _IN_BUCKET * SEGMENT_BLOCKS + number % SEGMENT_BLOCKS)]
        update = buckets.update().where(buckets.c.bucket == bucket)
        connection.execute(update.values(words=kept.tobytes()))


def drop_before(connection: sql.Connection, segment: int | None) -> None:
    """The buckets of earlier segments, or of all."""
    earlier = sql.true() if segment is None else buckets.c.bucket < segment * _BUCKETS
    connection.execute(buckets.delete().where(earlier))


def is_full(connection: sql.Connection, segment: int) -> bool:
    return segment in _segments(connection)[:-1]


def _segments(connection: sql.Connection) -> range:
    """From the first block's to the last's."""
    # Each in a query of its own, which is when SQLite takes them from the index.
    ends = (
        sql.select(end(blocks.c.block)).scalar_subquery() for end in (sql.func.min, sql.func.max)
    )
    low, high = connection.execute(sql.select(*ends)).one()
    return range(0) if low is None else range(low // SEGMENT_BLOCKS, high // SEGMENT_BLOCKS + 1)


def _listed(connection: sql.Connection, kind: Kind, segment: int) -> tuple[Array, Array]:
    """The marks that a segment's blocks list, and each one's block."""
    (column, stride), first = kind, segment * SEGMENT_BLOCKS
    within = blocks.c.block.between(first, first + SEGMENT_BLOCKS - 1)
    rows = connection.execute(sql.select(blocks.c.block, column).where(within)).all()
    words, numbers = _joined(rows, stride)
    return words[::stride], numbers


def _sorted(
    journal: Journal, connection: sql.Connection, segments: Sequence[int], wanted: Array
) -> Iterator[tuple[Array, Array]]:
    """The same from the buckets that would hold the wanted marks, some megabytes at a time."""
    step = max(4 * _BUCKETS // min(max(len(wanted), 1), _BUCKETS), 1)
    for start in range(0, len(segments), step):
        some = journal.among(buckets.c.bucket, _buckets_of(segments[start : start + step], wanted))
        words, numbers = _joined(connection.execute(buckets.select().where(some)).all(), 1)
        yield (
            numbers % _BUCKETS * _IN_BUCKET + words // SEGMENT_BLOCKS,
            numbers // _BUCKETS * SEGMENT_BLOCKS + words % SEGMENT_BLOCKS,
        )


def _buckets_of(segments: Sequence[int], marks: Array) -> list[int]:
    numbers = np.add.outer(np.array(segments) * _BUCKETS, np.unique(marks // _IN_BUCKET))
    return [*numbers.ravel().tolist()]


def _joined(rows: Sequence[Any], stride: int) -> tuple[Array, Array]:
    """From rows of a number and some words: all the words, and the number of each key in them."""
    size = stride * _WORD.itemsize
    counts = [len(stored) // size for _, stored in rows]  # a damaged one may have any length
    whole = b"".join([row[1][: count * size] for row, count in zip(rows, counts, strict=True)])
    return np.frombuffer(whole, _WORD), np.array([row[0] for row in rows], np.int64).repeat(counts)
