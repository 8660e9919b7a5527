"""What results are measured against, and the figures that follow from counting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askance.evaluation.figures import Group, Performance, Review
from askance.evaluation.metrics import Ranking
from askance.history.record import PLACEHOLDER
from askance.kernels.arrays import Array, Bools, Floats, Ints


@dataclass(frozen=True)
class Truth:
    labels: Floats  # 1 for fraud, 0 for ordinary and NaN for unknown
    days: float | None
    entities: Array  # (rows, entities): tokens

    @cached_property
    def groupings(self) -> list[Ints]:
        """By each entity. A payment without a key is a group of its own."""
        alone = np.arange(len(self.labels), dtype=np.uint64)
        keys = (np.where(tokens > PLACEHOLDER, tokens, alone) for tokens in self.entities.T)
        return [np.unique(one, return_inverse=True)[1] for one in keys]

    @cached_property
    def frauds(self) -> int:
        return int((self.labels == 1).sum())

    @cached_property
    def both(self) -> bool:
        """Precision needs frauds and ordinary rows."""
        return bool(self.frauds and (self.labels == 0).any())

    def review(self, chosen: Bools) -> Review:
        labels = self.labels[chosen]
        caught, wrong = (labels == 1).sum(), (labels == 0).sum()
        return self._review(len(labels) / len(chosen), len(labels), caught, wrong)

    def performance(self, scores: Floats, flags: Bools, shares: list[float]) -> Performance:
        ranking = Ranking.of(scores, self.labels)
        counts = {share: round(share * len(scores)) for share in shares}
        budgets = [self._review(share, n, *ranking.top(n)) for share, n in counts.items()]
        found = Performance(flagged=self.review(flags), budgets=budgets)
        if not self.both:
            return found
        area, precision = (
            ranking.grouped(one, scores, self.labels, self.groupings) if self.groupings else one
            for one in (ranking.roc_auc(), ranking.average_precision())
        )
        return replace(
            found,
            roc_auc=area.value,
            roc_auc_interval=area.interval,
            average_precision=precision.value,
            average_precision_interval=precision.interval,
            curves=ranking.curves(),
        )

    def groups(self, codes: Ints, among: Bools, names: Callable[[int], list[str]]) -> list[Group]:
        """Rows by their code, the largest group first."""
        codes, labels = codes[among], self.labels[among]
        rows, frauds, labelled = (
            np.bincount(codes, weights) for weights in (None, labels == 1, ~np.isnan(labels))
        )
        return [
            Group(names(code), int(rows[code]), ratio(frauds[code], self.both * labelled[code]))
            for code in np.argsort(-rows, kind="stable").tolist()
            if rows[code]
        ]

    def _review(self, share: float, alerts: int, caught: float, wrong: float) -> Review:
        precision = ratio(caught, caught + wrong) if self.both else None
        return Review(
            share, alerts, ratio(alerts, self.days), precision, ratio(caught, self.frauds)
        )


def ratio(part: float, whole: float | None) -> float | None:
    return float(part / whole) if whole else None
