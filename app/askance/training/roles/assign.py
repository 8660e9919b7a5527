"""Deciding what each column is for: the user's options, then a choice among the guesses."""

from difflib import get_close_matches
from typing import get_args

import polars as pl

from askance.engine.labels import KNOWN_AT
from askance.errors import AskanceError, require
from askance.features.exported import added_columns, hash_column
from askance.features.schema import Role
from askance.tables.table import Chunk, Table
from askance.training.options import TrainOptions
from askance.training.roles.amounts import choose_amount, require_clear_points
from askance.training.roles.guesses import guess
from askance.training.roles.keys import choose_entities, choose_id
from askance.training.roles.leaks import drop_echoes
from askance.training.roles.roles import IGNORED, Guess, Guesses, Roles, entity_hint, guessed
from askance.training.roles.times import choose_time, holds_zones

_SAMPLE_ROWS = 50_000
_QUALIFIED = {"amount": "sign", "time": "zone"}


def assign_roles(table: Table, options: TrainOptions) -> Roles:
    sample = next(table.chunks(rows=_SAMPLE_ROWS))
    roles = _declared(table, options, sample)
    _as_exported(roles, table, options)
    guesses = {
        column: guess(column, table.kind(column), sample, options.read.time_format)
        for column in table.columns
        if column not in roles.told
    }
    choose_time(roles, guesses, sample, options.timezone)
    choose_amount(roles, guesses, sample)
    if (amount := roles.having("amount")) and not options.read.decimal:
        require_clear_points(amount, sample)
    drop_echoes(guesses, sample)
    if options.history and not roles.id_columns:
        choose_id(roles, guesses, table, sample)
    if options.history and not roles.having("entity"):
        choose_entities(roles, guesses, table, sample)
    _drop_twins(guesses, sample)
    roles.codes = guessed(guesses, "code")
    for column, (role, why) in guesses.items():
        if role in get_args(Role) and role != "code":
            roles.use((column,), role, why)  # type: ignore[arg-type]
        else:
            roles.tell((column,), IGNORED, why)
    roles.require_usable()
    table.forget_unread()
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


def _declared(table: Table, options: TrainOptions, sample: Chunk) -> Roles:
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
            joins |= option == "amount" and len(columns) == 2
            require(joins or len(columns) == 1, f"{why} takes one column")
            # A column may be part of several joined keys, but stand alone in only one role.
            own = columns[:-1] if _qualifies(option, columns, table, sample) else columns
            if len(columns) == 1 or option in _QUALIFIED:
                for column in own:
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
                if known_at := table.find(KNOWN_AT):
                    roles.tell((known_at,), "label", "when each label became known")
            elif option == "ignore":
                roles.tell(columns, IGNORED, why)
            else:
                role = {"numeric": "number", "categorical": "category"}.get(option, option)
                field = roles.use(own, role, why, required=option == "amount")  # type: ignore[arg-type]
                if own != columns:
                    roles.amend(field, columns[-1])
                    roles.tell(columns[-1:], role, f"{why}: its {_QUALIFIED[option]}")
    roles.tell(tuple(set(roles.id_columns) - set(roles.told)), "id", "--id")
    return roles


def _as_exported(roles: Roles, table: Table, options: TrainOptions) -> None:
    """In an export of the journal, masked keys can serve only as the entities that they were."""
    for column in [column for column in table.columns if column not in roles.told]:
        if not hash_column(table, column):
            continue
        if options.history and not options.entity:
            roles.use((column,), "entity", "as in the journal")
        else:
            roles.tell((column,), IGNORED, f"masked keys{entity_hint(column)}")
    added = tuple(column for column in added_columns(table) if column not in roles.told)
    roles.tell(added, IGNORED, "added by askance export")


def _qualifies(option: str, columns: tuple[str, ...], table: Table, sample: Chunk) -> bool:
    """Whether the last column gives the sign of an amount, or the zone of a time."""
    if len(columns) < 2 or option not in _QUALIFIED:
        return False
    if option == "time":
        return holds_zones(columns[-1], sample)
    return table.kind(columns[-1]) not in ("number", "empty")


def _drop_twins(guesses: Guesses, sample: Chunk) -> None:
    """A code and its description would count one rarity twice."""
    columns = sorted(guessed(guesses, "category"))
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
                guesses[column] = Guess(IGNORED, f"says the same as {other}")
                break
        else:
            kept.append(column)
