"""What the journal knows of one entity, in a time that does not grow with how busy it is."""

import threading
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sql

from askance.history.record import PLACEHOLDER
from askance.journal import blocks, labels, tables
from askance.journal.blocks import Recorded
from askance.journal.database import Journal
from askance.journal.tables import BLOCK_ROWS

_LABELS_AT_ONCE = 5000


def around(
    journal: Journal,
    connection: sql.Connection,
    token: int,
    position: int,
    before: int,
    after: int,
) -> list[Recorded]:
    """Some of its payments before a position, and some from there on; in order of position."""
    numbers = blocks.blocks_of_entity(journal, connection, token)
    split = bisect(numbers, position // BLOCK_ROWS)
    numbers = numbers[max(split - before - 1, 0) : split + after]
    found = [
        Recorded(at, block.form, entry)
        for block in blocks.numbered(journal, connection, numbers)
        for at, entry in enumerate(block.rows, block.number * BLOCK_ROWS)
        if entry and token in entry.tokens
    ]
    split = sum(one.position < position for one in found)
    return found[max(split - before, 0) : split + after]


class KnownFrauds:
    """Counts entities' payments that are labelled fraud. Threads may share it.

    Whose a payment is lies sealed in its block, so that is read once for each fraud and kept. A
    label may since have been withdrawn, erased or expired, so each count asks which still stand.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal, self._lock = journal, threading.Lock()
        self._name, self._change = "", 0
        self._positions = defaultdict[int, set[int]](set)

    def counts(self, connection: sql.Connection, tokens: Iterable[int]) -> dict[int, int]:
        table = tables.labels
        with self._lock:
            self._catch_up(connection)
            own = {token: self._positions.get(token, set()).copy() for token in tokens}
        wanted = self._journal.among(table.c.position, set[int]().union(*own.values()))
        standing = {*connection.scalars(sql.select(table.c.position).where(wanted, table.c.fraud))}
        return {token: len(positions & standing) for token, positions in own.items()}

    def _catch_up(self, connection: sql.Connection) -> None:
        journal, last = self._journal, labels.last_change(connection)
        if journal.name != self._name or last < self._change:  # replaced, or restored
            self._name, self._change = journal.name, 0
            self._positions.clear()
        while changed := labels.changed_between(connection, self._change, last, _LABELS_AT_ONCE):
            frauds = [one.position for one in changed if one.fraud and one.position is not None]
            for position, form, entry in blocks.at(journal, connection, frauds).values():
                for token in entry.tokens[: len(form.schema.entities)]:
                    if token > PLACEHOLDER:
                        self._positions[token].add(position)
            self._change = changed[-1].change
