"""Counting categories' frauds, so that no training row sees its own label or a later one."""

import numpy as np

from askance.features.category_risk import CategoryRisk, lift
from askance.history.record import ABSENT
from askance.kernels.arrays import Floats, Ints
from askance.training.examples import clock_of
from askance.training.reading import TrainingData

_PERIODS = 20


def fit_category_risk(data: TrainingData, wanted: Ints) -> tuple[CategoryRisk, Floats]:
    """The table, and the inputs of the wanted rows as it would have stood when their period began.

    Live payments meet a table that is a little old in the same way.
    """
    clock, known_at = clock_of(data)
    truth, tokens = data.labels.truth, data.batch.tokens[:, len(data.schema.entities) :]
    starts = np.quantile(clock, np.arange(_PERIODS) / _PERIODS)
    period = starts.searchsorted(clock, side="right") - 1
    counted_from = starts.searchsorted(known_at, side="right")
    fraud, settled = truth == 1, ~np.isnan(truth)

    def running(values: Ints, count: int, rows: Floats) -> Floats:
        cells = values * (_PERIODS + 1) + counted_from
        return np.bincount(cells, rows, count * (_PERIODS + 1)).reshape(count, -1).cumsum(axis=1)

    everyone = np.zeros(len(clock), np.int64)
    all_frauds, all_settled = running(everyone, 1, fraud)[0], running(everyone, 1, settled)[0]
    rates = np.where(all_frauds > 0, all_frauds / all_settled.clip(1), np.nan)
    inputs, when = np.empty((len(wanted), 2 * tokens.shape[1])), period[wanted]
    known, counts = [np.empty(0, np.uint64)], [np.empty((0, 3))]
    for index, column in enumerate(tokens.T):
        distinct, values, payments = np.unique(column, return_inverse=True, return_counts=True)
        frauds, seen = (running(values, len(distinct), rows) for rows in (fraud, settled))
        first_period = np.full(len(distinct), _PERIODS)
        np.minimum.at(first_period, values, period)
        own = values[wanted]
        inputs[:, 2 * index] = payments[own] * (first_period[own] < when)
        inputs[:, 2 * index + 1] = lift(seen[own, when], frauds[own, when], rates[when])
        inputs[column[wanted] == ABSENT, 2 * index : 2 * index + 2] = np.nan
        kept = (distinct != ABSENT) & ((payments > 1) | (frauds[:, -1] > 0))
        known.append(distinct[kept])
        counts.append(np.column_stack([payments, seen[:, -1], frauds[:, -1]])[kept])
    order = np.argsort(np.concatenate(known))
    table = CategoryRisk(np.concatenate(known)[order], np.vstack(counts)[order], float(rates[-1]))
    return table, inputs
