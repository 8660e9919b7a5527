"""Looking through the journal for damage, a little at a time, so that none goes unnoticed.

A block's seal vouches for its entries. What leads to them is not sealed, but can be made again.
"""

import logging
import random
from typing import Any

import sqlalchemy as sql

from askance.history.record import PLACEHOLDER
from askance.journal import blocks, tables, writing
from askance.journal.blocks import Block, id_number
from askance.journal.database import Journal, signed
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
        listing = sql.select(number, tables.blocks.c.ids).order_by(number).limit(_BLOCKS_AT_ONCE)
        with journal.reading() as connection:
            found = connection.execute(listing.where(number >= self._next)).all()
            rest = listing.where(number < self._next).limit(_BLOCKS_AT_ONCE - len(found))
            ids = dict([*found, *connection.execute(rest).all()])
            self._next = [-1, *ids][-1] + 1
            numbers = ids.keys() - self._lost
            sound = {
                block.number
                for block in blocks.numbered(journal, connection, numbers)
                if _indexed(journal, connection, block, ids[block.number])
            }
        return sum(map(self._mend, numbers - sound))

    def _mend(self, number: int) -> bool:
        """Whether it is damaged on a second look: another process may have been changing it."""
        journal, table = self._journal, tables.blocks
        with journal.writing() as connection:
            ids = connection.scalar(sql.select(table.c.ids).where(table.c.block == number))
            block = next(blocks.numbered(journal, connection, [number]), None)
            if ids is None or (block and _indexed(journal, connection, block, ids)):
                return False
            if block:
                mended = table.update().values(ids=block.ids())
                connection.execute(mended.where(table.c.block == number))
                writing.add_keys(journal, connection, {number: list(_keys_of(block))})
                log.error("The journal's index was damaged, and mended", extra={"block": number})
            else:
                self._lost.add(number)
        return True


def _keys_of(block: Block) -> set[int]:
    entities, entries = len(block.form.schema.entities), [*filter(None, block.rows)]
    tokens = {token for entry in entries for token in entry.tokens[:entities]}
    ids = {id_number(entry.key) for entry in entries}
    return ids | {signed(token) for token in tokens if token > PLACEHOLDER}


def _indexed(journal: Journal, connection: sql.Connection, block: Block, ids: Any) -> bool:
    table, keys = tables.keys, _keys_of(block)
    present = sql.select(sql.func.count()).where(
        table.c.segment == block.number // SEGMENT_BLOCKS,
        journal.among(table.c.key, keys),
        table.c.block == block.number,
    )
    return ids == block.ids() and connection.scalar(present) == len(keys)
