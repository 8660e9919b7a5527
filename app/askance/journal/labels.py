"""Labels in the journal: one stands for each id, and waits if its payment has not come yet."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sql

from askance.features.masking import without_long_numbers
from askance.journal import blocks, tables
from askance.journal.database import Journal, take_numbers
from askance.journal.tables import about, flags, labels
from askance.model.decision import Outcome


class NewLabel(NamedTuple):
    key: int  # `blocks.id_number` of the payment's key
    fraud: bool | None  # None withdraws
    known_at: float | None = None


class Label(NamedTuple):
    key: int
    change: int  # rises with each change to any label
    fraud: bool | None
    known_at: float | None
    received_at: float
    position: int | None  # of its payment


_new_label: Callable[[Any], Label] = partial(tuple.__new__, Label)  # skips a Python call


class Result(NamedTuple):
    # Unchanged if the journal said so already; superseded if it has one that became known later.
    status: Literal["recorded", "unchanged", "superseded"]
    matched: bool  # whether a payment has its id yet


_RECORDED, _WAITING = Result("recorded", True), Result("recorded", False)
# In one transaction, during which the service's decisions wait in the outbox.
_AT_ONCE = 50_000


class NoMatchError(Exception):
    pass


def add(
    journal: Journal, given: Sequence[NewLabel], *, who: str = "", must_match: bool = False
) -> list[Result]:
    """Their payments are searched for before any lock is taken, since that may take seconds.

    With `must_match`, labels of which none has a payment are refused.
    """
    end = blocks.end_position(journal)
    with journal.reading() as connection:
        places = blocks.positions_of(journal, connection, [label.key for label in given])
    if must_match and given and not places:
        raise NoMatchError
    # In the order of their payments, each block is read once, here and by whoever applies them.
    numbers = [places.get(label.key, (end,))[-1] // tables.BLOCK_ROWS for label in given]
    order, results = np.argsort(numbers, kind="stable").tolist(), [_WAITING] * len(given)
    sealed = _sealed(journal, who, "")
    for start in range(0, len(order), _AT_ONCE):
        rows, table = order[start : start + _AT_ONCE], tables.blocks
        some = [given[row] for row in rows]
        # Meanwhile payments may have come, or been erased.
        near = journal.among(table.c.block, {numbers[row] for row in rows})
        query = sql.select(table.c.block, table.c.ids)
        query = query.where(near | (table.c.block >= end // tables.BLOCK_ROWS))
        with journal.writing() as connection:
            found = blocks.matching(connection, query, [label.key for label in some])
            done = _add(journal, connection, some, found, sealed)
        for row, result in zip(rows, done, strict=True):
            results[row] = result
    return results


def add_within(
    journal: Journal, connection: sql.Connection, given: Sequence[NewLabel], who: str, note: str
) -> list[Result]:
    places = blocks.positions_of(journal, connection, [label.key for label in given])
    return _add(journal, connection, given, places, _sealed(journal, who, note))


def _add(
    journal: Journal,
    connection: sql.Connection,
    given: Sequence[NewLabel],
    places: dict[int, list[int]],
    sealed: bytes | None,
) -> list[Result]:
    """The latest stands: by `known_at` where both say, and otherwise by arrival."""
    ids, now = sorted([label.key for label in given]), time.time()
    standing = {one.key: one for one in _read(connection, journal.among(labels.c.key, ids))}
    change = take_numbers(connection, "changes", len(given))
    new: dict[int, Label] = {}
    results = []
    for key, fraud, known_at in given:
        old, matched = standing.get(key), key in places
        position = places[key][-1] if matched else None
        if (
            old
            and (old.fraud, old.position) == (fraud, position)
            and known_at in (None, old.known_at)
        ):
            results.append(Result("unchanged", matched))
        elif old and old.known_at and known_at and known_at < old.known_at:
            results.append(Result("superseded", matched))
        else:
            change += 1
            new[key] = standing[key] = _new_label((key, change, fraud, known_at, now, position))
            results.append(_RECORDED if matched else _WAITING)
    _write(journal, connection, list(new.values()), sealed)
    return results


def _sealed(journal: Journal, who: str, note: str) -> bytes | None:
    author = msgspec.msgpack.encode([who, without_long_numbers(note)])
    return journal.seal.encrypt(author) if who or note else None


def join_waiting(
    journal: Journal, connection: sql.Connection, placed: Mapping[int, int], again: list[int]
) -> None:
    """Give labels that came before their payments the positions that those have just taken.
    The payments that came `again` may have been labelled when they were only backfilled."""
    unplaced = labels.c.position.is_(None)
    few = connection.scalars(sql.select(labels.c.key).where(unplaced).limit(len(placed))).all()
    # Whichever of the two sets is the smaller is looked up in the other.
    ids = [key for key in few if key in placed] if len(few) < len(placed) else list(placed)
    found = _read(connection, journal.among(labels.c.key, ids + again)) if ids or again else []
    moving = set(again)
    if joining := [label for label in found if label.position is None or label.key in moving]:
        first = take_numbers(connection, "changes", len(joining)) + 1
        joined = [
            label._replace(change=change, position=placed[label.key])
            for change, label in enumerate(joining, first)
        ]
        _write(journal, connection, joined, None, ("change", "position"))


def at(journal: Journal, connection: sql.Connection, positions: Iterable[int]) -> dict[int, Label]:
    """By position."""
    found = _read(connection, journal.among(labels.c.position, positions))
    return {label.position or 0: label for label in found}


def waiting(connection: sql.Connection) -> list[Label]:
    """Those that stand, and whose payments are not in the journal."""
    return _read(connection, labels.c.position.is_(None) & labels.c.fraud.is_not(None))


def between(connection: sql.Connection, first: int, last: int) -> dict[int, Label]:
    found = _read(connection, labels.c.position.between(first, last))
    return {label.position or 0: label for label in found}


def changed_between(connection: sql.Connection, after: int, last: int, most: int) -> list[Label]:
    """In order of change."""
    query = _select(labels.c.change.between(after + 1, last)).order_by(labels.c.change)
    return [*map(_new_label, connection.execute(query.limit(most)).all())]


def last_change(connection: sql.Connection) -> int:
    return int(connection.execute(sql.select(about.c.changes)).scalar_one())


def last_received(connection: sql.Connection) -> float | None:
    latest = sql.select(labels.c.received_at).order_by(labels.c.change.desc()).limit(1)
    found: float | None = connection.scalar(latest)
    return found


def confusion(
    connection: sql.Connection, since: float, settled: float
) -> tuple[dict[tuple[bool, bool], int], int]:
    """Of decisions since a time: how many there are by label and by flag, and how many flags from
    before `settled` have no label. A declined payment never settles."""
    table = tables.blocks
    first = sql.select(table.c.block).where(table.c.last_at >= since).order_by(table.c.last_at)
    start = (connection.scalar(first.limit(1)) or 0) * tables.BLOCK_ROWS
    judged = (
        sql.select(labels.c.fraud, flags.c.flagged, sql.func.count())
        .outerjoin(flags, flags.c.position == labels.c.position)
        .where(labels.c.position >= start, labels.c.fraud.is_not(None))
        .group_by(labels.c.fraud, flags.c.flagged)
    )
    counts = Counter[tuple[bool, bool]]()
    for fraud, flagged, count in connection.execute(judged):
        counts[fraud, bool(flagged)] += count
    silent = sql.select(sql.func.count()).where(
        flags.c.open,
        flags.c.flagged,
        flags.c.outcome != int(Outcome.DECLINE),
        flags.c.decided_at.between(since, settled),
    )
    return counts, connection.scalar(silent) or 0


def author(journal: Journal, connection: sql.Connection, key: int) -> tuple[str, str]:
    """Who gave a label, and their note."""
    sealed = connection.scalar(sql.select(labels.c.sealed).where(labels.c.key == key))
    who, note = msgspec.msgpack.decode(journal.seal.decrypt(sealed)) if sealed else ("", "")
    return who, note


def _select(condition: Any) -> sql.Select[Any]:
    return sql.select(*(labels.c[name] for name in Label._fields)).where(condition)


def _read(connection: sql.Connection, condition: Any) -> list[Label]:
    return [*map(_new_label, connection.execute(_select(condition)).all())]


def _write(
    journal: Journal,
    connection: sql.Connection,
    given: list[Label],
    sealed: bytes | None,
    replacing: Sequence[str] = (*Label._fields[1:], "sealed"),
) -> None:
    if not given:
        return
    insert = journal.upsert(labels)
    upsert = insert.on_conflict_do_update(
        index_elements=["key"], set_={name: insert.excluded[name] for name in replacing}
    )
    journal.insert_all(connection, upsert, [(*label, sealed) for label in given])
    for withdrawn in (False, True):
        positions = [
            label.position
            for label in given
            if label.position is not None and (label.fraud is None) == withdrawn
        ]
        if positions:
            chosen = journal.among(flags.c.position, positions)
            connection.execute(flags.update().where(chosen).values(open=withdrawn))
