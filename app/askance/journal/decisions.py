"""Recorded decisions as callers see them: one by its id, or a page at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sql

from askance.answer import RecordedAnswer
from askance.journal import blocks, labels, tables
from askance.journal.blocks import Recorded, id_number
from askance.journal.database import Journal
from askance.journal.entries import iso_time
from askance.journal.tables import BLOCK_ROWS
from askance.model.decision import Outcome

# A page ends early, with a cursor, rather than search on for a filter that little passes.
_MOST_SEARCHED = 50_000


@dataclass(frozen=True)
class Filters:
    since: float = -math.inf
    until: float = math.inf  # exclusive
    outcome: Outcome | None = None
    labelled: bool | None = None


def find(journal: Journal, key: bytes) -> RecordedAnswer | None:
    """The latest decision under an id's key."""
    with journal.reading() as connection:
        positions = blocks.positions_of(journal, connection, [id_number(key)])
        found = blocks.at(journal, connection, positions.get(id_number(key), [])).values()
        decided = [one for one in found if one.form.heading and one.entry.key == key]
        return next(iter(shown(journal, connection, decided[-1:])), None)


def page(
    journal: Journal, filters: Filters, before: int | None, most: int
) -> tuple[list[RecordedAnswer], int | None]:
    """Newest first, from before a position; and the position to go on from, unless that is all."""
    passing: list[Recorded] = []
    with journal.reading() as connection:
        candidates, searched = _candidates(journal, connection, filters, before, most + 1), 0
        while searched < _MOST_SEARCHED and (some := list(islice(candidates, most + 1))):
            passing += _passing(journal, connection, some, filters)
            searched, before = searched + len(some), some[-1].position
            if len(passing) > most:
                return shown(journal, connection, passing[:most]), passing[most - 1].position
        return shown(journal, connection, passing), before if searched >= _MOST_SEARCHED else None


def shown(
    journal: Journal, connection: sql.Connection, recorded: Sequence[Recorded]
) -> list[RecordedAnswer]:
    standing = labels.at(journal, connection, [one.position for one in recorded])
    found: list[Any] = []
    for part in blocks.by_form(recorded):
        assert part.form.heading
        heading, hits = part.form.heading, part.decision().hits.tolist()
        for answer, transaction, held in zip(
            part.answers(), part.transactions(), hits, strict=True
        ):
            position, _, entry = recorded[len(found)]
            label = standing.get(position)
            found.append(
                {
                    **answer,
                    "decided_at": iso_time(entry.decided_at),
                    "transaction": transaction,
                    "label": label.fraud if label else None,
                    "policy": heading.policy,
                    "rules_held": [
                        name for name, hit in zip(heading.rules, held, strict=True) if hit
                    ],
                }
            )
    return found


def _candidates(
    journal: Journal, connection: sql.Connection, filters: Filters, before: int | None, step: int
) -> Iterator[Recorded]:
    """Newest first: all that may pass, from the narrowest table that lists them."""
    table = tables.blocks
    within: list[Any] = [table.c.decided]
    if math.isfinite(filters.since):
        within.append(table.c.last_at >= filters.since)
    if math.isfinite(filters.until):
        within.append(table.c.first_at < filters.until)
    end = blocks.end_position(journal) if before is None else before
    if filters.outcome or filters.labelled:
        listing = tables.flags if filters.outcome else tables.labels
        column = listing.c.position
        query = sql.select(column).join(table, table.c.block == column // BLOCK_ROWS).where(*within)
        if filters.outcome:
            query = query.where(listing.c.outcome == int(filters.outcome))
            if filters.labelled is not None:
                query = query.where(listing.c.open != filters.labelled)
        query = query.order_by(column.desc()).limit(step)
        while positions := connection.scalars(query.where(column < end)).all():
            found, end = blocks.at(journal, connection, positions), positions[-1]
            yield from (found[position] for position in positions if position in found)
        return
    query = sql.select(table.c.block).where(*within).order_by(table.c.block.desc()).limit(2)
    while numbers := connection.scalars(
        query.where(table.c.block <= (end - 1) // BLOCK_ROWS)
    ).all():
        for block in [*blocks.numbered(journal, connection, numbers)][::-1]:
            yield from (one for one in reversed(block.recorded()) if one.position < end)
        end = numbers[-1] * BLOCK_ROWS


def _passing(
    journal: Journal, connection: sql.Connection, some: list[Recorded], filters: Filters
) -> list[Recorded]:
    some = [one for one in some if filters.since <= one.entry.decided_at < filters.until]
    if filters.outcome is not None:
        outcomes = [
            code for part in blocks.by_form(some) for code in part.decision().outcomes.tolist()
        ]
        some = [one for one, code in zip(some, outcomes, strict=True) if code == filters.outcome]
    if filters.labelled is not None:
        standing = labels.at(journal, connection, [one.position for one in some])
        judged = {position for position, label in standing.items() if label.fraud is not None}
        some = [one for one in some if (one.position in judged) == filters.labelled]
    return some
