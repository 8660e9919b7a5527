"""Numbers and dates as people write them in files."""

from datetime import UTC, date, datetime, time
from math import nan
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_equal

from askance.errors import AskanceError
from askance.tables.table import open_table

pytestmark = pytest.mark.usefixtures("any_block_size")


def csv(cells, separator=";", other="a"):
    return f"x{separator}y\n" + "".join(f'"{cell}"{separator}{other}\n' for cell in cells)


def numbers(table):
    return np.concatenate([chunk.numbers("x") for chunk in table.chunks(["x"], rows=1)]).tolist()


def times(table, columns=("x",), zone="UTC"):
    chunks = table.chunks(columns, rows=1)
    seconds = np.concatenate([chunk.instants(columns, ZoneInfo(zone)) for chunk in chunks])
    return [None if np.isnan(s) else f"{datetime.fromtimestamp(s, UTC):%F %T}" for s in seconds]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "12.5"], [1234, 12.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234,50 €", "-1 234,5", "1\u202f234,5", "EUR 3"], [1234.5, -1234.5, 1234.5, 3]),
        (["$1,234.50", "-$5", "$-5", "($12.50)", "12.50-"], [1234.5, -5, -5, -12.5, -12.5]),
        (["1'234.50", "1,23,456.00", "\u22125", "\uff11\uff12", "5%"], [1234.5, 123456, -5, 12, 5]),
        (["2,5E+02", "NA", "n/a", "NULL", "NaN", "-", "", "#N/A"], [250] + [nan] * 7),
    ],
)
def test_numbers(table_of, cells, expected):
    table = table_of(csv(cells))
    assert table.kind("x") == "number"
    assert_equal(numbers(table), expected)


def test_an_ambiguous_decimal_mark_needs_evidence_or_the_option(table_of):
    cells = ["5", "1.234"]
    with pytest.raises(AskanceError, match=r"pay.csv, row 3: .* column 'x' .*--decimal"):
        numbers(table_of(csv(cells)))
    assert numbers(table_of(csv(cells), decimal=",")) == [5, 1234]
    assert numbers(table_of(csv(cells), decimal=".")) == [5, 1.234]
    assert numbers(table_of(csv(cells, other="0,5"))) == [5, 1234]
    assert numbers(table_of(csv(cells, separator=","))) == [5, 1.234]


@pytest.mark.parametrize("bad", ["about 12.50", "1,2,3", "12,5", "inf", "12.50 XY"])
def test_a_malformed_number_is_an_error_and_not_a_category(table_of, bad):
    table = table_of(csv(["1.5", "2.5", bad, "4"]))
    assert table.kind("x") == "number"
    with pytest.raises(AskanceError, match=r"pay.csv, row 4: the value in column 'x'") as error:
        numbers(table)
    assert bad not in str(error.value)


@pytest.mark.parametrize(
    "cell",
    [
        *("31/01/2024 15:04", "1/31/2024 3:04 PM", "31.01.24 15:04:00", "31-01-2024, 15:04"),
        *("2024/1/31 15:04", "31 Jan 2024 15:04", "31-JAN-24 03:04:00 p.m.", "31Jan2024 15:04"),
        *("January 31st, 2024 at 3:04pm", "Wed, 31 Jan 2024 16:04:00 +0100"),
        "2024-01-31 15:04:00 UTC",
    ],
)
def test_dates(table_of, cell):
    table = table_of(csv([cell, "N/A"]))
    assert table.kind("x") == "time"
    assert times(table) == ["2024-01-31 15:04:00", None]


def test_an_ambiguous_date_order_needs_evidence_or_the_option(table_of):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(AskanceError, match=r"pay.csv, row 3: .* column 'x' .*--date-order"):
        times(table_of(csv(cells)))
    assert times(table_of(csv(cells), date_order="mdy"))[1] == "2024-01-02 00:00:00"
    assert times(table_of(csv([*cells, "13/02/2024"])))[1] == "2024-02-01 00:00:00"
    assert times(table_of(csv(cells, other="02/13/2024")))[1] == "2024-01-02 00:00:00"
    assert times(table_of(csv(["01.02.2024"]))) == ["2024-02-01 00:00:00"]
    with pytest.raises(AskanceError, match=r"row 4: .*does not fit the date order dmy"):
        times(table_of(csv(["13/01/2024", "14/01/2024", "01/15/2024"])))


def test_each_file_has_its_own_conventions(tmp_path):
    (tmp_path / "de.csv").write_text("x;y\n1,234;01/02/2024\n1,5;13/02/2024\n")
    (tmp_path / "us.csv").write_text("x;y\n1,234;01/02/2024\n1.5;02/13/2024\n")
    table = open_table([tmp_path / "de.csv", tmp_path / "us.csv"])
    assert numbers(table) == [1.234, 1.5, 1234, 1.5]
    assert times(table, ["y"])[::2] == ["2024-02-01 00:00:00", "2024-01-02 00:00:00"]


def test_serial_dates_are_told_from_elapsed_seconds(table_of):
    assert times(table_of(csv(["45322,6277777778", ""]))) == ["2024-01-31 15:04:00", None]
    assert times(table_of(csv(["45322", "90000"])))[0] == "1970-01-01 12:35:22"


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        ("31/07/2024", "12:05 AM"),
        (20240731, "0:05"),
        (date(2024, 7, 31), time(0, 5)),
        (datetime(2024, 7, 31, tzinfo=ZoneInfo("Asia/Tokyo")), "00:05:00"),
    ],
)
def test_a_date_and_a_clock(day, clock):
    table = open_table(pl.DataFrame({"d": [day, day, None], "t": [clock, None, clock]}))
    expected = ["2024-07-30 23:05:00", "2024-07-30 23:00:00", None]
    assert times(table, ["d", "t"], "Europe/London") == expected


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["0", "1"], "number"),
        (["Y", "n", "NA"], "boolean"),
        (["true", "false", "ture"], "boolean"),
        (["F", "F", "F", "M"], "text"),
        (["12345", "00123"], "text"),
        (["4111111111111111"], "text"),
        (["INV001", "INV002"], "text"),
        (["10.0.0.1", "10.0.0.2"], "text"),
        (["2019-11-31", "2019-11-30", "soon"], "time"),
        (["9:30", "11:00 PM"], "clock"),
        (["[1, 2]", "[]"], "nested"),
        (["", "null"], "empty"),
        ([""] * 30 + ["5"], "number"),
    ],
)
def test_kinds(table_of, cells, kind):
    assert table_of(csv(cells)).kind("x") == kind
