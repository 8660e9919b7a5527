"""Columns that give away what was learned only afterwards: an outcome, or the label."""

import numpy as np

from askance.features.batch import Batch
from askance.features.schema import Field, Schema
from askance.kernels.arrays import Array, Bools, Floats
from askance.tables.table import Chunk
from askance.training.roles import vocabulary as known
from askance.training.roles.roles import Guess, Guesses, guessed

# The correlation with the label, at the best threshold, that no honest column reaches.
_ALMOST_PERFECT = 0.95
_FEWEST, _MOST_ROWS, _ROWS_TO_COMPARE = 10, 20_000, 5_000


def drop_echoes(guesses: Guesses, sample: Chunk) -> None:
    """Whatever is unusual in just the rows where a status is, such as a fee of 0, is a result."""
    statuses = {
        column: rows
        for column in guessed(guesses, "outcome")
        if not set(known.words(column)) & (known.LABEL | {"class", "target", "y", "risk"})
        if _FEWEST / 2 <= (rows := _unusual(column, sample)).sum() < len(rows) / 2
    }
    for column in guessed(guesses, "category", "boolean", "number") if statuses else ():
        if guesses[column].role == "number":
            own = np.nan_to_num(sample.numbers(column)[:_ROWS_TO_COMPARE]) == 0
        else:
            own = _unusual(column, sample)
        for status, rows in statuses.items():
            if (own & rows).sum() > _ALMOST_PERFECT * (own | rows).sum():
                guesses[column] = Guess("outcome", f"follows {status}, so is known only afterwards")


def _unusual(column: str, sample: Chunk) -> Bools:
    text = sample.text(column).head(_ROWS_TO_COMPARE).fill_null("")
    return (text != text.mode().min()).to_numpy()


def leaking(schema: Schema, batch: Batch, labels: Floats) -> list[Field]:
    """The fields that predict the labels almost perfectly on their own. NaN is no label."""
    rng = np.random.default_rng(0)
    frauds, others = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
    if min(len(frauds), len(others)) < _FEWEST:
        return []
    kept = [rng.permutation(rows)[:_MOST_ROWS] for rows in (frauds, others)]
    sizes = [len(rows) for rows in kept]
    fraud = np.repeat([True, False], sizes)
    weights = np.repeat([len(frauds) / sizes[0], len(others) / sizes[1]], sizes)
    numbers, tokens, _ = batch.take(np.concatenate(kept))

    def tells(scores: Floats) -> bool:
        return _best_correlation(scores, fraud, weights) >= _ALMOST_PERFECT

    return [
        field
        for field, column in zip(schema.numeric, numbers.T, strict=True)
        if field.role != "amount"
        and any(tells(np.nan_to_num(column, nan=gap)) for gap in _gaps(column))
    ] + [
        field
        for field, column in zip(schema.hashed, tokens.T, strict=True)
        if field.role not in ("entity", "currency") and tells(_rates_of_others(column, fraud))
    ]


def _gaps(column: Floats) -> tuple[float, ...]:
    """A missing value may go with either end."""
    return (-np.inf, np.inf) if np.isnan(column).any() else (0.0,)


def _rates_of_others(tokens: Array, fraud: Bools) -> Floats:
    """The share of frauds among the other rows of each row's value, to the nearest half."""
    _, at, rows = np.unique(tokens, return_inverse=True, return_counts=True)
    rates: Floats = (np.bincount(at, fraud)[at] - fraud) / np.maximum(rows[at] - 1, 1)
    return (2 * rates).round()  # finer steps would show the row's own label


def _best_correlation(scores: Floats, fraud: Bools, weights: Floats) -> float:
    at = np.unique(scores, return_inverse=True)[1]
    frauds, rows = (np.bincount(at, weights * counted).cumsum() for counted in (fraud, 1))
    share, below = frauds[-1] / rows[-1], rows[:-1] / rows[-1]
    covariance = frauds[:-1] / rows[-1] - share * below
    spread = np.sqrt(share * (1 - share) * below * (1 - below))
    return float(np.max(np.abs(covariance) / spread, initial=0))
