"""Names, numbers and spans of time, as a sentence gives them."""

import re
from collections.abc import Callable
from functools import lru_cache

from askance.features.schema import words

_NAME_NOISE = frozenset(("id", "key", "number", "num", "no", "name", "hash", "token", "uuid"))
_UNITS = ((2 * 86400, 86400, "day"), (7200, 3600, "hour"), (120, 60, "minute"), (0, 1, "second"))
# More would spell out a phone or card number sent in the wrong field.
_MOST_DIGITS = 7


@lru_cache(maxsize=64)
def noun(column: str) -> str:
    """CUSTOMER_ID is "customer"."""
    return " ".join(word for word in words(column) if word not in _NAME_NOISE) or column


def number(value: float) -> str:
    # Long numbers are rounded: one may be a phone or card number sent in the wrong field.
    if 1e7 <= abs(value) < 1e12:
        return f"{value / 1e6:.4g} million" if abs(value) < 1e9 else f"{value / 1e9:.4g} billion"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def money(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e8 and not 0 < abs(value) < 0.01 else number(value)


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def plural(count: int, noun: str) -> str:
    if count != 1:
        noun = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("s") else "s")
    return f"{count} {noun}"


def factor(times: float) -> str:
    return f"{times:.1f}" if times < 10 else number(round(min(times, 1e300)))


def duration(seconds: float) -> str:
    seconds = max(round(seconds), 0)
    size, unit = next((size, unit) for least, size, unit in _UNITS if seconds >= least)
    return plural(seconds // size, unit)


def told_apart(show: Callable[[float], str], *values: float) -> list[str] | None:
    """With enough digits that different values look different; None if that takes too many."""
    shown = [*map(show, values)]
    for digits in range(5, _MOST_DIGITS + 2):
        if len({*shown}) == len({*values}):
            return shown
        shown = [f"{value:.{digits}g}" for value in values]
    return None
