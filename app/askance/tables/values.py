"""The rules for single JSON or Python values, which the column readers follow too.

Errors are `ValueError`s whose message completes a sentence about the field and never holds the
value. The server imports this module, so it stays free of Polars.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Any

import numpy as np

from askance.tables.locales import month_named

MAX_TEXT = 4096
MAX_NESTING = 16
EXACT_BELOW = 2**53  # from here on, a float stands for several whole numbers

# Spelled out because Python and Polars disagree on what white space is.
SPACE = " \t\n\r\v\f\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_MARKERS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", r"\n")
MISSING = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", *_MARKERS)
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0.0),
}
_GENUINE = ("genuine", "legit", "legitimate", "normal", "not fraud", "non fraud", "no fraud")
_LABELS = {
    **TRUTH,
    **dict.fromkeys(("fraud", "fraudulent"), 1.0),
    **dict.fromkeys(_GENUINE, 0.0),
    **dict.fromkeys(("unknown", "unlabelled", "unlabeled"), math.nan),
}
WHOLE_WITH_POINT = r"^(-?[0-9]+)\.0+$"
ROUNDED_ID = r"^[0-9](?:[.,][0-9]+)?[eE]\+[1-9][0-9]$"  # how spreadsheets save a card number

FIRST_SECOND = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
END_SECOND = datetime(2201, 1, 1, tzinfo=UTC).timestamp()
# Epoch times below each size, and the microseconds in their unit. Larger ones are nanoseconds.
EPOCH_UNITS = ((1e11, 1_000_000), (1e14, 1_000), (1e17, 1))
# Whole numbers in these ranges are 20240131, 202401312359 and 20240131235959.
COMPACT_DATES = tuple((1900 * scale, 2201 * scale) for scale in (10**4, 10**8, 10**10))

NOT_NUMBER = "is not a finite number"
NOT_BOOLEAN = "is not true or false"
NOT_TIME = "is not a valid date or time between 1900 and 2200"

_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?").fullmatch
_WHOLE_WITH_POINT = re.compile(WHOLE_WITH_POINT).match
_ROUNDED_ID = re.compile(ROUNDED_ID).match
_OWN_KEYS = re.compile(r"(?a)[\w*@#:/-]{1,99}+(?:[\n][\w*@#:/-]{1,99}+)*+").fullmatch
_NUMERIC = (float, int, Decimal, np.floating, np.integer)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def present(text: str) -> str | None:
    """Trimmed text, or None for a blank or a marker such as N/A."""
    text = unicodedata.normalize("NFKC", text.strip(SPACE))
    return None if text.lower() in MISSING else text


def number(value: object) -> float:
    """A finite number, or NaN for a missing one."""
    if isinstance(value, str):
        text = value.strip(SPACE)
        if not text:
            return math.nan
        if not _PLAIN_NUMBER(text):
            raise ValueError(NOT_NUMBER)
        value = float(text)
    if isinstance(value, _NUMERIC) and not isinstance(value, bool):
        try:
            if math.isfinite(value):
                return float(value)
        except (OverflowError, ValueError):
            pass
    elif value is None:
        return math.nan
    raise ValueError(NOT_NUMBER)


def boolean(value: object) -> float:
    """1.0, 0.0, or NaN for a missing value."""
    if isinstance(value, str):
        text = value.strip(SPACE).lower()
        if text in TRUTH:
            return TRUTH[text]
        if not text:
            return math.nan
    elif value is None:
        return math.nan
    elif isinstance(value, (*_NUMERIC, np.bool_)) and value in (0, 1):
        return float(value)
    raise ValueError(NOT_BOOLEAN)


def label(text: str, fraud: str | None, usual_fraud: str | None) -> float:
    """1.0 for fraud and 0.0 for none. `usual_fraud` settles only words that are not known."""
    word = re.sub(r"[\s_-]+", " ", text.casefold())
    if not fraud and word in _LABELS:
        return _LABELS[word]
    if not (fraud := fraud or usual_fraud):
        raise ValueError(f"{NOT_BOOLEAN}; say which word marks fraud with --fraud-value")
    return float(_text_key(text.casefold()) == _text_key(fraud.casefold()))


def key(value: object) -> str | None:
    """The one spelling of an id, entity or category, or None for a missing one."""
    if isinstance(value, str):
        return _text_key(value)
    if type(value) is int and -EXACT_BELOW < value < EXACT_BELOW:  # usual, so it goes early
        return str(value)
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return _text_key(str(value))
    if isinstance(value, float | np.floating):
        real = number(value)
        if abs(real) >= EXACT_BELOW:
            raise ValueError("is too large to be exact as a number; give it as text")
        return str(int(real)) if real.is_integer() else repr(real)
    if isinstance(value, Decimal):
        number(value)
        return _text_key(format(value, "f"))
    if isinstance(value, date | time):
        return value.isoformat()
    raise ValueError("is not text or a number")


def filled_keys(cells: list[Any]) -> list[str]:
    """`key` of each, which must not be missing. The usual ones are cleared all at once."""
    if set(map(type, cells)) == {int}:
        cells = list(map(str, cells))
    with suppress(TypeError):
        if _OWN_KEYS(text := "\n".join(cells)) and text.count("\n") == len(cells) - 1:
            return cells
    keys = list(map(key, cells))
    if None in keys:
        raise ValueError("is missing")
    return keys  # type: ignore[return-value]


def _text_key(text: str) -> str | None:
    text = text.strip(SPACE)
    if len(text) > MAX_TEXT:
        raise ValueError(f"is longer than {MAX_TEXT} characters")
    if "+" in text and _ROUNDED_ID(text):
        raise ValueError("has lost digits to scientific notation; export it as text")
    if "." in text and (whole := _WHOLE_WITH_POINT(text)):
        return whole[1]
    return unicodedata.normalize("NFC", text) or None


def instant(value: object, zone: tzinfo) -> float:
    """Seconds since 1970 to the microsecond, or NaN for a missing time.

    A time without an offset is in `zone`. Where clocks change, it has the offset before the change.
    """
    if isinstance(value, str):
        if "1901" < value < "2200" and value[4:8:3] == "--":  # the usual case, without detours
            try:
                moment = datetime.fromisoformat(value)
                if moment.tzinfo:
                    return (moment - _EPOCH).total_seconds()
                return (moment - _LOCAL_EPOCH - zone.utcoffset(moment)).total_seconds()  # type: ignore[operator]
            except ValueError:
                pass
        value = value.strip(SPACE) or None
    if value is None:
        return math.nan
    try:
        seconds = _microseconds(value, zone) / 1e6
    except (ValueError, OverflowError):
        raise ValueError(NOT_TIME) from None
    if not FIRST_SECOND <= seconds < END_SECOND:
        raise ValueError(NOT_TIME)
    return seconds


def iso_date(year: str, month: str, day: str) -> str:
    """The month may be a name. Whether there is such a day is checked later."""
    return f"{year}-{month if month.isdigit() else month_named(month) or 0:0>2}-{day:0>2}"


def _microseconds(value: object, zone: tzinfo) -> int:
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, str):
        if not _PLAIN_NUMBER(value):
            value = datetime.fromisoformat(value.upper())
        elif value.lstrip("+-").isdigit():
            value = int(value)
    if not isinstance(value, date):
        count = number(value)
        if not (count.is_integer() and any(low <= count < end for low, end in COMPACT_DATES)):
            for limit, unit in EPOCH_UNITS:
                if abs(count) < limit:
                    return round(count * unit)
            return int(value if isinstance(value, int | np.integer) else count) // 1000
        digits = f"{count:.0f}".ljust(14, "0")
        value = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
    return (moment - _EPOCH) // _MICROSECOND


def flatten(record: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """The record with the fields of nested objects under dotted names."""
    if depth > MAX_NESTING:
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{name}.", depth + 1))
        else:
            flat[f"{prefix}{name}"] = value
    return flat
