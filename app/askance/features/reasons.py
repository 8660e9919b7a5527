"""One true sentence about a feature of a transaction.

Sentences name fields and quote quantities, but never the text of a key or a category.
"""

from collections.abc import Callable
from dataclasses import dataclass

from askance.features.batch import local_times
from askance.features.catalogue import Feature, Kind
from askance.features.named import named_by_fact
from askance.features.named_reasons import named_sentence
from askance.features.population import Population
from askance.features.scaling import Scaler
from askance.features.schema import Field
from askance.features.wording import money, noun, number, percent, told_apart
from askance.history.record import COUNTERPARTS, DAY
from askance.kernels.arrays import Array, Floats

# An hour or a day is worth a mention below this share of an average one's payments.
_SELDOM = 0.7
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(slots=True)
class Case:
    """One transaction, and all that was known when it was scored."""

    population: Population
    scaler: Scaler
    numbers: list[float]
    tokens: Array
    time: Floats  # of one element
    features: Floats
    facts: Array  # one per entity

    def sentence(self, feature: Feature) -> str | None:
        """None if there is nothing worth saying."""
        return _WRITERS[feature.kind](self, feature)

    def _quantity(self, feature: Feature) -> str | None:
        field, value = self._field(feature), self.numbers[feature.field]
        low, usual, high = (self.scaler.quantile(feature.field, at) for at in (0.01, 0.5, 0.99))
        if field.role == "boolean":
            shown = f"{field.name} is {'true' if value else 'false'}"
            if value not in (self.scaler.quantile(feature.field, at) for at in (0.25, 0.75)):
                return f"{shown}, which it usually is not"
            return None
        priced = self.population.schema.has_currency and self.population.priced[feature.field]
        judged = self.features.item(feature.field) if priced else value
        show = money if field.role == "amount" else number
        shown, in_currency = f"{field.name} is {show(value)}", judged != value
        if not low <= judged <= high:
            side = "above" if judged > high else "below"
            if in_currency:
                return f"{shown}, {side} the usual range for its currency"
            if not (texts := told_apart(show, value, low, high)):
                return f"{shown}, just {side} its narrow usual range"
            shown = f"{field.name} is {texts[0]}"
            if low == high:
                return f"{shown}, where it is nearly always {texts[1]}"
            return f"{shown}, {side} the usual range of {texts[1]} to {texts[2]}"
        low, high = (self.scaler.quantile(feature.field, at) for at in (0.1, 0.9))
        if low <= judged <= high:
            return f"{shown}, which is unusual alongside the other fields"
        side = "high" if judged > high else "low"
        if in_currency or not (texts := told_apart(show, value, usual)):
            return f"{shown}, which is {side}{' for its currency' * in_currency}"
        return f"{field.name} is {texts[0]}, which is {side}; the median is {texts[1]}"

    def _rarity(self, feature: Feature) -> str | None:
        population = self.population
        count = population.count(self.tokens[feature.field - len(self.numbers)])
        name = self._field(feature).name
        if not count:
            return f"this {name} was never seen in training, so it counts as rare"
        if count > _SELDOM * population.commonest[feature.field]:
            return None
        return f"this {name} was in {count:,} of {population.rows:,} training payments"

    def _hour(self, feature: Feature) -> str | None:
        hour = int(self._local_time // 3600 % 24)
        if self.population.hours[hour] > _SELDOM / 24:
            return None
        share = percent(self.population.hours[hour])
        zone = self.population.schema.timezone
        return f"{share} of payments are made from {hour:02}:00 to {hour:02}:59 {zone}"

    def _weekday(self, feature: Feature) -> str | None:
        day = int(self._local_time // DAY + 3) % 7
        if self.population.weekdays[day] > _SELDOM / 7:
            return None
        return f"{percent(self.population.weekdays[day])} of payments are on a {_WEEKDAYS[day]}"

    def _amount_for_entity(self, feature: Feature) -> str | None:
        return self._named(feature, "ratio") if self.facts[feature.entity]["ratio"] >= 1.5 else None

    def _count(self, feature: Feature) -> str | None:
        several = self.facts[feature.entity]["counts"][feature.detail] > 1
        return self._named(feature, "counts", feature.detail) if several else None

    def _crowd(self, feature: Feature) -> str | None:
        return self._named(feature, "crowd" if self.facts[feature.entity]["crowd"] else "rank")

    def _spend(self, feature: Feature) -> str | None:
        spend = self.facts[feature.entity]["spend"][:COUNTERPARTS].tolist()
        # The shortest window that holds most of what else was spent in the week.
        half = (spend[-1] + max(self._spent, 0)) / 2
        window = next(
            (at for at in range(feature.detail, len(spend)) if spend[at] >= half), feature.detail
        )
        return self._named(feature, "spend", window)

    def _gap(self, feature: Feature) -> str | None:
        return self._named(feature, "gap")

    def _hour_for_entity(self, feature: Feature) -> str | None:
        past = self.facts[feature.entity]
        # By chance, one in eight is near.
        if past["timed"] < 12 or past["near_hour"] > past["timed"] / 16:
            return None
        owner = noun(self.population.schema.entities[feature.entity].columns[-1])
        return (
            f"{past['near_hour'] or 'none'} of {past['timed']} earlier payments on this "
            f"{owner} came near this time of day"
        )

    def _counterparts(self, feature: Feature) -> str | None:
        several = self.facts[feature.entity]["distinct"][feature.detail] > 1
        return self._named(feature, "distinct", feature.detail) if several else None

    def _novelty(self, feature: Feature) -> str | None:
        schema, tag = self.population.schema, feature.detail
        meetings = [
            ((int(past["seen"][tag]) + 1) / (int(past["novel"][tag]) + 1), entity)
            for entity, past in enumerate(self.facts)
            if past["known"]
            and (past["new"][tag] or past["known_for"][tag] < DAY)
            and entity not in schema.venues
        ]
        if not meetings:
            return None
        return self._named(feature._replace(entity=max(meetings)[1]), "known_for", tag)

    def _named(self, feature: Feature, fact: str, detail: int = 0) -> str | None:
        schema = self.population.schema
        named = named_by_fact(self.population)[fact, feature.entity, detail]
        value = self.facts[feature.entity][fact]
        value = value.item(detail) if value.ndim else value.item()
        return named_sentence(schema, named, value, self.facts, self._spent)

    @property
    def _spent(self) -> float:
        schema = self.population.schema
        return self.numbers[0] * schema.spending_sign if schema.has_amount else 0.0

    @property
    def _local_time(self) -> float:
        return local_times(self.population.schema, self.time).item()

    def _field(self, feature: Feature) -> Field:
        return self.population.schema.fields[feature.field]


_WRITERS: dict[Kind, Callable[[Case, Feature], str | None]] = {
    kind: getattr(Case, f"_{kind.name.lower()}") for kind in Kind
}
