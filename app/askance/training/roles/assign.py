"""Deciding what each column is for: the user's options, then a choice among the guesses."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain

import numpy as np
import polars as pl

from askance.errors import AskanceError, require
from askance.features.schema import Field, Role, words
from askance.model.pipeline import ColumnRole
from askance.tables.instants import DAY, UTC
from askance.tables.table import Chunk, Table
from askance.training.options import TrainOptions
from askance.training.roles import vocabulary as known
from askance.training.roles.guesses import IGNORED, guess

_SAMPLE_ROWS = 50_000

# Per column, a role and the reason for it.
Guesses = dict[str, tuple[str, str]]


@dataclass
class Roles:
    fields: list[Field] = field(default_factory=list)
    id_columns: tuple[str, ...] = ()
    label: str | None = None
    told: dict[str, ColumnRole] = field(default_factory=dict)

    def tell(self, columns: tuple[str, ...], role: str, why: str) -> None:
        for column in columns:
            self.told[column] = ColumnRole(column, role, why)

    def use(self, columns: tuple[str, ...], role: Role, why: str, required: bool = False) -> None:
        self.fields.append(Field(columns, role, required))
        self.tell(columns, role, why)

    def guessed(self, field: Field) -> bool:
        return len(field.columns) == 1 and not self.told[field.name].why.startswith("--")

    def drop(self, field: Field, why: str) -> None:
        self.fields.remove(field)
        self.tell(field.columns, IGNORED, why)
        self.require_usable()

    def require_usable(self) -> None:
        require(
            any(field.role != "time" for field in self.fields),
            "no column can be used: "
            + "; ".join(f"{told.column} ({told.why})" for told in list(self.told.values())[:8])
            + ". Name the columns to use with --amount, --numeric or --categorical",
        )

    def having(self, role: Role) -> Field | None:
        return next((field for field in self.fields if field.role == role), None)


def assign_roles(table: Table, options: TrainOptions) -> Roles:
    roles = _declared(table, options)
    sample = next(table.chunks(rows=_SAMPLE_ROWS))
    kinds = {column: table.kind(column) for column in table.columns if column not in roles.told}
    guesses = {column: guess(column, kind, sample) for column, kind in kinds.items()}
    _choose_time(roles, guesses, sample)
    _choose_amount_and_currency(roles, guesses, sample)
    _drop_twins(guesses, sample)
    for column, (role, why) in guesses.items():
        if role == IGNORED:
            roles.tell((column,), role, why)
        else:
            roles.use((column,), role, why)  # type: ignore[arg-type]
    roles.require_usable()
    return roles


def find_columns(table: Table, name: str, option: str) -> tuple[str, ...]:
    """The column of that name, or the columns that `A+B` joins."""
    parts = [name] if table.find(name) else name.split("+")
    for part in parts:
        if not table.find(part):
            close = get_close_matches(part, table.columns, 1)
            hint = (
                f"did you mean '{close[0]}'?"
                if close
                else f"it has {', '.join(table.columns[:30])}"
            )
            raise AskanceError(f"--{option}: the data has no column '{part}'; {hint}")
    return tuple(table.find(part) or part for part in parts)


def _declared(table: Table, options: TrainOptions) -> Roles:
    roles = Roles()
    claims: dict[str, str] = {}
    for option in (
        "id",
        "time",
        "entity",
        "amount",
        "currency",
        "numeric",
        "categorical",
        "label",
        "ignore",
    ):
        given = getattr(options, option)
        for name in [given] if isinstance(given, str) else given or ():
            columns, why = find_columns(table, name, option), f"--{option}"
            joins = option in ("id", "time", "entity", "categorical")
            require(joins or len(columns) == 1, f"{why} takes one column")
            # A column may be part of several joined keys, but stand alone in only one role.
            if len(columns) == 1 or option == "time":
                for column in columns:
                    require(
                        column not in claims, f"'{column}' is both {claims.get(column)} and {why}"
                    )
                    claims[column] = why
            if option == "id":
                roles.id_columns = columns
                roles.tell(columns if len(columns) == 1 else (), "id", why)
            elif option == "label":
                roles.label = columns[0]
                roles.tell(columns, "label", why)
            elif option == "ignore":
                roles.tell(columns, IGNORED, why)
            else:
                role = {"numeric": "number", "categorical": "category"}.get(option, option)
                roles.use(columns, role, why, required=option == "amount")  # type: ignore[arg-type]
    roles.tell(tuple(set(roles.id_columns) - set(roles.told)), "id", "--id")
    return roles


def _choose_time(roles: Roles, guesses: Guesses, sample: Chunk) -> None:
    times, clocks, *parts = (
        _guessed(guesses, role) for role in ("time", "clock", *known.DATE_PARTS)
    )
    for column in chain(times, clocks, *parts):
        guesses[column] = IGNORED, "another date or time, or part of one; --time chooses"
    if roles.having("time"):
        return
    own = known.TIME | known.OWN
    for columns in (times, clocks):
        columns.sort(key=lambda column: (len(set(words(column)) - own), column.casefold()))
    date, split = times[:1], [part[0] for part in parts if part]
    # `Acct Open Date` is no better than Year, Month and Day.
    if not (date and set(words(date[0])) <= own) and _make_dates(split, sample):
        date = split
    if date:
        chosen = (*date, *clocks[:1]) if clocks and _lacks_hours(date, sample) else tuple(date)
        roles.use(chosen, "time", "holds dates or times")
        for column in chosen:
            del guesses[column]


def _lacks_hours(date: list[str], sample: Chunk) -> bool:
    """Local midnights fall at two times of day in UTC: summer's and winter's."""
    seconds = sample.instants(date, UTC)
    return len(np.unique(seconds[~np.isnan(seconds)] % DAY)) <= 2


def _make_dates(parts: list[str], sample: Chunk) -> bool:
    """Not so where the day is of the week or the year, or the month is when a card expires."""
    if len(parts) < 3:
        return False
    try:
        sample.instants(parts, UTC)
    except AskanceError:
        return False
    return bool((sample.numbers(parts[2]) > 7).any()) or sample.keys(parts[1]).n_unique() == 1


def _choose_amount_and_currency(roles: Roles, guesses: Guesses, sample: Chunk) -> None:
    amounts, currencies = _guessed(guesses, "amount"), _guessed(guesses, "currency")

    def unlike_the_amount(column: str) -> tuple[bool, bool, int, str]:
        mostly_blank = bool(np.isnan(sample.numbers(column)).mean() > 0.5)
        return mostly_blank, not {"amount", "amt"} & set(words(column)), len(column), column

    def shared_words(column: str, currency: str) -> int:
        return len(set(words(column)) & set(words(currency)))

    amounts.sort(key=unlike_the_amount)
    if amounts and not roles.having("amount"):
        roles.use((amounts[0],), "amount", guesses.pop(amounts.pop(0))[1])
    amount = roles.having("amount")
    if amount and not roles.having("currency"):
        # Of BILLING CUR and ORIGINAL CUR, the amount's own is the one that shares its words.
        foreign = known.FOREIGN - set(words(amount.name))
        if own := [column for column in currencies if not foreign & set(words(column))]:
            chosen = min(own, key=lambda one: (-shared_words(amount.name, one), len(one), one))
            roles.use((chosen,), "currency", guesses.pop(chosen)[1])
            currencies.remove(chosen)
    mixed = [column for column in currencies if sample.keys(column).drop_nulls().n_unique() > 1]
    for column in amounts:
        guesses[column] = "number", "a quantity; --amount chooses the amount"
        # An original amount is named after its own currency, or mostly equals the billed one.
        if (amount and mixed) and (
            any(shared_words(column, currency) for currency in mixed)
            or np.mean(sample.numbers(column) == sample.numbers(amount.name)) > 0.5
        ):
            why = f"in other currencies than {amount.name}; --numeric overrules"
            guesses[column] = IGNORED, why
    guesses.update(dict.fromkeys(currencies, ("category", "currency codes, scored by rarity")))


def _guessed(guesses: Guesses, role: str) -> list[str]:
    return [column for column, (guessed, _) in guesses.items() if guessed == role]


def _drop_twins(guesses: Guesses, sample: Chunk) -> None:
    """A code and its description would count one rarity twice."""
    columns = sorted(_guessed(guesses, "category"))
    keys = {column: sample.keys(column) for column in columns}
    distinct = {column: keys[column].n_unique() for column in columns}
    kept: list[str] = []
    for column in (column for column in columns if distinct[column] >= 10):
        for other in kept:
            fewer, more = sorted((distinct[column], distinct[other]))
            if (
                more <= 1.02 * fewer
                and pl.DataFrame([keys[column], keys[other]]).n_unique() <= 1.02 * fewer
            ):
                guesses[column] = IGNORED, f"says the same as {other}"
                break
        else:
            kept.append(column)
