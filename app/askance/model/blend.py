"""Joining the detectors' scores into one amount of evidence, and their evidence into shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Floats, freeze, require_shape
from askance.kernels.compiled import light_kernel, step
from askance.model.tail import KNOTS, surprise_at

# Where labels lead, the detectors' surprise beyond the knee counts as this times its log.
_DAMPING = 0.25
# The kernel's table of detectors: where each one's trend starts, its slope, and its weight.
_SCORE, _SURPRISE, _SLOPE, _WEIGHT = range(4)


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
    """A soft maximum of the detectors' surprises or, with `vote`, the vote-th largest.

    Surprises within about `softness` of each other are averaged by `weights`; one far above the
    rest decides alone. Beyond `trend_from`, a surprise continues the trend that the detector
    showed over the `trend_over` before it. Its real top scores hold the very fraud we look for,
    which would make more of it seem commonplace.
    """

    tails: Floats  # (detectors, 2, KNOTS)
    weights: Floats  # (detectors,)
    softness: float
    trend_from: float
    trend_over: float
    vote: int = 1
    logistic: Logistic | None = None

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.tails, len(self.tails), 2, KNOTS)
        require_shape(self.weights, len(self.tails))
        constants = np.append(self.weights, [self.softness, self.trend_from, self.trend_over])
        require(((constants > 0) & (constants < np.inf)).all(), "the blend is malformed")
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
        weights = np.empty(len(scores))
        _blend(scaled, scores, evidence, blended, surprises, parts, weights, *self._tables)
        return blended, surprises, parts

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, float, int, Floats, float]:
        members = np.column_stack([[self._trend(tail) for tail in self.tails], self.weights])
        joining = members, self.softness, self.vote
        if self.logistic is None:
            return self.tails.copy(), *joining, np.empty(0), 0.0
        tails = np.concatenate([self.tails, self.logistic.tail[None]])
        return tails, *joining, self.logistic.weights.copy(), self.logistic.knee

    def _trend(self, tail: Floats) -> tuple[float, float, float]:
        """The score and surprise where it starts, and its slope; 0 where ties leave no trend."""
        start, over = self.trend_from, self.trend_over
        low, high = np.interp([start - over, start], tail[1], tail[0])
        return high, start, over / (high - low) if high - low > 1e-9 * (1 + abs(high)) else 0.0


@light_kernel
def _blend(
    scaled: Floats,
    scores: Floats,
    evidence: Floats,
    blended: Floats,
    surprises: Floats,
    parts: Floats,
    weights: Floats,
    tails: Floats,
    members: Floats,
    softness: float,
    vote: int,
    logistic: Floats,
    knee: float,
) -> None:
    detectors, features = len(scores), scaled.shape[1]
    for row in range(len(scaled)):
        surprise = surprises[row]
        for detector in range(detectors):
            surprise[detector] = surprise_at(tails[detector], scores[detector, row])
            beyond = (scores[detector, row] - members[detector, _SCORE]) * members[detector, _SLOPE]
            on_trend = members[detector, _SURPRISE] + beyond
            weights[detector] = on_trend if beyond > 0 else surprise[detector]
        if vote > 1:
            total = _by_vote(surprise, vote, weights)
        else:
            total = _soft_maximum(weights, members, softness)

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
def _soft_maximum(weights: Floats, members: Floats, softness: float) -> float:
    """Takes each detector's surprise, and leaves its weight in the result in that place."""
    peak = summed = whole = 0.0
    for value in weights:
        peak = max(peak, value)
    for detector in range(len(weights)):
        given = members[detector, _WEIGHT]
        weights[detector] = given * np.exp((weights[detector] - peak) / softness)
        whole += given
        summed += weights[detector]
    for detector in range(len(weights)):
        weights[detector] /= summed
    return float(peak + softness * np.log(summed / whole))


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
