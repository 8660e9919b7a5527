"""Choosing the id and the entities, where no option names them and the columns leave no doubt."""

import re

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.features.tokens import NOBODY
from askance.tables.cells import blanked
from askance.tables.table import Chunk, Table
from askance.training.roles import vocabulary as known
from askance.training.roles.guesses import CARD_NUMBER, EMAIL, MASKED_CARD, mostly
from askance.training.roles.roles import Guesses, Roles, guessed
from askance.training.roles.vocabulary import words

_OFF = "--no-history turns this off"
_PARTY = {"source", "src", "from", "origin", "orig", "masked", "hashed", "credit", "bank", "do"}
_REFERENCE = r"^[#A-Za-z0-9_-]{8,64}$"
# With fewer, a shop is better judged by how rare it is.
_FEWEST_PAYEES = 20
# What is no entity's own key, though its name may look it.
_NOT_A_KEY = re.compile(r"(?i)last[ _.-]?(4|four)|suffix|ending").search


def choose_id(roles: Roles, guesses: Guesses, table: Table, sample: Chunk) -> None:
    def doubt(column: str) -> tuple[bool, bool, str]:
        name = set(words(column))
        return not name <= known.ID | known.OWN, "order" in name or "id" not in name, column

    for column in sorted(guessed(guesses, "id", "key", "code"), key=doubt):
        keys, name = _keys(column, table, sample), set(words(column))
        # A bare `No.` or `index` starts again in tomorrow's file.
        numbering = not name - {"no", "nr", "num", "number", "index", "idx"}
        named = name & known.ID and not doubt(column)[0] and not numbering
        if keys.has_nulls() or keys.is_empty() or name & (known.ENTITY | {"invoice", "batch"}):
            continue
        if mostly(keys, MASKED_CARD) or (mostly(keys, CARD_NUMBER) and _pass_luhn(keys)):
            continue
        opaque = mostly(keys, _REFERENCE) and mostly(keys, "[0-9]") and guesses[column].role == "id"
        if (named or (opaque and not known.is_personal(column))) and _is_unique(column, table):
            roles.id_columns, roles.id_inferred = (column,), True
            roles.tell((column,), "id", f"names each payment, so retries count once; {_OFF}")
            del guesses[column]
            return


def choose_entities(roles: Roles, guesses: Guesses, table: Table, sample: Chunk) -> None:
    """At most one of each kind, and one payer: a customer's history holds that of their cards."""
    time = roles.having("time")
    if not time or "step" in words(time.name):
        return
    found: dict[str, list[tuple[int, int, str]]] = {}
    for column in guessed(guesses, "key", "code", "category"):
        keys = _keys(column, table, sample).drop_nulls()
        distinct = keys.n_unique()
        if 2 * len(keys) < len(sample) or not 1 < distinct < 0.98 * len(keys):
            continue
        if kind := _kind(column, keys, guesses[column].role):
            rank = ("customer", "card", "email").index(kind) if kind != "payee" else 0
            side = "payee" if kind == "payee" else "payer"
            found.setdefault(side, []).append((rank, -distinct, column))
    for candidates in found.values():
        column = min(candidates)[-1]
        roles.use((column,), "entity", f"a key that recurs, judged against its own past; {_OFF}")
        del guesses[column]


def _kind(column: str, keys: pl.Series, role: str) -> str | None:
    name = set(words(column)) - known.ID - known.OWN - _PARTY or set(words(column))
    if _NOT_A_KEY(column):
        return None
    if role != "category" and mostly(keys, MASKED_CARD):
        return "card"
    if name <= known.PAYEE | {"name", "account", "code"} and name & known.PAYEE:
        return "payee" if keys.n_unique() >= _FEWEST_PAYEES else None
    if role == "category":
        return None
    if mostly(keys, EMAIL):
        return "email"
    if name & known.CUSTOMER and name <= known.CUSTOMER | {"code"}:
        return "customer"
    numbered = known.ID & set(words(column)) and mostly(keys, ".{8}")
    is_card = name & known.CARD and (name <= known.CARD or (numbered and not name & known.CODE))
    is_card = is_card or (mostly(keys, CARD_NUMBER) and _pass_luhn(keys))
    return "card" if is_card and not keys.str.contains("^[0-9]$").all() else None


def _keys(column: str, table: Table, sample: Chunk) -> pl.Series:
    """Null for a placeholder, and empty if the column cannot be read throughout."""
    try:
        keys = sample.keys(column).head(0 if table.absent(column) else len(sample))
    except AskanceError:
        return pl.Series(dtype=pl.String)
    return blanked(keys, keys.str.contains(NOBODY))


def _is_unique(column: str, table: Table) -> bool:
    """Throughout the table, but for a few rows that are repeated whole, as where files overlap."""
    try:
        ids = pl.concat(chunk.keys(column).drop_nulls().hash() for chunk in table.chunks([column]))
    except AskanceError:
        return False
    distinct = ids.n_unique()
    if distinct == len(ids) or distinct < 0.8 * len(ids):
        return distinct == len(ids)
    rows = (chunk.frame.filter(chunk.keys(column).is_not_null()) for chunk in table.chunks())
    return pl.concat(frame.hash_rows() for frame in rows).n_unique() == distinct


def _pass_luhn(keys: pl.Series) -> bool:
    """Whether most have a card number's check digit, as a tenth of other numbers do."""
    numbers = keys.head(100).str.replace_all("[^0-9]", "").str.zfill(19).str.tail(19)
    digits = np.array([list(number) for number in numbers], int)
    doubled = 2 * digits[:, 1::2]
    sums = digits[:, ::2].sum(axis=1) + (doubled // 10 + doubled % 10).sum(axis=1)
    return bool(np.mean(sums % 10 == 0) > 0.5)
