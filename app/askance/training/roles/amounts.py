"""Choosing the amount from how the sums in a table relate, with its currency."""

from contextlib import suppress
from itertools import combinations, permutations

import numpy as np

from askance.errors import AskanceError, require
from askance.features.schema import Field
from askance.kernels.arrays import Bools, Floats
from askance.tables.numbers import layouts
from askance.tables.table import Chunk
from askance.tables.written_numbers import AMBIGUOUS_MARK, REFUNDS
from askance.training.roles import vocabulary as known
from askance.training.roles.roles import IGNORED, Guess, Guesses, Roles, guessed
from askance.training.roles.signs import HALF_A_CENT, Sums, settle_sign
from askance.training.roles.vocabulary import words

_MOST_SUMS, _MOST_PARTS, _ROWS_TO_RELATE, _TELLING_CELLS = 12, 4, 400, 20


def choose_amount(roles: Roles, guesses: Guesses, sample: Chunk) -> None:
    named = guessed(guesses, "amount")
    sums = _sums([*named, *guessed(guesses, "number")], sample, few=len(guesses) < 40)
    amount = roles.having("amount")
    if not amount and (found := _best(sums, named, guesses, sample, bool(roles.having("time")))):
        amount = roles.use(found[0], "amount", found[1])
        for column in amount.columns:
            del guesses[column]
    for column in guessed(guesses, "amount"):
        guesses[column] = Guess("number", "a quantity; --amount chooses the amount")
        if not REFUNDS.isdisjoint(words(column)):
            guesses[column] = Guess("outcome", "known only afterwards; --numeric overrules")
    if amount:
        amount = settle_sign(roles, amount, guesses, sample, sums)
        _choose_currency(roles, amount, guesses, sample, named)
    elif not all(words(column) == ("x",) for column in guesses):  # an array
        roles.notes.append("No column was found to be the amount; name it with --amount.")
    for column in guessed(guesses, "currency"):
        guesses[column] = Guess("category", "currency codes, scored by rarity")


def require_clear_points(amount: Field, sample: Chunk) -> None:
    """No program writes 990 beside 16.250 and never 16.25, unless the point marks thousands."""
    for column in amount.columns:
        text = sample.text(column).drop_nulls().unique()
        pointed = text.filter(text.str.contains(".", literal=True))
        as_decimals = (np.nan_to_num(sample.numbers(column)) % 1 > 0).any()
        require(
            len(pointed) < _TELLING_CELLS
            or not as_decimals
            or (layouts(pointed)["marks"] == ".").any()
            or not text.str.contains("^[^0-9.]*[1-9][0-9]*[^0-9.]*$").any(),
            f"column '{column}' {AMBIGUOUS_MARK}; give --decimal . or --decimal ,",
        )


def _sums(columns: list[str], sample: Chunk, few: bool) -> Sums:
    """The columns that may be money: named so, or else counted in cents or whole units."""
    sums: Sums = {}
    for column in columns:
        name = set(words(column))
        named = name & (known.AMOUNT | known.PART | known.DEBIT | known.CREDIT)
        if name & (known.MEASURE - known.AMOUNT - known.PART) or name == {"x"}:
            continue
        if (named or few) and len(sums) < _MOST_SUMS:
            values = sample.numbers(column)
            if named or not (np.abs(values - values.round(2)) > 1e-4).any():
                sums[column] = values
    return sums


def _best(
    sums: Sums, named: list[str], guesses: Guesses, sample: Chunk, timed: bool
) -> tuple[tuple[str, ...], str] | None:
    if pair := _pair(sums, guesses):
        alone = [c for c in named if c not in pair and not set(words(c)) & known.PART]
        if not any(_filled(sums[column]).mean() > 0.9 for column in alone if column in sums):
            return pair, f"one signed amount: {pair[0]} less {pair[1]}"
    balances = {balance: moved for balance in sums if (moved := _moved_by(balance, sums))}
    totals = _totals({column: sums[column] for column in sums if column not in balances})
    parts = {part for own in totals.values() for part in own}

    def evidence(column: str) -> str | None:
        if column in totals:
            return f"the total of {', '.join(totals[column])}"
        if column in named:
            return "a number named like an amount"
        if column in balances.values():
            return "what the balance moves by"
        if _is_priced(column, sample):
            return "has a currency sign, or marks debits and credits"
        return "spread like sums of money" if timed and _is_skewed(sums[column]) else None

    def unlike_the_amount(column: str) -> tuple[object, ...]:
        name, size = set(words(column.partition("(")[0])), np.abs(sums[column])
        return (
            _filled(size).mean() < 0.5,
            bool(name & known.PART),
            column not in named,
            bool(name & known.FOREIGN),
            column not in balances.values(),
            column in parts,
            column not in totals,
            typical[column] < max(typical.values()) / 5,  # as fees and taxes are
            len(name - known.AMOUNT - known.OWN),
            not name & {"amount", "amt"},
            not _is_priced(column, sample),
            (size % 1 > 0).mean() < 0.2,
            -typical[column] * (column not in named),
            len(column),
            column,
        )

    found = {
        column: why
        for column in sums
        if column not in balances and not set(words(column)) & known.BALANCE
        if (why := evidence(column))
    }
    typical = {column: np.median(np.abs(np.nan_to_num(sums[column]))) for column in found}
    best = min(found, key=unlike_the_amount, default=None)
    return ((best,), found[best]) if best else None


def _filled(values: Floats) -> Bools:
    return np.not_equal(np.nan_to_num(values), 0)


def _pair(sums: Sums, guesses: Guesses) -> tuple[str, str] | None:
    """Money out and money in: each row has one and never both. The usual one comes first."""
    sums = {c: values for c, values in sums.items() if not set(words(c)) & known.BALANCE}
    filled = {column: _filled(values) for column, values in sums.items()}
    pairs = [
        (usual, other)
        for usual, other in permutations(sorted(sums), 2)
        if filled[usual].sum() >= filled[other].sum() > 0
        and (filled[usual] ^ filled[other]).mean() > 0.95
        and (filled[usual] & filled[other]).mean() < 0.01
        and len(np.unique(sums[usual][filled[usual]])) > 5  # not two flags
    ]
    # A statement may have had no money in yet.
    pairs += [
        (usual, other)
        for usual in sums
        if set(words(usual)) & known.DEBIT and filled[usual].mean() > 0.95
        for other in guesses
        if set(words(other)) & known.CREDIT and len(words(other)) == len(words(usual))
        if guesses[other].role == "empty" or (other in sums and not filled[other].any())
    ]
    return min(pairs, key=lambda pair: bool(set(words(pair[0])) & known.PART), default=None)


def _moved_by(balance: str, sums: Sums) -> str | None:
    """The column by which this one changes from row to row, in either order of rows."""
    steps = np.abs(np.diff(sums[balance][:_ROWS_TO_RELATE]))
    for column, values in sums.items():
        size = np.abs(values[:_ROWS_TO_RELATE])
        for moves in (
            (size[1:], size[:-1]) if column != balance and len(np.unique(size)) > 5 else ()
        ):
            if np.mean((np.abs(steps - moves) < HALF_A_CENT) & (moves > 0)) > 0.7:
                return column
    return None


def _totals(sums: Sums) -> dict[str, tuple[str, ...]]:
    """Each column that others add up to, with those others."""
    sizes = {c: np.abs(np.nan_to_num(values[:_ROWS_TO_RELATE])) for c, values in sums.items()}
    sizes = {column: size for column, size in sizes.items() if size.any()}
    totals = {}
    for count in range(_MOST_PARTS, 1, -1):
        for parts in combinations(sizes, count):
            added = sum(sizes[part] for part in parts)
            for total, size in sizes.items():
                fits = (np.abs(size - added) < 3 * HALF_A_CENT) & (size > 1)
                if total not in parts and fits.mean() > 0.9:
                    totals[total] = parts
    return totals


def _is_priced(column: str, sample: Chunk) -> bool:
    found = layouts(sample.text(column).head(_ROWS_TO_RELATE).drop_nulls())
    return found["currency"].is_not_null().any() or (found["side"] != 0).any()


def _is_skewed(values: Floats) -> bool:
    """Many sizes, mostly small and sometimes large, unlike counts, ages and coordinates."""
    size = np.abs(values[_filled(values)])
    if len(np.unique(size)) < max(20, min(len(values) / 4, 200)):
        return False
    low, middle, high = np.quantile(size, [0.05, 0.5, 0.95])
    return bool(high - middle > 1.5 * (middle - low) and high > 3 * low)


def _choose_currency(
    roles: Roles, amount: Field, guesses: Guesses, sample: Chunk, named: list[str]
) -> None:
    def shared_words(column: str, currency: str) -> int:
        return len(set(words(column)) & set(words(currency)))

    currencies = guessed(guesses, "currency")
    # Of BILLING CUR and ORIGINAL CUR, the amount's own is the one that shares its words.
    foreign = known.FOREIGN - set(words(amount.name))
    own = [column for column in currencies if not foreign & set(words(column))]
    if own and not roles.having("currency"):
        chosen = min(own, key=lambda one: (-shared_words(amount.name, one), len(one), one))
        roles.use((chosen,), "currency", guesses.pop(chosen).why)
        currencies.remove(chosen)
    mixed = [column for column in currencies if sample.keys(column).drop_nulls().n_unique() > 1]
    for column in named if mixed else ():
        # An original amount is named after its own currency, or mostly equals the billed one.
        with suppress(AskanceError):
            if column in guesses and (
                any(shared_words(column, currency) for currency in mixed)
                or np.mean(sample.numbers(column) == sample.numbers(amount.columns[0])) > 0.5
            ):
                why = f"in other currencies than {amount.name}; --numeric overrules"
                guesses[column] = Guess(IGNORED, why)
