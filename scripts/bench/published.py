"""ROC AUC of both forests beside their published figures: `published.py DATA_FOLDER`.

As in the papers, each forest has 100 trees of 256 rows, and is fitted on and scores the whole set.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import isotree
import numpy as np
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

from askance.detectors import ExtendedIsolationForest, IsolationForest
from askance.kernels.arrays import Floats
from harness import labelled, one_thread, print_table

# Liu, Ting and Zhou 2008, table 3.
FOREST = {
    "http": 1.00,
    "cover": 0.88,
    "smtp": 0.88,
    "shuttle": 1.00,
    "mammography": 0.86,
    "annthyroid": 0.82,
    "satellite": 0.71,
    "pima": 0.67,
    "breastw": 0.99,
    "arrhythmia": 0.80,
    "ionosphere": 0.85,
}
# Fully extended, from linkedin/isolation-forest. For cover, the middle of its 0.66 to 0.69.
EXTENDED = {"ionosphere": 0.91, "cardio": 0.93, "annthyroid": 0.65, "cover": 0.675}

Scorer = Callable[[Floats, int], Floats]


def forest(X: Floats, seed: int) -> Floats:
    return IsolationForest.fit(X, seed=seed).score(X)


def forest_peer(X: Floats, seed: int) -> Floats:
    return -np.asarray(ensemble.IsolationForest(random_state=seed).fit(X).score_samples(X))


def extended(X: Floats, seed: int) -> Floats:
    return ExtendedIsolationForest.fit(X, seed=seed).score(X)


def extended_peer(X: Floats, seed: int) -> Floats:
    """isotree as it comes: it standardises at each cut, which the paper does not."""
    peer = isotree.IsolationForest(
        sample_size=min(256, len(X)),
        ntrees=100,
        ndim=X.shape[1],
        missing_action="fail",
        random_seed=seed,
        nthreads=1,
    )
    return np.asarray(peer.fit(X).predict(X))


def compare(
    data: Path, published: dict[str, float], ours: Scorer, peer: Scorer, slack: float, seeds: int
) -> Iterator[list[object]]:
    for name, figure in published.items():
        X, anomalous = labelled(data / "outliers" / f"{name}.parquet")
        found, beside = (
            np.array([roc_auc_score(anomalous, scorer(X, seed)) for seed in range(seeds)])
            for scorer in (ours, peer)
        )
        met = "yes" if found.mean() >= figure - slack else "NO"
        yield [name, figure, found.mean(), found.std(), beside.mean(), met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds outliers/")
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    one_thread()
    for title, published, ours, peer_name, peer, slack in (
        ("Isolation Forest", FOREST, forest, "scikit-learn", forest_peer, 0.02),
        ("Extended Isolation Forest", EXTENDED, extended, "isotree", extended_peer, 0.03),
    ):
        print_table(
            f"{title}: ROC AUC, mean of {given.seeds} seeds",
            ["Set", "Published", "Askance", "Deviation", peer_name, f"Within {slack} or above"],
            compare(given.data, published, ours, peer, slack, given.seeds),
        )


if __name__ == "__main__":
    main()
