import subprocess
import sys
import tomllib
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import askance
from askance.model.description import describe
from askance.training.choice import DETECTORS, TREES, Trial
from askance.training.config import inferred_toml
from askance.training.examples import Examples, later_folds
from askance.training.odds import fit_odds


def precision(scored):
    return average_precision_score(scored["fraud"], scored["score"])


def flag_rate(scored):
    return scored.filter(~pl.col("fraud"))["flagged"].mean()


@pytest.fixture(scope="module")
def timeless(past, disputes, roles):
    return askance.train(past, labels=disputes.drop("known_at"), **roles)


def test_train_says_what_it_chose_and_why(model):
    assert describe(model)["method"] == "trees"
    assert "by boosted trees" in model.provenance.notes[-1]
    assert "for the detectors" in model.provenance.notes[-1]
    assert model.label_delay == 2 * 86_400


def test_later_victims_of_a_terminal_are_caught_without_retraining(scored):
    began = pl.col("time").min().over("terminal")
    victims = scored.filter(kind="terminal").filter(pl.col("time") > began + timedelta(days=5))
    assert victims["flagged"].mean() > 0.8
    assert victims["reasons"].str.contains(r"this terminal's .* fraud").mean() > 0.8
    assert 0.004 < flag_rate(scored) < 0.02


def test_entity_risk_is_used_only_if_labels_have_a_time(model, timeless):
    assert model.uses_entity_risk
    assert not timeless.uses_entity_risk


def test_a_column_of_codes_serves_the_trees_alone(model, scored, past, roles):
    through_bad = scored.filter(kind="processor")
    assert through_bad["flagged"].mean() > 0.7
    assert through_bad["reasons"].str.contains("this acquirer_id were fraud").mean() > 0.7
    assert len(model.catalogue) == len(askance.train(past.head(500), **roles).catalogue)


def test_a_silent_feed_is_not_innocence(model, timeless, future):
    late = pl.col("time") > future["time"].min() + timedelta(days=12)
    unfed, without_risk = (one.score(future).filter(late) for one in (model, timeless))
    assert 0.004 < flag_rate(unfed) < 0.02
    assert precision(unfed) > precision(without_risk) - 0.03


def test_a_degraded_answer_has_trees_of_its_own(model, future):
    rows = future.drop("time").head(3000)
    batch = model.decoder.batch(model.decoder.rows(rows.to_dicts()))
    found = model.score_batch(batch, future["time"].dt.epoch("s").to_numpy()[:3000] * 1.0, None)
    assert found.degraded
    assert found.flagged[rows["kind"] == "processor"].mean() > 0.7
    assert found.flagged[~rows["fraud"]].mean() < 0.02
    assert found.fraud_probabilities.sum() == pytest.approx(rows["fraud"].sum(), rel=0.4)


def test_the_chance_of_fraud_is_calibrated_on_later_payments(scored):
    for band in scored.with_columns(high=pl.col("fraud_probability") > 0.2).partition_by("high"):
        assert band["fraud_probability"].sum() == pytest.approx(band["fraud"].sum(), rel=0.35)


def test_what_no_label_resembles_is_still_flagged_and_explained(model, future):
    ordinary = future.filter(kind="genuine").drop("id").row(0, named=True)
    near, far = (model.score_one(ordinary | {"amount": amount}) for amount in (1e4, 1e9))
    assert near["flagged"]
    assert far["score"] > near["score"]
    assert far["reasons"][0]["field"] == "amount"
    assert model.score_one(ordinary | {"amount": 1e300})["score"] < 1
    assert far["baseline"] + sum(far["attributions"].values()) == pytest.approx(far["score"])


def test_with_a_vote_a_flag_still_means_that_detectors_agree(past, future, disputes, roles):
    voting = askance.train(past, labels=disputes, vote=2, **roles)
    assert not describe(voting)["uses_labels"]
    assert "--vote" in voting.provenance.notes[-1]


def test_labels_unrelated_to_anything_leave_the_detectors_alone(past, roles):
    noise = askance.train(past, labels=past.sample(150, seed=0).select("id"), **roles)
    assert describe(noise)["method"] == "detectors"
    assert "fraud_probability" not in noise.score(past.head(10)).columns


def test_labelled_fraud_teaches_no_habit(past, roles):
    """A card that was defrauded often enough would otherwise be used to it."""
    victim = past.filter(card="c1")
    attack = victim.tail(30).with_columns(
        pl.col("id") + 10**6,
        pl.col("time") + timedelta(hours=1),
        amount=2500.0,
        channel=pl.when(pl.int_range(30) > 20).then(pl.lit("moto")).otherwise("channel"),
    )
    model = askance.train(pl.concat([past, attack]), labels=attack.select("id"), vote=2, **roles)
    repeat = attack.tail(1).drop("id").with_columns(time=past["time"].max()).row(0, named=True)
    reasons = " ".join(reason["text"] for reason in model.score_one(repeat)["reasons"])
    assert "times this card's usual" in reasons
    assert not model.population.count(model.decoder.batch([model.decoder.row(repeat)]).tokens[0, 2])


def test_rows_of_one_id_train_once(past, roles):
    few = past.head(2000)
    twice = pl.concat([few, few.filter("fraud"), few.head(100)])
    options = roles | {"ignore": "kind", "label": "fraud"}
    once, again = (askance.train(rows, **options) for rows in (few, twice))
    assert again.provenance.frauds == few["fraud"].sum()
    assert again.score(past.tail(200))["score"].equals(once.score(past.tail(200))["score"])


def test_a_saved_model_scores_the_same_without_lightgbm(model, future, tmp_path):
    model.save(tmp_path / "m.askance")
    payment = future.with_columns(pl.col("time").cast(str)).row(0, named=True)
    program = (
        f"import askance, sys; print(askance.load(sys.argv[1]).score_one({payment})['score']);"
        "assert not {'lightgbm', 'sklearn', 'polars'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m.askance"])
    assert float(printed) == model.score_one(payment)["score"]


def test_validation_learns_only_what_was_known_when_its_test_began():
    rng = np.random.default_rng(0)
    clock, fraud = np.sort(rng.uniform(0, 100, 5000)), rng.random(5000) < 0.05
    folds = later_folds(Examples(np.arange(5000), fraud, np.ones(5000), clock), gap=10)
    assert len(folds) == 3
    for learned, tested in folds:
        assert clock[learned].max() < clock[tested].min() - 10


def test_a_trials_average_precision_is_scikit_learns():
    rng = np.random.default_rng(0)
    fraud = rng.random(2000) < 0.1
    values, weights = (rng.normal(size=2000) + fraud).round(1), np.where(fraud, 1, 7.0)
    trial = Trial(fraud, weights, {DETECTORS: values, TREES: values})
    expected = average_precision_score(fraud, values, sample_weight=weights)
    assert trial.average_precision(TREES) == pytest.approx(expected)
    assert trial.choice() == DETECTORS


def test_odds_recover_a_bent_curve_from_thinned_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 2.5, 200_000)
    chances = 1 / (1 + np.exp(5 - np.where(values > 3, 1.5 + values / 2, values)))
    fraud = rng.random(len(values)) < chances
    kept = fraud | (rng.random(len(values)) < 0.1)
    odds = fit_odds(values[kept], fraud[kept], np.where(fraud, 1, 10.0)[kept])
    usual = (values > -1) & (values < 7)
    np.testing.assert_allclose(odds.chances(values[usual]), chances[usual], rtol=0.25)


def test_a_number_that_genuine_payments_took_far_out_is_no_longer_strange():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.normal(size=(12_000, 4)), ["a", "b", "counter", "other"])
    risky = (rows["a"] * rows["b"]).abs() > 3
    burst = pl.Series(rng.random(len(rows)) < 0.004) * rng.uniform(20, 60, len(rows))
    rows = rows.with_columns(pl.col("counter") + burst, fraud=risky)
    model = askance.train(rows, label="fraud", detectors="iforest,mahalanobis")
    assert describe(model)["method"] == "trees"
    ordinary = dict.fromkeys(rows.columns, 0.1)
    assert not model.score_one(ordinary | {"counter": 60.0})["flagged"]
    assert model.score_one(ordinary | {"counter": 1e6})["flagged"]
    assert model.score_one(ordinary | {"other": 1e3})["flagged"]


@pytest.mark.parametrize("descending", [False, True])
def test_rows_sorted_by_label_are_not_taken_to_be_in_time_order(descending):
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)), ["a", "b", "c"])
    rows = rows.with_columns(fraud=(pl.col("a").abs() < 0.2) & (pl.col("b").abs() < 0.4))
    model = askance.train(rows.sort("fraud", descending=descending), label="fraud", detectors="gmm")
    assert precision(model.score(rows)) > 0.8


def test_until_learns_as_if_the_file_ended_with_that_day(payments, past, roles):
    options = roles | {"detectors": "iforest"}
    cut, whole = (
        askance.train(past, **options),
        askance.train(payments, until="2026-03-11", **options),
    )
    assert whole.score(payments.tail(500)).equals(cut.score(payments.tail(500)))
    assert f"{len(payments) - len(past):,} rows were left out" in " ".join(whole.provenance.notes)
    assert "until" not in tomllib.loads(inferred_toml(whole))
    with pytest.raises(askance.AskanceError, match="no payment lies before --until"):
        askance.train(past.head(500), until="2020-01-01", **options)
