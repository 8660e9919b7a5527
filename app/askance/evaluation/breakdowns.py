"""An evaluation's rows, counted by flag rate, detector, score and chance of fraud."""

from itertools import pairwise

import numpy as np

from askance.evaluation.figures import Band, Distribution, Group, Promise
from askance.evaluation.scored_rows import Rows
from askance.evaluation.truth import Truth, ratio
from askance.model.pipeline import Pipeline

_FLAG_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
_BINS = 50
_BANDS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1)


def promises(model: Pipeline, rows: Rows, truth: Truth) -> list[Promise]:
    p_values = rows.p_values
    least = max(model.scorer.calibration.smallest_rate, 1 / len(p_values))
    ordinary = p_values[truth.labels == 0]
    return [
        Promise(
            rate, float((p_values <= rate).mean()), ratio((ordinary <= rate).sum(), len(ordinary))
        )
        for rate in sorted({model.flag_rate, *(rate for rate in _FLAG_RATES if rate >= least)})
    ]


def agreement(rows: Rows, names: list[str], truth: Truth) -> list[Group]:
    codes = np.zeros(len(rows.scores), np.int64)
    for bit, flags in enumerate(rows.detector_flags.T):
        codes[flags] |= 1 << bit
    return truth.groups(
        codes, codes > 0, lambda code: [name for bit, name in enumerate(names) if code >> bit & 1]
    )


def distribution(rows: Rows, truth: Truth) -> Distribution:
    kinds = rows.scores, rows.scores[truth.labels == 1]
    return Distribution(*(np.histogram(scores, _BINS, (0, 1))[0].tolist() for scores in kinds))


def reliability(rows: Rows, truth: Truth) -> list[Band]:
    known = ~np.isnan(truth.labels + rows.fraud_probabilities) & truth.both
    chances, labels = rows.fraud_probabilities[known], truth.labels[known]
    counts, expected, actual = (
        np.histogram(chances, _BANDS, weights=weights)[0] for weights in (None, chances, labels)
    )
    return [
        Band(low, high, int(counts[at]), float(expected[at]), int(actual[at]))
        for at, (low, high) in enumerate(pairwise(_BANDS))
        if counts[at]
    ]
