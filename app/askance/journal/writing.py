"""Adding entries to the journal, each once however often it is offered."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sql

from askance.history.store import RECEIPT_SECONDS
from askance.journal import blocks, index, labels, lists, tables
from askance.journal.blocks import Block, id_number, id_numbers
from askance.journal.database import Journal, signed, take_numbers
from askance.journal.entries import ANSWERED, REREAD, Entries, Entry
from askance.journal.tables import BLOCK_ROWS, SEGMENT_BLOCKS
from askance.model.decision import OUTCOME_NAMES, Decision

# A quiet service fills up the last block to this size, so that its entries compress too.
_TOPPED_UP_TO = 32
# A late payment counts in the hour when it was made. One later than this would show in no overview.
_LATEST = 30 * 86400


def record(journal: Journal, parts: Sequence[Entries], absent_before: int | None = None) -> int:
    """The number of entries that were new. The caller may know that none is before a position."""
    with journal.writing() as connection:
        fresh = [
            part for part in _unrecorded(journal, connection, parts, absent_before) if part.rows
        ]
        placed: dict[int, int] = {}
        for part in fresh:
            ids = id_numbers(part.rows)
            positions = _append(journal, connection, part)
            placed.update(zip(ids, positions, strict=True))
            if part.form.heading:
                decision = part.decision()
                _add_flags(journal, connection, part, decision, positions)
                _add_totals(journal, connection, part, decision)
        again = [entry for part in fresh for entry in part.rows if entry.origin == REREAD]
        labels.join_waiting(journal, connection, placed, id_numbers(again))
    return sum(len(part.rows) for part in fresh)


def _unrecorded(
    journal: Journal,
    connection: sql.Connection,
    parts: Sequence[Entries],
    absent_before: int | None,
) -> Iterator[Entries]:
    rows = [entry for part in parts for entry in part.rows]
    if not rows:
        return
    present = blocks.at(journal, connection, _positions(journal, connection, rows, absent_before))
    # Whether each has a decision: one that was only backfilled may still gain it.
    seen = {entry.key + entry.fingerprint: bool(entry.decision) for _, _, entry in present.values()}
    vouched = all(entry.origin == ANSWERED for entry in rows)
    erased = lists.erasures(connection, min([e.decided_at for e in rows]) if vouched else 0.0)
    for form, entries in parts:
        kept = []
        for entry in [e for e in entries if not lists.is_erased(e, erased)] if erased else entries:
            mark = entry.key + entry.fingerprint
            if mark not in seen or (entry.decision and not seen[mark]):
                seen[mark] = bool(entry.decision)
                kept.append(entry)
        yield Entries(form, kept)


def _positions(
    journal: Journal, connection: sql.Connection, rows: list[Entry], absent_before: int | None
) -> list[int]:
    """Of the recorded entries that have these ones' keys."""
    table, doubtful = tables.blocks, []
    if absent_before is None:
        # History vouched that an answered payment was new, so only this very entry, or a retry's
        # copy of it, can be here already. Either lies in a block that reaches its time.
        doubtful = [entry for entry in rows if entry.origin != ANSWERED]
        rows = [entry for entry in rows if entry.origin == ANSWERED]
        recent = table.c.last_at >= min([entry.decided_at for entry in rows], default=0)
    else:
        recent = table.c.block >= absent_before // BLOCK_ROWS
    query = sql.select(table.c.block, table.c.ids).where(recent)
    found = [*blocks.matching(connection, query, id_numbers(rows)).values()]
    if doubtful:
        since = min([entry.decided_at for entry in doubtful]) - RECEIPT_SECONDS
        found += blocks.positions_of(journal, connection, id_numbers(doubtful), since).values()
    return [position for positions in found for position in positions]


def _append(journal: Journal, connection: sql.Connection, part: Entries) -> range:
    """Write blocks, and return the positions that the entries took."""
    table, rows = tables.blocks, list[Entry | None](part.rows)
    number = take_numbers(connection, "next_block", 0)
    short = sql.func.length(table.c.ids) < 8 * _TOPPED_UP_TO
    held = 0
    for last in blocks.read(
        journal, connection, table.select().where(table.c.block == number - 1, short)
    ):
        if last.form == part.form:
            number, held, rows = last.number, len(last.rows), last.rows + rows
            connection.execute(table.delete().where(table.c.block == number))
    written = [
        Block(number + at, part.form, rows[start : start + BLOCK_ROWS])
        for at, start in enumerate(range(0, len(rows), BLOCK_ROWS))
    ]
    last_before = max(take_numbers(connection, "next_block", len(written) - bool(held)) - 1, 0)
    connection.execute(table.insert(), [block.columns(journal) for block in written])
    for segment in range(last_before // SEGMENT_BLOCKS, written[-1].number // SEGMENT_BLOCKS):
        index.sort_segment(connection, segment)
    return range(number * BLOCK_ROWS + held, number * BLOCK_ROWS + len(rows))


def _add_flags(
    journal: Journal,
    connection: sql.Connection,
    part: Entries,
    decision: Decision,
    positions: range,
) -> None:
    table, flags, travelled = tables.flags, [], set[int]()
    for row in np.flatnonzero(decision.flagged | (decision.outcomes > 0)).tolist():
        entry = part.rows[row]
        case, *payer = [signed(entry.tokens[at]) for at in entry.suspects] or [id_number(entry.key)]
        if not payer:
            travelled.add(case)
        flags.append(
            {
                "position": positions[row],
                "decided_at": entry.decided_at,
                "outcome": int(decision.outcomes[row]),
                "flagged": bool(decision.flagged[row]),
                "case_key": case,
                "payer_key": payer[0] if payer else None,
                "worth": float(f"{min(entry.worth, 1e300):.3g}"),
                "open": True,
            }
        )
    if flags:
        connection.execute(table.insert(), flags)
    if travelled:
        # A newcomer with a case of its own takes its first flags along from the venue's.
        # As a join: if PostgreSQL scans the table, it reads `among`'s whole list for each row.
        listed = sql.select(journal.each(sql.literal(journal.listed(travelled))).c.value)
        moving = table.update().where(table.c.payer_key.in_(listed))
        connection.execute(moving.values(case_key=table.c.payer_key, payer_key=None))


def _add_totals(
    journal: Journal, connection: sql.Connection, part: Entries, decision: Decision
) -> None:
    made, decided = part.times(), np.array([entry.decided_at for entry in part.rows])
    hours = np.where((made < decided) & (made > decided - _LATEST), made, decided) // 3600
    names = ["flagged", *OUTCOME_NAMES, *(f"rule:{name}" for name in decision.heading.rules)]
    outcomes = decision.outcomes[:, None] == np.arange(len(OUTCOME_NAMES))
    marks, counts = (
        np.column_stack([decision.flagged, outcomes, decision.hits]),
        Counter[tuple[int, str]](),
    )
    for hour in np.unique(hours).tolist():
        within = marks[hours == hour]
        counts[int(hour), "decisions"] = len(within)
        for name, count in zip(names, within.sum(axis=0).tolist(), strict=True):
            counts[int(hour), name] += count
    insert, column = journal.upsert(tables.totals), tables.totals.c["count"]
    adding = insert.on_conflict_do_update(
        index_elements=["hour", "name"], set_={"count": column + insert.excluded["count"]}
    )
    rows = [{"hour": hour, "name": name, "count": n} for (hour, name), n in counts.items() if n]
    connection.execute(adding, rows)
