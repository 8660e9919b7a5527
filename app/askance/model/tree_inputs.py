"""What boosted trees see of a payment.

In order: the detectors' features, each category's count and risk, the hour of the day, history's
named features, and the detectors' scores. A scorer's trees leave alone what it must do without.
"""

from dataclasses import dataclass

import numpy as np

from askance.features.batch import Batch, local_times
from askance.features.catalogue import Feature, Kind, own_features
from askance.features.category_risk import CategoryRisk
from askance.features.named import NamedValues
from askance.features.named_reasons import named_sentence
from askance.features.population import Population
from askance.features.reasons import Case
from askance.history.record import DAY
from askance.kernels.arrays import Array, Bools, Floats
from askance.kernels.compiled import kernel

_NO_HISTORY = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class TreeFeatures:
    """Those that trees have beyond the detectors'."""

    categories: CategoryRisk
    named: tuple[str, ...]


class TreeInputs:
    def __init__(
        self, population: Population, catalogue: list[Feature], more: TreeFeatures, detectors: int
    ) -> None:
        self._schema = schema = population.schema
        self._catalogue, self._categories = catalogue, more.categories
        self._named_values = NamedValues(population, more.named)
        self._first_hashed = len(schema.entities)
        hashed = range(len(schema.numeric), len(schema.numeric) + len(schema.hashed))
        self._clocked = bool(schema.time and not schema.dates_only)
        owners = [feature.field for feature in self._catalogue]
        owners += np.repeat(hashed[self._first_hashed :], 2).tolist()
        self.categories = slice(len(self._catalogue), len(owners))
        owners += [len(schema.fields) - 1] * self._clocked
        self._named = slice(len(owners), len(owners) + len(more.named))
        owners += [feature.field for feature in self._named_values.features]
        self.scores = slice(len(owners), len(owners) + detectors)
        # Each input's field. The detectors' scores pass their credit on, so theirs is never read.
        self.owners = np.array(owners + [0] * detectors)

    def fill(
        self, batch: Batch, times: Floats, facts: Array | None, features: Floats, scores: Floats
    ) -> Floats:
        inputs = np.empty((len(times), len(self.owners)))
        hour = self.categories.stop if self._clocked else -1
        named = _NO_HISTORY if facts is None else self._named_values(batch, facts)
        _assemble(features, named, scores, local_times(self._schema, times), hour, inputs)
        if self.categories.stop > self.categories.start:
            self._categories.fill(batch.tokens, self._first_hashed, inputs, self.categories.start)
        return inputs

    def sentence(self, index: int, case: Case) -> str | None:
        """About an input beyond the detectors' features."""
        field = self.owners.item(index)
        if index >= self._named.start:
            at, schema = index - self._named.start, self._schema
            batch = Batch(_NO_HISTORY, case.tokens[None], case.time)
            value = self._named_values(batch, case.facts[None]).item(at)
            spent = case.numbers[0] * schema.spending_sign if schema.has_amount else 0.0
            return named_sentence(schema, self._named_values.features[at], value, case.facts, spent)
        if index >= self.categories.stop:
            return case.sentence(Feature(Kind.HOUR, field))
        name, token = self._schema.names[field], case.tokens[field - len(self._schema.numeric)]
        payments, settled, frauds = self._categories.counts_of(token)
        if frauds > self._categories.rate * settled:
            return f"{frauds:,} of {settled:,} training payments with this {name} were fraud"
        if payments:
            return f"this {name} was in {payments:,} training payments"
        return f"this {name} was seen at most once in training"

    def usable(self, *, history: bool, risk: bool, scores: bool) -> Bools:
        """Rarity is never: it counts genuine payments alone, which gives a training row away."""
        usable = np.ones(len(self.owners), bool)
        usable[: len(self._catalogue)] = [one.kind != Kind.RARITY for one in self._catalogue]
        usable[len(own_features(self._schema)) : len(self._catalogue)] &= history
        usable[self._named] = [history and risk >= one.risk for one in self._named_values.features]
        usable[self.scores] = scores
        return usable


@kernel
def _assemble(
    features: Floats, named: Floats, scores: Floats, local: Floats, hour: int, inputs: Floats
) -> None:
    first_score = inputs.shape[1] - len(scores)
    for row in range(len(inputs)):
        for index in range(features.shape[1]):
            inputs[row, index] = features[row, index]
        for index in range(features.shape[1], first_score):
            inputs[row, index] = np.nan
        for index in range(named.shape[1]):
            inputs[row, first_score - named.shape[1] + index] = named[row, index]
        if hour >= 0:
            inputs[row, hour] = local[row] % DAY // 3600
        for detector in range(len(scores)):
            inputs[row, first_score + detector] = scores[detector, row]
