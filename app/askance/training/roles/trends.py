"""Columns that merely follow the time, such as a payout's id or a running balance.

Their values in training never come again, so they would make all later traffic look strange.
"""

import numpy as np

from askance.features.batch import Batch
from askance.features.schema import Field, Schema
from askance.history.record import ABSENT
from askance.kernels.arrays import Array, Floats

_MOST_ROWS, _FEWEST_ROWS = 20_000, 100
# By chance, this many rows of one value spread over more than _BRIEF of the time 19 times in 20.
_TELLING_ROWS, _BRIEF = 10, 0.6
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
    brief = until[given[::-1][last]] - since[given[first]] < _BRIEF
    telling = rows >= _TELLING_ROWS
    passing = rows[brief & telling]
    most = max(0.9 * rows[telling].sum(), len(given) / 4)
    return bool(len(passing) >= _FEWEST_VALUES and passing.sum() > most)
