"""How common each value of a category or code was in training, and how often it was fraud."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askance.errors import require
from askance.history.record import ABSENT
from askance.kernels.arrays import Array, Floats, freeze, require_shape
from askance.kernels.compiled import kernel
from askance.kernels.search import count_below

# A value's rate of fraud starts from this many payments at the overall rate.
_PRIOR_PAYMENTS = 30


@dataclass(frozen=True, eq=False)
class CategoryRisk:
    """All fields share one sorted table, since a token includes its field's name."""

    tokens: Array
    counts: Floats  # (tokens, 3): payments, those of them settled, and frauds
    rate: float  # of fraud, among all settled payments

    def __post_init__(self) -> None:
        freeze(self)
        require_shape(self.tokens, len(self.tokens), dtype=np.uint64)
        require_shape(self.counts, len(self.tokens), 3)
        require(self.counts.min(initial=0) >= 0 and 0 < self.rate <= 1, "a risk is malformed")

    def fill(self, tokens: Array, first: int, inputs: Floats, at: int) -> None:
        """From column `at` on, a count and a risk for each of the tokens from `first` on."""
        _fill(tokens, first, inputs, at, *self._tables)

    def counts_of(self, token: int) -> list[int]:
        at = self.tokens.searchsorted(np.uint64(token))
        found = at < len(self.tokens) and self.tokens[at] == token
        return [int(count) for count in self.counts[at]] if found else [0, 0, 0]

    @cached_property
    def _tables(self) -> tuple[Array, Floats]:
        payments, settled, frauds = self.counts.T
        return self.tokens.copy(), np.column_stack([payments, lift(settled, frauds, self.rate)])


def lift(settled: Floats, frauds: Floats, rate: Floats | float) -> Floats:
    """The rate of fraud, as a multiple of the overall one."""
    return (frauds / rate + _PRIOR_PAYMENTS) / (settled + _PRIOR_PAYMENTS)


@kernel
def _fill(tokens: Array, first: int, inputs: Floats, at: int, known: Array, table: Floats) -> None:
    for row in range(len(tokens)):
        for field in range(first, tokens.shape[1]):
            token, column = tokens[row, field], at + 2 * (field - first)
            place = count_below(known, token)
            count, risk = (np.nan, np.nan) if token == ABSENT else (0.0, 1.0)
            if place < len(known) and known[place] == token:
                count, risk = table[place, 0], table[place, 1]
            inputs[row, column], inputs[row, column + 1] = count, risk
