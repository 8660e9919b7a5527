"""Reading the journal's blocks: by number, by position, by id and by entity."""

import logging
from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql
import zstandard

from askance.journal import index
from askance.journal.database import Journal
from askance.journal.entries import Entries, Entry, Form, decoded, encoded, form_of, form_part
from askance.journal.sealing import DamagedError
from askance.journal.tables import BLOCK_ROWS, SEGMENT_BLOCKS, about, blocks
from askance.kernels.arrays import is_among

log = logging.getLogger("askance")

# For more ids than this, reading every block's ids is quicker than probing every segment.
_WORTH_A_SCAN = 1000
_BLOCKS_AT_ONCE = 256

# By block, the positions whose entries are wanted. The others may read as erased.
_Places = dict[int, list[int]] | None


class Recorded(NamedTuple):
    position: int
    form: Form
    entry: Entry


_new_recorded: Callable[[Any], Recorded] = partial(tuple.__new__, Recorded)  # skips a Python call


class Block(NamedTuple):
    number: int
    form: Form
    rows: list[Entry | None]  # None where one was erased

    def recorded(self) -> list[Recorded]:
        rows = enumerate(self.rows, self.number * BLOCK_ROWS)
        return [_new_recorded((position, self.form, entry)) for position, entry in rows if entry]

    def keys(self) -> dict[str, bytes]:
        """The columns that the index is made from."""
        count = len(self.form.schema.entities)
        tokens = [token for entry in self.rows if entry for token in entry.tokens[:count]]
        return {
            "ids": b"".join([entry.key[:8] if entry else bytes(8) for entry in self.rows]),
            "entities": index.entity_marks(np.array(tokens, np.uint64)),
        }

    def columns(self, journal: Journal) -> dict[str, Any]:
        times = [entry.decided_at for entry in self.rows if entry] or [0.0]
        return {
            "block": self.number,
            "first_at": min(times),
            "last_at": max(times),
            "decided": self.form.heading is not None,
            **self.keys(),
            "sealed": journal.seal.encrypt(zstandard.compress(encoded(self.form, self.rows), 1)),
        }


def id_number(key: bytes) -> int:
    """An entry's key as the tables hold it."""
    return int.from_bytes(key[:8], "little", signed=True)


def id_numbers(entries: list[Entry]) -> list[int]:
    numbers: list[int] = np.frombuffer(b"".join([e.key[:8] for e in entries]), "<i8").tolist()
    return numbers


def read(
    journal: Journal, connection: sql.Connection, query: sql.Select[Any], only: _Places = None
) -> list[Block]:
    """The blocks that a query of that table selects. A damaged one is logged and passed over."""
    found = []
    for number, sealed in connection.execute(
        query.with_only_columns(blocks.c.block, blocks.c.sealed)
    ).all():
        try:
            places = [position % BLOCK_ROWS for position in only[number]] if only else None
            content = zstandard.decompress(journal.seal.decrypt(sealed))
            found.append(Block(number, *decoded(content, places)))
        except DamagedError:
            log.error("A block of the journal is damaged, and lost", extra={"block": number})
    return found


def numbered(
    journal: Journal, connection: sql.Connection, numbers: Iterable[int], only: _Places = None
) -> Iterator[Block]:
    ordered = sorted(set(numbers))
    for start in range(0, len(ordered), _BLOCKS_AT_ONCE):
        some = journal.among(blocks.c.block, ordered[start : start + _BLOCKS_AT_ONCE])
        query = blocks.select().where(some).order_by(blocks.c.block)
        yield from read(journal, connection, query, only)


def at(
    journal: Journal, connection: sql.Connection, positions: Iterable[int]
) -> dict[int, Recorded]:
    places: dict[int, list[int]] = {}
    for position in positions:
        places.setdefault(position // BLOCK_ROWS, []).append(position)
    return {
        position: _new_recorded((position, block.form, entry))
        for block in numbered(journal, connection, places, places)
        for position in places[block.number]
        if (entry := block.rows[position % BLOCK_ROWS])
    }


def times_near(journal: Journal, connection: sql.Connection, positions: list[int]) -> list[float]:
    """When each one's block began, which takes no unsealing."""
    numbers = [position // BLOCK_ROWS for position in positions]
    query = sql.select(blocks.c.block, blocks.c.first_at)
    found = connection.execute(query.where(journal.among(blocks.c.block, set(numbers)))).all()
    return list(map(dict(found).__getitem__, numbers))


def following(journal: Journal, position: int, most: int = _BLOCKS_AT_ONCE) -> list[Block]:
    """Some blocks from that position's on."""
    query = blocks.select().where(blocks.c.block >= position // BLOCK_ROWS).order_by(blocks.c.block)
    with journal.reading() as connection:
        return read(journal, connection, query.limit(most))


def everything(
    journal: Journal, start: int = 0, end: int | None = None
) -> Iterator[list[Recorded]]:
    """Oldest first, in runs, and with no transaction left open between them."""
    end = end_position(journal) if end is None else end
    while start < end and (found := following(journal, start)):
        yield [one for block in found for one in block.recorded() if start <= one.position < end]
        start = (found[-1].number + 1) * BLOCK_ROWS


def forms(journal: Journal, start: int, end: int) -> list[Form]:
    """Those of the decisions between two positions, without decoding any entry."""
    found: dict[bytes, None] = {}
    query = sql.select(blocks.c.sealed).where(blocks.c.decided)
    for first in range(start // BLOCK_ROWS, end // BLOCK_ROWS + 1, _BLOCKS_AT_ONCE):
        with journal.reading() as connection:
            some = query.where(blocks.c.block.between(first, first + _BLOCKS_AT_ONCE - 1))
            for sealed in connection.scalars(some.order_by(blocks.c.block)):
                with suppress(DamagedError):
                    found[form_part(zstandard.decompress(journal.seal.decrypt(sealed)))] = None
    return [*map(form_of, found)]


def position_at(journal: Journal, moment: float) -> int:
    """Nothing before this position was decided at that time or later."""
    first = sql.select(sql.func.min(blocks.c.block)).where(blocks.c.last_at >= moment)
    with journal.reading() as connection:
        number = connection.scalar(first)
    return end_position(journal) if number is None else int(number) * BLOCK_ROWS


def end_position(journal: Journal) -> int:
    """Everything recorded so far lies before this, and everything recorded later does not."""
    last = sql.select(blocks.c.block, sql.func.length(blocks.c.ids)).order_by(blocks.c.block.desc())
    with journal.reading() as connection:
        none_left = sql.select(about.c.next_block, sql.literal(0))
        number, size = (
            connection.execute(last.limit(1)).first() or connection.execute(none_left).one()
        )
    return int(number * BLOCK_ROWS + size // 8)


def positions_of(
    journal: Journal, connection: sql.Connection, ids: list[int], since: float | None = None
) -> dict[int, list[int]]:
    """Where these id numbers occur, oldest first, in blocks that reach `since` or later."""
    query, first = sql.select(blocks.c.block, blocks.c.ids), 0
    if since is not None:
        query = query.where(recent := blocks.c.last_at >= since)
        earliest = sql.select(blocks.c.block).where(recent).order_by(blocks.c.last_at).limit(1)
        # Blocks are only roughly in order of time, so a segment more is searched.
        first = (connection.scalar(earliest) or 0) - SEGMENT_BLOCKS
    if len(ids) < _WORTH_A_SCAN:
        numbers = index.blocks_with(journal, connection, index.IDS, ids, first)
        query = query.where(journal.among(blocks.c.block, numbers))
    return matching(connection, query, ids)


def matching(connection: sql.Connection, query: Any, ids: list[int]) -> dict[int, list[int]]:
    """The same among the blocks that `query` gives, as their numbers and ids."""
    wanted, found = np.sort(np.array(ids, np.int64)), dict[int, list[int]]()
    if not ids:
        return found
    # Ids are hashes, so their low bits rule out nearly all others without a search.
    likely = np.zeros(16 << len(ids).bit_length(), bool)
    likely[wanted & len(likely) - 1] = True
    for part in connection.execute(query, execution_options={"yield_per": 4096}).partitions():
        held = np.frombuffer(b"".join([row[1].ljust(8 * BLOCK_ROWS, b"\0") for row in part]), "<i8")
        (places,) = likely[held & len(likely) - 1].nonzero()
        places = places[is_among(held[places], wanted)]
        starts = np.array([row[0] for row in part]) * BLOCK_ROWS
        positions = starts[places // BLOCK_ROWS] + places % BLOCK_ROWS
        for number, position in zip(held[places].tolist(), positions.tolist(), strict=True):
            if number in found:
                insort(found[number], position)
            else:
                found[number] = [position]
    return found


def blocks_of_entity(journal: Journal, connection: sql.Connection, token: int) -> list[int]:
    """Oldest first, and now and then with one that it is not in."""
    return index.blocks_with(journal, connection, index.ENTITIES, [token])


def of_entity(
    journal: Journal, connection: sql.Connection, token: int, most: int | None = None
) -> list[Recorded]:
    """Newest first."""
    found: list[Recorded] = []
    numbers, step = blocks_of_entity(journal, connection, token)[::-1], 8
    while numbers and (most is None or len(found) < most):
        some, numbers, step = numbers[:step], numbers[step:], 2 * step
        read_now = [
            one for block in numbered(journal, connection, some) for one in block.recorded()
        ]
        found += [one for one in reversed(read_now) if token in one.entry.tokens]
    return found[:most]


def by_form(recorded: Iterable[Recorded]) -> Iterator[Entries]:
    for _, run in groupby(recorded, lambda one: id(one.form)):
        first, *others = run
        yield Entries(first.form, [first.entry, *[one.entry for one in others]])
