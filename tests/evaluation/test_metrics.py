import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from askance.evaluation.metrics import Ranking
from askance.evaluation.truth import Truth


def sample(rows, seed, digits=9):
    rng = np.random.default_rng(seed)
    labels = (rng.random(rows) < 0.05).astype(float)
    return rng.normal(2 * labels).round(digits), labels


@pytest.mark.parametrize("digits", [9, 1, 0, -3])
def test_values_equal_scikit_learns_with_ties_and_unknown_labels(digits):
    scores, labels = sample(3000, 0, digits)
    labels[::3] = labels[scores.argmax()] = np.nan
    ranking, known = Ranking.of(scores, labels), ~np.isnan(labels)
    pairs = labels[known], scores[known]
    assert ranking.roc_auc().value == pytest.approx(roc_auc_score(*pairs))
    assert ranking.average_precision().value == pytest.approx(average_precision_score(*pairs))


@pytest.mark.parametrize("digits", [9, 0])
@pytest.mark.parametrize("metric", [Ranking.roc_auc, Ranking.average_precision])
def test_intervals_hold_the_truth_19_times_in_20(metric, digits):
    truth = metric(Ranking.of(*sample(400_000, 1000, digits))).value
    intervals = [metric(Ranking.of(*sample(1500, seed, digits))).interval for seed in range(400)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


def test_a_perfect_ranking_of_few_frauds_is_not_certain():
    ranking = Ranking.of(np.arange(100.0), (np.arange(100) >= 97).astype(float))
    for estimate in (ranking.roc_auc(), ranking.average_precision()):
        assert estimate.value == 1
        assert estimate.interval == pytest.approx([0.4385, 1], abs=1e-4)  # Wilson's, for 3 of 3


def test_a_tie_at_the_cut_is_shared_out():
    ranking = Ranking.of(np.array([9.0, 5, 5, 5, 5, 1]), np.array([1, 1, 0, 0, np.nan, 1]))
    assert [ranking.top(count) for count in (0, 1, 3, 6)] == [(0, 0), (1, 0), (1.5, 1), (3, 2)]


@pytest.mark.parametrize("digits", [9, 0])
def test_curves_are_small_and_keep_their_areas(digits):
    ranking = Ranking.of(*sample(50_000, 0, digits))
    areas = ranking.average_precision().value, ranking.roc_auc().value
    for points, area in zip(ranking.curves(), areas, strict=True):
        assert len(points) < 1000
        assert np.trapezoid(points[:, 1], points[:, 0]) == pytest.approx(area, abs=0.005)


@pytest.mark.parametrize("figure", ["roc_auc", "average_precision"])
def test_a_cards_burst_of_frauds_is_no_surer_evidence_than_one_of_them(figure):
    scores, labels = sample(1500, 0)

    def interval(burst):
        cards = np.arange(10**9, 10**9 + 1500, dtype=np.uint64).repeat(burst)[:, None]
        repeated = scores.repeat(burst)
        found = Truth(labels.repeat(burst), None, cards).performance(repeated, repeated > 2, [])
        return getattr(found, f"{figure}_interval")

    assert interval(10) == pytest.approx(interval(1), abs=0.002)
