"""What `train` makes of each column, and what it refuses."""

import numpy as np
import polars as pl
import pytest

import askance
from askance import AskanceError

ROWS = 600
RNG = np.random.default_rng(0)
INDEX = np.arange(ROWS)
TIMES = pl.from_epoch(pl.Series(1_700_000_000 + INDEX * 4000))


def drawn(values):
    return RNG.choice(values, ROWS)


COLUMNS = {
    "Amount": (RNG.lognormal(3, 1, ROWS).round(2), "amount"),
    "currency": (drawn(["EUR", "GBP"]), "currency"),
    "event_time": (TIMES, "time"),
    "label_timestamp": (TIMES, "ignored"),
    "settled_at": (TIMES, "ignored"),
    "Time": (INDEX * 1.5, "ignored"),
    "row": (INDEX, "ignored"),
    "transaction_id": (RNG.permutation(ROWS) * 977, "ignored"),
    "Class": (drawn([0, 0, 0, 1]), "ignored"),
    "isFraud": (drawn([True, False]), "ignored"),
    "customerId": (drawn(200) + 5000, "ignored"),
    "pan": (4111_1111_0000_0000 + drawn(100), "ignored"),
    "misc": ([f"5500 0000 0000 {n:04}" for n in drawn(30)], "ignored"),
    "contact": ([f"p{n}@example.com" for n in drawn(30)], "ignored"),
    "billing_phone": (5_855_884_205 + drawn(40), "ignored"),
    "extra": (drawn(RNG.integers(2e9, 9e9, 40)), "ignored"),
    "first_name": (drawn(["Aa", "Bb"]), "ignored"),
    "memo": ([f"thanks for order {n}" for n in INDEX], "ignored"),
    "mcc": (drawn([5411, 5812, 7995]), "category"),
    "card_bin": (drawn([411111, 550000]), "category"),
    "postcode": (drawn(["01234", "98765"]), "category"),
    "merchant_name": (drawn(["a", "b", "c"]), "category"),
    "is_online": (drawn(["yes", "no"]), "boolean"),
    "num_items": (drawn(5), "number"),
    "card_age_days": (drawn(900), "number"),
    "prior_chargebacks": (drawn(3), "number"),
    "response_time": (RNG.lognormal(0, 1, ROWS), "number"),
    "payout": ([f"po_{n // 40}" for n in INDEX], "ignored"),
    "balance": (RNG.normal(20, 30, ROWS).cumsum(), "ignored"),
    "tx_month": (drawn(12) + 1, "ignored"),
    "card4": (drawn(["visa", "mastercard"]), "category"),
    "fraude": (drawn([0, 0, 0, 1]), "ignored"),
    "provider": (np.where(INDEX < 300, "old", "new"), "category"),
    "statement": (np.where(INDEX < 400, "January", "February"), "ignored"),
    "period": (["2023-Q4"] * ROWS, "ignored"),
    "fiscal_year": ([2023] * ROWS, "ignored"),
    "Card Last4": (drawn(9000) + 1000, "ignored"),
    "is_new_device": (drawn(2), "number"),
    "source_account": (drawn(90) * 311, "ignored"),
    "id_cliente": (drawn(90), "ignored"),
    "idade_cliente": (drawn(60) + 18, "number"),
    "foreign_currency": (drawn(["THB", "USD"]), "category"),
    "duration": ([f"00:{n:02}:30" for n in drawn(60)], "ignored"),
    "logins_last24": (drawn(9), "number"),
    "nothing": ([None] * ROWS, "ignored"),
}
FRAME = pl.DataFrame({name: values for name, (values, _) in COLUMNS.items()})


def roles(**options):
    return {told.column: told for told in askance.train(FRAME, **options).provenance.roles}


def test_each_column_gets_its_role():
    found = roles(history=False)
    assert {name: told.role for name, told in found.items()} == {
        name: role for name, (_, role) in COLUMNS.items()
    }
    assert "--entity customerId" in found["customerId"].why
    assert "--id transaction_id" in found["transaction_id"].why


def test_options_overrule_in_any_letter_case():
    found = roles(numeric="ROW", categorical="num_items", ignore="mcc", entity="pan")
    assert [found[name].role for name in ("row", "num_items", "mcc", "pan")] == [
        *("number", "category", "ignored", "entity")
    ]


def test_a_column_that_follows_the_time_is_kept_when_asked_for():
    found = roles(categorical="payout", numeric="balance")
    assert (found["payout"].role, found["balance"].role) == ("category", "number")


def test_a_file_sorted_by_a_category_keeps_it():
    frame = FRAME.select("Amount", "payout", time=TIMES.dt.truncate("1y"))
    assert "payout" in askance.train(frame).schema.names


def test_the_amount_is_a_pair_of_columns_and_its_currency_is_known_by_its_codes():
    refund = pl.int_range(ROWS) % 20 == 0
    frame = FRAME.select(
        gross_debit=pl.when(refund).then("Amount"),
        gross_credit=pl.when(~refund).then("Amount"),
        moeda="currency",
        time=45_000 + pl.int_range(ROWS) / 24,
    )
    found = [told.role for told in askance.train(frame).provenance.roles]
    assert found == ["amount", "amount", "currency", "time"]


def test_a_foreign_currency_is_not_the_billed_amounts():
    assert not askance.train(FRAME.select("Amount", "foreign_currency")).schema.has_currency


@pytest.mark.parametrize(
    ("day", "chosen"),
    [
        (TIMES.dt.day(), "year+month+day+time"),
        (TIMES.dt.weekday(), "opened+time"),
        (TIMES.dt.ordinal_day(), "opened+time"),
    ],
)
def test_parts_of_a_date_are_the_time_only_if_they_make_one(day, chosen):
    clock = TIMES.dt.strftime("%T")
    parts = {"year": TIMES.dt.year(), "month": TIMES.dt.strftime("%B"), "day": day}
    frame = FRAME.select("Amount", posting_time=clock, time=clock, opened=TIMES.dt.date(), **parts)
    assert askance.train(frame).schema.time.name == chosen


def test_an_original_amount_in_mixed_currencies_is_left_out():
    abroad = INDEX % 10 == 0
    frame = FRAME.select(
        billing_amount="Amount",
        billing_currency=pl.lit("GBP"),
        original_amount=pl.col("Amount") * np.where(abroad, 150, 1),
        original_currency=pl.Series(np.where(abroad, "JPY", "GBP")),
    )
    found = [told.role for told in askance.train(frame).provenance.roles]
    assert found == ["amount", "currency", "ignored", "category"]


def test_an_array_is_all_quantities_even_when_sorted():
    rows = np.column_stack([np.arange(300.0), RNG.normal(size=300)])
    assert askance.train(rows).schema.names == ("x0", "x1")


def test_pandas_gives_the_model_that_polars_does():
    frame = FRAME.select("Amount", "mcc", "event_time", "merchant_name")
    assert askance.train(frame.to_pandas()).score(frame).equals(askance.train(frame).score(frame))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.head(50), {}, "50 rows are too few .* at least 100.*--flag-rate to 0.02"),
        (FRAME.head(0), {}, "no rows"),
        (FRAME.select("row", "memo"), {}, "no column can be used.*--numeric"),
        (FRAME, {"amount": "Amont"}, "no column 'Amont'; did you mean 'Amount'"),
        (FRAME, {"amount": "Amount", "ignore": "Amount"}, "both --amount and --ignore"),
        (FRAME, {"amount": "memo"}, "row 1.*'memo'"),
        (FRAME, {"numeric": "nothing"}, "'nothing' has no values"),
        (FRAME.select("Amount", "pan"), {"entity": "pan"}, "--time"),
        (FRAME.select("pan", step="row"), {"entity": "pan", "time": "step"}, "unknown length"),
        (FRAME.select("payout", "event_time"), {}, "no column can be used.*follows the time"),
        (FRAME, {"timezone": "Mars/Olympus"}, "not a time zone"),
        (FRAME, {"detectors": "forest"}, "not a detector; choose from iforest"),
        (FRAME, {"settings": {"knn": {"kk": 3}}}, "no setting 'kk'; it has k"),
        (FRAME, {"settings": {"knn": {"k": "many"}}}, "knn.k"),
        (FRAME, {"settings": {"kde": {"k": 3}}}, "not among --detectors"),
        (FRAME, {"vote": 6}, "--vote"),
        (FRAME, {"flag_rate": 1}, "between 0 and 1"),
        (FRAME, {"id": "mcc"}, "same mcc"),
    ],
)
def test_mistakes_get_a_message_that_says_what_to_do(frame, options, message):
    with pytest.raises(AskanceError, match=message):
        askance.train(frame, **options)


def test_scoring_the_wrong_table_is_refused():
    with pytest.raises(AskanceError, match=r"lacks columns.*Amount"):
        askance.train(FRAME).score(FRAME.drop("Amount"))


def priced(tmp_path, name, signs, **more):
    amounts = [
        sign.format(f"{amount:.2f}")
        for sign, amount in zip(np.resize(signs, ROWS), FRAME["Amount"], strict=True)
    ]
    pl.DataFrame({"amount": amounts, "num_items": FRAME["num_items"], **more}).write_csv(
        tmp_path / name
    )
    return tmp_path / name


def test_amounts_in_two_currencies_are_not_taken_for_one(tmp_path):
    dollars, yen = priced(tmp_path, "a.csv", ["${}"]), priced(tmp_path, "b.csv", ["{} JPY"])
    mixed = priced(tmp_path, "c.csv", ["${}", "{}", "¥{}"])
    for data, place in ((mixed, "c.csv, row 4"), ([dollars, yen], "b.csv, row 2")):
        for job in (askance.train, askance.train(dollars).score):
            with pytest.raises(AskanceError, match=f"{place}: .*'amount' has another currency"):
                job(data)


def test_one_currency_in_two_spellings_or_a_currency_column_is_fine(tmp_path):
    plain = priced(tmp_path, "a.csv", ["{}"])
    spelled = priced(tmp_path, "b.csv", ["${}", "{} USD", "{}"])
    assert askance.train(spelled).score(plain).equals(askance.train(plain).score(plain))
    codes = np.resize(["USD", "JPY"], ROWS)
    plain = priced(tmp_path, "a.csv", ["{}"], currency=codes)
    signed = priced(tmp_path, "b.csv", ["${}", "¥{}"], currency=codes)
    assert askance.train(signed).version == askance.train(plain).version
