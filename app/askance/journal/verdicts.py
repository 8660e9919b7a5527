"""Reviewers' labels, given and undone so that nobody overwrites what they have not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sql

from askance.errors import AskanceError
from askance.journal import cases, labels, tables
from askance.journal.database import Journal
from askance.journal.labels import Label, NewLabel
from askance.journal.tables import BLOCK_ROWS, flags


class ChangedMeanwhileError(AskanceError):
    """Nothing was recorded. The message says who got there first."""


class Seen(NamedTuple):
    """How far the journal had come when a reviewer looked."""

    change: int
    position: int


class Given(NamedTuple):
    """What it takes to undo a verdict."""

    after: int  # its labels' changes follow this one
    size: int
    fraud_before: bool | None = None
    known_at_before: float | None = None


def on_payment(
    journal: Journal, position: int, fraud: bool | None, seen: Seen, who: str, note: str
) -> Given:
    with journal.writing() as connection:
        keys = _keys(journal, connection, [position])
        query = sql.select(tables.labels.c.position).where(journal.among(tables.labels.c.key, keys))
        standing = labels.at(journal, connection, connection.scalars(query)).values()
        _require_unchanged(journal, connection, [*standing], seen)
        given = _give(journal, connection, [position], fraud, who, note)
    return next(
        (Given(given.after, given.size, old.fraud, old.known_at) for old in standing), given
    )


def on_case(journal: Journal, key: int, fraud: bool, seen: Seen, who: str, note: str) -> Given:
    """Flags that have joined the case since the reviewer looked stay open."""
    with journal.writing() as connection:
        since = (
            sql.select(flags.c.position)
            .join(tables.labels, tables.labels.c.position == flags.c.position)
            .where(tables.labels.c.change > seen.change, flags.c.case_key == key)
        )
        changed = labels.at(journal, connection, connection.scalars(since.limit(1)))
        _require_unchanged(journal, connection, [*changed.values()], seen)
        positions = [at for at in cases.open_positions(connection, key) if at < seen.position]
        return _give(journal, connection, positions, fraud, who, note)


def undo(journal: Journal, given: Given, who: str) -> None:
    with journal.writing() as connection:
        own = labels.changed_between(connection, given.after, given.after + given.size, given.size)
        if len(own) < given.size:
            raise ChangedMeanwhileError(
                "That verdict has been changed since, so it stays as it is."
            )
        before = [NewLabel(one.key, given.fraud_before, given.known_at_before) for one in own]
        labels.add_within(journal, connection, before, who, "")


def latest(connection: sql.Connection, before: int | None, most: int) -> list[Label]:
    """The labels that stand, newest first, from before a change."""
    table = tables.labels
    query = sql.select(*(table.c[name] for name in Label._fields)).order_by(table.c.change.desc())
    query = query.where(table.c.fraud.is_not(None), table.c.position.is_not(None))
    if before is not None:
        query = query.where(table.c.change < before)
    return [*map(Label._make, connection.execute(query.limit(most)))]


def _give(
    journal: Journal,
    connection: sql.Connection,
    positions: Sequence[int],
    fraud: bool | None,
    who: str,
    note: str,
) -> Given:
    after, keys = labels.last_change(connection), _keys(journal, connection, positions)
    results = labels.add_within(
        journal, connection, [NewLabel(key, fraud) for key in keys], who, note
    )
    # Of payments that share an id, a label reaches only the latest, and the rest would stay open.
    chosen = journal.among(flags.c.position, positions)
    connection.execute(flags.update().where(chosen).values(open=fraud is None))
    return Given(after, sum(result.status == "recorded" for result in results))


def _keys(journal: Journal, connection: sql.Connection, positions: Sequence[int]) -> list[int]:
    """The id numbers of those that are still there."""
    table = tables.blocks
    wanted = journal.among(table.c.block, {position // BLOCK_ROWS for position in positions})
    ids = dict(connection.execute(sql.select(table.c.block, table.c.ids).where(wanted)).all())
    held = (ids.get(at // BLOCK_ROWS, b"")[8 * (at % BLOCK_ROWS) :][:8] for at in positions)
    return [key for one in held if (key := int.from_bytes(one, "little", signed=True))]


def _require_unchanged(
    journal: Journal, connection: sql.Connection, standing: Sequence[Label], seen: Seen
) -> None:
    for label in standing:
        if label.change > seen.change:
            who = labels.author(journal, connection, label.key)[0] or "somebody else"
            did = {True: "marked fraud", False: "marked genuine", None: "reopened"}[label.fraud]
            raise ChangedMeanwhileError(
                f"Your verdict was not recorded: while you were looking, a payment here was {did} "
                f"by {who}. This is how it stands now."
            )
