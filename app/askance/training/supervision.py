"""Giving a scorer what labels teach, if they teach it anything."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.model.boosting import Boosting
from askance.model.scorer import Scorer
from askance.model.tail import fit_tail
from askance.model.trees import Trees
from askance.training.boosting import fit_trees, head_start
from askance.training.choice import DETECTORS, LOGISTIC, TREES, Method, Trial
from askance.training.examples import Examples, Fold, later_folds
from askance.training.fitting import Fitted
from askance.training.logistic import Scored, cross_validate, with_logistic
from askance.training.odds import fit_odds
from askance.training.options import TrainOptions
from askance.training.reading import FEWEST_FOR_TREES

# Of the review budget, what trees leave to payments that are merely unlike anything seen.
UNUSUAL_SHARE = 0.2
_CALIBRATION_FOLDS = 4
# A number is familiar up to a little beyond where this many unusual genuine payments had it.
_FAMILIAR_FROM, _A_LITTLE_BEYOND = 10, 1.5
# Held-out rows are enough to calibrate on alone if they put this many above the threshold.
_ENOUGH_FLAGS = 30


class Supervised(NamedTuple):
    scorer: Scorer  # its calibration is still that of the detectors
    held_out: Floats  # the surprise of genuine rows that it did not learn from
    method: Method
    why: str
    precision: float = 0.0  # on later rows, if there were any


@dataclass(frozen=True)
class Supervision:
    """One fitted set of detectors, with the examples and its held-out rows as it sees them."""

    fitted: Fitted
    examples: Examples
    scored: Scored  # the examples
    held: Scored
    held_example: Ints  # each held-out row's place among the examples, or -1
    numbers: Ints  # the features that are plain numbers, and not the amount
    gap: float  # the label delay, on the examples' clock
    options: TrainOptions

    def fit(self, inputs: Array, held_inputs: Floats, *, fallback: bool) -> Supervised:
        """`inputs` are the trees', with those that they must leave alone made constant."""
        fraud, folds = self.examples.fraud, self._folds
        if not folds:
            return self._with_few_frauds()
        margins = [
            self._margins(self._trees(inputs, fold.learned, fallback), inputs, fold.tested)
            for fold in folds
        ]
        trial = self._without_trees
        trial = trial._replace(values={**trial.values, TREES: np.concatenate(margins)})
        method = trial.choice()
        found = trial.summary(), trial.average_precision(method)
        odds = fit_odds(trial.values[method], trial.fraud, trial.weights)
        if method != TREES:
            scorer, held_out = self._linear(method)
            return Supervised(replace(scorer, odds=odds), held_out, method, *found)
        trees = self._trees(inputs, np.arange(len(fraud)), fallback)
        boosting, held_out = self._boosting(trees, inputs, held_inputs, fallback)
        scorer = replace(self.fitted.scorer, boosting=boosting, odds=odds)
        return Supervised(scorer, held_out, method, *found)

    @property
    def tries_trees(self) -> bool:
        return bool(self._folds)

    @cached_property
    def _folds(self) -> list[Fold]:
        enough = self.examples.fraud.sum() >= FEWEST_FOR_TREES
        return later_folds(self.examples, self.gap) if enough else []

    @cached_property
    def _without_trees(self) -> Trial:
        blend, fraud, rate = self.fitted.scorer.blend, self.examples.fraud, self.options.flag_rate
        aided = [
            self.scored.take(tested).blended(
                with_logistic(blend, self.scored.take(learned), fraud[learned], rate)
            )
            for learned, tested in self._folds
        ]
        rows = np.concatenate([tested for _, tested in self._folds])
        values = {DETECTORS: self.scored.take(rows).blended(blend), LOGISTIC: np.concatenate(aided)}
        return Trial(fraud[rows], self.examples.weights[rows], values)

    @cached_property
    def _spare(self) -> Bools:
        """The held-out rows to calibrate on: those that are no examples, if they are enough."""
        spare = self.held_example < 0
        enough = spare.sum() * self.options.flag_rate >= _ENOUGH_FLAGS
        return spare if enough else np.ones_like(spare)

    def _with_few_frauds(self) -> Supervised:
        blend, fraud = self.fitted.scorer.blend, self.examples.fraud
        aided, gain = cross_validate(blend, self.scored, fraud, self.options.flag_rate)
        method = LOGISTIC if gain else DETECTORS
        scorer, held_out = self._linear(method)
        odds = fit_odds(aided if gain else self.scored.blended(blend), fraud, self.examples.weights)
        why = "too few frauds, or too short a past, to test trees; in cross-validation "
        why += (
            f"it took the share of frauds flagged from {gain}"
            if gain
            else "a logistic stage did not clearly help"
        )
        return Supervised(replace(scorer, odds=odds), held_out, method, why)

    def _linear(self, method: Method) -> tuple[Scorer, Floats]:
        scorer = self.fitted.scorer
        if method == DETECTORS:
            return scorer, scorer.calibration.held_out
        fraud, rate = self.examples.fraud, self.options.flag_rate
        blend = with_logistic(scorer.blend, self.scored, fraud, rate)
        return replace(scorer, blend=blend), self.held.take(self._spare).blended(blend)

    def _trees(self, inputs: Array, rows: Ints, fallback: bool) -> Trees:
        fraud = self.examples.fraud
        chosen = inputs if len(rows) == len(inputs) else inputs[rows]
        frauds, seed = int(fraud.sum()), self.options.seed
        return fit_trees(chosen, fraud[rows], self._starts[rows], frauds, seed, quick=fallback)

    def _margins(self, trees: Trees, inputs: Array, rows: Ints) -> Floats:
        return trees.margins(inputs[rows].astype(float)) + self._starts[rows]

    @cached_property
    def _starts(self) -> Floats:
        return self._head_start * np.log1p(self.scored.blended(self.fitted.scorer.blend))

    @property
    def _head_start(self) -> float:
        return head_start(int(self.examples.fraud.sum()))

    def _boosting(
        self, trees: Trees, inputs: Array, held_inputs: Floats, fallback: bool
    ) -> tuple[Boosting, Floats]:
        """Trees are sure of the rows that they learned from, so other trees judge those."""
        margins, places = trees.margins(held_inputs[self._spare]), self.held_example[self._spare]
        learned = np.flatnonzero(places >= 0)
        for fold in range(min(_CALIBRATION_FOLDS, len(learned))):
            out = learned[fold::_CALIBRATION_FOLDS]
            rest = np.delete(np.arange(len(inputs)), places[out])
            thinning = np.log1p(-len(out) / (~self.examples.fraud).sum())
            others = self._trees(inputs, rest, fallback)
            margins[out] = others.margins(inputs[places[out]].astype(float)) + thinning
        rate, scorer = self.options.flag_rate, self.fitted.scorer
        unusual = float(np.quantile(scorer.calibration.held_out, 1 - UNUSUAL_SHARE * rate))
        knee = -float(np.log((1 - UNUSUAL_SHARE) * rate))
        held, unexplained = self.held.take(self._spare), np.empty((0, 0))
        blended = held.blended(scorer.blend)
        tail = fit_tail(margins + self._head_start * np.log1p(blended))
        boosting = Boosting(trees, self._head_start, tail, unusual, knee, self._familiar(unusual))
        return boosting, boosting.join(margins, held.scaled, blended, unexplained, unexplained, 0)

    def _familiar(self, unusual: float) -> Floats:
        """Amounts and pace never are, since an attack in training may have gone unreported."""
        odd = ~self.examples.fraud & (self.scored.blended(self.fitted.scorer.blend) > unusual)
        sizes = np.abs(self.scored.scaled[odd])
        leading, familiar = sizes.argmax(axis=1), np.zeros(sizes.shape[1])
        for feature in self.numbers:
            if len(own := np.sort(sizes[leading == feature, feature])) >= _FAMILIAR_FROM:
                familiar[feature] = _A_LITTLE_BEYOND * own[-_FAMILIAR_FROM]
        return familiar
