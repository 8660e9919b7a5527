"""A recorded payment as the pages show it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sql

from askance.answer import Answer
from askance.features.wording import noun
from askance.history.record import PLACEHOLDER
from askance.journal import labels
from askance.journal.blocks import Recorded, id_number
from askance.journal.database import Journal, signed
from askance.journal.entries import Entries
from askance.journal.labels import Label


class Entity(NamedTuple):
    token: int
    field: str
    shown: str  # its key, masked
    venue: bool

    @property
    def key(self) -> int:
        return signed(self.token)

    @property
    def noun(self) -> str:
        return noun(self.field)

    @property
    def name(self) -> str:
        return f"{self.noun} {self.shown}"


@dataclass
class Payment:
    recorded: Recorded
    label: Label | None

    @property
    def position(self) -> int:
        return self.recorded.position

    @property
    def id(self) -> str:
        return self.recorded.entry.decision_id

    @property
    def fraud(self) -> bool | None:
        return self.label.fraud if self.label else None

    @property
    def queued(self) -> bool:
        """Whether it was flagged, or not approved."""
        entry = self.recorded.entry
        return bool(entry.reasons or entry.suspects)

    @property
    def time(self) -> float:
        entry = self.recorded.entry
        return entry.decided_at if math.isnan(entry.time) else entry.time

    @cached_property
    def answer(self) -> Answer | None:
        """None for one that was backfilled."""
        return self._alone.answers()[0] if self.recorded.form.heading else None

    @cached_property
    def fields(self) -> dict[str, Any]:
        return self._alone.transactions()[0]

    @property
    def amount(self) -> float | None:
        """Spending is above zero."""
        schema = self.recorded.form.schema
        amount = self.fields[schema.names[0]] if schema.has_amount else None
        return None if amount is None else float(amount * schema.spending_sign)

    @property
    def currency(self) -> str:
        named = self.recorded.form.schema.having("currency")
        return next((self.fields[field.name] or "" for field in named), "")

    @property
    def details(self) -> dict[str, Any]:
        """The fields that are not shown in a place of their own."""
        others = self.recorded.form.schema.having("number", "boolean", "category", "code")
        return {field.name: self.fields[field.name] for field in others}

    @cached_property
    def entities(self) -> list[Entity]:
        schema, entry = self.recorded.form.schema, self.recorded.entry
        return [
            Entity(entry.tokens[at], field.name, entry.texts[at] or "", at in schema.venues)
            for at, field in enumerate(schema.entities)
            if entry.tokens[at] > PLACEHOLDER
        ]

    @property
    def page_key(self) -> int:
        """Whose page shows it, if it is in no case."""
        payers_first = sorted(self.entities, key=lambda entity: entity.venue)
        return payers_first[0].key if payers_first else id_number(self.recorded.entry.key)

    def entity(self, key: int) -> Entity | None:
        return next((entity for entity in self.entities if entity.key == key), None)

    def payer(self, key: int) -> Entity | None:
        """The one with this key, or for a venue's the first. Blocking a venue is seldom meant."""
        payers = [entity for entity in self.entities if not entity.venue]
        return max(payers, key=lambda entity: entity.key == key, default=None)

    @property
    def reason(self) -> str:
        """The first, or else the rule that sent it here."""
        if reasons := self.recorded.entry.reasons:
            return reasons[0]["text"]
        return f"rule: {self.answer['rule']}" if self.answer and self.answer["rule"] else ""

    @property
    def _alone(self) -> Entries:
        return Entries(self.recorded.form, [self.recorded.entry])


def with_labels(
    journal: Journal, connection: sql.Connection, recorded: Iterable[Recorded]
) -> dict[int, Payment]:
    """By position."""
    found = {one.position: one for one in recorded}
    standing = labels.at(journal, connection, found)
    return {position: Payment(one, standing.get(position)) for position, one in found.items()}
