"""Each detector's fit, one row, batch and explanation, beside peers that do equal work.

Peers get the same trees, reference rows, components, support vectors and layers, and are timed in
float64 and float32 and by every call or algorithm listed here; their best counts. A ratio above 1
means that Askance is faster. TL2cgen needs gcc.
"""

import argparse
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import isotree
import numpy as np
import shap
import sklearn
import tl2cgen
import treelite
from coniferest.isoforest import IsolationForest as Coniferest
from scipy.spatial import KDTree
from scipy.special import logsumexp
from sklearn import covariance, ensemble, metrics, mixture, neighbors, neural_network, svm

from askance.detectors import DETECTORS
from askance.kernels.arrays import Array
from harness import best_of, correlated, duration, one_thread, print_table

TRAINING_ROWS, BATCH_ROWS = 8192, 8192
# A mixture's size is fixed, so that both sides fit and score the same number of components.
SETTINGS: dict[str, dict[str, Any]] = {"gmm": {"components": 4}}
# Peers this slow per row get a shorter batch, which is still long enough to hide their overhead.
SLOW_BATCH_ROWS = 512
TASKS = ("fit", "one row", "batch, per row", "explain one row", "explain batch, per row")


class Peer(NamedTuple):
    name: str
    fit: Callable[[], object] | None = None
    score: Callable[[Array], object] | None = None
    explain: Callable[[Array], object] | None = None
    rows: int = BATCH_ROWS


def estimator(name: str, model: Any, X: Array, method: str = "score_samples") -> Peer:
    model.fit(X)
    return Peer(name, partial(model.fit, X), getattr(model, method))


def isotree_peer(X: Array, dimensions: int) -> Peer:
    model = isotree.IsolationForest(
        sample_size=256,
        ntrees=100,
        ndim=dimensions,
        missing_action="fail",
        standardize_data=False,
        nthreads=1,
    )
    return estimator("isotree", model, X, "predict")


def predict_compiled(predictor: Any, rows: Array) -> object:
    return predictor.predict(tl2cgen.DMatrix(rows))


def iforest(ours: Any, X: Array) -> Iterator[Peer]:
    conifer = Coniferest(n_trees=100, n_subsamples=256, n_jobs=1, random_seed=0)
    yield estimator("coniferest", conifer, X)._replace(explain=conifer.feature_signature)
    yield isotree_peer(X, 1)
    if X.dtype != np.float32:  # scikit-learn's trees, which the rest share, are float32 only
        return
    forest = ensemble.IsolationForest(n_estimators=100, max_samples=256, random_state=0)
    yield estimator("scikit-learn", forest, X)
    explain = partial(shap.TreeExplainer(forest).shap_values, check_additivity=False)
    yield Peer("SHAP TreeExplainer", explain=explain, rows=SLOW_BATCH_ROWS)
    model = treelite.sklearn.import_model(forest)
    for quantize in (0, 1):
        # Its log would land in the middle of the table.
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            library = Path(folder, "forest.so")
            tl2cgen.export_lib(model, "gcc", library, {"quantize": quantize}, nthread=1)
            compiled = tl2cgen.Predictor(library, nthread=1)
        yield Peer("TL2cgen", score=partial(predict_compiled, compiled))


def eif(ours: Any, X: Array) -> Iterator[Peer]:
    yield isotree_peer(X, X.shape[1])


def mahalanobis(ours: Any, X: Array) -> Iterator[Peer]:
    # Scoring costs the same whichever estimate it uses, and MinCovDet takes long to fit.
    if X.dtype == np.float64:
        yield Peer("scikit-learn", fit=partial(covariance.MinCovDet(random_state=0).fit, X))
    yield Peer("scikit-learn", score=covariance.EmpiricalCovariance().fit(X).mahalanobis)
    centre, precision = ours.centre.astype(X.dtype), ours.precision.astype(X.dtype)

    def distances(rows: Array) -> object:
        gaps = rows - centre
        return np.sqrt(np.einsum("ij,ij->i", gaps @ precision, gaps))

    yield Peer("plain NumPy", score=distances)


def lof(ours: Any, X: Array) -> Iterator[Peer]:
    for algorithm in ("brute", "kd_tree"):
        model = neighbors.LocalOutlierFactor(ours.k, algorithm=algorithm, novelty=True)
        yield estimator("scikit-learn", model, ours.references.astype(X.dtype))


def knn(ours: Any, X: Array) -> Iterator[Peer]:
    """PyOD's KNN wraps scikit-learn's search, so that stands for both."""
    references = ours.references.astype(X.dtype)
    for algorithm in ("brute", "kd_tree"):
        model = neighbors.NearestNeighbors(n_neighbors=ours.k, algorithm=algorithm)
        yield estimator("scikit-learn", model, references, "kneighbors")
    yield Peer("SciPy", partial(KDTree, references), partial(KDTree(references).query, k=[ours.k]))


def gmm(ours: Any, X: Array) -> Iterator[Peer]:
    model = mixture.GaussianMixture(len(ours.centres), reg_covar=1e-3, random_state=0)
    yield estimator("scikit-learn", model, X)


def kernel_sum(ours: Any, dtype: Any) -> Peer:
    """The same sum through one matrix product, which the estimators' own loops do not use."""
    references, log_weights = ours.references.astype(dtype), ours.log_weights.astype(dtype)

    def score(rows: Array) -> object:
        squares = metrics.euclidean_distances(rows, references, squared=True)
        return -logsumexp(log_weights - ours.gamma * squares, axis=1)

    return Peer("scikit-learn distances + SciPy", score=score, rows=SLOW_BATCH_ROWS)


def kde(ours: Any, X: Array) -> Iterator[Peer]:
    model = neighbors.KernelDensity(bandwidth=(2 * ours.gamma) ** -0.5)
    peer = estimator("scikit-learn", model, ours.references.astype(X.dtype))
    yield peer._replace(rows=SLOW_BATCH_ROWS)
    yield kernel_sum(ours, X.dtype)


def ocsvm(ours: Any, X: Array) -> Iterator[Peer]:
    # The rows that our fit samples, and so the same support vectors.
    sample = X[np.random.default_rng(0).choice(len(X), 4096, replace=False)]
    yield estimator("scikit-learn", svm.OneClassSVM(nu=0.1, gamma=ours.gamma), sample)
    yield kernel_sum(ours, X.dtype)


def autoencoder(ours: Any, X: Array) -> Iterator[Peer]:
    widths = [layer.shape[1] for layer in ours.layers[:-1]]
    network = neural_network.MLPRegressor(
        hidden_layer_sizes=widths,
        learning_rate_init=3e-3,
        batch_size=128,
        max_iter=60,
        random_state=0,
    ).fit(X, X)
    yield Peer(
        "scikit-learn",
        partial(network.fit, X, X),
        lambda rows: ((network.predict(rows) - rows) ** 2).mean(axis=1),
    )


def univariate(ours: Any, X: Array) -> Iterator[Peer]:
    """PyOD's MAD takes one feature only."""

    def fit() -> tuple[Array, Array]:
        median = np.median(X, axis=0)
        return median, 1 / np.median(np.abs(X - median), axis=0)

    median, scale = fit()
    yield Peer("plain NumPy", fit, lambda rows: (np.abs(rows - median) * scale).max(axis=1))


PEERS = {
    peers.__name__: peers
    for peers in (iforest, eif, mahalanobis, lof, knn, gmm, kde, ocsvm, autoencoder, univariate)
}


def timings(peer: Peer, rows: Array) -> Iterator[tuple[str, float]]:
    if peer.fit:
        yield TASKS[0], best_of(peer.fit, budget=1.0)
    batch = rows[: peer.rows]
    for call, (single, many) in ((peer.score, TASKS[1:3]), (peer.explain, TASKS[3:])):
        if call:
            yield single, best_of(partial(call, rows[:1]))
            yield many, best_of(partial(call, batch), budget=1.0) / len(batch)


def results(names: list[str], features: int) -> Iterator[list[str]]:
    X, rows = np.split(correlated(TRAINING_ROWS + BATCH_ROWS, features), [TRAINING_ROWS])
    for name in names:
        fit = partial(DETECTORS[name].fit, X, **SETTINGS.get(name, {}))
        ours = fit()
        best: dict[str, dict[str, float]] = defaultdict(dict)
        for dtype in (np.float64, np.float32):
            for peer in PEERS[name](ours, X.astype(dtype)):
                for task, seconds in timings(peer, rows.astype(dtype)):
                    best[task][peer.name] = min(seconds, best[task].get(peer.name, np.inf))
        for task, seconds in timings(Peer(name, fit, ours.score, ours.explain), rows):
            ranked = sorted(best[task].items(), key=lambda pair: pair[1])
            peers = [f"{peer} {duration(time)} ({time / seconds:.1f}x)" for peer, time in ranked]
            yield [name, task, duration(seconds), "".join(peers[:1]), ", ".join(peers[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", default="30", help="counts with commas, such as 5,30,300")
    parser.add_argument("--only", default=",".join(DETECTORS), help="detectors, with commas")
    given = parser.parse_args()
    one_thread()
    # Peers may skip the check for NaN that we make.
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    for features in map(int, given.features.split(",")):
        print_table(
            f"{features} features, {TRAINING_ROWS:,} training rows, one thread",
            ["Detector", "Task", "Askance", "Fastest peer (ratio)", "Other peers"],
            results(given.only.split(","), features),
        )


if __name__ == "__main__":
    main()
