"""Joining the detectors' scores into one amount of evidence, and their evidence into shares."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Floats, freeze, require_shape
from askance.kernels.compiled import kernel, step
from askance.model.tail import KNOTS, surprise_at

# Where labels lead, the detectors' surprise beyond the knee counts as this times its log.
_DAMPING = 0.25
_TREND_FROM, _TREND_OVER = math.log(100), math.log(10)


@dataclass(frozen=True, eq=False)
class Logistic:
    """What labels taught: a linear score of the scaled features and of log1p(blended surprise).

    It joins the detectors as an equal up to `knee`, which is enough to be flagged, and leads from
    there on. So known kinds of fraud rank first, and the unknown is still caught.
    """

    weights: Floats  # features, then the blend
    tail: Floats
    knee: float


@dataclass(frozen=True, eq=False)
class Blend:
    """The harmonic mean of the detectors' p-values or, with `vote`, the vote-th smallest.

    In that mean, p-values below 1% continue the trend that the detector showed from 10% to 1%.
    Its real top 1% holds the very fraud we look for, which would make more of it seem commonplace.
    """

    tails: Floats  # (detectors, 2, KNOTS)
    vote: int = 1
    logistic: Logistic | None = None

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.tails, len(self.tails), 2, KNOTS)
        require(
            1 <= self.vote <= len(self.tails), "--vote must be between 1 and the detectors used"
        )
        if self.logistic:
            require_shape(self.logistic.tail, 2, KNOTS)

    def apply(
        self, scaled: Floats, scores: Floats, evidence: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """From scores (detectors, rows) and evidence (detectors, rows or none, features):
        blended surprise (rows,), each detector's (rows, detectors), and each feature's part."""
        blended, surprises = np.empty(len(scaled)), np.empty(scores.shape[::-1])
        parts = np.zeros(evidence.shape[1:])
        _blend(scaled, scores, evidence, blended, surprises, parts, *self._tables)
        return blended, surprises, parts

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, int, Floats, float]:
        trends = np.array([_trend(tail) for tail in self.tails])
        if self.logistic is None:
            return self.tails.copy(), trends, self.vote, np.empty(0), 0.0
        tails = np.concatenate([self.tails, self.logistic.tail[None]])
        return tails, trends, self.vote, self.logistic.weights.copy(), self.logistic.knee


def _trend(tail: Floats) -> tuple[float, float]:
    """The score at 1%, and surprise per unit of score; 0 where ties leave no trend to follow."""
    low, high = np.interp([_TREND_FROM - _TREND_OVER, _TREND_FROM], tail[1], tail[0])
    return high, _TREND_OVER / (high - low) if high - low > 1e-9 * (1 + abs(high)) else 0.0


@kernel
def _blend(
    scaled: Floats,
    scores: Floats,
    evidence: Floats,
    blended: Floats,
    surprises: Floats,
    parts: Floats,
    tails: Floats,
    trends: Floats,
    vote: int,
    logistic: Floats,
    knee: float,
) -> None:
    detectors, features = len(scores), scaled.shape[1]
    weights = np.empty(detectors)
    for row in range(len(scaled)):
        surprise = surprises[row]
        for detector in range(detectors):
            surprise[detector] = surprise_at(tails[detector], scores[detector, row])
            beyond = (scores[detector, row] - trends[detector, 0]) * trends[detector, 1]
            weights[detector] = _TREND_FROM + beyond if beyond > 0 else surprise[detector]
        total = _by_vote(surprise, vote, weights) if vote > 1 else _harmonic(weights)

        if len(logistic):
            taught = from_blend = logistic[features] * np.log1p(total)
            positive = max(from_blend, 0.0)
            for feature in range(features):
                taught += logistic[feature] * scaled[row, feature]
                positive += max(logistic[feature] * scaled[row, feature], 0.0)
            taught = surprise_at(tails[detectors], taught)
            unknown = min(total, knee) + _DAMPING * np.log1p(max(total - knee, 0.0))
            total = max(taught, unknown) + np.log1p(np.exp(-abs(taught - unknown)))
            if len(parts) and positive > 0:
                share = np.exp(taught - total)
                for feature in range(features):
                    term = max(logistic[feature] * scaled[row, feature], 0.0)
                    parts[row, feature] = share * term / positive
                for detector in range(detectors):
                    weights[detector] *= 1 - share + share * max(from_blend, 0.0) / positive
        blended[row] = total

        for detector in range(detectors if len(parts) else 0):
            found, positive = evidence[detector, row], 0.0
            for feature in range(features):
                positive += max(found[feature], 0.0)
            weight = weights[detector] / positive if positive > 0 else 0.0
            for feature in range(features):
                parts[row, feature] += weight * max(found[feature], 0.0)


@step
def _harmonic(weights: Floats) -> float:
    """Takes each detector's surprise, and leaves its weight in the result in that place."""
    peak = summed = 0.0
    for value in weights:
        peak = max(peak, value)
    for detector in range(len(weights)):
        weights[detector] = np.exp(weights[detector] - peak)
        summed += weights[detector]
    for detector in range(len(weights)):
        weights[detector] /= summed
    return float(peak + np.log(summed / len(weights)))


@step
def _by_vote(surprise: Floats, vote: int, weights: Floats) -> float:
    """The vote-th largest surprise. The detectors that reach it explain it equally."""
    agreed = 0.0
    for value in surprise:
        reaching = 0
        for other in surprise:
            reaching += other >= value
        agreed = max(agreed, value if reaching >= vote else 0.0)
    for detector in range(len(surprise)):
        weights[detector] = (surprise[detector] >= agreed) / vote
    return agreed
