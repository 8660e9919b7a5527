"""How well a score ranks frauds. Rows with equal scores are never told apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from askance.kernels.arrays import Floats, Ints

_Z = 1.959964  # 95% of a normal distribution lies within this
_CURVE_STEPS = 300


class Influence(NamedTuple):
    """How far one more row at each distinct score would move a figure."""

    of_fraud: Floats
    of_ordinary: Floats


class Estimate(NamedTuple):
    value: float
    interval: list[float]
    influence: Influence


class Curves(NamedTuple):
    precision_recall: Floats  # (points, 2): recall, precision
    roc: Floats  # (points, 2): share of ordinary rows flagged, recall


@dataclass(frozen=True)
class Ranking:
    """Each distinct score, highest first, with counts of the rows that have it.

    Making one takes a sort; every figure after that is a pass over the counts.
    """

    scores: Floats
    rows: Floats
    frauds: Floats
    ordinary: Floats

    @classmethod
    def of(cls, scores: Floats, labels: Floats) -> Self:
        """A label is 1 for fraud, 0 for ordinary and NaN for unknown."""
        distinct, rows = np.unique(scores, return_counts=True)
        frauds, unknown = (
            np.bincount(np.searchsorted(distinct, np.sort(scores[which])), minlength=len(rows))
            for which in (labels == 1, np.isnan(labels))
        )
        columns = (distinct, rows, frauds, rows - frauds - unknown)
        return cls(*(column[::-1].astype(float) for column in columns))

    def roc_auc(self) -> Estimate:
        """The chance that a fraud outscores an ordinary row, with DeLong's variance."""
        frauds, ordinary = self.frauds.sum(), self.ordinary.sum()
        beats = 1 - (self.ordinary.cumsum() - self.ordinary / 2) / ordinary
        beaten_by = (self.frauds.cumsum() - self.frauds / 2) / frauds
        area = self.frauds @ beats / frauds
        of_fraud = (beats - area) / math.sqrt(frauds * max(frauds - 1, 1))
        of_ordinary = (beaten_by - area) / math.sqrt(ordinary * max(ordinary - 1, 1))
        return self._estimate(area, Influence(of_fraud, of_ordinary))

    def average_precision(self) -> Estimate:
        """The mean precision at each fraud, with the variance that each row's influence gives."""
        frauds, caught = self.frauds.sum(), self.frauds.cumsum()
        reviewed = np.maximum(caught + self.ordinary.cumsum(), 1)
        precision = caught / reviewed
        average = self.frauds @ precision / frauds
        # One more row at a score moves the precision of every fraud from there down.
        weight = self.frauds / reviewed
        raised = precision - average + (weight * (1 - precision))[::-1].cumsum()[::-1]
        lowered = (weight * precision)[::-1].cumsum()[::-1]
        return self._estimate(average, Influence(raised / frauds, -lowered / frauds))

    def by_row(self, influence: Influence, scores: Floats, labels: Floats) -> Floats:
        """The influence of each of the rows that this ranking was made of."""
        at = np.searchsorted(-self.scores, -scores)
        return np.select([labels == 1, labels == 0], [kind[at] for kind in influence])

    def grouped(
        self, estimate: Estimate, scores: Floats, labels: Floats, groupings: Sequence[Ints]
    ) -> Estimate:
        """With an interval that allows for rows of one group being alike."""
        variance = _variance(self.by_row(estimate.influence, scores, labels), groupings)
        return estimate._replace(interval=self._interval(estimate.value, variance))

    def top(self, count: int) -> tuple[float, float]:
        """Frauds and ordinary rows among the highest `count`. A tie at the cut is shared out."""
        reach = self.rows.cumsum()
        cut = int(np.searchsorted(reach, count))
        taken = 1 - (reach[cut] - count) / self.rows[cut]
        frauds, ordinary = (
            float(kind[:cut].sum() + taken * kind[cut]) for kind in (self.frauds, self.ordinary)
        )
        return frauds, ordinary

    def curves(self) -> Curves:
        labelled = self.frauds + self.ordinary > 0
        caught, wrong = self.frauds[labelled].cumsum(), self.ordinary[labelled].cumsum()
        recall, precision = caught / caught[-1], caught / (caught + wrong)
        # Steps, so that the area under the curve is the average precision.
        steps = np.column_stack([np.append(0, recall.repeat(2)[:-1]), precision.repeat(2)])
        roc = np.column_stack([np.append(0, wrong / wrong[-1]), np.append(0, recall)])
        return Curves(_thinned(steps), _thinned(roc))

    def _estimate(self, value: float, influence: Influence) -> Estimate:
        variance = self.frauds @ influence.of_fraud**2 + self.ordinary @ influence.of_ordinary**2
        value = min(max(float(value), 0.0), 1.0)
        return Estimate(value, self._interval(value, float(variance)), influence)

    def _interval(self, value: float, variance: float) -> list[float]:
        """Wilson's, for a share with this variance, which stays within 0 and 1."""
        spread = value * (1 - value)
        # A perfect ranking shows no variance, yet is only as sure as its rarer class is large.
        rarer = min(self.frauds.sum(), self.ordinary.sum())
        doubt = float(_Z**2 / (spread / variance if min(spread, variance) > 1e-15 else rarer))
        centre = (value + doubt / 2) / (1 + doubt)
        half = math.sqrt(spread * doubt + doubt**2 / 4) / (1 + doubt)
        low, high = min(centre - half, value), max(centre + half, value)
        return [max(low, 0.0), min(high, 1.0)]


def paired_interval(gap: float, influences: Floats, groupings: Sequence[Ints]) -> list[float]:
    """For a difference between two figures, from the difference in each row's influence."""
    half = _Z * math.sqrt(_variance(influences, groupings))
    return [max(gap - half, -1.0), min(gap + half, 1.0)]


def _variance(influences: Floats, groupings: Sequence[Ints]) -> float:
    """Frauds on one card are caught or missed together, so this is the largest that any way of
    grouping the rows gives. A grouping has each row's group, numbered from 0."""
    sums = (np.bincount(groups, influences) for groups in groupings)
    return max(float(one @ one) for one in (influences, *sums))


def _thinned(points: Floats) -> Floats:
    """Without the points that would be drawn on top of the one before."""
    moves = np.diff((points[:-1] * _CURVE_STEPS).astype(np.int16), axis=0).any(axis=1)
    return points.compress(np.concatenate([[True], moves, [True]]), axis=0)
