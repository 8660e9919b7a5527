import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from askance.errors import AskanceError
from askance.tables import delimited

pytestmark = pytest.mark.usefixtures("any_block_size")

HEADER, FIRST, SECOND = "id,shop,town,amount\n", "007,Café,Ely,1.5\n", "8,Total,Rye,2\n"
PLAIN = HEADER + FIRST + SECOND
ROWS = [("007", "Café", "Ely", "1.5"), ("8", "Total", "Rye", "2")]


def cells(table, columns=None):
    return pl.concat(chunk.frame for chunk in table.chunks(columns)).rows()


@pytest.mark.parametrize(
    ("text", "last_row", "notes"),
    [
        (PLAIN, 3, []),
        ("\ufeff" + PLAIN.strip(), 3, []),
        *[(PLAIN.replace("\n", end), 3, []) for end in ("\r\n", "\r", ",\n")],
        *[(PLAIN.replace(",", separator), 3, []) for separator in ";\t|"],
        (HEADER + FIRST.replace("\n", ",,\n") + SECOND, 3, []),
        (PLAIN.replace("shop", " shop ").replace("Ely", ' "Ely"'), 3, []),
        ("\n" + HEADER + "\n,,,\n" + FIRST + "  \n" + SECOND + "\n\n", 7, []),
        ("sep=,\n" + PLAIN, 4, ["row 1 (above the header)"]),
        ("Payments,,,\nAccount,123\n\n" + PLAIN, 6, ["row 1 and 1 more (above the header)"]),
        (HEADER + FIRST + "\ufeff" + HEADER + SECOND, 4, ["row 3 (repeated header)"]),
        (PLAIN + "Total,,,3.5\n", 3, ["row 4 (totals)"]),
    ],
)
def test_layouts(table_of, text, last_row, notes):
    table = table_of(text)
    assert table.columns == ["id", "shop", "town", "amount"]
    assert (table.rows, cells(table)) == (2, ROWS)
    assert cells(table, ["amount", "id"]) == [("1.5", "007"), ("2", "8")]
    assert table.where(1) == f"pay.csv, row {last_row}"
    assert table.notes == [f"pay.csv: left out {note}" for note in notes]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('a,b\nx,5" disk\ny,6" disk\n', [("x", '5" disk'), ("y", '6" disk')]),
        ("a,b,c\nx\ny,1,2\ny,1,2\n", [("x", None, None), ("y", "1", "2"), ("y", "1", "2")]),
        (
            "shop,amount\nTotal,5\nAldi,6\nTotal,7\n",
            [("Total", "5"), ("Aldi", "6"), ("Total", "7")],
        ),
        (",amount\n0,5\n1,6\n", [("0", "5"), ("1", "6")]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", [("1,5", "2,5"), ("3,5", "4,5")]),
        ("amount\n1\n\n2\n", [("1",), ("2",)]),
        ("*,^a$\n1,2\n", [("1", "2")]),
        (HEADER, []),
    ],
)
def test_odd_but_readable(table_of, text, rows):
    assert cells(table_of(text)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "pay.csv is empty"),
        ("\n ,\n", "pay.csv is empty"),
        (FIRST + SECOND, "row 1: expected a name for each column"),
        (PLAIN + "9,secret,Ely,1,5\n", "row 4: has 5 cells but the header has 4"),
        (PLAIN + '9,"secret,Ely,1\n' + FIRST, "row 4: a quoted cell is not closed"),
        (PLAIN + '9,"secret,Ely,1\n9,"b",Ely,1\n', "row 4: a quoted cell is not closed"),
        (PLAIN + ",,,3.5\n", "row 4: looks like a total"),
        ("id,amount\n1,2\n2,3\nTotal,5\n", "row 4: looks like a total"),
        (PLAIN + "shop,id,town,amount\n", "row 4: the header is repeated in another order"),
        (",".join(f"c{n}" for n in range(2001)), "more than 2,000 columns"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals(table_of, text, message):
    with pytest.raises(AskanceError, match=message) as error:
        table_of(text)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_option(table_of, encoding):
    with pytest.raises(AskanceError, match="--encoding"):
        table_of(PLAIN.encode(encoding))
    assert cells(table_of(PLAIN.encode(encoding), encoding=encoding)) == ROWS
    with pytest.raises(AskanceError, match="not a known text encoding"):
        table_of(PLAIN, encoding="klingon")


def test_gzip(table_of):
    packed = gzip.compress(PLAIN.encode())
    assert cells(table_of(packed, "PAY.CSV.GZ")) == ROWS
    with pytest.raises(AskanceError, match="cut short"):
        table_of(packed[:-12], "pay.csv.gz")


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(*[st.text('a,;"\n é', max_size=5).map("x{}".format)] * 3), max_size=8))
def test_any_text_comes_back(table_of, rows):
    file = io.StringIO()
    csv.writer(file).writerows([("a", "b", "c"), *rows])
    table = table_of(file.getvalue())
    assert cells(table) == rows
    assert cells(table, ["b"]) == [row[1:2] for row in rows]


@pytest.mark.parametrize("ends", [["\r\n"], ["\r"], ["\n", "\r", "\r\n"]])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_line_end_reads_alike(table_of, ends, mark):
    lines = [*PLAIN.splitlines(), '9,"two', 'lines",Ely,3', "10,Inn,Rye,4"]
    text = mark + "".join(line + ends[at % len(ends)] for at, line in enumerate(lines))
    read = pl.concat(chunk.frame for chunk in table_of(text).chunks())
    assert read["id"].to_list() == ["007", "8", "9", "10"]
    assert read["shop"].to_list() == ["Café", "Total", "two\nlines", "Inn"]


PAID = "7,Café " + "x" * 50 + ",Ely,1.5"
ODD = ["1,a,b", "1,a,b,2,3", "1,a,b,2,", "", ",,,", "Total,,,9", "end,,,", HEADER[:-1], '1,"a,b",2']


@settings(suppress_health_check=list(HealthCheck), deadline=None, max_examples=30)
@given(st.lists(st.sampled_from([PAID, *ODD]), max_size=4), st.sampled_from(["", "\n"]))
def test_a_glance_at_a_block_finds_what_parsing_it_would(table_of, monkeypatch, lines, end):
    def read():
        try:
            table = table_of(HEADER + "\n".join([PAID] * 30 + lines) + end)
            return table.rows, table.notes, [chunk.frame.rows() for chunk in table.chunks()]
        except AskanceError as error:
            return str(error)

    glanced = read()
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "_even_lines", lambda *_: 0)
        assert read() == glanced
