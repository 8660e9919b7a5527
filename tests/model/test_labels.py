import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import askance


def subtle_fraud(rows, seed):
    """One row in a hundred is shifted a little in four of twelve columns."""
    rng = np.random.default_rng(seed)
    values, fraud = rng.normal(size=(rows, 12)), rng.random(rows) < 0.01
    values[fraud, :4] += 1.8
    return pl.DataFrame(values, [f"v{index}" for index in range(12)]).with_columns(fraud=fraud)


PAST, FUTURE = subtle_fraud(20_000, 0), subtle_fraud(20_000, 1)


def precision(model):
    return average_precision_score(FUTURE["fraud"], model.score(FUTURE)["score"])


@pytest.fixture(scope="module")
def unaided():
    return askance.train(PAST, ignore="fraud")


@pytest.fixture(scope="module")
def aided():
    known = pl.when(pl.col("fraud") & (pl.col("fraud").cum_sum() <= 20)).then(pl.lit("Yes"))
    return askance.train(PAST.with_columns(fraud=known), label="fraud")


def test_twenty_labels_go_a_long_way(unaided, aided):
    assert precision(aided) > 2 * precision(unaided)
    assert aided.score(FUTURE.filter(~pl.col("fraud")))["flagged"].mean() < 0.015


def test_attributions_name_what_the_labels_taught_and_add_up(aided):
    answer = aided.score_one({f"v{index}": 2.2 * (index < 4) for index in range(12)})
    ranked = sorted(answer["attributions"], key=answer["attributions"].get)
    assert answer["flagged"]
    assert set(ranked[-4:]) == {"v0", "v1", "v2", "v3"}
    assert answer["baseline"] + sum(answer["attributions"].values()) == pytest.approx(
        answer["score"]
    )


@pytest.mark.parametrize("column", ["v0", "v9"])
def test_an_anomaly_unlike_any_labelled_fraud_is_still_flagged(aided, column):
    ordinary = {f"v{index}": 0.0 for index in range(12)}
    near, far = (aided.score_one(ordinary | {column: value}) for value in (-15.0, -1e9))
    assert near["flagged"]
    assert near["reasons"][0]["field"] == column
    assert far["score"] > near["score"]


@pytest.mark.parametrize("count", [0, 1, 30])
def test_labels_that_teach_nothing_do_no_harm(unaided, count):
    noise = askance.train(PAST.with_columns(fraud=pl.int_range(pl.len()) < count), label="fraud")
    assert noise.scorer.blend.logistic is None
    assert precision(noise) > 0.8 * precision(unaided)


def test_a_label_that_is_neither_yes_nor_no_is_refused():
    labels = pl.when(pl.int_range(pl.len()) == 7).then(pl.lit("maybe")).otherwise(pl.lit("no"))
    with pytest.raises(askance.AskanceError, match=r"row 8.*fraud"):
        askance.train(PAST.with_columns(fraud=labels), label="fraud")
