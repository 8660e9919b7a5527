"""The forms in which keys, ids and categories may be stored or shown."""

import re
from itertools import accumulate, takewhile

_LONG_NUMBER = re.compile(r"\d(?:[\s._/-]{0,3}\d){11,}")
_ISSUED = re.compile(r"(?:2[2-7]|[3-6]\d)\d{12,17}|4\d{12}").fullmatch
# A UUID or a hash holds a run like a card number's now and then, by chance.
_HEXADECIMAL = re.compile(
    r"(?i)([a-z]+[_-])?(?=.*[a-f])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|([0-9a-f]{8}){3,})"
).fullmatch
_SHORTEST_CARD = 12


def masked(key: str) -> str:
    """The last third of a key, and never more than four characters."""
    return "••" + key[len(key) - min(len(key) // 3, 4) :]


def coarse_if_far(time: float) -> float:
    """A card number read as epoch microseconds is a time after 2039, whose fraction is dropped."""
    return time // 1 if time > 2.2e9 else time


def without_long_numbers(text: str) -> str:
    """For a category or a note, where no number as long as a card's is worth the risk."""
    if len(text) < _SHORTEST_CARD:
        return text
    return _LONG_NUMBER.sub(lambda found: masked(found[0]), text)


def without_cards(identity: str) -> str:
    """For an id, which is often a long number: only one that could have been issued is masked."""
    if (
        len(identity) < _SHORTEST_CARD
        or not _LONG_NUMBER.search(identity)
        or _HEXADECIMAL(identity)
    ):
        return identity
    return _LONG_NUMBER.sub(lambda run: masked(run[0]) if _holds_card(run[0]) else run[0], identity)


def _holds_card(run: str) -> bool:
    """Whether some neighbouring groups of its digits are one."""
    groups = re.findall(r"\d+", run)
    # Or the start or end of a group too long to be one, as with a date joined on.
    glued = [part for group in groups if len(group) > 19 for part in (group[:16], group[-16:])]
    if any(_ISSUED(number) and _luhn(number) for number in glued):
        return True
    for start in range(len(groups)):
        for number in takewhile(
            lambda digits: len(digits) < 20, accumulate(groups[start : start + 19])
        ):
            if _ISSUED(number) and _luhn(number):
                return True
    return False


def _luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number)]
    return not (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10
