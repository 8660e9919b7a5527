"""Changes to the allow and block lists, with who made them and when. An erasure is one too."""

import math
import time
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from askance.journal.database import Journal, signed, take_numbers
from askance.journal.entries import BACKFILLED, MISSED, Entry
from askance.journal.tables import list_changes


class Listing(IntEnum):
    REMOVED = 0
    ALLOW = 1
    BLOCK = 2
    ERASED = 3


class NewListing(NamedTuple):
    token: int
    listing: Listing
    until: float | None = None
    entity: str = ""  # the field's name
    shown: str = ""  # the key, masked


class Change(NamedTuple):
    number: int
    token: int
    listing: Listing
    until: float | None
    changed_at: float
    sealed: bytes

    def details(self, journal: Journal) -> tuple[str, str, str]:
        """Who made it, the entity's name, and its masked key."""
        who, entity, shown = msgspec.msgpack.decode(journal.seal.decrypt(self.sealed))
        return who, entity, shown

    def in_force(self) -> bool:
        listed = self.listing in (Listing.ALLOW, Listing.BLOCK)
        return listed and (self.until is None or self.until > time.time())


def add(
    journal: Journal, connection: sql.Connection, given: Sequence[NewListing], who: str
) -> None:
    first, now = take_numbers(connection, "changes", len(given)) + 1, time.time()
    rows = [
        {
            "change": number,
            "token": signed(one.token),
            "kind": int(one.listing),
            "until": one.until,
            "changed_at": now,
            "sealed": journal.seal.encrypt(msgspec.msgpack.encode([who, one.entity, one.shown])),
        }
        for number, one in enumerate(given, first)
    ]
    if rows:
        connection.execute(list_changes.insert(), rows)


def changed_after(connection: sql.Connection, number: int) -> list[Change]:
    return _read(connection, list_changes.c.change > number)


def of_entity(connection: sql.Connection, token: int) -> list[Change]:
    """Oldest first."""
    return _read(connection, list_changes.c.token == signed(token))


def in_force(connection: sql.Connection, before: int | None, most: int) -> list[Change]:
    """The listings that stand, newest first, from before a change."""
    own, later = list_changes.c, list_changes.alias().c
    query = sql.select(own.change).where(
        own.kind.not_in([int(Listing.REMOVED), int(Listing.ERASED)]),
        own.until.is_(None) | (own.until > time.time()),
        ~sql.exists().where(later.token == own.token, later.change > own.change),
        sql.true() if before is None else own.change < before,
    )
    newest = connection.scalars(query.order_by(own.change.desc()).limit(most)).all()
    return _read(connection, own.change.in_(newest))[::-1]


def erasures(connection: sql.Connection, since: float = 0.0) -> dict[int, float]:
    """When each entity was last erased."""
    erased = (list_changes.c.kind == int(Listing.ERASED)) & (list_changes.c.changed_at >= since)
    return {change.token: change.changed_at for change in _read(connection, erased)}


def is_erased(entry: Entry, erased: Mapping[int, float]) -> bool:
    """Whether one of its entities was erased after it. One that history could not vouch for as new
    may be an old payment sent again, so its own time counts too."""
    if not erased or erased.keys().isdisjoint(entry.tokens):
        return False
    dated = entry.origin in (MISSED, BACKFILLED) and entry.time < entry.decided_at
    moment = entry.time if dated else entry.decided_at
    return any(erased.get(token, -math.inf) >= moment for token in entry.tokens)


def _read(connection: sql.Connection, condition: Any) -> list[Change]:
    found = connection.execute(
        list_changes.select().where(condition).order_by(list_changes.c.change)
    )
    return [
        Change(number, token % 2**64, Listing(kind), until, changed_at, sealed)
        for number, token, kind, until, changed_at, sealed in found
    ]
