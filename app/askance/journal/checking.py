"""Looking through the journal for damage, a little at a time, so that none goes unnoticed.

A block's seal vouches for its entries. What leads to them is not sealed, but can be made again.
"""

import logging
import random

import sqlalchemy as sql

from askance.journal import blocks, index, tables
from askance.journal.blocks import Block
from askance.journal.database import Journal
from askance.journal.tables import BLOCK_ROWS, SEGMENT_BLOCKS

log = logging.getLogger("askance")

_BLOCKS_AT_ONCE = 32


class Checker:
    """It goes round and round, from anywhere, so that restarts leave no part unvisited."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._lost = journal, set[int]()
        self._next: int | None = None

    def step(self) -> int:
        """How many more blocks were found damaged, whether or not they could be mended."""
        journal, number = self._journal, tables.blocks.c.block
        if self._next is None:
            self._next = random.randint(0, blocks.end_position(journal) // BLOCK_ROWS)
        listing = sql.select(number).order_by(number).limit(_BLOCKS_AT_ONCE)
        with journal.reading() as connection:
            found = connection.scalars(listing.where(number >= self._next)).all()
            rest = listing.where(number < self._next).limit(_BLOCKS_AT_ONCE - len(found))
            found = [*found, *connection.scalars(rest)]
            self._next = [-1, *found][-1] + 1
            numbers = {*found} - self._lost
            sound = {
                block.number
                for block in blocks.numbered(journal, connection, numbers)
                if _indexed(journal, connection, block)
            }
        return sum(map(self._mend, numbers - sound))

    def _mend(self, number: int) -> bool:
        """Whether it is damaged on a second look: another process may have been changing it."""
        journal, table = self._journal, tables.blocks
        with journal.writing() as connection:
            own = table.c.block == number
            block = next(blocks.numbered(journal, connection, [number]), None)
            gone = connection.scalar(sql.select(table.c.block).where(own)) is None
            if gone or (block and _indexed(journal, connection, block)):
                return False
            if block:
                connection.execute(table.update().where(own).values(block.keys()))
                if index.is_full(connection, number // SEGMENT_BLOCKS):
                    index.sort_segment(connection, number // SEGMENT_BLOCKS)
                log.error("The journal's index was damaged, and mended", extra={"block": number})
            else:
                self._lost.add(number)
        return True


def _indexed(journal: Journal, connection: sql.Connection, block: Block) -> bool:
    table, keys = tables.blocks, block.keys()
    stored = sql.select(*(table.c[name] for name in keys)).where(table.c.block == block.number)
    marks = index.marks_of(**keys)
    return connection.execute(stored).first() == (*keys.values(),) and index.leads_to(
        journal,
        connection,
        block.number,
        marks[marks > 0],  # an erased entry's is zero
    )
