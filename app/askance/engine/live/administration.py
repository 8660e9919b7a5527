"""What people and programs do to live data: read decisions, give labels, list and erase entities.

The routes, the commands and the console all call these. They block, and are safe beside a service.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

from askance.answer import RecordedAnswer
from askance.engine.live.places import Places
from askance.engine.live.retry_keys import RetryKeys, split_key
from askance.errors import AskanceError
from askance.features.from_json import InvalidTransactionError
from askance.features.masking import masked
from askance.features.schema import Field
from askance.features.secret import key_for_training
from askance.features.tokens import JOINER, tokenisers
from askance.history.record import PLACEHOLDER
from askance.history.store import KEY_BYTES, Change, Keys, Tables
from askance.journal import blocks, decisions, labels, lists, removal
from askance.journal.blocks import id_number
from askance.journal.database import Journal
from askance.journal.entries import iso_time
from askance.journal.labels import NewLabel
from askance.journal.lists import Listing, NewListing
from askance.model.pipeline import Pipeline
from askance.tables import values

_RECENT = 20
_LISTINGS = {"allow": Listing.ALLOW, "block": Listing.BLOCK, None: Listing.REMOVED}


class JournalOffError(AskanceError):
    def __init__(self) -> None:
        super().__init__("this needs the journal, which is off; name one with --journal")


def journal_key(model: Pipeline) -> bytes:
    """A model of numbers alone has no secret, but its journal needs one."""
    return model.key or key_for_training()


def open_journal(model: Pipeline, places: Places, *, existing: bool = False) -> Journal:
    """With `existing`, a mistyped --state is an error, and not a new, empty journal."""
    if not (where := places.journal_for(model.schema)):
        raise JournalOffError
    journal = Journal(where, journal_key(model))
    if existing and not journal.exists():
        raise AskanceError(
            f"there is no journal in {journal.where}; give the --state and --journal that serve has"
        )
    return journal


class Administration:
    def __init__(self, model: Pipeline, journal: Journal) -> None:
        self.model, self.journal = model, journal
        self.keys = RetryKeys(model.schema, journal_key(model))

    def decision(self, decision_id: object) -> RecordedAnswer | None:
        try:
            key = self.keys.of_decision_id(decision_id)
        except ValueError:
            return None
        return decisions.find(self.journal, key)

    def read_label(self, given: object) -> NewLabel:
        """From `{"id", "label", "known_at"?}`."""
        if not isinstance(given, dict):
            raise InvalidTransactionError({}, "a label must be a JSON object")
        schema, problems = self.model.schema, dict[str, str]()
        names = ("id", "decision_id", "+".join(schema.id_columns))
        rules: dict[str, Any] = {
            "id": self.keys.of_decision_id,
            "label": values.boolean,
            "known_at": lambda value: values.instant(value, schema.zone),
        }
        given, read = {**given, "id": next((given[n] for n in names if n in given), None)}, {}
        for name, rule in rules.items():
            try:
                read[name] = rule(given.get(name))
            except ValueError as error:
                problems[name] = str(error)
        # Only an explicit null withdraws: a misspelled name must not.
        if "label" in read and math.isnan(read["label"]) and given.get("label", "") is not None:
            problems["label"] = "must be true for fraud, false for genuine, or null to withdraw"
        if problems:
            raise InvalidTransactionError(problems)
        return new_label(read["id"], read["label"], read["known_at"])

    def label(self, given: Sequence[NewLabel], who: str) -> list[labels.Result]:
        return labels.add(self.journal, given, who=who)

    def entity(self, name: object, key: object) -> tuple[Field, int, str]:
        """The field, the key's token, and the key as it may be shown."""
        schema = self.model.schema
        places = {field.name.casefold(): at for at, field in enumerate(schema.entities)}
        if not isinstance(name, str) or name.casefold() not in places:
            known = ", ".join(field.name for field in schema.entities) or "none"
            raise InvalidTransactionError({"entity": f"must be one of the model's: {known}"})
        field = schema.entities[place := places[name.casefold()]]
        count = len(field.columns)
        try:
            texts = [values.key(part) or "" for part in split_key(key, count)]
        except ValueError as error:
            raise InvalidTransactionError({"key": str(error)}) from None
        if len(texts) != count or not all(texts):
            wanted = f"must have a part for each of {field.name}" if count > 1 else "is missing"
            raise InvalidTransactionError({"key": wanted})
        token = tokenisers(schema, self.model.key)[place](JOINER.join(texts))
        if token <= PLACEHOLDER:
            raise InvalidTransactionError({"key": "is a placeholder, which stands for nobody"})
        return field, token, masked(JOINER.join(texts))

    def read_listing(self, given: object) -> NewListing:
        """From `{"entity", "key", "list", "until"?}`."""
        if not isinstance(given, dict):
            raise InvalidTransactionError({}, "a listing must be a JSON object")
        field, token, shown = self.entity(given.get("entity"), given.get("key"))
        wanted = given.get("list", "")
        if not isinstance(wanted, str | None) or wanted not in _LISTINGS:
            raise InvalidTransactionError({"list": 'must be "allow", "block", or null to remove'})
        try:
            until = values.instant(given.get("until"), self.model.schema.zone)
        except ValueError as error:
            raise InvalidTransactionError({"until": str(error)}) from None
        if until <= time.time():
            raise InvalidTransactionError({"until": "is in the past"})
        return NewListing(
            token, _LISTINGS[wanted], None if math.isnan(until) else until, field.name, shown
        )

    def set_lists(self, given: Sequence[NewListing], who: str) -> None:
        with self.journal.writing() as connection:
            lists.add(self.journal, connection, given, who)

    def recorded_about(self, token: int) -> dict[str, Any]:
        """An entity's list, the changes to it, and its recent decisions."""
        journal = self.journal
        with journal.reading() as connection:
            changes = [c for c in lists.of_entity(connection, token) if c.listing != Listing.ERASED]
            recent = blocks.of_entity(journal, connection, token, _RECENT)
            shown = decisions.shown(
                journal, connection, [one for one in recent if one.form.heading]
            )
        names = {listing: name for name, listing in _LISTINGS.items()}
        told = [
            {
                "list": names[change.listing],
                "until": change.until and iso_time(change.until),
                "changed_at": iso_time(change.changed_at),
                "by": change.details(journal)[0],
            }
            for change in reversed(changes)
        ]
        standing = told[0] if changes and changes[-1].in_force() else {}
        return {
            "list": standing.get("list"),
            "until": standing.get("until"),
            "list_changes": told,
            "decisions": shown,
        }

    def erase_from_journal(self, token: int, who: str) -> int:
        """The first half of forgetting an entity. Its store must then make the `erasure`."""
        return removal.erase(self.journal, token, who)


def new_label(key: bytes, value: float, known_at: float) -> NewLabel:
    """NaN stands for a label withdrawn, and for a time not given."""
    fraud = None if math.isnan(value) else bool(value)
    return NewLabel(id_number(key), fraud, None if math.isnan(known_at) else known_at)


def erasure(token: int) -> tuple[Keys, Change]:
    """The keys and the change that leave an empty record, which hides the model's."""
    key = token.to_bytes(KEY_BYTES)
    return Tables([key], [], []), lambda _: Tables({key: b""}, {}, {})
