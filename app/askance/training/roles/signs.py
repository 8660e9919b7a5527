"""Which way the money went, where the amount alone does not say."""

import numpy as np
import polars as pl

from askance.features.schema import Field
from askance.kernels.arrays import Floats
from askance.tables.locales import folded
from askance.tables.numbers import layouts
from askance.tables.table import Chunk
from askance.tables.written_numbers import REFUNDS, SIDES
from askance.training.roles import vocabulary as known
from askance.training.roles.roles import Guess, Guesses, Roles, guessed
from askance.training.roles.vocabulary import words

Sums = dict[str, Floats]

HALF_A_CENT = 0.0051
_MOST_KINDS = 12
_CARD_KINDS = ("deb", "cred")


def settle_sign(roles: Roles, amount: Field, guesses: Guesses, sample: Chunk, sums: Sums) -> Field:
    if len(amount.columns) == 2:
        # Some banks write money out as negative, and some money in.
        first, second = (np.nansum(np.sign(sample.numbers(c))) < 0 for c in amount.columns)
        return roles.amend(amount, weights=(-1.0 if first else 1.0, 1.0 if second else -1.0))
    sides = layouts(sample.text(amount.name).drop_nulls())["side"]
    values, own = sample.numbers(amount.name), None
    if not amount.qualifier and not (values < 0).any():
        for column in guessed(guesses, "category", "boolean"):
            if (own := _sides_in(column, values, sample, sums)) is not None:
                amount = roles.amend(amount, column, sides=own)
                roles.tell((column,), "amount", f"the sign of {amount.name}: credits are negative")
                del guesses[column]
                break
            if _names_kinds(column, sample):  # and it stays a category
                amount = roles.amend(amount, column)
                why = f"{guesses[column].why}; its credits make {amount.name} negative"
                guesses[column] = Guess("category", why)
                break
        else:
            roles.notes += [
                f"'{column}' is read as a kind of card. If it says which way the money went, "
                f'give --amount "{amount.name}+{column}".'
                for column in guessed(guesses, "category")
                if _sides(column, sample) == {1, -1} and not set(words(column)) & known.CARD
            ]
    if amount.qualifier and _names_kinds(amount.qualifier, sample):
        return roles.amend(amount, kinds=True)
    if amount.qualifier:
        signs = pl.Series(sample.signs(amount.qualifier, amount.spelling))
        sides = signs * sample.keys(amount.qualifier).is_not_null()
    # Where only debits are marked, the rest are credits, and keep their sign.
    return roles.amend(amount, debit_sign=-1.0) if set(sides.unique()) == {0, 1} else amount


def _marks(column: str, sample: Chunk) -> list[str]:
    """A column's commonest words."""
    counts = sample.keys(column).drop_nulls().sort().value_counts(sort=True, name="\0")
    return list(dict.fromkeys(map(folded, counts.to_series().head(_MOST_KINDS))))


def _sides(column: str, sample: Chunk) -> set[int | None]:
    return {SIDES.get(mark) for mark in _marks(column, sample)}


def _names_kinds(column: str, sample: Chunk) -> bool:
    """Whether it names kinds of payment, among them refunds, or deposits beside withdrawals."""
    usual, *others = marks = _marks(column, sample) or [""]
    refunds = REFUNDS.intersection(others)
    if refunds - {"return"} or (refunds and usual in known.SALES):  # not a return ticket
        return True
    sides = {SIDES.get(mark) for mark in marks if mark[1:] and not mark.startswith(_CARD_KINDS)}
    return sides == {1, -1, None}


def _sides_in(column: str, amounts: Floats, sample: Chunk, sums: Sums) -> tuple[str, ...] | None:
    """Empty for words that are known, else the words for debit and credit as a balance shows."""
    keys, name = sample.keys(column), set(words(column))
    marks, sides = _marks(column, sample), _sides(column, sample)
    says_so = {SIDES.get(word) for word in name} >= {1, -1}
    card_kinds = any(mark.startswith(_CARD_KINDS) for mark in marks) and not name <= known.SIDE
    if None not in sides and (says_so or not card_kinds):
        one_marked = keys.has_nulls() and marks[0] in ("cr", "dr")
        if says_so or one_marked or (len(sides) == len(marks) == 2 and not keys.has_nulls()):
            return ()
    if len(marks) == 2 and not keys.has_nulls():
        first = (keys.replace_strict({k: folded(k) for k in keys.unique()}) == marks[0]).to_numpy()
        signed = np.where(first, amounts, -amounts)
        for balance in sums.values():
            for sign, pair in ((-1, marks), (1, marks[::-1])):
                steps = np.diff(balance) * sign
                for misfit in (steps - signed[1:], steps + signed[:-1]):
                    if np.mean(np.abs(misfit) < HALF_A_CENT) > 0.95:
                        return tuple(pair)
    return None
