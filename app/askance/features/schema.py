"""A model's fields: what each is for, and which columns it is read from."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args
from zlib import crc32
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from askance.errors import AskanceError, require
from askance.history.record import MOST_ENTITIES, MOST_TAGS
from askance.kernels.arrays import Array
from askance.tables.options import Spelling

# Fields are kept in this order of roles, which is also the order of a batch's columns.
# A code has too many values for the detectors to judge, and serves only boosted trees.
Role = Literal["amount", "number", "boolean", "entity", "currency", "category", "code", "time"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Field:
    columns: tuple[str, ...]
    role: Role
    required: bool = False
    always_seen: bool = False
    qualifier: str | None = None  # a column that gives the amount's sign, or the time's zone
    spelling: Spelling | None = None  # without one, requests must spell as programs do

    @cached_property
    def name(self) -> str:
        return "+".join(self.columns)

    @property
    def read_from(self) -> tuple[str, ...]:
        return (*self.columns, self.qualifier) if self.qualifier else self.columns


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    id_columns: tuple[str, ...] = ()
    timezone: str = "UTC"
    dates_only: bool = False
    negative_debits: bool = False  # as on a bank statement, where spending is below zero
    key_id: str = ""  # names the secret that hashed the tokens, without revealing it
    placeholders: tuple[int, ...] = ()  # tokens of dominant keys that stand for nobody
    id_inferred: bool = False  # then other values under one id are other payments, not a mistake
    venues: tuple[int, ...] = ()  # the entities that serve many unrelated payers, as merchants do
    risk_delay: float | None = None  # seconds until a payment is settled, if history reads its risk

    def __post_init__(self) -> None:
        roles = [ROLES.index(field.role) for field in self.fields]
        require(self.fields and roles == sorted(roles), "the fields are out of order")
        require(
            len(self.entities) <= MOST_ENTITIES, f"at most {MOST_ENTITIES} entities are allowed"
        )
        require(all(field.columns for field in self.fields), "a field has no column")
        for role in ("amount", "currency", "time"):
            require(len(self.having(role)) <= 1, f"more than one field is the {role}")
        require(
            self.having("time") or not self.entities,
            "history needs to know when each payment happened; name that column with --time",
        )
        require({*self.venues} <= {*range(len(self.entities))}, "a venue is not an entity")
        require(0 <= (self.risk_delay or 0) < np.inf, "the label delay is malformed")
        zone_named(self.timezone)

    def having(self, *roles: Role) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.role in roles)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        used = [column for field in self.fields for column in field.read_from]
        return tuple(dict.fromkeys([*self.id_columns, *used]))

    @cached_property
    def numeric(self) -> tuple[Field, ...]:
        return self.having("amount", "number", "boolean")

    @cached_property
    def hashed(self) -> tuple[Field, ...]:
        return self.having("entity", "currency", "category", "code")

    @cached_property
    def entities(self) -> tuple[Field, ...]:
        return self.having("entity")

    @cached_property
    def tags(self) -> tuple[Field, ...]:
        """The fields whose values each entity remembers."""
        return self.having("entity", "currency", "category")[:MOST_TAGS] if self.entities else ()

    @cached_property
    def tag_hashes(self) -> Array:
        return np.array([crc32(tag.name.casefold().encode()) or 1 for tag in self.tags], np.uint32)

    @cached_property
    def time(self) -> Field | None:
        return next(iter(self.having("time")), None)

    @cached_property
    def has_amount(self) -> bool:
        return self.fields[0].role == "amount"

    @cached_property
    def spending_sign(self) -> float:
        return -1.0 if self.negative_debits else 1.0

    @cached_property
    def has_currency(self) -> bool:
        return bool(self.having("currency"))

    @cached_property
    def stateful(self) -> bool:
        return bool(self.entities or self.id_columns)

    @cached_property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone)


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise AskanceError(f"'{name}' is not a time zone; use a name like Europe/London") from None


def in_order(fields: list[Field]) -> tuple[Field, ...]:
    """By role and then name, so that the order of a file's columns changes nothing."""

    def position(field: Field) -> tuple[int, str]:
        name = re.sub(r"\d+", lambda digits: digits[0].zfill(9), field.name.casefold())
        return ROLES.index(field.role), name

    return tuple(sorted(fields, key=position))


def words(name: str) -> list[str]:
    """`cardNumber`, `CARD_NUMBER` and `card.number` are all ["card", "number"]."""
    return re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
