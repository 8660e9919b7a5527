"""Roles that rest on values, and the id and entities that `train` finds for itself."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance.features.from_json import InvalidTransactionError, JsonDecoder
from askance.features.schema import Field, Schema
from askance.tables.options import Spelling

ROWS = 400
RNG = np.random.default_rng(0)
INDEX = np.arange(ROWS)
PRICE = RNG.lognormal(3, 1, ROWS).round(2)
FEE = (0.3 + 0.03 * PRICE).round(2)
FAILED = INDEX % 20 == 3
PAYMENTS = pl.DataFrame(
    {
        "id": [f"t{n}" for n in INDEX],
        "time": pl.from_epoch(pl.Series(1_700_000_000 + INDEX * 4000)),
        "amount": PRICE,
        "card": [f"c{n}" for n in RNG.integers(30, size=ROWS)],
    }
)


@pytest.mark.parametrize(
    ("columns", "amount"),
    [
        ({"aa": FEE, "bb": PRICE + FEE, "cc": PRICE}, "bb"),
        ({"aa": 9000 - PRICE.cumsum(), "bb": PRICE}, "bb"),
        ({"aa": RNG.integers(18, 80, ROWS), "bb": (PRICE * 150).round()}, "bb"),
        ({"Discount Amount": FEE, "Subtotal": PRICE - FEE, "Total": PRICE + 5 - FEE}, "Total"),
        ({"aa": RNG.normal(size=ROWS), "distance": PRICE}, None),
    ],
)
def test_the_amount_is_known_by_how_sums_relate(read, columns, amount):
    found = read(PAYMENTS.select("time", **columns))
    assert [field.name for field in found.schema.having("amount")] == [amount] * bool(amount)
    assert ("--amount" in found.notes) == (amount is None)


def test_what_is_known_only_afterwards_is_ignored(read):
    afterwards = {
        "aa": np.where(FAILED, "Failed", "Paid"),
        "bb": np.where(FAILED, "Blocked.", "Done."),
        "cc": np.where(FAILED, 0, FEE),
        "Risk Level": RNG.choice(["Low", "High"], ROWS),
        "Decline Reason": np.where(FAILED, "stolen", None).tolist(),
        "vendorScore": RNG.random(ROWS),
    }
    before = {
        "CVC Status": RNG.choice(["ok", "failed"], ROWS),
        "credit_score": RNG.integers(300, 800, ROWS),
        "prior_declines": RNG.integers(3, size=ROWS),
    }
    roles = read(pl.DataFrame({"amount": PRICE, **afterwards, **before})).roles
    assert {column for column, role in roles.items() if role == "ignored"} == set(afterwards)


def test_keys_and_their_fragments_are_no_quantities(read):
    keys = {
        "aa": RNG.choice(RNG.integers(400_000, 480_000, 10), ROWS),
        "bb": RNG.choice(RNG.uniform(1e18, 9e18, 30), ROWS),
        "cc": RNG.integers(10_000, size=ROWS),
        "dd": np.where(FAILED, "web", "1234567"),
        "Unnamed: 0": RNG.permutation(ROWS * 3)[:ROWS],
        "Card Exp Month": RNG.integers(1, 13, ROWS),
    }
    found = read(pl.DataFrame({"amount": PRICE, "items": RNG.integers(9, size=ROWS), **keys}))
    assert [field.name for field in found.schema.having("number")] == ["items"]
    assert found.roles["dd"] == "category"


def test_a_column_that_gives_the_label_away_is_held_out(read):
    frame = PAYMENTS.with_columns(
        fraud=FAILED,
        desk=pl.Series(np.where(FAILED, "x", RNG.choice(["y", "z"], ROWS))),
        wait=pl.when(pl.Series(FAILED)).then(pl.Series(RNG.random(ROWS))),
        hint=RNG.normal(2.0 * FAILED),
        town=pl.Series([f"town {n}" for n in RNG.integers(45, size=ROWS)]),
    )
    found = read(frame, label="fraud")
    assert {column for column, why in found.why.items() if "perfectly" in why} == {"desk", "wait"}
    assert "desk predicts the labels almost perfectly" in found.notes
    assert "desk" in read(frame, label="fraud", categorical="desk").schema.names


@pytest.mark.parametrize(
    ("frame", "options", "id_columns", "entities"),
    [
        (PAYMENTS, {}, ("id",), ["card"]),
        (PAYMENTS, {"history": False}, (), []),
        (PAYMENTS, {"ignore": ["id", "card"]}, (), []),
        (PAYMENTS.with_columns(till=INDEX % 7), {"entity": "till"}, ("id",), ["till"]),
        (PAYMENTS.drop("time"), {}, ("id",), []),
        (PAYMENTS.with_columns(id=INDEX % (ROWS - 1)), {}, (), ["card"]),
        (pl.concat([PAYMENTS, PAYMENTS.head(9)]), {}, ("id",), ["card"]),
        (PAYMENTS.rename({"id": "No."}), {}, (), ["card"]),
        (PAYMENTS.with_columns(card=RNG.choice(["visa", "amex"], ROWS)), {}, ("id",), []),
        (PAYMENTS.with_columns(card=pl.lit("guest")), {}, ("id",), []),
    ],
)
def test_an_id_and_entities_are_used_where_they_are_clear(
    read, frame, options, id_columns, entities
):
    schema = read(frame, **options).schema
    assert (schema.id_columns, [field.name for field in schema.entities]) == (id_columns, entities)


def test_a_card_number_is_never_taken_for_the_id(read):
    def with_check_digit(stem):
        total = sum(sum(divmod(int(d) * (2 - at % 2), 10)) for at, d in enumerate(stem[::-1]))
        return f"{stem}{-total % 10}"

    cards = [with_check_digit(f"411111{n * 7919:09}") for n in INDEX]
    assert read(PAYMENTS.with_columns(id=pl.Series(cards))).schema.id_columns == ()


KEYS = st.sampled_from(["a", "b-1", " a", "7.0", 7, "guest", "a\nb", "é", "", None, True, 1.5])
RECORDS = st.fixed_dictionaries(
    {
        "amount": st.sampled_from([1, 2.5, "3.5", 4e15, None, True]),
        "time": st.sampled_from(["2024-01-31T10:00:00Z", "31 Jan 2024", 1.7e9, None, "soon"]),
        **dict.fromkeys(("id", "card", "shop"), KEYS),
    }
)
FIELDS = (("amount",), "amount"), (("card",), "entity"), (("card", "shop"), "category")
SCHEMA = Schema(
    tuple(Field(*field, spelling=Spelling(True, ".")) for field in (*FIELDS, (("time",), "time"))),
    ("id",),
)


@given(RECORDS, st.sampled_from(["amount", "time", "id", "card", "shop"]))
def test_a_list_of_records_is_decoded_as_each_would_be(odd, name):
    usual = {"amount": 1.5, "time": "2024-01-31 10:00", "id": 5, "card": "c", "shop": "s"}
    decoder, records = JsonDecoder(SCHEMA, b"key"), [usual] * 5 + [usual | {name: odd[name]}]

    def outcome(decode):
        try:
            return repr(decode())  # NaN is not equal to itself
        except InvalidTransactionError as error:
            return error.problems

    assert outcome(lambda: decoder.rows(records)) == outcome(lambda: [*map(decoder.row, records)])
