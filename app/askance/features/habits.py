"""A model's features of history, and what they are judged against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.features.batch import Batch, local_times
from askance.features.catalogue import Feature, Kind, own_features
from askance.features.evidence import ENTITY, fill_evidence
from askance.features.population import Population
from askance.features.schema import Schema
from askance.history.record import COUNTERPARTS, MEASURES
from askance.kernels.arrays import Array, Floats, Ints, freeze, require_shape


@dataclass(frozen=True, eq=False)
class Habits:
    """A model's features of history, and what training found usual for each kind of entity."""

    features: Ints  # a row for each `Feature`
    measures: Floats  # (entities, MEASURES): log1p of the median
    overspend: Floats  # (entities,): how far above its usual amount one payment in ten is
    telling: Floats  # (entities,): 0 to 1, how well its usual amount predicts the next one
    trusted_days: float  # active days over which a busy entity's habits replace the population's
    # An entity's usual amount begins to outrank the population's at the first, and fully does at
    # the second: logs of multiples of the population's.
    lavish: Floats
    users: Floats  # (tags,): entities that use the field's commonest value in a day; 0 if unknown

    def __post_init__(self) -> None:
        freeze(self)
        entities = len(self.overspend)
        require_shape(self.features, len(self.features), len(Feature._fields), dtype=np.int64)
        require_shape(self.measures, entities, MEASURES)
        for each in (self.overspend, self.telling):
            require_shape(each, entities)
        require_shape(self.lavish, 2)
        require_shape(self.users, len(self.users))
        positive = (self.overspend > 0).all() and self.trusted_days > 0
        require(positive and self.lavish[0] < self.lavish[1], "a spread is not positive")

    @cached_property
    def catalogue(self) -> list[Feature]:
        return [Feature(Kind(kind), *rest) for kind, *rest in self.features.tolist()]

    def require_fit(self, schema: Schema) -> None:
        entities = len(schema.entities)
        details = {Kind.COUNTERPARTS: entities, Kind.NOVELTY: len(schema.tags)}
        require_shape(self.overspend, entities)
        require_shape(self.users, len(schema.tags))
        for kind, field, entity, detail, _ in self.catalogue:
            require(
                kind >= Kind.AMOUNT_FOR_ENTITY
                and 0 <= field < len(schema.fields)
                and 0 <= entity < entities
                and 0 <= detail < details.get(kind, COUNTERPARTS),
                "a feature does not fit the fields",
            )


@dataclass(frozen=True, eq=False)
class HabitFeatures:
    population: Population
    habits: Habits

    def fill(self, batch: Batch, times: Floats, facts: Array, features: Floats) -> None:
        """Fill the last columns of `features`, whose first columns the population has filled.

        Those are revised where history knows better: a large amount that is its payer's habit, or
        a rare value that has spread.
        """
        local = local_times(self.population.schema, times)
        fill_evidence(batch.numbers, local, facts, features, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Ints, Array, Floats, Floats]:
        schema, habits, hours = self.population.schema, self.habits, self.population.hours
        kinds = np.zeros(len(schema.entities), ENTITY)
        kinds["venue"][list(schema.venues)] = 1
        for name in ("measures", "overspend", "telling", "trusted_days"):
            kinds[name] = getattr(habits, name)
        own = own_features(schema)
        rarities = {field: at for at, (kind, field, *_) in enumerate(own) if kind == Kind.RARITY}
        columns = [rarities.get(len(schema.numeric) + tag, -1) for tag in range(len(schema.tags))]
        near_hours = hours + np.roll(hours, 1) + np.roll(hours, -1)
        usual_amount = self.population.usual_amount if schema.has_amount else 0.0
        return (
            habits.features.copy(),
            kinds,
            np.column_stack([columns, habits.users]),
            np.concatenate([near_hours, habits.lavish, [usual_amount, schema.spending_sign]]),
        )
