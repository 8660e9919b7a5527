"""Each card against its own past, from files."""

import re
from datetime import datetime, timedelta

import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import askance
from askance import AskanceError
from askance.features.batch import events_of
from askance.features.from_table import TableDecoder
from askance.features.wording import plural
from askance.history.advance import unpack
from askance.history.seed import Replay
from askance.tables.table import open_table

ROLES = {"time": "time", "amount": "amount", "entity": ["card", "merchant"], "ignore": "fraud"}


@pytest.fixture(scope="module")
def calm(card_model, cards):
    """An unremarkable payment from just after training."""
    return card_model.score(cards[1].head(100)).sort("score").select(cards[1].columns).head(1)


def burst(payment, count, seconds):
    rows = pl.concat([payment] * count)
    step = pl.int_range(count)
    return rows.with_columns(
        time=pl.col("time") + pl.duration(seconds=step * seconds), id=pl.format("b{}", step)
    )


def test_history_finds_what_the_population_cannot(card_model, cards):
    past, future = cards
    flat = askance.train(past, ignore=["fraud", "card", "merchant"])
    with_history, without = (
        average_precision_score(future["fraud"], m.score(future)["score"])
        for m in (card_model, flat)
    )
    assert with_history > max(0.6, without + 0.2)


def test_a_burst_is_flagged_with_a_true_count(card_model, calm):
    scored = card_model.score(burst(calm, 40, 61).with_columns(merchant=None))
    assert not scored["flagged"][0]
    assert "7 payments on this card in the last hour" in scored["reasons"][6]
    assert "40 payments on this card in the last hour" in scored["reasons"][39]


def test_an_amount_is_judged_against_the_cards_own(card_model, cards):
    past = cards[0].filter(pl.len().over("card") > 40)
    usual = past.group_by("card").agg(pl.col("amount").median()).sort("amount")
    (thrifty, small), (lavish, large) = usual.row(0), usual.row(-len(usual) // 10)
    payment = cards[1].row(0, named=True) | {"amount": round(large), "merchant": None}
    answer = card_model.score_one(payment | {"card": thrifty})
    assert answer["flagged"]
    usual = re.search(r"times this card's usual ([\d.]+)$", answer["reasons"][0]["text"])
    assert float(usual[1]) == pytest.approx(small, rel=0.1)
    assert not card_model.score_one(payment | {"card": lavish})["flagged"]


def test_first_time_and_quiet_cards_are_not_suspicious(card_model, cards):
    future = cards[1].filter(~pl.col("fraud"))
    assert card_model.score(future.with_columns(card="id"))["flagged"].mean() < 0.015


@pytest.mark.parametrize("days", [0, 8, 400])
def test_the_flag_rate_holds_after_a_gap(card_model, cards, days):
    later = cards[1].with_columns(pl.col("time") + timedelta(days=days))
    assert 0.004 < card_model.score(later)["flagged"].mean() < 0.02


def test_rows_in_any_order_get_the_scores_of_time_order(card_model, cards):
    future = cards[1].unique("time", maintain_order=True)
    shuffled = card_model.score(future.sample(fraction=1, shuffle=True, seed=0))
    assert shuffled.sort("time").equals(card_model.score(future))
    assert not shuffled["time"].is_sorted()


def test_no_row_sees_its_own_future(card_model, cards):
    past = cards[0]
    whole = card_model.score(past)
    assert card_model.score(past.head(3000)).equals(whole.head(3000))
    together = card_model.score(pl.concat(cards))
    assert together.tail(len(cards[1])).equals(card_model.score(cards[1]))


@pytest.mark.parametrize("overlap", [20, 3000])
def test_rows_that_training_saw_are_not_counted_again(card_model, cards, overlap):
    again = cards[0].tail(overlap)
    scored = card_model.score(pl.concat([again, cards[1]]))
    assert scored.head(overlap).equals(card_model.score(again))
    assert scored.tail(-overlap).equals(card_model.score(cards[1]))


def test_new_rows_dated_within_training_all_count(card_model, cards):
    late = burst(cards[0].tail(1).with_columns(pl.col("amount") + 1), 6, 0)
    scored = card_model.score(pl.concat([late, cards[1]]))
    assert "7 payments on this card in the last minute" in scored["reasons"][5]


def test_with_dates_only_a_charge_repeated_on_the_last_day_is_new(cards):
    past = cards[0].with_columns(pl.col("time").dt.date())
    model, later = askance.train(past, **ROLES), cards[1].with_columns(pl.col("time").dt.date())
    repeated = model.score(pl.concat([past.tail(1), later]))
    assert repeated["score"][0] == model.score_one(past.row(-1, named=True))["score"]
    assert model.score(pl.concat([past.tail(2000), later])).tail(-2000).equals(model.score(later))


def test_a_statement_with_negative_debits_counts_them_as_spending(cards):
    past, future = (part.with_columns(-pl.col("amount")) for part in cards)
    signed = askance.train(past, **ROLES)
    rows = burst(future.head(1), 4, 10).with_columns(card=pl.lit("new"), amount=-50.0)
    rows = rows.with_columns(amount=pl.Series([-50.0, -50.0, 9000.0, -50.0]))
    batch = next(TableDecoder(signed.schema, signed.key, open_table(rows)).batches())[1]
    facts = Replay(2).observe(events_of(signed.schema, batch, batch.times))
    assert signed.named_values(["card.spend_1h"])(batch, facts).ravel().tolist() == [
        50,
        100,
        100,
        150,
    ]
    salary = signed.score_one(future.row(0, named=True) | {"amount": 9000})
    assert "spent" not in str(salary["reasons"])


def test_an_amount_like_the_cards_larger_ones_is_not_strange(card_model, calm):
    def last_score(amounts):
        rows = burst(calm, len(amounts), 86_400).with_columns(card=pl.lit("new"), merchant=None)
        return card_model.score(rows.with_columns(amount=pl.Series(amounts))).row(-1, named=True)

    assert last_score([1.0] * 30 + [40.0])["flagged"]
    assert not last_score([1.0, 1.0, 150.0] * 10 + [40.0])["flagged"]
    said = last_score([1.0, 1.0, 20.0] * 10 + [150.0])["reasons"]
    assert "150.00 is 150 times this card's usual 1.00, though some were 20.00 or more" in said


def test_scoring_records_nothing(card_model, calm):
    payment = calm.row(0, named=True)
    answers = [card_model.score_one(payment | {"id": index}) for index in range(5)]
    assert {answer["score"] for answer in answers} == {card_model.score(calm)["score"][0]}


def test_a_repeated_id_is_a_retry_and_identical_rows_without_one_all_count(card_model, calm):
    rows = pl.concat([calm] * 8)
    assert card_model.score(rows)["score"].n_unique() == 1
    assert "8 payments on this card" in card_model.score(rows.drop("id"))["reasons"][7]
    with pytest.raises(AskanceError, match=r"row 2 has the same id as .*row 1"):
        card_model.score(rows.with_columns(amount=pl.int_range(8)))


def test_one_wrong_clock_wrecks_nothing(cards, calm):
    stray = calm.with_columns(time=datetime(2099, 1, 1), id=pl.lit("stray"))
    model = askance.train(pl.concat([cards[0], stray]), **ROLES)
    assert model.provenance.last_time < datetime(2027, 1, 1).timestamp()
    assert len(model.history.seed.keys) > 600
    assert (
        "6 payments on this card in the last minute" in model.score(burst(calm, 6, 5))["reasons"][5]
    )


def test_idle_entities_are_left_out_of_the_model(cards):
    past = cards[0].with_columns(merchant=pl.lit("one"))
    old = past.with_columns(pl.col("time") - timedelta(days=400), card="old-" + pl.col("card"))
    model = askance.train(pl.concat([old, past]), **ROLES | {"entity": "card"})
    seed = model.history.seed
    cards = [key for key in seed.keys.tolist() if unpack(seed.get(key))["lifetime"]]
    assert len(cards) == past["card"].n_unique()


@pytest.mark.parametrize("key", [None, " ", "Guest", "00000"])
def test_placeholder_keys_neither_read_nor_write_history(cards, key):
    anonymous = pl.when(pl.int_range(pl.len()) % 15 == 0).then(pl.lit(key)).otherwise("card")
    past, future = (part.with_columns(card=anonymous) for part in cards)
    model = askance.train(past, **ROLES)
    assert model.score(future)["flagged"].mean() < 0.02
    assert any("6.7% of rows" in note for note in model.provenance.notes) == bool(
        key and key.strip()
    )


def test_dates_without_times_say_nothing_of_minutes(cards, calm):
    model = askance.train(cards[0].with_columns(pl.col("time").dt.date()), **ROLES)
    reasons = model.score(burst(calm, 20, 1))["reasons"]
    assert "20 payments on this card on the same day" in reasons[19]
    assert not re.search("minute|hour|second", " ".join(reasons))


def test_one_instant_scores_alike_however_it_is_written(cards, calm):
    model = askance.train(cards[0], timezone="America/New_York", **ROLES)
    spellings = [
        "2026-03-10 03:30:00",
        "2026-03-10T07:30:00Z",
        "2026-03-10T09:30+02:00",
        1773127800,
    ]
    payment = calm.row(0, named=True)
    scores = {model.score_one(payment | {"time": time})["score"] for time in spellings}
    assert len(scores) == 1
    assert scores.pop() > model.score_one(payment | {"time": "2026-03-10 14:00"})["score"]


def test_amounts_are_compared_within_a_currency(cards):
    yen = pl.int_range(pl.len()) % 10 == 0
    past, future = (
        part.with_columns(
            amount=pl.when(yen).then(pl.col("amount") * 150).otherwise("amount"),
            currency=pl.when(yen).then(pl.lit("JPY")).otherwise(pl.lit("GBP")),
        )
        for part in cards
    )
    model = askance.train(past, **ROLES)
    scored = model.score(future)
    assert scored.filter(currency="JPY")["flagged"].mean() < 0.04
    more = {"fee": pl.col("amount") * 0.02, "items": pl.int_range(pl.len()) % 7 + 1}
    fees = askance.train(past.with_columns(**more), **ROLES)
    assert fees.schema.names[:3] == ("amount", "fee", "items")
    assert fees.population.priced.tolist() == [True, True, False]
    assert fees.score(future.with_columns(**more)).filter(currency="JPY")["flagged"].mean() < 0.04
    payment = future.row(0, named=True) | {"amount": 4000}
    assert not model.score_one(payment | {"currency": "jpy"})["flagged"]
    assert model.score_one(payment | {"currency": "GBP"})["reasons"][0]["field"] == "amount"


def test_seven_is_one_card_however_it_is_typed(cards):
    numbered = cards[0].with_columns(pl.col("card").str.strip_prefix("card-").cast(pl.Float64))
    model = askance.train(numbered, **ROLES)
    payment = cards[1].row(0, named=True)
    scores = [model.score_one(payment | {"card": card})["score"] for card in (7, 7.0, "7", "007")]
    assert scores[0] == scores[1] == scores[2] != scores[3]


@pytest.mark.parametrize("spelling", ["gb", " GB ", "GB.", "\uff27\uff22"])
def test_a_category_is_known_however_it_is_typed(card_model, calm, spelling):
    payment = calm.row(0, named=True)
    typed, clean = (card_model.score_one(payment | {"country": text}) for text in (spelling, "GB"))
    assert typed == clean


def test_an_unseen_category_is_rare_and_said_to_be(card_model, calm):
    answer = card_model.score_one(calm.row(0, named=True) | {"country": "AQ"})
    assert answer["flagged"]
    assert (
        answer["reasons"][0]["text"]
        == "this country was never seen in training, so it counts as rare"
    )


def test_joined_columns_and_nested_objects(cards):
    split = cards[0].select(
        "amount",
        day=pl.col("time").dt.strftime("%F"),
        clock=pl.col("time").dt.strftime("%T"),
        payer=pl.struct(
            user="card", slot=pl.int_range(pl.len()) % 2, trusted=pl.col("amount") < 90
        ),
    )
    model = askance.train(split, time="day+clock", entity="payer.user+payer.slot")
    payment = split.tail(1).with_columns(day=pl.lit("2026-03-05"))
    answer = model.score_one(payment.row(0, named=True))
    assert set(answer["attributions"]) == {
        "amount",
        "payer.trusted",
        "payer.user+payer.slot",
        "day+clock",
    }
    assert answer["missing"] == []
    assert answer["score"] == model.score(payment)["score"][0]


@pytest.mark.parametrize("clock", [["Time"], []])
def test_a_date_in_three_columns_is_the_time(cards, clock):
    time = pl.col("time").dt
    parts = {"Year": time.year(), "Month": time.month(), "Day": time.day()}
    parts |= dict.fromkeys(clock, time.strftime("%T"))
    past, future = (rows.select("card", "amount", **parts) for rows in cards)
    whole = [rows.select("card", "amount", "time" if clock else time.date()) for rows in cards]
    model = askance.train(past, entity="card")
    scores = model.score(future)["score"]
    assert scores.equals(askance.train(whole[0], entity="card").score(whole[1])["score"])
    assert model.score_one(future.row(0, named=True))["score"] == scores[0]
    for spelled in ({"Month": "March", "Time": "9:05"}, {"Time": None}):
        row = future.row(0, named=True) | spelled
        assert model.score_one(row)["score"] == model.score(pl.DataFrame([row]))["score"][0]
    with pytest.raises(AskanceError, match=r"row 1: the value in column 'Day' is not a valid date"):
        model.score(future.with_columns(Day=32))


def test_counterparts_are_counted_in_plain_english():
    said = [plural(2, noun) for noun in ("card", "entity", "gateway", "ip address")]
    assert said == ["2 cards", "2 entities", "2 gateways", "2 ip addresses"]


def test_many_cards_on_one_merchant_are_named(card_model, calm):
    rows = burst(calm, 25, 100).with_columns(card=pl.format("new-{}", "id"), merchant=pl.lit("new"))
    scored = card_model.score(rows)
    assert scored["flagged"][-1]
    assert "24 other payments of about this size, from payers who are new" in scored["reasons"][-1]
