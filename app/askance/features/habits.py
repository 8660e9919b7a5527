"""Features of a transaction against its entities' own past."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from askance.errors import require
from askance.features.batch import Batch, local_times
from askance.features.catalogue import Kind, history_features
from askance.features.population import PER_NAT, Population, hour_of
from askance.features.schema import Schema
from askance.history.record import MEASURES, MOST_TAGS, WINDOWS
from askance.kernels.arrays import Array, Floats, Ints, freeze, require_shape
from askance.kernels.compiled import kernel, step

# An entity's own habits replace the population's over this many active days. Fraud that runs for
# a week must not have taught them by its end.
_TRUSTED_DAYS = 28
# The population weighs as this many of an entity's own amounts, and of its own times of day.
_PRIOR_AMOUNTS, _PRIOR_HOURS = 3, 5
# A sum of amounts runs above their count times their median.
_MEAN_OVER_MEDIAN = 1.25
_AMOUNT_KNEE = 3.0
# Where large amounts run to more than this many times the usual one, they set the standard.
WIDE = 5.0
# Three times the habit within a minute or an hour is a burst; from there, evidence counts double.
_SHORT_WINDOWS, _BURST = 2, math.log(3)
# Spend largely repeats what counts and amounts have said.
_SPEND_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Habits:
    """What training found usual for each kind of entity."""

    measures: Floats  # (entities, MEASURES): log1p of the median
    overspend: Floats  # (entities,): how far above its usual amount one payment in ten is
    telling: Floats  # (entities,): 0 to 1, how well its usual amount predicts the next one

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.measures, len(self.overspend), MEASURES)
        require_shape(self.overspend, len(self.overspend))
        require_shape(self.telling, len(self.overspend))
        require((self.overspend > 0).all(), "a spread is not positive")


@dataclass(frozen=True, eq=False)
class HabitFeatures:
    population: Population
    habits: Habits

    def fill(self, batch: Batch, times: Floats, facts: Array, features: Floats) -> None:
        """Fill the last columns of `features`, whose first columns the population has filled."""
        local = local_times(self.population.schema, times)
        _fill(batch.numbers, local, facts, features, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Ints, Array, Floats, Floats, Floats, float]:
        schema: Schema = self.population.schema
        hours = self.population.hours
        return (
            np.array(history_features(schema), np.int64),
            schema.tag_hashes,
            self.habits.measures,
            np.column_stack([self.habits.overspend, self.habits.telling]),
            hours + np.roll(hours, 1) + np.roll(hours, -1),
            self.population.usual_amount,
        )


@kernel
def _fill(
    numbers: Floats,
    local: Floats,
    facts: Array,
    features: Floats,
    layout: Ints,
    tags: Array,
    measures: Floats,
    amounts: Floats,
    near_hours: Floats,
    usual_amount: float,
) -> None:
    first = features.shape[1] - len(layout)
    for row in range(len(features)):
        for index in range(len(layout)):
            kind, entity, detail = layout[index, 0], layout[index, 2], layout[index, 3]
            past, evidence = facts[row, entity], 0.0
            if kind == Kind.NOVELTY:
                for other in range(facts.shape[1]):
                    evidence = max(evidence, novelty(facts[row, other], tags[detail]))
            elif not past.known:
                pass
            elif kind == Kind.COUNT or kind == Kind.COUNTERPARTS:
                measure = detail if kind == Kind.COUNT else len(WINDOWS) + detail
                evidence = _excess(past.measures[measure], past, measure, measures[entity])
                if measure < _SHORT_WINDOWS:
                    evidence += max(evidence - _BURST, 0.0)
            elif kind == Kind.GAP:
                if past.gap < WINDOWS[1]:
                    evidence = PER_NAT / 4 * np.log(WINDOWS[1] / max(past.gap, 1.0))
            elif kind == Kind.HOUR_FOR_ENTITY:
                share = near_hours[hour_of(local[row])]
                own = (past.near_hour + _PRIOR_HOURS * share) / (past.timed + _PRIOR_HOURS)
                evidence = PER_NAT * np.log(share / own)
            elif past.compared and abs(numbers[row, 0]) > 0:
                # The population's feature is the amount in its currency's unit.
                everyone = usual_amount * abs(numbers[row, 0] / features[row, 0])
                weight = past.compared / (past.compared + _PRIOR_AMOUNTS)
                usual = everyone * (past.usual / everyone) ** weight
                if kind == Kind.AMOUNT_FOR_ENTITY:
                    overspend, telling = amounts[entity, 0], amounts[entity, 1]
                    over = max(abs(numbers[row, 0]) / max(usual, past.large / WIDE) - 1, 0.0)
                    over /= overspend
                    evidence = telling * weight * _AMOUNT_KNEE * np.arcsinh(over / _AMOUNT_KNEE)
                else:
                    unit = max(usual, everyone) * _MEAN_OVER_MEDIAN
                    for window in range(detail, len(WINDOWS)):
                        excess = _excess(past.spend[window] / unit, past, window, measures[entity])
                        evidence = max(evidence, _SPEND_WEIGHT * excess)
            features[row, first + index] = max(evidence, 0.0)


@step
def _excess(value: float, past: Any, measure: int, population: Floats) -> float:
    if value == 0:
        return 0.0
    trust = min(past.days / _TRUSTED_DAYS, 1.0)
    habit = trust * past.habit[measure] + (1 - trust) * population[measure]
    return float(np.log(1.0 + value) - habit)


@step
def novelty(past: Any, tag: int) -> float:
    """Evidence from a new value, by how seldom this entity meets one."""
    for slot in range(MOST_TAGS):
        told = past.tags[slot]
        if told.field == tag and told.new:
            return float(PER_NAT * np.log((told.seen + 1.0) / (told.novel + 1.0)))
    return 0.0
