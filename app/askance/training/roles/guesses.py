"""What one column seems to be, by its values and its name."""

import re

import numpy as np
import polars as pl

from askance.errors import AskanceError
from askance.tables.locales import currency_codes, folded
from askance.tables.numbers import look_like_numbers
from askance.tables.table import Chunk
from askance.tables.written_times import iso_formatted
from askance.training.roles import vocabulary as known
from askance.training.roles.numbers import FEW_KINDS, QUANTITY, SMALL, guess_number
from askance.training.roles.roles import IGNORED, Guess, entity_hint, quoted
from askance.training.roles.vocabulary import words

EMAIL = r"^[^@\s]+@[^@\s]+\.[A-Za-z]{2,}$"
CARD_NUMBER = r"^[2-6](?:[ -]?[0-9]){12,18}$"
MASKED_CARD = r"(?:[*•·]+|[xX]{2,}|\.{3})[ -]?[0-9]{4,5}$"

_FEW_VALUES = 50
_LAST_FOUR = re.compile(r"(?i)last[ _.-]?(4|four)(.?digits)?$|(card|pan).?(suffix|ending)").search
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)*|level_\d|__index_level_\d+__").fullmatch
_PERIOD = (
    r"(?i)^(?:(?:FY)? ?[0-9]{2,4}[ /-]?)?(?:Q[1-4]|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?"
    r"|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
    r"(?:[ /-]?[0-9]{2,4})?$|^20[0-9]{2}[/-](?:0[1-9]|1[0-2])$"
)
_BARE_CLOCK = r"^(?:[01]?[0-9]|2[0-3])[0-5][0-9][0-5][0-9]$"
_DATE_SHAPE = (
    r"[0-9]:[0-5][0-9]\b|\b[0-9]{1,2}\W+[\p{L}\p{M}]{3,}\W+20[0-9]{2}\b|^[0-9]{1,2}/[0-9]{2}$"
)
_AFTERWARDS = Guess("outcome", "a label, or known only afterwards; --label learns from one")


def guess(column: str, kind: str, sample: Chunk, time_format: str | None = None) -> Guess:
    """Times and their parts, amounts, currencies, ids and keys are only candidates."""
    name = set(words(column))
    if kind == "number" and re.fullmatch(r"x\d+", column):  # as an array's columns are named
        return QUANTITY
    if known.is_outcome(column):
        return _AFTERWARDS
    if kind in ("empty", "nested"):
        return Guess("empty", "has no values") if kind == "empty" else Guess(IGNORED, "holds lists")
    if kind == "boolean":
        return Guess("boolean", "true or false")
    if known.is_personal(column) and not mostly(sample.text(column), EMAIL):
        if name & known.ENTITY and "name" not in name and not name & {"exp", "expiry"}:
            role = "key" if "username" in name else IGNORED
            return Guess(role, f"a personal detail{entity_hint(column)}")
        return Guess(IGNORED, "a personal detail")
    if time_format and _follows(time_format, sample.text(column)):
        return Guess("time", "follows --time-format")
    if kind in ("time", "clock"):
        return Guess(kind, "holds dates or times")
    if name & known.TIME and not name & known.MEASURE and _are_bare_clocks(column, sample):
        return Guess("clock", "holds times of day")
    if _LAST_FOUR(column) and not name & known.MEASURE:
        return Guess(IGNORED, f"part of a card number{entity_hint(column)}")
    if _SAVED_INDEX(column):
        return Guess(IGNORED, "a saved row index; --numeric overrules")
    if (
        kind == "number"
        and not name & (known.MEASURE | known.TIME)
        and _mixes_words(column, sample)
    ):
        kind = "text"
    if (
        kind == "text"
        and name & known.AMOUNT
        and not name & known.ID
        and _are_padded(column, sample)
    ):
        kind = "number"
    if part := _date_part(column, kind, sample):
        return Guess(part, "part of a date, so later values would be new")
    names_thing = _names_thing(column, kind, sample)
    last = (words(column) or [""])[-1]
    is_code = last in known.CODE | known.CURRENCY or not name.isdisjoint(known.CODE_ABROAD)
    is_code = is_code and not name & known.MEASURE
    if kind == "number" and not names_thing and not is_code:
        return guess_number(column, sample.numbers(column))
    try:
        keys = sample.keys(column).drop_nulls()
    except AskanceError:
        return Guess(IGNORED, "long text, or ids that have lost digits")
    if kind == "number" and keys.str.contains(r"[.,\p{Sc}]").any():  # whatever its name
        return guess_number(column, sample.numbers(column))
    return _guess_text(column, keys, names_thing) if len(keys) else Guess("empty", "has no values")


def mostly(text: pl.Series, pattern: str) -> bool:
    text = text.drop_nulls().head(1000)
    return 2 * text.str.contains(pattern).sum() > len(text)


def _follows(time_format: str, text: pl.Series) -> bool:
    fits = [bool(iso_formatted(cell, time_format)) for cell in text.drop_nulls().head(100)]
    return sum(fits) > 0.9 * len(fits)


def _are_bare_clocks(column: str, sample: Chunk) -> bool:
    text = sample.text(column).drop_nulls()
    return text.n_unique() > SMALL and text.str.contains(_BARE_CLOCK).all()


def _are_padded(column: str, sample: Chunk) -> bool:
    return sample.text(column).str.contains("^[+-]?[0-9]{1,15}$").all()


def _mixes_words(column: str, sample: Chunk) -> bool:
    """Codes among words, as against a quantity with a slip in it."""
    try:
        sample.numbers(column)
    except AskanceError:
        text = sample.text(column).drop_nulls()
        numbers = text.filter(look_like_numbers(text))
        few = numbers.n_unique() <= FEW_KINDS or numbers.str.len_bytes().median() >= 5  # type: ignore[operator]
        return bool(len(numbers) < len(text) and few and numbers.str.contains("^[0-9]+$").all())
    return False


def _date_part(column: str, kind: str, sample: Chunk) -> str | None:
    """Which part of the payment's date a column may be; IGNORED for some other period."""
    part, name = known.date_part(column), set(words(column))
    if kind == "text":
        named = sample.text(column).drop_nulls().head(1000).str.contains(_PERIOD)
        if named.sum() > 0.9 * len(named):
            return "month" if part == "month" else IGNORED
    if kind == "number" and not part and name & {"year", "yr"}:
        years = sample.numbers(column)
        return IGNORED if not ((years < 1990) | (years > 2100)).any() else None
    return part if kind == "number" else None


def _names_thing(column: str, kind: str, sample: Chunk) -> bool:
    name = words(column) or ("",)
    nouns = set(name) - known.ID - known.OWN
    if name[-1] in known.ID or (nouns and nouns <= known.ENTITY_ABROAD):
        return True
    if (
        name[0] in known.ID - {"num", "number", "index", "key", "hash"}
        and not nouns & known.MEASURE
        and "of" not in name
    ):
        return True
    if len(name) == 2 and name[0] in known.CUSTOMER and name[1] == "code":
        return True
    if name[-1] not in known.ENTITY - known.ENTITY_ABROAD or set(name) & known.MEASURE:
        return False
    # Unlike `source_account`, `is_new_device` and `num_of_cards` stay small.
    return len(name) == 1 or kind != "number" or bool((sample.numbers(column) > SMALL).any())


def _guess_text(column: str, keys: pl.Series, names_thing: bool) -> Guess:
    name, distinct = set(words(column)), keys.n_unique()
    repeats = distinct < 0.98 * len(keys)
    hint = entity_hint(column) if repeats else ""
    if name & known.TIME and mostly(keys, r"^[0-9]{16,19}$"):
        return Guess("time", "epoch times")
    if mostly(keys, CARD_NUMBER) or mostly(keys, MASKED_CARD):
        return Guess("key", f"card numbers or other long keys{hint}")
    if mostly(keys, EMAIL):
        return Guess("key", f"e-mail addresses{hint}")
    dated = name & known.TIME and not name & {"zone", "timezone", "of"} and mostly(keys, "[0-9]{2}")
    if (
        (dated or mostly(keys, _DATE_SHAPE))
        and distinct > 2
        and not mostly(keys, "^[+-]|^UTC|^GMT")
    ):
        return Guess("unread time", "looks like dates; --time-format says how to read them")
    common = keys.head(1000).str.to_uppercase()
    if name & known.CURRENCY and mostly(common, "^(?:[A-Z]{3}|[0-9]{2,3})$"):
        return Guess("currency", "currency codes")
    if common.is_in(list(currency_codes())).mean() > 0.9:  # type: ignore[operator]
        return Guess("currency", "currency codes")
    if distinct <= SMALL and _are_states(column, common):
        return Guess("outcome", "a status, known only afterwards; --categorical overrules")
    if names_thing and not repeats and not name & known.ENTITY:
        return Guess("id", f"an id; --id {quoted(column)} makes retries count once")
    places = name & {"merchant", "store", "shop", "vendor", "supplier"}
    # A card column of "visa" and "mastercard" names kinds, not cards.
    entity_like = name & known.ENTITY and (distinct > FEW_KINDS or mostly(keys, "[0-9]"))
    if name == {"card"} and keys.str.contains("^[0-9]$").all():
        why = f"which of its owner's cards; join the two, as --entity OWNER+{column}"
        return Guess(IGNORED, why)
    opaque = "id" in name and distinct > SMALL and mostly(keys, r"^\S{8,}$")
    if names_thing and (distinct > _FEW_VALUES or entity_like or opaque) and not places:
        return Guess("code" if repeats else IGNORED, f"an id{hint}")
    if 2 * distinct > len(keys) and distinct > _FEW_VALUES:
        if repeats and name & known.ENTITY:
            return Guess("code", f"an id{hint}")
        return Guess(IGNORED if repeats else "id", "free text or ids: most values occur once")
    if distinct > _FEW_VALUES and mostly(keys, r"(?:\S+\s+){5}"):
        return Guess(IGNORED, "free text")
    hint = hint if places and (names_thing or "name" in name) else ""
    return Guess("category", f"{distinct:,} value{'s' * (distinct != 1)}, scored by rarity{hint}")


def _are_states(column: str, text: pl.Series) -> bool:
    """A check of the address or the security code may fail too, but before the decision."""
    if known.was_before(set(words(column))):
        return False
    refusals = text.str.contains("(?i)declin|refus|reject|denied").any()
    return bool(refusals or np.mean([folded(cell) in known.STATES for cell in text]) > 0.8)
