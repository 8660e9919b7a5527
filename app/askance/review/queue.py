"""The pages that list things: the queue, search results, verdicts and listed entities."""

import math
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response

from askance.features.from_json import InvalidTransactionError
from askance.journal import blocks, cases, entities, labels, lists, verdicts
from askance.journal.blocks import id_number
from askance.journal.database import signed
from askance.review.payments import Entity, with_labels
from askance.review.visit import Form, SignedIn

router = APIRouter()

PAGE = 25
Cursor = Annotated[int | None, Query(ge=0, lt=2**62)]


@router.get("/")
def queue(visit: SignedIn, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    journal, view = visit.journal, visit.filters.view
    with journal.reading() as connection:
        totals = cases.totals(connection, view)
        pages = max(math.ceil(totals.cases / PAGE), 1)
        number = min(page, pages)
        found = cases.page(connection, view, (number - 1) * PAGE, PAGE)
        leads = cases.largest(journal, connection, [case.key for case in found])
        shown = with_labels(
            journal, connection, blocks.at(journal, connection, leads.values()).values()
        )
    return visit.page(
        "queue",
        totals=totals,
        rows=[(case, shown[leads[case.key]]) for case in found if leads.get(case.key) in shown],
        number=number,
        pages=pages,
        skipped=(number - 1) * PAGE,
        unused=not found and not blocks.end_position(journal),
    )


@router.post("/search")
def search(visit: SignedIn, form: Form) -> Response:
    """A POST, and never repeated on the page, since what is typed may be a card's number."""
    journal, live, text = visit.journal, visit.console.live, form.get("q", "").strip()
    end, found = blocks.end_position(journal), list[tuple[str, str]]()
    with journal.reading() as connection:
        with suppress(ValueError):
            number = id_number(live.keys.of_decision_id(text))
            for position in blocks.positions_of(journal, connection, [number]).get(number, [])[-1:]:
                found.append(("The payment with this id", f"/payments/{position}"))
        for field in live.model.schema.entities:
            with suppress(InvalidTransactionError):
                _, token, shown = live.entity(field.name, text)
                if entities.around(journal, connection, token, end, 1, 0):
                    name = Entity(token, field.name, shown, False).name
                    found.append((f"The {name}", visit.filters.case(signed(token))))
    return visit.go(found[0][1]) if len(found) == 1 else visit.page("search", found=found)


@router.get("/verdicts")
def judged(visit: SignedIn, before: Cursor = None) -> Response:
    journal = visit.journal
    with journal.reading() as connection:
        latest = verdicts.latest(connection, before, PAGE + 1)
        given = {label.position or 0: label for label in latest[:PAGE]}
        shown = with_labels(journal, connection, blocks.at(journal, connection, given).values())
        rows = [
            (shown[position], *labels.author(journal, connection, label.key))
            for position, label in given.items()
            if position in shown
        ]
    older = latest[PAGE - 1].change if latest[PAGE:] else None
    return visit.page("verdicts", rows=rows, older=older, paged=before is not None)


@router.get("/lists")
def listed(visit: SignedIn, before: Cursor = None) -> Response:
    with visit.journal.reading() as connection:
        standing = lists.in_force(connection, before, PAGE + 1)
        seen = labels.last_change(connection)
    rows = []
    for change in standing[:PAGE]:
        who, field, shown = change.details(visit.journal)
        rows.append((Entity(change.token, field, shown, False), change, who))
    older = standing[PAGE - 1].number if standing[PAGE:] else None
    return visit.page("lists", rows=rows, older=older, paged=before is not None, seen=seen)
