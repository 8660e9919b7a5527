"""The scorer that reads entities' known frauds, for as long as labels keep coming."""

from dataclasses import dataclass

from askance.kernels.arrays import Array
from askance.kernels.compiled import light_kernel
from askance.model.scorer import Scorer


@dataclass(frozen=True, eq=False)
class EntityRisk:
    scorer: Scorer
    patience: float  # seconds without a fraud label, after which their feed counts as stopped

    def informed_rows(self, facts: Array) -> int:
        """How many rows saw a feed that was alive."""
        return _informed_rows(facts, self.patience)


@light_kernel
def _informed_rows(facts: Array, patience: float) -> int:
    count = 0
    for row in range(len(facts)):
        count += facts[row, 0].silence <= patience
    return count
