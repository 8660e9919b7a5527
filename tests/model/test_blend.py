"""The blend: its arithmetic, its weights, and how it fares beside its own members."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

import askance
from askance import AskanceError
from askance.detectors import DETECTORS
from askance.training.blending import fit_blend


def blend_of(scores, names=("gmm", "lof", "kde")):
    return fit_blend([DETECTORS[name] for name in names], np.array(scores), vote=1)


def blended(blend, scores, evidence=None):
    scores = np.array(scores, float)[:, None].copy()
    evidence = np.eye(len(scores))[:, None].copy() if evidence is None else evidence
    total, _, parts = blend.apply(np.zeros((1, evidence.shape[2])), scores, evidence)
    return total[0], parts[0]


@pytest.fixture(scope="module")
def exponential():
    """A blend of detectors whose scores are their own surprise."""
    return blend_of([-np.log(np.arange(1, 100_001) / 100_001)] * 3)


def triples(low, high):
    return st.lists(st.floats(low, high), min_size=3, max_size=3)


@given(triples(0, 200), triples(0.01, 10), st.floats(0.5, 10))
def test_the_blend_is_a_weighted_soft_maximum(exponential, scores, weights, softness):
    blend = replace(exponential, weights=np.array(weights), softness=softness)
    terms = np.array(scores) / softness + np.log(weights) - np.log(sum(weights))
    total, parts = blended(blend, scores)
    assert total == pytest.approx(softness * logsumexp(terms), rel=1e-3, abs=1e-3)
    assert parts == pytest.approx(np.exp(terms - logsumexp(terms)), abs=1e-2)


def test_fraud_among_held_out_rows_does_not_make_more_of_it_commonplace():
    clean = np.random.default_rng(0).exponential(size=(3, 20_000))
    tainted = clean.copy()
    tainted[:, :600] = 30
    assert blended(blend_of(tainted), [30] * 3)[0] > 15
    assert blended(blend_of(clean), [30] * 3)[0] == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize("stray", ["unrelated", "opposed", "constant"])
def test_a_detector_that_strays_weighs_less_and_still_decides_when_sure(stray):
    rng = np.random.default_rng(0)
    shared, noise = rng.normal(size=5000), rng.normal(size=(3, 5000)) / 4
    third = {"unrelated": 4 * noise[2], "opposed": -shared, "constant": np.zeros(5000)}[stray]
    blend = blend_of([shared, shared + noise[0], shared + noise[1], third], ["lof"] * 4)
    assert 0 < blend.weights[3] < blend.weights[:3].min() / 2
    total, parts = blended(blend, [0, 0, 0, 50])
    assert total > blended(blend, [3, 3, 3, 0])[0]
    assert parts[3] > 0.99


@pytest.mark.parametrize(
    "change", [{"softness": 0.0}, {"trend_over": -1.0}, {"weights": np.array([1.0, 0.0, 1.0])}]
)
def test_a_malformed_blend_is_refused(exponential, change):
    with pytest.raises(AskanceError, match="blend is malformed"):
        replace(exponential, **change)


def test_the_default_reports_every_member(model, ordinary):
    answer = model.score_one(ordinary)
    assert list(answer["detectors"]) == ["iforest", "mahalanobis", "lof", "gmm", "knn"]


def broken_correlation(rng, count, odd):
    rows = rng.normal(size=(count, 1)) + 0.15 * rng.normal(size=(count, 8))
    rows[:, 0] += odd * rng.choice([-1, 1], count)
    return rows


def between_modes(rng, count, odd):
    return rng.normal(size=(count, 6)) + (0 if odd else 3) * rng.choice([-1, 1], (count, 1))


def shifted_amid_heavy_tails(rng, count, odd):
    return rng.normal(2.5, size=(count, 10)) if odd else rng.standard_t(3, (count, 10))


def tight_ring(rng, count, odd):
    return rng.normal(1.8, 0.1, (count, 8)) if odd else rng.normal(size=(count, 8))


@pytest.mark.parametrize(
    "draw", [broken_correlation, between_modes, shifted_amid_heavy_tails, tight_ring]
)
def test_the_default_is_never_far_behind_its_best_member(draw):
    rng = np.random.default_rng(0)
    past = np.vstack([draw(rng, 4000, odd=False), draw(rng, 120, odd=True)])
    future = np.vstack([draw(rng, 2000, odd=False), draw(rng, 200, odd=True)])
    found = askance.train(past).scorer.examine(future, explain=False)
    truth = np.arange(len(future)) >= 2000
    members = [roc_auc_score(truth, scores) for scores in found.scores]
    assert roc_auc_score(truth, found.blended) > max(max(members) - 0.05, 0.9)
