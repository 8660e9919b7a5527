"""What a column of numbers seems to be: a quantity, an amount, a time or a key."""

import numpy as np

from askance.training.roles import vocabulary as known
from askance.training.roles.roles import IGNORED, Guess, entity_hint
from askance.training.roles.vocabulary import words

FEW_KINDS, SMALL = 6, 20
QUANTITY = Guess("number", "a quantity")
_SERIAL_2000, _SERIAL_2050 = 36_526, 54_789


def guess_number(column: str, numbers: np.ndarray) -> Guess:
    name, numbers = words(column), numbers[~np.isnan(numbers)]
    if set(name) & known.AMOUNT and not set(name) & (known.MEASURE - known.AMOUNT):
        return Guess("amount", "a number named like an amount")
    if not len(numbers):
        return QUANTITY
    low, middle, high = np.quantile(numbers, [0, 0.5, 1])
    counted = bool(set(name) & known.MEASURE)
    timely = bool(set(name) & known.TIME) and not counted
    whole, distinct = (numbers == np.round(numbers)).all(), len(np.unique(numbers))
    if timely and any(6e8 * scale < middle < 5e9 * scale for scale in (1, 1e3, 1e6, 1e9)):
        return Guess("time", "epoch times")
    if whole and middle > 19e6 and (timely or distinct > FEW_KINDS) and _are_compact_dates(numbers):
        return Guess("time", "compact dates")
    steps = np.diff(numbers)
    rising, falling = (high > low and (signed >= 0).all() for signed in (steps, -steps))
    # In any language, days are in order and either repeat or have fractions, unlike row numbers.
    timely |= (rising or falling) and not (whole and distinct == len(numbers)) and not counted
    if timely and _SERIAL_2000 < low <= high < _SERIAL_2050 and high - low < 3660:
        return Guess("time", "a spreadsheet's day numbers")
    clock_words = known.TIME | {"step"}
    if name and name[-1] in clock_words and (rising or set(name) <= clock_words):
        role = "unread time" if whole and low >= 10_000 else IGNORED
        return Guess(role, "a running clock, not a quantity; if it counts seconds, use --time")
    if whole and (key := _guess_key(column, numbers, distinct, rising)):
        return key
    return QUANTITY


def _are_compact_dates(numbers: np.ndarray) -> bool:
    for scale in (1, 1e4, 1e6):
        days = numbers // scale
        month, day = days // 100 % 100, days % 100
        fits = (days > 19e6) & (days < 22e6) & (month >= 1) & (month <= 12) & (day <= 31)
        if fits.mean() > 0.95:
            return True
    return False


def _guess_key(column: str, numbers: np.ndarray, distinct: int, rising: bool) -> Guess | None:
    """Whole numbers that name things. Sums of money end in 0 far more often than keys do."""
    low, middle, high = np.quantile(numbers, [0, 0.5, 1])
    unique, overruled = distinct == len(numbers) > SMALL, "; --numeric overrules"
    unnamed = column.startswith("column_")
    if unique and (rising or high - low < 1.2 * distinct or (unnamed and low < 100)):
        return Guess(IGNORED, f"a row number or id{overruled}")
    if 2 * distinct > len(numbers) and low >= 1e9 and high < 2.2e9 and high - low < 1.6e8:
        return Guess(IGNORED, "looks like epoch times; --time or --numeric overrules")
    role, hint = ("id", overruled) if unique else ("key", entity_hint(column))
    if middle >= 1e12:
        return Guess(role, f"as long as a card number or an id{hint}")
    round_sums = np.mean(numbers % (10 if distinct > FEW_KINDS else 1000) == 0) > 0.6
    if set(words(column)) & (known.MEASURE | known.PART) or round_sums:
        return None
    if middle < 1e5:
        # As a card's last digits are, and no quantity is: spread evenly up to 9999.
        evenly = np.abs(np.quantile(numbers, [0.1, 0.5, 0.9]) - [1500, 5250, 9000]).max() < 1500
        if evenly and high <= 9999 and distinct > SMALL:
            return Guess(IGNORED, f"like the last digits of card numbers{overruled}")
        return None
    same_length = np.log10(np.abs(numbers) + 0.5) // 1 == np.log10(middle) // 1
    recur = 4 * distinct < len(numbers)
    if same_length.mean() > 0.95 and (recur or high > 1.5 * low >= 1.5e5):
        return Guess(role, f"all of one length, like account numbers or references{hint}")
    if middle >= 1e6 and distinct > 0.99 * len(numbers) > SMALL:
        return Guess(IGNORED, f"long whole numbers that never recur, like references{overruled}")
    return None
