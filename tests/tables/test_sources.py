"""Workbooks, JSON Lines, Parquet, frames, and several files at once."""

import sys
from datetime import datetime, time
from math import nan
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_equal

from askance.errors import AskanceError
from askance.tables.options import ReadOptions
from askance.tables.table import open_table

UTC = ZoneInfo("UTC")
NOON = datetime(2024, 1, 31, 12)
NOON_SECONDS = 1_706_702_400


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        with xlsxwriter.Workbook(tmp_path / "pay.xlsx") as book:
            stamp = book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for y, row in enumerate(rows):
                    for x, cell in enumerate(row):
                        if isinstance(cell, str) and cell.startswith("#"):
                            sheet.write_formula(y, x, "=1/0", None, cell)
                        else:
                            sheet.write(y, x, cell, stamp if hasattr(cell, "hour") else None)
        return tmp_path / "pay.xlsx"

    return save


def test_a_workbook_laid_out_for_people(workbook):
    rows = [
        [],
        [None, "Payments"],
        [None, "day", "at", "card", "amount", "land", "ok"],
        [None, NOON, time(9, 30), "007", 1 / 3, "NA", True],
        [],
        [None, NOON, time(0, 0), 4111111111111111, 2, "GB", False],
        [None, "Total", None, None, 2 + 1 / 3],
    ]
    table = open_table(workbook(Blank=[], Data=rows))
    kinds = [table.kind(column) for column in table.columns]
    assert kinds == ["time", "clock", "text", "number", "text", "boolean"]
    [chunk] = table.chunks()
    assert chunk.frame.rows() == [
        (NOON, "09:30:00", "007", 1 / 3, "NA", True),
        (NOON, "00:00:00", "4111111111111111", 2, "GB", False),
    ]
    assert chunk.instants(["day", "at"], UTC)[0] == NOON_SECONDS - 2.5 * 3600
    assert table.where(1) == "pay.xlsx, row 6"
    assert len(table.notes) == 2


def test_true_numbers_among_text_keep_their_value(workbook):
    path = workbook(Data=[["x", "t"], [1.234, NOON], ["1.000,5", "31/01/2024 12:00"]])
    [chunk] = open_table(path, ReadOptions(decimal=",")).chunks()
    assert chunk.numbers("x").tolist() == [1.234, 1000.5]
    assert chunk.instants(["t"], UTC).tolist() == [NOON_SECONDS] * 2
    with pytest.raises(AskanceError, match=r"row \d: .*--decimal"):
        next(open_table(path).chunks()).numbers("x")


def test_a_failed_formula_is_missing(workbook):
    path = workbook(Data=[["id", "x"], [1, 1.5], [2, "#N/A"], [3, "#DIV/0!"], [4, 2]])
    assert_equal(next(open_table(path).chunks()).numbers("x"), [1.5, nan, nan, 2])


@pytest.mark.usefixtures("any_block_size")
def test_true_numbers_among_json_text_keep_their_value(table_of):
    table = table_of('{"x": 1.234}\n{"x": "1.000,5"}', "pay.jsonl", decimal=",")
    assert next(table.chunks()).numbers("x").tolist() == [1.234, 1000.5]


def test_choosing_a_sheet(workbook):
    path = workbook(May=[["x"], [5]], June=[["x"], [6]])
    with pytest.raises(AskanceError, match="several filled sheets; give --sheet one of May, June"):
        open_table(path)
    with pytest.raises(AskanceError, match="no sheet 'July'"):
        open_table(path, ReadOptions(sheet="July"))
    assert next(open_table(path, ReadOptions(sheet="june")).chunks()).frame.rows() == [(6,)]
    with pytest.raises(AskanceError, match="is empty"):
        open_table(workbook(Blank=[]))


@pytest.mark.usefixtures("any_block_size")
def test_json_lines(table_of):
    table = table_of(
        '{"card": {"id": 7, "bin": {"land": "NA"}}, "amount": 1, "tags": ["a"]}\n\n'
        '{"amount": "2.50", "card": {"id": "7.0"}, "tags": []}\n'
        '{"card": null}\n{}\n'
        '{"card": {"id": 123456789012345678901234}, "amount": 3.125}\n',
        "pay.jsonl",
    )
    assert table.columns == ["card.id", "card.bin.land", "amount", "tags"]
    assert (table.kind("amount"), table.kind("tags")) == ("number", "nested")
    [chunk] = table.chunks()
    assert chunk.keys("card.id").to_list() == ["7", "7", None, None, "123456789012345678901234"]
    assert_equal(chunk.numbers("amount"), [1, 2.5, nan, nan, 3.125])
    assert table.where(1) == "pay.jsonl, row 3"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": secret}', "row 2: is not one JSON object"),
        ("a.jsonl", '[{"a": 1}]', "row 1: is not one JSON object"),
        ("a.jsonl", '{"a":' * 17 + "1" + "}" * 17, "row 1: is nested more than 16"),
        ("a.jsonl", "[" * 100_000, "row 1"),
        ("a.jsonl", '{"a": "\\ud800"}', "surrogate"),
        ("a.jsonl", "\n", "is empty"),
        ("a.parquet", "secret", "not Parquet"),
        ("a.xlsx", "secret", "not an Excel workbook"),
        ("a.pdf", "secret", "unknown extension"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(table_of, name, content, message):
    with pytest.raises(AskanceError, match=message) as error:
        table_of(content, name)
    assert "secret" not in str(error.value)


def test_paths_are_not_patterns_or_addresses(tmp_path):
    with (tmp_path / "pay[1].parquet").open("wb") as file:
        pl.DataFrame({"x": [1]}).write_parquet(file)
    assert open_table(str(tmp_path / "pay[1].parquet")).rows == 1
    for path in (tmp_path / "*.parquet", "s3://bucket/pay.parquet"):
        with pytest.raises(AskanceError, match="does not exist"):
            open_table(path)


@pytest.mark.usefixtures("any_block_size")
def test_several_files_are_bound_by_name(tmp_path):
    first = pl.DataFrame({"Card": [7, 8, 9], "shop": [{"town": "Ely"}] * 3, "at": [NOON] * 3})
    first.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("AT,fee, card\n2024-01-31T12:00,1.5,7.0\n")
    table = open_table([tmp_path / "a.parquet", tmp_path / "b.csv"])
    assert table.columns == ["Card", "shop.town", "at", "fee"]
    assert (table.find(" CARD"), table.find("town")) == ("Card", None)
    assert (table.absent("fee"), table.absent("Card")) == (["a.parquet"], [])
    assert [table.kind(column) for column in table.columns] == ["number", "text", "time", "number"]
    assert [table.where(at) for at in (2, 3)] == ["a.parquet, row 3", "b.csv, row 2"]

    chunks = list(table.chunks(rows=2))
    assert [(chunk.start, len(chunk)) for chunk in chunks] == [(0, 2), (2, 1), (3, 1)]
    assert all(chunk.frame.schema == chunks[0].frame.schema for chunk in chunks)
    assert [key for chunk in chunks for key in chunk.keys("Card")] == ["7", "8", "9", "7"]
    assert {at for chunk in chunks for at in chunk.instants(["at"], UTC)} == {NOON_SECONDS}
    fees = np.concatenate([chunk.numbers("fee") for chunk in table.chunks(["fee"])])
    assert_equal(fees, [nan, nan, nan, 1.5])


def test_pandas_without_pyarrow(monkeypatch):
    frame = pd.DataFrame(
        {
            "amount": [1.5, nan],
            "card": pd.array([2**62 + 1, None], dtype="Int64"),
            "shop": pd.Categorical(["a", None]),
            "mixed": [7, "x"],
            "device": [{"os": "ios"}, None],
            5: [True, False],
        },
        index=pd.DatetimeIndex([NOON, None], tz="Europe/Paris", name="at"),
    )
    monkeypatch.setattr(pl, "from_pandas", None)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    [chunk] = open_table(frame).chunks()
    assert chunk.frame.columns == ["at", "amount", "card", "shop", "mixed", "device.os", "5"]
    assert chunk.frame.drop("at").rows() == [
        (1.5, 2**62 + 1, "a", "7", "ios", True),
        (None, None, None, "x", None, False),
    ]
    assert_equal(chunk.instants(["at"], UTC), [NOON_SECONDS - 3600, nan])


def test_arrays():
    for array in (np.array([[1, 2.5], [3, nan]]), [[1, 2.5], [3, None]]):
        [chunk] = open_table(array).chunks()
        assert chunk.frame.columns == ["x0", "x1"]
        assert_equal(chunk.numbers("x1"), [2.5, nan])
    with pytest.raises(AskanceError, match="2-D array"):
        open_table(np.arange(3))


def test_a_table_without_rows_gives_one_empty_chunk():
    frame = pl.DataFrame(schema={"x": pl.Float64})
    [chunk] = open_table(frame).chunks()
    assert chunk.frame.schema == frame.schema
    assert len(chunk.numbers("x")) == len(chunk.keys("x")) == len(chunk.booleans("x")) == 0
    assert len(chunk.instants(["x"], ZoneInfo("Asia/Tokyo"))) == 0


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("group", [1, 7, 100])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int128])
def test_row_groups_of_any_size_give_every_row_once(tmp_path, group, dtype):
    rows = pl.DataFrame({"n": pl.Series(range(45), dtype=dtype)})
    rows.write_parquet(tmp_path / "rows.parquet", row_group_size=group)
    table = open_table(tmp_path / "rows.parquet")
    assert pl.concat(chunk.frame for chunk in table.chunks()).equals(rows)
    assert pl.concat(table.chunk(span).frame for span in table.spans(10)).equals(rows)
    assert table.where(44) == "rows.parquet, row 45"
