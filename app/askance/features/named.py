"""History's measures under their public names, such as `card.count_1h`, for rules and for trees.

Each is a fact that the record's update works out, in its own unit. It is NaN where it is unknown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from askance.features.batch import Batch
from askance.features.population import Population, find_token
from askance.features.schema import Schema
from askance.history.record import DAY, FACTS, WINDOWS, offset_of
from askance.kernels.arrays import Array, Floats, Ints
from askance.kernels.compiled import kernel

SPANS = ("1m", "1h", "24h", "7d", "30d")
RISK_SPANS = ("24h", "7d", "30d", "all")


class Definition(NamedTuple):
    """`over` is what it is repeated for. In `name`, {} is each span or the other field's name.

    A sentence's placeholders are filled by `named_reasons.py`.
    """

    name: str
    fact: str
    over: str
    sentence: str
    of_amounts: bool = False
    risk: bool = False


# One for each entity, named "<entity>.<name>".
_OF_ENTITIES = (
    Definition("count_{}", "counts", "windows", "{payments} on {this} {span}"),
    Definition("spend_{}", "spend", "windows", "{at_least}{money} spent on {this} {span}", True),
    Definition("count", "lifetime", "", "{payments} on {this} so far"),
    Definition("age", "age", "", "{this} was first seen {ago}"),
    Definition("gap", "gap", "", "{nearest}"),
    Definition("usual_amount", "usual", "", "{this}'s usual amount is {money}", True),
    Definition("amount_ratio", "ratio", "", "{amount} is {factor} times {this}'s {usual}", True),
    Definition("amount_rank", "rank", "", "{amount} is {ranked} of {this}'s amounts", True),
    Definition("crowd", "crowd", "", "{crowd} on {this} within three hours"),
    Definition(
        "distinct_{}_7d", "distinct", "entities", "{different} on {this} in the last 7 days"
    ),
    Definition("new_{}_7d", "fresh", "entities", "{first_seen} on {this} in the last 7 days"),
    Definition("known_{}", "known_for", "tags", "this {other} {first_met}"),
    Definition("frauds_{}", "frauds", "risk", "{fraud_among_settled}", risk=True),
    Definition("fraud_rate_{}", "fraud_rate", "risk", "{fraud_among_settled}", risk=True),
    Definition("fraud_run", "fraud_run", "", "{fraud_among_last}", risk=True),
    Definition(
        "since_first_fraud",
        "since_first_fraud",
        "",
        "{this}'s first known fraud was {ago}",
        risk=True,
    ),
    Definition(
        "since_last_fraud", "since_last_fraud", "", "{this}'s last known fraud was {ago}", risk=True
    ),
)
# One for each category that entities remember.
_OF_VALUES = (
    Definition("users", "value_users", "", "about {number} entities use this {other} in a day"),
    Definition("frauds_30d", "value_frauds", "", "{frauds} lately had this {other}", risk=True),
    Definition(
        "fraud_lift_30d",
        "value_frauds",
        "lift",
        "this {other} is {factor} times as common in recent fraud as in training",
        risk=True,
    ),
)
_SILENCE = Definition(
    "labels.silence", "silence", "", "no fraud has been reported for {duration}", risk=True
)
# A value's share of fraud is shrunk toward its share of payments by this many frauds of its own.
_PRIOR_FRAUDS = 1.0


class NamedFeature(NamedTuple):
    name: str
    field: int  # that it folds back into
    entity: int  # whose facts hold it
    detail: int  # its place within the fact
    definition: Definition

    @property
    def risk(self) -> bool:
        return self.definition.risk


def named_features(schema: Schema) -> dict[str, NamedFeature]:
    """Those of risk exist only if the schema has a `risk_delay`."""
    return {
        feature.name: feature
        for feature in _every_feature(schema)
        if (schema.has_amount or not feature.definition.of_amounts)
        and (schema.risk_delay is not None or not feature.risk)
    }


_ByFact = dict[tuple[str, int, int], NamedFeature]
# Weak, since a population's arrays keep the whole of its model's file in memory.
_by_fact = WeakKeyDictionary[Population, _ByFact]()


def named_by_fact(population: Population) -> _ByFact:
    if population not in _by_fact:
        _by_fact[population] = {
            (each.definition.fact, each.entity, each.detail): each
            for each in _every_feature(population.schema)
        }
    return _by_fact[population]


def _every_feature(schema: Schema) -> Iterator[NamedFeature]:
    first, entities = len(schema.numeric), len(schema.entities)
    names = [tag.name for tag in schema.tags]
    for entity in range(entities):
        windows = [at for at, span in enumerate(WINDOWS) if span >= DAY or not schema.dates_only]
        others = {at: name for at, name in enumerate(names) if at != entity}
        parts = {
            "": {0: ""},
            "windows": {at: SPANS[at] for at in windows},
            "risk": dict(enumerate(RISK_SPANS)),
            "entities": {at: name for at, name in others.items() if at < entities},
            "tags": others,
        }
        for each in _OF_ENTITIES:
            for detail, part in parts[each.over].items():
                field = first + (detail if each.over == "tags" else entity)
                field = 0 if each.fact in ("ratio", "rank") else field
                name = f"{names[entity]}.{each.name.format(part)}"
                yield NamedFeature(name, field, entity, detail, each)
    for tag in range(entities, len(names)):
        for each in _OF_VALUES:
            yield NamedFeature(f"{names[tag]}.{each.name}", first + tag, 0, tag, each)
    if entities:
        yield NamedFeature(_SILENCE.name, len(schema.fields) - 1, 0, 0, _SILENCE)


@dataclass(frozen=True, eq=False)
class NamedValues:
    """Reads some of a model's named features. Make it once, and call it for each batch."""

    population: Population
    names: Sequence[str]

    @cached_property
    def features(self) -> list[NamedFeature]:
        known = named_features(self.population.schema)
        return [known[name] for name in self.names]

    def __call__(self, batch: Batch, facts: Array | None) -> Floats:
        """Shape (rows, names). Without facts, all are unknown."""
        values = np.empty((len(batch.times), len(self.names)))
        if facts is None:
            values.fill(np.nan)
        else:
            _gather(facts, batch.tokens, values, *self._tables)
        return values

    @cached_property
    def _tables(self) -> tuple[Ints, Array, Floats]:
        layout = np.empty((len(self.names), 4), np.int64)
        for row, (_, _, entity, detail, each) in zip(layout, self.features, strict=True):
            size, offset = FACTS[each.fact].base.itemsize, offset_of(FACTS, each.fact)
            place = (entity * FACTS.itemsize + offset) // size + detail
            owner = entity if each in _OF_ENTITIES else -1
            row[:] = place, size, owner, detail if each.over == "lift" else -1
        population = self.population
        return layout, population.tokens.copy(), population.counts / population.rows


@kernel
def _gather(
    facts: Array, tokens: Array, values: Floats, layout: Ints, known: Array, shares: Floats
) -> None:
    for row in range(len(values)):
        pasts = facts[row]
        singles, doubles = pasts.view(np.float32), pasts.view(np.float64)
        for column in range(len(layout)):
            place, size, owner, tag = (
                layout[column, 0],
                layout[column, 1],
                layout[column, 2],
                layout[column, 3],
            )
            value = doubles[place] if size == 8 else singles[place]
            if tag >= 0:
                at = find_token(known, tokens[row, tag])
                expected = pasts[0].all_frauds * (shares[at] if at >= 0 else 0.0)
                value = (value + _PRIOR_FRAUDS) / (expected + _PRIOR_FRAUDS)
            unknown = not pasts[owner].known if owner >= 0 else not pasts[0].dated
            values[row, column] = np.nan if unknown else value
