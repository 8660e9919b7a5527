"""Results in money. Currencies are never added together, and a refund is worth nothing."""

import math
import re
from typing import NamedTuple

import numpy as np

from askance.evaluation.figures import Money, Savings
from askance.evaluation.scored_rows import Rows
from askance.evaluation.top_rows import texts_at
from askance.evaluation.truth import Truth
from askance.features.masking import masked
from askance.features.schema import Schema
from askance.kernels.arrays import Bools, Floats
from askance.tables.table import Table

_MOST_CURRENCIES = 200
_CURRENCY = re.compile(r"\D{1,24}|\d{1,3}")
_LARGEST = 1e290  # so that sums stay finite


class Costs(NamedTuple):
    review: float
    fraud_fee: float


class Amounts:
    def __init__(self, schema: Schema, table: Table, rows: Rows, truth: Truth) -> None:
        self._truth, self._priced = truth, schema.has_amount
        # On a statement, spending is below zero. Only a model with history has noted that.
        statement = (
            schema.negative_debits if schema.entities else np.nansum(np.sign(rows.amounts)) < 0
        )
        self._values = np.nan_to_num(-rows.amounts if statement else rows.amounts).clip(0, _LARGEST)
        self._codes = np.zeros(len(self._values), np.int64)
        self._currencies: list[str | None] = [None]  # the commonest first
        if schema.has_currency and schema.has_amount:
            _, firsts, codes, counts = np.unique(
                rows.currencies[:, 0], return_index=True, return_inverse=True, return_counts=True
            )
            order = np.lexsort((firsts, -counts))
            self._codes = np.argsort(order)[codes]
            examples = rows.positions[firsts[order[:_MOST_CURRENCIES]]]
            found = texts_at(table, schema.having("currency")[0].columns, examples)
            self._currencies = [_currency(*found[at].values()) for at in examples.tolist()]
        self._totals = self._sums(np.ones(len(self._values), bool))

    def of(self, chosen: Bools, *, everywhere: bool = False) -> list[Money]:
        """For each currency that the chosen payments have, or else for every one."""
        present = np.bincount(self._codes[chosen], minlength=len(self._currencies))
        known = self._truth.frauds > 0, self._truth.both

        def shown(sums: Floats) -> list[float | None]:
            pairs = zip(sums.tolist(), (True, *known), strict=True)
            return [_rounded(value) if wanted else None for value, wanted in pairs]

        return [
            Money(currency, *shown(self._totals[code]), *shown(part))
            for code, (currency, part) in enumerate(
                zip(self._currencies, self._sums(chosen), strict=False)
            )
            if self._priced and (everywhere or present[code])
        ]

    def savings(self, rows: Rows, costs: Costs) -> Savings:
        """Over the labelled payments in the commonest currency, which the costs are taken to be in.

        A review stops a fraud, with its fee, and lets a genuine payment through.
        """
        labels = self._truth.labels
        counted = (self._codes == 0) & ~np.isnan(labels)
        gains = np.where(labels == 1, self._values + costs.fraud_fee, 0) - costs.review
        rates, at = np.unique(rows.p_values, return_inverse=True)
        saved = np.bincount(at, gains * counted).cumsum()[rates < 1]
        best_rate = best_saved = 0.0
        if saved.max(initial=0) > 0:
            best = int(saved.argmax())
            best_rate = _shortest(*np.append(rates, 1)[best : best + 2])
            best_saved = saved[best]
        drawn = np.unique(np.geomspace(1, max(len(saved), 1), 300).astype(int))[: len(saved)] - 1
        return Savings(
            review_cost=costs.review,
            fraud_fee=costs.fraud_fee,
            currency=self._currencies[0],
            payments=int(counted.sum()),
            saved=_rounded(gains[counted & rows.flagged].sum()),
            best_flag_rate=best_rate,
            best_saved=_rounded(best_saved),
            best_flagged=self._truth.review(rows.p_values <= best_rate),
            curves=np.column_stack([rates[drawn], saved[drawn]]),
        )

    def _sums(self, chosen: Bools) -> Floats:
        """(currencies, 3): of all these payments, of the frauds, and of the genuine."""
        codes, values, labels = (
            self._codes[chosen],
            self._values[chosen],
            self._truth.labels[chosen],
        )
        parts = values, values * (labels == 1), values * (labels == 0)
        return np.column_stack([np.bincount(codes, one, len(self._currencies)) for one in parts])


def _currency(text: str | None = None) -> str:
    if text is None:
        return "no currency"
    return text.upper() if _CURRENCY.fullmatch(text) else masked(text)


def _rounded(value: float) -> float:
    """A sum of card-number size may be one, in the wrong column."""
    return float(f"{value:.4g}") if abs(value) >= 1e12 else round(float(value), 8)


def _shortest(rate: float, below: float) -> float:
    """The flag rate of fewest digits that flags the same payments."""
    for digits in range(1, 15):
        if rate <= (rounded := math.ceil(rate * 10**digits) / 10**digits) < below:
            return float(rounded)
    return float(rate)
