"""The blend on outlier sets that had no say in its constants: `held_out.py DATA_FOLDER`.

The sets are split in two at random. Weights and softness are chosen from a grid on one half, and
measured on the other. Figures are gains over scikit-learn's forest, as means of three seeds.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import askance
from askance.kernels.arrays import Floats
from askance.training.blending import AGREEMENT_POWER, PRIORS
from askance.training.options import TrainOptions
from harness import OutlierSet, one_thread, outlier_sets, print_table

SEEDS, SPLITS = range(3), 10
MEMBERS = TrainOptions().detectors
# A set may lose this much ROC AUC to the forest before it counts against a choice.
TOLERATED = 0.05


class Constants(NamedTuple):
    iforest: float
    mahalanobis: float
    knn: float
    agreement: float
    softness: float


GRID = [Constants(*c) for c in itertools.product((1, 4, 8), (1, 3), (1, 3, 6), (0, 4), (1, 4))]


class Gains(NamedTuple):
    """Each ends in an axis of ROC AUC and average precision."""

    default: Floats
    members: Floats
    grid: Floats


def bundled_sets() -> Iterator[OutlierSet]:
    """scikit-learn's classification sets, with each class in turn thinned to 5% of training."""
    rng = np.random.default_rng(0)
    for name in ("breast_cancer", "wine", "digits"):
        X, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
        for rare in [0] if name == "breast_cancer" else np.unique(classes):
            usual, odd = rng.permutation(X[classes != rare]), rng.permutation(X[classes == rare])
            past, future = usual[::2], usual[1::2]
            count = len(past) // 19
            yield OutlierSet(
                f"{name} {rare}",
                np.vstack([past, odd[:count]]),
                np.vstack([future, odd[count : 4 * count]]),
                np.arange(len(future) + len(odd[count : 4 * count])) >= len(future),
            )


def gains(data: OutlierSet, seed: int, grid: list[Constants]) -> Gains:
    def quality(scores: Floats) -> Floats:
        return np.array([f(data.truth, scores) for f in (roc_auc_score, average_precision_score)])

    def priors(given: dict[str, float]) -> Floats:
        return np.array([given.get(name, 1.0) for name in MEMBERS])

    scorer = askance.train(data.past, seed=seed, flag_rate=0.05).scorer
    found = scorer.examine(data.future, explain=False)
    agreement = (scorer.blend.weights / priors(PRIORS)) ** (1 / AGREEMENT_POWER)
    unexplained = np.empty((len(MEMBERS), 0, data.past.shape[1]))
    tried = []
    for constants in grid:
        weights = priors(constants._asdict()) * agreement**constants.agreement
        blend = replace(scorer.blend, weights=weights, softness=float(constants.softness))
        tried.append(quality(blend.apply(found.scaled, found.scores, unexplained)[0]))
    forest = quality(-IsolationForest(random_state=seed).fit(data.past).score_samples(data.future))
    measured = quality(found.blended), [quality(row) for row in found.scores], tried
    return Gains(*(np.reshape(part, (-1, 2)) - forest for part in measured))


def mean_gains(sets: Iterator[OutlierSet], grid: list[Constants]) -> dict[str, Gains]:
    runs = {data.name: [gains(data, seed, grid) for seed in SEEDS] for data in sets}
    return {
        name: Gains(*(np.mean(part, axis=0) for part in zip(*seeds, strict=True)))
        for name, seeds in runs.items()
    }


def summary(names: list[str], found: Floats) -> list[object]:
    worst = found[:, 0].argmin()
    means = (f"{mean:+.3f}" for mean in found.mean(axis=0))
    return [*means, f"{found[worst, 0]:+.3f} ({names[worst]})"]


def splits(results: dict[str, Gains]) -> Iterator[list[object]]:
    names, grid = np.array(list(results)), np.array([found.grid for found in results.values()])
    reported = []
    for split in range(SPLITS):
        halves = np.array_split(np.random.default_rng(split // 2).permutation(len(names)), 2)
        chosen_on, left_out = halves[split % 2], halves[1 - split % 2]
        shortfall = np.minimum(grid[chosen_on, :, 0].min(axis=0) + TOLERATED, 0)
        best = np.argmax(grid[chosen_on].mean(axis=0).sum(axis=1) + shortfall)
        reported.append((list(names[left_out]), grid[left_out, best]))
        yield [split, ", ".join(map(str, GRID[best])), *summary(*reported[-1])]
    every_name, every_gain = zip(*reported, strict=True)
    yield ["**all**", "", *summary(list(itertools.chain(*every_name)), np.vstack(every_gain))]


def members(results: dict[str, Gains]) -> Iterator[list[object]]:
    found = np.array([np.vstack([gains.default, gains.members]) for gains in results.values()])
    behind = found[:, 1:, 0].max(axis=1, keepdims=True) - found[:, :, 0]
    for index, name in enumerate(["**default**", *MEMBERS]):
        lag = f"{behind[:, index].mean():.3f} / {behind[:, index].max():.3f}"
        yield [name, *summary(list(results), found[:, index]), lag]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds outliers/")
    folder = parser.parse_args().data / "outliers"
    one_thread()
    columns = ["ROC AUC", "Average precision", "Worst ROC AUC"]
    results = mean_gains(outlier_sets(folder), GRID)
    print_table(
        "Gains on the sets left out",
        ["Split", f"Chosen: {', '.join(Constants._fields)}", *columns],
        splits(results),
    )
    for title, found in (("outlier", results), ("bundled", mean_gains(bundled_sets(), []))):
        print_table(
            f"Gains of the default and its members on all {len(found)} {title} sets",
            ["Detector", *columns, "Behind the best member, mean / most"],
            members(found),
        )


if __name__ == "__main__":
    main()
