"""Taking things out of the journal: what has grown old, and all about one entity."""

import time

import numpy as np
import sqlalchemy as sql

from askance.journal import blocks, index, lists, tables
from askance.journal.database import Journal, signed
from askance.journal.lists import Listing, NewListing
from askance.journal.tables import BLOCK_ROWS, SEGMENT_BLOCKS

# In one transaction, so that the outbox is never kept waiting long.
_BLOCKS_AT_ONCE = 256


def expire(journal: Journal, keep: float) -> bool:
    """Delete some of what was decided more than `keep` seconds ago. True if there may be more."""
    horizon, table = time.time() - keep, tables.blocks
    old = sql.select(table.c.block).where(table.c.last_at < horizon).order_by(table.c.last_at)
    with journal.writing() as connection:
        numbers = connection.scalars(old.limit(_BLOCKS_AT_ONCE)).all()
        for rows in (tables.flags, tables.labels) if numbers else ():
            within = rows.c.position.between(sql.bindparam("first"), sql.bindparam("last"))
            ranges = [{"first": n * BLOCK_ROWS, "last": (n + 1) * BLOCK_ROWS - 1} for n in numbers]
            connection.execute(rows.delete().where(within), ranges)
        connection.execute(table.delete().where(journal.among(table.c.block, numbers)))
        oldest = connection.scalar(sql.select(sql.func.min(table.c.block)))
        segment = None if oldest is None else oldest // SEGMENT_BLOCKS
        index.drop_before(connection, segment)
        caught_up = 0 < len(numbers) < _BLOCKS_AT_ONCE
        if caught_up and segment is not None and index.is_full(connection, segment):
            index.sort_segment(connection, segment)  # the rest of it may stay for months
        waiting = tables.labels.c.position.is_(None) & (tables.labels.c.received_at < horizon)
        connection.execute(tables.labels.delete().where(waiting))
        connection.execute(
            tables.totals.delete().where(tables.totals.c.hour < int(horizon // 3600))
        )
    return len(numbers) == _BLOCKS_AT_ONCE


def erase(journal: Journal, token: int, who: str) -> int:
    """Remove an entity's payments, labels and listings, and return the number of payments.

    The erasure is recorded first. From then on nothing older about the entity is let in, so a
    failure further on only needs it run again.
    """
    changes = tables.list_changes
    with journal.writing() as connection:
        journal.overwrite_deleted(connection)
        connection.execute(changes.delete().where(changes.c.token == signed(token)))
        lists.add(journal, connection, [NewListing(token, Listing.ERASED)], who)
        numbers = blocks.blocks_of_entity(journal, connection, token)
    return sum(
        _erase_from(journal, numbers[start : start + _BLOCKS_AT_ONCE], token)
        for start in range(0, len(numbers), _BLOCKS_AT_ONCE)
    )


def _erase_from(journal: Journal, numbers: list[int], token: int) -> int:
    table, positions = tables.blocks, []
    with journal.writing() as connection:
        journal.overwrite_deleted(connection)
        for block in list(blocks.numbered(journal, connection, numbers)):
            gone = [one for one in block.recorded() if token in one.entry.tokens]
            positions += [one.position for one in gone]
            before = index.marks_of(**block.keys())
            for one in gone:
                block.rows[one.position % BLOCK_ROWS] = None
            columns = block.columns(journal)
            changed = {name: columns[name] for name in ("ids", "entities", "sealed")}
            connection.execute(table.update().where(table.c.block == block.number).values(changed))
            marks = np.setdiff1d(before, index.marks_of(columns["ids"], columns["entities"]))
            index.drop(journal, connection, block.number, marks)
        for rows in (tables.flags, tables.labels):
            connection.execute(rows.delete().where(journal.among(rows.c.position, positions)))
    return len(positions)
