"""The page of one case, or of any entity or payment."""

import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import sqlalchemy as sql
from fastapi import APIRouter, HTTPException, Path, Query, Response

from askance.journal import blocks, cases, entities, labels, lists
from askance.journal.database import signed
from askance.journal.verdicts import Seen
from askance.review import charts
from askance.review.payments import Entity, Payment, with_labels
from askance.review.visit import SignedIn, Visit

router = APIRouter()

_FLAGS_SHOWN, _BEFORE, _AFTER, _MOST_LINKED, _MOST_BARS = 10, 30, 15, 8, 8
_FEWEST_FOR_USUAL = 3
_GONE = "There is nothing here. It may have expired, or been erased."


class Linked(NamedTuple):
    entity: Entity
    shared: int  # payments with the case's entity, among those read for this page
    frauds: int
    listing: lists.Change | None


@router.get("/payments/{position}")
def payment(visit: SignedIn, position: Annotated[int, Path(ge=0, lt=2**62)]) -> Response:
    with visit.journal.reading() as connection:
        key = cases.case_of(connection, position)
        found = blocks.at(visit.journal, connection, [position]).get(position)
    if not found:
        raise HTTPException(404, _GONE)
    return visit.go(visit.filters.case(key or Payment(found, None).page_key, position))


@router.get("/cases/{name}")
def case(
    visit: SignedIn,
    name: Annotated[str, Path(pattern="^[0-9a-f]{16}$")],
    payment: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
) -> Response:
    journal, token = visit.journal, int(name, 16)
    key, end = signed(token), blocks.end_position(journal)
    with journal.reading() as connection:
        # Read before all that the page shows, so that nothing unseen can count as seen.
        seen = Seen(labels.last_change(connection), end)
        waiting = [at for at in cases.open_positions(connection, key) if at < end]
        if payment is None:
            payment = cases.largest(journal, connection, [key]).get(key)
        near = entities.around(
            journal, connection, token, end if payment is None else payment, _BEFORE, _AFTER
        )
        if payment is None and not near:
            raise HTTPException(404, _GONE)
        position = near[-1].position if payment is None else payment
        if near and waiting and bisect_left(waiting, position) > _BEFORE / 2:
            # Deep in an attack, the payments nearby say nothing of what is usual.
            calm = entities.around(journal, connection, token, waiting[0], _BEFORE // 2, 0)
            near = [one for one in calm if one.position < near[0].position] + near
        place = bisect_left(waiting, position)
        first = max(min(place - _FLAGS_SHOWN // 2, len(waiting) - _FLAGS_SHOWN), 0)
        listed = waiting[first : first + _FLAGS_SHOWN]
        unread = {position, *listed} - {one.position for one in near}
        more = blocks.at(journal, connection, unread).values()
        shown = with_labels(journal, connection, [*near, *more])
        chosen, home = shown.get(position), cases.case_of(connection, position)
        if not chosen or not (chosen.entity(key) or key in (home, chosen.page_key)):
            raise HTTPException(404, _GONE)
        timeline = sorted((shown[one.position] for one in near), key=lambda one: one.time)
        usual, compared = _usual(chosen, timeline)
        is_open = waiting[place : place + 1] == [position]
        ranked = cases.one(connection, visit.filters.view, key)
        return visit.page(
            "case",
            key=key,
            subject=chosen.entity(key),
            case=cases.one(connection, cases.View(), key) if waiting else None,
            looked=(key, ranked and ranked.rank, position, seen),
            payment=chosen,
            author=chosen.label and labels.author(journal, connection, chosen.label.key),
            is_open=is_open,
            elsewhere=home not in (None, key),
            flags=[shown[at] for at in listed if at in shown],
            flags_before=first,
            previous=waiting[place - 1] if place else None,
            next=next(iter(waiting[place + is_open :]), None),
            bars=_bars(chosen),
            timeline=timeline,
            chart=charts.timeline(timeline, chosen, usual, visit.console.model.schema.zone),
            usual=usual,
            compared=compared,
            linked=_linked(visit, connection, chosen, shown.values()),
            seen=seen.change,
        )


def _usual(chosen: Payment, timeline: Sequence[Payment]) -> tuple[float | None, int]:
    """The median of the earlier amounts that nobody has doubted, and how many those are."""
    amounts = [
        one.amount
        for one in timeline
        if one.time < chosen.time and one.currency == chosen.currency
        if one.amount is not None and one.amount > 0
        if one.fraud is False or not (one.fraud or one.queued)
    ]
    return statistics.median(amounts) if len(amounts) >= _FEWEST_FOR_USUAL else None, len(amounts)


def _bars(chosen: Payment) -> list[tuple[str, float, float, float]]:
    """A field, its part of the score, and where its bar starts and how long it is, in percent."""
    if not chosen.answer:
        return []
    parts = sorted(chosen.answer["attributions"].items(), key=lambda part: -abs(part[1]))
    if rest := parts[_MOST_BARS:]:
        parts[_MOST_BARS:] = [(f"{len(rest)} more", sum(part for _, part in rest))]
    low, high = (end(0.0, *(part for _, part in parts)) for end in (min, max))
    scale = 100 / (high - low or 1)
    return [
        (name, round(part, 2) + 0.0, (min(part, 0) - low) * scale, abs(part) * scale)
        for name, part in parts
    ]


def _linked(
    visit: Visit, connection: sql.Connection, chosen: Payment, payments: Collection[Payment]
) -> list[Linked]:
    """The payment's own entities, and then those of the others: known frauds first, then flags."""
    shared = Counter(entity for one in payments for entity in one.entities)
    suspect = {entity for one in payments if one.queued for entity in one.entities}
    frauds = visit.console.frauds.counts(connection, [entity.token for entity in shared])
    others = sorted(
        (entity for entity in shared if entity not in chosen.entities),
        key=lambda entity: (-frauds[entity.token], entity not in suspect, -shared[entity]),
    )
    found = []
    for entity in [*chosen.entities, *others[: max(_MOST_LINKED - len(chosen.entities), 0)]]:
        last = lists.of_entity(connection, entity.token)[-1:]
        standing = last[0] if last and last[0].in_force() else None
        found.append(Linked(entity, shared[entity], frauds[entity.token], standing))
    return found
