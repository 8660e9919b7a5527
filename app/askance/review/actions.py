"""What a reviewer does: give a verdict, undo it, skip a case, and block or allow an entity."""

import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from askance.journal import blocks, cases, lists, verdicts
from askance.journal.lists import Listing, NewListing
from askance.journal.verdicts import ChangedMeanwhileError, Given, Seen
from askance.review.access import LONGEST_NOTE
from askance.review.payments import Entity, Payment
from askance.review.visit import Form, Notice, SignedIn, Visit
from askance.review.wording import counted

router = APIRouter()

# Whether it is for the whole case, and its label.
_VERDICTS = {
    "case fraud": (True, True),
    "case genuine": (True, False),
    "payment fraud": (False, True),
    "payment genuine": (False, False),
    "payment withdraw": (False, None),
}
_DAYS = {"": None, "1": 1, "7": 7, "30": 30}
_DONE = {Listing.BLOCK: "Blocked", Listing.ALLOW: "Allowed", Listing.REMOVED: "Unlisted"}


@router.post("/verdict")
def verdict(visit: SignedIn, form: Form) -> Response:
    key, rank, position, seen = visit.opened("case", form.get("case"))
    if form.get("verdict") == "skip":
        return visit.go(_next_case(visit, key, rank))
    journal, here = visit.journal, visit.filters.case(key, position)
    (whole, fraud), note = _chosen(_VERDICTS, form.get("verdict")), form.get("note", "").strip()
    if len(note) > LONGEST_NOTE:
        raise HTTPException(400, f"A note may have {LONGEST_NOTE:,} characters.")
    with journal.reading() as connection:
        waiting = cases.open_positions(connection, key)
        recorded = blocks.at(journal, connection, [position]).get(position)
    try:
        if whole:
            given = verdicts.on_case(journal, key, fraud, Seen(*seen), visit.who, note)
        else:
            given = verdicts.on_payment(journal, position, fraud, Seen(*seen), visit.who, note)
    except ChangedMeanwhileError as error:
        return visit.go(here, Notice(str(error), "warning"))

    subject = payer = None
    if recorded:
        shown = Payment(recorded, None)
        subject, payer = shown.entity(key), shown.payer(key)
    what = counted(given.size, "payment") + (f" of {subject.name}" if subject else "")
    text = f"Marked {what} {'fraud' if fraud else 'genuine'}."
    alone = payer == subject or given.size == 1  # else a venue's case had many payers
    notice = Notice(
        f"Withdrew the verdict on {what}." if fraud is None else text,
        undo=visit.console.tickets.issue("undo", (given, here)) if given.size else "",
        block=_offer_to_block(visit, payer) if fraud and payer and alone else None,
    )
    with journal.reading() as connection:
        left = cases.open_positions(connection, key)
    if whole and left:
        joined = f"{notice.text} Meanwhile {counted(len(left), 'flag')} joined this case."
        return visit.go(visit.filters.case(key), notice._replace(text=joined))
    if not whole and position not in waiting:
        return visit.go(here, notice)
    if left:
        following = next((at for at in left if at > position), left[0])
        return visit.go(visit.filters.case(key, following), notice)
    with journal.reading() as connection:
        remaining = counted(cases.totals(connection, visit.filters.view).cases, "case")
    return visit.go(
        _next_case(visit, key, rank), notice._replace(text=f"{notice.text} {remaining} to go.")
    )


@router.post("/undo")
def undo(visit: SignedIn, form: Form) -> Response:
    given, link = visit.opened("undo", form.get("undo"))
    try:
        verdicts.undo(visit.journal, Given(*given), visit.who)
    except ChangedMeanwhileError as error:
        return visit.go(link, Notice(str(error), "warning"))
    return visit.go(link, Notice("Undone."))


@router.post("/lists")
def change_list(visit: SignedIn, form: Form) -> Response:
    held, listing, seen = visit.opened("listing", form.get("change"))
    entity, listing, journal = Entity(*held), Listing(listing), visit.journal
    back, days = visit.opened("link", form.get("back")), _chosen(_DAYS, form.get("days", ""))
    until = time.time() + days * 86400 if days and listing != Listing.REMOVED else None
    with journal.writing() as connection:
        for last in lists.of_entity(connection, entity.token)[-1:]:
            if last.listing == Listing.ERASED and last.number > seen:
                raise HTTPException(404, "That has just been erased.")
            if last.number > seen:
                did = f"{_DONE[last.listing].lower()} by {last.details(journal)[0]}"
                text = f"Nothing was changed: the {entity.name} has just been {did}."
                return visit.go(back, Notice(text, "warning"))
        change = NewListing(entity.token, listing, until, entity.field, entity.shown)
        lists.add(journal, connection, [change], visit.who)
    span = f" for {counted(days, 'day')}" if until else ""
    return visit.go(back, Notice(f"{_DONE[listing]} {entity.name}{span}."))


def _offer_to_block(visit: Visit, subject: Entity) -> tuple[str, str] | None:
    with visit.journal.reading() as connection:
        last = lists.of_entity(connection, subject.token)[-1:]
    if last and last[0].listing == Listing.BLOCK and last[0].in_force():
        return None
    change = subject, Listing.BLOCK, last[0].number if last else 0
    return subject.name, visit.console.tickets.issue("listing", change)


def _next_case(visit: Visit, key: int, rank: float | None) -> str:
    with visit.journal.reading() as connection:
        found = cases.following(connection, visit.filters.view, key, rank)
    return visit.filters.link("/") if found is None else visit.filters.case(found)


def _chosen(choices: dict[str, Any], given: str | None) -> Any:
    if given not in choices:
        raise HTTPException(400, "That is not one of the choices.")
    return choices[given]
