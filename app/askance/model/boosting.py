"""Ranking by boosted trees, with a part of the review budget kept for what is merely unusual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Floats, freeze, require_shape
from askance.kernels.compiled import kernel, step
from askance.model.tail import KNOTS, surprise_at
from askance.model.trees import Trees

# Beyond `unusual`, the detectors' surprise counts as this times its log: enough to keep its order.
_DAMPING = 0.03
# How near the two kinds of surprise must be for both to count.
_SOFTNESS = 0.25
# A payment this far below `unusual` gains nothing by it.
_NO_LIFT = 3.0


@dataclass(frozen=True, eq=False)
class Boosting:
    """A payment ranks by its margin, but one that the detectors find `unusual` ranks no lower than
    `knee`, which is just enough to be flagged. That is, unless its most extreme feature is no
    further out than is `familiar` from payments that proved genuine."""

    trees: Trees
    head_start: float  # the trees add to this times log1p of the detectors' surprise
    tail: Floats  # of the margins of genuine payments
    unusual: float
    knee: float
    familiar: Floats  # per feature, scaled

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.familiar, len(self.familiar))
        require_shape(self.tail, 2, KNOTS)
        require(
            np.isfinite([self.head_start, self.unusual, self.knee]).all(),
            "the trees' limits are malformed",
        )

    def apply(
        self, inputs: Floats, scaled: Floats, blended: Floats, parts: Floats, detectors: int
    ) -> tuple[Floats, Floats, Floats]:
        """Margins, surprise, and each input's part in it unless the detectors' `parts` are empty.

        The last inputs are the `detectors`' scores, whose credit goes where their evidence points.
        """
        credits = np.empty((len(parts), inputs.shape[1]))
        margins = self.trees.margins(inputs, credits)
        totals = self.join(margins, scaled, blended, parts, credits, detectors)
        return margins, totals, credits

    def join(
        self,
        margins: Floats,
        scaled: Floats,
        blended: Floats,
        parts: Floats,
        credits: Floats,
        detectors: int,
    ) -> Floats:
        """Adds the head start to `margins`, and turns `credits` into parts."""
        return _join(margins, scaled, blended, parts, credits, detectors, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, tuple[float, float, float]]:
        return self.tail.copy(), self.familiar.copy(), (self.head_start, self.unusual, self.knee)


@kernel
def _join(
    margins: Floats,
    scaled: Floats,
    blended: Floats,
    parts: Floats,
    credits: Floats,
    detectors: int,
    tail: Floats,
    familiar: Floats,
    limits: tuple[float, float, float],
) -> Floats:
    (head_start, unusual, knee), totals = limits, np.empty(len(margins))
    for row in range(len(margins)):
        margins[row] += head_start * np.log1p(blended[row])
        taught, excess = surprise_at(tail, margins[row]), blended[row] - unusual
        if excess > -_NO_LIFT and _is_familiar(scaled[row], familiar):
            excess = -_NO_LIFT
        unknown = knee + (_DAMPING * np.log1p(excess) if excess > 0 else excess)
        lesser = np.exp(-abs(taught - unknown) / _SOFTNESS)
        totals[row] = max(taught, unknown) + _SOFTNESS * np.log1p(lesser)
        if not len(credits):
            continue
        # An ordinary payment's surprise is 1 on average.
        own, passed_on = credits[row], head_start * max(np.log1p(blended[row]) - np.log(2), 0.0)
        positive = passed_on
        for index in range(len(own)):
            own[index] = max(own[index], 0.0)
            positive += own[index]
        for index in range(len(own) - detectors, len(own)):
            passed_on += own[index]
            own[index] = 0.0
        # Trees level off where a value is far out, so the detectors' full surprise shares it out.
        weight = 1 / (1 + np.exp(min(knee + excess - taught, 50.0))) / positive if positive else 0.0
        for index in range(len(own)):
            own[index] *= weight
        for index in range(parts.shape[1]):
            own[index] += (1 - weight * (positive - passed_on)) * parts[row, index]
    return totals


@step
def _is_familiar(scaled: Floats, familiar: Floats) -> bool:
    leading = 0
    for feature in range(len(scaled)):
        if abs(scaled[feature]) > abs(scaled[leading]):
            leading = feature
    return bool(abs(scaled[leading]) < familiar[leading])
