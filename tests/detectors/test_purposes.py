"""What each detector is for, beside one that misses the case."""

import numpy as np
import pytest

import askance
from askance.detectors import (
    Autoencoder,
    ExtendedIsolationForest,
    GaussianMixture,
    IsolationForest,
    KNearestNeighbours,
    LocalOutlierFactor,
    Mahalanobis,
    Univariate,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outscored(detector, X, row):
    """The share of `X` that scores at least as high as `row`."""
    return np.mean(detector.score(X) >= detector.score([row])[0])


def test_lof_finds_the_outlier_beside_a_tight_cluster_that_knn_misses(rng):
    X = np.vstack([rng.normal(0, 0.02, (400, 2)), rng.normal(20, 3, (400, 2))])
    assert outscored(LocalOutlierFactor.fit(X), X, [0.3, 0.3]) == 0
    assert outscored(KNearestNeighbours.fit(X), X, [0.3, 0.3]) > 0.2


def test_eif_and_mahalanobis_find_a_broken_correlation(rng):
    X, broken = rng.standard_normal((2000, 1)) + rng.normal(0, 0.1, (2000, 2)), [1.2, -1.2]
    assert outscored(Mahalanobis.fit(X), X, broken) == 0
    assert outscored(ExtendedIsolationForest.fit(X), X, broken) < 0.02
    assert outscored(Univariate.fit(X), X, broken) > 0.2


def test_the_mixture_finds_a_row_between_two_modes(rng):
    X = rng.standard_normal((1000, 2)) + rng.choice([-6, 6], (1000, 1))
    assert outscored(GaussianMixture.fit(X), X, [0, 0]) == 0
    assert outscored(Mahalanobis.fit(X, robust=False), X, [0, 0]) > 0.9


def with_a_ring(rng, count, spread):
    """Ordinary rows, and the same with a cluster of anomalies at (5, 5)."""
    ordinary = rng.standard_normal((4000, 2))
    return ordinary, np.vstack([ordinary, rng.normal(5, spread, (count, 2))])


def test_subsampling_resists_a_masking_cluster(rng):
    ordinary, X = with_a_ring(rng, 200, 0.1)
    small, whole = (IsolationForest.fit(X, sample_size=size) for size in (64, len(X)))
    assert outscored(small, ordinary, [5, 5]) < 0.02
    assert outscored(whole, ordinary, [5, 5]) > 2 * outscored(small, ordinary, [5, 5])


def test_mcd_resists_a_masking_cluster(rng):
    _, X = with_a_ring(rng, 1000, 0.3)
    robust, classical = Mahalanobis.fit(X), Mahalanobis.fit(X, robust=False)
    assert (robust.score(X[4000:]) > robust.threshold()).all()
    assert not (classical.score(X[4000:]) > classical.threshold()).any()


def test_after_trimming_mcd_needs_no_random_starts(rng):
    _, X = with_a_ring(rng, 800, 0.3)
    trimmed, whole = (Mahalanobis.fit(X, support=0.95, starts=0, trim=trim) for trim in (0.3, 0))
    assert (trimmed.score(X[4000:]) > trimmed.threshold()).all()
    assert (whole.score(X[4000:]) > whole.threshold()).mean() < 0.5


@pytest.mark.parametrize(
    ("kind", "ring", "trim"),
    [(KNearestNeighbours, 80, 0.1), (LocalOutlierFactor, 160, 0.2), (GaussianMixture, 80, 0.03)],
)
def test_trimming_keeps_a_ring_from_passing_for_normal(kind, ring, trim, rng):
    ordinary, X = with_a_ring(rng, ring, 0.1)
    assert outscored(kind.fit(X, trim=trim), ordinary, [5, 5]) == 0
    assert outscored(kind.fit(X), ordinary, [5, 5]) > 0.1


def test_the_autoencoder_finds_rows_off_a_manifold(rng):
    X = np.tanh(rng.standard_normal((1400, 4)) @ rng.normal(0, 0.5, (4, 50)))
    X += rng.normal(0, 0.02, X.shape)
    training, on = X[:1200], X[1200:]
    off = rng.permuted(on, axis=0)  # every column keeps its values
    network = Autoencoder.fit(training, bottleneck=4)
    assert network.score(off).min() > np.quantile(network.score(on), 0.99)


def test_a_least_radius_ranks_a_real_outlier_above_the_neighbours_of_duplicates(rng):
    X = np.vstack([rng.standard_normal((500, 2)), np.full((100, 2), 0.5)])
    rows = [[0.501, 0.5], [8, 8]]
    beside, outlier = LocalOutlierFactor.fit(X).score(rows)
    assert beside > outlier  # as in the paper
    beside, outlier = LocalOutlierFactor.fit(X, least_radius=0.2).score(rows)
    assert beside < 2 < outlier


def test_a_model_scales_columns_before_hyperplanes_cut_them(rng):
    X, row = rng.standard_normal((3000, 2)) * [1e6, 1], [0.0, 8.0]
    assert outscored(ExtendedIsolationForest.fit(X), X, row) > 0.2
    answer = askance.train(X, detectors=["eif"]).score_one({"x0": row[0], "x1": row[1]})
    assert answer["flagged"]
    assert answer["attributions"]["x1"] > answer["attributions"]["x0"]
