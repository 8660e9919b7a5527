"""Filling in the sentence of a named feature."""

import math
from dataclasses import dataclass
from typing import Any

from askance.features import wording
from askance.features.evidence import WIDE
from askance.features.named import NamedFeature
from askance.features.schema import Schema
from askance.features.wording import money, noun, plural
from askance.history.record import DAY, HOUR, WINDOWS
from askance.kernels.arrays import Array

_SPANS = ("minute", "hour", "24 hours", "7 days", "30 days")
_RISK_SPANS = (" of the latest day", " of the latest 7 days", " of the latest 30 days", "")


def named_sentence(
    schema: Schema, feature: NamedFeature, value: float, facts: Array, spent: float
) -> str | None:
    """`facts` are the row's, and `spent` is its amount, negative for a refund. None if the value is
    unknown, or is a count of no frauds."""
    if not math.isfinite(value) or (feature.risk and not value):
        return None
    return feature.definition.sentence.format_map(
        _Phrases(schema, feature, value, facts[feature.entity], spent)
    )


@dataclass(slots=True)
class _Phrases:
    """A method for each placeholder."""

    schema: Schema
    feature: NamedFeature
    value: float
    past: Any
    spent: float

    def __getitem__(self, placeholder: str) -> str:
        return str(getattr(self, placeholder)())

    def this(self) -> str:
        return f"this {noun(self.schema.entities[self.feature.entity].columns[-1])}"

    def other(self) -> str:
        field = self.schema.tags[self.feature.detail]
        return noun(field.columns[-1]) if field.role == "entity" else field.name

    def span(self) -> str:
        window = self.feature.detail
        if self.schema.dates_only and WINDOWS[window] == DAY:
            return "on the same day"
        if self.past["late"] >> window & 1:
            return f"within {('a ', 'an ', '', '', '')[window]}{_SPANS[window]} of this one"
        return f"in the last {_SPANS[window]}"

    def nearest(self) -> str:
        if self.past["late"]:
            return f"another payment on {self.this()} was {self.duration()} from this one"
        return f"the previous payment on {self.this()} was {self.duration()} earlier"

    def number(self) -> str:
        return wording.number(round(self.value))

    def money(self) -> str:
        return money(self.value)

    def factor(self) -> str:
        ratio = self.feature.definition.fact == "ratio"  # which is stored in single precision
        return wording.factor(abs(self.spent) / float(self.past["usual"]) if ratio else self.value)

    def duration(self) -> str:
        return wording.duration(self.value)

    def ago(self) -> str:
        return f"{wording.duration(self.value)} earlier" if self.value else "just now"

    def payments(self) -> str:
        return plural(round(self.value), "payment")

    def frauds(self) -> str:
        return plural(round(self.value), "known fraud")

    def at_least(self) -> str:
        return "" if self.past["all_spend"] else "at least "

    def different(self) -> str:
        return plural(round(self.value), f"different {self.other()}")

    def first_seen(self) -> str:
        return plural(round(self.value), f"first-seen {self.other()}")

    def crowd(self) -> str:
        alike = f"{plural(round(self.value), 'other payment')} of about this size"
        if len(self.schema.entities) == 1:
            return alike
        return f"{alike}, from payers who are new or never pay that,"

    def amount(self) -> str:
        back = "credit" if self.schema.negative_debits else "refund"
        return money(self.spent) if self.spent > 0 else f"a {back} of {money(-self.spent)}"

    def ranked(self) -> str:
        side, share = ("above", self.value) if self.value > 0.5 else ("below", 1 - self.value)
        return f"{side} {min(math.floor(100 * share), 99)}%"

    def usual(self) -> str:
        past = self.past
        said = f"{'usual' if past['compared'] > 1 else 'previous'} {money(past['usual'])}"
        if self.schema.has_currency and past["compared"] < past["lifetime"] - 1:
            said += " in this currency"
        if past["large"] > WIDE * past["usual"]:
            said += f", though some were {money(past['large'])} or more"
        return said

    def first_met(self) -> str:
        if self.value >= 2 * HOUR:
            return f"first appeared on {self.this()} about {self.ago()}"
        if not self.past["new"][self.feature.detail]:
            when = "the same day" if self.schema.dates_only else "within the last two hours"
            return f"first appeared on {self.this()} {when}"
        how = "has not appeared lately on" if self.past["forgetful"] else "is new to"
        return f"{how} {self.this()}"

    def fraud_among_settled(self) -> str:
        window = self.feature.detail
        frauds, settled = (round(float(self.past[name][window])) for name in ("frauds", "settled"))
        if frauds == self.past["last_frauds"] and settled >= self.past["last_settled"]:
            return self.fraud_among_last()
        return self._among(frauds, plural(settled, "settled payment") + _RISK_SPANS[window])

    def fraud_among_last(self) -> str:
        settled = plural(int(self.past["last_settled"]), "settled payment")
        return self._among(int(self.past["last_frauds"]), f"last {settled}")

    def _among(self, frauds: int, payments: str) -> str:
        return f"{frauds} of {self.this()}'s {payments} {'was' if frauds == 1 else 'were'} fraud"
