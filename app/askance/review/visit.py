"""What every page has to hand: the console's lasting parts, and who is asking."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from askance.engine.live.administration import Administration, journal_key
from askance.evaluation.wording import money, percent
from askance.journal.database import Journal
from askance.journal.entities import KnownFrauds
from askance.journal.lists import Listing
from askance.model.pipeline import Pipeline
from askance.policy.program import LIST_NAMES
from askance.review import wording
from askance.review.access import Access, Reviewer
from askance.review.links import Filters
from askance.review.tickets import Tickets


class Console:
    def __init__(self, model: Pipeline, journal: Journal, admin_keys: tuple[bytes, ...]) -> None:
        self.model, self.journal, self.frauds = model, journal, KnownFrauds(journal)
        self.live, self.tickets = Administration(model, journal), Tickets(journal_key(model))
        self.access = Access(admin_keys, self.tickets)
        self.templates = Environment(
            loader=PackageLoader("askance.review"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        for show in (money, percent, wording.counted, wording.rough_money, wording.age):
            self.templates.filters[show.__name__] = show
        clock = partial(wording.clock, zone=model.schema.zone)
        self.templates.filters.update(value=wording.value, clock=clock)
        self.templates.globals.update(
            schema=model.schema, ticket=self.tickets.issue, listings=Listing, list_names=LIST_NAMES
        )


class Notice(NamedTuple):
    """What the last action did, for the page that follows it."""

    text: str
    tone: str = "done"
    undo: str = ""  # a ticket
    block: tuple[str, str] | None = None  # an entity's name, and the ticket that blocks it


@dataclass
class Visit:
    console: Console
    request: Request
    reviewer: Reviewer | None
    filters: Filters

    @property
    def journal(self) -> Journal:
        return self.console.journal

    @property
    def who(self) -> str:
        return self.reviewer.name if self.reviewer else ""

    def page(self, name: str, status: int = 200, **values: Any) -> Response:
        console = self.console
        told = console.tickets.open("notice", self.request.query_params.get("notice", ""))
        text = console.templates.get_template(f"{name}.html").render(
            values,
            page=name,
            reviewer=self.reviewer,
            filters=self.filters,
            token=console.access.form_token(self.reviewer),
            notice=Notice(*told) if told else None,
        )
        return HTMLResponse(text, status)

    def go(self, link: str, notice: Notice | None = None) -> Response:
        if notice:
            link += f"{'&' if '?' in link else '?'}notice="
            link += self.console.tickets.issue("notice", notice)
        return RedirectResponse(link, 303)

    def opened(self, purpose: str, ticket: str | None) -> Any:
        if (value := self.console.tickets.open(purpose, ticket or "")) is None:
            raise HTTPException(400, "This page has expired. Reload it, and try again.")
        return value


async def _anyone(request: Request) -> Visit:
    console: Console = request.app.state.console
    reviewer = console.access.reviewer(request)
    return Visit(console, request, reviewer, Filters.model_validate(dict(request.query_params)))


Anyone = Annotated[Visit, Depends(_anyone)]


async def _signed_in(visit: Anyone) -> Visit:
    if not visit.reviewer:
        raise HTTPException(303, headers={"Location": "/sign-in"})
    return visit


async def _form(visit: Anyone) -> dict[str, str]:
    return await visit.console.access.form(visit.request, visit.reviewer)


SignedIn = Annotated[Visit, Depends(_signed_in)]
Form = Annotated[dict[str, str], Depends(_form)]
