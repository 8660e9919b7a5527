"""The payments that labels are learned from, and later ones among them to check that on."""

from typing import NamedTuple

import numpy as np

from askance.kernels.arrays import Bools, Floats, Ints
from askance.training.reading import TrainingData

_MOST_FRAUDS = 40_000
_GENUINE_PER_FRAUD, _FEWEST_GENUINE, _MOST_GENUINE = 250, 16_000, 120_000
# Each fold tests a later stretch than it learns from. Many frauds need only one.
_ONE_FOLD_FROM, _ONE_FOLD, _SEVERAL_FOLDS = 1_500, (0.8, 1.0), (0.5, 0.67, 0.83, 1.0)
FEWEST_LEARNED, FEWEST_TESTED = 20, 20
_LONGEST_RUNS = 20  # of frauds, on average, in rows that are in order of time


class Examples(NamedTuple):
    """Settled payments in time order: the frauds, and a sample of the genuine."""

    positions: Ints
    fraud: Bools
    weights: Floats  # how many payments each stands for
    clock: Floats

    def without(self, genuine: Bools) -> "Examples":
        """The other genuine payments stand for these too."""
        rest = self.weights[~self.fraud].sum() / self.weights[~self.fraud & ~genuine].sum()
        weighted = self._replace(weights=np.where(self.fraud, 1, rest) * self.weights)
        return Examples._make(column[~genuine] for column in weighted)


class Fold(NamedTuple):
    learned: Ints
    tested: Ints


def clock_of(data: TrainingData) -> tuple[Floats, Floats]:
    """When each payment was made, and when it was settled. Without times, rows are in order,
    unless they have been sorted by label."""
    times, labels = data.batch.times, data.labels
    if np.isnan(times).all():
        order = np.arange(len(times), dtype=float)
        fraud = labels.truth == 1
        if np.count_nonzero(np.diff(fraud)) < fraud.sum() / _LONGEST_RUNS:
            np.random.default_rng(0).shuffle(order)
        return order, order
    clock = np.nan_to_num(times, nan=np.nanmin(times))
    if labels.delay is None:
        return clock, clock
    return clock, np.where(np.isnan(labels.known_at), clock + labels.delay, labels.known_at)


def choose_examples(data: TrainingData, seed: int) -> Examples:
    rng, truth, (clock, _) = np.random.default_rng(seed), data.labels.truth, clock_of(data)
    genuine = np.flatnonzero(truth == 0)
    frauds = np.flatnonzero((truth == 1) & (len(genuine) > 0))
    # Frauds among payments that have not settled would teach that whatever is recent is fraud.
    if (settled := frauds[clock[frauds] <= clock[genuine].max(initial=-np.inf)]).size:
        frauds = settled if np.isnan(truth).any() else frauds
    wanted = np.clip(_GENUINE_PER_FRAUD * len(frauds), _FEWEST_GENUINE, _MOST_GENUINE)
    chosen, weights = [], []
    for rows, most in ((frauds, _MOST_FRAUDS), (genuine, wanted * bool(len(frauds)))):
        chosen.append(rng.choice(rows, min(len(rows), most), replace=False))
        weights.append(np.full(len(chosen[-1]), len(rows) / max(len(chosen[-1]), 1)))
    positions = np.concatenate(chosen)
    order = np.lexsort((positions, clock[positions]))
    positions = positions[order]
    return Examples(
        positions,
        truth[positions] == 1,
        np.concatenate(weights)[order],
        clock[positions],
    )


def later_folds(examples: Examples, gap: float) -> list[Fold]:
    """Each learns from rows that end `gap` before its tested rows. None if frauds are too few."""
    fraud = examples.fraud
    shares = _ONE_FOLD if fraud.sum() >= _ONE_FOLD_FROM else _SEVERAL_FOLDS
    for cuts in (shares, _SEVERAL_FOLDS):
        ends, folds = (np.array(cuts) * len(fraud)).astype(int), []
        for start, end in zip(ends[:-1], ends[1:], strict=True):  # noqa: RUF007
            known = examples.clock[:start] + gap < examples.clock[start]
            if np.bincount(fraud[:start][known], minlength=2).min() >= FEWEST_LEARNED:
                folds.append(Fold(np.flatnonzero(known), np.arange(start, end)))
        if sum(fraud[fold.tested].sum() for fold in folds) >= FEWEST_TESTED:
            return folds
    return []
