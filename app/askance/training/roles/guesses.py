"""What one column seems to be, by its name and its values."""

import re

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.features.schema import words
from askance.tables.numbers import CURRENCY_CODES
from askance.tables.table import Chunk
from askance.training.roles import vocabulary as known

_FEW_VALUES, _FEW_KINDS = 50, 6
_SERIAL_2000, _SERIAL_2050 = 36_526, 54_789
_EMAIL = r"^[^@\s]+@[^@\s]+\.[A-Za-z]{2,}$"
_CARD_NUMBER = r"^[2-6](?:[ -]?[0-9]){12,18}$"
_MASKED_CARD = r"[*xX]{4,}[ -]?[0-9]{4}$"
_LAST_FOUR = re.compile(r"(?i)last[ _.-]?(4|four)(.?digits)?$").search
_PERIOD = (
    r"(?i)^(?:(?:FY)? ?[0-9]{2,4}[ /-]?)?(?:Q[1-4]|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?"
    r"|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
    r"(?:[ /-]?[0-9]{2,4})?$|^20[0-9]{2}[/-](?:0[1-9]|1[0-2])$"
)
_PART_OF_A_DATE = "part of a date, so later values would be new"
_SMALL = 20
_ENTITY = known.ENTITY | known.ENTITY_ABROAD
IGNORED = "ignored"


def guess(column: str, kind: str, sample: Chunk) -> tuple[str, str]:
    """A role and its reason. Times and their parts, amounts and currencies are only candidates."""
    name = set(words(column))
    if kind == "number" and re.fullmatch(r"x\d+", column):  # as an array's columns are named
        return "number", "a quantity"
    if known.is_outcome(column):
        return IGNORED, "a label, or known only afterwards; --label learns from one"
    if kind in ("empty", "nested"):
        return IGNORED, "has no values" if kind == "empty" else "holds lists"
    if kind == "boolean":
        return "boolean", "true or false"
    if known.is_personal(column):
        hint = _entity_hint(column) if name & _ENTITY and "name" not in name else ""
        return IGNORED, f"a personal detail{hint}"
    if kind in ("time", "clock"):
        return kind, "holds dates or times"
    if _LAST_FOUR(column) and not name & known.MEASURE:
        return IGNORED, f"part of a card number{_entity_hint(column)}"
    if part := _date_part(column, kind, sample):
        return part, _PART_OF_A_DATE
    names_thing = _names_thing(column, kind, sample)
    last = (words(column) or [""])[-1]
    if kind == "number" and not names_thing and (name & known.MEASURE or last not in known.CODE):
        return _guess_number(column, sample.numbers(column))
    try:
        keys = sample.keys(column).drop_nulls()
    except AskanceError:
        return IGNORED, "long text, or ids that have lost digits"
    if kind == "number" and keys.str.contains(".", literal=True).any():
        return _guess_number(column, sample.numbers(column))
    return _guess_text(column, keys, names_thing)


def _date_part(column: str, kind: str, sample: Chunk) -> str | None:
    """Which part of the payment's date a column may be; IGNORED for some other period."""
    part, name = known.date_part(column), set(words(column))
    if kind == "text" and sample.frame[column].dtype == pl.String:
        named = sample.frame[column].drop_nulls().head(1000).str.contains(_PERIOD)
        if named.sum() > 0.9 * len(named):
            return "month" if part == "month" else IGNORED
    if kind == "number" and not part and name & {"year", "yr"}:
        years = sample.numbers(column)
        return IGNORED if not ((years < 1990) | (years > 2100)).any() else None
    return part if kind == "number" else None


def _names_thing(column: str, kind: str, sample: Chunk) -> bool:
    name = words(column) or [""]
    nouns = set(name) - known.ID - {"numero", "codigo"}
    if name[-1] in known.ID or (nouns and nouns <= known.ENTITY_ABROAD):
        return True
    if name[-1] not in known.ENTITY or set(name) & known.MEASURE:
        return False
    # Unlike `source_account`, `is_new_device` and `num_of_cards` stay small.
    return len(name) == 1 or kind != "number" or bool((sample.numbers(column) > _SMALL).any())


def _guess_number(column: str, numbers: np.ndarray) -> tuple[str, str]:
    name, numbers = words(column), numbers[~np.isnan(numbers)]
    if set(name) & known.AMOUNT and not set(name) & (known.MEASURE - known.AMOUNT):
        return "amount", "a number named like an amount"
    if not len(numbers):
        return "number", "a quantity"
    low, middle, high = np.quantile(numbers, [0, 0.5, 1])
    if name and name[-1] in known.TIME:
        scales = (1, 1e3, 1e6, 1e9)
        if any(6e8 * scale < middle < 5e9 * scale for scale in scales) or 19e6 < low <= high < 22e6:
            return "time", "epoch or compact times"
        if _SERIAL_2000 < low <= high < _SERIAL_2050 and high - low < 3660:
            return "time", "a spreadsheet's day numbers"
    rising = high > low and (np.diff(numbers) >= 0).all()
    if (
        name
        and name[-1] in known.TIME | {"step"}
        and (rising or set(name) <= known.TIME | {"step"})
    ):
        return IGNORED, "a running clock, not a quantity; if it counts seconds, use --time"
    whole, distinct = (numbers == np.round(numbers)).all(), len(np.unique(numbers))
    if whole and distinct == len(numbers) > 20 and (rising or high - low < 1.2 * distinct):
        return IGNORED, "a row number or id; --numeric overrules"
    if whole and low >= 1e12:
        return IGNORED, "as long as a card number or an id; --numeric overrules"
    if whole and 2 * distinct > len(numbers) and low >= 1e9 and high < 2.2e9 and high - low < 1.6e8:
        return IGNORED, "looks like epoch times; --time or --numeric overrules"
    if (
        whole
        and low >= 1e7
        and high > 1.5 * low
        and len(f"{low:.0f}") == len(f"{high:.0f}")
        and not set(name) & known.MEASURE
    ):
        return IGNORED, "all of one length, like phone or account numbers; --numeric overrules"
    return "number", "a quantity"


def _guess_text(column: str, keys: pl.Series, names_thing: bool) -> tuple[str, str]:
    name, distinct = set(words(column)), keys.n_unique()
    if not len(keys):
        return IGNORED, "has no values"

    def mostly(pattern: str) -> bool:
        return 2 * keys.head(1000).str.contains(pattern).sum() > min(len(keys), 1000)

    repeats = distinct < 0.98 * len(keys)
    hint = _entity_hint(column) if repeats else ""
    if name & known.TIME and mostly(r"^[0-9]{16,19}$"):
        return "time", "epoch times"
    if mostly(_CARD_NUMBER) or mostly(_MASKED_CARD):
        return IGNORED, f"card numbers{hint}"
    if mostly(_EMAIL):
        return IGNORED, f"e-mail addresses{hint}"
    codes = "[A-Z]{3}|[0-9]{3}" if name & known.CURRENCY else CURRENCY_CODES
    if mostly(f"(?i)^(?:{codes})$"):
        return "currency", "currency codes"
    if names_thing and not repeats and not name & _ENTITY:
        return IGNORED, f"an id; --id {_quoted(column)} makes retries count once"
    places = name & {"merchant", "store", "shop", "vendor", "supplier"}
    # A card column of "visa" and "mastercard" names kinds, not cards.
    entity_like = name & _ENTITY and (distinct > _FEW_KINDS or mostly("[0-9]"))
    if name == {"card"} and keys.str.contains("^[0-9]$").all():
        return IGNORED, f"which of its owner's cards; join the two, as --entity OWNER+{column}"
    if names_thing and (distinct > _FEW_VALUES or entity_like) and not places:
        return IGNORED, f"an id{hint}"
    if 2 * distinct > len(keys) and distinct > _FEW_VALUES:
        hint = hint if name & _ENTITY else ""
        return IGNORED, f"{'an id' if hint else 'free text or ids: most values occur once'}{hint}"
    if distinct > _FEW_VALUES and mostly(r"(?:\S+\s+){5}"):
        return IGNORED, "free text"
    hint = hint if places and (names_thing or "name" in name) else ""
    return "category", f"{distinct:,} value{'s' * (distinct != 1)}, scored by rarity{hint}"


def _entity_hint(column: str) -> str:
    return f"; --entity {_quoted(column)} judges each against its own past"


def _quoted(column: str) -> str:
    return column if column.replace("_", "").replace(".", "").isalnum() else f'"{column}"'
