from datetime import date, datetime, timedelta

import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import askance
from askance import AskanceError

TIME, FRAUD = pl.col("time"), pl.col("fraud")


def noted(found, text):
    return any(text in note for note in found.notes)


def figures(found):
    return found.rows, found.frauds, found.average_precision, found.flagged, found.budgets


def test_a_file_of_frauds_measures_as_the_column_does(model, later, found):
    disputes = pl.concat([later.filter(FRAUD).select("id"), pl.DataFrame({"id": ["elsewhere"]})])
    joined = askance.evaluate(model, later.drop("fraud"), labels=disputes)
    assert figures(joined) == figures(found)
    assert (joined.coverage.labelled, joined.coverage.assumed_genuine) == (40, 1960)
    assert noted(joined, "1 of 41 labels match no payment")
    with pytest.raises(AskanceError, match="none of the 1 labels"):
        askance.evaluate(model, later, labels=disputes.tail(1))


def test_one_id_is_one_payment_in_every_figure_and_list(model, later, found):
    data = pl.concat([later, *[later.filter(FRAUD)] * 2])
    repeated = askance.evaluate(model, data, label="fraud")
    assert repeated.to_dict() | {"notes": []} == found.to_dict()
    assert noted(repeated, "80 rows repeat the id")
    assert askance.evaluate(model, data).flagged.alerts == found.flagged.alerts


def test_of_conflicting_labels_the_later_stands_or_else_fraud(model, later, found):
    both = pl.concat([later.filter(FRAUD).head(5).with_columns(fraud=False), later])
    undated = askance.evaluate(model, both, label="fraud")
    assert figures(undated) == figures(found)
    assert noted(undated, "5 ids have conflicting labels")
    wait = pl.duration(minutes=(pl.int_range(pl.len()) < 5).cast(int))
    assert (
        askance.evaluate(model, both.with_columns(known_at=TIME + wait), label="fraud").frauds == 35
    )


def test_a_last_stretch_without_frauds_is_named_and_left_out(model, later):
    early = datetime(2026, 1, 29) > TIME
    stopped = askance.evaluate(model, later.with_columns(FRAUD & early), label="fraud")
    last = later.filter(FRAUD & early)["time"].max()
    expected = askance.evaluate(model, later.filter(TIME.le(last)), label="fraud")
    assert stopped.flagged.precision == expected.flagged.precision
    assert noted(stopped, "probably not labelled yet")
    assert noted(stopped, f"--until '{last + timedelta(minutes=10)}'")


def test_young_payments_are_left_out_with_their_first_frauds(model, later):
    disputes = later.filter(FRAUD).select("id")
    found = askance.evaluate(model, later, labels=disputes, label_delay="3d")
    settled = model.score(later).filter(TIME.le(TIME.max() - timedelta(days=3)))
    assert (found.rows - found.unlabelled, found.frauds) == (len(settled), settled["fraud"].sum())
    assert found.flagged.precision == pytest.approx(settled.filter("flagged")["fraud"].mean())
    assert noted(found, f"with its {40 - found.frauds} known frauds")


def test_labels_from_reviewing_flags_alone_are_called_out(model, later):
    reviewed = model.score(later).filter("flagged").select("id", label="fraud")
    found = askance.evaluate(model, later, labels=reviewed)
    assert (found.coverage.of_flagged, found.coverage.of_unflagged) == (1, 0)
    assert found.coverage.unknown == 2000 - len(reviewed)
    assert noted(found, "cover 100.0% of flagged payments and 0% of the others")


def test_a_declined_payment_without_a_label_is_not_genuine(model, later):
    declined = pl.col("amount") > 50
    data = later.with_columns(outcome=pl.when(declined).then(pl.lit("decline")))
    found = askance.evaluate(model, data, labels=later.filter(FRAUD).select("id"))
    assert (found.frauds, found.unlabelled) == (40, len(later.filter(declined & ~FRAUD)))
    assert noted(found, "were declined and have no label")


@pytest.mark.parametrize("until", ["2026-01-31", date(2026, 1, 31), "2026-02-01 00:00"])
def test_a_period_is_measured_with_the_history_of_all_rows(model, later, until):
    found = askance.evaluate(model, later, label="fraud", since="2026-01-26", until=until)
    scored = model.score(later).with_row_index("row", offset=1)
    scored = scored.filter(TIME.dt.date().is_between(date(2026, 1, 26), date(2026, 1, 31)))
    assert found.rows == 6 * 144
    expected = average_precision_score(scored["fraud"], scored["score"])
    assert found.average_precision == pytest.approx(expected)
    best = scored.sort("score", descending=True, maintain_order=True).head(20)
    assert [(one.row, one.score) for one in found.top] == best.select("row", "score").rows()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "March"}, "--since is not a valid date"),
        ({"until": ""}, "--until is not a valid date"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "must come before"),
        ({"since": "2030-01-01"}, "no payment lies between"),
        ({"label_delay": "7d"}, "needs --label"),
        ({"review_cost": 5}, "needs --label"),
        ({"label": "fraud", "fraud_fee": 5}, "needs --review-cost"),
        ({"label": "fraud", "review_cost": float("nan")}, "0 or more"),
        ({"cards_per_day": 0}, "at least 1"),
    ],
)
def test_bad_options_are_named(model, later, options, message):
    with pytest.raises(AskanceError, match=message):
        askance.evaluate(model, later, **options)


def test_an_id_that_was_only_inferred_may_name_several_payments(past, later):
    model = askance.train(past.select("id", "time", "amount"), detectors="gmm")
    assert model.schema.id_inferred
    data = later.with_columns(id=pl.int_range(pl.len()) % 1000)
    found = askance.evaluate(model, pl.concat([data, data.filter(FRAUD)]), label="fraud")
    assert (found.rows, found.frauds) == (2000, 40)


def test_reliability_sums_the_chances_that_score_gives(past, later, found, tmp_path):
    # Frauds that only labels can reveal.
    columns = "amount", "distance", pl.col("distance").is_between(10, 10.4).alias("fraud")
    model = askance.train(past.select(columns), label="fraud", detectors="gmm")
    later = later.select(columns)
    taught, scored = askance.evaluate(model, later, label="fraud"), model.score(later)
    assert sum(band.rows for band in taught.reliability) == 2000
    for band in taught.reliability:
        chance = pl.col("fraud_probability")
        rows = scored.filter(chance.is_between(band.low, band.high))
        expected = len(rows), rows["fraud_probability"].sum(), rows["fraud"].sum()
        assert (band.rows, band.expected, band.frauds) == pytest.approx(expected)
    taught.write_report(tmp_path / "page.html")
    assert 'aria-label="Reliability"' in (tmp_path / "page.html").read_text()
    assert found.reliability == []
