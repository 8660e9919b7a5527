"""The logistic stage, and a check of it for when frauds are too few to test on later rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askance.kernels.arrays import Array, Bools, Floats
from askance.model.blend import Blend, Logistic
from askance.model.tail import fit_tail

FEWEST_FRAUDS = 3
_FOLDS = 5
_STRENGTH = 0.1
_MOST_GENUINE, _MOST_FRAUDS = 16_000, 4_000
# The blend's weight is barely penalised, so that few labels only adjust the unaided ranking.
_BLEND_FREEDOM = 10


class Scored(NamedTuple):
    scaled: Floats  # (rows, features)
    scores: Floats  # (detectors, rows)

    def take(self, rows: Array) -> "Scored":
        return Scored(self.scaled[rows], np.ascontiguousarray(self.scores[:, rows]))

    def blended(self, blend: Blend) -> Floats:
        return blend.apply(*self, np.empty((len(self.scores), 0, self.scaled.shape[1])))[0]


def with_logistic(blend: Blend, rows: Scored, fraud: Bools, flag_rate: float) -> Blend:
    from sklearn.linear_model import LogisticRegression

    genuine, frauds = np.flatnonzero(~fraud), np.flatnonzero(fraud)
    chosen = np.append(_thinned(genuine, _MOST_GENUINE), _thinned(frauds, _MOST_FRAUDS))
    rows, fraud = rows.take(chosen), fraud[chosen]
    inputs = np.column_stack([rows.scaled, np.log1p(rows.blended(blend))])
    freedom = np.append(np.ones(inputs.shape[1] - 1), _BLEND_FREEDOM)
    # Light rows in place of a heavy penalty, whose option differs between scikit-learn's releases.
    light = np.full(len(fraud), _STRENGTH)
    fitted = LogisticRegression(solver="newton-cholesky").fit(inputs * freedom, fraud, light)
    weights = fitted.coef_[0] * freedom
    tail = fit_tail(inputs[~fraud] @ weights)
    return replace(blend, logistic=Logistic(weights, tail, -float(np.log(flag_rate / 2))))


def cross_validate(
    blend: Blend, rows: Scored, fraud: Bools, flag_rate: float
) -> tuple[Floats, str | None]:
    """Each row's surprise with the stage, a fraud's by one that has not seen it; and, if frauds
    clearly rank higher, by how much. Rows are in time order, so an episode stays in one fold."""
    frauds, unaided = np.flatnonzero(fraud), rows.blended(blend)
    aided, after = np.empty(len(fraud)), np.empty(len(frauds))
    folds = np.array_split(np.arange(len(frauds)), min(_FOLDS, len(frauds)))
    for fold, out in enumerate(folds):
        kept = np.delete(np.arange(len(fraud)), frauds[out])
        found = rows.blended(with_logistic(blend, rows.take(kept), fraud[kept], flag_rate))
        own = np.append(frauds[out], np.flatnonzero(~fraud)[fold :: len(folds)])
        aided[own], after[out] = found[own], _outranked_by(found[~fraud], found[frauds[out]])
    before = _outranked_by(unaided[~fraud], unaided[fraud])
    # How high a fraud ranks, on the log scale that a reviewer's short list cares about.
    ranks = np.log(np.minimum([before, after], 20 * flag_rate) + flag_rate / 10)
    gains = ranks[0] - ranks[1]
    if gains.mean() <= 3 * gains.std(ddof=1) / np.sqrt(len(gains)):  # folds are not independent
        return aided, None
    return aided, f"{np.mean(before <= flag_rate):.0%} to {np.mean(after <= flag_rate):.0%}"


def _thinned(rows: Array, most: int) -> Array:
    return rows.take(np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int))


def _outranked_by(genuine: Floats, frauds: Floats) -> Floats:
    return 1 - np.searchsorted(np.sort(genuine), frauds) / len(genuine)
