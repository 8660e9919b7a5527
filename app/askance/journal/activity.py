"""Counts over time, for the console's overview."""

from collections.abc import Sequence

import sqlalchemy as sql

from askance.journal.cases import AT_RISK, IS_OPEN
from askance.journal.tables import flags, labels, totals

_RULE = "rule:"


def volumes(connection: sql.Connection, first_hour: int) -> Sequence[tuple[int, str, int]]:
    """An hour, a name (decisions, flagged or an outcome), and its count."""
    query = totals.select().where(totals.c.hour >= first_hour, ~totals.c.name.startswith(_RULE))
    return [(hour, name, count) for hour, name, count in connection.execute(query)]


def rule_hits(connection: sql.Connection, first_hour: int) -> dict[str, int]:
    """The commonest first."""
    hits = sql.func.sum(totals.c["count"])
    query = sql.select(totals.c.name, hits).where(totals.c.hour >= first_hour)
    query = query.where(totals.c.name.startswith(_RULE)).group_by(totals.c.name)
    found = connection.execute(query.order_by(hits.desc(), totals.c.name))
    return {name.removeprefix(_RULE): int(count) for name, count in found}


def judged(connection: sql.Connection, since: float, runs: int) -> list[tuple[int, int]]:
    """In at most so many runs, oldest first: the model's flags with a label, and their frauds."""
    done = flags.c.open == sql.false(), flags.c.decided_at >= since
    ends = sql.select(sql.func.min(flags.c.position), sql.func.max(flags.c.position))
    first, last = connection.execute(ends.where(*done)).one()
    if first is None:
        return []
    run = ((flags.c.position - first) // ((last - first) // runs + 1)).label("run")
    query = (
        sql.select(run, sql.func.count(), sql.func.count().filter(labels.c.fraud))
        .join_from(flags, labels, labels.c.position == flags.c.position)
        .where(flags.c.position.between(first, last), flags.c.flagged, flags.c.decided_at >= since)
        .where(labels.c.fraud.is_not(None))
    )
    return [
        (count, frauds)
        for _, count, frauds in connection.execute(query.group_by("run").order_by("run"))
    ]


def waiting(
    connection: sql.Connection, moments: Sequence[float]
) -> tuple[list[int], float, float | None]:
    """How many open flags are from before each moment, their money, and the time of the oldest."""
    older = [sql.func.count().filter(flags.c.decided_at < moment) for moment in moments]
    query = sql.select(sql.func.sum(AT_RISK), sql.func.min(flags.c.decided_at), *older)
    money, oldest, *counts = connection.execute(query.where(IS_OPEN)).one()
    return counts, money or 0.0, oldest
