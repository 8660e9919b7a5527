"""Choosing among detectors, the logistic stage and boosted trees, by how they rank later rows."""

from typing import Literal, NamedTuple

import numpy as np

from askance.kernels.arrays import Bools, Floats

Method = Literal["the detectors", "a logistic stage", "boosted trees"]
DETECTORS: Method = "the detectors"
LOGISTIC: Method = "a logistic stage"
TREES: Method = "boosted trees"

# Frauds come in episodes, so a gain's error is judged between runs of frauds, not single ones.
_RUNS = 12
# One lucky fraud at the top makes a gain of one standard error.
_ERRORS = 1.5


class Trial(NamedTuple):
    """Rows that came after those learned from, and what each method made of them."""

    fraud: Bools
    weights: Floats
    values: dict[Method, Floats]

    def precisions(self, method: Method) -> Floats:
        """For each fraud, the share of fraud among the payments that rank at least as high."""
        values = self.values[method]
        order = np.argsort(-values)
        last_tie = (-values[order]).searchsorted(-values[self.fraud], side="right") - 1
        weights = self.weights[order]
        found: Floats = ((weights * self.fraud[order]).cumsum() / weights.cumsum())[last_tie]
        return found

    def average_precision(self, method: Method) -> float:
        return float(self.precisions(method).mean())

    def choice(self) -> Method:
        """The best, among the detectors and whatever clearly beats them."""
        return max(filter(self._helps, self.values), key=self.average_precision)

    def summary(self) -> str:
        figures = (f"{self.average_precision(one):.3f} for {one}" for one in self.values)
        return (
            f"on later payments with {self.fraud.sum():,} frauds, average precision was "
            + ", ".join(figures)
        )

    def _helps(self, method: Method) -> bool:
        gains = self.precisions(method) - self.precisions(DETECTORS)
        runs = np.array([run.mean() for run in np.array_split(gains, min(_RUNS, len(gains)))])
        error = runs.std(ddof=1) / np.sqrt(len(runs))
        chance = np.average(self.fraud, weights=self.weights)
        better_than_chance = self.average_precision(method) > min(2 * chance, (1 + chance) / 2)
        return method == DETECTORS or bool(gains.mean() > _ERRORS * error and better_than_chance)
