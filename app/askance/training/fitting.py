"""Fitting a scorer: detectors on some rows, and the blend and calibration on the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askance.detectors import Detector
from askance.features.scaling import Scaler
from askance.features.schema import Schema
from askance.kernels.arrays import Bools, Floats
from askance.model.calibration import Calibration
from askance.model.pipeline import folding
from askance.model.scorer import Scorer, run_detectors
from askance.training.blending import fit_blend
from askance.training.options import TrainOptions
from askance.training.recipes import Recipe

FITTING_ROWS = 16_384
# With fewer rows than this, none can be spared: each is held out of one of the folds instead.
ENOUGH_TO_SPLIT = 3_000
_FOLDS = 8
_HELD_OUT_SHARE = 0.4
EXPLAINED_ROWS = 2_000


class Sample(NamedTuple):
    """Rows in random order, none of them a known fraud."""

    features: Floats
    missing: Bools


class Fitted(NamedTuple):
    scorer: Scorer
    held: slice  # the rows that it was calibrated on; any before them it was fitted on
    scores: Floats  # of those rows, by detectors that had not seen them


def fit_scorer(
    schema: Schema, sample: Sample, recipes: list[Recipe], options: TrainOptions
) -> Fitted:
    rng = np.random.default_rng(options.seed)
    ordinary = sample.features
    split = len(ordinary) >= max(ENOUGH_TO_SPLIT, 1 / options.flag_rate / _HELD_OUT_SHARE)
    fitting = (
        min(FITTING_ROWS, int((1 - _HELD_OUT_SHARE) * len(ordinary))) if split else len(ordinary)
    )

    def fitted(rows: Floats) -> tuple[Scaler, tuple[Detector, ...]]:
        scaler = Scaler.fit(rows, len(schema.numeric))
        scaled = scaler.apply(rows)
        noisy = scaled + scaler.dither(scaled) * rng.standard_normal(scaled.shape)
        return scaler, tuple(fit(scaled, noisy, scaler.quantities) for fit in recipes)

    scaler, detectors = fitted(ordinary[:fitting])
    held = scaler.apply(ordinary[fitting if split else 0 :])
    scores = run_detectors(detectors, held, explain=False)[0]
    for fold in range(0 if split else _FOLDS):
        out = np.arange(len(ordinary)) % _FOLDS == fold
        own_scaler, own = fitted(ordinary[~out])
        scores[:, out] = run_detectors(own, own_scaler.apply(ordinary[out]), explain=False)[0]

    blend = fit_blend(detectors, scores, options.vote)
    blended = blend.apply(held, scores, np.empty((len(recipes), 0, held.shape[1])))[0]
    calibration = Calibration(np.sort(blended), np.zeros(len(schema.fields)))
    scorer = Scorer(scaler, detectors, blend, calibration)
    shares = _typical_shares(schema, scorer, sample)
    scorer = replace(scorer, calibration=replace(calibration, typical_shares=shares))
    return Fitted(scorer, slice(len(ordinary) - len(held), None), scores)


def _typical_shares(schema: Schema, scorer: Scorer, sample: Sample) -> Floats:
    rows = slice(-EXPLAINED_ROWS, None)
    found = scorer.examine(sample.features[rows], explain=True)
    parts = scorer.calibration.apply(
        found.blended, found.parts, sample.missing[rows], *folding(schema)
    )[2]
    return shares_of(parts)


def shares_of(attributions: Floats) -> Floats:
    totals: Floats = attributions.sum(axis=0) + 1e-12
    totals /= totals.sum()
    return totals
