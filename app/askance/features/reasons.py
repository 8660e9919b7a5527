"""One true sentence about a feature of a transaction.

Sentences name fields and quote quantities, but never the text of a key or a category.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from askance.features.batch import local_times
from askance.features.catalogue import Feature, Kind
from askance.features.habits import WIDE
from askance.features.population import Population
from askance.features.scaling import Scaler
from askance.features.schema import Field, words
from askance.history.record import DAY, PLACEHOLDER, RING, WINDOWS
from askance.kernels.arrays import Array, Floats

_SPANS = ("in the last minute", "in the last hour", "in the last 24 hours", "in the last 7 days")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NAME_NOISE = frozenset(("id", "key", "number", "num", "no", "name", "hash", "token", "uuid"))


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

    def _quantity(self, feature: Feature) -> str:
        field, value = self._field(feature), self.numbers[feature.field]
        low, usual, high = (self.scaler.quantile(feature.field, at) for at in (0.01, 0.5, 0.99))
        judged = self.features.item(feature.field)
        if field.role == "boolean":
            shown = f"{field.name} is {'true' if value else 'false'}"
            return shown + (_IN_COMBINATION if value == usual else ", which it usually is not")
        show = _money if field.role == "amount" else _number
        shown = f"{field.name} is {show(value)}"
        in_currency = judged != value
        if not low <= judged <= high:
            side = "above" if judged > high else "below"
            if in_currency:
                return f"{shown}, {side} the usual range for its currency"
            if low == high:
                return f"{shown}, where it is nearly always {show(usual)}"
            return f"{shown}, {side} the usual range of {show(low)} to {show(high)}"
        low, high = (self.scaler.quantile(feature.field, at) for at in (0.1, 0.9))
        if low <= judged <= high:
            return shown + _IN_COMBINATION
        context = " for its currency" if in_currency else f"; the median is {show(usual)}"
        return f"{shown}, which is {'high' if judged > high else 'low'}{context}"

    def _rarity(self, feature: Feature) -> str:
        population = self.population
        count = population.count(self.tokens[feature.field - len(self.numbers)])
        name = self._field(feature).name
        if not count:
            return f"this {name} was never seen in training, so it counts as rare"
        return f"this {name} was in {count:,} of {population.rows:,} training payments"

    def _hour(self, feature: Feature) -> str:
        hour = int(self._local_time // 3600 % 24)
        share = _percent(self.population.hours[hour])
        zone = self.population.schema.timezone
        return f"{share} of payments are made from {hour:02}:00 to {hour:02}:59 {zone}"

    def _weekday(self, feature: Feature) -> str:
        day = int(self._local_time // DAY + 3) % 7
        return f"{_percent(self.population.weekdays[day])} of payments are on a {_WEEKDAYS[day]}"

    def _amount_for_entity(self, feature: Feature) -> str | None:
        past, amount = self.facts[feature.entity], self._spent
        times = abs(amount) / float(past["usual"])
        if times < 1.5:
            return None
        back = "credit" if self.population.schema.negative_debits else "refund"
        shown = _money(amount) if amount > 0 else f"a {back} of {_money(-amount)}"
        factor = f"{times:.1f}" if times < 10 else _number(round(min(times, 1e300)))
        usual = "usual" if past["compared"] > 1 else "previous"
        owner = f"this {self._noun(feature.entity)}'s"
        said = f"{shown} is {factor} times {owner} {usual} {_money(past['usual'])}"
        if self.population.schema.has_currency and past["compared"] < min(past["lifetime"], RING):
            said += " in this currency"
        if past["large"] > WIDE * past["usual"]:
            said += f", though some were {_money(past['large'])} or more"
        return said

    def _count(self, feature: Feature) -> str:
        past = self.facts[feature.entity]
        count = int(past["measures"][feature.detail]) + 1
        where = self._on(feature, feature.detail)
        return f"{self._at_least(past, feature.detail)}{count} payments {where}"

    def _spend(self, feature: Feature) -> str | None:
        past = self.facts[feature.entity]
        spend = past["spend"].tolist()
        # The shortest window that holds most of the week's spend.
        window = next(at for at in range(feature.detail, len(spend)) if spend[at] >= spend[-1] / 2)
        spent, where = spend[window] + max(self._spent, 0), self._on(feature, window)
        if math.isinf(spent):
            return None
        return f"{self._at_least(past, window)}{_money(spent)} spent {where}"

    def _gap(self, feature: Feature) -> str:
        seconds = round(self.facts[feature.entity]["gap"])
        ago = _plural(seconds, "second") if seconds < 120 else _plural(seconds // 60, "minute")
        return f"the previous payment on this {self._noun(feature.entity)} was {ago} earlier"

    def _hour_for_entity(self, feature: Feature) -> str:
        past = self.facts[feature.entity]
        return (
            f"{past['near_hour'] or 'none'} of {past['timed']} earlier payments on this "
            f"{self._noun(feature.entity)} came near this time of day"
        )

    def _counterparts(self, feature: Feature) -> str | None:
        past = self.facts[feature.entity]
        count = past["measures"].item(len(WINDOWS) + feature.detail)
        count += self.tokens.item(feature.detail) > PLACEHOLDER
        if count < 2:
            return None
        others = _plural(count, f"different {self._noun(feature.detail)}")
        return f"{self._at_least(past, -1)}{others} {self._on(feature, -1)}"

    def _novelty(self, feature: Feature) -> str:
        schema = self.population.schema
        tag = schema.tag_hashes[feature.detail]
        _, entity = max(
            ((seen + 1) / (novel + 1), entity)
            for entity, tags in enumerate(self.facts["tags"].tolist())
            for field, seen, novel, new in tags
            if new and field == tag
        )
        is_entity = feature.detail < len(schema.entities)
        what = self._noun(feature.detail) if is_entity else self._field(feature).name
        how = "has not appeared lately on" if self.facts[entity]["forgetful"] else "is new to"
        return f"this {what} {how} this {self._noun(entity)}"

    @property
    def _spent(self) -> float:
        return self.numbers[0] * self.population.schema.spending_sign

    @property
    def _local_time(self) -> float:
        return local_times(self.population.schema, self.time).item()

    def _field(self, feature: Feature) -> Field:
        return self.population.schema.fields[feature.field]

    def _noun(self, entity: int) -> str:
        return _noun(self.population.schema.entities[entity].columns[-1])

    def _on(self, feature: Feature, window: int) -> str:
        same_day = self.population.schema.dates_only and WINDOWS[window] == DAY
        span = "on the same day" if same_day else _SPANS[window]
        return f"on this {self._noun(feature.entity)} {span}"

    @staticmethod
    def _at_least(past: Any, window: int) -> str:
        return "at least " if past["complete"] < WINDOWS[window] else ""


_IN_COMBINATION = ", which is unusual alongside the other fields"
_WRITERS: dict[Kind, Callable[[Case, Feature], str | None]] = {
    kind: getattr(Case, f"_{kind.name.lower()}") for kind in Kind
}


@lru_cache(maxsize=64)
def _noun(column: str) -> str:
    """CUSTOMER_ID is "customer"."""
    return " ".join(word for word in words(column) if word not in _NAME_NOISE) or column


def _number(value: float) -> str:
    # Long numbers are rounded: one may be a phone or card number sent in the wrong field.
    if 1e7 <= abs(value) < 1e12:
        return f"{value / 1e6:.4g} million" if abs(value) < 1e9 else f"{value / 1e9:.4g} billion"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def _money(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e8 and not 0 < abs(value) < 0.01 else _number(value)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _plural(count: int, noun: str) -> str:
    if count != 1:
        noun = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("s") else "s")
    return f"{count} {noun}"
