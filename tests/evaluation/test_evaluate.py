import json
from collections import Counter
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import askance
from askance import AskanceError


def noted(found, text):
    return any(text in note for note in found.notes)


@pytest.mark.parametrize("shuffle", [False, True])
def test_figures_follow_from_what_score_gives(model, later, shuffle, monkeypatch):
    monkeypatch.setattr("askance.engine.table_scoring._CELLS_AT_ONCE", 5000)  # many pieces
    data = later.sample(fraction=1, shuffle=shuffle, seed=0)
    found = askance.evaluate(model, data, label="fraud")
    scored = model.score(data).with_row_index("row", offset=1)
    truth, scores = scored["fraud"], scored["score"]
    assert (found.rows, found.frauds, found.trained_on, found.notes) == (2000, 40, 0, [])
    assert found.roc_auc == pytest.approx(roc_auc_score(truth, scores))
    assert found.average_precision == pytest.approx(average_precision_score(truth, scores))

    flagged = scored.filter("flagged")
    assert found.flagged.alerts == len(flagged) == (scores > found.threshold).sum()
    assert found.flagged.precision == pytest.approx(flagged["fraud"].mean())
    assert found.flagged.recall == pytest.approx(flagged["fraud"].sum() / 40)
    for promise in found.flag_rates:
        within = scored["p_value"] <= promise.promised
        assert promise.achieved == pytest.approx(within.mean())
        assert promise.achieved_on_ordinary == pytest.approx(within.filter(~truth).mean())

    ranked = scored.sort("score", descending=True, maintain_order=True)
    assert [budget.alerts for budget in found.budgets] == [2, 10, 20, 40, 60, 100]
    for budget in found.budgets:
        caught = ranked["fraud"].head(budget.alerts).sum()
        assert budget.precision == pytest.approx(caught / budget.alerts)
        assert budget.recall == pytest.approx(caught / 40)
        assert budget.alerts_per_day == pytest.approx(budget.alerts / (1999 / 144))
    assert [
        (one.row, one.amount, one.fraud, " | ".join(one.reasons), one.keys["card"])
        for one in found.top
    ] == ranked.head(20).select(
        "row", "amount", "fraud", "reasons", "••" + pl.col("card").str.tail(4)
    ).rows()


def test_detectors_and_fields_follow_from_single_answers(past, later):
    model = askance.train(past.select("amount", "distance"), detectors="gmm,knn", flag_rate=0.05)
    data = later.select("amount", "distance", "fraud").head(500)
    found = askance.evaluate(model, data, label="fraud")
    answers = [model.score_one(row) for row in data.to_dicts()]
    for name, detector in found.detectors.items():
        own = pl.DataFrame([answer["detectors"][name] for answer in answers])
        assert detector.roc_auc == pytest.approx(roc_auc_score(data["fraud"], own["score"]))
        assert detector.flagged.alerts == own["flagged"].sum()
    flaggers = [tuple(n for n, d in one["detectors"].items() if d["flagged"]) for one in answers]
    assert {tuple(g.names): g.rows for g in found.agreement} == Counter(filter(None, flaggers))
    shares = [answer["attributions"] for answer in answers if answer["flagged"]]
    leading = Counter(max(share, key=share.get) for share in shares)
    assert {group.names[0]: group.rows for group in found.fields} == leading
    assert found.days is found.flagged.alerts_per_day is None


def test_blank_labels_are_counted_and_left_out(model, later, found):
    data = later.with_columns(fraud=pl.when(pl.int_range(pl.len()) < 1500).then("fraud"))
    partly, known = askance.evaluate(model, data, label="fraud"), model.score(data).head(1500)
    assert (partly.frauds, partly.unlabelled) == (30, 500)
    assert partly.roc_auc == pytest.approx(roc_auc_score(known["fraud"], known["score"]))
    assert partly.flagged.alerts == found.flagged.alerts
    assert partly.flagged.precision == pytest.approx(known.filter("flagged")["fraud"].mean())
    assert noted(partly, "blank in 500 of 2,000 rows")


def test_blanks_are_ordinary_where_only_frauds_are_marked(model, later, found):
    data = later.with_columns(fraud=pl.when("fraud").then(pl.lit("yes")))
    marked = askance.evaluate(model, data, label=" FRAUD")
    assert (marked.roc_auc, marked.budgets) == (found.roc_auc, found.budgets)
    assert noted(marked, "blanks (1,960) count as ordinary")


@pytest.mark.parametrize(
    ("value", "note"), [(0, "marks no row"), (1, "marks every row"), (None, "blank in every row")]
)
@pytest.mark.parametrize("rows", [1, 300])
def test_one_class_gets_a_note_and_no_ranking(model, later, tmp_path, value, note, rows):
    data = later.head(rows).with_columns(fraud=pl.lit(value, pl.Int8))
    found = askance.evaluate(model, data, label="fraud")
    assert found.roc_auc is found.average_precision is found.flagged.precision is None
    assert noted(found, note)
    json.dumps(found.to_dict(), allow_nan=False)
    found.write_report(tmp_path / "page.html")


def test_without_labels_the_rest_is_the_same(model, later, found):
    blind = askance.evaluate(model, later.drop("fraud"))
    assert blind.frauds is blind.roc_auc is blind.flagged.recall is None
    assert blind.flagged.alerts_per_day == found.flagged.alerts_per_day
    assert [one.row for one in blind.top] == [one.row for one in found.top]
    assert sum(blind.distribution.rows) == 2000


def test_it_says_when_rows_were_trained_on(model, past, later):
    seen = askance.evaluate(model, past)
    assert noted(seen, "trained on about 100%")
    mixed = askance.evaluate(model, pl.concat([past.tail(1000), later]))
    assert mixed.trained_on == pytest.approx(1 / 3, abs=0.06)


def test_a_label_that_the_model_reads_is_called_out(past, later):
    model = askance.train(past.select("amount", large="fraud"))
    found = askance.evaluate(model, later.select("amount", large="fraud"), label="large")
    assert noted(found, "reads large as an input")


@pytest.mark.parametrize("stray", [datetime(1999, 1, 1), datetime(2026, 1, 10)])
def test_a_stray_time_does_not_stretch_the_period(model, later, stray):
    data = later.with_columns(later["time"].clone().scatter(0, stray))
    assert askance.evaluate(model, data).days == pytest.approx(1998 / 144)


def test_dates_count_as_whole_days(past, later):
    columns = pl.col("time").dt.date(), "amount"
    model = askance.train(past.select(columns), time="time")
    assert askance.evaluate(model, later.select(columns).head(3 * 144)).days == 3


def test_the_dictionary_is_plain_json(found):
    plain = found.to_dict()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert plain["roc_auc_interval"][0] < plain["roc_auc"] < plain["roc_auc_interval"][1]
    assert (plain["flag_rate"], list(plain["detectors"])) == (0.03, ["gmm", "knn"])
    assert not isinstance(plain["average_precision"], np.generic)


def test_mistakes_are_named(model, later):
    with pytest.raises(AskanceError, match="did you mean 'fraud'"):
        askance.evaluate(model, later, label="frad")
    with pytest.raises(AskanceError, match=r"row 1: .* 'email' is not true or false"):
        askance.evaluate(model, later, label="email")
    with pytest.raises(AskanceError, match="no rows"):
        askance.evaluate(model, later.clear(), label="fraud")
