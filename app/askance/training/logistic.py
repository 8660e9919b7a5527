"""Learning from labelled frauds, and checking that they help before they are used."""

from dataclasses import replace

import numpy as np

from askance.kernels.arrays import Floats
from askance.model.blend import Blend, Logistic
from askance.model.tail import fit_tail

# Scaled features (rows, features) and the detectors' scores (detectors, rows).
Rows = tuple[Floats, Floats]

_FOLDS, _FEWEST_FRAUDS = 5, 3
_STRENGTH = 0.1
# The blend's weight is barely penalised, so that few labels only adjust the unaided ranking.
_BLEND_FREEDOM = 10


def fit_logistic(
    blend: Blend, ordinary: Rows, frauds: Rows, flag_rate: float
) -> tuple[Logistic | None, str]:
    """Rows without a label count as ordinary: nearly all of them are."""
    count = len(frauds[0])
    kept_out = f"{count:,} labelled fraud{'s were' if count > 1 else ' was'} kept out of the normal"
    if count < _FEWEST_FRAUDS:
        return None, f"{kept_out}; learning from them takes at least {_FEWEST_FRAUDS}."
    unaided_ordinary, ordinary_inputs = _inputs(blend, ordinary)
    unaided_frauds, fraud_inputs = _inputs(blend, frauds)

    def stage_from(chosen: Floats) -> Logistic:
        weights = _logistic(ordinary_inputs, chosen)
        return Logistic(weights, fit_tail(ordinary_inputs @ weights), -float(np.log(flag_rate / 2)))

    before, after = _outranked_by(unaided_ordinary, unaided_frauds), np.empty(count)
    for fold in range(min(_FOLDS, count)):
        out = np.arange(count) % _FOLDS == fold
        aided = replace(blend, logistic=stage_from(fraud_inputs[~out]))
        after[out] = _outranked_by(_inputs(aided, ordinary)[0], _inputs(aided, frauds)[0][out])
    # How high a fraud ranks, on the log scale that a reviewer's short list cares about.
    floor = flag_rate / 10
    gains = np.log(np.minimum(before, 20 * flag_rate) + floor) - np.log(
        np.minimum(after, 20 * flag_rate) + floor
    )
    if gains.mean() <= 3 * gains.std(ddof=1) / np.sqrt(count):  # not 2: folds are not independent
        return None, f"{kept_out}; in cross-validation, learning from them did not clearly help."
    caught = f"{np.mean(before <= flag_rate):.0%} to {np.mean(after <= flag_rate):.0%}"
    return stage_from(fraud_inputs), (
        f"{kept_out} and learned from. In cross-validation they rank higher, "
        f"and the share of them flagged goes from {caught}."
    )


def _inputs(blend: Blend, rows: Rows) -> tuple[Floats, Floats]:
    """The blended surprise, and what a logistic is a linear function of."""
    scaled, scores = rows
    blended = blend.apply(scaled, scores, np.empty((len(scores), 0, scaled.shape[1])))[0]
    return blended, np.column_stack([scaled, np.log1p(blended)])


def _outranked_by(ordinary: Floats, frauds: Floats) -> Floats:
    return 1 - np.searchsorted(np.sort(ordinary), frauds) / len(ordinary)


def _logistic(ordinary: Floats, frauds: Floats) -> Floats:
    from sklearn.linear_model import LogisticRegression

    labels = np.arange(len(ordinary) + len(frauds)) >= len(ordinary)
    fitted = LogisticRegression(C=_STRENGTH, solver="newton-cholesky")
    freedom = np.append(np.ones(ordinary.shape[1] - 1), _BLEND_FREEDOM)
    weights: Floats = fitted.fit(np.vstack([ordinary, frauds]) * freedom, labels).coef_[0]
    weights *= freedom
    return weights
