"""From a model that knows no labels to one that has learned from them, with its fallbacks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askance.engine.model import Model
from askance.features.batch import Batch
from askance.history.record import DAY
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.calibration import Calibration
from askance.model.entity_risk import EntityRisk
from askance.model.scorer import Scorer, run_detectors
from askance.model.tree_inputs import TreeFeatures
from askance.training.category_risk import fit_category_risk
from askance.training.choice import DETECTORS, TREES
from askance.training.examples import Examples
from askance.training.fitting import EXPLAINED_ROWS, Fitted, shares_of
from askance.training.logistic import FEWEST_FRAUDS, Scored
from askance.training.options import TrainOptions
from askance.training.reading import TrainingData
from askance.training.supervision import UNUSUAL_SHARE, Supervised, Supervision

# Detectors are sure of the rows that they were fitted on. Trees get their scores only where
# those rows are no more than this share of the examples, and can go without.
_MOST_FITTED = 0.15
_TELL_THE_DATE = ("labels.silence",)
_ABOUT_AS_GOOD = 0.98
_LEAST_PATIENCE = 3 * DAY
_LARGEST = float(np.finfo(np.float32).max)


class Rows(NamedTuple):
    positions: Ints  # in the training data
    facts: Array | None

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(self.positions[rows], None if self.facts is None else self.facts[rows])


class Learning:
    """`counted` are the rows in the population's counts, `ordinary` those that detectors were
    given, and `facts` what the examples saw."""

    def __init__(
        self,
        data: TrainingData,
        counted: Bools,
        ordinary: Rows,
        examples: Examples,
        facts: Array | None,
        options: TrainOptions,
    ) -> None:
        self._data, self._ordinary, self._options = data, ordinary, options
        self._counted = counted
        self._examples, self._rows = examples, Rows(examples.positions, facts)

    def apply(self, model: Model, fitted: list[Fitted]) -> tuple[Model, str]:
        """`fitted` are the model's scorers: the plain one, then any with history."""
        count = int((self._data.labels.values == 1).sum())
        said = f"{count:,} labelled fraud{'s were' if count > 1 else ' was'} kept out of the normal"
        if not count:
            return model, "No payment is marked as fraud, so nothing was learned from labels."
        if self._options.vote > 1:
            return model, f"{said}, but not learned from: with --vote, only detectors flag."
        if min(self._examples.fraud.sum(), (~self._examples.fraud).sum()) < FEWEST_FRAUDS:
            return model, f"{said}; learning takes {FEWEST_FRAUDS}, among settled payments."
        table, self._risks = fit_category_risk(self._data, np.arange(len(self._data.batch.times)))
        named = tuple(name for name in model.named_features if not name.endswith(_TELL_THE_DATE))
        draft = replace(model, tree_features=TreeFeatures(table, named))
        found = list(self._supervise(draft, fitted[-1], fallback=False))
        if found[1:] and not _earns_its_place(found[1], found[0]):
            del found[1]
        main = found[-1]
        if main.method == DETECTORS:
            return model, f"{said}, and the detectors rank alone: {main.why}."
        history = model.history
        if history:
            risk = EntityRisk(main.scorer, _patience(self._data)) if found[1:] else None
            history = replace(history, scorer=found[0].scorer, risk=risk)
            found[:0] = self._supervise(draft, fitted[0], fallback=True)
        features = draft.tree_features if any(one.method == TREES for one in found) else None
        said += f" and learned from by {main.method}"
        said += f"{' with entity risk' * bool(history and history.risk)}: {main.why}."
        if main.method == TREES:
            said += f" {UNUSUAL_SHARE:.0%} of the review budget stays with what is merely unusual."
        if history and model.schema.risk_delay is None:
            said += " Give --label-delay, or labels with a known_at, to learn entities' risk too."
        return replace(model, plain=found[0].scorer, history=history, tree_features=features), said

    def _supervise(self, model: Model, fitted: Fitted, *, fallback: bool) -> Iterator[Supervised]:
        """Without entity risk, and then with it where labels' times allow."""
        with_history = fitted.scorer is not model.plain
        rows, held, examples = self._rows, self._ordinary.take(fitted.held), self._examples
        if not with_history:
            rows, held = rows._replace(facts=None), held._replace(facts=None)
        seen = np.isin(rows.positions, self._ordinary.positions[: fitted.held.start])
        use_scores = bool(fitted.held.start and seen.mean() <= _MOST_FITTED)
        if use_scores:
            rows, examples = rows.take(~seen), examples.without(seen)
        place = np.full(len(self._data.batch.times), -1)
        place[rows.positions] = np.arange(len(rows.positions))
        held_example = place[held.positions]

        scored, inputs = self._seen_by(model, fitted.scorer, rows, None)
        scored.scores[:, held_example[held_example >= 0]] = fitted.scores[:, held_example >= 0]
        held_scored, held_inputs = self._seen_by(model, fitted.scorer, held, fitted.scores)
        inputs = inputs.astype(np.float32)
        gap = (self._data.labels.delay or 0) * (not np.isnan(self._data.batch.times).all())
        numbers = np.flatnonzero([field.role == "number" for field in model.schema.numeric])
        supervision = Supervision(
            fitted, examples, scored, held_scored, held_example, numbers, gap, self._options
        )
        informed = rows.facts is not None and model.schema.risk_delay is not None
        for risk in (False, True) if informed and supervision.tries_trees else (False,):
            usable = model.tree_inputs.usable(history=with_history, risk=risk, scores=use_scores)
            found = supervision.fit(np.where(usable, inputs, 0), held_inputs, fallback=fallback)
            yield found._replace(scorer=self._calibrated(model, found, held))

    def _seen_by(
        self, model: Model, scorer: Scorer, rows: Rows, scores: Floats | None
    ) -> tuple[Scored, Floats]:
        batch = self._data.batch.take(rows.positions)
        features, _ = model.features_of(batch, batch.times, rows.facts, seen=True)
        others = ~self._counted[rows.positions]
        uncounted, facts = batch.take(others), rows.take(others).facts
        features[others] = model.features_of(uncounted, uncounted.times, facts)[0]
        scaled = scorer.scaler.apply(features)
        if scores is None:
            scores = run_detectors(scorer.detectors, scaled, explain=False)[0]
        inputs = model.tree_inputs.fill(batch, batch.times, rows.facts, features, scores)
        inputs[:, model.tree_inputs.categories] = self._risks[rows.positions]
        return Scored(scaled, scores), inputs.clip(-_LARGEST, _LARGEST, out=inputs)

    def _calibrated(self, model: Model, found: Supervised, held: Rows) -> Scorer:
        if found.method == DETECTORS:
            return found.scorer
        calibration = Calibration(np.sort(found.held_out), np.zeros(len(model.schema.fields)))
        scorer = replace(found.scorer, calibration=calibration)
        rows = held.take(slice(EXPLAINED_ROWS))
        batch: Batch = self._data.batch.take(rows.positions)
        shares = shares_of(model.score_with(scorer, batch, batch.times, rows.facts).attributions)
        return replace(scorer, calibration=replace(calibration, typical_shares=shares))


def _earns_its_place(with_risk: Supervised, without: Supervised) -> bool:
    """A short past may end before risk could tell, so it need only be no worse."""
    return with_risk.method == TREES and with_risk.precision > _ABOUT_AS_GOOD * without.precision


def _patience(data: TrainingData) -> float:
    known_at = data.labels.known_at[data.labels.values == 1]
    gaps = np.diff(np.sort(known_at[~np.isnan(known_at)]))
    usual_gap = float(np.quantile(gaps[gaps > 0], 0.995, method="lower")) if gaps.any() else 0.0
    return max(_LEAST_PATIENCE, 2 * usual_gap, (data.labels.delay or 0) / 2)
