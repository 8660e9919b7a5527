import json

import numpy as np
import polars as pl
import pytest

import askance

FRAUD, FLAGGED = pl.col("fraud"), pl.col("flagged")


def mixed(frame):
    """A quarter are in yen, and one in seven is a refund."""
    row = pl.int_range(pl.len())
    yen = row % 4 == 3
    return frame.select(
        "fraud",
        amount=pl.col("amount") * (1 + 149 * yen) * (1 - 2 * (row % 7 == 0)),
        currency=pl.when(yen).then(pl.lit("JPY")).otherwise(pl.lit("GBP")),
    )


@pytest.fixture(scope="module", params=[1, -1], ids=["payments", "statement"])
def case(past, later, request):
    """A model, data, and the data scored, with what each row spends."""
    signed = pl.col("amount") * request.param
    roles = {"amount": "amount", "currency": "currency", "ignore": "fraud"}
    model = askance.train(mixed(past).with_columns(signed), **roles, detectors="gmm")
    data = mixed(later).with_columns(signed)
    return model, data, model.score(data).with_columns(value=signed.clip(0))


def test_money_is_summed_in_each_currency_without_refunds(case):
    model, data, scored = case
    found = askance.evaluate(model, data, label="fraud")
    assert [one.currency for one in found.money] == ["GBP", "JPY"]
    for one in found.money:
        sums = [
            scored.filter(among, kind, currency=one.currency)["value"].sum()
            for among in (True, FLAGGED)
            for kind in (True, FRAUD, ~FRAUD)
        ]
        assert list(vars(one).values())[1:] == pytest.approx(sums)
    blind = askance.evaluate(model, data).money[0]
    assert (blind.value_held, blind.good_value_held) == (found.money[0].value_held, None)


@pytest.mark.parametrize(("cost", "fee"), [(5, 15), (60, 0), (1e6, 0)])
def test_the_best_flag_rate_is_the_best_of_all_that_can_be_set(case, cost, fee, tmp_path):
    model, data, scored = case
    found = askance.evaluate(model, data, label="fraud", review_cost=cost, fraud_fee=fee)
    pounds = scored.filter(currency="GBP")
    p_values = pounds["p_value"].to_numpy()
    gains = np.where(pounds["fraud"], pounds["value"] + fee, 0) - cost
    best = max(gains[p_values <= rate].sum() for rate in (0, *p_values))
    assert found.savings.best_saved == pytest.approx(best)
    assert found.savings.saved == pytest.approx(gains[pounds["flagged"]].sum())
    assert (best > 0) == (cost < 1e6) == (found.savings.best_flag_rate > 0)
    if best:
        tuned = model.with_flag_rate(found.savings.best_flag_rate)
        again = askance.evaluate(tuned, data, label="fraud", review_cost=cost, fraud_fee=fee)
        assert again.savings.saved == pytest.approx(best)
        assert again.flagged == found.savings.best_flagged
    json.dumps(found.to_dict(), allow_nan=False)
    found.write_report(tmp_path / "page.html")


def test_card_precision_is_that_of_a_team_that_checks_k_cards_a_day(model, later):
    found = askance.evaluate(model, later, label="fraud", cards_per_day=4).card_precision[0]
    blocked, caught = set(), []
    for _, day in model.score(later).group_by(pl.col("time").dt.date(), maintain_order=True):
        cards = day.group_by("card").agg(pl.max("score", "fraud")).sort("score", descending=True)
        checked = [row for row in cards.rows() if row[0] not in blocked][:4]
        caught.append({card for card, _, fraud in checked if fraud})
        blocked |= caught[-1]
    assert (found.entity, found.k) == ("card", 4)
    assert found.caught_per_day == pytest.approx(len(blocked) / len(caught))
    assert 0 < found.precision == pytest.approx(len(blocked) / len(caught) / 4)
