from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance import AskanceError
from askance.engine.labels import read_labels
from askance.engine.row_labels import table_labels
from askance.features.schema import Field, Schema
from askance.tables.options import ReadOptions
from askance.tables.table import open_table

DAY = 86_400
START = datetime(2026, 1, 1)
FIELDS = (Field(("amount",), "amount"), Field(("time",), "time"))
SCHEMA = Schema(FIELDS, ("payment",))


def day(number):
    return START + timedelta(days=number)


def payments(rows=100, per_day=1, **more):
    times = [day(row / per_day) for row in range(rows)]
    return pl.DataFrame({"payment": range(rows), "time": times, "amount": 1.0, **more})


def joined(rows, labels=None, label=None, delay=None):
    labels = None if labels is None else read_labels(pl.DataFrame(labels), SCHEMA)
    return table_labels(open_table(rows), SCHEMA, b"", label, labels, delay)


@pytest.mark.parametrize("ids", [[7, 9], [7.0, 9.0], ["7", " 9.0"]])
def test_ids_of_any_type_join_alike(ids):
    found = joined(payments(), {"id": ids, "label": [True, False]})
    assert found.values[[7, 9]].tolist() == [1, 0]
    assert np.isnan(found.values).sum() == 98


def test_an_export_of_disputes_is_all_fraud_and_joins_by_the_models_id():
    found = joined(payments(), {"id": [1, 2], "payment": [50, 90], "reason": ["a", "b"]})
    assert np.flatnonzero(found.truth).tolist() == [50, 90]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("is_fraud", [0, 1, 0]),
        ("is_fraud", [False, False, False]),
        ("is_fraud", ["yes", "no"]),
        ("class", ["bad", "good", "good"]),
        ("verdict", ["Fraud", "Genuine", "Unknown"]),
    ],
)
def test_a_label_column_of_another_name_is_not_read_as_all_fraud(name, cells):
    with pytest.raises(AskanceError, match=f"Rename '{name}'"):
        joined(payments(), {"id": range(len(cells)), name: cells})


def test_other_columns_of_disputes_are_not_taken_for_labels():
    disputes = {"id": [0, 1, 2], "won": [True, False, False], "chargeback_fee": [0, 15, 20]}
    assert joined(payments(), disputes | {"fraud": [1, 1, 1]}).values[:3].tolist() == [1] * 3


def test_a_joined_id_may_come_in_its_columns_or_as_answers_show_it():
    schema = Schema(FIELDS, ("shop", "payment"))
    apart = read_labels(pl.DataFrame({"shop": ["a"], "payment": [7]}), schema)
    assert apart.ids.to_list() == read_labels(pl.DataFrame({"id": ["a+7"]}), schema).ids.to_list()


def test_unmatched_labels_are_counted_and_none_matching_is_an_error():
    assert "2 of 3 labels match no payment" in " ".join(
        joined(payments(), {"id": [1, 200, 300]}).notes
    )
    with pytest.raises(AskanceError, match="none of the 2 labels"):
        joined(payments(), {"id": [200, 300]})


@pytest.mark.parametrize("row", ["3,perhaps,", ",1,", "3,1,2026-13-45"])
def test_a_malformed_label_is_refused_by_row(tmp_path, row):
    path = tmp_path / "labels.csv"
    path.write_text(f"id,label,known_at\n1,1,2026-01-05\n2,0,\n{row}\n4,1,2026-01-09\n")
    with pytest.raises(AskanceError, match=r"labels\.csv, row 4"):
        read_labels(path, SCHEMA)


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.sampled_from([0, 1, None]), st.none() | st.integers(5, 8)),
        min_size=1,
    )
)
def test_the_latest_label_stands_or_else_fraud(entries):
    frame = pl.DataFrame(
        [(id, label, known and day(known)) for id, label, known in entries],
        {"id": pl.Int64, "label": pl.Int64, "known_at": pl.Datetime},
        orient="row",
    )
    ranked = sorted(entries, key=lambda one: (one[2] or 0, -1 if one[1] is None else one[1]))
    expected = {id: np.nan if label is None else label for id, label, _ in ranked}
    standing = read_labels(frame, SCHEMA).standing()
    np.testing.assert_equal(
        dict(zip(standing.ids.cast(int), standing.values, strict=True)), expected
    )
    found = joined(payments(5), frame)
    np.testing.assert_equal(found.values, [expected.get(id, np.nan) for id in range(5)])
    conflicts = sum(len({one[1] for one in entries if one[0] == id}) > 1 for id in expected)
    assert (f"{conflicts} ids have conflicting" in " ".join(found.notes)) == bool(conflicts)


def test_rows_of_one_id_are_one_payment():
    rows = payments(10, fraud=[0] * 10)
    found = joined(pl.concat([rows, rows[3].with_columns(fraud=pl.lit(1, int))]), label="fraud")
    assert found.first.tolist() == [True] * 10 + [False]
    assert np.flatnonzero(found.values).tolist() == [3, 10]


def test_no_label_means_genuine_only_once_the_delay_has_passed():
    found = joined(payments(), {"id": [10, 50, 80, 97]}, delay=7 * DAY)
    assert np.flatnonzero(np.isnan(found.truth)).tolist() == [93, 94, 95, 96, 98, 99]
    assert found.known_at[50] - found.known_at[10] == 40 * DAY


def test_the_delay_is_read_from_the_labels_own_times():
    found = joined(payments(), {"id": [10, 50, 80], "known_at": [day(20), day(60), day(90)]})
    assert found.delay == 10 * DAY
    assert np.isnan(found.truth).sum() == 10


@pytest.mark.parametrize(("labelled_until", "unsettled"), [(1000, 0), (800, 200)])
def test_young_zeros_are_believed_only_beside_their_share_of_frauds(labelled_until, unsettled):
    fraud = [row % 20 == 0 and row < labelled_until for row in range(1000)]
    found = joined(payments(1000, 10, fraud=fraud), label="fraud", delay=20 * DAY)
    assert np.isnan(found.truth).sum() == pytest.approx(unsettled, abs=1)


def test_a_last_stretch_without_fraud_is_named_and_not_counted_as_genuine():
    fraud = [row % 20 == 0 and row <= 500 for row in range(1000)]
    found = joined(payments(1000, 10, fraud=fraud), label="fraud")
    assert np.isnan(found.truth).sum() == 499
    assert "--label-delay 50d" in found.notes[-1]


def test_options_describe_a_file_of_labels_that_comes_alone(tmp_path):
    (path := tmp_path / "disputes.csv").write_text("7001,02012026\n7002,03012026\n")
    read = ReadOptions(columns="id,known_at", time_format="%d%m%Y")
    found = read_labels(path, SCHEMA, read, alone=True)
    assert found.ids.to_list() == ["7001", "7002"]
    assert (found.known_at / DAY).tolist() == [(day(n) - datetime(1970, 1, 1)).days for n in (1, 2)]
