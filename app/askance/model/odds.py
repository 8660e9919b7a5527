"""From what labels taught to the chance of fraud."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.kernels.arrays import Floats, freeze, require_shape
from askance.kernels.compiled import kernel


@dataclass(frozen=True, eq=False)
class Odds:
    """Log odds as a rising broken line, which goes on straight beyond its ends."""

    knots: Floats
    log_odds: Floats

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.knots, len(self.knots))
        require_shape(self.log_odds, len(self.knots))
        require(len(self.knots) > 1 and np.diff(self.knots).min() > 0, "the odds are malformed")

    def chances(self, values: Floats) -> Floats:
        return _chances(values, self._line)

    @cached_property
    def _line(self) -> Floats:
        return np.array([self.knots, self.log_odds])


@kernel
def _chances(values: Floats, line: Floats) -> Floats:
    chances = np.empty(len(values))
    for row, value in enumerate(values):
        at = 1
        while at < line.shape[1] - 1 and value > line[0, at]:
            at += 1
        slope = (line[1, at] - line[1, at - 1]) / (line[0, at] - line[0, at - 1])
        chances[row] = 1 / (1 + np.exp(-line[1, at] - slope * (value - line[0, at])))
    return chances
