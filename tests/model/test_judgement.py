"""Attacks and honest surges, on one seed of the scenario benchmark, and the truth of reasons."""

import re

import numpy as np
import polars as pl
import pytest

import askance
from askance.features.batch import events_of
from askance.features.from_table import TableDecoder
from askance.history.seed import Replay
from askance.tables.table import open_table
from askance.training.simulation import simulate_payments, things_to_try
from scenarios import SCENARIOS, STEADY, Trial, as_attack, share
from traffic import DAY, ROLES, dated

SEED = 101


@pytest.fixture(scope="module")
def trial():
    return Trial(SEED)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_attacks_are_caught_and_the_honest_are_spared(trial, scenario):
    trial.rng = trial.town.rng = np.random.default_rng(SEED)
    for name, target, flagged in scenario(trial):
        low, high = (0.005, 0.02) if target == STEADY else target  # which is for a mean of seeds
        assert low <= flagged <= high, name


def test_one_burst_in_a_small_file_hides_no_other_fraud(trial):
    past = trial.past.filter(pl.col("card").str.contains(r"^card-\d\d$"))
    burst = trial.burst(trial.times(40, 5, 20, trial.end - 5), 10)
    model = trial.trained(pl.concat([past, burst]))
    assert re.search(r"4\d rows are in 1 episode", " ".join(model.provenance.notes))
    stolen = trial.town.payments(np.arange(20, 60), trial.times(40, 600, 900))
    assert share(trial.flags(as_attack(stolen, amount=pl.col("amount") * 10), model=model)) > 0.85


def test_a_venue_is_known_by_its_name_or_else_by_its_traffic(trial):
    assert [trial.model.schema.entities[at].name for at in trial.model.schema.venues] == [
        "merchant"
    ]
    rows = dated(trial.past.filter(pl.col("time") < 10 * DAY)).select(
        "time", "amount", a="merchant", b="card"
    )
    assert askance.train(rows, **ROLES | {"entity": ["a", "b"]}).schema.venues == (0,)


def test_named_features_count_this_payment_and_are_unknown_without_a_key(trial):
    model = trial.model
    rows = trial.burst(trial.times(3, 5, 6)).with_columns(
        card=pl.Series(["fresh", "fresh", None]), amount=pl.Series([10.0, 30.0, 5.0])
    )
    batch = next(TableDecoder(model.schema, model.key, open_table(dated(rows))).batches())[1]
    facts = Replay(3).observe(events_of(model.schema, batch, batch.times))
    read = model.named_values(["card.count_1h", "card.spend_1h", "card.amount_ratio"])
    np.testing.assert_array_equal(read(batch, facts), [[1, 10, np.nan], [2, 40, 3], [np.nan] * 3])
    assert np.isnan(read(batch, None)).all()


def test_a_narrow_range_gets_enough_digits():
    rates = np.random.default_rng(0).uniform(1.0801, 1.0803, 400).round(5)
    model = askance.train(pl.DataFrame({"fx_rate": rates}))
    (reason,) = model.score_one({"fx_rate": 1.0804})["reasons"]
    assert reason["text"] == "fx_rate is 1.0804, above the usual range of 1.0801 to 1.0803"


def test_every_flag_has_a_reason_and_none_blames_an_even_hour_or_boolean():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(np.sort(rng.integers(1.7e9, 1.703e9, 3000)))),
            "online": rng.random(3000) < 0.5,
            "amount": rng.uniform(10, 20, 3000).round(2),
        }
    )
    reasons = askance.train(rows, flag_rate=0.2).score(rows).filter("flagged")["reasons"]
    assert len(reasons) > 300
    assert reasons.str.len_chars().min() > 0
    assert not reasons.str.contains("of payments are|online").any()


def test_a_score_of_zero_has_no_sign():
    rows = pl.DataFrame({"amount": [5.0] * 200})
    assert not np.signbit(askance.train(rows).score(rows)["score"].to_numpy()).any()


def test_labelled_fraud_teaches_no_habit():
    past = simulate_payments(cards=100, days=40).filter(~pl.col("fraud"))
    attack = pl.concat([past.tail(1)] * 60).with_columns(
        pl.col("time") - pl.duration(days=3, seconds=pl.int_range(60) * 900),
        country=pl.lit("AQ"),
        amount=400.0,
        fraud=True,
    )
    model = askance.train(
        pl.concat([past, attack]).drop("id"), label="fraud", **ROLES | {"entity": "card"}
    )
    repeat = attack.head(1).with_columns(pl.col("time") + pl.duration(days=10))
    (said,) = model.score(repeat)["reasons"]
    usual = past.filter(card=repeat["card"][0])["amount"].median()
    assert float(re.search(r"usual ([\d.]+)", said)[1]) == pytest.approx(usual, rel=0.15)


def test_the_demos_payments_do_what_their_headings_say(card_model, cards):
    for heading, run in things_to_try(cards[0], card_model).items():
        flags = card_model.score(pl.DataFrame(run))["flagged"]
        assert flags[-1] == (", flagged" in heading), heading
        assert flags.any() == flags[-1]
