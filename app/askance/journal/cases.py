"""The queue: open flags, grouped into cases by the entity that they are about."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from askance.journal.database import Journal
from askance.journal.tables import flags
from askance.model.decision import Outcome

Order = Literal["money", "size", "newest", "oldest"]

# A declined payment has cost nothing.
AT_RISK = sql.case((flags.c.outcome == int(Outcome.DECLINE), 0.0), else_=flags.c.worth)
# An equality, since SQLite uses no index for a bare column.
IS_OPEN = flags.c.open == sql.true()

_MONEY, _SIZE = sql.func.sum(AT_RISK), sql.func.count()
_FIRST, _LAST = sql.func.min(flags.c.decided_at), sql.func.max(flags.c.decided_at)
# Highest first. Money is rounded, since a sum's last digits depend on the order of its terms.
_RANKS = {"money": sql.func.round(_MONEY * 100), "size": _SIZE, "newest": _LAST, "oldest": -_FIRST}


@dataclass(frozen=True)
class View:
    """Which open flags count, and the order of their cases."""

    order: Order = "money"
    outcome: Outcome | None = None
    within: float | None = None  # seconds
    least: float = 0.0  # at risk in the case


class Case(NamedTuple):
    key: int
    rank: float
    size: int
    at_risk: float
    first_at: float
    last_at: float


class Totals(NamedTuple):
    cases: int
    flags: int
    at_risk: float


def totals(connection: sql.Connection, view: View) -> Totals:
    cases = _grouped(view, _SIZE.label("size"), _MONEY.label("money")).subquery()
    query = sql.select(sql.func.count(), sql.func.sum(cases.c.size), sql.func.sum(cases.c.money))
    count, size, money = connection.execute(query).one()
    return Totals(count, int(size or 0), money or 0.0)


def page(connection: sql.Connection, view: View, skip: int, most: int) -> list[Case]:
    query = _cases(view).order_by(_RANKS[view.order].desc(), flags.c.case_key.desc())
    return [*map(Case._make, connection.execute(query.offset(skip).limit(most)))]


def one(connection: sql.Connection, view: View, key: int) -> Case | None:
    found = connection.execute(_cases(view).where(flags.c.case_key == key)).first()
    return Case._make(found) if found else None


def following(connection: sql.Connection, view: View, key: int, rank: float | None) -> int | None:
    """The case after the one that had this key and rank; after the last, the first."""
    own = _RANKS[view.order]
    others = _grouped(view, flags.c.case_key).having(flags.c.case_key != key)
    others = others.order_by(own.desc(), flags.c.case_key.desc()).limit(1)
    found: int | None = None
    if rank is not None:
        later = (own < rank) | ((own == rank) & (flags.c.case_key < key))
        found = connection.scalar(others.having(later))
    return connection.scalar(others) if found is None else found


def largest(journal: Journal, connection: sql.Connection, keys: Iterable[int]) -> dict[int, int]:
    """The position of each case's largest open flag."""
    each = journal.each(sql.literal(journal.listed(keys)))
    top = sql.select(flags.c.position).where(IS_OPEN, flags.c.case_key == each.c.value)
    top = top.order_by(flags.c.worth.desc(), flags.c.decided_at.desc()).limit(1)
    found = connection.execute(sql.select(each.c.value, top.scalar_subquery()))
    return {key: position for key, position in found if position is not None}


def open_positions(connection: sql.Connection, key: int) -> Sequence[int]:
    """Oldest first."""
    query = sql.select(flags.c.position).where(IS_OPEN, flags.c.case_key == key)
    return connection.scalars(query.order_by(flags.c.position)).all()


def case_of(connection: sql.Connection, position: int) -> int | None:
    found: int | None = connection.scalar(
        sql.select(flags.c.case_key).where(flags.c.position == position)
    )
    return found


def _cases(view: View) -> sql.Select[Any]:
    rank = _RANKS[view.order].label("rank")
    return _grouped(view, flags.c.case_key, rank, _SIZE, _MONEY, _FIRST, _LAST)


def _grouped(view: View, *columns: Any) -> sql.Select[Any]:
    query = sql.select(*columns).where(IS_OPEN).group_by(flags.c.case_key)
    if view.outcome is not None:
        query = query.where(flags.c.outcome == int(view.outcome))
    if view.within:
        query = query.where(flags.c.decided_at >= time.time() - view.within)
    return query.having(view.least <= _MONEY) if view.least else query
