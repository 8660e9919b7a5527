"""The console's addresses. They hold an entity's keyed hash, and never its key."""

from typing import Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from askance.answer import OutcomeName
from askance.journal.cases import Order, View
from askance.model.decision import Outcome

_SPANS = {"": None, "1h": 3600, "24h": 86400, "7d": 7 * 86400}


class Filters(BaseModel):
    """They follow a reviewer from the queue through its cases."""

    order: Order = "money"
    outcome: OutcomeName | Literal[""] = ""
    within: Literal["", "1h", "24h", "7d"] = ""
    least: int = Field(default=0, ge=0, le=10**12)

    @property
    def view(self) -> View:
        outcome = Outcome[self.outcome.upper()] if self.outcome else None
        return View(self.order, outcome, _SPANS[self.within], self.least)

    @property
    def narrowed(self) -> bool:
        return bool(self.outcome or self.within or self.least)

    def link(self, path: str, **more: object) -> str:
        given = self.model_dump(exclude_defaults=True) | more
        query = urlencode({name: value for name, value in given.items() if value is not None})
        return f"{path}?{query}" if query else path

    def case(self, key: int, payment: int | None = None, **more: object) -> str:
        return self.link(f"/cases/{key % 2**64:016x}", payment=payment, **more)
