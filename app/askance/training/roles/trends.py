"""Columns that merely follow the time, such as a payout's id or a running balance.

Their values in training never come again, so they would make all later traffic look strange.
"""

import numpy as np

from askance.features.batch import Batch
from askance.features.schema import Field, Schema
from askance.history.record import ABSENT
from askance.kernels.arrays import Array, Floats

_MOST_ROWS, _FEWEST_ROWS = 20_000, 100
_TELLING_ROWS, _FEWEST_OF_A_VALUE = 10, 3
_CHANCE, _BRIEF = 0.05, 0.6
# Fewer values may be one change, such as a new provider, and not a series.
_FEWEST_VALUES = 3


def following_time(schema: Schema, batch: Batch) -> list[Field]:
    timed = np.flatnonzero(~np.isnan(batch.times))
    if len(timed) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).choice(timed, min(len(timed), _MOST_ROWS), replace=False)
    numbers, tokens, times = batch.take(rows[np.argsort(batch.times[rows])])
    # As shares of the rows. Rows of one instant are in no order, so each spans them all.
    since, until = (times.searchsorted(times, side) / len(times) for side in ("left", "right"))
    return [
        field
        for field, column in zip(schema.numeric, numbers.T, strict=True)
        if field.role == "number" and _outgrows(column[until <= 0.5], column[since >= 0.8])
    ] + [
        field
        for field, column in zip(schema.hashed, tokens.T, strict=True)
        if field.role == "category" and _passes(column, since, until)
    ]


def _outgrows(early: Floats, late: Floats) -> bool:
    """Whether most late values lie beyond the early ones."""
    early, late = early[~np.isnan(early)], late[~np.isnan(late)]
    if min(len(early), len(late)) < _TELLING_ROWS:
        return False
    low, high = np.quantile(early, [0.01, 0.99], method="nearest")
    return bool(np.mean((late < low) | (late > high)) > 0.75)


def _passes(tokens: Array, since: Floats, until: Floats) -> bool:
    """Whether nearly every value has a short time of its own."""
    given = np.flatnonzero(tokens != ABSENT)
    _, first, rows = np.unique(tokens[given], return_index=True, return_counts=True)
    last = np.unique(tokens[given[::-1]], return_index=True)[1]
    # Of n rows at random times, all fall within a share s with a chance below n * s ** (n - 1).
    unlikely = np.minimum((_CHANCE / rows) ** (1 / np.maximum(rows - 1, 1)), _BRIEF)
    brief = until[given[::-1][last]] - since[given[first]] < unlikely
    telling = rows >= _FEWEST_OF_A_VALUE
    passing = rows[brief & telling]
    most = max(0.9 * rows[telling].sum(), len(given) / 4)
    return bool(len(passing) >= _FEWEST_VALUES and passing.sum() > most)
